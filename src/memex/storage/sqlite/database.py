"""A SQLite file that any number of threads and processes share: its transactions, migrations and connections.

A file says whose it is by `application_id`, and which format it has by `user_version`.
"""

import _thread
import json
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import apsw

from memex.domain.errors import StorageError, one_line
from memex.domain.names import digest
from memex.storage import database, schema
from memex.storage.database import BUSY_SECONDS, Condition, Database, Row, Transaction, Trigger


class SqliteTransaction(Transaction):
    def __init__(self, connection: apsw.Connection) -> None:
        self.connection = connection

    def rows(self, sql: str, /, **parameters: Any) -> list[Row]:
        cursor = self._execute(sql, parameters)
        try:
            names = [column[0] for column in cursor.get_description()]
        except apsw.ExecutionCompleteError:
            return []
        return [dict(zip(names, values, strict=True)) for values in cursor]

    def tuples(self, sql: str, /, **parameters: Any) -> list[tuple[Any, ...]]:
        return self._execute(sql, parameters).fetchall()

    def column(self, sql: str, /, **parameters: Any) -> list[Any]:
        return [values[0] for values in self._execute(sql, parameters)]

    def run(self, sql: str, /, **parameters: Any) -> int:
        self._execute(sql, parameters).fetchall()
        return self.connection.changes()

    def insert(self, table: str, rows: Sequence[Mapping[str, Any]], on_conflict: str = "") -> None:
        if rows:
            self.connection.executemany(_insert_statement(table, tuple(rows[0]), on_conflict), rows)

    def index_passages(self, keys: Sequence[int]) -> None:
        self.run(
            "INSERT INTO passage_index (rowid, terms) SELECT key, terms FROM passages WHERE key IN :keys",
            keys=keys,
        )

    def unindex_passages(self, keys: Sequence[int]) -> None:
        self.run(
            "INSERT INTO passage_index (passage_index, rowid, terms)"
            " SELECT 'delete', key, terms FROM passages WHERE key IN :keys",
            keys=keys,
        )

    def keyword_candidates(
        self, terms: Sequence[str | tuple[str, ...]], where: Condition, limit: int
    ) -> list[Row]:
        """Sort the matches first, so that only as many are tested against the condition as it takes."""
        return self.rows(
            "SELECT e.key, e.owner_id FROM (SELECT rowid AS found, bm25(passage_index) AS score"
            " FROM passage_index WHERE passage_index MATCH :match ORDER BY score, found DESC LIMIT -1) AS m"
            f" CROSS JOIN entries e ON e.key = m.found WHERE {where.sql}"
            " ORDER BY m.score, m.found DESC LIMIT :limit",
            match=" OR ".join(map(_quoted, terms)),
            limit=limit,
            **where.parameters,
        )

    def count_passages_with(self, term: str | tuple[str, ...], after: int = 0) -> int:
        sql = "SELECT count(*) FROM passage_index WHERE passage_index MATCH :match AND rowid > :after"
        return int(self.value(sql, match=_quoted(term), after=after))

    def passages_with(self, terms: Sequence[str], after: int) -> list[Row]:
        return self.rows(
            "SELECT p.key, p.length, p.terms FROM passage_index CROSS JOIN passages p"
            " ON p.key = passage_index.rowid"
            " WHERE passage_index MATCH :match AND passage_index.rowid > :after",
            match=" OR ".join(map(_quoted, terms)),
            after=after,
        )

    def keyword_index_is_sound(self) -> bool:
        try:
            self.run("INSERT INTO passage_index (passage_index, rank) VALUES ('integrity-check', 1)")
        except apsw.CorruptError:
            return False
        return True

    def rebuild_keyword_index(self) -> None:
        self.run("INSERT INTO passage_index (passage_index) VALUES ('rebuild')")

    def set_triggers(self, triggers: Sequence[Trigger]) -> None:
        for name in self.trigger_names():
            self.run(f"DROP TRIGGER {name}")
        for name, event, statement in triggers:
            self.run(f"CREATE TRIGGER {name} {event} BEGIN {statement}; END")

    def trigger_names(self) -> list[str]:
        return self.column("SELECT name FROM sqlite_schema WHERE type = 'trigger'")

    def _execute(self, sql: str, parameters: dict[str, Any]) -> apsw.Cursor:
        statement, lists = _with_list_parameters(sql)
        parameters = database.with_moments(sql, parameters)
        return self.connection.execute(
            statement, parameters | {name: json.dumps(list(parameters[name])) for name in lists}
        )


@contextmanager
def transaction_on(connection: apsw.Connection, begin: str) -> Iterator[SqliteTransaction]:
    """Begin a transaction, and commit it unless the block raises."""
    connection.execute(begin)
    try:
        yield SqliteTransaction(connection)
        connection.execute("COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")


