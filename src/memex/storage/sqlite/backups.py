"""Consistent copies of a database, the ones that Memex keeps, and its notes on them.

In `kb/backups/`, `ID.db@` is followed by:

    rolling-TIME-N   a rolling backup, taken when N passages had been written
    format-N         the file as it was before an upgrade
    damaged-TIME     a damaged file that a repair replaced
    forgotten        the ids of forgotten records, so that a repair does not revive them
    damage           present while the database is known to be damaged
    attempt          dated when the background work was last started

They go to the trash, and are deleted, with their database. `backups/` holds those of `memex backup`.
"""

import os
import re
from collections.abc import Collection, Iterable
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import apsw

from memex.domain import times
from memex.storage import durable

FORGOTTEN, DAMAGE, ATTEMPT = "forgotten", "damage", "attempt"
MAX_ROLLING = 3
SQLITE_HEADER = b"SQLite format 3\0"

_TIME = "%Y%m%dT%H%M%S.%f"
_TIME_PATTERN = r"\d{8}T\d{6}\.\d{6}"
# Starting at an id's first hyphen lets a search skip ahead.
_ID_ENDING = rb"-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}"


class Rolling(NamedTuple):
    taken_at: int
    passages_written: int
    file: Path


def file_for(database: Path, label: str) -> Path:
    """Return the path of a database's backup or note with this label."""
    return database.parent / "backups" / f"{database.name}@{label}"


def new_file_for(database: Path, label: str) -> Path:
    """Return the path for this label, and make its folder."""
    file = file_for(database, label)
    for folder in (database.parent, file.parent):
        folder.mkdir(mode=0o700, exist_ok=True)
    return file


def files_of(database: Path, pattern: str = ".*") -> list[Path]:
    """Return the files whose label matches the regular expression, in the order of their names."""
    prefix = file_for(database, "")
    wanted = re.compile(re.escape(prefix.name) + f"(?:{pattern})")
    return sorted(file for file in prefix.parent.glob("*@*") if wanted.fullmatch(file.name))


def timestamp() -> str:
    return f"{times.to_datetime(times.now()):{_TIME}}"


def taken_at(copy: Path) -> int:
    """Return the time in a copy's name if it has one, since erasing changes the file's own."""
    with suppress(ValueError):
        if found := re.search(_TIME_PATTERN, copy.name):
            return times.from_datetime(datetime.strptime(found[0], _TIME).replace(tzinfo=UTC))
    return copy.stat().st_mtime_ns // 1000


def rolling(database: Path) -> list[Rolling]:
    """Return the rolling backups, oldest first."""
    files = files_of(database, rf"rolling-{_TIME_PATTERN}-\d+")
    return [Rolling(taken_at(file), int(file.name.rpartition("-")[2]), file) for file in files]


def thin_out(database: Path, max_bytes: int) -> None:
    """Delete rolling backups until the rest fit. Keep the older ones a day apart where possible."""
    kept = rolling(database)
    while len(kept) > MAX_ROLLING or (
        len(kept) > 1 and sum(backup.file.stat().st_size for backup in kept) > max_bytes
    ):
        is_crowded = len(kept) > 2 and kept[-2].taken_at - kept[-3].taken_at < times.DAY
        kept.pop(-2 if is_crowded else 0).file.unlink()


def made_by_hand(folder: Path, kb_id: str, created_at: str | None, live_ids: Collection[str]) -> list[Path]:
    """Return the copies of a knowledge base that `memex backup` has put in the database folder."""
    return [
        file
        for file in sorted(folder.glob("backups/*"))
        if not file.name.endswith(".partial")
        and format_of(file) is not None
        and _is_copy_of(file, re.sub(rf"-{_TIME_PATTERN}\.db$", "", file.name), kb_id, created_at, live_ids)
    ]


def in_trash(folder: Path, kb_id: str, created_at: str | None) -> list[Path]:
    files = sorted(folder.glob("trash/*/*.db"))
    return [file for file in files if _is_copy_of(file, file.stem, kb_id, created_at, ())]


def creation_time(copy: Path) -> str | None:
    """Return when the copied knowledge base was made, which tells it from another of the same id."""
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    with (
        suppress(apsw.Error, UnicodeError),
        closing(apsw.Connection(f"{copy.absolute().as_uri()}?immutable=1", flags)) as connection,
    ):
        found: str | None = connection.execute("SELECT value FROM properties WHERE name = 'created_at'").get
        return found
    return None


def format_of(copy: Path) -> int | None:
    """Return the format in a file's header, or None if it is no SQLite file."""
    with suppress(OSError), copy.open("rb") as file:
        if (header := file.read(64)).startswith(SQLITE_HEADER):
            return int.from_bytes(header[60:])
    return None


def mentions_any(copy: Path, record_ids: Collection[str]) -> bool:
    """Return whether the file's bytes hold one of the ids. It works on files that cannot be opened."""
    import mmap

    if not copy.stat().st_size:
        return False
    endings = {record_id[8:].encode() for record_id in record_ids}
    with copy.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return any(match[0] in endings for match in re.finditer(_ID_ENDING, data))


def note_forgotten(database: Path, record_ids: Iterable[str], undo: bool) -> None:
    """Save forgotten ids outside a live database that may have a backup. A minus takes one back."""
    has_backups = any((folder / "backups").is_dir() for folder in database.parents[:2])
    if database.parent.name == "kb" and has_backups:
        with suppress(OSError):  # The database itself has them, and a full disk must not fail a forget.
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
            with os.fdopen(os.open(new_file_for(database, FORGOTTEN), flags, 0o600), "w") as file:
                file.write("".join(f"{'-' * undo}{record_id}\n" for record_id in record_ids))


def forgotten(database: Path) -> list[str]:
    file = file_for(database, FORGOTTEN)
    lines = file.read_text("ascii", "replace").split() if file.exists() else []
    last = {line.removeprefix("-"): line for line in lines}
    return [line for line in last.values() if not line.startswith("-")]


def note_damage(database: Path, is_damaged: bool) -> None:
    """Create or remove the file that marks a database as damaged."""
    with suppress(OSError):
        if is_damaged:
            new_file_for(database, DAMAGE).touch(mode=0o600)
        else:
            file_for(database, DAMAGE).unlink(missing_ok=True)


def _is_copy_of(
    copy: Path, named: str, kb_id: str, created_at: str | None, live_ids: Collection[str]
) -> bool:
    """Return whether a copy has the knowledge base's id, or was made of it under an earlier id."""
    if named.lower() == kb_id.lower():
        return True
    belongs_to_another = named.lower() in map(str.lower, live_ids)
    return not belongs_to_another and created_at is not None and creation_time(copy) == created_at


def copy_through(connection: apsw.Connection, empty_file: Path) -> None:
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
            copy_through(reader, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
