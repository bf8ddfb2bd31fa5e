"""The list of what waits for a person's decision."""

from collections.abc import Sequence

from memex.domain import times
from memex.domain.names import new_id
from memex.storage.database import Transaction


def open_conflict(tx: Transaction, challenger: str, holder: str) -> None:
    tx.run(
        "INSERT INTO reviews (id, kind, subject, other, created_at)"
        " VALUES (:id, 'conflict', :subject, :other, :now) ON CONFLICT DO NOTHING",
        id=new_id(),
        subject=challenger,
        other=holder,
        now=times.now(),
    )


def conflicts_of(tx: Transaction, addresses: Sequence[str]) -> dict[str, list[str]]:
    return tx.grouped(
        "SELECT subject AS owner, other AS item FROM reviews"
        " WHERE kind = 'conflict' AND subject IN :addresses"
        " UNION SELECT other, subject FROM reviews WHERE kind = 'conflict' AND other IN :addresses",
        addresses=addresses,
    )


def challenged_by(tx: Transaction, challenger: str) -> list[str]:
    return tx.column(
        "SELECT other FROM reviews WHERE kind = 'conflict' AND subject = :subject", subject=challenger
    )


def close_all(tx: Transaction, address: str) -> None:
    tx.run("DELETE FROM reviews WHERE subject = :address OR other = :address", address=address)


def count_conflicts(tx: Transaction) -> int:
    return int(tx.value("SELECT count(*) FROM reviews WHERE kind = 'conflict'"))
