"""A PostgreSQL database that holds knowledge bases: its requirements, and the catalog of Memex's schemas."""

import os
import platform
import re
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from psycopg import errors

from memex.domain.errors import StorageError
from memex.storage import durable
from memex.storage.database import BUSY_SECONDS
from memex.storage.postgres import dialect
from memex.storage.postgres.pool import Connection, Pool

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


class Entry(NamedTuple):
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

    def catalog(self) -> list[Entry]:
        if not self._is_set_up():
            return []
        with self.pool.connection() as connection:
            rows = connection.execute(f"SELECT {', '.join(Entry._fields)} FROM {CATALOG}").fetchall()
        return [Entry(*row) for row in rows]

    def entry(self, kb_id: str) -> Entry | None:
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
            connection.execute(*dialect.bind(MIGRATING, {"name": CONTROL}))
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
