"""Talking to PostgreSQL: translating SQL and errors, pooling connections, and setting up the catalog.

Only the spelling of SQL is translated: a query that needs more is rewritten where it stands. In an error,
`name` is the URL without its password.

All knowledge bases of a process share one pool. psycopg's own pool connects in the background, so a caller
would wait out a timeout and never learn the cause. This one connects in the caller's thread, and so fails at
once while the server is away.
"""

import os
import platform
import re
import select
import sys
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import psycopg
from psycopg import adapt, conninfo, errors, pq
from psycopg.abc import Buffer
from psycopg.types import numeric, string

from memex.domain import setting_files
from memex.domain.errors import BusyError, InvalidInputError, MemexError, StorageError, one_line
from memex.storage import database, durable
from memex.storage.database import BUSY_SECONDS

_TOKEN = re.compile(r"'[^']*'|::|\bCROSS JOIN\b|(\bNOT )?(\bIN )?:(\w+)")
# Text is compared by its bytes, as folder and tag ranges need.
_TYPES = {
    "TEXT": 'TEXT COLLATE "C"',
    "INTEGER": "BIGINT",
    "REAL": "DOUBLE PRECISION",
    "BLOB": "BYTEA STORAGE EXTERNAL",  # Packed numbers are not worth compressing.
}
_ONLY_FOR_SQLITE = re.compile(r"--.*| WITHOUT ROWID|CREATE VIRTUAL TABLE [^;]*;?")
_TABLE = re.compile(r"CREATE TABLE (\w+) \(([^;]*)")
_PRIMARY_KEY = re.compile(r"PRIMARY KEY \(([^()]+)\)|\b(\w+) [A-Z]+ PRIMARY KEY")
_INDEX = re.compile(r"(CREATE INDEX \w+ ON (\w+) )\(([^()]+)\)")


class Array(str):
    """A list in PostgreSQL's notation. It is sent without a type, and so takes that of its column."""

    @classmethod
    def of(cls, items: Collection[Any]) -> "Array":
        return cls("{" + ",".join(map(_array_item, items)) + "}")


class Packed(bytes):
    """A value in the binary form of its type, which the statement names."""


def bind(sql: str, parameters: dict[str, Any]) -> tuple[str, list[Any]]:
    """Turn a statement with named parameters into one with numbered parameters, and its values.

    None is written out as NULL, since PostgreSQL cannot always tell the type of a null parameter.
    """
    parameters = database.with_moments(sql, parameters)
    absent = frozenset(name for name, value in parameters.items() if value is None)
    statement, names = _numbered(sql, absent)
    return statement, [
        Array.of(parameters[n]) if is_list else storable(parameters[n]) for n, is_list in names
    ]


def storable(value: Any) -> Any:
    """Return a value as PostgreSQL can store it: a boolean as an integer, and text without NUL.

    What people write never holds NUL, but a model's answer may.
    """
    if isinstance(value, str):
        return value.replace("\0", "\ufffd") if "\0" in value else value
    return int(value) if isinstance(value, bool) else value


def translate_ddl(script: str, earlier: Sequence[str]) -> str:
    """Translate a schema script, and add the table's primary key to the end of each index.

    Every SQLite index ends so, and queries that read one in order rely on it. The table may come from one of
    the `earlier` scripts.
    """
    scripts = [_ONLY_FOR_SQLITE.sub("", text) for text in (*earlier, script)]
    keys = {
        table: (found[1] or found[2]).split(", ")
        for table, columns in _TABLE.findall("".join(scripts))
        if (found := _PRIMARY_KEY.search(columns))
    }

    def with_key(index: re.Match[str]) -> str:
        return f"{index[1]}({', '.join(dict.fromkeys(index[3].split(', ') + keys.get(index[2], [])))})"

    indexed = _INDEX.sub(with_key, scripts[-1])
    return re.sub(rf"\b({'|'.join(_TYPES)})\b", lambda word: _TYPES[word[0]], indexed)


