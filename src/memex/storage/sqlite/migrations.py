"""Format versions. A file says whose it is by `application_id`, and which version by `user_version`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import apsw

from memex.domain.errors import StorageError, one_line
from memex.storage import schema
from memex.storage.sqlite import copying
from memex.storage.sqlite.transaction import SqliteTransaction

Step = Callable[[SqliteTransaction], object]


class Format(NamedTuple):
    """Step N takes a file from version N - 1 to N. A released step never changes."""

    name: str
    application_id: int
    steps: tuple[Step, ...]


def _script(name: str) -> Step:
    return lambda tx: tx.connection.execute(schema.text_of(name)).fetchall()


KNOWLEDGE_BASE = Format("knowledge base", int.from_bytes(b"MEMX"), tuple(map(_script, schema.KNOWLEDGE_BASE)))
CONTROL = Format("control database", int.from_bytes(b"MEMC"), tuple(map(_script, schema.CONTROL)))


def version_of(connection: apsw.Connection, path: Path, kind: Format) -> int:
    """0 for an empty file. A foreign or newer file is refused untouched."""
    application, version, tables = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
        " FROM pragma_application_id, pragma_user_version"
    ).get
    if (application, version, tables) == (0, 0, 0):
        return 0
    if application != kind.application_id:
        raise StorageError(f"{path} is not a Memex {kind.name}; move it out of that folder")
    if version > len(kind.steps):
        raise StorageError(
            f"{path} has format {version}, from a newer Memex, and this one reads up to "
            f"{len(kind.steps)}; upgrade with: pip install --upgrade memex-memory"
        )
    return int(version)


def migrate(tx: SqliteTransaction, path: Path, kind: Format) -> int:
    """Run the missing steps inside the caller's write transaction. Returns the version found."""
    found = version_of(tx.connection, path, kind)  # Another process may have migrated meanwhile.
    if found == len(kind.steps):
        return found
    if found:
        _back_up(path, found)
    for number, step in enumerate(kind.steps[found:], found + 1):
        try:
            step(tx)
        except Exception as error:
            raise StorageError(
                f"bringing {path} to format {number} failed and was rolled back, "
                f"so the file is unchanged: {one_line(error)}"
            ) from error
    tx.connection.pragma("application_id", kind.application_id)
    tx.connection.pragma("user_version", len(kind.steps))
    return found


def backups_of(path: Path) -> list[Path]:
    import glob

    return sorted(_backup_folder(path).glob(f"{glob.escape(path.name)}@*"))


def _backup_folder(path: Path) -> Path:
    return path.parent / "backups"


def _back_up(path: Path, version: int) -> None:
    """The caller holds the write lock, so the copy is complete."""
    _backup_folder(path).mkdir(mode=0o700, exist_ok=True)
    target = _backup_folder(path) / f"{path.name}@format-{version}-{time.time_ns()}"
    copying.copy(path, target)
