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
# New passages are packed only this many at a time, since packing rewrites a row for each of their terms.
MIN_BATCH = 256

_PACKED_UP_TO = "packed_key"
_COUNT_BITS, _LENGTH_BITS = 5, 12
_MAX_COUNT, _MAX_LENGTH = (1 << _COUNT_BITS) - 1, (1 << _LENGTH_BITS) - 1
_POSTING_BYTES = 4
_OF_PASSAGES = "SELECT key, length, terms FROM passages WHERE "

# Packed postings, by block and term.
PackedLists = dict[tuple[int, str], bytes]


def packed_up_to(tx: Transaction) -> int:
    """Return the key of the last passage that has been packed. A scope reads no packed postings."""
    return 0 if tx.scope else properties.counter(tx, _PACKED_UP_TO)


def totals(tx: Transaction) -> tuple[int, int]:
    """Return how many passages and words are indexed."""
    if tx.scope:
        return tx.tuples("SELECT count(*), COALESCE(sum(length), 0) FROM passages")[0]
    return properties.counter(tx, "passages"), properties.counter(tx, "words")


def term_counter(tx: Transaction) -> Callable[[str], int]:
    """Return a function that counts the passages with a term or phrase."""
    last = packed_up_to(tx)

    def count(term: str) -> int:
        if not last or " " in term:
            return tx.count_passages_with(term)
        sql = "SELECT sum(length(packed)) FROM postings WHERE block IN :blocks AND term = :term"
        size = int(tx.value(sql, blocks=_blocks(last), term=term) or 0)
        return size // _POSTING_BYTES + tx.count_passages_with(term, after=last)

    return count


def of_terms(tx: Transaction, terms: Collection[str], last: int) -> list[Row]:
    """Return the packed rows of these terms, up to the key `last`."""
    sql = "SELECT block, term, packed FROM postings WHERE block IN :blocks AND term IN :terms"
    return tx.rows(sql, blocks=_blocks(last), terms=terms) if last else []


def unpack(postings: Any) -> tuple[Any, Any, Any]:
    """Split an array of postings into offsets, counts and lengths."""
    counts = (postings >> _LENGTH_BITS) & _MAX_COUNT
    return postings >> (_COUNT_BITS + _LENGTH_BITS), counts, postings & _MAX_LENGTH


def pack_new(tx: Transaction, newest_key: int) -> None:
    """Pack the new passages, if there are enough of them."""
    last = packed_up_to(tx)
    if newest_key - last < MIN_BATCH:
        return
    for lists in _lists_between(tx, last, newest_key):
        held = _stored(tx, lists)
        _put(tx, {name: held.get(name, b"") + packed for name, packed in lists.items()})
    properties.advance(tx, _PACKED_UP_TO, newest_key - last)


def remove(tx: Transaction, keys: Sequence[int]) -> None:
    """Take passages out of the packed rows. Call it before they are deleted."""
    removed = _lists_of(
        tx.rows(f"{_OF_PASSAGES}key IN :keys AND key <= :last", keys=keys, last=packed_up_to(tx))
    )
    left = {name: _without(packed, removed[name]) for name, packed in _stored(tx, removed).items()}
    _put(tx, {name: packed for name, packed in left.items() if packed})
    for block, terms in _by_block([name for name, packed in left.items() if not packed]).items():
        tx.run("DELETE FROM postings WHERE block = :block AND term IN :terms", block=block, terms=terms)


def are_sound(tx: Transaction) -> bool:
    """Return whether the packed rows match the passages."""
    rows = 0
    for lists in _lists_between(tx, 0, packed_up_to(tx)):
        if _stored(tx, lists) != lists:
            return False
        rows += len(lists)
    return bool(rows == tx.value("SELECT count(*) FROM postings"))


def rebuild(tx: Transaction) -> None:
    tx.run("DELETE FROM postings")
    properties.advance(tx, _PACKED_UP_TO, -packed_up_to(tx))
    pack_new(tx, tx.value("SELECT max(key) FROM passages") or 0)


def _blocks(last: int) -> range:
    return range(last // BLOCK + 1)


def _lists_between(tx: Transaction, after: int, last: int) -> Iterator[PackedLists]:
    """Yield the postings for a range of keys, a block at a time."""
    for start in range(after - after % BLOCK, last + 1, BLOCK):
        sql = f"{_OF_PASSAGES}key BETWEEN :first AND :last ORDER BY key"
        yield _lists_of(tx.rows(sql, first=max(start, after + 1), last=min(start + BLOCK - 1, last)))


def _lists_of(passages: Sequence[Row]) -> PackedLists:
    """Pack the terms of these passages."""
    blocks: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in passages:
        block, offset = divmod(row["key"], BLOCK)
        posting, lists = (
            offset << (_COUNT_BITS + _LENGTH_BITS) | min(row["length"], _MAX_LENGTH),
            blocks[block],
        )
        for term, count in Counter(row["terms"].split()).items():
            lists[term].append(posting | min(count, _MAX_COUNT) << _LENGTH_BITS)
    return {
        (block, term): struct.pack(f"<{len(postings)}I", *postings)
        for block, lists in blocks.items()
        for term, postings in lists.items()
    }


def _without(packed: bytes, removed: bytes) -> bytes:
    """Return the packed postings without those in `removed`."""
    left = bytearray(packed)
    for start in range(0, len(removed), _POSTING_BYTES):
        posting = removed[start : start + _POSTING_BYTES]
        at = left.find(posting)
        while at > 0 and at % _POSTING_BYTES:  # The end of one posting and the start of the next.
            at = left.find(posting, at + 1)
        if at >= 0:
            del left[at : at + _POSTING_BYTES]
    return bytes(left)


def _by_block(names: Collection[tuple[int, str]]) -> dict[int, list[str]]:
    terms = defaultdict(list)
    for block, term in names:
        terms[block].append(term)
    return terms


def _stored(tx: Transaction, names: Collection[tuple[int, str]]) -> PackedLists:
    sql = "SELECT term, packed FROM postings WHERE block = :block AND term IN :terms"
    return {
        (block, row["term"]): row["packed"]
        for block, terms in _by_block(names).items()
        for row in tx.rows(sql, block=block, terms=terms)
    }


def _put(tx: Transaction, lists: PackedLists) -> None:
    rows = [{"block": block, "term": term, "packed": packed} for (block, term), packed in lists.items()]
    tx.insert("postings", rows, "(block, term) DO UPDATE SET packed = excluded.packed")
