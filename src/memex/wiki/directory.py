"""A wiki on the disk: its layout, its locks, and the transaction that changes its files.

Jobs see plain text with `\\n`, while a file keeps the encoding, byte order mark and line ends that it had.
Files and database change together: the database commits last and advances a counter, and a journal that is
ahead of the counter is undone.
"""

import json
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Literal, NamedTuple

from memex.domain.errors import BusyError, InvalidInputError, StorageError
from memex.domain.results import Hit
from memex.domain.settings import Settings
from memex.domain.untrusted import object_in
from memex.models.kb_models import KbModels
from memex.storage import durable, properties
from memex.storage.database import Database, Transaction
from memex.storage.file_transaction import FileEdit, FileTransaction, Plan, Step, remove_file
from memex.text.decoding import as_saved, normalise_line_ends
from memex.vault.scan import IGNORE_FILE, read_text, scan_vault
from memex.vault.sync import VaultSync

_MAX_PROBLEMS_SHOWN = 3


class JobError(InvalidInputError):
    """A job's failure. The queue does not retry it, since another run of an agent costs money."""


def refusal_error(problems: Sequence[str]) -> JobError:
    """Return the error for work that failed the checks."""
    more = len(problems) - _MAX_PROBLEMS_SHOWN
    listed = "; ".join(problems[:_MAX_PROBLEMS_SHOWN])
    if more > 0:
        listed += f"; and {more:,} more"
    return JobError(f"the agent's work was refused, and the wiki is unchanged: {listed}")


def outside_message(path: str) -> str:
    return f"it tried to reach {path[:200]}, which is outside the wiki"


def read_only_message(path: str) -> str:
    return f"it tried to change {path[:200]}, but raw/ is read-only"


def timeout_error(seconds: int) -> JobError:
    return JobError(f"the agent timed out after {seconds:,} s; see the wiki_timeout setting")


def turn_limit_error(turns: int) -> JobError:
    return JobError(f"the agent reached its limit of {turns:,} turns; see the wiki_turns setting")


_LINE_END = re.compile(r"\r\n?|\n")


def normalised(text: str) -> str:
    return normalise_line_ends(text.removeprefix("\ufeff"))


def decode_text(data: bytes) -> str | None:
    """Decode a file with `\\n` line ends. Return None unless it is Unicode text."""
    saved = as_saved(data)
    return normalised(saved.text) if saved.is_unicode and "\0" not in saved.text else None


def decode_any(data: bytes) -> str:
    """Decode any file. Bytes that are not Unicode become surrogates, which encoding turns back."""
    return normalised(as_saved(data).text)


def without_surrogates(text: str) -> str:
    """Replace surrogates, which cannot be shown or sent, with U+FFFD."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def encode_like(old: bytes | None, text: str) -> bytes:
    """Encode a text with the encoding, byte order mark and line ends of the `old` file."""
    saved = as_saved(old or b"")
    if line_end := _LINE_END.search(saved.text):
        text = text.replace("\n", line_end[0])
    return saved.encode(text) if saved.is_unicode else text.encode(errors="surrogateescape")


RAW, ANSWERS = "raw", "answers"
SCHEMA, INDEX, LOG = "_schema.md", "_index.md", "_log.md"


class Marker(NamedTuple):
    """Whose a wiki's folder is.

    `token` ties it to one knowledge base. A folder that outlived its knowledge base has none, but keeps its
    owner.
    """

    token: str | None
    owner: int | None


def template(name: str) -> str:
    """Return the starting text of one of a wiki's files."""
    return files(__package__).joinpath("templates", name).read_text("utf-8")


def text_of_file(file: Path) -> str:
    """Return the text of a file that the owner may edit, or nothing if they have removed it."""
    return read_text(file, str(file)) if file.is_file() else ""