_LIST_PARAMETER = re.compile(r"\bIN :(\w+)")


@lru_cache(maxsize=512)
def _with_list_parameters(sql: str) -> tuple[str, list[str]]:
    """Rewrite `IN :name` to read a JSON list, and return the statement and those names.

    The statement is then the same, and stays prepared, whatever the length of the list.
    """
    return _LIST_PARAMETER.sub(r"IN (SELECT value FROM json_each(:\1))", sql), _LIST_PARAMETER.findall(sql)


@lru_cache(maxsize=128)
def _insert_statement(table: str, names: tuple[str, ...], on_conflict: str) -> str:
    values = ", ".join(f":{name}" for name in names)
    ending = f" ON CONFLICT {on_conflict}" if on_conflict else ""
    return f"INSERT INTO {table} ({', '.join(names)}) VALUES ({values}){ending}"


def _quoted(term: str | tuple[str, ...]) -> str:
    if isinstance(term, tuple):
        return f"({' AND '.join(map(_quoted, term))})"
    return '"' + term.replace('"', '""') + '"'


Step = Callable[[SqliteTransaction], object]


class Format(NamedTuple):
    """A kind of database file.

    Step N takes a file from version N - 1 to N, and never changes once released.
    """

    name: str
    application_id: int
    steps: tuple[Step, ...]


def _script(name: str) -> Step:
    def step(tx: SqliteTransaction) -> None:
        tx.connection.execute(schema.text_of(name)).fetchall()
        schema.finish(name, tx)

    return step


KNOWLEDGE_BASE = Format("knowledge base", int.from_bytes(b"MEMX"), tuple(map(_script, schema.KNOWLEDGE_BASE)))
CONTROL = Format("control database", int.from_bytes(b"MEMC"), tuple(map(_script, schema.CONTROL)))


def version_of(connection: apsw.Connection, path: Path, kind: Format) -> int:
    """Return a file's format version, or 0 if it is empty. A foreign or newer file is refused untouched."""
    application, version, tables = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
        " FROM pragma_application_id, pragma_user_version"
    ).get
    if (application, version, tables) == (0, 0, 0):
        return 0
    if application != kind.application_id:
        raise StorageError(f"{path} is not a Memex {kind.name}; move it out of that folder")
    if version > len(kind.steps):
        raise database.newer_format_error(path, version, len(kind.steps))
    return int(version)


def stated_version(path: Path) -> int:
    """Return a file's format version without waiting or checking anything else, or 0 if it cannot be read."""
    with suppress(apsw.Error), closing(apsw.Connection(str(path), apsw.SQLITE_OPEN_READWRITE)) as connection:
        return 0 if _is_immutable(path) else int(connection.pragma("user_version"))
    return 0


def migrate(connection: apsw.Connection, path: Path, kind: Format, first_rows: Step | None) -> None:
    """Run the missing steps in one transaction. `first_rows` commits together with a new file's schema.

    Foreign keys are checked after each step, not enforced: SQLite changes a column by making its table anew,
    and dropping the old one would delete the rows that refer to it.
    """
    connection.pragma("foreign_keys", False)
    try:
        with transaction_on(connection, "BEGIN IMMEDIATE") as tx:
            found = version_of(connection, path, kind)  # Another process may have migrated meanwhile.
            if 0 < found < len(kind.steps):
                _back_up(path, found)
            for number, step in enumerate(kind.steps[found:], found + 1):
                try:
                    _run_step(step, tx)
                except Exception as error:
                    raise database.migration_error(path, number, error) from error
                connection.pragma("user_version", number)
            if not found:
                connection.pragma("application_id", kind.application_id)
                if first_rows:
                    first_rows(tx)
    finally:
        connection.pragma("foreign_keys", True)


def upgrade_backups(path: Path) -> list[Path]:
    """Return the copies that were made before upgrades."""
    from memex.storage.sqlite import backups

    return backups.files_of(path, "format-.*")


def _run_step(step: Step, tx: SqliteTransaction) -> None:
    """Run one step, and raise if it breaks a foreign key."""
    orphans = len(tx.column("PRAGMA foreign_key_check"))
    step(tx)
    if len(tx.column("PRAGMA foreign_key_check")) > orphans:
        raise ValueError("rows would lose their owner")


def _back_up(path: Path, version: int) -> None:
    """Copy the file before an upgrade, in place of any copy from an earlier attempt.

    The caller holds the write lock, so the copy is complete.
    """
    from memex.storage.sqlite import backups

    backups.copy_whole(path, backups.new_file_for(path, f"format-{version}"))


