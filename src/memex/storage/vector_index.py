"""Vectors as arrays, and the interface of an index over one model's vectors.

Indexes are built from the log.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from memex.storage.database import Row, Transaction

Vector = NDArray[np.float32]
Keys = NDArray[np.int64]

_STORED_TYPE = "<f2"
_LOG_PAGE = 4096
_LATER = "FROM vectors WHERE model = :model AND position > :position"
_PRESENT = f"{_LATER} AND vector IS NOT NULL"


def to_bytes(vector: Vector) -> bytes:
    return vector.astype(_STORED_TYPE).tobytes()


def from_bytes(stored: bytes) -> Vector:
    return np.frombuffer(stored, _STORED_TYPE).astype(np.float32)


def matrix_of(stored: Mapping[int, bytes], width: int) -> tuple[list[int], Vector]:
    """Return the keys, and a matrix with a row for each.

    A damaged vector is left out, for `doctor` to find.
    """
    keys = [key for key, vector in stored.items() if len(vector) == 2 * width]
    return keys, from_bytes(b"".join(stored[key] for key in keys)).reshape(len(keys), width)


def ranked(keys: Keys, cosines: Vector, count: int) -> dict[int, float]:
    """Return the `count` keys with the highest cosines, in order. A tie goes to the later passage."""
    rows = np.arange(len(keys))
    if len(keys) > count:
        rows = np.flatnonzero(cosines >= np.partition(cosines, -count)[-count])
    rows = rows[np.lexsort((-keys[rows], -cosines[rows]))][:count]
    return dict(zip(keys[rows].tolist(), cosines[rows].tolist(), strict=True))


def read_log(
    tx: Transaction, model: str, position: int, limit: int, *, with_removed: bool = False
) -> list[Row]:
    """Return the log's entries after a position. An entry for a removal has None as its vector."""
    sql = (
        f"SELECT position, key, vector {_LATER if with_removed else _PRESENT} ORDER BY position LIMIT :limit"
    )
    return tx.rows(sql, model=model, position=position, limit=limit)


def removed_between(tx: Transaction, model: str, position: int, last: int) -> list[int]:
    """Return the keys whose vectors were removed after `position`, up to `last`."""
    sql = f"SELECT key {_LATER} AND position <= :last AND vector IS NULL"
    return tx.column(sql, model=model, position=position, last=last)


def count_logged(tx: Transaction, model: str, position: int, limit: int) -> int:
    """Count the vectors after a position in the log, up to `limit`."""
    sql = f"SELECT count(*) FROM (SELECT 1 {_PRESENT} LIMIT :limit) AS later"
    return int(tx.value(sql, model=model, position=position, limit=limit))


class VectorIndex(ABC):
    """Finds the nearest of one model's vectors, which have length one. One thread at a time calls it."""

    def __init__(self, model: str, width: int) -> None:
        self.model, self.width = model, width
        # The position in the log up to which the index is filled.
        self.position = 0

    @abstractmethod
    def add(self, keys: Sequence[int], rows: Vector) -> None: ...

    @abstractmethod
    def delete(self, keys: Sequence[int]) -> None:
        """Remove these keys, ignoring any that the index does not hold."""

    @abstractmethod
    def search(
        self, tx: Transaction, query: Vector, count: int, among: Collection[int] | None
    ) -> dict[int, float]:
        """Return the nearest keys with their cosines, best first: `count` of them if there are so many."""

    @abstractmethod
    def get(self, tx: Transaction, keys: Collection[int]) -> tuple[list[int], Vector]:
        """Return those of the keys that the index holds, and a row for each."""

    @abstractmethod
    def count(self) -> int: ...

    def catch_up(self, tx: Transaction) -> None:
        """Apply what any process has added to the log since the last call."""
        while rows := read_log(tx, self.model, self.position, _LOG_PAGE, with_removed=True):
            if deleted := [row["key"] for row in rows if not row["vector"]]:
                self.delete(deleted)
            keys, added = matrix_of({row["key"]: row["vector"] or b"" for row in rows}, self.width)
            if keys:
                self.add(keys, added)
            self.position = rows[-1]["position"]

    def close(self) -> None:  # noqa: B027
        """Release files and locks."""
