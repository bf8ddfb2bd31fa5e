"""What the rest of Memex asks of a database.

SQL is what SQLite and PostgreSQL share, with `:name` parameters and `IN :name` for a list.
`CROSS JOIN ... ON` is a join whose order SQLite must keep.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

Row = dict[str, Any]

# For a query that takes a limit, when every row is wanted.
NO_LIMIT = 2**31 - 1
# How long a write waits for its turn, unless the caller says otherwise.
BUSY_SECONDS = 60


class Condition(NamedTuple):
    """Each of the `shortlists` is a query that lists, by an index, keys among which are all that meet it."""

    sql: str
    parameters: Mapping[str, Any]
    shortlists: tuple[str, ...] = ()

    def __and__(self, other: "Condition") -> "Condition":
        parameters = {**self.parameters, **other.parameters}
        return Condition(f"{self.sql} AND {other.sql}", parameters, self.shortlists + other.shortlists)


class Transaction(ABC):
    # Whether other machines use the database too.
    shared = False
    # Ends a SELECT of rows to claim, so that it passes over those that others are claiming.
    skip_locked = ""

    @property
    def machine(self) -> str:
        """What this database knows this machine by."""
        import platform

        return platform.node()

    @abstractmethod
    def rows(self, sql: str, /, **parameters: Any) -> list[Row]: ...

    @abstractmethod
    def column(self, sql: str, /, **parameters: Any) -> list[Any]:
        """The first value of every row."""

    @abstractmethod
    def run(self, sql: str, /, **parameters: Any) -> int:
        """Execute a statement and return how many rows it changed."""

    @abstractmethod
    def insert(self, table: str, rows: Sequence[Mapping[str, Any]], on_conflict: str = "") -> None:
        """`on_conflict` is what follows `ON CONFLICT`, such as `DO NOTHING`."""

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
        """`key` and `owner_id` of the entries `e` with any of the terms, roughly best first.

        A term that holds spaces is a phrase, and a tuple stands for all of its terms together.
        """

    @abstractmethod
    def count_passages_with(self, term: str, after: int = 0) -> int:
        """Among those whose key is greater than `after`."""

    @abstractmethod
    def passages_with(self, terms: Sequence[str], after: int) -> list[Row]:
        """`key`, `length` and `terms` of all later passages with any of these single terms, in any order."""

    @abstractmethod
    def keyword_index_is_sound(self) -> bool:
        """It needs the writer's turn."""

    @abstractmethod
    def rebuild_keyword_index(self) -> None: ...

    def tuples(self, sql: str, /, **parameters: Any) -> list[tuple[Any, ...]]:
        """Rows without their names, which is quicker."""
        return [tuple(row.values()) for row in self.rows(sql, **parameters)]

    def hnsw_lags(self) -> bool:
        """Whether the database has an HNSW index of its own, and enough vectors wait to be linked into it."""
        return False

    def row(self, sql: str, /, **parameters: Any) -> Row | None:
        return next(iter(self.rows(sql, **parameters)), None)

    def value(self, sql: str, /, **parameters: Any) -> Any:
        return next(iter(self.column(sql, **parameters)), None)

    def tally(self, sql: str, /, **parameters: Any) -> dict[Any, int]:
        """A query's `name` and `total` columns as a mapping."""
        return {row["name"]: row["total"] for row in self.rows(sql, **parameters)}

    def grouped(self, sql: str, /, **parameters: Any) -> dict[Any, list[Any]]:
        """A query's `item` column, collected under its `owner` column."""
        groups: dict[Any, list[Any]] = {}
        for row in self.rows(sql, **parameters):
            groups.setdefault(row["owner"], []).append(row["item"])
        return groups

    def update(self, table: str, row_id: str, /, **values: Any) -> None:
        assignments = ", ".join(f"{name} = :{name}" for name in values)
        self.run(f"UPDATE {table} SET {assignments} WHERE id = :row_id", row_id=row_id, **values)


class Database(ABC):
    """One knowledge base. Safe to share between threads."""

    # If so, `write` and `note` raise `StorageError`, and a read brings nothing up to date.
    read_only = False
    # None on a database server.
    file: Path | None = None

    @abstractmethod
    def read(self) -> AbstractContextManager[Transaction]:
        """A consistent snapshot, which blocks no writer.

        Like a write, it raises `StorageError` once a newer Memex has changed the format.
        """

    @abstractmethod
    def write(self) -> AbstractContextManager[Transaction]:
        """The one writer's turn. It is durable when the block ends, and undone if the block raises.

        A thread that already has the turn keeps it, and the inner block commits with the outer.
        """

    @abstractmethod
    def note(self) -> AbstractContextManager[Transaction]:
        """A write not worth a wait or a disk flush: it raises `StorageError` if another has the turn."""

    def claim(self) -> AbstractContextManager[Transaction]:
        """A write that only takes or keeps a job. Where rows have locks, it does not wait for the turn."""
        return self.write()

    def extend_hnsw(self, links: int, candidates: int) -> None:  # noqa: B027
        """Link the vectors that wait. The two numbers count only when the index is first built."""

    def note_forgotten(self, record_ids: Sequence[str]) -> None:  # noqa: B027
        """Keep the ids where a repair finds them even if the database is lost."""

    def require_sound(self) -> None:  # noqa: B027
        """Read the whole file, and raise `StorageError` if it is damaged."""

    def is_known_damaged(self) -> bool:
        """True from when any process has met damage until a repair or a clean check."""
        return False

    @abstractmethod
    def scrub(self) -> None:
        """Remove what deleted rows leave behind in indexes, free space and journals."""

    @abstractmethod
    def copy_to(self, empty_file: Path) -> None:
        """A consistent copy, which blocks no writer."""

    @abstractmethod
    def damage(self) -> list[str]:
        """What a check of the tables and their plain indexes finds."""

    @abstractmethod
    def rebuild_indexes(self) -> None: ...

    @abstractmethod
    def size_in_bytes(self) -> int: ...

    @abstractmethod
    def is_current(self) -> bool:
        """False once the knowledge base has been deleted or replaced."""

    @abstractmethod
    def close(self) -> None: ...
