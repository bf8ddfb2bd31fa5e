"""The tables' side of export and import: reading whole tables, staging an export, and matching its records.

An export is staged in a scratch SQLite file, where the schema checks its rows and the migrations update them.
Each `match_` function maps ids in `theirs` to ids in `ours`.
"""

import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import apsw

from memex.domain.errors import InvalidInputError, one_line
from memex.domain.names import fact_address, source_address
from memex.storage.database import Condition, Row, Transaction
from memex.storage.operations.usage import OWNER_TABLES
from memex.storage.sqlite.database import KNOWLEDGE_BASE, SqliteDatabase, transaction_on

_ROWS_PER_PAGE = 200


class Table(NamedTuple):
    """How a table is exported.

    `key` orders its rows, and `only` selects them. A row belongs to the records that its `owners` columns
    name. `local` columns describe this machine's files, and are left empty. `unset` ones go out as null, so
    that searching does not change an export. A `Selection` takes a row if it has what all the
    `selected_by` columns name, and takes no row of a table without them.
    """

    key: tuple[str, ...]
    owners: tuple[str, ...] = ()
    only: str = "1 = 1"
    local: tuple[str, ...] = ()
    unset: tuple[str, ...] = ()
    selected_by: tuple[str, ...] = ()


# Columns of these names hold a passage's key in any table, unless they hold text.
PASSAGE_COLUMNS = ("key", "later_key")
_OF_A_SOURCE = ("source_id",)
# Each table comes after those that it refers to.
EXPORTED = {
    "vaults": Table(("id",), ("id",), local=("fingerprint",)),
    "vault_places": Table(("vault_id", "machine"), ("vault_id",)),
    "sources": Table(("id",), ("id",), unset=("listed_at",), selected_by=("id",)),
    "identities": Table(("hash",), _OF_A_SOURCE, selected_by=_OF_A_SOURCE),
    "source_tags": Table(("source_id", "folded"), _OF_A_SOURCE, selected_by=_OF_A_SOURCE),
    "source_files": Table(("source_id", "path"), _OF_A_SOURCE, selected_by=_OF_A_SOURCE),
    "turns": Table(("source_id",), _OF_A_SOURCE, selected_by=_OF_A_SOURCE),
    "revisions": Table(("id",), ("id", "source_id"), selected_by=("id",)),
    "facts": Table(("id",), ("id",), unset=("listed_at",), selected_by=("id",)),
    "evidence": Table(
        ("fact_id", "revision_id", "ordinal"), ("fact_id",), selected_by=("fact_id", "revision_id")
    ),
    "takeaways": Table(("source_id", "statement_hash"), selected_by=("source_id", "fact_id")),
    "vault_files": Table(("vault_id", "path"), ("vault_id",), local=("stamp",)),
    "note_links": Table(("source_id", "ordinal"), ("source_id",)),
    "passages": Table(("key",), ("revision_id", "fact_id"), selected_by=("key",)),
    "mentions": Table(("entity_id", "key")),
    "claims": Table(("id",)),
    "pardons": Table(("claim_id", "spared_id")),
    "verdicts": Table(("key", "later_key", "judge", "at"), selected_by=PASSAGE_COLUMNS),
    "entities": Table(("id",), ("id",)),
    "entity_names": Table(("key", "entity_id"), ("entity_id",)),
    "relations": Table(("id",), ("id",)),
    "communities": Table(("id",)),
    "unsettled": Table(("entity_id",), ("entity_id",)),
    "links": Table(("origin", "type", "target"), ("origin",), selected_by=("origin", "target")),
    "reviews": Table(("id",), ("subject",), selected_by=("subject", "other")),
    "citations": Table(("page_id", "address"), ("page_id",), selected_by=("page_id",)),
    "proposals": Table(("id",), only="skipped_at IS NOT NULL"),
    "erasures": Table(("record_id", "action", "hash")),
    "audit": Table(("id",), ("subject",), only="subject LIKE 'memo://%'", selected_by=("subject",)),
}
# These belong to one installation, or are made again from the others.
NOT_EXPORTED = (
    *("properties", "counters", "jobs", "queries", "recalls", "bookmarks", "unscrubbed"),
    *("postings", "vectors", "vector_totals", "vector_signs"),
    *("removals", "gone_names"),
    *("sync_changes", "sync_versions", "sync_files", "sync_holdings", "sync_devices"),
    *("wiki_jobs", "wiki_changes", "wiki_sources"),
)


def row_pages(tx: Transaction, name: str) -> Iterator[list[Row]]:
    """Yield a table's exported rows, a page at a time."""
    table = EXPORTED[name]
    key, after, last = ", ".join(table.key), "", dict[str, Any]()
    while rows := tx.rows(
        f"SELECT * FROM {name} WHERE {table.only}{after} ORDER BY {key} LIMIT {_ROWS_PER_PAGE}", **last
    ):
        after = f" AND ({key}) > ({', '.join(f':{column}' for column in table.key)})"
        last = {column: rows[-1][column] for column in table.key}
        yield _as_exported(table, rows)


