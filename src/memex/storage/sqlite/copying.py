"""A consistent copy of a SQLite file."""

from contextlib import closing
from pathlib import Path

import apsw

from memex.storage import durable


def copy(connection: apsw.Connection, empty_file: Path) -> None:
    """Copy a database through a connection that is in no transaction."""
    empty_file.touch(mode=0o600)
    connection.execute("VACUUM INTO ?", (str(empty_file),))
    durable.sync(empty_file)


def copy_whole(path: Path, target: Path) -> None:
    """Copy a database so that the target appears whole or not at all. The caller holds the write lock."""
    partial = target.with_name(f"{target.name}.partial")
    partial.unlink(missing_ok=True)  # Left by a process that was killed.
    try:
        with closing(apsw.Connection(str(path), apsw.SQLITE_OPEN_READONLY)) as reader:
            copy(reader, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
