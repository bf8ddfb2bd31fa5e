"""Passages: storing them, and finding those that meet a condition.

They are read through the `entries` view, which gives each passage the columns of its source or fact.
"""

from collections.abc import Callable, Collection, Sequence, Set
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from memex.domain import categories
from memex.domain.names import fact_address, source_address
from memex.domain.scope import Scope
from memex.domain.upkeep import MEMORY_KINDS
from memex.storage import filters, properties
from memex.storage.conversations import history
from memex.storage.database import NO_LIMIT, Condition, Transaction
from memex.storage.search import postings, vectors
from memex.text import terms

_SHORTLIST_LIMITS = (2_000, 20_000, 200_000, NO_LIMIT)


@dataclass(kw_only=True)
class PassageRow:
    ordinal: int
    start: int
    length: int
    embedded_hash: str  # Empty for a passage that gets no vector.
    section: str
    heading: str
    text: str
    terms: str
    key: int = 0
    revision_id: str | None = None
    fact_id: str | None = None
    place: int | None = None
    title_key: str | None = None
    scope: str | None = None


class Entry(NamedTuple):
    """A passage as search sees it."""

    key: int
    owner_id: str
    revision_id: str | None
    ordinal: int
    kind: str
    folder: str
    trust: int
    at: int
    uses: int
    uri: str | None
    title: str | None
    version: str | None
    speaker: str | None
    section: str
    text: str
    terms: str
    length: int
    place: int | None
    used_at: int | None
    members: int
    interference: float
    dopamine: float
    sedation: float
    category: str | None
    exchange_id: str | None

    @property
    def is_fact(self) -> bool:
        return self.revision_id is None

    @property
    def address(self) -> str:
        return fact_address(self.owner_id) if self.is_fact else source_address(self.owner_id)


class ExtractionInput(NamedTuple):
    """A passage as graph extraction sees it. The last three fields are JSON."""

    key: int
    owner_id: str
    ordinal: int
    kind: str
    folder: str
    trust: int
    at: int
    stated_end: int | None
    number: int | None
    uri: str | None
    title: str | None
    speaker: str | None
    category: str | None
    section: str
    text: str
    metadata: str | None
    about: str | None
    relations: str | None


def embedded_text(heading: str, text: str) -> str:
    """Return the text from which a passage's vector is made."""
    return f"{heading}: {text}" if heading else text


def add(tx: Transaction, rows: Sequence[PassageRow]) -> range:
    """Store and index passages, and return their keys, which are consecutive."""
    keys = properties.take_numbers(tx, "passage_keys", len(rows))
    revision_ids = list(dict.fromkeys(row.revision_id for row in rows if row.revision_id))
    places, title_keys = history.assign_places(tx, revision_ids), _title_keys(tx, revision_ids)
    scope_of = _scopes_of(tx, revision_ids, {row.fact_id for row in rows if row.fact_id})
    tx.insert(
        "passages",
        [
            vars(row)
            | {
                "key": key,
                "scope": scope_of.get(row.revision_id or row.fact_id or ""),
                "place": places.get(row.revision_id),
                "title_key": title_keys.get(row.revision_id) if row.ordinal == 1 else None,
            }
            for key, row in zip(keys, rows, strict=True)
        ],
    )
    index(tx, keys, sum(row.length for row in rows))
    return keys


def index(tx: Transaction, keys: Sequence[int], words: int) -> None:
    """Add stored passages to the keyword index and to the totals."""
    tx.index_passages(keys)
    postings.pack_new(tx.whole, max(keys, default=0))
    properties.advance(tx, "passages", len(keys))
    properties.advance(tx, "words", words)


def _scopes_of(tx: Transaction, revision_ids: Collection[str], fact_ids: Collection[str]) -> dict[str, str]:
    """Return the scope of each of these revisions and facts that has one."""
    return dict(
        tx.whole.tuples(
            "SELECT r.id, s.scope FROM revisions r CROSS JOIN sources s ON s.id = r.source_id"
            " WHERE r.id IN :revisions AND s.scope || '' <> ''"
            " UNION ALL SELECT id, scope FROM facts WHERE id IN :facts AND scope || '' <> ''",
            revisions=revision_ids,
            facts=fact_ids,
        )
    )


