"""Comparing a query with a knowledge base's vectors, through an index that is first brought up to date."""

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
"""Opens an index, given a model's name and width."""

# Rounding takes a cosine only a little past one.
_MAX_COSINE = 1.01

log = logging.getLogger(__name__)


class Comparer:
    """Holds a knowledge base's vector index, and keeps it up to date. Safe to share between threads."""

    def __init__(self, open_index: OpenIndex) -> None:
        self._open_index, self._lock = open_index, threading.Lock()
        self._index: VectorIndex | None = None
        self._built_for: tuple[str, int, int] | None = None
        self._caught_up_with: Callable[[], Transaction | None] = lambda: None

    def compare(self, tx: Transaction, model: str, query: Vector) -> "Similarities":
        """Prepare to compare one query with the stored vectors."""
        totals = signs.totals(tx, model)
        if totals and totals.width == len(query):
            return Similarities(self, tx, model, query, totals.size, float(totals.mean @ query))
        with self._lock:  # The totals are damaged, or there is no vector.
            size = self._updated_index(tx, model, len(query)).count()
        return Similarities(self, tx, model, query, size, None)

    def nearest(
        self, tx: Transaction, model: str, keys: Sequence[int], count: int, min_cosine: float
    ) -> dict[int, dict[int, float]]:
        """Return the nearest neighbours, down to `min_cosine`, of each passage that has a vector."""
        found = {
            key: self.search(tx, model, from_bytes(stored), count, None)
            for key, stored in vectors.of(tx, model, keys).items()
        }
        return {
            key: {other: cosine for other, cosine in near.items() if cosine >= min_cosine}
            for key, near in found.items()
        }

    def search(
        self, tx: Transaction, model: str, query: Vector, count: int, among: Collection[int] | None
    ) -> dict[int, float]:
        with self._lock:
            return self._updated_index(tx, model, len(query)).search(tx, query, count, among)

    def cosines(self, tx: Transaction, model: str, query: Vector, keys: Collection[int]) -> dict[int, float]:
        with self._lock:
            held, rows = self._updated_index(tx, model, len(query)).get(tx, keys)
        return dict(zip(held, (rows @ query).tolist(), strict=True))

    def close(self) -> None:
        with self._lock:
            self._close_index()

    def _updated_index(self, tx: Transaction, model: str, width: int) -> VectorIndex:
        """Return the index as of this transaction. It is reopened when the model or generation changes."""
        if self._index and self._caught_up_with() is tx and self._index.model == model:
            return self._index
        if (
            built_for := (model, width, properties.vector_generation(tx))
        ) != self._built_for or not self._index:
            self._close_index()
            self._index, self._built_for = self._open_index(model, width), built_for
        self._index.catch_up(tx)
        self._caught_up_with = weakref.ref(tx)
        return self._index

    def _close_index(self) -> None:
        if self._index:
            self._index.close()
        self._index = None


class Similarities:
    """The cosines of one query with the passages, computed as they are asked for.

    `size` is the number of vectors, and `mean` their mean cosine if it is known.
    """

    def __init__(
        self, comparer: Comparer, tx: Transaction, model: str, query: Vector, size: int, mean: float | None
    ) -> None:
        self._search = partial(comparer.search, tx, model, query)
        self._cosines = partial(comparer.cosines, tx, model, query)
        self._known: dict[int, float] = {}
        self.size = size
        self.mean = mean if mean is not None and abs(mean) < _MAX_COSINE else None

    def best(self, count: int, among: Collection[int] | None = None) -> dict[int, float]:
        found = _valid_cosines(self._search, count, among)
        self._known |= found
        return found

    def of(self, keys: Collection[int]) -> dict[int, float]:
        if unknown := [key for key in keys if key not in self._known]:
            self._known |= _valid_cosines(self._cosines, unknown)
        return {key: self._known[key] for key in keys if key in self._known}


def _valid_cosines(ask: Callable[..., dict[int, float]], *arguments: object) -> dict[int, float]:
    """Call the index and drop impossible cosines.

    A failure is only logged, since keyword search can still answer.
    """
    try:
        cosines = ask(*arguments)
    except MemexError:
        raise
    except Exception as error:
        log.warning("the vector index failed (%s); run: memex doctor --repair", type(error).__name__)
        return {}
    valid = {key: cosine for key, cosine in cosines.items() if abs(cosine) < _MAX_COSINE}
    if len(valid) < len(cosines):
        log.warning("some vectors are damaged; run: memex doctor --repair")
    return valid
