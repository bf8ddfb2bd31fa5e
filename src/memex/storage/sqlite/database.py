"""A SQLite file that any number of threads and processes share."""

import _thread  # Hooks have no time to load `threading`.
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import apsw

from memex.domain.errors import StorageError, one_line
from memex.domain.names import digest
from memex.storage import refusals
from memex.storage.database import BUSY_SECONDS, Database, Transaction
from memex.storage.sqlite import migrations
from memex.storage.sqlite.transaction import SqliteTransaction, begun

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
        kind: migrations.Format,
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

    def note_forgotten(self, record_ids: Sequence[str]) -> None:
        from memex.storage.sqlite import backups

        backups.note_forgotten(self._path, record_ids)

    def require_sound(self) -> None:
        with self.read() as tx:
            is_damaged = bool(_faults(tx, "quick_check"))
        if is_damaged:
            self._note_damage(True)
            raise refusals.damaged(self._path)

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
            from memex.storage.sqlite import copying

            copying.copy(connection, empty_file)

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
            version = migrations.version_of(connection, self._path, self._kind)
            if self.read_only and version < len(self._kind.steps):
                raise refusals.older_format(self._path)
            if not self.read_only:
                _retry_while_locked(lambda: connection.pragma("journal_mode", "wal"), self._busy_seconds)
            if version < len(self._kind.steps):
                migrations.migrate(connection, self._path, self._kind, first_rows)

    @contextmanager
    def _checked_write(self, wait: bool) -> Iterator[Transaction]:
        """Open a write, after checking that the file is still there. Without `wait`, a held lock raises."""
        if self.read_only:
            raise refusals.only_for_reading()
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
        with self._connection(wait) as connection, begun(connection, begin) as tx:
            if connection.execute("PRAGMA user_version").get != len(self._kind.steps):
                raise refusals.upgraded_meanwhile(self._path)
            yield tx

    @contextmanager
    def _connection(self, wait: bool = True) -> Iterator[apsw.Connection]:
        """Yield a connection that nothing else is using, and translate SQLite's errors."""
        with self._pool_lock:
            if self._closed:
                raise refusals.closed()
            connection = self._idle.pop() if self._idle else None
        try:
            connection = connection or self._connect()
            connection.set_busy_timeout(int(self._busy_seconds * 1000) if wait else 0)
            connection.execute("PRAGMA synchronous = FULL" if wait else "PRAGMA synchronous = NORMAL")
            yield connection
        except apsw.BusyError as error:
            raise refusals.locked(self._path) from error
        except apsw.NotADBError as error:
            raise refusals.unreadable(self._path) from error
        except apsw.CorruptError as error:
            self._note_damage(True)
            raise refusals.damaged(self._path) from error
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
            raise refusals.gone(self._path)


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
    if not faults and tx.value("PRAGMA application_id") == migrations.KNOWLEDGE_BASE.application_id:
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
