"""Relations between entities. Conditions call the table `r`."""

import heapq
from collections.abc import Collection, Sequence
from typing import NamedTuple

from memex.storage.database import Condition, Row, Transaction


class RelationRow(NamedTuple):
    id: str
    subject_id: str
    predicate: str
    object_id: str
    weight: float
    trust: int
    valid_from: int
    valid_to: int | None
    ended_by: str | None
    created_at: int
    archived_at: int | None = None

    def other_end(self, entity_id: str) -> str:
        return self.object_id if entity_id == self.subject_id else self.subject_id


def holding_at(moment: int) -> Condition:
    """Match relations that are true at this moment, and not archived."""
    sql = "r.valid_from <= :held AND (r.valid_to IS NULL OR r.valid_to > :held) AND r.archived_at IS NULL"
    return Condition(sql, {"held": moment})


def with_evidence(where: Condition) -> Condition:
    """Match relations stated by some passage that meets the condition."""
    return Condition(
        "EXISTS (SELECT 1 FROM claims c CROSS JOIN entries e ON e.key = c.key"
        f" WHERE c.relation_id = r.id AND {where.sql})",
        where.parameters,
    )


def by_id(tx: Transaction, ids: Collection[str]) -> dict[str, RelationRow]:
    return {
        row["id"]: RelationRow(**row) for row in tx.rows("SELECT * FROM relations WHERE id IN :ids", ids=ids)
    }


def replace(tx: Transaction, removed_ids: Collection[str], rows: Sequence[RelationRow]) -> None:
    """Delete some relations, and store others in place of any with the same ids."""
    tx.run("DELETE FROM relations WHERE id IN :ids", ids=[*removed_ids, *(row.id for row in rows)])
    tx.insert("relations", [row._asdict() for row in rows])


def strongest_of(tx: Transaction, entity_id: str, where: Condition, limit: int) -> list[RelationRow]:
    """Return an entity's heaviest relations.

    They are read along an index in order of weight, so a hub costs no more than any other entity.
    """
    sides = (
        f"SELECT * FROM (SELECT r.* FROM relations r WHERE r.{end} = :entity AND {where.sql}"
        f" ORDER BY r.weight DESC, r.id DESC LIMIT :limit) AS by_{end}"
        for end in ("subject_id", "object_id")
    )
    rows = tx.rows(" UNION ALL ".join(sides), entity=entity_id, limit=limit, **where.parameters)
    return heapq.nlargest(limit, (RelationRow(**row) for row in rows), key=lambda row: (row.weight, row.id))


def newest(
    tx: Transaction, where: Condition, limit: int, offset: int, by_start: bool = False
) -> list[RelationRow]:
    """Return the latest recorded first, or with `by_start` those that began latest."""
    order = "r.valid_from DESC, r.id DESC" if by_start else "r.id DESC"
    sql = f"SELECT r.* FROM relations r WHERE {where.sql} ORDER BY {order} LIMIT :limit OFFSET :offset"
    return [RelationRow(**row) for row in tx.rows(sql, limit=limit, offset=offset, **where.parameters)]


def touching(entity_id: str) -> Condition:
    return Condition("(r.subject_id = :entity OR r.object_id = :entity)", {"entity": entity_id})


def begun_between(first: int | None, last: int | None) -> Condition:
    sql = "r.valid_from BETWEEN COALESCE(:first, r.valid_from) AND COALESCE(:last, r.valid_from)"
    return Condition(sql, {"first": first, "last": last})


def of_types(predicates: Collection[str], min_weight: float) -> Condition:
    types = " AND r.predicate IN :predicates" if predicates else ""
    return Condition(f"r.weight >= :min_weight{types}", {"min_weight": min_weight, "predicates": predicates})


def count(tx: Transaction, where: Condition) -> int:
    return int(tx.value(f"SELECT count(*) FROM relations r WHERE {where.sql}", **where.parameters))


def leaving(tx: Transaction, entity_ids: Collection[str], where: Condition) -> list[Row]:
    """Return the ends and weight of each relation whose subject is one of these entities."""
    return tx.rows(
        "SELECT r.subject_id, r.object_id, r.weight FROM relations r WHERE r.subject_id"
        f" IN :ids AND {where.sql}"
        " ORDER BY r.id",
        ids=entity_ids,
        **where.parameters,
    )
