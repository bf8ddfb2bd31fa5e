"""Vector indexes that a program or a package registers."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Protocol

import numpy as np

from memex.domain.errors import InvalidInputError
from memex.domain.plugins import Registry
from memex.storage import vectors
from memex.storage.database import Transaction
from memex.storage.vector_index import Vector, VectorIndex, matrix_of, ranked


class Neighbours(Protocol):
    """The methods that a registered index must have."""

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
    """Wraps a registered index, which each process fills from the log.

    It only proposes keys: the stored vectors give the cosines.
    """

    def __init__(self, model: str, width: int, name: str) -> None:
        super().__init__(model, width)
        self._plugin = INDEXES.find(name)(width)
        self._keys: set[int] = set()

    def add(self, keys: Sequence[int], rows: Vector) -> None:
        self._plugin.add(list(keys), rows)
        self._keys.update(keys)

    def delete(self, keys: Sequence[int]) -> None:
        if held := self._keys.intersection(keys):
            self._plugin.delete(sorted(held))
            self._keys -= held

    def search(
        self, tx: Transaction, query: Vector, count: int, among: Collection[int] | None
    ) -> dict[int, float]:
        allowed = self._keys if among is None else self._keys.intersection(among)
        nearest = allowed
        if len(allowed) > count:
            proposed = self._plugin.search(query, count, None if among is None else allowed)
            nearest = allowed.intersection(map(int, proposed))
        keys, rows = self.get(tx, nearest)
        return ranked(np.array(keys, np.int64), rows @ query, count)

    def get(self, tx: Transaction, keys: Collection[int]) -> tuple[list[int], Vector]:
        return matrix_of(vectors.of(tx, self.model, list(keys)), self.width)

    def count(self) -> int:
        return len(self._keys)
