"""The review list: questions about two addresses that wait for a person's decision."""

from collections.abc import Collection

from memex.domain import times
from memex.domain.names import new_id
from memex.storage.database import Row, Transaction

# Two entities or records that may be the same.
MERGE = "merge"
# A fact that was meant to supersede a record of higher trust.
CONFLICT = "conflict"
# Such a conflict between relations. It is derived, and comes and goes with their claims.
CLASH = "clash"
# Two current records whose words cannot both be true. The subject is the newer.
CONTRADICTION = "contradiction"


def ask(tx: Transaction, kind: str, subject: str, other: str) -> None:
    """Add a question, unless it was asked before. In a conflict, the subject is the challenger."""
    row = {"id": new_id(), "kind": kind, "subject": subject, "other": other, "created_at": times.now()}
    tx.insert("reviews", [row], "DO NOTHING")


def decline(tx: Transaction, kind: str, one: str, other: str) -> bool:
    """Answer no to the question of this kind about a pair. Return whether there was one."""
    return bool(
        tx.run(
            "UPDATE reviews SET declined_at = :now WHERE kind = :kind AND subject IN"
            " :both AND other IN :both",
            kind=kind,
            both=[one, other],
            now=times.now(),
        )
    )


def decline_any(tx: Transaction, kind: str, one: str, other: str) -> None:
    """Answer no to every question about a pair. If there is none, store one of this kind as declined."""
    sql = "UPDATE reviews SET declined_at = :now WHERE subject IN :both AND other IN :both"
    if not tx.run(sql, both=[one, other], now=times.now()):
        ask(tx, kind, one, other)
        decline(tx, kind, one, other)


def is_derived(tx: Transaction, subject: str, other: str) -> bool:
    """Return whether the question about a pair is a clash between relations."""
    sql = "SELECT 1 FROM reviews WHERE subject = :subject AND other = :other AND kind = :kind"
    return bool(tx.value(sql, subject=subject, other=other, kind=CLASH))


def withdraw(tx: Transaction, kind: str, one: str, other: str) -> None:
    """Delete an unanswered question about a pair."""
    sql = (
        "DELETE FROM reviews WHERE kind = :kind AND subject IN :both AND other IN :both"
        " AND declined_at IS NULL"
    )
    tx.run(sql, kind=kind, both=[one, other])


def is_declined(tx: Transaction, one: str, other: str) -> bool:
    sql = "SELECT 1 FROM reviews WHERE subject IN :both AND other IN :both AND declined_at IS NOT NULL"
    return bool(tx.value(sql, both=[one, other]))


def is_waiting(tx: Transaction, subject: str, other: str) -> bool:
    sql = "SELECT 1 FROM reviews WHERE subject = :subject AND other = :other AND declined_at IS NULL"
    return bool(tx.value(sql, subject=subject, other=other))


def waiting(tx: Transaction, limit: int, offset: int) -> list[Row]:
    sql = "SELECT * FROM reviews WHERE declined_at IS NULL ORDER BY id DESC LIMIT :limit OFFSET :offset"
    return tx.rows(sql, limit=limit, offset=offset)


def conflicts_of(tx: Transaction, addresses: Collection[str]) -> dict[str, list[str]]:
    """Return, for each address, those with which it has an open question other than a merge."""
    is_open = "kind <> :merge AND declined_at IS NULL"
    return tx.grouped(
        f"SELECT subject AS owner, other AS item FROM reviews WHERE {is_open} AND subject IN :addresses"
        f" UNION SELECT other, subject FROM reviews WHERE {is_open} AND other IN :addresses",
        merge=MERGE,
        addresses=addresses,
    )


def challenged_by(tx: Transaction, challenger: str) -> list[str]:
    """Return the records of higher trust that this fact waits to supersede."""
    sql = "SELECT other FROM reviews WHERE kind = :kind AND subject = :subject AND declined_at IS NULL"
    return tx.column(sql, kind=CONFLICT, subject=challenger)


def close_derived(tx: Transaction, challenged: Collection[str]) -> None:
    """Delete the clashes in which these relations are challenged."""
    tx.run("DELETE FROM reviews WHERE kind = :kind AND other IN :addresses", kind=CLASH, addresses=challenged)


def close_all(tx: Transaction, *addresses: str) -> None:
    """Delete every question about these addresses."""
    tx.run("DELETE FROM reviews WHERE subject IN :addresses OR other IN :addresses", addresses=addresses)


def count_waiting(tx: Transaction) -> dict[str, int]:
    return tx.tally(
        "SELECT kind AS name, count(*) AS total FROM reviews WHERE declined_at IS NULL GROUP BY kind"
    )
