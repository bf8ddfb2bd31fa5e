"""A consistent copy of a SQLite file."""

import os
from contextlib import closing
from pathlib import Path

import apsw


def copy(path: Path, empty_file: Path, busy_seconds: float = 0) -> None:
    """It reads through a connection of its own, so the caller may hold the write lock meanwhile."""
    empty_file.touch(mode=0o600)
    with closing(apsw.Connection(str(path), apsw.SQLITE_OPEN_READONLY)) as reader:
        reader.set_busy_timeout(int(busy_seconds * 1000))
        reader.execute("VACUUM INTO ?", (str(empty_file),))
    with empty_file.open("rb+") as file:
        os.fsync(file.fileno())


def copy_whole(path: Path, target: Path) -> None:
    """The target appears whole or not at all. The caller holds the write lock."""
    partial = target.with_name(f"{target.name}.partial")
    partial.unlink(missing_ok=True)  # Left by a process that was killed.
    try:
        copy(path, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
