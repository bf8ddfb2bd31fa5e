"""Guessing the nearest vectors from their signs alone: counting bits for all, then weighing the closest."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memex.storage.signs import bits_of
from memex.storage.vector_index import Keys, Vector

# Where a query is near the centre its sign says little, so this share of its places is not counted.
_UNCOUNTED = 0.45
_WEIGHED_A_GUESS = 10
# So many rows, and what is made of them, stay in the processor's cache.
_CHUNK = 16_384
_SAMPLED_EVERY = 16
_GONE = np.iinfo(np.uint16).max
_SIGNS_OF_A_BYTE = np.unpackbits(np.arange(256, dtype=np.uint8)[None], axis=0, bitorder="little") * 2.0 - 1


class SignScan:
    def __init__(self, centre: Vector) -> None:
        self._centre, self._used = centre, 0
        self._keys: Keys = np.empty(0, np.int64)
        # A row for each word, and for scale and lean: each step of the scan then runs along memory.
        self._words = np.empty((-(-len(centre) // 64), 0), np.uint64)
        self._factors = np.empty((2, 0), np.float32)
        self._gone: NDArray[np.intp] = np.empty(0, np.intp)
        # One search asks several times, under different filters.
        self._last: tuple[bytes, NDArray[np.uint16]] | None = None

    def __len__(self) -> int:
        return self._used - len(self._gone)

    def reserve(self, more: int) -> None:
        if (needed := self._used + more) > len(self._keys):
            self._keys, self._words, self._factors = (
                self._grown(each, needed * 9 // 8) for each in (self._keys, self._words, self._factors)
            )

    def add(self, records: NDArray[np.void]) -> None:
        self.reserve(len(records))
        new = slice(self._used, self._used + len(records))
        self._keys[new], self._words[:, new] = records["key"], records["bits"].T
        self._factors[:, new] = records["scale"], records["lean"]
        self._used, self._last = new.stop, None

    def delete(self, keys: Sequence[int]) -> None:
        if keys:
            self._gone, self._last = np.union1d(self._gone, self._rows_of(np.array(keys))), None

    def likely(self, query: Vector, count: int, among: Keys | None) -> list[int]:
        """The keys of `count` vectors, among which the nearest most likely are."""
        offset, weighed = query - self._centre, _WEIGHED_A_GUESS * count
        rows = None if among is None else np.setdiff1d(self._rows_of(among), self._gone, assume_unique=True)
        if rows is None:
            rows = _least(self._distances(offset), weighed)
        elif len(rows) > weighed:
            rows = rows[_least(self._distances(offset)[rows], weighed)]
        if len(rows) > count:
            rows = rows[np.argpartition(self._estimates(offset, rows), -count)[-count:]]
        keys: list[int] = self._keys[rows].tolist()
        return keys

    def _rows_of(self, keys: Keys) -> NDArray[np.intp]:
        return np.flatnonzero(np.isin(self._keys[: self._used], keys))

    def _distances(self, offset: Vector) -> NDArray[np.uint16]:
        if self._last and self._last[0] == offset.tobytes():
            return self._last[1]
        sizes = np.abs(offset)
        own, counted = bits_of(np.stack([offset > 0, sizes >= np.sort(sizes)[int(_UNCOUNTED * len(sizes))]]))
        distances = np.zeros(self._used, np.uint16)
        for start in range(0, self._used, _CHUNK):
            chunk = slice(start, min(start + _CHUNK, self._used))
            for words, word, mask in zip(self._words, own, counted, strict=True):
                differing = words[chunk] ^ word
                differing &= mask
                distances[chunk] += np.bitwise_count(differing)
        distances[self._gone] = _GONE
        self._last = offset.tobytes(), distances
        return distances

    def _estimates(self, offset: Vector, rows: NDArray[np.intp]) -> Vector:
        """A table gives, for each byte of signs, its product with that part of the query."""
        parts = np.pad(offset, (0, -len(offset) % 64)).reshape(-1, 8)
        tables = (parts @ _SIGNS_OF_A_BYTE).astype(np.float32)
        products = np.zeros(len(rows), np.float32)
        for number, words in enumerate(self._words):
            for table, held in zip(
                tables[8 * number :], words[rows].view(np.uint8).reshape(-1, 8).T, strict=False
            ):
                products += table.take(held)
        estimates: Vector = self._factors[0, rows] * products + self._factors[1, rows]
        return estimates

    def _grown(self, array: NDArray[Any], size: int) -> NDArray[Any]:
        grown = np.empty((*array.shape[:-1], size), array.dtype)
        grown[..., : self._used] = array[..., : self._used]
        return grown


def _least(distances: NDArray[np.uint16], count: int) -> NDArray[np.intp]:
    """The rows of about `count` of the smallest. A sample finds the bound quicker than all would."""
    for sample, rank in ((distances[::_SAMPLED_EVERY], count // _SAMPLED_EVERY), (distances, count)):
        bound = np.partition(sample, rank)[rank] if rank < len(sample) else _GONE
        if len(rows := np.flatnonzero(distances <= min(bound, _GONE - 1))) >= count // 2:
            break
    return rows
