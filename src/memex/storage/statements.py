"""Links between records that contradict each other, and pairs that someone has said both hold."""

from collections.abc import Collection

from memex.domain.names import fact_address, id_in, source_address
from memex.storage import reviews
from memex.storage.database import Transaction
from memex.storage.links import CONTRADICTS


def begun(tx: Transaction, keys: Collection[int], moment: int) -> set[int]:
    """Return those of these passages that had begun to hold by this moment."""
    sql = "SELECT key FROM entries WHERE key IN :keys AND COALESCE(began_at, :moment) <= :moment"
    return set(tx.column(sql, keys=keys, moment=moment))


def reconciled(tx: Transaction, owner_ids: Collection[str]) -> set[frozenset[str]]:
    """Return the pairs of ids that someone has said both hold, by a decision or by undoing an ending."""
    rows = tx.rows(
        "SELECT subject AS one, other FROM reviews WHERE declined_at IS NOT NULL"
        " AND (subject IN :addresses OR other IN :addresses)"
        " UNION SELECT a.owner_id, b.owner_id FROM pardons p JOIN claims a ON a.id = p.claim_id"
        " JOIN claims b ON b.id = p.spared_id WHERE a.owner_id IS NOT NULL",
        addresses=[address(owner) for owner in owner_ids for address in (source_address, fact_address)],
    )
    return {frozenset((id_in(row["one"]), id_in(row["other"] or ""))) for row in rows}


def contradicting(tx: Transaction) -> set[frozenset[str]]:
    """Return every pair of addresses that is linked as contradicting."""
    rows = tx.rows("SELECT origin, target FROM links WHERE type = :type", type=CONTRADICTS)
    return {frozenset(row.values()) for row in rows}


def link(tx: Transaction, one: str, other: str) -> None:
    both_ways = [{"origin": one, "target": other}, {"origin": other, "target": one}]
    tx.insert("links", [ends | {"type": CONTRADICTS, "weight": 1.0} for ends in both_ways], "DO NOTHING")


def unlink(tx: Transaction, one: str, other: str) -> None:
    """Remove a contradiction's links, and its question from the review list."""
    sql = "DELETE FROM links WHERE type = :type AND origin IN :both AND target IN :both"
    tx.run(sql, type=CONTRADICTS, both=[one, other])
    reviews.withdraw(tx, reviews.CONTRADICTION, one, other)
