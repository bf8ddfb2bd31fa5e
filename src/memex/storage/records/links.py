"""Typed, weighted links between two addresses.

Some are stored, such as those between records that contradict each other. Those that other tables imply are
derived on each read, so none can go stale.
"""

from collections.abc import Collection, Iterable, Iterator

from memex.domain.names import fact_address, id_in, source_address
from memex.domain.upkeep import Link
from memex.storage import verdicts
from memex.storage.curation import reviews
from memex.storage.curation.memories import Memory
from memex.storage.database import Transaction, moment_for
from memex.storage.graph import entities
from memex.storage.records import facts, passages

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


def begun_passages(tx: Transaction, keys: Collection[int], moment: int) -> set[int]:
    """Return those of these passages that had begun to hold by this moment."""
    begun = f"began_at IS NULL OR began_at <= {moment_for('began_at', 'moment')}"
    sql = f"SELECT key FROM entries WHERE key IN :keys AND ({begun})"
    return set(tx.column(sql, keys=keys, moment=moment))


def reconciled_pairs(tx: Transaction, owner_ids: Collection[str]) -> set[frozenset[str]]:
    """Return the pairs of ids that someone has said both hold, by a decision or by undoing an ending."""
    rows = tx.rows(
        "SELECT subject AS one, other FROM reviews WHERE declined_at IS NOT NULL"
        " AND (subject IN :addresses OR other IN :addresses)"
        " UNION SELECT a.owner_id, b.owner_id FROM pardons p JOIN claims a ON a.id = p.claim_id"
        " JOIN claims b ON b.id = p.spared_id WHERE a.owner_id IS NOT NULL",
        addresses=[address(owner) for owner in owner_ids for address in (source_address, fact_address)],
    )
    return {frozenset((id_in(row["one"]), id_in(row["other"] or ""))) for row in rows}


def contradicting_pairs(tx: Transaction) -> set[frozenset[str]]:
    """Return every pair of addresses that is linked as contradicting."""
    rows = tx.rows("SELECT origin, target FROM links WHERE type = :type", type=CONTRADICTS)
    return {frozenset(row.values()) for row in rows}


def add_contradiction(tx: Transaction, one: str, other: str) -> None:
    both_ways = [{"origin": one, "target": other}, {"origin": other, "target": one}]
    tx.insert("links", [ends | {"type": CONTRADICTS, "weight": 1.0} for ends in both_ways], "DO NOTHING")


def remove_contradiction(tx: Transaction, one: str, other: str) -> None:
    """Remove a contradiction's links, and its question from the review list."""
    sql = "DELETE FROM links WHERE type = :type AND origin IN :both AND target IN :both"
    tx.run(sql, type=CONTRADICTS, both=[one, other])
    reviews.withdraw(tx, reviews.CONTRADICTION, one, other)


_MAX_LINKS_PER_QUERY = 20
# A name with more mentions than this is too common to link the passages that hold it.
_MAX_MENTIONS = 10

# Each query gives the `origin` and `target` ids of links that touch :id, whose passages are :keys.
_IMPLIED_BY = {
    REFERENCES: (
        "SELECT fact_id AS origin, source_id AS target FROM evidence WHERE fact_id = :id OR source_id = :id",
    ),
    SUPERSEDES: (
        *(
            f"SELECT superseded_by AS origin, id AS target FROM {table}"
            " WHERE superseded_by = :id OR (id = :id AND superseded_by IS NOT NULL)"
            for table in ("sources", "facts")
        ),
        *(
            "SELECT new.owner_id AS origin, old.owner_id AS target FROM verdicts v"
            " CROSS JOIN entries old ON old.key = v.key CROSS JOIN entries new ON new.key = v.later_key"
            f" WHERE v.{side} IN :keys AND {verdicts.IS_SURE}"
            for side in ("key", "later_key")
        ),
    ),
    BEFORE: tuple(
        f"SELECT {origin}.source_id AS origin, {target}.source_id AS target FROM turns this"
        " CROSS JOIN turns other ON other.conversation = this.conversation"
        f" AND other.place = this.place {step} WHERE this.source_id = :id"
        for origin, target, step in (("this", "other", "+ 1"), ("other", "this", "- 1"))
    ),
    PART_OF: tuple(
        "SELECT turn.id AS origin, diary.id AS target FROM sources turn"
        " JOIN sources diary ON diary.thread = turn.thread"
        " AND COALESCE(diary.scope, '') = COALESCE(turn.scope, '')"
        f" WHERE {given}.id = :id AND turn.kind = 'message' AND diary.kind = 'diary'"
        for given in ("turn", "diary")
    ),
}


def implied_at(tx: Transaction, record: Memory) -> list[Link]:
    """Return the implied links to and from a record."""
    keys = passages.keys_of_owner(tx, record.id)
    found = [
        (row["origin"], kind, row["target"], 1.0)
        for kind, queries in _IMPLIED_BY.items()
        for sql in queries
        for row in tx.rows(f"{sql} LIMIT {_MAX_LINKS_PER_QUERY}", id=record.id, keys=keys)
    ]
    found += _sharing_a_name(tx, record, keys)
    found = [
        (origin, kind, target, weight)
        for origin, kind, target, weight in found
        if origin and target and origin != target
    ]
    fact_ids = facts.existing(tx, {end for origin, _, target, _ in found for end in (origin, target)})

    def address(owner_id: str) -> str:
        return fact_address(owner_id) if owner_id in fact_ids else source_address(owner_id)

    return [
        Link(origin=address(origin), type=kind, target=address(target), weight=weight)
        for origin, kind, target, weight in found
    ]


def _sharing_a_name(
    tx: Transaction, record: Memory, keys: list[int]
) -> Iterator[tuple[str, str, str, float]]:
    """Yield a link to each record that mentions one of the same rare names. Rarer names weigh more."""
    named = {
        entity
        for mentioned in entities.mentioned_in(tx, keys[:_MAX_LINKS_PER_QUERY]).values()
        for entity in mentioned
    }
    groups = sorted(entities.rarely_mentioned(tx, named, _MAX_MENTIONS).values(), key=len)
    for group in groups[:_MAX_LINKS_PER_QUERY]:
        for entry in passages.entries(tx, group):
            yield record.id, CO_OCCURS, entry.owner_id, round(min((2 / len(group)) ** 0.5, 1.0), 3)
