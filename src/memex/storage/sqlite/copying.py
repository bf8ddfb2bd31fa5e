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
