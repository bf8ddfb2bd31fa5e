"""One PostgreSQL schema that any number of threads, processes and machines share.

The catalog says which format each schema has. The checks look for what a careless restore or a failed REINDEX
can leave wrong, since PostgreSQL checks its own pages.
"""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import psycopg
from psycopg import Cursor, errors, pq

from memex.domain.errors import StorageError
from memex.storage import database, schema
from memex.storage.database import Condition, Database, Row, Transaction, Trigger
from memex.storage.postgres import client, indexes
from memex.storage.postgres.client import CATALOG, CONTROL, MIGRATING, Connection, Server

_ROWS_PER_FETCH = 500
_MIN_ROWS_TO_ANALYSE = 200


class PostgresTransaction(Transaction):
    shared = True

    def __init__(self, connection: Connection, server: Server, schema: str, inserted: Counter[str]) -> None:
        """`inserted` counts the rows added to each table, and is shared by the schema's transactions."""
        self.connection, self._server, self._inserted = connection, server, inserted
        self.schema = schema
        # Each schema gets prepared statements of its own, which a change of search path would plan anew.
        self._label = f"/* {schema} */ "

    @property
    def machine(self) -> str:
        return self._server.machine

    @property
    def pgvector(self) -> str:
        return self._server.pgvector

    def rows(self, sql: str, /, **parameters: Any) -> list[Row]:
        cursor = self._execute(sql, parameters)
        if not (result := cursor.pgresult) or not result.ntuples:
            return []
        names = [(result.fname(n) or b"").decode() for n in range(result.nfields)]
        return [dict(zip(names, values, strict=True)) for values in cursor.fetchall()]

    def tuples(self, sql: str, /, **parameters: Any) -> list[tuple[Any, ...]]:
        return self._execute(sql, parameters).fetchall()

    def column(self, sql: str, /, **parameters: Any) -> list[Any]:
        return [values[0] for values in self._execute(sql, parameters).fetchall()]

    def run(self, sql: str, /, **parameters: Any) -> int:
        return max(self._execute(sql, parameters).rowcount, 0)

    def script(self, sql: str) -> None:
        """Run several statements, without parameters."""
        self.connection.execute(sql, prepare=False)

    def insert(self, table: str, rows: Sequence[Mapping[str, Any]], on_conflict: str = "") -> None:
        if not rows:
            return
        names = list(rows[0])
        marks = ", ".join(f"${n}" for n in range(1, len(names) + 1))
        ending = f" ON CONFLICT {on_conflict}" if on_conflict else ""
        statement = f"{self._label}INSERT INTO {table} ({', '.join(names)}) VALUES ({marks}){ending}"
        values = [[client.storable(row[name]) for name in names] for row in rows]
        if len(values) == 1:
            self.connection.execute(statement, values[0])
        else:
            self.connection.cursor().executemany(statement, values)
        self._analyse_if_grown(table, len(rows))

    def pages(self, table: str) -> Iterator[list[Row]]:
        """Yield a whole table in pages, without holding it in memory."""
        self.script(f"DECLARE whole NO SCROLL CURSOR FOR SELECT * FROM {table}")
        while (
            page := self.connection.execute(f"FETCH {_ROWS_PER_FETCH} FROM whole", prepare=False, binary=True)
        ).rowcount:
            names = [column.name for column in page.description or ()]
            yield [dict(zip(names, values, strict=True)) for values in page]
        self.script("CLOSE whole")

    def index_passages(self, keys: Sequence[int]) -> None:
        """Do nothing, since PostgreSQL keeps the index itself."""

    def unindex_passages(self, keys: Sequence[int]) -> None:
        """Do nothing, since PostgreSQL keeps the index itself."""

    def keyword_candidates(
        self, terms: Sequence[str | tuple[str, ...]], where: Condition, limit: int
    ) -> list[Row]:
        return indexes.keyword_candidates(self, terms, where, limit)

    def count_passages_with(self, term: str | tuple[str, ...], after: int = 0) -> int:
        return indexes.count_passages_with(self, term, after)

    def passages_with(self, terms: Sequence[str], after: int) -> list[Row]:
        return indexes.passages_with(self, terms, after)

    def hnsw_lags(self) -> bool:
        return indexes.hnsw_lags(self)

    def keyword_index_is_sound(self) -> bool:
        return bool(
            self.value("SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass('passage_index')")
        )

    def rebuild_keyword_index(self) -> None:
        self.script(f"DROP INDEX IF EXISTS passage_index; {indexes.KEYWORD_INDEX}")

    def set_triggers(self, triggers: Sequence[Trigger]) -> None:
        for name in self.trigger_names():
            self.script(f"DROP FUNCTION {name} CASCADE")
        for name, event, statement in triggers:
            self.script(
                f"CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql SET search_path FROM"
                f" CURRENT AS $$ BEGIN {statement}; RETURN NULL; END $$;"
                f" CREATE TRIGGER {name} {event} FOR EACH ROW EXECUTE FUNCTION {name}()"
            )

    def trigger_names(self) -> list[str]:
        return self.column(
            "SELECT t.tgname::text FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid"
            " WHERE c.relnamespace = to_regnamespace(current_schema()) AND NOT t.tgisinternal"
        )

    def _execute(self, sql: str, parameters: dict[str, Any]) -> Cursor[tuple[Any, ...]]:
        statement, values = client.bind(sql, parameters)
        return self.connection.execute(self._label + statement, values, binary=True)

    def _analyse_if_grown(self, table: str, rows: int) -> None:
        """Update a table's statistics when it has doubled.

        An import outgrows its query plans before autovacuum looks, and autovacuum cannot see uncommitted
        rows.
        """
        before = self._inserted[table]
        after = self._inserted[table] = before + rows
        if after < _MIN_ROWS_TO_ANALYSE or after.bit_length() == before.bit_length():
            return
        if after > 2 * self.value(
            "SELECT reltuples FROM pg_class WHERE oid = to_regclass(:name)", name=table
        ):
            self.script(f"ANALYZE (SKIP_LOCKED) {table}")


