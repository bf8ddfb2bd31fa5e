"""A database of knowledge bases: a schema for each, and one for what spans them."""

import os
import re
import shutil
from pathlib import Path

from memex.domain import times
from memex.domain.names import Actor, check_kb_id
from memex.domain.records import Event
from memex.storage import database
from memex.storage.catalog import Catalog, FirstRows, Move
from memex.storage.database import Database
from memex.storage.operations import audit
from memex.storage.postgres import database as postgres_database
from memex.storage.postgres.client import CATALOG, CONTROL, CatalogEntry, Server
from memex.storage.postgres.database import PostgresDatabase
from memex.storage.sqlite.paths import drop_index, hooks_folder

_MAX_ID_IN_NAME = 40


class PostgresCatalog(Catalog):
    """The knowledge bases on a server. The control schema's write lock guards each change to the list."""

    def __init__(
        self, url: str, folder: Path, busy_seconds: float | None = None, read_only: bool = False
    ) -> None:
        self._server = Server(url, folder, busy_seconds, read_only)

    def ids(self) -> list[str]:
        return sorted(entry.kb_id for entry in self._server.catalog() if entry.kb_id and not entry.trashed_at)

    def trashed_ids(self) -> list[str]:
        return sorted({entry.kb_id for entry in self._server.catalog() if entry.kb_id and entry.trashed_at})

    def location(self, kb_id: str) -> str:
        return self._location(self._entry(kb_id).name)

    def open(self, kb_id: str, first_rows: FirstRows) -> Database:
        entry = self._entry(kb_id)
        return PostgresDatabase(self._server, entry.name, entry.kb_id).brought_up_to_date(entry.format)

    def open_control(self) -> PostgresDatabase:
        if self._server.read_only:
            raise database.read_only_error()
        found = next(entry.format for entry in self._server.catalog() if entry.name == CONTROL)
        return PostgresDatabase(self._server, CONTROL, None).brought_up_to_date(found)

    def create(self, kb_id: str, first_rows: FirstRows, actor: Actor) -> bool:
        short_id = re.sub(r"\W", "_", check_kb_id(kb_id).lower())[:_MAX_ID_IN_NAME]
        schema = f"memex_kb_{short_id}_{os.urandom(4).hex()}"
        with self.open_control().write() as control:
            if self.find(kb_id):
                return False
            self._record_change(control, actor, "create", kb_id)
            control.insert(CATALOG, [{"name": schema, "kb_id": kb_id, "format": 0}])
            control.script(f"CREATE SCHEMA {schema}; SET LOCAL search_path = {schema}")
            tx = PostgresDatabase(self._server, schema, kb_id).transaction_on(control.connection)
            postgres_database.migrate(tx, schema, f"the new knowledge base {kb_id!r}")
            first_rows(tx)
        return True

    def delete(self, kb_id: str, actor: Actor) -> list[str]:
        with self.open_control().write() as control:
            trashed = [] if self.find(kb_id) else [entry.name for entry in self._in_trash(kb_id)]
            schemas = trashed or [self._entry(kb_id).name]
            control.run(f"DELETE FROM {CATALOG} WHERE name IN :names", names=schemas)
            control.script(f"DROP SCHEMA IF EXISTS {', '.join(schemas)} CASCADE")
            self._record_change(control, actor, "delete", kb_id)
        shutil.rmtree(hooks_folder(self._server.folder, kb_id), ignore_errors=True)
        drop_index(self._server.folder, kb_id)
        return list(map(self._location, schemas))

    def trash(self, kb_id: str, actor: Actor) -> Move:
        """Mark the schema as trashed. That waits for any writer, and the next one finds it gone."""
        with self.open_control().write() as control:
            schema = self._entry(kb_id).name
            control.run(
                f"UPDATE {CATALOG} SET trashed_at = :now WHERE name = :name", name=schema, now=times.now()
            )
            self._record_change(control, actor, "trash", kb_id)
        return Move(self._location(schema), self._location(schema))

    def restore(self, kb_id: str, new_id: str | None, actor: Actor) -> Move:
        with self.open_control().write() as control:
            trashed = self._in_trash(kb_id)
            new_id = self._id_to_restore_as(kb_id, trashed[-1].kb_id if trashed else None, new_id)
            schema = trashed[-1].name
            sql = f"UPDATE {CATALOG} SET trashed_at = NULL, kb_id = :kb_id WHERE name = :name"
            control.run(sql, name=schema, kb_id=new_id)
            self._record_change(control, actor, "restore", new_id)
        return Move(self._location(schema), self._location(schema))

    def trashed_schemas(self, kb_id: str) -> list[Database]:
        return [
            PostgresDatabase(self._server, entry.name, entry.kb_id, True).brought_up_to_date(entry.format)
            for entry in self._in_trash(kb_id)
        ]

    def close(self) -> None:
        self._server.pool.close()

    def _events(self, subject: str) -> list[Event]:
        if self._server.read_only:
            return []
        with self.open_control().read() as control:
            return audit.events(control, subject)

    def _entry(self, kb_id: str) -> CatalogEntry:
        return self._server.entry(kb_id) or self._entry(self.require(kb_id))

    def _in_trash(self, kb_id: str) -> list[CatalogEntry]:
        """Return the trashed schemas of this id, oldest first."""
        named = [entry for entry in self._server.catalog() if (entry.kb_id or "").lower() == kb_id.lower()]
        return sorted((entry for entry in named if entry.trashed_at), key=lambda entry: entry.trashed_at or 0)

    def _location(self, schema: str) -> str:
        """Return a schema's location, without the URL's parameters, which only say how to connect."""
        return f"{self._server.name.partition('?')[0]}#{schema}"
