"""Reads another program's SQLite database, even a live one, and leaves its folder exactly as it was.

Even a read-only connection makes or changes the -wal and -shm files. So a database at rest is opened as
immutable, and one with a log is copied with it.
"""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

import apsw

from memex.domain.errors import InvalidInputError, one_line

Result = TypeVar("Result")

HEADER = b"SQLite format 3\0"
MAX_ATTEMPTS = 5
_LOGS = ("-wal", "-journal")


class ForeignDatabase:
    """The tables of a database. Views and virtual tables are left out, since reading one runs its code."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection
        listed = "SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage > 0"
        self._tables = {name for (name,) in connection.execute(listed)}

    def columns(self, table: str) -> list[str]:
        """Return a table's columns, or none if there is no such table."""
        sql = "SELECT name FROM pragma_table_info(?)"
        return [name for (name,) in self._connection.execute(sql, (table,))] if table in self._tables else []

    def rows(self, table: str, blobs: tuple[str, ...] = ()) -> Iterator[dict[str, str | bytes]]:
        """Yield a table's rows in the order of writing, without NULLs. All but the `blobs` become text."""
        if not (columns := self.columns(table)):
            return
        # As bytes, so that one broken character does not make the table unreadable.
        selected = ", ".join(f"CAST({_quoted(column)} AS BLOB)" for column in columns)
        for values in self._connection.execute(f"SELECT {selected} FROM {_quoted(table)} ORDER BY rowid"):
            yield {
                column: value if column in blobs else value.decode(errors="replace")
                for column, value in zip(columns, values, strict=True)
                if value is not None
            }


def read(path: Path, reader: Callable[[ForeignDatabase], Result]) -> Result:
    """Return what `reader` makes of a database. It is called again if the owner wrote meanwhile."""
    real = path.resolve()
    for _ in range(MAX_ATTEMPTS):
        before = _stamps(real)
        try:
            if len(before) == 1:
                result = _read_at(f"{real.as_uri()}?immutable=1", apsw.SQLITE_OPEN_READONLY, reader)
                if _stamps(real) == before:
                    return result
                continue
            with tempfile.TemporaryDirectory() as folder:
                for file in before:
                    shutil.copyfile(file, Path(folder, file.name))
                if _stamps(real) == before:
                    return _read_at(Path(folder, real.name).as_uri(), apsw.SQLITE_OPEN_READWRITE, reader)
        except (apsw.Error, UnicodeDecodeError, OSError) as error:
            if _stamps(real) == before:
                problem = "cannot be read" if isinstance(error, OSError) else "is damaged"
                raise InvalidInputError(f"{path} {problem}: {one_line(error)}") from None
    raise InvalidInputError(f"{path} keeps changing; stop the program that writes to it, and try again")


def _read_at(uri: str, access: int, reader: Callable[[ForeignDatabase], Result]) -> Result:
    with closing(apsw.Connection(uri, flags=access | apsw.SQLITE_OPEN_URI)) as connection:
        return reader(ForeignDatabase(connection))


def _stamps(database: Path) -> dict[Path, tuple[int, int]]:
    """Return the size and time of the database, and of each of its logs that holds anything."""
    stamps = {}
    for file in (database, *(database.with_name(database.name + ending) for ending in _LOGS)):
        with suppress(FileNotFoundError):
            if (status := file.stat()).st_size:
                stamps[file] = status.st_size, status.st_mtime_ns
    return stamps


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