def _title_keys(tx: Transaction, revision_ids: Sequence[str]) -> dict[str | None, str | None]:
    rows = tx.rows("SELECT id, title FROM revisions WHERE id IN :ids AND title IS NOT NULL", ids=revision_ids)
    return {row["id"]: terms.title_key(row["title"]) or None for row in rows}


def remove_of(tx: Transaction, owner_id: str) -> None:
    """Take every passage of a source or fact out of search, with its terms and vectors."""
    keys = keys_of_owner(tx, owner_id)
    words = tx.value("SELECT sum(length) FROM passages WHERE key IN :keys", keys=keys) or 0
    tx.unindex_passages(keys)
    postings.remove(tx.whole, keys)
    vectors.remove(tx.whole, keys)
    properties.advance(tx, "passages", -tx.run("DELETE FROM passages WHERE key IN :keys", keys=keys))
    properties.advance(tx, "words", -words)


def totals(tx: Transaction) -> tuple[int, int]:
    """Return how many passages and words are indexed."""
    return postings.totals(tx)


def of_revision(tx: Transaction, revision_id: str) -> list[PassageRow]:
    rows = tx.rows("SELECT * FROM passages WHERE revision_id = :id ORDER BY ordinal", id=revision_id)
    return [PassageRow(**row) for row in rows]


def keys_of_revision(tx: Transaction, revision_id: str) -> list[int]:
    return tx.column("SELECT key FROM passages WHERE revision_id = :id ORDER BY ordinal", id=revision_id)


def key_at(tx: Transaction, revision_id: str, ordinal: int) -> int | None:
    sql = "SELECT key FROM passages WHERE revision_id = :id AND ordinal = :ordinal"
    key: int | None = tx.value(sql, id=revision_id, ordinal=ordinal)
    return key


def keys_of_owner(tx: Transaction, owner_id: str) -> list[int]:
    return tx.column(
        "SELECT p.key FROM revisions r JOIN passages p ON p.revision_id = r.id WHERE r.source_id = :id"
        " UNION ALL SELECT key FROM passages WHERE fact_id = :id",
        id=owner_id,
    )


def searched_among(tx: Transaction, keys: Collection[int]) -> list[int]:
    """Return those of these passages that get a vector, relations and verdicts."""
    sql = "SELECT key FROM passages WHERE key IN :keys AND embedded_hash || '' <> '' ORDER BY key"
    return tx.column(sql, keys=keys)


def written_before(tx: Transaction, key: int, count: int) -> Sequence[int]:
    """Return the keys of the passages that were written last before this one. Some may be gone."""
    if not tx.scope:
        return range(key - count, key)
    sql = "SELECT key FROM passages WHERE key + 0 < :key ORDER BY key + 0 DESC LIMIT :count"
    return tx.column(sql, key=key, count=count)


def entries(tx: Transaction, keys: Collection[int], where: Condition = filters.EVERYTHING) -> list[Entry]:
    return _entries(tx, "key", keys, where)


def entries_at(tx: Transaction, places: Collection[int], where: Condition) -> list[Entry]:
    """Return the passages of the messages at these places in their conversations."""
    return _entries(tx, "place", places, where)


def shortlist(tx: Transaction, where: Condition) -> list[int] | None:
    """Return the keys from one of the condition's shortlists, or None if it has none.

    They are tried with rising limits, so that a short one is found without running a long one to its end.
    """
    queries = dict.fromkeys(() if tx.scope else where.shortlists)  # A scope is a shortlist itself.
    for limit in _SHORTLIST_LIMITS if len(queries) > 1 else _SHORTLIST_LIMITS[-1:]:
        for sql in queries:
            if len(keys := tx.column(f"{sql} LIMIT :limit", limit=limit, **where.parameters)) < limit:
                return keys
    return None


