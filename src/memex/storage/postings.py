"""For each term, the passages that hold it, packed so that a million can be scored exactly in milliseconds.

A database's own keyword index takes a microsecond or more for each match. So it is asked only about the
newest passages, which are not packed yet, and about phrases.

A row holds one term's postings within one block of keys. A posting is 32 bits, little-endian: the key's
offset in its block, how often the passage holds the term, and the passage's length.
"""

import struct
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from memex.storage import properties
from memex.storage.database import Row, Transaction

BLOCK = 1 << 15
# Fewer new passages than this wait, since packing rewrites a row for each of their terms.
LOOSE = 256

_PACKED_UP_TO = "packed_key"
_COUNT_BITS, _LENGTH_BITS = 5, 12
_MOST_COUNTED, _LONGEST = (1 << _COUNT_BITS) - 1, (1 << _LENGTH_BITS) - 1
_SIZE = 4
_OF_PASSAGES = "SELECT key, length, terms FROM passages WHERE "

Lists = dict[tuple[int, str], bytes]


def packed_up_to(tx: Transaction) -> int:
    return properties.counter(tx, _PACKED_UP_TO)


def counter(tx: Transaction) -> Callable[[str], int]:
    """Tells how many passages hold a term or a phrase."""
    last = packed_up_to(tx)

    def count(term: str) -> int:
        if not last or " " in term:
            return tx.count_passages_with(term)
        sql = "SELECT sum(length(packed)) FROM postings WHERE block IN :blocks AND term = :term"
        size = int(tx.value(sql, blocks=_blocks(last), term=term) or 0)
        return size // _SIZE + tx.count_passages_with(term, after=last)

    return count


def of_terms(tx: Transaction, terms: Collection[str], last: int) -> list[Row]:
    sql = "SELECT block, term, packed FROM postings WHERE block IN :blocks AND term IN :terms"
    return tx.rows(sql, blocks=_blocks(last), terms=terms) if last else []


def unpack(postings: Any) -> tuple[Any, Any, Any]:
    """The offsets, counts and lengths of an array of postings."""
    counts = (postings >> _LENGTH_BITS) & _MOST_COUNTED
    return postings >> (_COUNT_BITS + _LENGTH_BITS), counts, postings & _LONGEST


def follow(tx: Transaction, newest_key: int) -> None:
    """Pack the loose passages, if there are enough of them."""
    last = packed_up_to(tx)
    if newest_key - last < LOOSE:
        return
    for lists in _lists_between(tx, last, newest_key):
        held = _stored(tx, lists)
        _put(tx, {name: held.get(name, b"") + packed for name, packed in lists.items()})
    properties.advance(tx, _PACKED_UP_TO, newest_key - last)


def remove(tx: Transaction, keys: Sequence[int]) -> None:
    """Before the passages are deleted."""
    going = _lists_of(
        tx.rows(f"{_OF_PASSAGES}key IN :keys AND key <= :last", keys=keys, last=packed_up_to(tx))
    )
    left = {name: _without(packed, going[name]) for name, packed in _stored(tx, going).items()}
    _put(tx, {name: packed for name, packed in left.items() if packed})
    for block, terms in _by_block([name for name, packed in left.items() if not packed]).items():
        tx.run("DELETE FROM postings WHERE block = :block AND term IN :terms", block=block, terms=terms)


def are_sound(tx: Transaction) -> bool:
    rows = 0
    for lists in _lists_between(tx, 0, packed_up_to(tx)):
        if _stored(tx, lists) != lists:
            return False
        rows += len(lists)
    return bool(rows == tx.value("SELECT count(*) FROM postings"))


def rebuild(tx: Transaction) -> None:
    tx.run("DELETE FROM postings")
    properties.advance(tx, _PACKED_UP_TO, -packed_up_to(tx))
    follow(tx, tx.value("SELECT max(key) FROM passages") or 0)


def _blocks(last: int) -> range:
    return range(last // BLOCK + 1)


def _lists_between(tx: Transaction, after: int, last: int) -> Iterator[Lists]:
    """A block at a time."""
    for start in range(after - after % BLOCK, last + 1, BLOCK):
        sql = f"{_OF_PASSAGES}key BETWEEN :first AND :last ORDER BY key"
        yield _lists_of(tx.rows(sql, first=max(start, after + 1), last=min(start + BLOCK - 1, last)))


def _lists_of(passages: Sequence[Row]) -> Lists:
    blocks: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in passages:
        block, offset = divmod(row["key"], BLOCK)
        own, lists = offset << (_COUNT_BITS + _LENGTH_BITS) | min(row["length"], _LONGEST), blocks[block]
        for term, count in Counter(row["terms"].split()).items():
            lists[term].append(own | min(count, _MOST_COUNTED) << _LENGTH_BITS)
    return {
        (block, term): struct.pack(f"<{len(postings)}I", *postings)
        for block, lists in blocks.items()
        for term, postings in lists.items()
    }


def _without(packed: bytes, going: bytes) -> bytes:
    left = bytearray(packed)
    for start in range(0, len(going), _SIZE):
        posting = going[start : start + _SIZE]
        at = left.find(posting)
        while at > 0 and at % _SIZE:  # The end of one posting and the start of the next.
            at = left.find(posting, at + 1)
        if at >= 0:
            del left[at : at + _SIZE]
    return bytes(left)


def _by_block(names: Collection[tuple[int, str]]) -> dict[int, list[str]]:
    terms = defaultdict(list)
    for block, term in names:
        terms[block].append(term)
    return terms


def _stored(tx: Transaction, names: Collection[tuple[int, str]]) -> Lists:
    sql = "SELECT term, packed FROM postings WHERE block = :block AND term IN :terms"
    return {
        (block, row["term"]): row["packed"]
        for block, terms in _by_block(names).items()
        for row in tx.rows(sql, block=block, terms=terms)
    }


def _put(tx: Transaction, lists: Lists) -> None:
    rows = [{"block": block, "term": term, "packed": packed} for (block, term), packed in lists.items()]
    tx.insert("postings", rows, "(block, term) DO UPDATE SET packed = excluded.packed")
