"""The interface that the SQLite and PostgreSQL adapters implement, and the errors that both raise.

Queries use the SQL that both databases share, with `:name` parameters and `IN :name` for a list.
`CROSS JOIN ... ON` is a join whose order SQLite must keep. In an error, `place` names a file, or a
knowledge base on a server.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from memex.domain import times
from memex.domain.errors import BusyError, NotFoundError, StorageError, one_line

Row = dict[str, Any]

# For a query that takes a limit, when every row is wanted.
NO_LIMIT = 2**31 - 1
# How long a write waits for the write lock, unless the caller says otherwise.
BUSY_SECONDS = 60


class Condition(NamedTuple):
    """An SQL condition with its parameters. Join two with `&`.

    Each of the `shortlists` is a query that uses an index to list passage keys. It lists at least every
    passage that meets the condition.
    """

    sql: str
    parameters: Mapping[str, Any]
    shortlists: tuple[str, ...] = ()

    def __and__(self, other: "Condition") -> "Condition":
        parameters = {**self.parameters, **other.parameters}
        return Condition(f"{self.sql} AND {other.sql}", parameters, self.shortlists + other.shortlists)


def moment_for(column: str, name: str) -> str:
    """Return SQL for the time in the parameter `name`, in the form to compare with a column of times.

    A bare date in the column is held against the local clock, and any other time against the instant.
    """
    is_floating = f"{column} % {times.DAY} = 0 OR ({column} + 1) % {times.DAY} = 0"
    return f"CASE WHEN {is_floating} THEN :{name}_on_clock ELSE :{name}_instant END"


def with_moments(sql: str, parameters: dict[str, Any]) -> dict[str, Any]:
    """Return a statement's parameters, with the two that each use of `moment_for` reads."""
    for name in _moment_names(sql):
        moment = parameters[name]
        parameters = parameters | {
            f"{name}_on_clock": times.on_clock(moment),
            f"{name}_instant": times.instant(moment),
        }
    return parameters


@lru_cache(maxsize=512)
def _moment_names(sql: str) -> frozenset[str]:
    return frozenset(re.findall(r":(\w+)_on_clock", sql))


class Trigger(NamedTuple):
    """A statement that runs for each row, at an event such as `AFTER INSERT ON sources`."""

    name: str
    event: str
    statement: str


class Transaction(ABC):
    # Whether other machines use the database too.
    shared = False
    # Ends a SELECT of rows to claim, so that it skips those that others are claiming.
    skip_locked = ""
    # What goes before a table's name, so that nothing else of that name is meant.
    schema = "main"
    # Set if this sees only one scope's rows. See `scopes.py`.
    scope: str | None = None

    @property
    def whole(self) -> "Transaction":
        """This transaction with all rows in sight, for the indexes that all scopes share."""
        return self

    @property
    def machine(self) -> str:
        """The name by which this database knows this machine."""
        import platform

        return platform.node()

    @abstractmethod
    def rows(self, sql: str, /, **parameters: Any) -> list[Row]: ...

    @abstractmethod
    def column(self, sql: str, /, **parameters: Any) -> list[Any]:
        """Return the first value of every row."""

    @abstractmethod
    def run(self, sql: str, /, **parameters: Any) -> int:
        """Execute a statement and return how many rows it changed."""

    @abstractmethod
    def insert(self, table: str, rows: Sequence[Mapping[str, Any]], on_conflict: str = "") -> None:
        """Insert rows that have the same columns.

        `on_conflict` is what follows `ON CONFLICT`, such as `DO NOTHING`.
        """

    @abstractmethod
    def index_passages(self, keys: Sequence[int]) -> None:
        """Add rows of `passages` to the keyword index."""

    @abstractmethod
    def unindex_passages(self, keys: Sequence[int]) -> None:
        """Take rows out of the keyword index, before they are deleted."""

    @abstractmethod
    def keyword_candidates(
        self, terms: Sequence[str | tuple[str, ...]], where: Condition, limit: int
    ) -> list[Row]:
        """Return `key` and `owner_id` of the entries `e` with any of the terms, roughly best first.

        A term that holds spaces is a phrase, and a tuple stands for all of its terms together.
        """

    @abstractmethod
    def count_passages_with(self, term: str | tuple[str, ...], after: int = 0) -> int:
        """Count the passages past the key `after` that hold a term, a phrase, or all terms of a tuple."""

    @abstractmethod
    def passages_with(self, terms: Sequence[str], after: int) -> list[Row]:
        """Return `key`, `length` and `terms` of the passages past `after` with any of these single terms.

        They come in any order.
        """

    @abstractmethod
    def keyword_index_is_sound(self) -> bool:
        """Check the keyword index. Call it in a write transaction."""

    @abstractmethod
    def rebuild_keyword_index(self) -> None: ...

    @abstractmethod
    def set_triggers(self, triggers: Sequence[Trigger]) -> None:
        """Put these triggers in place of any that the database has."""

    @abstractmethod
    def trigger_names(self) -> list[str]: ...

    def tuples(self, sql: str, /, **parameters: Any) -> list[tuple[Any, ...]]:
        """Return rows without their column names, which is quicker."""
        return [tuple(row.values()) for row in self.rows(sql, **parameters)]

    def hnsw_lags(self) -> bool:
        """Return whether enough new vectors wait to be added to the database's HNSW index, if it has one."""
        return False

    def row(self, sql: str, /, **parameters: Any) -> Row | None:
        return next(iter(self.rows(sql, **parameters)), None)

    def value(self, sql: str, /, **parameters: Any) -> Any:
        return next(iter(self.column(sql, **parameters)), None)

    def count(self, rows: str, up_to: int, /, **parameters: Any) -> int:
        """Count what follows FROM in a query, and stop at `up_to`."""
        sql = f"SELECT count(*) FROM (SELECT 1 FROM {rows} LIMIT :up_to) AS counted"
        return int(self.value(sql, up_to=up_to, **parameters))

    def tally(self, sql: str, /, **parameters: Any) -> dict[Any, int]:
        """Return a query's `total` column by its `name` column."""
        return {row["name"]: row["total"] for row in self.rows(sql, **parameters)}

    def grouped(self, sql: str, /, **parameters: Any) -> dict[Any, list[Any]]:
        """Return a query's `item` column, grouped by its `owner` column."""
        groups: dict[Any, list[Any]] = {}
        for row in self.rows(sql, **parameters):
            groups.setdefault(row["owner"], []).append(row["item"])
        return groups

    def update(self, table: str, row_id: str, /, **values: Any) -> None:
        assignments = ", ".join(f"{name} = :{name}" for name in values)
        self.run(f"UPDATE {table} SET {assignments} WHERE id = :row_id", row_id=row_id, **values)


