"""Archiving, merging and restoring records.

An archived record keeps its passages and claims, so restoring it is exact. A duplicate is archived with
`merged_into` set. Nothing of it is copied: its survivor counts its uses, and is found by its tags and
evidence.
"""

from collections.abc import Collection

from memex.domain import times
from memex.storage.database import Transaction
from memex.storage.graph import relations
from memex.storage.operations.usage import OWNER_TABLES

_RESTORED = "archived_at = NULL, merged_into = NULL, listed_at = :now"


def archive_records(tx: Transaction, ids: Collection[str]) -> None:
    """Archive sources, facts, relations and canonical entities by their ids."""
    now = times.now()
    for table in (*OWNER_TABLES, "relations"):
        tx.run(f"UPDATE {table} SET archived_at = :now WHERE id IN :ids", ids=ids, now=now)
    sql = "UPDATE entities SET archived_at = :now, retired_at = :now WHERE canonical_id IN :ids"
    tx.run(sql, ids=ids, now=now)
    relations.mark_for_clustering(tx, _endpoints(tx, ids), now)


def merge(tx: Transaction, table: str, ids: Collection[str], survivor_id: str) -> None:
    """Archive these records as duplicates of the survivor, along with any that were merged into them."""
    tx.run(
        f"UPDATE {table} SET archived_at = COALESCE(archived_at, :now), merged_into = :survivor,"
        " merged_uses = 0 WHERE id IN :ids OR merged_into IN :ids",
        ids=ids,
        survivor=survivor_id,
        now=times.now(),
    )
    recount(tx, [survivor_id])
    tx.run(
        f"UPDATE {table} SET used_at = (SELECT max(m.used_at) FROM {table} m"
        " WHERE m.id = :survivor OR m.merged_into = :survivor) WHERE id = :survivor",
        survivor=survivor_id,
    )


def restore(tx: Transaction, ids: Collection[str]) -> None:
    """Restore archived records, with the relations that they state and the entities that they mention.

    They count as listed now, which keeps the next prune off them and does not alter their rank.
    """
    now, survivors = times.now(), []
    for table in OWNER_TABLES:
        survivors += tx.column(f"SELECT DISTINCT merged_into FROM {table} WHERE id IN :ids", ids=ids)
        tx.run(f"UPDATE {table} SET {_RESTORED} WHERE id IN :ids", ids=ids, now=now)
    recount(tx, list(filter(None, survivors)))
    keys = tx.column(
        "SELECT p.key FROM revisions r JOIN passages p ON p.revision_id = r.id WHERE r.source_id IN :ids"
        " UNION ALL SELECT key FROM passages WHERE fact_id IN :ids",
        ids=ids,
    )
    stated = tx.column("SELECT relation_id FROM claims WHERE key IN :keys", keys=keys)
    sql = "UPDATE relations SET archived_at = NULL WHERE id IN :ids AND archived_at IS NOT NULL RETURNING id"
    ends = _endpoints(tx, tx.column(sql, ids=[*ids, *filter(None, stated)]))
    relations.mark_for_clustering(tx, ends, now)
    named = tx.column(
        "SELECT m.canonical_id FROM mentions x JOIN entities m ON m.id = x.entity_id WHERE x.key IN :keys",
        keys=keys,
    )
    tx.run(
        "UPDATE entities SET archived_at = NULL, retired_at = NULL"
        " WHERE canonical_id IN :ids AND archived_at IS NOT NULL",
        ids=[*ids, *ends, *named],
    )


def recount(tx: Transaction, survivor_ids: Collection[str]) -> None:
    """Recompute how many uses each survivor inherits from its duplicates."""
    for table in OWNER_TABLES if survivor_ids else ():
        tx.run(
            f"UPDATE {table} SET merged_uses = (SELECT COALESCE(sum(m.uses + m.observations), 0)"
            f" FROM {table} m WHERE m.merged_into = {table}.id AND m.forgotten_at IS NULL) WHERE id IN :ids",
            ids=survivor_ids,
        )


def merged_into(tx: Transaction, table: str, survivor_id: str) -> list[str]:
    """Return the ids of the records that were merged into the survivor."""
    return tx.column(f"SELECT id FROM {table} WHERE merged_into = :id ORDER BY id", id=survivor_id)


def pruned(tx: Transaction, table: str) -> list[str]:
    """Return the ids that prune archived in a table, latest first.

    Merged rows are left out, since a merged entity goes with its canonical one.
    """
    unmerged = "" if table == "relations" else " AND merged_into IS NULL"
    live = " AND forgotten_at IS NULL" if table in OWNER_TABLES else ""
    return tx.column(
        f"SELECT id FROM {table} WHERE archived_at IS NOT NULL{unmerged}{live}"
        " ORDER BY archived_at DESC, id DESC"
    )


def unmerged_by_hand(tx: Transaction) -> set[str]:
    """Return the addresses of the records and entities that a person took out of a merge."""
    return set(tx.column("SELECT subject FROM audit WHERE action = 'unmerge'"))


def declined_merges(tx: Transaction) -> set[frozenset[str]]:
    """Return the pairs of addresses that a person declined to merge."""
    rows = tx.rows("SELECT subject, other FROM reviews WHERE declined_at IS NOT NULL")
    return {frozenset(row.values()) for row in rows}


def _endpoints(tx: Transaction, relation_ids: Collection[str]) -> set[str]:
    """Return the subjects and objects of these relations."""
    rows = tx.rows("SELECT subject_id, object_id FROM relations WHERE id IN :ids", ids=relation_ids)
    return {end for row in rows for end in row.values()}