@lru_cache(maxsize=1024)
def _numbered(sql: str, absent: frozenset[str]) -> tuple[str, list[tuple[str, bool]]]:
    """Return the statement, and for each number its parameter's name and whether that is a list."""
    numbers: dict[tuple[str, bool], int] = {}

    def spelled(token: re.Match[str]) -> str:
        negation, is_list, name = token[1] or "", bool(token[2]), token[3]
        if not name:
            return "JOIN" if token[0] == "CROSS JOIN" else token[0]
        value = "NULL" if name in absent else f"${numbers.setdefault((name, is_list), len(numbers) + 1)}"
        if is_list:
            return f"<> ALL({value})" if negation else f"= ANY({value})"
        return negation + value

    return _TOKEN.sub(spelled, sql), list(numbers)


def _array_item(value: Any) -> str:
    if isinstance(value, str):
        return '"' + str(storable(value)).replace("\\", "\\\\").replace('"', '\\"') + '"'
    return "NULL" if value is None else str(value)


# libpq gives no code for a failed connection, so the words decide. Any other cause may be temporary.
_PERMANENT_HINTS = {
    "password": "correct the user and password in the URL, PGPASSWORD or ~/.pgpass",
    'database ".*" does not exist': "correct the URL, or make the database with createdb",
    'role ".*" does not exist|not permitted to log in': "correct the user in the URL",
    "pg_hba.conf|permission denied|authentication failed": "ask the server's administrator for access",
    "certificate|does not support SSL": "correct sslmode and sslrootcert in the URL",
    "invalid .*(value|number)|bad value": "correct the URL",
}
_TRANSIENT_HINT = "check the host and port, and that PostgreSQL is running"


def connection_error(error: Exception, name: str) -> MemexError:
    """Translate a failure to connect. It is a `BusyError` if trying again may help."""
    cause = re.sub(r"^.*(?:failed|is bad): +(?:FATAL: +)?", "", one_line(error)).rstrip(".")
    for words, hint in _PERMANENT_HINTS.items():
        if re.search(words, cause):
            return StorageError(f"cannot connect to {name}: {cause}; {hint}")
    hint = "raise max_connections, or try again" if re.search("too many|slots", cause) else _TRANSIENT_HINT
    return BusyError(f"cannot connect to {name}: {cause}; {hint}")


def statement_error(error: psycopg.Error, name: str, is_broken: bool) -> MemexError:
    """Translate the failure of a statement."""
    cause = error.diag.message_primary or one_line(error)
    if is_broken:
        return BusyError(f"the connection to {name} was lost; try again when PostgreSQL is back")
    match error:
        case errors.LockNotAvailable() | errors.DeadlockDetected() | errors.SerializationFailure():
            return database.locked_error(name)
        case errors.ProgramLimitExceeded():
            return InvalidInputError(
                "a uri, thread, tag or name is longer than the 2,600 bytes that PostgreSQL can index;"
                " shorten it"
            )
        case errors.DiskFull():
            return StorageError(f"{name} cannot grow because the server's disk is full; free some space")
        case errors.InsufficientPrivilege():
            return StorageError(
                f"{name}: {cause}; connect as the role that owns Memex's schemas and may create more"
            )
        case errors.ReadOnlySqlTransaction():
            return BusyError(f"{name} is read-only; name the primary server in the URL")
    return StorageError(f"{name} failed: {cause}")


Connection = psycopg.Connection[tuple[Any, ...]]

