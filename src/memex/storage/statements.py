"""Short records as statements that may contradict each other."""

from collections.abc import Collection

from memex.domain.names import fact_address, id_in, source_address
from memex.storage import reviews
from memex.storage.database import Condition, Transaction
from memex.storage.links import CONTRADICTS
from memex.storage.passages import Entry
from memex.storage.staleness import is_outdated

_KINDS = ("episode", "fact")
_MOST_WORDS = 60


def is_short(entry: Entry) -> bool:
    return entry.kind in _KINDS and entry.ordinal == 1 and entry.length <= _MOST_WORDS


def short(tx: Transaction, where: Condition, limit: int | None) -> list[Entry]:
    """Newest first."""
    rows = tx.rows(
        f"SELECT {', '.join(Entry._fields)} FROM entries e WHERE e.kind IN :stating AND e.ordinal = 1"
        f" AND e.length <= :words AND {where.sql} ORDER BY e.at DESC, e.key DESC LIMIT :limit",
        stating=_KINDS,
        words=_MOST_WORDS,
        limit=limit or 2**31,
        **where.parameters,
    )
    return [Entry(**row) for row in rows]


def begun(tx: Transaction, keys: Collection[int], moment: int) -> set[int]:
    sql = "SELECT key FROM entries WHERE key IN :keys AND COALESCE(began_at, :moment) <= :moment"
    return set(tx.column(sql, keys=keys, moment=moment))


def outdated(tx: Transaction, keys: Collection[int], moment: int, wholly: bool = True) -> set[int]:
    """The passages of which later ones have replaced all, or else any, that they state."""
    partly = (
        "EXISTS (SELECT 1 FROM claims k JOIN relations n ON n.id = k.relation_id WHERE k.key = p.key"
        " AND n.ended_by IS NOT NULL AND n.valid_to <= :now)"
    )
    sql = (
        f"SELECT p.key FROM passages p WHERE p.key IN :keys AND {is_outdated('p.key') if wholly else partly}"
    )
    return set(tx.column(sql, keys=keys, now=moment))


def reconciled(tx: Transaction, owner_ids: Collection[str]) -> set[frozenset[str]]:
    """The pairs of records that someone has said both hold, by a decision or by undoing an ending."""
    rows = tx.rows(
        "SELECT subject AS one, other FROM reviews WHERE declined_at IS NOT NULL"
        " AND (subject IN :addresses OR other IN :addresses)"
        " UNION SELECT a.owner_id, b.owner_id FROM pardons p JOIN claims a ON a.id = p.claim_id"
        " JOIN claims b ON b.id = p.spared_id WHERE a.owner_id IS NOT NULL",
        addresses=[address(owner) for owner in owner_ids for address in (source_address, fact_address)],
    )
    return {frozenset((id_in(row["one"]), id_in(row["other"] or ""))) for row in rows}


def contradicting(tx: Transaction) -> set[frozenset[str]]:
    rows = tx.rows("SELECT origin, target FROM links WHERE type = :type", type=CONTRADICTS)
    return {frozenset(row.values()) for row in rows}


def link(tx: Transaction, one: str, other: str) -> None:
    both_ways = [{"origin": one, "target": other}, {"origin": other, "target": one}]
    tx.insert("links", [ends | {"type": CONTRADICTS, "weight": 1.0} for ends in both_ways], "DO NOTHING")


def unlink(tx: Transaction, one: str, other: str) -> None:
    sql = "DELETE FROM links WHERE type = :type AND origin IN :both AND target IN :both"
    tx.run(sql, type=CONTRADICTS, both=[one, other])
    reviews.withdraw(tx, reviews.CONTRADICTION, one, other)
