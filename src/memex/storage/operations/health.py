"""What `stats` and `doctor` ask of a knowledge base: how much it holds, and whether its tables agree.

The checks compare derived data with what it was derived from. The repairs at the end are for a salvaged
database, in which some tables lost rows and others got older ones from a backup.
"""

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from memex.domain import times
from memex.domain.errors import InvalidInputError
from memex.domain.names import TRUSTS
from memex.domain.reports import Stats
from memex.domain.scope import Scope
from memex.storage import filters, properties
from memex.storage.conversations import history
from memex.storage.database import Row, Transaction
from memex.storage.graph import entities, relations
from memex.storage.records import passages

if TYPE_CHECKING:
    from memex.storage.indexes.similarity import Comparer
    from memex.storage.search.vector_index import Vector

_LIVE = "forgotten_at IS NULL AND archived_at IS NULL"
_ARCHIVED = "forgotten_at IS NULL AND archived_at IS NOT NULL"


def count_by(tx: Transaction, column: str, scope: Scope) -> dict[str, int]:
    """Count the sources and facts in scope by a column of `entries`."""
    where = filters.where(scope)
    return tx.tally(
        f"SELECT e.{column} AS name, count(*) AS total FROM entries e WHERE e.ordinal = 1 AND {where.sql}"
        f" GROUP BY e.{column} ORDER BY e.{column}",
        **where.parameters,
    )


def folder_names(tx: Transaction, tops: Sequence[str] = ()) -> list[str]:
    """Return the folders that hold a source, or those in or under `tops`. It leaps along their index."""
    where = filters.in_folders("name", tops)
    return tx.column(
        "WITH RECURSIVE found (name) AS (SELECT min(folder) FROM sources UNION ALL"
        " SELECT (SELECT min(folder) FROM sources WHERE folder > name) FROM found WHERE name IS NOT NULL)"
        f" SELECT name FROM found WHERE name IS NOT NULL AND {where.sql}",
        **where.parameters,
    )


def count_in_folders(tx: Transaction, scope: Scope, names: Sequence[str], up_to: int) -> dict[str, int]:
    """Count the sources in scope that lie directly in each of these folders, and stop at `up_to` in each."""
    where = filters.where(scope)
    rows = (
        "sources o CROSS JOIN entries e ON e.revision_id = o.revision_id"
        f" WHERE o.folder = :name AND e.ordinal = 1 AND {where.sql}"
    )
    totals = {name: tx.count(rows, up_to, name=name, **where.parameters) for name in names}
    return {folder: total for folder, total in totals.items() if total}


def count_live(tx: Transaction, table: str, up_to: int) -> int:
    """Count the sources or the facts that are neither forgotten nor archived."""
    return tx.count(f"{table} WHERE {_LIVE}", up_to)


def kinds_and_trusts(tx: Transaction, latest: int) -> list[tuple[str, int, int]]:
    """Return each kind and trust among the latest sources, with how many have both."""
    return tx.tuples(
        f"SELECT kind, trust, count(*) FROM (SELECT kind, trust FROM sources WHERE {_LIVE}"
        " ORDER BY id DESC LIMIT :latest) AS latest GROUP BY kind, trust",
        latest=latest,
    )


def last_write(tx: Transaction) -> int | None:
    """Return when the newest text was stored."""
    stored_at: int | None = tx.value(
        "SELECT COALESCE(r.created_at, f.created_at) FROM passages p LEFT JOIN revisions r"
        " ON r.id = p.revision_id LEFT JOIN facts f ON f.id = p.fact_id ORDER BY p.key DESC LIMIT 1"
    )
    return stored_at


def metadata_in(tx: Transaction, scope: Scope) -> list[dict[str, Any]]:
    """Return the metadata of each record in scope."""
    where = filters.where(scope)
    sql = f"SELECT e.metadata FROM entries e WHERE e.ordinal = 1 AND {where.sql}"
    return list(map(json.loads, tx.column(sql, **where.parameters)))


def stats(tx: Transaction, kb_id: str, size: int) -> Stats:
    def live_sources_by(column: str) -> dict[str, int]:
        return tx.tally(
            f"SELECT {column} AS name, count(*) AS total FROM sources WHERE {_LIVE}"
            f" GROUP BY {column} ORDER BY {column}"
        )

    def count(table: str, condition: str = "1 = 1") -> int:
        return int(tx.value(f"SELECT count(*) FROM {table} WHERE {condition}"))

    kinds, decayed_at = live_sources_by("kind"), properties.get_all(tx).get("last_decay_run")
    return Stats(
        kb_id=kb_id,
        sources_by_kind=kinds,
        sources_by_trust={TRUSTS[int(rank)]: total for rank, total in live_sources_by("trust").items()},
        total_episodes=kinds.get("episode", 0),
        total_revisions=count("revisions"),
        total_passages=passages.totals(tx)[0],
        total_facts=count("facts", _LIVE),
        total_entities=entities.count(tx),
        total_relations=relations.count(tx, relations.holding_at(times.now())),
        total_communities=count("communities"),
        total_forgotten=sum(count(table, "forgotten_at IS NOT NULL") for table in ("sources", "facts")),
        total_archived=sum(count(table, _ARCHIVED) for table in ("sources", "facts")),
        last_decay_run=times.to_datetime(int(decayed_at)) if decayed_at else None,
        db_size_bytes=size,
        last_ingestion=times.to_datetime(
            tx.value(
                "SELECT max(latest) FROM (SELECT max(created_at) AS latest FROM revisions"
                " UNION ALL SELECT max(created_at) FROM facts) AS writes"
            )
        ),
    )