_MAX_IDLE = 8
_MAX_PREPARED = 512
# The URL and libpq's variables override these. They bound the wait for a server that has silently gone.
_DEFAULTS = {
    "fallback_application_name": "memex",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
_CONNECT_SECONDS = 5
# Memex's queries are written for its indexes, and a plan that was made while a table was small is kept.
# The keepalives free the write lock when the machine that has it vanishes.
_SESSION = (
    "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; SET jit = off;"
    " SET random_page_cost = 1.1; SET max_parallel_workers_per_gather = 0;"
    " SET default_transaction_isolation = 'read committed'; SET client_min_messages = error;"
    " SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3"
)


class Pool:
    def __init__(self, url: str) -> None:
        self.name = setting_files.without_password(url)
        try:
            given = conninfo.conninfo_to_dict(url)
        except (psycopg.Error, ValueError):  # Its message would quote the URL.
            raise InvalidInputError(
                "the database URL has an unknown parameter, a space or a stray %; "
                f"write it as {setting_files.DB_URL_FORM}"
            ) from None
        timeout = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", _CONNECT_SECONDS)}
        self._options: dict[str, Any] = {**_DEFAULTS, **timeout, **given, "client_encoding": "UTF8"}
        self._idle: list[Connection] = []
        self._lock = threading.Lock()
        self._closed = False

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """Yield a connection that nothing else is using, and translate its errors.

        It begins no transaction.
        """
        connection = self._take() or self._connect()
        try:
            yield connection
        except psycopg.Error as error:
            raise statement_error(error, self.name, connection.broken) from error
        finally:
            self._release(connection)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()

    def _take(self) -> Connection | None:
        while True:
            with self._lock:
                if self._closed:
                    raise database.closed_error()
                if not self._idle:
                    return None
                connection = self._idle.pop()
            if not _was_hung_up(connection):
                return connection
            connection.close()

    def _connect(self) -> Connection:
        try:
            connection = psycopg.connect(
                autocommit=True, cursor_factory=psycopg.RawCursor, prepare_threshold=1, **self._options
            )
        except (psycopg.Error, UnicodeError) as error:
            raise connection_error(error, self.name) from None
        connection.prepared_max = _MAX_PREPARED
        connection.adapters.register_dumper(int, numeric.Int8BinaryDumper)
        connection.adapters.register_dumper(str, string.StrBinaryDumper)
        connection.adapters.register_dumper(Array, _ArrayDumper)
        connection.adapters.register_dumper(Packed, _PackedDumper)
        connection.adapters.register_loader("numeric", _NumberLoader)
        try:
            connection.execute(_SESSION, prepare=False)
        except psycopg.Error as error:
            connection.close()
            raise BusyError(str(connection_error(error, self.name))) from None
        return connection

    def _release(self, connection: Connection) -> None:
        with self._lock:
            is_clean = connection.info.transaction_status == pq.TransactionStatus.IDLE
            if is_clean and not self._closed and len(self._idle) < _MAX_IDLE:
                self._idle.append(connection)
                return
        connection.close()


def _was_hung_up(connection: Connection) -> bool:
    """Return whether the server has closed an idle connection, which otherwise has nothing to read."""
    if sys.platform == "win32":  # It has no `poll`. Elsewhere `select` fails for a high descriptor.
        return bool(select.select([connection], [], [], 0)[0])
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(0))


class _ArrayDumper(adapt.Dumper):
    def dump(self, obj: Array) -> bytes:
        return obj.encode()


class _PackedDumper(adapt.Dumper):
    format = pq.Format.BINARY

    def dump(self, obj: Packed) -> bytes:
        return obj


class _NumberLoader(numeric.NumericBinaryLoader):
    """Makes `sum` and `avg` give an int or a float, as they do on SQLite."""

    def load(self, data: Buffer) -> Any:
        number = super().load(data)
        return int(number) if number.as_tuple().exponent == 0 else float(number)


CONTROL = "memex_control"
CATALOG = f"{CONTROL}.schemas"
# The advisory lock under which the tables of the schema `:name` are made or migrated.
MIGRATING = f"SELECT pg_advisory_xact_lock({int.from_bytes(b'MEMX')}, hashtext(:name))"

_MIN_SERVER, _MIN_PGVECTOR = 16, (0, 8)
# A schema is never renamed, so its name tells a knowledge base from any earlier one of the same id.
# Locking its row here is the write lock. The control schema's row has no kb_id.
_CATALOG_TABLE = (
    f"CREATE SCHEMA {CONTROL}; CREATE TABLE {CATALOG}"
    ' (name TEXT PRIMARY KEY, kb_id TEXT COLLATE "C", format BIGINT NOT NULL, trashed_at BIGINT);'
    f" CREATE UNIQUE INDEX ON {CATALOG} (lower(kb_id)) WHERE trashed_at IS NULL;"
    f" INSERT INTO {CATALOG} (name, format) VALUES ('{CONTROL}', 0)"
)
_STATE = (
    "SELECT EXISTS (SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
    f" WHERE n.nspname = '{CONTROL}' AND c.relname = 'schemas'),"
    " x.extversion, x.extnamespace::regnamespace::text"
    " FROM (SELECT 1) AS one LEFT JOIN pg_extension x ON x.extname = 'vector'"
)


