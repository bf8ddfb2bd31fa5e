"""Writing files so that neither a kill nor a power cut leaves half of one."""

import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def replace(file: Path, data: bytes, *, private: bool = False, drafts: Path | None = None) -> None:
    """Replace a file's content atomically.

    A file that exists keeps its permissions. A new one gets the usual permissions, or the owner's alone if
    `private`.
    """
    exists = file.is_file()
    file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file, private=private or exists, drafts=drafts) as draft:
        write(draft, data, like=file if exists else None)


@contextmanager
def replacing(file: Path, *, private: bool = False, drafts: Path | None = None) -> Iterator[Path]:
    """Yield an empty draft, beside the file or in `drafts`, that replaces the file if the block succeeds."""
    draft = (drafts or file.parent) / f".memex-{os.urandom(8).hex()}.partial"
    draft.touch(mode=0o600 if private else 0o666, exist_ok=False)
    try:
        yield draft
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def write(file: Path, data: bytes, like: Path | None = None) -> None:
    """Write and sync a file, with the permissions, owner and extended attributes of `like`."""
    with file.open("wb") as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())
    if like:
        status = like.stat()
        with suppress(OSError):  # Some file systems have no modes.
            shutil.copystat(like, file)
            os.utime(file)
            if sys.platform != "win32":
                os.chown(file, status.st_uid, status.st_gid)
                file.chmod(stat.S_IMODE(status.st_mode))


def sync(file: Path) -> None:
    with file.open("rb+") as stream:
        os.fsync(stream.fileno())


def flush(*folders: Path) -> None:
    """Make renames durable, where the system offers that."""
    for folder in set(folders):
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
