"""One schema that any number of threads, processes and machines share."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

import psycopg
from psycopg import errors, pq

from memex.domain.errors import StorageError
from memex.storage import refusals
from memex.storage import schema as definitions
from memex.storage.database import Database, Transaction
from memex.storage.postgres import checking, hnsw, migrations
from memex.storage.postgres.pool import Connection
from memex.storage.postgres.server import CATALOG, Server
from memex.storage.postgres.transaction import PostgresTransaction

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
        self._format = len(migrations.steps_of(schema))
        self._writing = threading.local()
        self._closed = False

    def brought_up_to_date(self, found: int) -> "PostgresDatabase":
        """Migrate the schema if `found`, its format in the catalog, is older than this release's."""
        migrations.refuse_newer(found, self.schema, self._label)
        if found < self._format:
            if self.read_only:
                raise refusals.older_format(self._label)
            with self._transaction("BEGIN") as tx:
                migrations.migrate(tx, self.schema, self._label)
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
        hnsw.extend(self, self.server, self.schema, links, candidates)

    def scrub(self) -> None:
        """Vacuum, and analyse to drop the planner's samples of text. The server's log is out of reach."""
        with self.read() as tx:
            tables = tx.column(f"SELECT relname {checking.FROM_TABLES}", name=self.schema)
        with self.server.pool.connection() as connection:
            names = ", ".join(f"{self.schema}.{table}" for table in tables)
            connection.execute(f"VACUUM (ANALYZE, INDEX_CLEANUP ON, TRUNCATE false) {names}", prepare=False)

    def copy_to(self, empty_file: Path) -> None:
        """Copy every table to a SQLite knowledge base, which needs no server to be read."""
        from memex.storage.sqlite.database import SqliteDatabase
        from memex.storage.sqlite.migrations import KNOWLEDGE_BASE

        with (
            closing(SqliteDatabase(empty_file, KNOWLEDGE_BASE)) as copy,
            self.read() as tx,
            copy.write() as out,
        ):
            for table in definitions.tables():
                for rows in tx.pages(table):
                    out.insert(table, rows)
            out.rebuild_keyword_index()

    def damage(self) -> list[str]:
        with self.read() as tx:
            return list(checking.faults(tx, self.schema))

    def rebuild_indexes(self) -> None:
        with self.write() as tx:
            for table in tx.column(f"SELECT relname {checking.FROM_TABLES}", name=self.schema):
                tx.script(f"REINDEX TABLE {table}")

    def size_in_bytes(self) -> int:
        with self.read() as tx:
            return int(
                tx.value(f"SELECT sum(pg_total_relation_size(oid)) {checking.FROM_TABLES}", name=self.schema)
                or 0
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
            raise refusals.only_for_reading()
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
            raise (refusals.locked if self.is_current() else refusals.gone)(self._label)
        raise refusals.upgraded_meanwhile(self._label)

    @contextmanager
    def _transaction(
        self, begin: str, *settings: str, checks_format: bool = False
    ) -> Iterator[PostgresTransaction]:
        if self._closed:
            raise refusals.closed()
        local = "".join(f"; SET LOCAL {setting}" for setting in (f"search_path = {self.schema}", *settings))
        opening = begin + local
        if checks_format:
            opening += f"; SELECT 1 FROM {CATALOG} WHERE name = '{self.schema}' AND format > {self._format}"
        with self.server.pool.connection() as connection:
            try:
                cursor = connection.execute(opening, prepare=False)
                while cursor.nextset():  # Sent together, they cost one round trip.
                    if cursor.rowcount > 0:
                        raise refusals.upgraded_meanwhile(self._label)
                yield self.transaction_on(connection)
                # COMMIT would roll back a failed transaction without an error.
                if connection.info.transaction_status == pq.TransactionStatus.INERROR:
                    raise StorageError(f"a statement failed in {self._label}, so nothing was written")
                connection.commit()
            except BaseException as error:
                with suppress(psycopg.Error):
                    connection.rollback()
                if isinstance(error, errors.UndefinedTable) and not self.is_current():
                    raise refusals.gone(self._label) from None
                raise
