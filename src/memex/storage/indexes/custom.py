"""Vector indexes that a program or a package brings."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Protocol

import numpy as np

from memex.domain.errors import InvalidInputError
from memex.domain.plugins import Registry
from memex.storage import vectors
from memex.storage.database import Transaction
from memex.storage.vector_index import Vector, VectorIndex, matrix_of, ranked


class Neighbours(Protocol):
    def add(self, keys: list[int], vectors: Vector, /) -> object: ...

    def delete(self, keys: list[int], /) -> object: ...

    def search(self, query: Vector, count: int, among: set[int] | None, /) -> Iterable[int]: ...


INDEXES = Registry[Callable[[int], Neighbours]]("vector index", "memex.vector_indexes", InvalidInputError)


def register_vector_index(name: str, make: Callable[[int], Neighbours]) -> None:
    """Make `custom/NAME` a value of the `vector_index` setting in this process.

    `make(width)` returns an empty index with `add(keys, vectors)`, `delete(keys)` and
    `search(query, count, among)`. That gives the `count` nearest keys, of `among` unless it is None.
    """
    INDEXES.add(name, make)


class CustomIndex(VectorIndex):
    """Each process fills its own from the log, and it only proposes: the stored vectors give the cosines."""

    def __init__(self, model: str, width: int, name: str) -> None:
        super().__init__(model, width)
        self._theirs = INDEXES.find(name)(width)
        self._keys: set[int] = set()

    def add(self, keys: Sequence[int], rows: Vector) -> None:
        self._theirs.add(list(keys), rows)
        self._keys.update(keys)

    def delete(self, keys: Sequence[int]) -> None:
        if held := self._keys.intersection(keys):
            self._theirs.delete(sorted(held))
            self._keys -= held

    def search(
        self, tx: Transaction, query: Vector, count: int, among: Collection[int] | None
    ) -> dict[int, float]:
        allowed = self._keys if among is None else self._keys.intersection(among)
        nearest = allowed
        if len(allowed) > count:
            proposed = self._theirs.search(query, count, None if among is None else allowed)
            nearest = allowed.intersection(map(int, proposed))
        keys, rows = self.get(tx, nearest)
        return ranked(np.array(keys, np.int64), rows @ query, count)

    def get(self, tx: Transaction, keys: Collection[int]) -> tuple[list[int], Vector]:
        return matrix_of(vectors.of(tx, self.model, list(keys)), self.width)

    def count(self) -> int:
        return len(self._keys)
