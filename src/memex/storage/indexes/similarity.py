"""Comparing a query with a knowledge base's vectors, through the index that the settings choose."""

import logging
import threading
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

import numpy as np

from memex.domain import plugins
from memex.domain.errors import InvalidInputError, MemexError
from memex.domain.plugins import Registry
from memex.domain.settings import Settings
from memex.storage import properties
from memex.storage.database import Transaction
from memex.storage.indexes.built_in import BuiltInIndex
from memex.storage.search import vector_index, vectors
from memex.storage.search.vector_index import Vector, VectorIndex, from_bytes, matrix_of, top_cosines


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
        return top_cosines(np.array(keys, np.int64), rows @ query, count)

    def get(self, tx: Transaction, keys: Collection[int]) -> tuple[list[int], Vector]:
        return matrix_of(vectors.of(tx, self.model, list(keys)), self.width)

    def count(self) -> int:
        return len(self._keys)


_EXTRA_MODULES = {"sqlite-vec": "sqlite_vec", "chroma": "chromadb"}

log = logging.getLogger(__name__)


def open_index(settings: Settings, folder: Path | None, model: str, width: int) -> VectorIndex:
    """Open the index for one model. Pass no `folder` if nothing may be written to disk."""
    if settings.uses_pgvector:
        from memex.storage.indexes.pgvector import PgvectorIndex

        return PgvectorIndex(model, width, settings.hnsw_ef_search)
    name = settings.vector_index
    if name.startswith(plugins.PREFIX):
        return CustomIndex(model, width, name.removeprefix(plugins.PREFIX))
    if name not in _EXTRA_MODULES or folder is None:
        return BuiltInIndex(model, width)
    if not find_spec(_EXTRA_MODULES[name]):
        raise InvalidInputError(
            f"the vector_index setting needs the {name} extra; run: pip install 'memex-memory[{name}]'"
        )
    if name == "sqlite-vec":
        from memex.storage.indexes.sqlite_vec import SqliteVecIndex

        return SqliteVecIndex(model, width, folder / name, {})
    from memex.storage.indexes.chroma import ChromaIndex

    hnsw = {
        "max_neighbors": settings.hnsw_m,
        "ef_construction": settings.hnsw_ef_construction,
        "ef_search": settings.hnsw_ef_search,
    }
    try:
        return ChromaIndex(model, width, folder / name, hnsw)
    except TimeoutError:
        log.info("another process has the Chroma index open, so this one uses the built-in index")
        return BuiltInIndex(model, width)


class ScopeScan(BuiltInIndex):
    """A scope's own vectors, read for one transaction and compared exactly."""

    def __init__(self, tx: Transaction, model: str, width: int) -> None:
        super().__init__(model, width)
        self.totals = vector_index.Totals(model, bytes(8 * width))
        keys, rows = matrix_of(vectors.all_of(tx, model), width)
        if keys:
            self.add(keys, rows)
            self.totals.include(rows, 1)


OpenIndex = Callable[[str, int], VectorIndex]
"""Opens an index, given a model's name and width."""

# Rounding takes a cosine only a little past one.
_MAX_COSINE = 1.01


class Comparer:
    """Holds a knowledge base's vector index, and keeps it up to date. Safe to share between threads."""

    def __init__(self, open_index: OpenIndex) -> None:
        self._open_index, self._lock = open_index, threading.Lock()
        self._index: VectorIndex | None = None
        self._built_for: tuple[str, int, int] | None = None
        self._caught_up_with: Callable[[], Transaction | None] = lambda: None
        self._scanned = weakref.WeakKeyDictionary[Transaction, ScopeScan]()

    def compare(self, tx: Transaction, model: str, query: Vector) -> "Similarities":
        """Prepare to compare one query with the stored vectors."""
        totals = self._scan(tx, model, len(query)).totals if tx.scope else vector_index.totals_of(tx, model)
        if totals and totals.width == len(query):
            return Similarities(self, tx, model, query, totals.size, float(totals.mean @ query))
        with self._lock:  # The totals are damaged, or there is no vector.
            size = self._updated_index(tx.whole, model, len(query)).count()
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
        with self._using_index(tx, model, len(query)) as index:
            return index.search(tx.whole, query, count, among)

    def cosines(self, tx: Transaction, model: str, query: Vector, keys: Collection[int]) -> dict[int, float]:
        with self._using_index(tx, model, len(query)) as index:
            held, rows = index.get(tx.whole, keys)
        return dict(zip(held, (rows @ query).tolist(), strict=True))

    def close(self) -> None:
        with self._lock:
            self._close_index()

    @contextmanager
    def _using_index(self, tx: Transaction, model: str, width: int) -> Iterator[VectorIndex]:
        if tx.scope:
            yield self._scan(tx, model, width)
        else:
            with self._lock:
                yield self._updated_index(tx.whole, model, width)

    def _scan(self, tx: Transaction, model: str, width: int) -> "ScopeScan":
        if not (scan := self._scanned.get(tx)) or scan.model != model:
            scan = self._scanned[tx] = ScopeScan(tx, model, width)
        return scan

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
        self._stored = partial(vectors.of, tx, model)
        self._known: dict[int, float] = {}
        self.query, self.size = query, size
        self.mean = mean if mean is not None and abs(mean) < _MAX_COSINE else None

    def best(self, count: int, among: Collection[int] | None = None) -> dict[int, float]:
        found = _valid_cosines(self._search, count, among)
        self._known |= found
        return found

    def of(self, keys: Collection[int]) -> dict[int, float]:
        if unknown := [key for key in keys if key not in self._known]:
            self._known |= _valid_cosines(self._cosines, unknown)
        return {key: self._known[key] for key in keys if key in self._known}

    def vectors_of(self, keys: Sequence[int]) -> tuple[list[int], Vector]:
        """Return those of these passages that have a vector, and a matrix with a row for each."""
        return matrix_of(self._stored(keys), len(self.query))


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
