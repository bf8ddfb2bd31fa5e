"""Stored vectors, as bytes, and what was measured of the models that made them.

Each vector is filed under its model, and only vectors of one model are compared. The table is a log: every
addition and removal takes the next position, so that an index can catch up. Measurements are stored because
an embedder may be costly to call.
"""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from memex.storage import properties
from memex.storage.database import Row, Transaction

# The tables that are computed from the log.
DERIVED = ("vector_totals", "vector_signs")


class Models(NamedTuple):
    """The embedding models in use.

    `previous` keeps answering searches while the passages are embedded again with `current`.
    """

    current: str
    previous: str | None

    @property
    def answering(self) -> str:
        return self.previous or self.current


def models(tx: Transaction) -> Models:
    values = properties.get_all(tx)
    return Models(values["model"], values.get("previous_model"))


def last_model(tx: Transaction) -> str | None:
    """Return the model of the newest vector."""
    model: str | None = tx.value("SELECT model FROM vectors ORDER BY position DESC LIMIT 1")
    return model


def set_models(tx: Transaction, chosen: Models) -> None:
    """Set the models in use, and delete the vectors of every other."""
    properties.put(tx, model=chosen.current, previous_model=chosen.previous)
    kept = [name for name in chosen if name]
    if sum(
        tx.run(f"DELETE FROM {table} WHERE NOT model IN :kept", kept=kept) for table in ("vectors", *DERIVED)
    ):
        properties.start_vector_generation(tx)


def last_position(tx: Transaction) -> int:
    return properties.counter(tx, "vector_positions")


def add(tx: Transaction, model: str, by_key: Mapping[int, bytes]) -> int:
    """Store vectors, and return how many. Passages that are gone, or have a vector already, are skipped."""
    if new := {key: by_key[key] for key in lacking(tx, model, list(by_key))}:
        from memex.storage.search import vector_index

        _append(tx.whole, [{"model": model, "key": key, "vector": vector} for key, vector in new.items()])
        vector_index.encode_added(tx.whole, model, new, last_position(tx))
    return len(new)


def remove(tx: Transaction, keys: Sequence[int]) -> None:
    """Delete these passages' vectors, and log their removal."""
    sql = (
        "DELETE FROM vectors WHERE key IN :keys AND vector IS NOT NULL RETURNING position, model, key, vector"
    )
    if deleted := tx.rows(sql, keys=keys):
        from memex.storage.search import vector_index

        _append(tx, [row | {"vector": None} for row in deleted])
        vector_index.drop_removed(tx, deleted)


def reusable(tx: Transaction, model: str, keys: Sequence[int]) -> dict[int, bytes]:
    """Return, for each of these passages, the vector of another with the same text and heading."""
    rows = tx.rows(
        "SELECT p.key, (SELECT v.vector FROM passages twin"
        " JOIN vectors v ON v.key = twin.key AND v.model || '' = :model"
        " WHERE twin.embedded_hash = p.embedded_hash LIMIT 1) AS vector FROM passages p WHERE p.key IN :keys",
        model=model,
        keys=keys,
    )
    return {row["key"]: row["vector"] for row in rows if row["vector"]}


def of(tx: Transaction, model: str, keys: Sequence[int]) -> dict[int, bytes]:
    """Return the stored vector of each of these passages that has one."""
    sql = "SELECT key, vector FROM vectors WHERE key IN :keys AND model || '' = :model AND vector IS NOT NULL"
    return dict(tx.tuples(sql, model=model, keys=keys))


def all_of(tx: Transaction, model: str) -> dict[int, bytes]:
    """Return every vector of a model. Only a scope's are few enough."""
    sql = "SELECT key, vector FROM vectors WHERE model = :model AND vector IS NOT NULL"
    return dict(sorted(tx.tuples(sql, model=model)))


def lacking(tx: Transaction, model: str, keys: Sequence[int] | None = None) -> list[int]:
    """Return the passages without a vector of this model, among `keys` or among all."""
    among = "" if keys is None else "p.key IN :keys AND "
    return tx.column(
        f"SELECT p.key FROM passages p WHERE {among}p.embedded_hash || '' <> ''"
        " AND NOT EXISTS (SELECT 1 FROM vectors v WHERE v.key = p.key AND v.model = :model) ORDER BY p.key",
        model=model,
        keys=keys,
    )


def count_lacking(tx: Transaction, model: str) -> int:
    """Count the passages without a vector.

    It uses the running totals, since every search asks while a job is waiting.
    """
    if tx.scope:
        return len(lacking(tx, model))
    held = tx.value("SELECT size FROM vector_totals WHERE model = :model", model=model) or 0
    exempt = tx.value("SELECT count(*) FROM passages WHERE embedded_hash = ''")
    return max(0, properties.counter(tx, "passages") - int(held) - int(exempt))


def exist(tx: Transaction, model: str) -> bool:
    if tx.scope:  # With a limit, PostgreSQL would look through all vectors for one of the scope's.
        return bool(tx.value("SELECT count(*) FROM vectors WHERE model = :model", model=model))
    return bool(
        tx.value("SELECT 1 FROM vectors WHERE model = :model AND vector IS NOT NULL LIMIT 1", model=model)
    )


def _append(tx: Transaction, rows: list[Row]) -> None:
    positions = properties.take_numbers(tx, "vector_positions", len(rows))
    tx.insert("vectors", [row | {"position": n} for n, row in zip(positions, rows, strict=True)])


_BYTES_PER_DIMENSION = 2


class Measurement(NamedTuple):
    width: int
    floor: float
    unrelated: float
    is_english_only: bool = False


def get_measurement(tx: Transaction, model: str) -> Measurement | None:
    stored = properties.get_all(tx).get(f"measurement {model}")
    return Measurement(*json.loads(stored)) if stored else None


def put_measurement(tx: Transaction, model: str, measurement: Measurement) -> None:
    """Store a measurement. Vectors of another width came from another model of this name, and are deleted."""
    if stored_width(tx, model) not in (None, measurement.width):
        for table in ("vectors", *DERIVED):
            tx.run(f"DELETE FROM {table} WHERE model = :model", model=model)
        properties.start_vector_generation(tx)
    properties.put(tx, **{f"measurement {model}": json.dumps(measurement)})


def stored_width(tx: Transaction, model: str) -> int | None:
    size = tx.value(
        "SELECT length(vector) FROM vectors WHERE model = :model AND vector IS NOT NULL LIMIT 1", model=model
    )
    return size // _BYTES_PER_DIMENSION if size else None