class CatalogEntry(NamedTuple):
    """A row of the catalog."""

    name: str
    kb_id: str | None
    format: int
    trashed_at: int | None


class Server:
    """A PostgreSQL database, connected to on first use. `folder` holds what stays on this machine."""

    def __init__(self, url: str, folder: Path, busy_seconds: float | None, read_only: bool) -> None:
        self.pool, self.folder, self.read_only = Pool(url), folder, read_only
        self.name = self.pool.name
        self.busy_seconds = BUSY_SECONDS if busy_seconds is None else busy_seconds
        # The schema that pgvector lives in. It is never on the search path, so nobody else's tables are.
        self.pgvector = ""

    def catalog(self) -> list[CatalogEntry]:
        if not self._is_set_up():
            return []
        with self.pool.connection() as connection:
            rows = connection.execute(f"SELECT {', '.join(CatalogEntry._fields)} FROM {CATALOG}").fetchall()
        return [CatalogEntry(*row) for row in rows]

    def entry(self, kb_id: str) -> CatalogEntry | None:
        live = (entry for entry in self.catalog() if not entry.trashed_at)
        return next((entry for entry in live if (entry.kb_id or "").lower() == kb_id.lower()), None)

    def _is_set_up(self) -> bool:
        """Make the catalog unless it is there. Return False if it is missing and nothing may be written."""
        if self.pgvector:
            return True
        with self.pool.connection() as connection:
            has_catalog, version, namespace = connection.execute(_STATE).fetchall()[0]
            if not (has_catalog and version):
                if self.read_only:
                    return False
                self._set_up(connection)
                _, version, namespace = connection.execute(_STATE).fetchall()[0]
        if tuple(map(int, re.findall(r"\d+", version))) < _MIN_PGVECTOR:
            raise StorageError(
                f"{self.name} has pgvector {version}, and Memex needs 0.8 or later; install that,"
                " then run there: ALTER EXTENSION vector UPDATE"
            )
        if not self.read_only:
            self._make_folder()
        self.pgvector = namespace
        return True

    @cached_property
    def machine(self) -> str:
        """This machine's name, kept in a file, since host names change and two machines can share one."""
        path = self.folder.parent / "machine"
        if not path.exists():
            if self.read_only:
                return ""
            from filelock import FileLock

            with FileLock(path.with_suffix(".lock")):
                if not path.exists():
                    durable.replace(path, f"{platform.node()} {os.urandom(8).hex()}".encode())
        return path.read_text("utf-8").strip()

    def _make_folder(self) -> None:
        try:
            for folder in (self.folder.parents[1], self.folder.parent, self.folder):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise StorageError(f"cannot use {error.filename}: {error.strerror}") from error

    def _set_up(self, connection: Connection) -> None:
        if connection.info.server_version < _MIN_SERVER * 10_000:
            raise StorageError(f"{self.name} is older than PostgreSQL {_MIN_SERVER}; upgrade the server")
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            raise StorageError(
                f"{self.name} is encoded in {encoding}; make a database with: createdb -E UTF8 -T template0"
            )
        with connection.transaction():
            connection.execute(*bind(MIGRATING, {"name": CONTROL}))
            has_catalog, version, _ = connection.execute(_STATE).fetchall()[0]
            if not version:
                self._add_pgvector(connection)
            if not has_catalog:
                connection.execute(_CATALOG_TABLE)

    def _add_pgvector(self, connection: Connection) -> None:
        if not connection.execute("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'").rowcount:
            raise StorageError(
                f"the server of {self.name} lacks the vector extension; install pgvector 0.8 or later there"
            )
        try:
            connection.execute("CREATE EXTENSION vector")
        except errors.InsufficientPrivilege:
            raise StorageError(
                f"{self.name} lacks the vector extension; as a superuser, run there: CREATE EXTENSION vector"
            ) from None