LOST_OWNER = "has lost its owner"
# Notes are exempt: their hash is their file's, and the file is read again anyway.
GARBLED_REVISION = (
    "NOT is_intact(CAST(r.content AS BLOB), r.content_hash)"
    " AND NOT EXISTS (SELECT 1 FROM sources s WHERE s.id = r.source_id AND s.vault_id IS NOT NULL)"
)

_IMMUTABLE = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI

_ERROR_HINTS: dict[type[Exception], str] = {
    apsw.FullError: "cannot grow because the disk is full; free some space",
    apsw.IOError: "cannot be read or written; see whether the disk is full, over its quota or failing",
    apsw.ReadOnlyError: "is read-only; check the permissions of the file and its folder",
    apsw.CantOpenError: "cannot be opened; check the permissions of the file and its folder",
}


class SqliteDatabase(Database):
    def __init__(
        self,
        path: Path,
        kind: Format,
        first_rows: Callable[[Transaction], None] | None = None,
        busy_seconds: float | None = None,
        read_only: bool = False,
    ) -> None:
        """Open, make or migrate the file. `first_rows` commits together with a new file's schema."""
        self._path, self._kind, self.read_only = path, kind, read_only
        self._busy_seconds = BUSY_SECONDS if busy_seconds is None else busy_seconds
        self.file = path
        self._writing = _thread._local()
        self._idle: list[apsw.Connection] = []
        self._pool_lock = _thread.allocate_lock()
        self._closed = False
        try:
            self._prepare(first_rows)
        except BaseException:
            self.close()
            raise

    def read(self) -> AbstractContextManager[SqliteTransaction]:
        return self._transaction("BEGIN")

    def write(self) -> AbstractContextManager[Transaction]:
        return self._checked_write(wait=True)

    def try_write(self) -> AbstractContextManager[Transaction]:
        return self._checked_write(wait=False)

    def note_forgotten(self, record_ids: Sequence[str], undo: bool = False) -> None:
        from memex.storage.sqlite import backups

        backups.note_forgotten(self._path, record_ids, undo)

    def require_sound(self) -> None:
        with self.read() as tx:
            is_damaged = bool(_faults(tx, "quick_check"))
        if is_damaged:
            self._note_damage(True)
            raise database.damaged_error(self._path)

    def is_known_damaged(self) -> bool:
        from memex.storage.sqlite import backups

        return backups.file_for(self._path, backups.DAMAGE).exists()

    def scrub(self) -> None:
        with self._connection() as connection:
            connection.execute("INSERT INTO passage_index (passage_index) VALUES ('optimize'); VACUUM")
            _retry_while_locked(
                lambda: connection.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE), self._busy_seconds
            )

    def copy_to(self, empty_file: Path) -> None:
        with self._connection() as connection:
            from memex.storage.sqlite import backups

            backups.copy_through(connection, empty_file)

    def damage(self) -> list[str]:
        with self.read() as tx:
            faults = _faults(tx, "integrity_check")
            orphans = [] if faults else tx.column("PRAGMA foreign_key_check")
        self._note_damage(bool(faults))
        return faults + [f"a row of {table} {LOST_OWNER}" for table in orphans]

    def rebuild_indexes(self) -> None:
        with self.write() as tx:
            tx.run("REINDEX")

    def size_in_bytes(self) -> int:
        with self.read() as tx:
            return int(tx.value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"))

    def is_current(self) -> bool:
        try:
            return os.path.samestat(self._path.stat(), self._file_status)
        except OSError:
            return False

    def close(self) -> None:
        with self._pool_lock:
            self._closed = True
            idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()

    def _prepare(self, first_rows: Callable[[Transaction], None] | None) -> None:
        if not self._path.exists():  # Closing any descriptor of an open file would drop this process's locks.
            self._path.touch(mode=0o600)
        self._file_status = self._path.stat()
        with self._connection() as connection:
            version = version_of(connection, self._path, self._kind)
            if self.read_only and version < len(self._kind.steps):
                raise database.older_format_error(self._path)
            if not self.read_only:
                _retry_while_locked(lambda: connection.pragma("journal_mode", "wal"), self._busy_seconds)
            if version < len(self._kind.steps):
                migrate(connection, self._path, self._kind, first_rows)

    @contextmanager
    def _checked_write(self, wait: bool) -> Iterator[Transaction]:
        """Open a write, after checking that the file is still there. Without `wait`, a held lock raises."""
        if self.read_only:
            raise database.read_only_error()
        if held := getattr(self._writing, "tx", None):
            with held.connection:  # A savepoint.
                yield held
            return
        with self._transaction("BEGIN IMMEDIATE", wait) as tx:
            self._require_file()
            self._writing.tx = tx
            try:
                yield tx
            finally:
                self._writing.tx = None

    @contextmanager
    def _transaction(self, begin: str, wait: bool = True) -> Iterator[SqliteTransaction]:
        with self._connection(wait) as connection, transaction_on(connection, begin) as tx:
            if connection.execute("PRAGMA user_version").get != len(self._kind.steps):
                raise database.upgraded_meanwhile_error(self._path)
            yield tx

    @contextmanager
    def _connection(self, wait: bool = True) -> Iterator[apsw.Connection]:
        """Yield a connection that nothing else is using, and translate SQLite's errors."""
        with self._pool_lock:
            if self._closed:
                raise database.closed_error()
            connection = self._idle.pop() if self._idle else None
        try:
            connection = connection or self._connect()
            connection.set_busy_timeout(int(self._busy_seconds * 1000) if wait else 0)
            connection.execute("PRAGMA synchronous = FULL" if wait else "PRAGMA synchronous = NORMAL")
            yield connection
        except apsw.BusyError as error:
            raise database.locked_error(self._path) from error
        except apsw.NotADBError as error:
            raise database.unreadable_error(self._path) from error
        except apsw.CorruptError as error:
            self._note_damage(True)
            raise database.damaged_error(self._path) from error
        except apsw.Error as error:
            hint = _ERROR_HINTS.get(type(error), f"failed: {one_line(error)}")
            raise StorageError(f"{self._path} {hint}") from error
        finally:
            if connection:
                self._release(connection)

    def _connect(self) -> apsw.Connection:
        self._require_file()
        access = apsw.SQLITE_OPEN_READONLY if self.read_only else apsw.SQLITE_OPEN_READWRITE
        name = str(self._path)
        if _is_immutable(self._path):
            name, access = f"{self._path.absolute().as_uri()}?immutable=1", _IMMUTABLE
        connection = apsw.Connection(name, access, statementcachesize=256)
        connection.set_busy_timeout(int(self._busy_seconds * 1000))
        # Otherwise a statement whose limit is a parameter is planned anew each time that it runs.
        connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
        connection.execute(
            "PRAGMA foreign_keys = ON; PRAGMA trusted_schema = OFF; PRAGMA cache_size = -32000;"
            " PRAGMA journal_size_limit = 67108864; PRAGMA wal_autocheckpoint = 8000;"
            " PRAGMA checkpoint_fullfsync = ON"  # A plain sync on macOS stops at the drive's cache.
        ).fetchall()
        return connection

    def _release(self, connection: apsw.Connection) -> None:
        with self._pool_lock:
            if not self._closed and connection.open_flags != _IMMUTABLE:  # It would miss later changes.
                self._idle.append(connection)
                return
        connection.close()

    def _note_damage(self, is_damaged: bool) -> None:
        if not self.read_only and self._path.parent.name == "kb":
            from memex.storage.sqlite import backups

            backups.note_damage(self._path, is_damaged)

    def _require_file(self) -> None:
        if not self.is_current():
            raise database.gone_error(self._path)


def _is_immutable(path: Path) -> bool:
    """Return whether the file cannot be written and nobody has it open.

    It must then be opened as immutable. Otherwise SQLite would fail to make its journal, or leave a read-only
    one that outlasts the file's own permissions.
    """
    is_writable = os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
    return not is_writable and not path.with_name(f"{path.name}-wal").exists()


def _retry_while_locked(action: Callable[[], object], seconds: float) -> None:
    """Retry one of the few actions for which SQLite reports a lock at once rather than waiting."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            action()
            return
        except apsw.BusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _faults(tx: SqliteTransaction, check: str) -> list[str]:
    """Return what SQLite's check finds, except in the keyword index, which is rebuilt separately."""
    found = [" ".join(fault.split()) for fault in tx.column(f"PRAGMA {check}") if fault != "ok"]
    faults = [fault for fault in found if "passage_index" not in fault or "page" in fault.lower()]
    if not faults and tx.value("PRAGMA application_id") == KNOWLEDGE_BASE.application_id:
        # SQLite has no checksums, so it does not notice damage within a long text.
        add_hash_check(tx.connection)
        if tx.value(f"SELECT 1 FROM revisions r WHERE {GARBLED_REVISION}"):
            return ["a stored text does not match its hash"]
    return faults


def add_hash_check(connection: apsw.Connection) -> None:
    """Define the function that `GARBLED_REVISION` calls. An erased revision has no hash."""

    def is_intact(*columns: Any) -> bool:
        content, content_hash = columns
        return not content_hash or digest(content.decode(errors="replace")) == content_hash

    connection.create_scalar_function("is_intact", is_intact, 2)
