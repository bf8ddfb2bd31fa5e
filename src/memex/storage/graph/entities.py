"""Entities, their names and their mentions.

A merged entity keeps its row and points to its canonical entity, so that a merge can be undone. A name is
looked up by its normalised form, its key.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from memex.storage.database import NO_LIMIT, Condition, Row, Transaction

_KEYS_PER_SIDE = 3


@dataclass(kw_only=True)
class EntityRow:
    id: str
    canonical_id: str
    name: str
    type: str
    type_stated: int
    created_at: int
    updated_at: int
    merged_into: str | None = None
    community_id: str | None = None
    retired_at: int | None = None
    archived_at: int | None = None
    scope: str | None = None


def add(tx: Transaction, keyed: Sequence[tuple[str, EntityRow]]) -> None:
    """Insert entities, each given with the key of its name."""
    tx.insert("entities", [vars(row) for _, row in keyed])
    tx.insert("entity_names", [_name_row(key, row, None) for key, row in keyed])


def add_alias(tx: Transaction, key: str, entity: EntityRow, alias: str) -> None:
    tx.insert("entity_names", [_name_row(key, entity, alias)], "DO NOTHING")


def change(tx: Transaction, entity_id: str, **values: Any) -> None:
    tx.update("entities", entity_id, **values)


def touch(tx: Transaction, ids: Collection[str], now: int) -> None:
    """Mark entities as just mentioned, which brings back those that were retired or archived."""
    tx.run(
        "UPDATE entities SET updated_at = :now, retired_at = NULL, archived_at = NULL"
        " WHERE id IN :ids OR (canonical_id IN :ids AND archived_at IS NOT NULL)",
        ids=ids,
        now=now,
    )


def by_id(tx: Transaction, ids: Collection[str]) -> dict[str, EntityRow]:
    return {
        row["id"]: EntityRow(**row) for row in tx.rows("SELECT * FROM entities WHERE id IN :ids", ids=ids)
    }


def members(tx: Transaction, canonical_id: str) -> list[EntityRow]:
    """Return an entity and all that were merged into it, oldest first."""
    rows = tx.rows("SELECT * FROM entities WHERE canonical_id = :id ORDER BY id", id=canonical_id)
    return [EntityRow(**row) for row in rows]


def named(tx: Transaction, keys: Collection[str]) -> dict[str, list[EntityRow]]:
    """Return the entities that go by each key, merged or not, oldest first."""
    found: dict[str, list[EntityRow]] = {}
    for row in tx.rows(
        "SELECT n.key, e.* FROM entity_names n JOIN entities e ON e.id = n.entity_id WHERE n.key IN :keys"
        " ORDER BY e.id",
        keys=keys,
    ):
        found.setdefault(row.pop("key"), []).append(EntityRow(**row))
    return found


def all_names(tx: Transaction, with_retired: bool = False) -> list[tuple[str, EntityRow]]:
    """Return each entity in the graph, merged or not, with the key of its own name."""
    rows = tx.rows(
        "SELECT n.key, e.* FROM entity_names n JOIN entities e ON e.id = n.entity_id"
        f" WHERE n.alias IS NULL{'' if with_retired else ' AND e.retired_at IS NULL'}"
    )
    return [(row.pop("key"), EntityRow(**row)) for row in rows]


def nearby_keys(tx: Transaction, key: str, per_side: int = _KEYS_PER_SIDE) -> list[str]:
    """Return the keys that sort next to this one, spelled forwards and backwards.

    It finds near spellings with four short index scans.
    """
    own = "scope = :scope" if tx.scope else "scope IS NULL"
    walks = [
        f"SELECT * FROM (SELECT key FROM entity_names WHERE {own} AND {column} {side} :{column}"
        f" ORDER BY {column} {order} LIMIT {per_side}) AS {column}_{order}"
        for column in ("key", "backwards")
        for side, order in ((">", "asc"), ("<", "desc"))
    ]
    return tx.whole.column(" UNION ALL ".join(walks), key=key, backwards=key[::-1], scope=tx.scope)


def newest(
    tx: Transaction, key_part: str, entity_type: str | None, limit: int, offset: int, by_mentions: bool
) -> list[EntityRow]:
    """List canonical entities, newest or most mentioned first.

    `key_part` keeps those with a name or alias that contains it.
    """
    mentions = "FROM entities m JOIN mentions x ON x.entity_id = m.id WHERE m.canonical_id = e.id"
    order = f"(SELECT count(*) {mentions}) DESC, e.id DESC" if by_mentions else "e.id DESC"
    return _listed(tx, _matching(key_part, entity_type), order, limit, offset)


def named_lately(
    tx: Transaction, key_part: str, entity_type: str | None, mentions: int, limit: int, offset: int
) -> list[EntityRow]:
    """List canonical entities: first the most named in so many of the latest `mentions`, then the newest."""
    where = _matching(key_part, entity_type)
    ranked = tx.column(
        "SELECT e.id FROM (SELECT entity_id, count(*) AS total FROM (SELECT entity_id FROM mentions"
        " ORDER BY key DESC LIMIT :mentions) AS latest GROUP BY entity_id) AS x"
        " CROSS JOIN entities m ON m.id = x.entity_id CROSS JOIN entities e ON e.id = m.canonical_id"
        f" WHERE {where.sql} GROUP BY e.id ORDER BY sum(x.total) DESC, e.id DESC",
        mentions=mentions,
        **where.parameters,
    )
    first = ranked[offset : offset + limit]
    rows, others = by_id(tx, first), where & Condition("NOT e.id IN :ranked", {"ranked": ranked})
    rest = _listed(tx, others, "e.id DESC", limit - len(first), max(offset - len(ranked), 0))
    return [*(rows[entity_id] for entity_id in first), *rest]


def _matching(key_part: str, entity_type: str | None) -> Condition:
    sql = "e.merged_into IS NULL AND e.retired_at IS NULL AND e.type = COALESCE(:type, e.type)"
    if key_part:  # With '' added, the names are read once, and not again for each row of a join.
        named = "SELECT entity_id FROM entity_names WHERE replace(key, :part, '') <> key"
        sql += f" AND e.id || '' IN (SELECT canonical_id FROM entities WHERE id IN ({named}))"
    return Condition(sql, {"part": key_part, "type": entity_type})


def _listed(tx: Transaction, where: Condition, order: str, limit: int, offset: int) -> list[EntityRow]:
    sql = f"SELECT e.* FROM entities e WHERE {where.sql} ORDER BY {order} LIMIT :limit OFFSET :offset"
    return [EntityRow(**row) for row in tx.rows(sql, limit=limit, offset=offset, **where.parameters)]


def count(tx: Transaction, up_to: int = NO_LIMIT) -> int:
    return tx.count("entities WHERE merged_into IS NULL AND retired_at IS NULL", up_to)


def aliases(tx: Transaction, canonical_ids: Collection[str]) -> dict[str, list[str]]:
    """Return each entity's aliases, including the names of entities merged into it."""
    return tx.grouped(
        "SELECT m.canonical_id AS owner, COALESCE(n.alias, m.name) AS item FROM entities m"
        " JOIN entity_names n ON n.entity_id = m.id WHERE m.canonical_id IN :ids"
        " AND (n.alias IS NOT NULL OR m.merged_into IS NOT NULL) ORDER BY m.id",
        ids=canonical_ids,
    )


