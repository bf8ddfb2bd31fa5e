"""Format versions. A file says whose it is by `application_id`, and which version by `user_version`."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import apsw

from memex.domain.errors import StorageError
from memex.storage import refusals, schema
from memex.storage.sqlite.transaction import SqliteTransaction, begun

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
        raise refusals.newer_format(path, version, len(kind.steps))
    return int(version)


def migrate(connection: apsw.Connection, path: Path, kind: Format, first_rows: Step | None) -> None:
    """Run the missing steps in one transaction. `first_rows` commits together with a new file's schema.

    Foreign keys are checked after each step, not enforced: SQLite changes a column by making its table anew,
    and dropping the old one would delete the rows that refer to it.
    """
    connection.pragma("foreign_keys", False)
    try:
        with begun(connection, "BEGIN IMMEDIATE") as tx:
            found = version_of(connection, path, kind)  # Another process may have migrated meanwhile.
            if 0 < found < len(kind.steps):
                _back_up(path, found)
            for number, step in enumerate(kind.steps[found:], found + 1):
                try:
                    _run_step(step, tx)
                except Exception as error:
                    raise refusals.failed_migration(path, number, error) from error
                connection.pragma("user_version", number)
            if not found:
                connection.pragma("application_id", kind.application_id)
                if first_rows:
                    first_rows(tx)
    finally:
        connection.pragma("foreign_keys", True)


def backups_of(path: Path) -> list[Path]:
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
    from memex.storage.sqlite import backups, copying

    copying.copy_whole(path, backups.new_file_for(path, f"format-{version}"))
