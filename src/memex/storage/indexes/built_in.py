"""The built-in index. It scans the newest vectors exactly, and finds the rest by their binary codes.

All codes are compared by Hamming distance, the closest get a finer estimate, and the best of those are scored
with their stored vectors.
"""

import logging
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memex.storage.database import Transaction
from memex.storage.search import vector_index, vectors
from memex.storage.search.vector_index import (
    Keys,
    Vector,
    VectorIndex,
    are_among,
    bits_of,
    matrix_of,
    removed_between,
    top_cosines,
)

# How many more candidates than were asked for are scored again with their stored vectors. A long list is for
# a filter to thin out, and only its start must be exact.
_SPARE_PER_RESULT, _MIN_SPARE, _MAX_SPARE = 2, 100, 300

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
            kept = are_among(keys, allowed)
            keys, cosines = keys[kept], cosines[kept]
        if len(self._codes):
            spare = min(_SPARE_PER_RESULT * count + _MIN_SPARE, _MAX_SPARE)
            likely = self._codes.likely(query, count + spare, allowed)
            older, rows = self._stored(tx, likely)
            keys, cosines = np.append(keys, np.array(older, np.int64)), np.append(cosines, rows @ query)
        return top_cosines(keys, cosines, count)

    def get(self, tx: Transaction, keys: Collection[int]) -> tuple[list[int], Vector]:
        newest = [key for key in keys if key in self._rows]
        older, rows = self._stored(tx, list(set(keys).difference(newest)) if len(self._codes) else [])
        return newest + older, np.concatenate([self._matrix[[self._rows[key] for key in newest]], rows])

    def count(self) -> int:
        return len(self._keys) + len(self._codes)

    def catch_up(self, tx: Transaction) -> None:
        totals = vector_index.totals_of(tx, self.model)
        if totals and totals.signed_up_to > self._coded_up_to:
            try:
                self._load_blocks(tx, totals)
            except ValueError:
                log.warning("the vector index is damaged, so search is slow; run: memex doctor --repair")
                self._reset(None)
            self._coded_up_to = totals.signed_up_to
        super().catch_up(tx)

    def _load_blocks(self, tx: Transaction, totals: vector_index.Totals) -> None:
        """Load new blocks of codes, which replace the vectors that were scanned exactly."""
        if totals.centre != self._centre:
            self._reset(totals.centre)
        if len(self._codes):  # Drop what was removed from the blocks that are loaded already.
            self._codes.delete(removed_between(tx, self.model, self.position, totals.signed_up_to))
        kind, last = vector_index.code_type(self.width), 0
        self._codes.reserve(totals.size - len(self._codes))
        for block in vector_index.code_blocks_after(tx, self.model, self._coded_up_to):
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


# Where a query is near the centre its sign says little, so this share of its dimensions is ignored.
_IGNORED_SHARE = 0.45
_ESTIMATES_PER_RESULT = 10
# This many rows, with their intermediate results, fit in the processor's cache.
_CHUNK = 65_536
_SAMPLE_STEP = 16
_DELETED_DISTANCE = np.iinfo(np.uint16).max
_BYTE_SIGNS = np.unpackbits(np.arange(256, dtype=np.uint8)[None], axis=0, bitorder="little") * 2.0 - 1


