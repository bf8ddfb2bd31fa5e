"""Finding the sources that hold programs' values. A folder is a namespace, and the root holds them all."""

from collections.abc import Collection

from memex.domain import categories
from memex.storage import filters
from memex.storage.database import Condition, Row, Transaction


def _live_under(folder: str, now: int) -> Condition:
    return filters.in_folders("folder", [folder] if folder else []) & Condition(
        "category = :category AND forgotten_at IS NULL AND (expires_at IS NULL OR expires_at > :now)",
        {"category": categories.VALUE, "now": now},
    )


def ids_under(tx: Transaction, folder: str, now: int) -> list[str]:
    """Return the ids of the values in and beneath a folder, oldest first, with each folder's together."""
    where = _live_under(folder, now)
    sql = f"SELECT folder AS owner, id AS item FROM sources WHERE {where.sql} ORDER BY id"
    return [source_id for ids in tx.grouped(sql, **where.parameters).values() for source_id in ids]


def folders_under(tx: Transaction, folder: str, now: int) -> list[tuple[str, str]]:
    """Return the folders that have a value, each with the metadata of one."""
    where = _live_under(folder, now)
    sql = f"SELECT folder, max(metadata) FROM sources WHERE {where.sql} GROUP BY folder"
    return tx.tuples(sql, **where.parameters)


def with_ids(tx: Transaction, ids: Collection[str], now: int) -> dict[str, Row]:
    """Return those of these values that are neither forgotten nor expired, with their content."""
    rows = tx.rows(
        "SELECT s.id, s.folder, s.metadata, s.created_at, s.expires_at, r.at, r.content FROM sources s"
        " CROSS JOIN revisions r ON r.id = s.revision_id WHERE s.id IN :ids AND s.category || '' = :category"
        " AND s.forgotten_at IS NULL AND (s.expires_at IS NULL OR s.expires_at > :now)",
        ids=ids,
        category=categories.VALUE,
        now=now,
    )
    return {row["id"]: row for row in rows}
