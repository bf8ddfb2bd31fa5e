"""Making the tables of a salvaged database agree again, after some lost rows and others got older ones."""

from memex.storage import properties, turns
from memex.storage.database import Row, Transaction

_HAS_PASSAGES = "EXISTS (SELECT 1 FROM passages p WHERE p.{} = {})"
_MAX_IN_USE = {
    "passage_keys": "SELECT max(key) FROM (SELECT key FROM passages UNION ALL SELECT key FROM vectors"
    " UNION ALL SELECT key FROM mentions UNION ALL SELECT key FROM claims)",
    "vector_positions": "SELECT max(position) FROM vectors",
    "queries": "SELECT max(number) FROM queries",
    "wiki_jobs": "SELECT max(number) FROM wiki_jobs",
}


def raise_counters(tx: Transaction) -> None:
    """Move each counter past the numbers that are in use."""
    greatest = {name: tx.value(sql) or 0 for name, sql in _MAX_IN_USE.items()}
    greatest["conversations"] = turns.conversation_of(tx.value("SELECT max(place) FROM turns") or 0)
    for name, number in greatest.items():
        properties.advance(tx, name, max(0, number - properties.counter(tx, name)))


def ownerless_passages(tx: Transaction, column: str, table: str) -> dict[str, list[Row]]:
    """Return the passages whose row in `table` is lost, in order, by that row's id."""
    found: dict[str, list[Row]] = {}
    for row in tx.rows(
        f"SELECT * FROM passages WHERE {column} IS NOT NULL AND {column} NOT IN (SELECT id FROM {table})"
        " ORDER BY ordinal"
    ):
        found.setdefault(row[column], []).append(row)
    return found


def sources_without_revision(tx: Transaction) -> dict[str, Row]:
    """Return the sources whose latest revision is lost, by that revision's id."""
    rows = tx.rows("SELECT * FROM sources WHERE revision_id NOT IN (SELECT id FROM revisions)")
    return {row["revision_id"]: row for row in rows}


def lost_source_ids(tx: Transaction) -> list[str]:
    """Return the ids of the sources that have revisions and no row."""
    return tx.column(
        "SELECT DISTINCT source_id FROM revisions WHERE source_id NOT IN (SELECT id FROM sources)"
    )


def settle_latest_revisions(tx: Transaction) -> None:
    """Point each source at its newest revision, end the older ones, and delete a source that has none."""
    tx.run("DELETE FROM sources WHERE id NOT IN (SELECT source_id FROM revisions)")
    tx.run(
        "UPDATE sources SET revision_id = (SELECT r.id FROM revisions r WHERE r.source_id = sources.id"
        " ORDER BY r.ended_at IS NULL DESC, r.number DESC LIMIT 1) WHERE superseded_by IS NULL"
        " OR revision_id NOT IN (SELECT id FROM revisions)"
    )
    tx.run(
        "UPDATE revisions SET ended_at = (SELECT latest.at FROM sources s"
        " JOIN revisions latest ON latest.id = s.revision_id WHERE s.id = revisions.source_id)"
        " WHERE ended_at IS NULL AND id NOT IN (SELECT revision_id FROM sources)"
    )


def drop_dangling_references(tx: Transaction) -> None:
    """Clear what points at a lost row without a foreign key to say so."""
    for table in ("sources", "facts"):
        tx.run(f"UPDATE {table} SET superseded_by = NULL WHERE superseded_by NOT IN (SELECT id FROM facts)")
        tx.run(
            f"UPDATE {table} SET merged_into = NULL, archived_at = NULL"
            f" WHERE merged_into IS NOT NULL AND merged_into NOT IN (SELECT id FROM {table})"
        )
    tx.run("DELETE FROM entities WHERE id NOT IN (SELECT entity_id FROM entity_names)")
    tx.run(
        "UPDATE entities SET canonical_id = id, merged_into = NULL"
        " WHERE canonical_id NOT IN (SELECT id FROM entities)"
    )
    for table in ("entity_names", "unsettled"):
        tx.run(f"DELETE FROM {table} WHERE entity_id NOT IN (SELECT id FROM entities)")
    tx.run("UPDATE entities SET community_id = NULL WHERE community_id NOT IN (SELECT id FROM communities)")


