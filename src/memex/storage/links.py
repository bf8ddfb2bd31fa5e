"""Typed, weighted edges between two addresses."""

from collections.abc import Collection, Iterable

from memex.storage.database import Transaction

WIKILINK = "wikilink"


def replace_from(
    tx: Transaction, origins: Collection[str], kind: str, edges: Iterable[tuple[str, str]]
) -> None:
    """These edges take the place of all that left the origins with this type."""
    tx.run("DELETE FROM links WHERE origin IN :origins AND type = :type", origins=origins, type=kind)
    rows = [{"origin": origin, "target": target, "type": kind, "weight": 1.0} for origin, target in edges]
    tx.insert("links", rows, "DO NOTHING")


def remove_touching(tx: Transaction, address: str) -> None:
    tx.run("DELETE FROM links WHERE origin = :address OR target = :address", address=address)


def origins_of(tx: Transaction, target: str, kind: str) -> list[str]:
    return tx.column("SELECT origin FROM links WHERE target = :id AND type = :type", id=target, type=kind)