def latest(tx: Transaction, where: Condition, limit: int) -> list[int]:
    """Return the keys of the latest passages that meet the condition."""
    among = "".join(f"e.key IN ({sql}) AND " for sql in where.shortlists[-1:] if not tx.scope)
    sql = f"SELECT e.key FROM entries e WHERE {among}{where.sql} ORDER BY e.at DESC, e.key LIMIT :limit"
    return tx.column(sql, limit=limit, **where.parameters)


def key_before(tx: Transaction, latest: int) -> int:
    """Return the key after which so many passages were written, or 0 if there are no more than that."""
    return int(
        tx.value("SELECT key FROM passages ORDER BY key DESC LIMIT 1 OFFSET :latest", latest=latest) or 0
    )


def first_after(tx: Transaction, key: int, limit: int, newest: bool = False) -> dict[int, str]:
    """Return the first passage of each memory written after this passage, with the id of its owner."""
    rows = tx.rows(
        "SELECT e.key, e.owner_id FROM entries e WHERE e.key > :key AND e.ordinal = 1 AND e.kind IN :kinds"
        f" ORDER BY e.key {'DESC' if newest else 'ASC'} LIMIT :limit",
        key=key,
        kinds=MEMORY_KINDS,
        limit=limit,
    )
    return {row["key"]: row["owner_id"] for row in rows}


def titled(tx: Transaction, title_keys: Collection[str], where: Condition, limit: int) -> dict[int, str]:
    """Return the first passage of each source with one of these titles, with the id of its revision."""
    rows = tx.rows(
        # Sorted first, so that only as many are tested against the condition as it takes.
        "SELECT e.key, e.revision_id FROM (SELECT key AS found FROM passages WHERE title_key IN :title_keys"
        f" ORDER BY key DESC LIMIT {NO_LIMIT}) AS t CROSS JOIN entries e ON e.key = t.found"
        f" WHERE {where.sql} ORDER BY t.found DESC LIMIT :limit",
        title_keys=title_keys,
        limit=limit,
        **where.parameters,
    )
    return {row["key"]: row["revision_id"] for row in rows}


def any_titled(tx: Transaction) -> bool:
    return bool(tx.value("SELECT 1 FROM passages WHERE title_key IS NOT NULL LIMIT 1"))


def _entries(tx: Transaction, column: str, among: Collection[int], where: Condition) -> list[Entry]:
    if not among:
        return []
    rows = tx.tuples(
        f"SELECT {', '.join(Entry._fields)} FROM entries e WHERE e.{column} IN :among AND {where.sql}",
        among=among,
        **where.parameters,
    )
    return sorted(map(Entry._make, rows))


def for_extraction(tx: Transaction, keys: Collection[int]) -> list[ExtractionInput]:
    """Return these passages, except those of a program's values, which say nothing about the world."""
    rows = tx.rows(
        f"SELECT {', '.join(ExtractionInput._fields)} FROM entries WHERE key IN :keys"
        " AND COALESCE(category, '') <> :value ORDER BY key",
        keys=keys,
        value=categories.VALUE,
    )
    return [ExtractionInput(**row) for row in rows]


def owners(tx: Transaction, where: Condition, keys: Sequence[int] | None = None) -> dict[int, str]:
    """Return the owner of each passage that meets the condition, among `keys` or among all."""
    among = "" if keys is None else "e.key IN :keys AND "
    sql = f"SELECT e.key, e.owner_id FROM entries e WHERE {among}{where.sql}"
    return dict(tx.tuples(sql, keys=keys, **where.parameters))


def cited_key(tx: Transaction, where: Condition, source_id: str, ordinal: int) -> int | None:
    """Return the passage at this position in whichever revision of the source meets the condition."""
    key: int | None = tx.value(
        "SELECT e.key FROM revisions r JOIN entries e ON e.revision_id = r.id"
        f" WHERE r.source_id = :id AND e.ordinal = :ordinal AND {where.sql}",
        id=source_id,
        ordinal=ordinal,
        **where.parameters,
    )
    return key