def descriptions(
    tx: Transaction, canonical_ids: Collection[str], where: Condition | None = None
) -> dict[str, str]:
    """Return each entity's description from the latest passage that gives one, and meets the condition."""
    within = f" AND EXISTS (SELECT 1 FROM entries e WHERE e.key = y.key AND {where.sql})" if where else ""
    rows = tx.rows(
        "SELECT m.canonical_id AS id, x.description FROM entities m CROSS JOIN mentions x"
        " ON x.entity_id = m.id AND x.key = (SELECT max(y.key) FROM mentions y WHERE y.entity_id = m.id"
        f" AND y.description IS NOT NULL{within}) WHERE m.canonical_id IN :ids ORDER BY x.key",
        ids=canonical_ids,
        **(where.parameters if where else {}),
    )
    return {row["id"]: row["description"] for row in rows}


def add_mentions(tx: Transaction, mentions: dict[tuple[str, int], str | None]) -> None:
    """Store mentions, given as a description or None for each entity id and passage key."""
    tx.insert(
        "mentions",
        [{"entity_id": entity, "key": key, "description": text} for (entity, key), text in mentions.items()],
        "(entity_id, key) DO UPDATE SET description = COALESCE(mentions.description, excluded.description)",
    )


def mentioned_in(tx: Transaction, keys: Collection[int]) -> dict[int, list[str]]:
    """Return the canonical entities that each passage mentions."""
    return tx.grouped(
        "SELECT DISTINCT x.key AS owner, m.canonical_id AS item FROM mentions x"
        " JOIN entities m ON m.id = x.entity_id WHERE x.key IN :keys AND m.retired_at IS NULL",
        keys=keys,
    )


def among_mentioned(
    tx: Transaction, canonical_ids: Collection[str], keys: Collection[int]
) -> dict[int, list[str]]:
    """Return which of these entities each passage mentions."""
    return tx.grouped(
        "SELECT DISTINCT x.key AS owner, m.canonical_id AS item FROM entities m"
        " CROSS JOIN mentions x ON x.entity_id = m.id"
        " WHERE m.canonical_id IN :ids AND x.key IN :keys AND m.retired_at IS NULL",
        ids=canonical_ids,
        keys=keys,
    )


