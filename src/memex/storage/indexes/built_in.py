"""The built-in index. It scans the newest vectors exactly, and finds the rest by their binary codes."""

import logging
from collections.abc import Collection, Sequence

import numpy as np

from memex.storage import signs, vectors
from memex.storage.database import Transaction
from memex.storage.indexes.sign_scan import CodeScan
from memex.storage.vector_index import Keys, Vector, VectorIndex, matrix_of, ranked, removed_between

# How many candidates from the codes are scored again with their stored vectors.
_RESCORED_PER_RESULT, _RESCORED_EXTRA = 3, 100

log = logging.getLogger(__name__)


class BuiltInIndex(VectorIndex):
    _keys: Keys
    _matrix: Vector
    _rows: dict[int, int]
    _coded_up_to: int

    def __init__(self, model: str, width: int) -> None:
        super().__init__(model, width)
        self._reset(None)

    def add(self, keys: Sequence[int], rows: Vector) -> None:
        used, needed = len(self._keys), len(self._keys) + len(keys)
        if needed > len(self._matrix):  # Spare rows make a single store cheap to catch up on.
            grown = np.empty((needed * 5 // 4, self.width), np.float32)
            grown[:used] = self._matrix[:used]
            self._matrix = grown
        self._matrix[used:needed] = rows
        self._keys = np.concatenate([self._keys, keys])
        self._rows.update(zip(keys, range(used, needed), strict=True))

    def delete(self, keys: Sequence[int]) -> None:
        self._codes.delete(keys)
        if not (kept := ~np.isin(self._keys, keys)).all():
            self._set_exact_rows(self._keys[kept], self._matrix[: len(kept)][kept])

    def search(
        self, tx: Transaction, query: Vector, count: int, among: Collection[int] | None
    ) -> dict[int, float]:
        allowed = None if among is None else np.fromiter(among, np.int64, len(among))
        keys, cosines = self._keys, self._matrix[: len(self._keys)] @ query
        if allowed is not None:
            kept = np.isin(keys, allowed)
            keys, cosines = keys[kept], cosines[kept]
        if len(self._codes):
            likely = self._codes.likely(query, _RESCORED_PER_RESULT * count + _RESCORED_EXTRA, allowed)
            older, rows = self._stored(tx, likely)
            keys, cosines = np.append(keys, np.array(older, np.int64)), np.append(cosines, rows @ query)
        return ranked(keys, cosines, count)

    def get(self, tx: Transaction, keys: Collection[int]) -> tuple[list[int], Vector]:
        newest = [key for key in keys if key in self._rows]
        older, rows = self._stored(tx, list(set(keys).difference(newest)) if len(self._codes) else [])
        return newest + older, np.concatenate([self._matrix[[self._rows[key] for key in newest]], rows])

    def count(self) -> int:
        return len(self._keys) + len(self._codes)

    def catch_up(self, tx: Transaction) -> None:
        totals = signs.totals(tx, self.model)
        if totals and totals.signed_up_to > self._coded_up_to:
            try:
                self._load_blocks(tx, totals)
            except ValueError:
                log.warning("the vector index is damaged, so search is slow; run: memex doctor --repair")
                self._reset(None)
            self._coded_up_to = totals.signed_up_to
        super().catch_up(tx)

    def _load_blocks(self, tx: Transaction, totals: signs.Totals) -> None:
        """Load new blocks of codes, which replace the vectors that were scanned exactly."""
        if totals.centre != self._centre:
            self._reset(totals.centre)
        if len(self._codes):  # Drop what was removed from the blocks that are loaded already.
            self._codes.delete(removed_between(tx, self.model, self.position, totals.signed_up_to))
        kind, last = signs.record_type(self.width), 0
        self._codes.reserve(totals.size - len(self._codes))
        for block in signs.blocks_after(tx, self.model, self._coded_up_to):
            self._codes.add(np.frombuffer(block["packed"], kind))
            last = block["last_position"]
        if last != totals.signed_up_to:
            raise ValueError("a block is missing")
        self._set_exact_rows(self._keys[:0], self._matrix)
        self.position = last

    def _reset(self, centre: bytes | None) -> None:
        self.position = self._coded_up_to = 0
        self._centre = centre
        self._codes = CodeScan(np.frombuffer(centre or bytes(4 * self.width), "<f4").reshape(self.width))
        self._set_exact_rows(np.empty(0, np.int64), np.empty((0, self.width), np.float32))

    def _set_exact_rows(self, keys: Keys, matrix: Vector) -> None:
        self._keys, self._matrix = keys, matrix
        self._rows = {key: row for row, key in enumerate(keys.tolist())}

    def _stored(self, tx: Transaction, keys: Sequence[int]) -> tuple[list[int], Vector]:
        return matrix_of(vectors.of(tx, self.model, keys) if keys else {}, self.width)