_VECTORS_PER_READ = 4096
# Far more than storing a vector in half precision can move its length or a cosine.
_ROUNDING = 0.01


def _dangling(column: str, table: str, key: str = "id") -> str:
    """Return SQL for whether a column points to a row that is missing.

    NOT IN would say the same, but PostgreSQL compares every pair once the table outgrows its memory.
    """
    return f"({column} IS NOT NULL AND NOT EXISTS (SELECT 1 FROM {table} t WHERE t.{key} = {column}))"


def totals_are_right(tx: Transaction) -> bool:
    return passages.totals(tx) == _count_passages_and_words(tx)


def correct_totals(tx: Transaction) -> None:
    for name, kept, counted in zip(
        ("passages", "words"), passages.totals(tx), _count_passages_and_words(tx), strict=True
    ):
        properties.advance(tx, name, counted - kept)


def bad_vectors(tx: Transaction, model: str) -> list[int]:
    """Return the keys of the vectors whose passage is gone, or whose width is not the usual one."""
    return tx.column(
        f"SELECT key FROM vectors WHERE vector IS NOT NULL AND ({_dangling('vectors.key', 'passages', 'key')}"
        " OR (model = :model AND length(vector) <> (SELECT length(vector) FROM vectors"
        " WHERE model = :model AND vector IS NOT NULL GROUP BY 1 ORDER BY count(*) DESC LIMIT 1)))",
        model=model,
    )


def garbled_vectors(tx: Transaction, model: str) -> list[int]:
    """Return the keys of the vectors whose length is not one."""
    import numpy as np

    with np.errstate(invalid="ignore"):
        return [
            key
            for keys, rows in _vector_batches(tx, model)
            for key, length in zip(keys, np.linalg.norm(rows, axis=1), strict=True)
            if not abs(length - 1) < _ROUNDING
        ]


def index_agrees(tx: Transaction, model: str, index: "Comparer") -> bool:
    """Return whether the index can be searched, and gives the right cosine for each stored vector."""
    try:
        for keys, rows in _vector_batches(tx, model):
            given = index.cosines(tx, model, rows[0], keys)
            differences = (given[key] - cosine for key, cosine in zip(keys, rows @ rows[0], strict=True))
            if not all(abs(difference) < _ROUNDING for difference in differences):
                return False
            if not index.search(tx, model, rows[0], 1, None):
                return False
    except InvalidInputError:
        raise
    except Exception:  # Each library has its own ways of saying that its files are damaged.
        return False
    return True


def drop_vectors(tx: Transaction, keys: list[int]) -> None:
    """Delete vectors without logging their removal, so that their passages can be given new ones."""
    tx.run("DELETE FROM vectors WHERE key IN :keys", keys=keys)
    properties.start_vector_generation(tx)


def stray_graph_rows(tx: Transaction) -> dict[str, int]:
    """Count, by table, the graph's rows that depend on a missing row."""
    return {
        name: int(tx.value(f"SELECT count(*) FROM {name} WHERE {test}")) for name, test in _STRAYS.items()
    }


def drop_stray_graph_rows(tx: Transaction) -> None:
    for name, test in _STRAYS.items():
        tx.run(f"DELETE FROM {name} WHERE {test}")


def claims_without_their_relation(tx: Transaction) -> int:
    return int(tx.value(f"SELECT count(*) FROM claims WHERE {_dangling('claims.relation_id', 'relations')}"))


def _vector_batches(tx: Transaction, model: str) -> "Iterator[tuple[list[int], Vector]]":
    from memex.storage.search.vector_index import matrix_of, read_log

    position = 0
    while rows := read_log(tx, model, position, _VECTORS_PER_READ):
        position = rows[-1]["position"]
        yield matrix_of({row["key"]: row["vector"] for row in rows}, len(rows[0]["vector"]) // 2)


def _count_passages_and_words(tx: Transaction) -> tuple[int, int]:
    row = tx.rows("SELECT count(*) AS passages, COALESCE(sum(length), 0) AS words FROM passages")[0]
    return row["passages"], row["words"]


_STRAYS = {
    "mentions": f"{_dangling('mentions.key', 'passages', 'key')}"
    f" OR {_dangling('mentions.entity_id', 'entities')}",
    "claims": f"{_dangling('claims.key', 'passages', 'key')} OR {_dangling('claims.holder_id', 'entities')}"
    f" OR {_dangling('claims.value_id', 'entities')}",
    "relations": _dangling("relations.id", "claims", "relation_id"),
}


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
    greatest["conversations"] = history.conversation_of(tx.value("SELECT max(place) FROM turns") or 0)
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


def fix_latest_revisions(tx: Transaction) -> None:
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


def mark_notes_changed(tx: Transaction) -> None:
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
