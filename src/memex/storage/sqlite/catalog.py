"""A folder of knowledge bases: `kb/ID.db` for each, and `control.db` for what spans them."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from memex.domain import times
from memex.domain.errors import InvalidInputError, StorageError
from memex.domain.names import Actor, check_kb_id, is_kb_id
from memex.domain.records import Event
from memex.storage import database, durable
from memex.storage.catalog import Catalog, FirstRows, Move
from memex.storage.database import DamagedError, Database, Transaction
from memex.storage.operations import audit
from memex.storage.sqlite import backups
from memex.storage.sqlite import database as sqlite_database
from memex.storage.sqlite.database import SqliteDatabase
from memex.storage.sqlite.paths import drop_index, hooks_folder


class SqliteCatalog(Catalog):
    """The knowledge bases in a folder. The files are the list, so copying one in is enough to add it."""

    def __init__(self, folder: Path, busy_seconds: float | None = None, read_only: bool = False) -> None:
        if folder.exists() and not folder.is_dir():
            raise InvalidInputError(
                f"{folder} is a file, but Memex keeps its databases in a folder; name a folder instead"
            )
        self._folder, self._busy_seconds, self.read_only = folder, busy_seconds, read_only
        self.control_path = folder / "control.db"

    def ids(self) -> list[str]:
        return sorted(path.stem for path in (self._folder / "kb").glob("*.db") if is_kb_id(path.stem))

    def location(self, kb_id: str) -> str:
        return _location(self.path(kb_id))

    def trashed_ids(self) -> list[str]:
        return sorted({path.stem for path in self._in_trash()})

    def open(self, kb_id: str, first_rows: FirstRows) -> Database:
        with self._file_errors():
            if self._was_emptied(kb_id):
                raise database.emptied_error(self.path(kb_id))
            return self._open(kb_id, first_rows)

    def made_at(self, kb_id: str) -> int | None:
        """Return when the knowledge base was made, if the control database says that it was."""
        with suppress(DamagedError):
            if (events := self._events(kb_id.lower())) and events[-1].action in ("create", "restore"):
                return times.from_datetime(events[-1].at) if events[-1].action == "create" else 0
        return None

    def open_control(self) -> Database:
        if self.read_only:
            raise database.read_only_error()
        with self._file_errors():
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._folder / "kb").mkdir(mode=0o700, exist_ok=True)
            return SqliteDatabase(self.control_path, sqlite_database.CONTROL, None, self._busy_seconds)

    def create(self, kb_id: str, first_rows: FirstRows, actor: Actor) -> bool:
        """Create the file under the control database's write lock, so that only one process does."""
        check_kb_id(kb_id)
        with self._control() as control:
            if self.find(kb_id):
                return False
            self._open(kb_id, first_rows).close()
            self._record_change(control, actor, "create", kb_id)
        return True

    def delete(self, kb_id: str, actor: Actor) -> list[str]:
        trashed = [] if self.find(kb_id) else self._in_trash(kb_id)
        paths = trashed or [self.path(self.require(kb_id))]
        with self._control() as control:
            for path in paths:
                _unlink(path)
                for backup in backups.files_of(path):
                    backup.unlink(missing_ok=True)
            for path in trashed:
                shutil.rmtree(path.parent)
            shutil.rmtree(hooks_folder(self._folder, kb_id), ignore_errors=True)
            drop_index(self._folder, kb_id)
            self._record_change(control, actor, "delete", kb_id)
        return list(map(_location, paths))

    def trash(self, kb_id: str, actor: Actor) -> Move:
        """Copy the file to the trash and delete it.

        Renaming it would part it from the commits that are still in its log.
        """
        path = self.path(self.require(kb_id))
        with self._control() as control:
            target = self._folder / "trash" / str(time.time_ns()) / path.name
            with closing(SqliteDatabase(path, sqlite_database.KNOWLEDGE_BASE)) as db, db.write():
                _copy_to_trash(path, target)
                if os.name == "posix":  # A writer that waits for this lock then finds the file gone.
                    _unlink(path)
            try:
                _unlink(path)
            except OSError:  # Windows, while another process has it open.
                shutil.rmtree(target.parent)
                raise
            _move_backups(path, target)
            drop_index(self._folder, kb_id)
            self._record_change(control, actor, "trash", kb_id)
        return Move(_location(path), _location(target))

    def restore(self, kb_id: str, new_id: str | None, actor: Actor) -> Move:
        with self._control() as control:
            trashed = self._in_trash(kb_id)
            new_id = self._id_to_restore_as(kb_id, trashed[-1].stem if trashed else None, new_id)
            source = trashed[-1]
            path = self.path(new_id)
            _unlink(path)  # A log that another file left would be played into this one.
            source.rename(path)
            _move_backups(source, path)
            shutil.rmtree(source.parent)
            self._record_change(control, actor, "restore", new_id)
        return Move(_location(source), _location(path))

    def close(self) -> None:
        """Do nothing, since each file is closed by whoever opened it."""

    def _open(self, kb_id: str, first_rows: FirstRows) -> Database:
        return SqliteDatabase(
            self.path(kb_id), sqlite_database.KNOWLEDGE_BASE, first_rows, self._busy_seconds, self.read_only
        )

    def _was_emptied(self, kb_id: str) -> bool:
        """Return whether the file is empty though it once held data. A new one is briefly empty too."""
        path = self.path(kb_id)
        if not path.exists() or path.stat().st_size:
            return False
        if self.read_only:
            return True
        with suppress(DamagedError), self._control():
            pass  # Whoever is making it has this lock.
        was_made = self.made_at(kb_id) is not None or bool(backups.rolling(path))
        return was_made and not path.stat().st_size

    def _events(self, subject: str) -> list[Event]:
        if self.read_only or not self.control_path.exists():
            return []
        with closing(self.open_control()) as control, control.read() as tx:
            return audit.events(tx, subject)

    def _in_trash(self, kb_id: str | None = None) -> list[Path]:
        """Return the trashed files of this id, or of any, oldest first."""
        paths = sorted(self._folder.glob("trash/*/*.db"))
        return [path for path in paths if kb_id is None or path.stem.lower() == kb_id.lower()]

    def path(self, kb_id: str) -> Path:
        return self._folder / "kb" / f"{kb_id}.db"

    @contextmanager
    def _control(self) -> Iterator[Transaction]:
        with self._file_errors(), closing(self.open_control()) as control, control.write() as tx:
            yield tx

    @contextmanager
    def _file_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"cannot use {error.filename or self._folder}: {error.strerror}") from error


def install(new: Path, path: Path) -> None:
    """Put a new file in a database's place. Whoever has the old one open finds it gone, and opens this."""
    durable.sync(new)
    _unlink(path)  # First, so that nobody pairs the new file with the old log.
    new.rename(path)
    durable.flush(path.parent)


def _location(path: Path) -> str:
    return str(path.parent.resolve() / path.name)


def _unlink(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)


def _copy_to_trash(path: Path, target: Path) -> None:
    """Copy a database into a new folder, so that it appears whole or not at all."""
    for folder in (target.parent.parent, target.parent):
        folder.mkdir(mode=0o700, exist_ok=True)
    try:
        backups.copy_whole(path, target)
    except BaseException:
        shutil.rmtree(target.parent)
        raise


def _move_backups(path: Path, target: Path) -> None:
    for backup in backups.files_of(path):
        folder = target.parent / backup.parent.name
        folder.mkdir(mode=0o700, exist_ok=True)
        backup.rename(folder / (target.name + backup.name.removeprefix(path.name)))