class Folder:
    """The paths of one wiki's files, and the operations on the folder as a whole."""

    def __init__(self, db_folder: Path, wiki_id: str) -> None:
        self.id, self._wikis = wiki_id, Path(os.path.realpath(db_folder / "wikis"))
        self.root = Path(os.path.realpath(self._wikis / wiki_id))
        self.pages, self.raw = self.root / "wiki", self.root / "wiki" / RAW
        self.instructions, self.credentials = self.root / ".claude.md", self.root / ".claude"
        self.tools, self.work = self.root / ".tools", self.root / ".work"
        self._marker, self._trash = self.root / ".memex.json", self._wikis / ".trash"

    def marker(self) -> Marker:
        try:
            found = object_in(self._marker.read_text("utf-8", "replace"))
        except OSError:
            return Marker(None, None)
        return Marker(found.get("token"), found.get("owner"))

    def mark(self, marker: Marker) -> None:
        self.replace(self._marker, json.dumps(marker._asdict()).encode())

    def scaffold(self, marker: Marker) -> None:
        """Make the wiki's folders and starting files, keeping any that exist."""
        with self.file_errors():
            for folder in (self._wikis.parent, self._wikis, self.root, self.credentials, self.work):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.mark(marker)
            self.tools.mkdir(exist_ok=True)
            self.raw.mkdir(parents=True, exist_ok=True)
            starting = {
                self.instructions: template("instructions.md"),
                self.pages / SCHEMA: template("schema.md"),
                self.pages / INDEX: template("index.md"),
                self.pages / LOG: template("log.md"),
                self.pages / IGNORE_FILE: "".join(f"/{name}\n" for name in (SCHEMA, INDEX, LOG)),
            }
            for path, text in starting.items():
                if not os.path.lexists(path):
                    self.replace(path, text.encode())

    def replace(self, path: Path, data: bytes, private: bool = False) -> None:
        """Write a file so that it has its old bytes or its new ones, even if the process dies."""
        self.work.mkdir(mode=0o700, exist_ok=True)
        durable.replace(path, data, private=private, drafts=self.work)

    def drop_credentials(self) -> None:
        remove_tree(self.credentials)
        self.credentials.mkdir(mode=0o700)

    def move_to_trash(self, token: str) -> None:
        (self._trash / self.id.lower()).mkdir(parents=True, exist_ok=True)
        self.root.rename(self._trash / self.id.lower() / token)

    def take_from_trash(self, token: str) -> None:
        """Restore the trashed folder that has this token, whatever id it had: a restore may rename."""
        for trashed in self._trash.glob(f"*/{token}"):
            with self.locked("files"):
                if trashed.exists() and not self.root.exists():
                    trashed.rename(self.root)

    def is_in_trash(self) -> bool:
        return any((self._trash / self.id.lower()).glob("*"))

    def empty_trash(self) -> None:
        remove_tree(self._trash / self.id.lower())

    @contextmanager
    def locked(self, what: Literal["job", "files"], seconds: float = -1) -> Iterator[None]:
        """Hold one of the wiki's locks. Raise `BusyError` after `seconds`, if that is not negative.

        A job holds `job` throughout, and `files` only while it reads or changes the pages.
        """
        from filelock import FileLock, Timeout

        locks = self._wikis / ".locks"
        with self.file_errors():
            for folder in (self._wikis.parent, self._wikis, locks):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = FileLock(locks / f"{self.id.lower()}.{what}")
            try:
                lock.acquire(timeout=seconds)
            except Timeout:
                raise BusyError(f"the wiki {self.id!r} is running a job; try again when it ends") from None
            try:
                yield
            finally:
                lock.release()

    @contextmanager
    def file_errors(self) -> Iterator[None]:
        """Turn an `OSError` into a `StorageError` that names the file."""
        try:
            yield
        except OSError as error:
            raise StorageError(f"cannot use {error.filename or self.root}: {error.strerror}") from error


def files_in(folder: Path) -> list[str]:
    """List the files under a folder.

    A missing one has none, so its wiki can still be listed and destroyed.
    """
    return sorted(scan_vault(str(folder), obey_rules=False).found) if folder.is_dir() else []


def remove_tree(folder: Path) -> None:
    """Delete a folder, even if it holds read-only sources or files that an agent has made unreadable."""
    if not folder.is_dir():
        return
    for parent, folders, names in os.walk(folder):
        for name in folders + names if os.name == "nt" else folders:
            if not (path := Path(parent, name)).is_symlink():
                with suppress(OSError):
                    path.chmod(stat.S_IRWXU)
    shutil.rmtree(folder)


@dataclass(frozen=True, kw_only=True)
class WikiContext:
    """The parts of a knowledge base that its wiki needs. `search` returns the best hits for a text."""

    folder: Folder
    db: Database
    settings: Settings
    models: KbModels
    vault_sync: VaultSync
    search: Callable[[str], list[Hit]]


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


def read_file(folder: Folder, path: str) -> str | None:
    """Return a file's text in the form that a `PageEdit` takes, or None if there is no file."""
    return None if (data := _bytes_at(folder, path)) is None else decode_any(data)


def commit(site: WikiContext, edits: Sequence[PageEdit], record: Callable[[Transaction], None]) -> None:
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


def recover(site: WikiContext) -> None:
    """Undo a change that did not commit, except in files edited since. The caller holds the `files` lock."""
    transaction = _WikiTransaction(site)
    transaction.recover_single_file_journal()
    transaction.recover()


class _WikiTransaction(FileTransaction):
    """Its plan's one detail is `commit`: the value that the counter has once it has committed."""

    operation, place = "change", "wiki"

    def __init__(self, site: WikiContext) -> None:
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
    if (None if old is None else decode_any(old)) != edit.before:
        raise _edited_just_now(edit.path)
    return FileEdit(edit.path, old, None if edit.after is None else encode_like(old, edit.after))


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