def steps_of(name: str) -> list[str]:
    return list(schema.CONTROL if name == CONTROL else schema.KNOWLEDGE_BASE)


def refuse_newer(found: int, name: str, label: str) -> None:
    if found > len(steps_of(name)):
        raise database.newer_format_error(label, found, len(steps_of(name)))


def migrate(tx: PostgresTransaction, name: str, label: str) -> None:
    """Run the missing steps in the caller's transaction, whose search path is the schema."""
    tx.run(MIGRATING, name=name)
    found = tx.value(f"SELECT format FROM {CATALOG} WHERE name = :name FOR UPDATE", name=name)
    refuse_newer(found, name, label)  # Another process may have migrated meanwhile.
    scripts = list(map(schema.text_of, steps_of(name)))
    for number, script in enumerate(scripts[found:], found + 1):
        try:
            tx.script(client.translate_ddl(script, scripts[: number - 1]))
            schema.finish(steps_of(name)[number - 1], tx)
            if number == 1 and name != CONTROL:
                tx.script(f"{indexes.KEYWORD_INDEX}; {indexes.HNSW_TABLE.format(pgvector=tx.pgvector)}")
        except (psycopg.ProgrammingError, psycopg.IntegrityError, psycopg.DataError) as error:
            raise database.migration_error(label, number, error) from error
        tx.run(f"UPDATE {CATALOG} SET format = :number WHERE name = :name", name=name, number=number)


FROM_TABLES = "FROM pg_class WHERE relnamespace = to_regnamespace(:name) AND relkind = 'r'"