class Database(ABC):
    """One knowledge base. Safe to share between threads."""

    # When set, every write raises `StorageError`, and a read brings nothing up to date.
    read_only = False
    # None on a database server.
    file: Path | None = None
    # As for a `Transaction`.
    scope: str | None = None

    @property
    def whole(self) -> "Database":
        return self

    @abstractmethod
    def read(self) -> AbstractContextManager[Transaction]:
        """Open a consistent snapshot, which blocks no writer.

        Like a write, it raises `StorageError` once a newer Memex has changed the format.
        """

    @abstractmethod
    def write(self) -> AbstractContextManager[Transaction]:
        """Take the one write lock. The changes are durable when the block ends, and undone if it raises.

        A thread that already has the lock keeps it, and the inner block commits with the outer.
        """

    @abstractmethod
    def try_write(self) -> AbstractContextManager[Transaction]:
        """Open a write that is not worth a wait or a disk flush.

        It raises `StorageError` at once if another writer has the lock.
        """

    def claim(self) -> AbstractContextManager[Transaction]:
        """Open a write that only takes or renews a job. With row locks, it does not need the write lock."""
        return self.write()

    def extend_hnsw(self, links: int, candidates: int) -> None:  # noqa: B027
        """Add the waiting vectors to the HNSW index. The two settings apply only when it is first built."""

    def note_forgotten(self, record_ids: Sequence[str], undo: bool = False) -> None:  # noqa: B027
        """Save what was forgotten or came back, where a repair finds it even if the database is lost."""

    def require_sound(self) -> None:  # noqa: B027
        """Read the whole file, and raise `StorageError` if it is damaged."""

    def is_known_damaged(self) -> bool:
        """Return whether any process has met damage since the last repair or clean check."""
        return False

    @abstractmethod
    def scrub(self) -> None:
        """Remove what deleted rows leave behind in indexes, free space and journals."""

    @abstractmethod
    def copy_to(self, empty_file: Path) -> None:
        """Write a consistent copy to a SQLite file, without blocking writers."""

    @abstractmethod
    def damage(self) -> list[str]:
        """Check the tables and their plain indexes, and return the faults found."""

    @abstractmethod
    def rebuild_indexes(self) -> None: ...

    @abstractmethod
    def size_in_bytes(self) -> int: ...

    @abstractmethod
    def is_current(self) -> bool:
        """Return False once the knowledge base has been deleted or replaced."""

    @abstractmethod
    def close(self) -> None: ...


class _DryRunError(Exception):
    pass


@contextmanager
def write_or_dry_run(db: Database, dry_run: bool) -> Iterator[Transaction]:
    """Open a write that is rolled back if `dry_run`, so that a dry run meets every check of a real one."""
    with suppress(_DryRunError), db.write() as tx:
        yield tx
        if dry_run:
            raise _DryRunError


class DamagedError(StorageError):
    """A database file is damaged, and `doctor --repair` can salvage it."""


def closed_error() -> StorageError:
    return StorageError("this Memex is closed; open it again with memex.open()")


def read_only_error() -> StorageError:
    return StorageError("this Memex was opened only for reading")


def locked_error(place: object) -> BusyError:
    return BusyError(f"{place} is locked by another process; try again when that has finished")


def gone_error(place: object) -> NotFoundError:
    return NotFoundError(f"{place} was deleted or replaced while it was open; open it again")


def damaged_error(place: object) -> StorageError:
    return DamagedError(f"{place} is damaged; run: memex doctor --repair")


def unreadable_error(place: object) -> StorageError:
    return DamagedError(f"{place} is not a Memex database, or is damaged; run: memex doctor --repair")


def emptied_error(place: object) -> StorageError:
    return DamagedError(f"{place} is empty, so it has been damaged; run: memex doctor --repair")


def older_format_error(place: object) -> StorageError:
    return StorageError(f"{place} has an older format; to upgrade it, run: memex status")


def newer_format_error(place: object, found: int, known: int) -> StorageError:
    return StorageError(
        f"{place} has format {found}, from a newer Memex, and this one reads up to {known};"
        " upgrade with: pip install --upgrade memex-memory"
    )


def upgraded_meanwhile_error(place: object) -> StorageError:
    return StorageError(f"a newer Memex has upgraded {place}; upgrade this one and restart it")


def migration_error(place: object, number: int, cause: Exception) -> StorageError:
    return StorageError(
        f"bringing {place} to format {number} failed and was rolled back,"
        f" so it is unchanged: {one_line(cause)}"
    )