def mentioning(tx: Transaction, canonical_id: str, where: Condition, limit: int) -> list[Row]:
    """Return `key` and `owner_id` of the latest passages in scope that mention the entity."""
    rows = [
        row
        for member in members(tx, canonical_id)
        for row in tx.rows(
            "SELECT e.key, e.owner_id FROM mentions x CROSS JOIN entries e ON e.key = x.key"
            f" WHERE x.entity_id = :member AND {where.sql} ORDER BY x.key DESC LIMIT :limit",
            member=member.id,
            limit=limit,
            **where.parameters,
        )
    ]
    return sorted({row["key"]: row for row in rows}.values(), key=lambda row: -row["key"])[:limit]


def rarely_mentioned(
    tx: Transaction, canonical_ids: Collection[str], max_mentions: int
) -> dict[str, list[int]]:
    """Return the passages that mention each entity, skipping names that have more than `max_mentions`."""
    return tx.grouped(
        "SELECT m.canonical_id AS owner, x.key AS item FROM entities m"
        " CROSS JOIN mentions x ON x.entity_id = m.id WHERE m.canonical_id IN :ids"
        " AND (SELECT y.key FROM mentions y WHERE y.entity_id = m.id LIMIT 1 OFFSET :max_mentions) IS NULL",
        ids=canonical_ids,
        max_mentions=max_mentions,
    )


def remove_mentions(tx: Transaction, keys: Collection[int]) -> list[str]:
    """Delete the mentions in these passages, and return the ids of their entities."""
    return tx.column("DELETE FROM mentions WHERE key IN :keys RETURNING entity_id", keys=keys)


def remove_mentions_of(tx: Transaction, entity_id: str, keys: Collection[int]) -> None:
    tx.run("DELETE FROM mentions WHERE entity_id = :id AND key IN :keys", id=entity_id, keys=keys)


def unmentioned(tx: Transaction, ids: Collection[str]) -> set[str]:
    """Return those of these entities that no passage mentions."""
    return set(
        tx.column(
            "SELECT id FROM entities e WHERE id IN :ids"
            " AND NOT EXISTS (SELECT 1 FROM mentions x WHERE x.entity_id = e.id)",
            ids=ids,
        )
    )


def only_mentioned(tx: Transaction, ids: Collection[str], last_key: int) -> dict[str, str]:
    """Return the keys, by id, of those entities that have nothing but mentions in passages up to `last_key`.

    They have no claim, merge, alias, link or page, and nobody has decided anything about them.
    """
    address = "'memo://entity/' || e.id"
    ties = (
        "entities m WHERE m.canonical_id = e.id AND m.id <> e.id",
        "entity_names a WHERE a.entity_id = e.id AND a.alias IS NOT NULL",
        "mentions x WHERE x.entity_id = e.id AND x.key > :last_key",
        "claims c WHERE c.holder_id = e.id",
        "claims c WHERE c.value_id = e.id",
        f"audit a WHERE a.subject = {address}",
        f"links l WHERE l.origin = {address} OR l.target = {address}",
        f"reviews r WHERE (r.subject = {address} OR r.other = {address}) AND r.declined_at IS NOT NULL",
        "sources s WHERE s.uri = 'page:' || e.id",
    )
    sql = (
        "SELECT e.id, n.key FROM entities e JOIN entity_names n ON n.entity_id = e.id WHERE e.id IN :ids"
        " AND e.merged_into IS NULL AND e.retired_at IS NULL"
    )
    sql += "".join(f" AND NOT EXISTS (SELECT 1 FROM {tie})" for tie in ties)
    return dict(tx.tuples(sql, ids=ids, last_key=last_key))


def passages_naming(tx: Transaction, ids: Collection[str]) -> list[int]:
    """Return the keys of all passages that mention any of these entities."""
    return tx.column("SELECT DISTINCT key FROM mentions WHERE entity_id IN :ids ORDER BY key", ids=ids)


def follow_merges(tx: Transaction, ids: Collection[str]) -> None:
    """Update `canonical_id` of these entities, in case their canonical entity was merged or deleted."""
    tx.run(
        "UPDATE entities SET canonical_id = COALESCE("
        "(SELECT c.canonical_id FROM entities c WHERE c.id = entities.canonical_id), id) WHERE id IN :ids",
        ids=ids,
    )


def rename_after(tx: Transaction, entity: EntityRow, member: EntityRow) -> None:
    """Rename an entity after one that was merged into it, and drop its own name."""
    change(tx, entity.id, name=member.name)
    tx.run("DELETE FROM entity_names WHERE entity_id = :id AND alias IS NULL", id=entity.id)


def delete(tx: Transaction, ids: Collection[str]) -> None:
    for table, column in (("mentions", "entity_id"), ("entity_names", "entity_id"), ("entities", "id")):
        tx.run(f"DELETE FROM {table} WHERE {column} IN :ids", ids=ids)


def _name_row(key: str, entity: EntityRow, alias: str | None) -> Row:
    return {"key": key, "entity_id": entity.id, "backwards": key[::-1], "alias": alias, "scope": entity.scope}
