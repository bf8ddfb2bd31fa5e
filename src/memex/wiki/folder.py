"""A wiki's folder: its layout, its locks, and its owner."""

import json
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Literal, NamedTuple

from memex.domain.errors import BusyError, StorageError
from memex.domain.loose_json import object_in
from memex.storage import durable
from memex.vault.reading import read_text
from memex.vault.surveying import IGNORE_FILE, survey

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
        remove(self.credentials)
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
        remove(self._trash / self.id.lower())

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
    return sorted(survey(str(folder), obey_rules=False).found) if folder.is_dir() else []


def remove(folder: Path) -> None:
    """Delete a folder, even if it holds read-only sources or files that an agent has made unreadable."""
    if not folder.is_dir():
        return
    for parent, folders, names in os.walk(folder):
        for name in folders + names if os.name == "nt" else folders:
            if not (path := Path(parent, name)).is_symlink():
                with suppress(OSError):
                    path.chmod(stat.S_IRWXU)
    shutil.rmtree(folder)
