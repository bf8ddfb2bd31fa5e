"""The links that other tables imply. They are read, not stored, so none can go stale."""

from collections.abc import Iterator

from memex.domain.names import fact_address, source_address
from memex.domain.upkeep import Link
from memex.storage import entities, facts, links, passages
from memex.storage.database import Transaction
from memex.storage.memories import Memory

_MOST = 20
# A name that more passages hold ties none of them together.
_RARE_NAME = 10

# Each query gives the `origin` and `target` ids of links that touch :id, whose passages are :keys.
_QUERIES = {
    links.REFERENCES: (
        "SELECT fact_id AS origin, source_id AS target FROM evidence WHERE fact_id = :id OR source_id = :id",
    ),
    links.SUPERSEDES: (
        *(
            f"SELECT superseded_by AS origin, id AS target FROM {table}"
            " WHERE superseded_by = :id OR (id = :id AND superseded_by IS NOT NULL)"
            for table in ("sources", "facts")
        ),
        "SELECT new.owner_id AS origin, old.owner_id AS target FROM claims old"
        " CROSS JOIN relations r ON r.id = old.relation_id CROSS JOIN claims new ON new.id = r.ended_by"
        " WHERE old.key IN :keys",
        "SELECT new.owner_id AS origin, old.owner_id AS target FROM claims new"
        " CROSS JOIN relations r ON r.ended_by = new.id CROSS JOIN claims old ON old.relation_id = r.id"
        " WHERE new.key IN :keys",
    ),
    links.BEFORE: tuple(
        f"SELECT {origin}.source_id AS origin, {target}.source_id AS target FROM turns own"
        f" CROSS JOIN turns other ON other.conversation = own.conversation AND other.place = own.place {step}"
        " WHERE own.source_id = :id"
        for origin, target, step in (("own", "other", "+ 1"), ("other", "own", "- 1"))
    ),
    links.PART_OF: tuple(
        "SELECT turn.id AS origin, diary.id AS target FROM sources turn"
        " JOIN sources diary ON diary.thread = turn.thread"
        f" WHERE {own}.id = :id AND turn.kind = 'message' AND diary.kind = 'diary'"
        for own in ("turn", "diary")
    ),
}


def at(tx: Transaction, record: Memory) -> list[Link]:
    keys = passages.keys_of_owner(tx, record.id)
    found = [
        (row["origin"], kind, row["target"], 1.0)
        for kind, queries in _QUERIES.items()
        for sql in queries
        for row in tx.rows(f"{sql} LIMIT {_MOST}", id=record.id, keys=keys)
    ]
    found += _sharing_a_name(tx, record, keys)
    found = [each for each in found if each[0] and each[2] and each[0] != each[2]]
    remembered = facts.existing(tx, {end for origin, _, target, _ in found for end in (origin, target)})

    def address(owner_id: str) -> str:
        return fact_address(owner_id) if owner_id in remembered else source_address(owner_id)

    return [
        Link(origin=address(origin), type=kind, target=address(target), weight=weight)
        for origin, kind, target, weight in found
    ]


def _sharing_a_name(
    tx: Transaction, record: Memory, keys: list[int]
) -> Iterator[tuple[str, str, str, float]]:
    named = {entity for own in entities.mentioned_in(tx, keys[:_MOST]).values() for entity in own}
    groups = sorted(entities.rarely_mentioned(tx, named, _RARE_NAME).values(), key=len)
    for group in groups[:_MOST]:
        for entry in passages.entries(tx, group):
            yield record.id, links.CO_OCCURS, entry.owner_id, round(min((2 / len(group)) ** 0.5, 1.0), 3)
