"""Relations between entities, and the communities that they form. Conditions call a relation `r`."""

import heapq
from collections.abc import Collection, Sequence
from typing import NamedTuple

from memex.domain import times
from memex.storage import filters
from memex.storage.database import NO_LIMIT, Condition, Row, Transaction, moment_for

_HAS_NO_MEMBER = "NOT EXISTS (SELECT 1 FROM entities WHERE community_id = communities.id)"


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
    sql = (
        f"r.valid_from <= {moment_for('r.valid_from', 'held')} AND r.archived_at IS NULL"
        f" AND (r.valid_to IS NULL OR r.valid_to > {moment_for('r.valid_to', 'held')})"
    )
    return Condition(sql, {"held": moment})


def with_evidence(where: Condition) -> Condition:
    """Match relations stated by some passage that meets the condition."""
    return Condition(
        "EXISTS (SELECT 1 FROM claims c CROSS JOIN entries e ON e.key = c.key"
        f" WHERE c.relation_id = r.id AND {where.sql})",
        where.parameters,
    )


def narrowed(tx: Transaction, where: Condition, folders: Sequence[str]) -> Condition:
    """Return a test that lists the relations which `where` and its `folders` can leave, if those are few."""
    in_folders = filters.in_folders("c.folder", folders)
    if folders and filters.are_few(tx, "claims c", in_folders):
        stated = in_folders
    elif few := filters.few_keys(tx, where):
        stated = Condition(f"c.key IN ({few})", where.parameters)
    else:
        return filters.EVERYTHING
    return Condition(f"r.id IN (SELECT c.relation_id FROM claims c WHERE {stated.sql})", stated.parameters)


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
    earliest, latest = (
        "r.valid_from" if moment is None else moment_for("r.valid_from", name)
        for name, moment in (("first", first), ("last", last))
    )
    sql = f"r.valid_from BETWEEN {earliest} AND {latest}"
    return Condition(sql, {"first": first, "last": last})


def begun_around(moment: int) -> Condition:
    """Match what began by the day after a moment. Unlike `holding_at`, an index can serve it."""
    return Condition("r.valid_from <= :day_after", {"day_after": moment + times.DAY})


def of_types(predicates: Collection[str], min_weight: float) -> Condition:
    types = " AND r.predicate IN :predicates" if predicates else ""
    return Condition(f"r.weight >= :min_weight{types}", {"min_weight": min_weight, "predicates": predicates})


def count(tx: Transaction, where: Condition, up_to: int = NO_LIMIT) -> int:
    return tx.count(f"relations r WHERE {where.sql}", up_to, **where.parameters)


def count_in_folders(tx: Transaction, where: Condition, folders: Sequence[str], up_to: int) -> int:
    """Count as `count` does, for a condition that asks for evidence in these folders, from their claims."""
    where &= filters.in_folders("x.folder", folders)
    joined = f"claims x CROSS JOIN relations r ON r.id = x.relation_id WHERE {where.sql}"
    return tx.count(f"(SELECT DISTINCT r.id FROM {joined}) AS found", up_to, **where.parameters)


def first_start(tx: Transaction, where: Condition) -> int | None:
    sql = f"SELECT r.valid_from FROM relations r WHERE {where.sql} ORDER BY r.valid_from LIMIT 1"
    start: int | None = tx.value(sql, **where.parameters)
    return start


def leaving(tx: Transaction, entity_ids: Collection[str], where: Condition) -> list[Row]:
    """Return the ends and weight of each relation whose subject is one of these entities."""
    return tx.rows(
        "SELECT r.subject_id, r.object_id, r.weight FROM relations r WHERE r.subject_id"
        f" IN :ids AND {where.sql}"
        " ORDER BY r.id",
        ids=entity_ids,
        **where.parameters,
    )


def mark_for_clustering(tx: Transaction, entity_ids: Collection[str], now: int) -> None:
    """Mark these entities for the next clustering, since their relations have changed."""
    rows = [{"entity_id": entity_id, "since": now} for entity_id in entity_ids]
    tx.insert("unsettled", rows, "(entity_id) DO UPDATE SET since = excluded.since")


def region_to_cluster(tx: Transaction) -> dict[str, str | None]:
    """Return the marked entities and the other members of their communities, each with its community."""
    rows = tx.rows(
        "SELECT u.entity_id AS id, e.community_id FROM unsettled u LEFT JOIN entities e ON e.id = u.entity_id"
        " UNION SELECT id, community_id FROM entities WHERE community_id IN"
        " (SELECT e.community_id FROM unsettled u JOIN entities e ON e.id = u.entity_id) ORDER BY id"
    )
    return {row["id"]: row["community_id"] for row in rows}


def save_communities(
    tx: Transaction, region: Collection[str], groups: dict[str, Collection[str]], read_at: int
) -> None:
    """Put the region's entities in exactly these communities, and clear the marks made up to `read_at`."""
    former = tx.column("SELECT DISTINCT community_id FROM entities WHERE id IN :ids", ids=region)
    tx.run("UPDATE entities SET community_id = NULL WHERE id IN :ids", ids=region)
    for community_id, members in groups.items():
        tx.run("UPDATE entities SET community_id = :id WHERE id IN :ids", id=community_id, ids=members)
    tx.insert(
        "communities",
        [{"id": community_id, "created_at": read_at, "updated_at": read_at} for community_id in groups],
        "(id) DO UPDATE SET updated_at = excluded.updated_at",
    )
    tx.run(f"DELETE FROM communities WHERE id IN :ids AND {_HAS_NO_MEMBER}", ids=list(filter(None, former)))
    tx.run("DELETE FROM unsettled WHERE entity_id IN :ids AND since <= :read_at", ids=region, read_at=read_at)


def scopes_to_cluster(tx: Transaction) -> list[str | None]:
    """Return the scopes that have marked entities. One that has been deleted since counts as in none."""
    return tx.column("SELECT DISTINCT e.scope FROM unsettled u LEFT JOIN entities e ON e.id = u.entity_id")


def drop_leftovers(tx: Transaction) -> None:
    """Delete the marks and the communities of entities that are gone, which no scope can see."""
    tx.run(f"DELETE FROM communities WHERE {_HAS_NO_MEMBER}")
    tx.run("DELETE FROM unsettled WHERE NOT EXISTS (SELECT 1 FROM entities WHERE id = entity_id)")


def newest_communities(tx: Transaction, limit: int, offset: int) -> list[Row]:
    return tx.rows(
        "SELECT * FROM communities ORDER BY id DESC LIMIT :limit OFFSET :offset", limit=limit, offset=offset
    )


def community_members(tx: Transaction, community_id: str) -> list[str]:
    """Return a community's entities, the best connected first."""
    return tx.column(
        "SELECT id FROM entities e WHERE community_id = :id ORDER BY"
        " (SELECT count(*) FROM relations WHERE subject_id = e.id)"
        " + (SELECT count(*) FROM relations WHERE object_id = e.id) DESC, id",
        id=community_id,
    )


def community_peers(tx: Transaction, entity_id: str, limit: int) -> list[str]:
    """Return other entities of this entity's community, newest first."""
    return tx.column(
        "SELECT m.id FROM entities e JOIN entities m ON m.community_id = e.community_id"
        " WHERE e.id = :id AND m.id <> :id ORDER BY m.id DESC LIMIT :limit",
        id=entity_id,
        limit=limit,
    )