def have_notes_read_again(tx: Transaction) -> None:
    """Mark every note as changed, since the files are the truth. Drop notes that lost their file's row."""
    tx.run("DELETE FROM vaults WHERE id NOT IN (SELECT vault_id FROM vault_places)")
    tx.run("DELETE FROM vault_files WHERE vault_id NOT IN (SELECT id FROM vaults)")
    tx.run(
        "DELETE FROM sources WHERE vault_id IS NOT NULL"
        " AND id NOT IN (SELECT source_id FROM vault_files WHERE source_id IS NOT NULL)"
    )
    tx.run(
        "DELETE FROM vault_files WHERE source_id IS NOT NULL AND source_id NOT IN (SELECT id FROM sources)"
    )
    tx.run("UPDATE vault_files SET stamp = '', content_hash = NULL")
    tx.run("UPDATE vaults SET fingerprint = ''")


def audited_ids(tx: Transaction, *actions: str) -> set[str]:
    """Return the ids of the records for which the audit log has one of these actions."""
    subjects = tx.column("SELECT subject FROM audit WHERE action IN :actions", actions=actions)
    return {subject.rpartition("/")[2] for subject in subjects if subject.startswith("memo://")}


def record_ids(tx: Transaction) -> set[str]:
    return set(tx.column("SELECT id FROM sources UNION ALL SELECT id FROM facts"))


def listing_mismatches(tx: Transaction) -> tuple[list[str], list[str]]:
    """Return the ids of forgotten records that have passages, and of other records that have none."""
    rows = tx.tuples(
        "SELECT id, is_forgotten FROM ("
        " SELECT id, forgotten_at IS NOT NULL AS is_forgotten, EXISTS (SELECT 1 FROM revisions r"
        f" WHERE r.source_id = s.id AND {_HAS_PASSAGES.format('revision_id', 'r.id')}) AS is_listed"
        " FROM sources s WHERE vault_id IS NULL UNION ALL"
        f" SELECT id, forgotten_at IS NOT NULL, {_HAS_PASSAGES.format('fact_id', 'f.id')} FROM facts f"
        ") WHERE is_forgotten = is_listed"
    )
    return [row[0] for row in rows if row[1]], [row[0] for row in rows if not row[1]]


def partly_listed(tx: Transaction) -> list[str]:
    """Return the ids of the records that have a revision or statement whose passages do not cover it."""
    has_gaps = (
        "(SELECT count(*) = 0 OR count(*) < max(p.ordinal) OR max(p.start + length(p.text))"
        " < length(rtrim({text}, char(9, 10, 13, 32))) FROM passages p WHERE p.{column} = {owner})"
    )
    return tx.column(
        "SELECT s.id FROM sources s JOIN revisions r ON r.source_id = s.id"
        " WHERE s.forgotten_at IS NULL AND s.vault_id IS NULL AND "
        + has_gaps.format(text="r.content", column="revision_id", owner="r.id")
        + " UNION SELECT f.id FROM facts f WHERE f.forgotten_at IS NULL AND "
        + has_gaps.format(text="f.statement", column="fact_id", owner="f.id")
        + " ORDER BY 1"
    )


def without_identity(tx: Transaction) -> list[str]:
    return tx.column(
        "SELECT id FROM sources WHERE vault_id IS NULL AND redacted = 0"
        " AND id NOT IN (SELECT source_id FROM identities)"
    )


def unmentioned_entities(tx: Transaction) -> list[str]:
    """Return the canonical ids of the entities that no passage mentions under any of their names."""
    return tx.column(
        "SELECT canonical_id FROM entities GROUP BY canonical_id"
        " HAVING NOT max(id IN (SELECT entity_id FROM mentions WHERE key IN (SELECT key FROM passages)))"
    )
