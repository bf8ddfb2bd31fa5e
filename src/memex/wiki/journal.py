"""Change a wiki's files and its database together, as a file transaction.

The database commits last, and advances a counter. A journal that is ahead of the counter is undone.
"""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from memex.storage import durable, properties
from memex.storage.database import Transaction
from memex.storage.file_transaction import FileEdit, FileTransaction, Plan, Step, remove_file
from memex.wiki import texts
from memex.wiki.errors import JobError
from memex.wiki.folder import Folder
from memex.wiki.site import Site

_COMMIT_COUNTER = "wiki_commits"
_JOURNAL, _SINGLE_FILE_JOURNAL = "journal", "journal.json"


class PageEdit(NamedTuple):
    """A file's text before and after, with `\\n` line ends. None means that there is no file."""

    path: str
    before: str | None
    after: str | None


def is_unfinished(folder: Folder) -> bool:
    """Return whether a change to this wiki is under way, or was interrupted."""
    return (folder.work / _JOURNAL).exists() or (folder.work / _SINGLE_FILE_JOURNAL).exists()


def read(folder: Folder, path: str) -> str | None:
    """Return a file's text in the form that a `PageEdit` takes, or None if there is no file."""
    return None if (data := _bytes_at(folder, path)) is None else texts.as_is(data)


def commit(site: Site, edits: Sequence[PageEdit], record: Callable[[Transaction], None]) -> None:
    """Apply the edits and `record` them in the database, or do neither. The caller holds the `files` lock."""

    def write_database(_: Plan) -> None:
        with site.db.write() as tx:
            record(tx)
            properties.advance(tx, _COMMIT_COUNTER, 1)

    with site.db.read() as tx:
        number = properties.counter(tx, _COMMIT_COUNTER) + 1
    file_edits = [_as_bytes(site.folder, edit) for edit in edits]
    site.folder.work.mkdir(mode=0o700, exist_ok=True)
    _WikiTransaction(site).run(file_edits, {"commit": number}, write_database)


def recover(site: Site) -> None:
    """Undo a change that did not commit, except in files edited since. The caller holds the `files` lock."""
    transaction = _WikiTransaction(site)
    transaction.recover_single_file_journal()
    transaction.recover()


class _WikiTransaction(FileTransaction):
    """Its plan's one detail is `commit`: the value that the counter has once it has committed."""

    operation, place = "change", "wiki"

    def __init__(self, site: Site) -> None:
        super().__init__(site.folder.pages, site.folder.work / _JOURNAL)
        self._db, self._folder = site.db, site.folder

    def is_committed(self, plan: Plan) -> bool:
        with self._db.read() as tx:
            return int(plan.details["commit"]) <= properties.counter(tx, _COMMIT_COUNTER)

    def conflict(self, path: str) -> JobError:
        return _edited_just_now(path)

    def locate(self, path: str) -> Path:
        return _file_at(self._folder, path)

    def undo_step(self, number: int, step: Step) -> None:
        with suppress(JobError):  # A file that has become a symbolic link stays one.
            super().undo_step(number, step)

    def recover_single_file_journal(self) -> None:
        """Recover from the journal of an earlier Memex: one JSON file, with each file's bytes as Latin-1."""
        if not (file := self._folder.work / _SINGLE_FILE_JOURNAL).exists():
            return
        saved = json.loads(file.read_bytes())
        self.require_known_format(saved["format"])
        if not self.is_committed(Plan([], saved)):
            for step in saved["steps"]:
                with suppress(JobError):
                    self._restore(step["path"], step["before"], step["after"])
        file.unlink()

    def _restore(self, path: str, before: str | None, after: str | None) -> None:
        if _bytes_at(self._folder, path) != (None if after is None else after.encode("latin-1")):
            return
        if before is None:
            remove_file(self.root, path)
        else:
            self._folder.replace(self.root / path, before.encode("latin-1"))
        durable.flush(*(self.root / parent for parent in Path(path).parents))


def _as_bytes(folder: Folder, edit: PageEdit) -> FileEdit:
    """Return the edit in the encoding and with the line ends that the file has."""
    old = _bytes_at(folder, edit.path)
    if (None if old is None else texts.as_is(old)) != edit.before:
        raise _edited_just_now(edit.path)
    return FileEdit(edit.path, old, None if edit.after is None else texts.saved_like(old, edit.after))


def _file_at(folder: Folder, path: str) -> Path:
    file = folder.pages / path
    if Path(os.path.realpath(file)) != file:
        raise JobError(f"{path} is, or lies under, a symbolic link, so the wiki is unchanged")
    return file


def _bytes_at(folder: Folder, path: str) -> bytes | None:
    file = _file_at(folder, path)
    return file.read_bytes() if file.is_file() else None


def _edited_just_now(path: str) -> JobError:
    return JobError(f"{path} was edited at that very moment, so the wiki is unchanged")
