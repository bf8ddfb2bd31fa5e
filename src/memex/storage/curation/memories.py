"""Sources and facts as upkeep sees them: with their strength signals, and what depends on them."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from memex.domain.names import fact_address, source_address
from memex.domain.scope import Scope
from memex.domain.upkeep import MEMORY_KINDS, Signals
from memex.storage import filters
from memex.storage.database import Row, Transaction

MAX_TEXT_LENGTH = 8000


class Assessment(NamedTuple):
    """The strength signals that depend on a memory's wording and on other memories.

    `dopamine` is its salience, and `sedation` a penalty for being stored in a burst.
    """

    members: int = 0
    interference: float = 0.0
    dopamine: float = 0.0
    sedation: float = 0.0


class Memory(NamedTuple):
    """A source at its latest revision, or a fact. `key` is its first passage, and a long `text` is cut."""

    id: str
    key: int
    kind: str
    folder: str
    speaker: str | None
    title: str | None
    exchange_id: str | None
    trust: int
    at: int
    stored_at: int
    expires_at: int | None
    ended_at: int | None
    uses: int
    used_at: int | None
    listed_at: int | None
    archived_at: int | None
    merged_into: str | None
    members: int
    interference: float
    dopamine: float
    sedation: float
    category: str | None
    text: str

    @property
    def address(self) -> str:
        return fact_address(self.id) if self.kind == "fact" else source_address(self.id)

    @property
    def table(self) -> str:
        return "facts" if self.kind == "fact" else "sources"

    @property
    def assessment(self) -> Assessment:
        return Assessment(self.members, self.interference, self.dopamine, self.sedation)

    def signals(self, now: int, assessment: Assessment | None = None) -> Signals:
        """Return the inputs to the memory's strength.

        It ages from when it was stored, so imported history starts fresh. One about a later day does not fade
        before that day.
        """
        began_at = max(self.stored_at, min(self.at, now))
        return Signals(began_at, self.used_at, self.uses, *(assessment or self.assessment))


_SHARED_COLUMNS = (
    "o.uses + o.observations + o.merged_uses - 1 AS uses, o.used_at, o.listed_at, o.archived_at,"
    " o.merged_into, o.members, o.interference, o.dopamine, o.sedation"
)
_SOURCES = (
    "SELECT o.id, p.key, o.kind, o.folder, o.speaker, r.title, o.exchange_id, o.trust, r.at,"
    " r.created_at AS stored_at, o.expires_at, r.ended_at,"
    f" {_SHARED_COLUMNS}, NULL AS category, substr(r.content, 1, {MAX_TEXT_LENGTH}) AS text"
    " FROM sources o CROSS JOIN revisions r ON r.id = o.revision_id"
    " CROSS JOIN passages p ON p.revision_id = r.id AND p.ordinal = 1"
)
_FACTS = (
    "SELECT o.id, p.key, 'fact' AS kind, o.folder, NULL AS speaker, NULL AS title,"
    " NULL AS exchange_id, o.trust,"
    " COALESCE(o.valid_from, o.created_at) AS at, o.created_at AS stored_at, NULL AS expires_at,"
    f" COALESCE(o.ended_at, o.valid_to) AS ended_at, {_SHARED_COLUMNS},"
    " (SELECT min(t.category) FROM takeaways t WHERE t.fact_id = o.id) AS category,"
    f" substr(o.statement, 1, {MAX_TEXT_LENGTH}) AS text"
    " FROM facts o CROSS JOIN passages p ON p.fact_id = o.id AND p.ordinal = 1"
)


def get_all(tx: Transaction) -> list[Memory]:
    """Return every record that can fade or expire, archived or not, oldest first."""
    sql = f"{_SOURCES} WHERE o.kind IN :kinds OR o.expires_at IS NOT NULL UNION ALL {_FACTS}"
    return _oldest_first(tx.rows(sql, kinds=MEMORY_KINDS))


def current(tx: Transaction, kinds: Collection[str], now: int) -> list[Memory]:
    """Return the memories of these kinds that a listing shows now, oldest first."""
    where = filters.where(Scope(now=now))
    wanted = f"EXISTS (SELECT 1 FROM entries e WHERE e.key = p.key AND e.kind IN :kinds AND {where.sql})"
    sql = f"{_SOURCES} WHERE o.kind IN :kinds AND {wanted} UNION ALL {_FACTS} WHERE {wanted}"
    return _oldest_first(tx.rows(sql, kinds=kinds, **where.parameters))


def _oldest_first(rows: list[Row]) -> list[Memory]:
    return sorted((Memory(**row) for row in rows), key=lambda memory: (memory.at, memory.key))


def by_id(tx: Transaction, ids: Collection[str]) -> dict[str, Memory]:
    """Return sources of any kind, and facts. Forgotten ones have no passages, and so are left out."""
    sql = f"{_SOURCES} WHERE o.id IN :ids UNION ALL {_FACTS} WHERE o.id IN :ids"
    return {row["id"]: Memory(**row) for row in tx.rows(sql, ids=ids)}


def unchanged(tx: Transaction, seen: Collection[Memory]) -> set[str]:
    """Return the ids of those that nobody has used, revised, promoted or forgotten since they were read."""
    latest = by_id(tx, [memory.id for memory in seen])
    return {memory.id for memory in seen if latest.get(memory.id) == memory}


def save_assessments(tx: Transaction, changed: Mapping[Memory, Assessment]) -> None:
    """Store new assessments."""
    for memory, assessment in changed.items():
        tx.update(memory.table, memory.id, **assessment._asdict())


def cited_sources(tx: Transaction) -> dict[str, list[str]]:
    """Return the sources that each fact cites."""
    return tx.grouped(
        "SELECT DISTINCT v.fact_id AS owner, v.source_id AS item FROM evidence v"
        " JOIN sources s ON s.id = v.source_id WHERE s.forgotten_at IS NULL"
    )


def records_by_relation(tx: Transaction) -> dict[str, list[str]]:
    """Return the records that state each relation."""
    return tx.grouped(
        "SELECT DISTINCT relation_id AS owner, owner_id AS item FROM claims"
        " WHERE relation_id IS NOT NULL AND owner_id IS NOT NULL"
    )


def records_by_entity(tx: Transaction) -> dict[str, list[str]]:
    """Return the records that mention each canonical entity in the graph."""
    return tx.grouped(
        "SELECT DISTINCT m.canonical_id AS owner, e.owner_id AS item FROM mentions x"
        " CROSS JOIN entities m ON m.id = x.entity_id CROSS JOIN entries e ON e.key = x.key"
        " WHERE m.retired_at IS NULL"
    )
