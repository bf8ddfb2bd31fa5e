"""What search asks of an index of one model's vectors. Every index is derived from the stored log."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from memex.storage.database import Row, Transaction

Vector = NDArray[np.float32]
Keys = NDArray[np.int64]

_STORED = "<f2"
_PAGE = 4096
_LATER = "FROM vectors WHERE model = :model AND position > :position"
_PRESENT = f"{_LATER} AND vector IS NOT NULL"


def to_bytes(vector: Vector) -> bytes:
    return vector.astype(_STORED).tobytes()


def from_bytes(stored: bytes) -> Vector:
    return np.frombuffer(stored, _STORED).astype(np.float32)


def matrix_of(stored: Mapping[int, bytes], width: int) -> tuple[list[int], Vector]:
    """The keys, and a row for each. A damaged vector is left out, for `doctor` to find."""
    keys = [key for key, vector in stored.items() if len(vector) == 2 * width]
    return keys, from_bytes(b"".join(stored[key] for key in keys)).reshape(len(keys), width)


def ranked(keys: Keys, cosines: Vector, count: int) -> dict[int, float]:
    """The best, in order. Of equal cosines, the later passage's is the better."""
    rows = np.arange(len(keys))
    if len(keys) > count:
        rows = np.flatnonzero(cosines >= np.partition(cosines, -count)[-count])
    rows = rows[np.lexsort((-keys[rows], -cosines[rows]))][:count]
    return dict(zip(keys[rows].tolist(), cosines[rows].tolist(), strict=True))


def read_log(
    tx: Transaction, model: str, position: int, limit: int, *, with_removed: bool = False
) -> list[Row]:
    """The log's next entries. One for a vector that has gone holds None."""
    sql = (
        f"SELECT position, key, vector {_LATER if with_removed else _PRESENT} ORDER BY position LIMIT :limit"
    )
    return tx.rows(sql, model=model, position=position, limit=limit)


def removed_between(tx: Transaction, model: str, position: int, last: int) -> list[int]:
    sql = f"SELECT key {_LATER} AND position <= :last AND vector IS NULL"
    return tx.column(sql, model=model, position=position, last=last)


def count_logged(tx: Transaction, model: str, position: int, limit: int) -> int:
    sql = f"SELECT count(*) FROM (SELECT 1 {_PRESENT} LIMIT :limit) AS later"
    return int(tx.value(sql, model=model, position=position, limit=limit))


class VectorIndex(ABC):
    """Vectors have length one. Only one thread at a time calls an index."""

    def __init__(self, model: str, width: int) -> None:
        self.model, self.width = model, width
        # How much of the log it holds.
        self.position = 0

    @abstractmethod
    def add(self, keys: Sequence[int], rows: Vector) -> None: ...

    @abstractmethod
    def delete(self, keys: Sequence[int]) -> None:
        """Keys that it does not hold are passed over."""

    @abstractmethod
    def search(
        self, tx: Transaction, query: Vector, count: int, among: Collection[int] | None
    ) -> dict[int, float]:
        """The nearest keys with their cosines, best first. It gives `count` whenever there are so many."""

    @abstractmethod
    def get(self, tx: Transaction, keys: Collection[int]) -> tuple[list[int], Vector]:
        """Those of the keys that it holds, and a row for each."""

    @abstractmethod
    def count(self) -> int: ...

    def catch_up(self, tx: Transaction) -> None:
        """Take in what any process has written since."""
        while rows := read_log(tx, self.model, self.position, _PAGE, with_removed=True):
            if gone := [row["key"] for row in rows if not row["vector"]]:
                self.delete(gone)
            keys, added = matrix_of({row["key"]: row["vector"] or b"" for row in rows}, self.width)
            if keys:
                self.add(keys, added)
            self.position = rows[-1]["position"]

    def close(self) -> None:  # noqa: B027
        """Let go of files and locks."""
