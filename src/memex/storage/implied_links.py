"""Links that other tables imply. They are derived on each read, so none can go stale."""

from collections.abc import Iterator

from memex.domain.names import fact_address, source_address
from memex.domain.upkeep import Link
from memex.storage import entities, facts, links, passages, verdicts
from memex.storage.database import Transaction
from memex.storage.memories import Memory

_MAX_LINKS_PER_QUERY = 20
# A name with more mentions than this is too common to link the passages that hold it.
_MAX_MENTIONS = 10

# Each query gives the `origin` and `target` ids of links that touch :id, whose passages are :keys.
_IMPLIED_BY = {
    links.REFERENCES: (
        "SELECT fact_id AS origin, source_id AS target FROM evidence WHERE fact_id = :id OR source_id = :id",
    ),
    links.SUPERSEDES: (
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
    links.BEFORE: tuple(
        f"SELECT {origin}.source_id AS origin, {target}.source_id AS target FROM turns this"
        " CROSS JOIN turns other ON other.conversation = this.conversation"
        f" AND other.place = this.place {step} WHERE this.source_id = :id"
        for origin, target, step in (("this", "other", "+ 1"), ("other", "this", "- 1"))
    ),
    links.PART_OF: tuple(
        "SELECT turn.id AS origin, diary.id AS target FROM sources turn"
        " JOIN sources diary ON diary.thread = turn.thread"
        f" WHERE {given}.id = :id AND turn.kind = 'message' AND diary.kind = 'diary'"
        for given in ("turn", "diary")
    ),
}


def at(tx: Transaction, record: Memory) -> list[Link]:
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
            yield record.id, links.CO_OCCURS, entry.owner_id, round(min((2 / len(group)) ** 0.5, 1.0), 3)