def _as_exported(table: Table, rows: Iterable[Row]) -> list[Row]:
    return [row | dict.fromkeys(table.local, "") | dict.fromkeys(table.unset) for row in rows]


class Selection:
    """Some records, with some of their revisions. It has no graph, which its reader derives again."""

    def __init__(
        self,
        tx: Transaction,
        record_ids: Collection[str],
        revision_ids: Collection[str],
        tables: Collection[str] = EXPORTED,
    ) -> None:
        self._tables = tables
        self._tx, self._ids = tx, {*record_ids, *revision_ids}
        self._addresses = {
            address(record_id) for record_id in record_ids for address in (source_address, fact_address)
        }
        passages = tx.tuples(
            "SELECT key, embedded_hash FROM passages WHERE revision_id IN :revisions"
            " UNION ALL SELECT key, embedded_hash FROM passages WHERE fact_id IN :records",
            revisions=revision_ids,
            records=record_ids,
        )
        self._keys = {key for key, _ in passages}
        self.keys_to_extract = [key for key, embedded_hash in passages if embedded_hash]

    @classmethod
    def matching(cls, tx: Transaction, where: Condition) -> "Selection":
        """Select the records that have a passage which meets the condition, with all their revisions."""
        among = "".join(f"e.key IN ({sql}) AND " for sql in where.shortlists[-1:])
        sql = f"SELECT DISTINCT e.owner_id FROM entries e WHERE {among}e.vault_id IS NULL AND {where.sql}"
        ids = set(tx.column(sql, **where.parameters))
        for table in OWNER_TABLES:  # Without its survivor, a duplicate would arrive hidden.
            merged = tx.tuples(f"SELECT id, merged_into FROM {table} WHERE merged_into IS NOT NULL")
            ids -= {duplicate for duplicate, survivor in merged if survivor not in ids}
        return cls(tx, ids, tx.column("SELECT id FROM revisions WHERE source_id IN :ids", ids=ids))

    def row_pages(self, name: str) -> Iterator[list[Row]]:
        """Yield a table's selected rows, a page at a time."""
        table = EXPORTED[name]
        if not table.selected_by or name not in self._tables:
            return
        first, *others = table.selected_by
        wanted = sorted(self._values_of(first))
        for start in range(0, len(wanted), _ROWS_PER_PAGE):
            rows = self._tx.rows(
                f"SELECT * FROM {name} WHERE {first} IN :wanted ORDER BY {', '.join(table.key)}",
                wanted=wanted[start : start + _ROWS_PER_PAGE],
            )
            whole = (row for row in rows if all(row[other] in self._values_of(other) for other in others))
            yield _as_exported(table, whole)

    def _values_of(self, column: str) -> set[Any]:
        if column in PASSAGE_COLUMNS:
            return self._keys
        return self._ids if column.endswith("id") else self._addresses


def insert_missing(tx: Transaction, name: str, rows: Sequence[Row]) -> None:
    """Insert exported rows, and skip those that the table has already."""
    # A text that was forgotten and stored anew takes over the identity of the earlier record.
    takes_over = "(hash) DO UPDATE SET source_id = excluded.source_id"
    tx.insert(name, rows, takes_over if name == "identities" else "DO NOTHING")


def ids_among(tx: Transaction, name: str, ids: Collection[str]) -> list[str]:
    """Return those of these ids that the table has."""
    return tx.column(f"SELECT id FROM {name} WHERE id IN :ids", ids=ids)


def passage_owners(tx: Transaction) -> list[tuple[int, str]]:
    """Return every passage's key, in order, with the id of its revision or fact."""
    return tx.tuples("SELECT key, COALESCE(revision_id, fact_id) AS owner FROM passages ORDER BY key")


def holds_only(tx: Transaction, scope: str) -> bool:
    """True if a staged export has nothing but records of this scope."""
    outside = "substr(COALESCE(scope, ''), 1, length(:scope)) <> :scope"
    tests = {
        "erasures": "1 = 1",
        "vaults": "1 = 1",
        "sources": outside,
        "facts": outside,
        "entities": outside,
    }
    return not any(
        tx.value(f"SELECT 1 FROM {name} WHERE {test}", scope=scope) for name, test in tests.items()
    )


def max_value(tx: Transaction, name: str, column: str) -> int:
    """Return the largest value in a column, or 0."""
    return int(tx.value(f"SELECT max({column}) FROM {name}") or 0)


FORMAT = len(KNOWLEDGE_BASE.steps)

COLUMN_TYPES: dict[str, tuple[type, ...]] = {
    "TEXT": (str,),
    "INTEGER": (int,),
    "REAL": (float, int),
    "BLOB": (bytes,),
}