class CodeScan:
    """The codes of one model's vectors, in memory."""

    def __init__(self, centre: Vector) -> None:
        self._centre, self._used = centre, 0
        self._keys: Keys = np.empty(0, np.int64)
        # A row for each word, and for scale and lean: each step of the scan then runs along memory.
        self._words = np.empty((-(-len(centre) // 64), 0), np.uint64)
        self._factors = np.empty((2, 0), np.float32)
        self._deleted: NDArray[np.intp] = np.empty(0, np.intp)
        # The last query's distances. One search asks several times, under different filters.
        self._cached: tuple[bytes, NDArray[np.uint16]] | None = None

    def __len__(self) -> int:
        return self._used - len(self._deleted)

    def reserve(self, more: int) -> None:
        if (needed := self._used + more) > len(self._keys):
            self._keys, self._words, self._factors = (
                self._grown(array, needed * 9 // 8) for array in (self._keys, self._words, self._factors)
            )

    def add(self, records: NDArray[np.void]) -> None:
        self.reserve(len(records))
        new = slice(self._used, self._used + len(records))
        self._keys[new], self._words[:, new] = records["key"], records["bits"].T
        self._factors[:, new] = records["scale"], records["lean"]
        self._used, self._cached = new.stop, None

    def delete(self, keys: Sequence[int]) -> None:
        if keys:
            self._deleted, self._cached = np.union1d(self._deleted, self._rows_of(np.array(keys))), None

    def likely(self, query: Vector, count: int, among: Keys | None) -> list[int]:
        """Return `count` keys that most likely include the nearest vectors."""
        offset, estimated = query - self._centre, _ESTIMATES_PER_RESULT * count
        rows = (
            None if among is None else np.setdiff1d(self._rows_of(among), self._deleted, assume_unique=True)
        )
        if rows is None:
            rows = _smallest(self._distances(offset), estimated)
        elif len(rows) > estimated:
            rows = rows[_smallest(self._distances(offset)[rows], estimated)]
        if len(rows) > count:
            rows = rows[np.argpartition(self._estimates(offset, rows), -count)[-count:]]
        keys: list[int] = self._keys[rows].tolist()
        return keys

    def _rows_of(self, keys: Keys) -> NDArray[np.intp]:
        return np.flatnonzero(are_among(self._keys[: self._used], keys))

    def _distances(self, offset: Vector) -> NDArray[np.uint16]:
        """Return each code's Hamming distance from the query, over the dimensions that say most."""
        if self._cached and self._cached[0] == offset.tobytes():
            return self._cached[1]
        sizes = np.abs(offset)
        query_bits, masks = bits_of(
            np.stack([offset > 0, sizes >= np.sort(sizes)[int(_IGNORED_SHARE * len(sizes))]])
        )
        distances = np.zeros(self._used, np.uint16)
        for start in range(0, self._used, _CHUNK):
            chunk = slice(start, min(start + _CHUNK, self._used))
            for words, word, mask in zip(self._words, query_bits, masks, strict=True):
                differing = words[chunk] ^ word
                differing &= mask
                distances[chunk] += np.bitwise_count(differing)
        distances[self._deleted] = _DELETED_DISTANCE
        self._cached = offset.tobytes(), distances
        return distances

    def _estimates(self, offset: Vector, rows: NDArray[np.intp]) -> Vector:
        """Estimate these rows' cosines, from a table of each byte's product with its part of the query."""
        parts = np.pad(offset, (0, -len(offset) % 64)).reshape(-1, 8)
        tables = (parts @ _BYTE_SIGNS).astype(np.float32)
        products = np.zeros(len(rows), np.float32)
        for number, words in enumerate(self._words):
            for table, code_bytes in zip(
                tables[8 * number :], words[rows].view(np.uint8).reshape(-1, 8).T, strict=False
            ):
                products += table.take(code_bytes)
        estimates: Vector = self._factors[0, rows] * products + self._factors[1, rows]
        return estimates

    def _grown(self, array: NDArray[Any], size: int) -> NDArray[Any]:
        grown = np.empty((*array.shape[:-1], size), array.dtype)
        grown[..., : self._used] = array[..., : self._used]
        return grown


def _smallest(distances: NDArray[np.uint16], count: int) -> NDArray[np.intp]:
    """Return the rows of about `count` of the smallest distances.

    The cut-off is taken from a sample, which is quicker, unless that gives too few.
    """
    for sample, rank in ((distances[::_SAMPLE_STEP], count // _SAMPLE_STEP), (distances, count)):
        bound = np.partition(sample, rank)[rank] if rank < len(sample) else _DELETED_DISTANCE
        if len(rows := np.flatnonzero(distances <= min(bound, _DELETED_DISTANCE - 1))) >= count // 2:
            break
    return rows