_INVALID_INDEXES = (
    "SELECT indexrelid::regclass::text FROM pg_index"
    f" WHERE NOT indisvalid AND indrelid IN (SELECT oid {FROM_TABLES})"
)
_FOREIGN_KEYS = (
    "SELECT conrelid::regclass::text AS child, c.attname AS reference, confrelid::regclass::text AS parent,"
    " p.attname AS key FROM pg_constraint"
    " JOIN pg_attribute c ON c.attrelid = conrelid AND c.attnum = conkey[1]"
    " JOIN pg_attribute p ON p.attrelid = confrelid AND p.attnum = confkey[1]"
    " WHERE contype = 'f' AND connamespace = to_regnamespace(:name)"
)
_ANY_ORPHAN = (
    "SELECT 1 FROM {child} c WHERE c.{reference} IS NOT NULL"
    " AND NOT EXISTS (SELECT 1 FROM {parent} p WHERE p.{key} = c.{reference}) LIMIT 1"
)


def schema_faults(tx: Transaction, name: str) -> Iterator[str]:
    """Yield the missing tables, invalid indexes and broken foreign keys of a schema."""
    present = tx.column(f"SELECT relname {FROM_TABLES}", name=name)
    yield from (f"the table {table} is missing" for table in schema.tables() if table not in present)
    yield from (f"the index {index} is invalid" for index in tx.column(_INVALID_INDEXES, name=name))
    for key in tx.rows(_FOREIGN_KEYS, name=name):
        if tx.value(_ANY_ORPHAN.format(**key)):
            yield f"a row of {key['child']} has lost its owner"


_CATALOG_ROW = f"FROM {CATALOG} WHERE name = :name AND kb_id IS NOT DISTINCT FROM :kb_id AND trashed_at IS "
# A process that is frozen while it has the write lock loses it, rather than keep the whole team waiting.
_IDLE_TIMEOUT = "idle_in_transaction_session_timeout = '5min'"