def excluded_by(tx: Transaction, scope: Scope, keys: Sequence[int]) -> dict[str, int]:
    """Count how many of these passages each of the scope's filters hides."""
    existing = len(owners(tx, filters.EVERYTHING, keys))
    hidden = {
        name: existing - len(owners(tx, condition, keys))
        for name, condition in filters.by_name(scope).items()
    }
    return {name: count for name, count in hidden.items() if count}


def texts_to_embed(tx: Transaction, keys: Sequence[int]) -> dict[int, str]:
    rows = tx.rows("SELECT key, heading, text FROM passages WHERE key IN :keys ORDER BY key", keys=keys)
    return {row["key"]: embedded_text(row["heading"], row["text"]) for row in rows}


Ranking = Callable[[int, Collection[int] | None], Collection[int]]
"""Takes a count and a set of keys, or None for all, and returns that many of the best keys in order."""

# Looking further down a ranking than this costs more than listing what a filter lets through.
_MAX_CHECKED = 1000
# Up to this many passages are read whole while they are checked.
_MAX_READ = 200
_MAX_GROWTH = 8


@dataclass
class _Matches:
    """Which passages are known to meet a condition.

    `among` holds all that may, once they have been listed.
    """

    where: Condition
    owners: dict[int, str] = field(default_factory=dict)
    checked: set[int] = field(default_factory=set)
    among: Collection[int] | None = None


class ScopedRanker:
    """Filters rankings within one transaction, and caches what it has checked, listed and read."""

    def __init__(self, tx: Transaction, prefetched: Condition | None = None) -> None:
        """Passages that meet `prefetched` will be needed later, so they are read as they are checked."""
        self._tx, self._prefetched = tx, prefetched
        self._matches: list[_Matches] = []
        self._read: dict[int, Entry] = {}

    def best(self, ranking: Ranking, where: Condition, depth: int) -> dict[int, str]:
        """Return up to `depth` keys that meet the condition, best first, each with its owner.

        It asks the ranking for more and more keys. If too few of them meet the condition, it lists those that
        may, and ranks only among them.
        """
        known = next((matches for matches in self._matches if matches.where == where), None)
        if known is None:
            known = _Matches(where)
            self._matches.append(known)
        width = depth + depth // 8
        while True:
            ranked = ranking(width, known.among)
            if fresh := [key for key in ranked if key not in known.checked]:
                known.owners |= self._owners(where, fresh)
                known.checked.update(fresh)
            best = dict(islice(((key, known.owners[key]) for key in ranked if key in known.owners), depth))
            if len(best) == depth or len(ranked) < width:
                return best
            likely_width = 3 * width * depth // (2 * len(best) + 1)
            max_width = max(_MAX_CHECKED, 2 * depth) * (1 if where.shortlists else _MAX_GROWTH**2)
            is_too_wide = (likely_width if where.shortlists else width) > max_width
            if known.among is None and (is_too_wide or self._has_refused_most(known)):
                listed = shortlist(self._tx, where)
                known.among = owners(self._tx, where).keys() if listed is None else listed
            else:
                width = min(max(likely_width, 2 * width), _MAX_GROWTH * width)

    def entries(self, keys: Set[int]) -> list[Entry]:
        """Return these passages, in the order of their keys."""
        self._read |= {entry.key: entry for entry in entries(self._tx, keys - self._read.keys())}
        return [self._read[key] for key in sorted(keys) if key in self._read]

    def _has_refused_most(self, known: _Matches) -> bool:
        """True if most passages have failed the condition, so that listing the rest costs little more."""
        refused = len(known.checked) - len(known.owners)
        return refused > _MAX_READ and 2 * refused > totals(self._tx)[0]

    def _owners(self, where: Condition, keys: Sequence[int]) -> dict[int, str]:
        if len(keys) > _MAX_READ or where != self._prefetched:
            return owners(self._tx, where, keys)
        read = {entry.key: entry for entry in entries(self._tx, keys, where)}
        self._read |= read
        return {key: entry.owner_id for key, entry in read.items()}
