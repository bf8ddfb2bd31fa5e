"""An index in sqlite-vec, which scans every vector exactly, from its own file."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path

import apsw
import numpy as np
import sqlite_vec

from memex.storage.database import Transaction
from memex.storage.indexes.on_disk import OnDiskIndex
from memex.storage.search.vector_index import Vector, top_cosines

_MAX_NEIGHBOURS = 4096
_BUSY_MILLISECONDS = 60_000
_AMONG = "rowid IN (SELECT value FROM json_each(?))"


class SqliteVecIndex(OnDiskIndex):
    _connection: apsw.Connection | None = None

    def open(self, build: Path) -> None:
        self.close()
        self._connection = connection = apsw.Connection(str(build / "vectors.db"))
        connection.set_busy_timeout(_BUSY_MILLISECONDS)
        connection.enable_load_extension(True)
        connection.load_extension(sqlite_vec.loadable_path())
        connection.enable_load_extension(False)
        connection.pragma("journal_mode", "wal")
        connection.execute(
            f"CREATE VIRTUAL TABLE IF NOT EXISTS vectors USING vec0(vector float[{self.width}])"
        )

    def add(self, keys: Sequence[int], rows: Vector) -> None:
        with self._db:
            self.delete(keys)
            self._db.executemany(
                "INSERT INTO vectors (rowid, vector) VALUES (?, ?)", zip(keys, map(bytes, rows), strict=True)
            )

    def delete(self, keys: Sequence[int]) -> None:
        with self._db:
            self._db.executemany("DELETE FROM vectors WHERE rowid = ?", [(key,) for key in keys])

    def search(
        self, tx: Transaction, query: Vector, count: int, among: Collection[int] | None
    ) -> dict[int, float]:
        if among is not None and len(among) <= count:
            nearest = list(among)
        else:
            test, listed = ("1", ()) if among is None else (_AMONG, (json.dumps(list(among)),))
            order = "ORDER BY vec_distance_l2(vector, ?) LIMIT ?"
            ending = "AND vector MATCH ? AND k = ?" if count <= _MAX_NEIGHBOURS else order
            sql = f"SELECT rowid FROM vectors WHERE {test} {ending}"
            nearest = [key for (key,) in self._db.execute(sql, (*listed, query.tobytes(), count))]
        keys, rows = self.get(tx, nearest)
        return top_cosines(np.array(keys, np.int64), rows @ query, count)

    def get(self, tx: Transaction, keys: Collection[int]) -> tuple[list[int], Vector]:
        sql = "SELECT rowid, vector FROM vectors WHERE rowid = ?"
        found = dict(self._db.executemany(sql, [(key,) for key in keys]))
        return list(found), np.frombuffer(b"".join(found.values()), np.float32).reshape(-1, self.width)

    def count(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM vectors").get)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    @property
    def _db(self) -> apsw.Connection:
        assert self._connection, "catch_up comes first"
        return self._connection