class PostgresDatabase(Database):
    def __init__(self, server: Server, schema: str, kb_id: str | None, trashed: bool = False) -> None:
        """Refer to a schema, without connecting yet. The control schema has no `kb_id`."""
        self.server, self.schema, self.read_only = server, schema, server.read_only
        self._inserted = Counter[str]()
        self._identity = {"name": schema, "kb_id": kb_id}
        self._catalog_row = _CATALOG_ROW + ("NOT NULL" if trashed else "NULL")
        self._label = f"knowledge base {kb_id!r} at {server.name}" if kb_id else server.name
        self._format = len(steps_of(schema))
        self._writing = threading.local()
        self._closed = False

    def brought_up_to_date(self, found: int) -> "PostgresDatabase":
        """Migrate the schema if `found`, its format in the catalog, is older than this release's."""
        refuse_newer(found, self.schema, self._label)
        if found < self._format:
            if self.read_only:
                raise database.older_format_error(self._label)
            with self._transaction("BEGIN") as tx:
                migrate(tx, self.schema, self._label)
        return self

    def transaction_on(self, connection: Connection) -> PostgresTransaction:
        return PostgresTransaction(connection, self.server, self.schema, self._inserted)

    def read(self) -> AbstractContextManager[PostgresTransaction]:
        return self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", checks_format=True)

    def write(self) -> AbstractContextManager[PostgresTransaction]:
        return self._checked_write("FOR UPDATE")

    def try_write(self) -> AbstractContextManager[Transaction]:
        return self._checked_write("FOR UPDATE SKIP LOCKED", "synchronous_commit = off")

    def claim(self) -> AbstractContextManager[PostgresTransaction]:
        return self._checked_write("")

    def extend_hnsw(self, links: int, candidates: int) -> None:
        indexes.extend_hnsw(self, self.server, self.schema, links, candidates)

    def scrub(self) -> None:
        """Vacuum, and analyse to drop the planner's samples of text. The server's log is out of reach."""
        with self.read() as tx:
            tables = tx.column(f"SELECT relname {FROM_TABLES}", name=self.schema)
        with self.server.pool.connection() as connection:
            names = ", ".join(f"{self.schema}.{table}" for table in tables)
            connection.execute(f"VACUUM (ANALYZE, INDEX_CLEANUP ON, TRUNCATE false) {names}", prepare=False)

    def copy_to(self, empty_file: Path) -> None:
        """Copy every table to a SQLite knowledge base, which needs no server to be read."""
        from memex.storage.sqlite.database import KNOWLEDGE_BASE, SqliteDatabase

        with (
            closing(SqliteDatabase(empty_file, KNOWLEDGE_BASE)) as copy,
            self.read() as tx,
            copy.write() as out,
        ):
            for table in schema.tables():
                for rows in tx.pages(table):
                    out.insert(table, rows)
            out.rebuild_keyword_index()

    def damage(self) -> list[str]:
        with self.read() as tx:
            return list(schema_faults(tx, self.schema))

    def rebuild_indexes(self) -> None:
        with self.write() as tx:
            for table in tx.column(f"SELECT relname {FROM_TABLES}", name=self.schema):
                tx.script(f"REINDEX TABLE {table}")

    def size_in_bytes(self) -> int:
        with self.read() as tx:
            return int(
                tx.value(f"SELECT sum(pg_total_relation_size(oid)) {FROM_TABLES}", name=self.schema) or 0
            )

    def is_current(self) -> bool:
        with self.server.pool.connection() as connection:
            return bool(
                self.transaction_on(connection).value(f"SELECT 1 {self._catalog_row}", **self._identity)
            )

    def close(self) -> None:
        self._closed = True

    @contextmanager
    def _checked_write(self, lock: str, *settings: str) -> Iterator[PostgresTransaction]:
        """Open a write, after checking that the schema still exists and has this format.

        `lock` is the clause that locks the schema's row in the catalog. That row is the write lock.
        """
        if self.read_only:
            raise database.read_only_error()
        if held := getattr(self._writing, "tx", None):
            with held.connection.transaction():  # A savepoint.
                yield held
            return
        wait = f"lock_timeout = {max(int(self.server.busy_seconds * 1000), 1)}"
        with self._transaction("BEGIN", wait, _IDLE_TIMEOUT, *settings) as tx:
            found = tx.value(f"SELECT format {self._catalog_row} {lock}", **self._identity)
            if found == self._format:
                tx.skip_locked = " FOR UPDATE SKIP LOCKED"
                self._writing.tx = tx if lock else None
                try:
                    yield tx
                finally:
                    self._writing.tx = None
                return
        # Raised only now, since a rollback would cost the connection its prepared statements.
        if found is None:
            raise (database.locked_error if self.is_current() else database.gone_error)(self._label)
        raise database.upgraded_meanwhile_error(self._label)

    @contextmanager
    def _transaction(
        self, begin: str, *settings: str, checks_format: bool = False
    ) -> Iterator[PostgresTransaction]:
        if self._closed:
            raise database.closed_error()
        local = "".join(f"; SET LOCAL {setting}" for setting in (f"search_path = {self.schema}", *settings))
        opening = begin + local
        if checks_format:
            opening += f"; SELECT 1 FROM {CATALOG} WHERE name = '{self.schema}' AND format > {self._format}"
        with self.server.pool.connection() as connection:
            try:
                cursor = connection.execute(opening, prepare=False)
                while cursor.nextset():  # Sent together, they cost one round trip.
                    if cursor.rowcount > 0:
                        raise database.upgraded_meanwhile_error(self._label)
                yield self.transaction_on(connection)
                # COMMIT would roll back a failed transaction without an error.
                if connection.info.transaction_status == pq.TransactionStatus.INERROR:
                    raise StorageError(f"a statement failed in {self._label}, so nothing was written")
                connection.commit()
            except BaseException as error:
                with suppress(psycopg.Error):
                    connection.rollback()
                if isinstance(error, errors.UndefinedTable) and not self.is_current():
                    raise database.gone_error(self._label) from None
                raise
