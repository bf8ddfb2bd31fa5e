"""Reading and writing whole tables, to export or import a knowledge base."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from memex.storage.database import Row, Transaction

_ROWS_PER_PAGE = 200


class Table(NamedTuple):
    """How a table is exported.

    `key` orders its rows, and `only` selects them. A row belongs to the records that its `owners` columns
    name. `local` columns describe this machine's files, and are left empty. `unset` ones go out as null, so
    that searching does not change an export.
    """

    key: tuple[str, ...]
    owners: tuple[str, ...] = ()
    only: str = "1 = 1"
    local: tuple[str, ...] = ()
    unset: tuple[str, ...] = ()


# Columns of these names hold a passage's key in any table, unless they hold text.
PASSAGE_COLUMNS = ("key", "later_key")
# Each table comes after those that it refers to.
EXPORTED = {
    "vaults": Table(("id",), ("id",), local=("fingerprint",)),
    "vault_places": Table(("vault_id", "machine"), ("vault_id",)),
    "sources": Table(("id",), ("id",), unset=("listed_at",)),
    "identities": Table(("hash",), ("source_id",)),
    "source_tags": Table(("source_id", "folded"), ("source_id",)),
    "source_files": Table(("source_id", "path"), ("source_id",)),
    "turns": Table(("source_id",), ("source_id",)),
    "revisions": Table(("id",), ("source_id",)),
    "facts": Table(("id",), ("id",), unset=("listed_at",)),
    "evidence": Table(("fact_id", "revision_id", "ordinal"), ("fact_id",)),
    "takeaways": Table(("source_id", "statement_hash")),
    "vault_files": Table(("vault_id", "path"), ("vault_id",), local=("stamp",)),
    "note_links": Table(("source_id", "ordinal"), ("source_id",)),
    "passages": Table(("key",), ("revision_id", "fact_id")),
    "mentions": Table(("entity_id", "key")),
    "claims": Table(("id",)),
    "pardons": Table(("claim_id", "spared_id")),
    "verdicts": Table(("key", "later_key", "judge", "at")),
    "entities": Table(("id",), ("id",)),
    "entity_names": Table(("key", "entity_id"), ("entity_id",)),
    "relations": Table(("id",), ("id",)),
    "communities": Table(("id",)),
    "unsettled": Table(("entity_id",), ("entity_id",)),
    "links": Table(("origin", "type", "target"), ("origin",)),
    "reviews": Table(("id",), ("subject",)),
    "citations": Table(("page_id", "address"), ("page_id",)),
    "proposals": Table(("id",), only="skipped_at IS NOT NULL"),
    "erasures": Table(("record_id", "action", "hash")),
    "audit": Table(("id",), ("subject",), only="subject LIKE 'memo://%'"),
}
# These belong to one installation, or are made again from the others.
NOT_EXPORTED = (
    *("properties", "counters", "jobs", "queries", "recalls", "bookmarks", "unscrubbed"),
    *("postings", "vectors", "vector_totals", "vector_signs"),
    *("removals", "gone_names"),
    *("wiki_jobs", "wiki_changes", "wiki_sources"),
)


def pages(tx: Transaction, name: str) -> Iterator[list[Row]]:
    """Yield a table's exported rows, a page at a time."""
    table = EXPORTED[name]
    key, after, last = ", ".join(table.key), "", dict[str, Any]()
    while rows := tx.rows(
        f"SELECT * FROM {name} WHERE {table.only}{after} ORDER BY {key} LIMIT {_ROWS_PER_PAGE}", **last
    ):
        after = f" AND ({key}) > ({', '.join(f':{column}' for column in table.key)})"
        last = {column: rows[-1][column] for column in table.key}
        yield [row | dict.fromkeys(table.local, "") | dict.fromkeys(table.unset) for row in rows]


def insert_missing(tx: Transaction, name: str, rows: Sequence[Row]) -> None:
    """Insert exported rows, and skip those that the table has already."""
    # A text that was forgotten and stored anew takes over the identity of the earlier record.
    takes_over = "(hash) DO UPDATE SET source_id = excluded.source_id"
    tx.insert(name, rows, takes_over if name == "identities" else "DO NOTHING")


def ids_among(tx: Transaction, name: str, ids: Collection[str]) -> list[str]:
    """Return those of these ids that the table has."""
    return tx.column(f"SELECT id FROM {name} WHERE id IN :ids", ids=ids)


def greatest(tx: Transaction, name: str, column: str) -> int:
    """Return the largest value in a column, or 0."""
    return int(tx.value(f"SELECT max({column}) FROM {name}") or 0)