@contextmanager
def staged(version: int, rows: Iterable[tuple[str, str, Row]], folder: Path | None) -> Iterator[Transaction]:
    """Load exported rows into a scratch database, upgrade it, and yield a transaction on it.

    Each of `rows` is a place to name in messages, a table, and the row. The file lies in the private
    `folder`. Without one it is in memory, so that a kill leaves no text behind.
    """
    if folder is None:
        with (
            closing(apsw.Connection(":memory:")) as connection,
            transaction_on(connection, "BEGIN") as memory,
        ):
            for number, step in enumerate(KNOWLEDGE_BASE.steps, 1):
                step(memory)
                if number == version:
                    _fill(memory, rows)
            yield memory
        return
    with tempfile.TemporaryDirectory(prefix="import-", dir=folder) as scratch:
        path = Path(scratch, "staged.db")
        exported_format = KNOWLEDGE_BASE._replace(steps=KNOWLEDGE_BASE.steps[:version])
        with closing(SqliteDatabase(path, exported_format)) as db, db.try_write() as tx:
            _fill(tx, rows)
        with closing(SqliteDatabase(path, KNOWLEDGE_BASE)) as db, db.try_write() as tx:
            yield tx


@cache
def column_types() -> dict[str, dict[str, tuple[type, ...]]]:
    """Return the types of value that each column of each table takes, in the current format."""
    with staged(FORMAT, (), None) as empty:
        return _column_types_in(empty)


def _column_types_in(tx: Transaction) -> dict[str, dict[str, tuple[type, ...]]]:
    schema: dict[str, dict[str, tuple[type, ...]]] = {}
    for column in tx.rows(
        "SELECT t.name AS owner, c.name, c.type FROM pragma_table_list t, pragma_table_info(t.name) c"
        " WHERE t.type = 'table' AND t.schema = 'main' AND t.name NOT LIKE 'sqlite%'"
    ):
        schema.setdefault(column["owner"], {})[column["name"]] = (*COLUMN_TYPES[column["type"]], type(None))
    return schema


def _fill(tx: Transaction, rows: Iterable[tuple[str, str, Row]]) -> None:
    schema = _column_types_in(tx)
    for place, table, row in rows:
        columns = schema.get(table, {})
        if row.keys() != columns.keys() or not all(type(row[name]) in columns[name] for name in row):
            raise InvalidInputError(f"{place}: this is no row of {table!r} in that format")
        try:
            tx.insert(table, [row])
        except (apsw.ConstraintError, OverflowError, UnicodeEncodeError) as error:
            raise InvalidInputError(f"{place}: the row does not fit the others ({one_line(error)})") from None


def match_vaults(theirs: Transaction, ours: Transaction) -> dict[str, str]:
    """Match vaults by id, or by their path on one machine."""
    places = "SELECT vault_id, machine, path FROM vault_places"
    known = {(row["machine"], row["path"]): row["vault_id"] for row in ours.rows(places)}
    at_one_place = {
        row["vault_id"]: known[place]
        for row in theirs.rows(places)
        if (place := (row["machine"], row["path"])) in known
    }
    return at_one_place | _match_by_id(theirs, ours, "vaults")


def match_sources(theirs: Transaction, ours: Transaction, vaults: dict[str, str]) -> dict[str, str]:
    """Match sources by id or identity, and notes by vault and path.

    Every note of a shared vault counts as matched, since the vault's files decide what it holds.
    """
    found = {}
    for rows in row_pages(theirs, "identities"):
        owners = {row["hash"]: row["source_id"] for row in rows}
        for row in ours.rows("SELECT * FROM identities WHERE hash IN :hashes", hashes=owners):
            found[owners[row["hash"]]] = row["source_id"]
    notes = "SELECT id, vault_id, uri FROM sources WHERE vault_id IN :vaults"
    known = {(row["vault_id"], row["uri"]): row["id"] for row in ours.rows(notes, vaults=vaults.values())}
    for row in theirs.rows(notes, vaults=vaults):
        found[row["id"]] = known.get((vaults[row["vault_id"]], row["uri"]), row["id"])
    return _prefer_same_id(found, _match_by_id(theirs, ours, "sources"))


def match_facts(theirs: Transaction, ours: Transaction) -> dict[str, str]:
    """Match facts by id, or by statement, folder and start."""
    found = {}
    for rows in row_pages(theirs, "facts"):
        same = {(row["statement_hash"], row["folder"], row["valid_from"]): row["id"] for row in rows}
        for row in ours.rows(
            "SELECT id, statement_hash, folder, valid_from FROM facts WHERE statement_hash IN :hashes",
            hashes=[statement for statement, *_ in same],
        ):
            if twin := same.get((row["statement_hash"], row["folder"], row["valid_from"])):
                found[twin] = row["id"]
    return _prefer_same_id(found, _match_by_id(theirs, ours, "facts"))


def shared_ids(theirs: Transaction, ours: Transaction) -> set[str]:
    return {*_match_by_id(theirs, ours, "sources"), *_match_by_id(theirs, ours, "facts")}


def _prefer_same_id(alike: dict[str, str], same: dict[str, str]) -> dict[str, str]:
    """Combine matches by content with matches by id.

    If they have our record under its own id, a second one with the same content is another record, as when a
    text was forgotten and then stored anew.
    """
    return {theirs: ours for theirs, ours in alike.items() if ours not in same} | same


def _match_by_id(theirs: Transaction, ours: Transaction, table: str) -> dict[str, str]:
    return {row_id: row_id for row_id in ids_among(ours, table, theirs.column(f"SELECT id FROM {table}"))}
