"""HNSW in PostgreSQL, which all processes share.

A built-in index holds the vectors not yet linked into it.
"""

from collections.abc import Collection, Sequence
from typing import cast

import numpy as np

from memex.storage.database import Transaction
from memex.storage.indexes.built_in import BuiltInIndex
from memex.storage.postgres import indexes
from memex.storage.postgres.database import PostgresTransaction
from memex.storage.search import vectors
from memex.storage.search.vector_index import Vector, VectorIndex, matrix_of, top_cosines

# With more unlinked vectors, as during an import, HNSW is not used: codes for all vectors then take less
# memory than the unlinked ones in full.
_MAX_UNLINKED = 8192


class PgvectorIndex(VectorIndex):
    def __init__(self, model: str, width: int, candidates: int) -> None:
        super().__init__(model, width)
        self._candidates, self._size, self._linked_up_to = candidates, 0, 0
        self._unlinked = BuiltInIndex(model, width)

    def add(self, keys: Sequence[int], rows: Vector) -> None:
        self._unlinked.add(keys, rows)

    def delete(self, keys: Sequence[int]) -> None:
        self._unlinked.delete(keys)

    def search(
        self, tx: Transaction, query: Vector, count: int, among: Collection[int] | None
    ) -> dict[int, float]:
        found = self._unlinked.search(tx, query, count, among)
        if self._linked_up_to:
            pgvector = cast(PostgresTransaction, tx).pgvector
            found |= indexes.hnsw_nearest(tx, pgvector, query, count, among, self._size, self._candidates)
        return top_cosines(np.fromiter(found, np.int64), np.fromiter(found.values(), np.float32), count)

    def get(self, tx: Transaction, keys: Collection[int]) -> tuple[list[int], Vector]:
        if self._linked_up_to:
            return matrix_of(vectors.of(tx, self.model, list(keys)), self.width)
        return self._unlinked.get(tx, keys)

    def count(self) -> int:
        return self._size if self._linked_up_to else self._unlinked.count()

    def catch_up(self, tx: Transaction) -> None:
        found = indexes.hnsw_state(tx, self.model, _MAX_UNLINKED)
        usable = found.width == self.width and found.unlinked < _MAX_UNLINKED
        if (linked_up_to := found.linked_up_to if usable else 0) != self._linked_up_to:
            self._unlinked = BuiltInIndex(self.model, self.width)
            self.position = self._linked_up_to = linked_up_to
        self._size = found.size
        if linked_up_to:
            super().catch_up(tx)
        else:
            self._unlinked.catch_up(tx)
