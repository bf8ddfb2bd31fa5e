"""A folder of knowledge bases: `kb/ID.db` for each, and `control.db` for what spans them."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import apsw

from memex.domain import times
from memex.domain.errors import InvalidInputError, NotFoundError, StorageError
from memex.domain.names import check_kb_id, is_kb_id
from memex.domain.vocabulary import Actor
from memex.storage import audit, tokens
from memex.storage.database import Database, Transaction
from memex.storage.sqlite import migrations
from memex.storage.sqlite.database import SqliteDatabase
from memex.storage.sqlite.places import drop_index, hooks_folder

FirstRows = Callable[[Transaction], None]


class Move(NamedTuple):
    """The locations of a knowledge base before and after."""

    origin: str
    destination: str


class SqliteLibrary:
    """The files are the list of knowledge bases, so copying one in is enough to add it."""

    def __init__(self, folder: Path, busy_seconds: float | None = None, read_only: bool = False) -> None:
        if folder.exists() and not folder.is_dir():
            raise InvalidInputError(
                f"{folder} is a file, but Memex keeps its databases in a folder; name a folder instead"
            )
        self._folder, self._busy_seconds, self._read_only = folder, busy_seconds, read_only

    def ids(self) -> list[str]:
        return sorted(path.stem for path in (self._folder / "kb").glob("*.db") if is_kb_id(path.stem))

    def find(self, kb_id: str) -> str | None:
        """The id as it was first spelled. Ids that differ only in case are the same."""
        folded = check_kb_id(kb_id).lower()
        return next((known for known in self.ids() if known.lower() == folded), None)

    def require(self, kb_id: str) -> str:
        if known := self.find(kb_id):
            return known
        if self._in_trash(kb_id):
            raise NotFoundError(
                f"knowledge base {kb_id!r} is in the trash; bring it back with: memex kb restore {kb_id}"
            )
        if (self._folder / "control.db").exists() and not self._read_only:
            with self._control() as control:
                events = audit.events(control, kb_id.lower())
            if events and events[-1].action == "delete":
                raise NotFoundError(f"knowledge base {kb_id!r} was deleted at {times.rfc3339(events[-1].at)}")
        raise NotFoundError(f"there is no knowledge base {kb_id!r}; make it with: memex kb create {kb_id}")

    def location(self, kb_id: str) -> str:
        """Tells this knowledge base from any of the same id in another folder, or in the trash."""
        return _location(self._path(kb_id))

    def trashed_ids(self) -> list[str]:
        return sorted({path.stem for path in self._in_trash()})

    def open(self, kb_id: str, first_rows: FirstRows) -> Database:
        with self._file_errors():
            return SqliteDatabase(
                self._path(kb_id), migrations.KNOWLEDGE_BASE, first_rows, self._busy_seconds, self._read_only
            )

    def open_control(self) -> Database:
        if self._read_only:
            raise StorageError("this Memex was opened only for reading")
        with self._file_errors():
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._folder / "kb").mkdir(mode=0o700, exist_ok=True)
            return SqliteDatabase(self._folder / "control.db", migrations.CONTROL, None, self._busy_seconds)

    def create(self, kb_id: str, first_rows: FirstRows, actor: Actor) -> bool:
        """False if the id is taken. The control database's lock settles a race."""
        check_kb_id(kb_id)
        with self._control() as control:
            if self.find(kb_id):
                return False
            self.open(kb_id, first_rows).close()
            tokens.release_kb(control, kb_id)
            audit.record(control, actor, "create", kb_id.lower())
        return True

    def delete(self, kb_id: str, actor: Actor) -> list[str]:
        """Erase the knowledge base, or else those of this id in the trash. Returns where they lay."""
        trashed = [] if self.find(kb_id) else self._in_trash(kb_id)
        paths = trashed or [self._path(self.require(kb_id))]
        with self._control() as control:
            for path in paths:
                _unlink(path)
                for backup in migrations.backups_of(path):
                    backup.unlink(missing_ok=True)
            for path in trashed:
                shutil.rmtree(path.parent)
            shutil.rmtree(hooks_folder(self._folder, kb_id), ignore_errors=True)
            drop_index(self._folder, kb_id)
            tokens.release_kb(control, kb_id)
            audit.record(control, actor, "delete", kb_id.lower())
        return list(map(_location, paths))

    def trash(self, kb_id: str, actor: Actor) -> Move:
        """It is copied, since renaming the file would part it from the commits that are still in its log."""
        path = self._path(self.require(kb_id))
        with self._control() as control:
            target = self._folder / "trash" / str(time.time_ns()) / path.name
            with closing(SqliteDatabase(path, migrations.KNOWLEDGE_BASE)) as db, db.write():
                _copy(path, target)
                if os.name == "posix":  # A writer that waits for this lock then finds the file gone.
                    _unlink(path)
            try:
                _unlink(path)
            except OSError:  # Windows, while another process has it open.
                shutil.rmtree(target.parent)
                raise
            _move_backups(path, target)
            drop_index(self._folder, kb_id)
            tokens.release_kb(control, kb_id)
            audit.record(control, actor, "trash", kb_id.lower())
        return Move(_location(path), _location(target))

    def restore(self, kb_id: str, new_id: str | None, actor: Actor) -> Move:
        """Bring back the one of this id that was trashed last."""
        with self._control() as control:
            if not (trashed := self._in_trash(kb_id)):
                raise NotFoundError(f"there is no knowledge base {kb_id!r} in the trash; see: memex kb list")
            source, new_id = trashed[-1], new_id or trashed[-1].stem
            if taken := self.find(new_id):
                raise InvalidInputError(
                    f"the knowledge base {taken!r} already exists; run: memex kb restore {kb_id} --as NEW_ID"
                )
            path = self._path(new_id)
            _unlink(path)  # A log that another file left would be played into this one.
            source.rename(path)
            _move_backups(source, path)
            shutil.rmtree(source.parent)
            tokens.release_kb(control, new_id)
            audit.record(control, actor, "restore", new_id.lower())
        return Move(_location(source), _location(path))

    def _in_trash(self, kb_id: str | None = None) -> list[Path]:
        """Oldest first."""
        paths = sorted(self._folder.glob("trash/*/*.db"))
        return [path for path in paths if kb_id is None or path.stem.lower() == kb_id.lower()]

    def _path(self, kb_id: str) -> Path:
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


def _location(path: Path) -> str:
    return str(path.parent.resolve() / path.name)


def _unlink(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)


def _copy(path: Path, target: Path) -> None:
    """The copy appears whole, in a folder of its own, or not at all."""
    for folder in (target.parent.parent, target.parent):
        folder.mkdir(mode=0o700, exist_ok=True)
    partial = target.with_suffix(".partial")
    try:
        partial.touch(mode=0o600)
        with closing(apsw.Connection(str(path), apsw.SQLITE_OPEN_READONLY)) as reader:
            reader.execute("VACUUM INTO ?", (str(partial),))
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.rename(target)
    except BaseException:
        shutil.rmtree(target.parent)
        raise


def _move_backups(path: Path, target: Path) -> None:
    for backup in migrations.backups_of(path):
        folder = target.parent / backup.parent.name
        folder.mkdir(mode=0o700, exist_ok=True)
        backup.rename(folder / (target.name + backup.name.removeprefix(path.name)))
