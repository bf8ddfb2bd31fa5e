"""An index in Chroma, which walks an HNSW graph. Only one process at a time may have its files open."""

from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import chromadb
import numpy as np
from chromadb.config import Settings
from filelock import FileLock

from memex.storage.database import Transaction
from memex.storage.indexes.on_disk import OnDiskIndex
from memex.storage.search.vector_index import Vector, top_cosines

# Chroma binds each id of a call as a variable of one SQL statement.
_MAX_IDS_PER_CALL = 4096


class ChromaIndex(OnDiskIndex):
    _client: Any = None

    def __init__(self, model: str, width: int, folder: Path, options: dict[str, int]) -> None:
        """Lock the index. Raise `TimeoutError` if another process has it."""
        super().__init__(model, width, folder, options)
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._file_lock = FileLock(folder.with_suffix(".lock"), thread_local=False)
        self._file_lock.acquire(timeout=0)

    def open(self, build: Path) -> None:
        self._close_client()
        # `_env_file` keeps a stranger's .env from redirecting the client.
        settings = Settings(anonymized_telemetry=False, _env_file=None)  # type: ignore[call-arg,unused-ignore]
        self._client = chromadb.PersistentClient(build, settings)
        self._collection: Any = self._client.get_or_create_collection(
            "vectors", configuration={"hnsw": {"space": "ip", **self.options}}, embedding_function=None
        )

    def add(self, keys: Sequence[int], rows: Vector) -> None:
        self._collection.upsert(list(map(str, keys)), rows)

    def delete(self, keys: Sequence[int]) -> None:
        self._collection.delete(list(map(str, keys)))

    def search(
        self, tx: Transaction, query: Vector, count: int, among: Collection[int] | None
    ) -> dict[int, float]:
        if among is None and count <= _MAX_IDS_PER_CALL:
            found = self._collection.query(query[None], n_results=count, include=["distances"])
            keys, cosines = list(map(int, found["ids"][0])), 1 - np.array(found["distances"][0], np.float32)
        else:  # Compare exactly: a graph search that is limited to a few nodes misses most of them.
            keys, rows = self.get(tx, self._all_keys() if among is None else among)
            cosines = rows @ query
        return top_cosines(np.array(keys, np.int64), cosines, count)

    def get(self, tx: Transaction, keys: Collection[int]) -> tuple[list[int], Vector]:
        ids, held, rows = map(str, keys), list[int](), [np.empty((0, self.width), np.float32)]
        while batch := list(islice(ids, _MAX_IDS_PER_CALL)):
            found = self._collection.get(batch, include=["embeddings"])
            held += map(int, found["ids"])
            rows.append(np.asarray(found["embeddings"], np.float32).reshape(-1, self.width))
        return held, np.concatenate(rows)

    def count(self) -> int:
        return int(self._collection.count())

    def close(self) -> None:
        self._close_client()
        self._file_lock.release()

    def _all_keys(self) -> list[int]:
        starts = range(0, self.count(), _MAX_IDS_PER_CALL)
        pages = (self._collection.get(limit=_MAX_IDS_PER_CALL, offset=start, include=[]) for start in starts)
        return [int(key) for page in pages for key in page["ids"]]

    def _close_client(self) -> None:
        if self._client:
            self._client.close()
            self._client = None
