"""Comparing vectors with all of a knowledge base's, through an index that is first brought up to date."""

import logging
import threading
import weakref
from collections.abc import Callable, Collection, Sequence
from functools import partial

from memex.domain.errors import MemexError
from memex.storage import properties, signs, vectors
from memex.storage.database import Transaction
from memex.storage.vector_index import Vector, VectorIndex, from_bytes

OpenIndex = Callable[[str, int], VectorIndex]
"""Takes a model's name and width."""

# Rounding takes a cosine only a little past one.
_GREATEST_COSINE = 1.01

log = logging.getLogger(__name__)


class Comparer:
    """Safe to share between threads."""

    def __init__(self, open_index: OpenIndex) -> None:
        self._open_index, self._lock = open_index, threading.Lock()
        self._index: VectorIndex | None = None
        self._edition: tuple[str, int, int] | None = None
        self._caught_up_with: Callable[[], Transaction | None] = lambda: None

    def compare(self, tx: Transaction, model: str, query: Vector) -> "Similarities":
        totals = signs.totals(tx, model)
        if totals and totals.width == len(query):
            return Similarities(self, tx, model, query, totals.size, float(totals.mean @ query))
        with self._lock:  # The totals are damaged, or there is no vector.
            size = self._current(tx, model, len(query)).count()
        return Similarities(self, tx, model, query, size, None)

    def nearest(
        self, tx: Transaction, model: str, keys: Sequence[int], count: int, least: float
    ) -> dict[int, dict[int, float]]:
        """For each of these passages that has a vector, the closest whose cosine is at least `least`."""
        found = {
            key: self.search(tx, model, from_bytes(stored), count, None)
            for key, stored in vectors.of(tx, model, keys).items()
        }
        return {
            key: {other: each for other, each in near.items() if each >= least} for key, near in found.items()
        }

    def search(
        self, tx: Transaction, model: str, query: Vector, count: int, among: Collection[int] | None
    ) -> dict[int, float]:
        with self._lock:
            return self._current(tx, model, len(query)).search(tx, query, count, among)

    def cosines(self, tx: Transaction, model: str, query: Vector, keys: Collection[int]) -> dict[int, float]:
        with self._lock:
            held, rows = self._current(tx, model, len(query)).get(tx, keys)
        return dict(zip(held, (rows @ query).tolist(), strict=True))

    def close(self) -> None:
        with self._lock:
            self._leave()

    def _current(self, tx: Transaction, model: str, width: int) -> VectorIndex:
        if self._index and self._caught_up_with() is tx and self._index.model == model:
            return self._index
        if (edition := (model, width, properties.vector_generation(tx))) != self._edition or not self._index:
            self._leave()
            self._index, self._edition = self._open_index(model, width), edition
        self._index.catch_up(tx)
        self._caught_up_with = weakref.ref(tx)
        return self._index

    def _leave(self) -> None:
        if self._index:
            self._index.close()
        self._index = None


class Similarities:
    """The cosines of one query with the passages, worked out as they are asked for."""

    def __init__(
        self, comparer: Comparer, tx: Transaction, model: str, query: Vector, size: int, mean: float | None
    ) -> None:
        self._search = partial(comparer.search, tx, model, query)
        self._cosines = partial(comparer.cosines, tx, model, query)
        self._known: dict[int, float] = {}
        self.size, self.mean = size, mean if mean is not None and abs(mean) < _GREATEST_COSINE else None

    def best(self, count: int, among: Collection[int] | None = None) -> dict[int, float]:
        self._known |= (found := _sound(self._search, count, among))
        return found

    def of(self, keys: Collection[int]) -> dict[int, float]:
        if unknown := [key for key in keys if key not in self._known]:
            self._known |= _sound(self._cosines, unknown)
        return {key: self._known[key] for key in keys if key in self._known}


def _sound(ask: Callable[..., dict[int, float]], *arguments: object) -> dict[int, float]:
    """Whatever is wrong with the vectors or their index, words can still answer."""
    try:
        cosines = ask(*arguments)
    except MemexError:
        raise
    except Exception as error:
        log.warning("the vector index failed (%s); run: memex doctor --repair", type(error).__name__)
        return {}
    sound = {key: cosine for key, cosine in cosines.items() if abs(cosine) < _GREATEST_COSINE}
    if len(sound) < len(cosines):
        log.warning("some vectors are damaged; run: memex doctor --repair")
    return sound
