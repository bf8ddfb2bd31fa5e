"""The files in the shared directory: their names, and what each holds.

Each device has a folder, `memex-ID`, and writes only there. A file is never changed. Its name has a counter
above that of every file which its writer had read, so sorting by name puts a change after what it follows.
"""

import json
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from memex.domain import limits, times
from memex.domain.errors import NotFoundError, StorageError
from memex.ingest.project_twins import Fingerprint
from memex.storage import durable
from memex.storage.database import Transaction
from memex.storage.sync import ledger
from memex.sync import encryption
from memex.sync.encryption import Keys, LockedError, Prefix, UnreadableError

_FOLDER = re.compile(r"memex-[0-9a-f]{12}")
# A carrier puts other text around the name of a conflicted copy, or of a file that it is still copying.
_NAME = re.compile(r"\d{10}-([0-9a-f]{12})-[0-9a-f]{6}")
_SUFFIX = ".sync"
_MAX_COUNTER = 10**10 - 1
# Far above what Memex writes, which is one document of the largest size at most.
MAX_FILE_BYTES = 2**30


def new_device_id() -> str:
    return os.urandom(6).hex()


def is_a_devices_folder(path: Path) -> bool:
    return bool(_FOLDER.fullmatch(path.name))


def new_name(counter: int, device: str) -> str:
    """Name a file. The random end keeps two copies of one device from overwriting each other's."""
    return f"{counter:010}-{device}-{os.urandom(3).hex()}"


class Header(NamedTuple):
    """What a file says of its writer.

    `files` are all that a reader needs of that device, unless `more` are about to follow. `after` has the
    counter of the latest file that it had read from each other device.
    """

    device: str
    name: str
    counter: int
    at: int
    files: list[str]
    more: bool
    after: dict[str, int]
    retired: list[str]
    projects: list[dict[str, Any]]


def headers(tx: Transaction) -> dict[str, Header]:
    """Return what each device's latest file says of it."""
    return {device: Header(**stored) for device, stored in ledger.headers(tx).items()}


class Contents(NamedTuple):
    """A file once it is decrypted.

    `units` has each part's value and version. `export` is an ordinary export, with the `texts` of revisions
    and facts that this device wrote, which are given with their records' ids.
    """

    header: Header
    units: dict[str, dict[str, list[Any]]]
    texts: dict[str, str]
    export: bytes

    def pack(self) -> bytes:
        first = {"header": self.header._asdict(), "units": self.units, "texts": self.texts}
        return zlib.compress(json.dumps(first, separators=(",", ":")).encode() + b"\n" + self.export)

    @classmethod
    def unpack(cls, packed: bytes) -> "Contents":
        """Raises `UnreadableError` for a wrong header, which once stored would fail every later sync."""
        from pydantic import TypeAdapter

        first, _, export = zlib.decompress(packed).partition(b"\n")
        found = json.loads(first)
        try:
            header = TypeAdapter(Header).validate_python(found["header"])
            TypeAdapter(list[Fingerprint]).validate_python(header.projects)
            times.to_datetime(header.at)
            limits.check_count("its counter", header.counter, 1, _MAX_COUNTER)
        except (ValueError, OverflowError):
            raise UnreadableError("its header is not one that Memex writes") from None
        return cls(header, found["units"], found["texts"], export)


class Listed(NamedTuple):
    """A file in the directory. `paths` has the one under its proper name first, and then any copies."""

    name: str
    device: str
    paths: list[Path]
    stamp: str

    @property
    def is_in_place(self) -> bool:
        return _is_proper(self.paths[0], self.name, self.device)

    def read(self, keys: Keys) -> Contents:
        """Return the contents of the first copy that is whole, or raise what is wrong with the first."""
        problems: list[Exception] = []
        for path in self.paths:
            try:
                if path.stat().st_size > MAX_FILE_BYTES:
                    raise UnreadableError("it is larger than any that Memex writes")
                contents = Contents.unpack(keys.unseal(path.read_bytes()))
                if self.name in contents.header.files:
                    return contents
                problems.append(UnreadableError("it is another file, under this one's name"))
            except (UnreadableError, LockedError) as error:
                problems.append(error)
            except OSError as error:
                problems.append(UnreadableError(f"it cannot be read: {error.strerror}"))
        raise problems[0]

    def prefix(self) -> Prefix | None:
        with suppress(OSError, UnreadableError), self.paths[0].open("rb") as file:
            return encryption.read_prefix(file.read(encryption.PREFIX_BYTES))
        return None


def _is_proper(path: Path, name: str, device: str) -> bool:
    return (path.parent.name, path.name) == (f"memex-{device}", name + _SUFFIX)


def _stamp(paths: list[Path]) -> str:
    """Return a text that changes when any of these files does."""
    return " ".join(f"{status.st_size}:{status.st_mtime_ns}" for status in map(os.stat, paths))


class Directory:
    def __init__(self, path: str) -> None:
        self.path = Path(path)

    def files(self) -> dict[str, Listed]:
        """Return the files by name, in order. Whatever else the directory holds is left alone."""
        if not self.path.is_dir():
            raise NotFoundError(
                f"{self.path} is not there; plug in or mount its drive, or name its new place: "
                "memex sync DIRECTORY"
            )
        copies, listed = dict[tuple[str, str], list[Path]](), {}
        with self._reporting("read"):
            for folder in (path for path in self.path.iterdir() if _FOLDER.match(path.name)):
                with suppress(FileNotFoundError, NotADirectoryError):
                    for entry in os.scandir(folder):
                        if (found := _NAME.search(entry.name)) and entry.is_file():
                            copies.setdefault((found[0], found[1]), []).append(folder / entry.name)
            for (name, device), paths in sorted(copies.items()):
                paths.sort(key=lambda path: (not _is_proper(path, name, device), path))
                with suppress(FileNotFoundError):  # The carrier is at work.
                    listed[name] = Listed(name, device, paths, _stamp(paths))
        return listed

    def write(self, name: str, device: str, data: bytes) -> str:
        """Write a file whole or not at all, and return its stamp."""
        file = self.path / f"memex-{device}" / (name + _SUFFIX)
        with self._reporting("write to"):
            file.parent.mkdir(exist_ok=True)
            with durable.replacing(file) as draft:
                durable.write(draft, data)
            durable.flush(file.parent, self.path)
            return _stamp([file])

    def remove(self, file: Listed) -> None:
        """Delete a file with its copies, and their folders if nothing else is in them."""
        with self._reporting("write to"):
            for path in file.paths:
                path.unlink(missing_ok=True)
                with suppress(OSError):
                    path.parent.rmdir()

    def remove_drafts(self, device: str) -> None:
        """Delete what a device was writing when it was killed."""
        with self._reporting("write to"):
            for draft in (self.path / f"memex-{device}").glob(".memex-*.partial"):
                draft.unlink(missing_ok=True)

    @contextmanager
    def _reporting(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"cannot {verb} {self.path}: {error.strerror}") from None
