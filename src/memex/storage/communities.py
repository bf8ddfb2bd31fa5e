"""Communities of entities, and the entities whose community must be worked out again."""

from collections.abc import Collection

from memex.storage.database import Row, Transaction


def unsettle(tx: Transaction, entity_ids: Collection[str], now: int) -> None:
    """Mark these entities for the next clustering, since their relations have changed."""
    rows = [{"entity_id": entity_id, "since": now} for entity_id in entity_ids]
    tx.insert("unsettled", rows, "(entity_id) DO UPDATE SET since = excluded.since")


def unsettled_region(tx: Transaction) -> dict[str, str | None]:
    """Return the marked entities and the other members of their communities, each with its community."""
    rows = tx.rows(
        "SELECT u.entity_id AS id, e.community_id FROM unsettled u LEFT JOIN entities e ON e.id = u.entity_id"
        " UNION SELECT id, community_id FROM entities WHERE community_id IN"
        " (SELECT e.community_id FROM unsettled u JOIN entities e ON e.id = u.entity_id) ORDER BY id"
    )
    return {row["id"]: row["community_id"] for row in rows}


def settle(
    tx: Transaction, region: Collection[str], groups: dict[str, Collection[str]], read_at: int
) -> None:
    """Put the region's entities in exactly these communities, and clear the marks made up to `read_at`."""
    tx.run("UPDATE entities SET community_id = NULL WHERE id IN :ids", ids=region)
    for community_id, members in groups.items():
        tx.run("UPDATE entities SET community_id = :id WHERE id IN :ids", id=community_id, ids=members)
    tx.insert(
        "communities",
        [{"id": community_id, "created_at": read_at, "updated_at": read_at} for community_id in groups],
        "(id) DO UPDATE SET updated_at = excluded.updated_at",
    )
    tx.run(
        "DELETE FROM communities WHERE NOT EXISTS (SELECT 1 FROM entities WHERE community_id ="
        " communities.id)"
    )
    tx.run("DELETE FROM unsettled WHERE entity_id IN :ids AND since <= :read_at", ids=region, read_at=read_at)


def newest(tx: Transaction, limit: int, offset: int) -> list[Row]:
    return tx.rows(
        "SELECT * FROM communities ORDER BY id DESC LIMIT :limit OFFSET :offset", limit=limit, offset=offset
    )


def members(tx: Transaction, community_id: str) -> list[str]:
    """Return a community's entities, the best connected first."""
    return tx.column(
        "SELECT id FROM entities e WHERE community_id = :id ORDER BY"
        " (SELECT count(*) FROM relations WHERE subject_id = e.id)"
        " + (SELECT count(*) FROM relations WHERE object_id = e.id) DESC, id",
        id=community_id,
    )


def fellows(tx: Transaction, entity_id: str, limit: int) -> list[str]:
    """Return other entities of this entity's community, newest first."""
    return tx.column(
        "SELECT m.id FROM entities e JOIN entities m ON m.community_id = e.community_id"
        " WHERE e.id = :id AND m.id <> :id ORDER BY m.id DESC LIMIT :limit",
        id=entity_id,
        limit=limit,
    )
