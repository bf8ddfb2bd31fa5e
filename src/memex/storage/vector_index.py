"""One model's vectors in memory, scanned exactly and kept up to date from the stored log."""

import threading
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from memex.storage import vectors
from memex.storage.database import Transaction

Vector = NDArray[np.float32]

_STORED = "<f2"
_PAGE = 20_000


def to_bytes(vector: Vector) -> bytes:
    return vector.astype(_STORED).tobytes()


def from_bytes(stored: bytes) -> Vector:
    return np.frombuffer(stored, _STORED).astype(np.float32)


class Similarities:
    """The cosine of one query with every passage."""

    def __init__(self, keys: NDArray[np.int64], cosines: Vector) -> None:
        self._keys, self._cosines = keys, cosines

    def __len__(self) -> int:
        return len(self._keys)

    def mean(self) -> float:
        return float(self._cosines.mean())

    def best(self, count: int, among: Collection[int] | None = None) -> list[int]:
        rows = np.arange(len(self)) if among is None else self._rows_of(among)
        if len(rows) > count:
            rows = rows[np.argpartition(-self._cosines[rows], count)[:count]]
        ranked: list[int] = self._keys[rows[np.lexsort((-self._keys[rows], -self._cosines[rows]))]].tolist()
        return ranked

    def of(self, keys: Collection[int]) -> dict[int, float]:
        rows = self._rows_of(keys)
        return dict(zip(self._keys[rows].tolist(), self._cosines[rows].tolist(), strict=True))

    def _rows_of(self, keys: Collection[int]) -> NDArray[np.intp]:
        return np.flatnonzero(np.isin(self._keys, np.fromiter(keys, np.int64, len(keys))))


class VectorIndex:
    _position: int

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._start_again(("", 0))

    def compare(self, tx: Transaction, model: str, query: Vector) -> Similarities:
        """Catch up on what any process has written, then scan."""
        with self._lock:
            self._catch_up(tx, model)
            cosines = self._matrix[: len(self._keys)] @ query if len(self._keys) else np.empty(0, np.float32)
            return Similarities(self._keys, cosines)

    def nearest(
        self, tx: Transaction, model: str, keys: Sequence[int], count: int, least: float
    ) -> dict[int, dict[int, float]]:
        """For each of these passages that has a vector, the closest whose cosine is at least `least`."""
        own = vectors.of(tx, model, keys)
        with self._lock:
            self._catch_up(tx, model)
            if not own or not len(self._keys):
                return {}
            cosines = np.stack(list(map(from_bytes, own.values()))) @ self._matrix[: len(self._keys)].T
            found = {}
            for key, row in zip(own, cosines, strict=True):
                close = Similarities(self._keys[row >= least], row[row >= least])
                found[key] = close.of(close.best(count))
            return found

    def _catch_up(self, tx: Transaction, model: str) -> None:
        if (edition := (model, vectors.generation(tx))) != self._edition:
            self._start_again(edition)
        while rows := vectors.after(tx, model, self._position, _PAGE):
            added = [row for row in rows if row["vector"]]
            self._append([row["key"] for row in added], b"".join(row["vector"] for row in added))
            self._drop([row["key"] for row in rows if not row["vector"]])
            self._position = rows[-1]["position"]

    def _start_again(self, edition: tuple[str, int]) -> None:
        self._edition = edition
        self._position = 0
        self._keys: NDArray[np.int64] = np.empty(0, np.int64)
        self._matrix: Vector = np.empty((0, 0), np.float32)

    def _append(self, keys: Sequence[int], data: bytes) -> None:
        if not keys:
            return
        block = np.frombuffer(data, _STORED).reshape(len(keys), -1)
        used, needed = len(self._keys), len(self._keys) + len(keys)
        if needed > len(self._matrix):  # Spare rows make a single store cheap to catch up on.
            grown = np.empty((needed * 3 // 2, block.shape[1]), np.float32)
            grown[:used] = self._matrix[:used].reshape(used, block.shape[1])
            self._matrix = grown
        self._matrix[used:needed] = block
        self._keys = np.concatenate([self._keys, keys])

    def _drop(self, keys: Sequence[int]) -> None:
        if keys and not (kept := ~np.isin(self._keys, keys)).all():
            self._matrix, self._keys = self._matrix[: len(kept)][kept], self._keys[kept]
