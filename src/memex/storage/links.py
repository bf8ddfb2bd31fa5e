"""Typed, weighted edges between two addresses."""

from collections.abc import Collection, Iterable

from memex.domain.upkeep import Link
from memex.storage import reviews
from memex.storage.database import Transaction

WIKILINK, CONTRADICTS = "wikilink", "contradicts"
RELATED, REFERENCES, LEADS_TO, INSTANCE_OF = (
    "related",
    "references",
    "causal_leads_to",
    "semantic_instance_of",
)
# These follow from other tables, and are never stored.
SUPERSEDES, CO_OCCURS, BEFORE, PART_OF = "supersedes", "co_occurs", "temporal_before", "episodic_part_of"

_TEXT_BASED = (RELATED, REFERENCES, LEADS_TO, INSTANCE_OF, CONTRADICTS)


def replace_from(
    tx: Transaction, origins: Collection[str], kind: str, edges: Iterable[tuple[str, str]]
) -> None:
    """Replace all links of one type from these origins with the given edges."""
    tx.run("DELETE FROM links WHERE origin IN :origins AND type = :type", origins=origins, type=kind)
    store(tx, [Link(origin=origin, type=kind, target=target, weight=1.0) for origin, target in edges])


def store(tx: Transaction, edges: Iterable[Link]) -> None:
    tx.insert("links", [vars(edge) for edge in edges], "DO NOTHING")


def remove_touching(tx: Transaction, address: str) -> None:
    tx.run("DELETE FROM links WHERE origin = :address OR target = :address", address=address)


def remove_for_text(tx: Transaction, address: str, revised: bool = False) -> None:
    """Delete the links that were based on a record's text.

    If it was only `revised`, references to it stay.
    """
    for other in origins_of(tx, address, CONTRADICTS):
        reviews.withdraw(tx, reviews.CONTRADICTION, address, other)
    tx.run("DELETE FROM links WHERE origin = :id AND type IN :types", id=address, types=_TEXT_BASED)
    incoming = [kind for kind in _TEXT_BASED if not (revised and kind == REFERENCES)]
    tx.run("DELETE FROM links WHERE target = :id AND type IN :types", id=address, types=incoming)


def origins_of(tx: Transaction, target: str, kind: str) -> list[str]:
    return tx.column("SELECT origin FROM links WHERE target = :id AND type = :type", id=target, type=kind)


def targets(tx: Transaction, kind: str) -> dict[str, str]:
    """Return the target of each origin, for a type of which an origin has one link at most."""
    rows = tx.rows("SELECT origin, target FROM links WHERE type = :type", type=kind)
    return {row["origin"]: row["target"] for row in rows}


def strongest_at(tx: Transaction, address: str, limit: int) -> list[Link]:
    """Return up to `limit` links from the address, and as many to it. Rarer types come first."""
    sides = (
        f"SELECT * FROM (SELECT * FROM links WHERE {end} = :id"
        f" ORDER BY CASE WHEN type IN :common THEN 1 ELSE 0 END, weight DESC, {other} DESC LIMIT :limit)"
        f" AS by_{end}"
        for end, other in (("origin", "target"), ("target", "origin"))
    )
    rows = tx.rows(" UNION ALL ".join(sides), id=address, limit=limit, common=(RELATED, INSTANCE_OF))
    return [Link(**row) for row in rows]
