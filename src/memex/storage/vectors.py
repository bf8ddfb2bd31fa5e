"""Stored vectors, as bytes. Each is filed under its model, and only vectors of one model ever meet."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from memex.storage import properties
from memex.storage.database import Row, Transaction

_LACKS_VECTOR = "NOT EXISTS (SELECT 1 FROM vectors v WHERE v.key = p.key AND v.model = :model)"


class Models(NamedTuple):
    """`previous` keeps answering searches while its passages are embedded again with `current`."""

    current: str
    previous: str | None

    @property
    def answering(self) -> str:
        return self.previous or self.current


def models(tx: Transaction) -> Models:
    values = properties.get_all(tx)
    return Models(values["model"], values.get("previous_model"))


def set_models(tx: Transaction, chosen: Models) -> None:
    """Also drops the vectors of every other model."""
    properties.put(tx, model=chosen.current, previous_model=chosen.previous)
    if tx.run("DELETE FROM vectors WHERE NOT model IN :kept", kept=[name for name in chosen if name]):
        properties.advance(tx, "vector_generation", 1)


def generation(tx: Transaction) -> int:
    """Changes when vectors go without an entry in the log, so that a copy in memory must start again."""
    return properties.counter(tx, "vector_generation")


def add(tx: Transaction, model: str, by_key: Mapping[int, bytes]) -> int:
    """Skips passages that have gone or have a vector already. Returns how many were stored."""
    keys = lacking(tx, model, list(by_key))
    _append(tx, [{"model": model, "key": key, "vector": by_key[key]} for key in keys])
    return len(keys)


def remove(tx: Transaction, keys: Sequence[int]) -> None:
    gone = tx.rows("DELETE FROM vectors WHERE key IN :keys RETURNING model, key", keys=keys)
    _append(tx, [row | {"vector": None} for row in gone])


def reusable(tx: Transaction, model: str, keys: Sequence[int]) -> dict[int, bytes]:
    """For each of these passages, the vector of another with the same text and heading."""
    rows = tx.rows(
        "SELECT p.key, (SELECT v.vector FROM passages twin"
        " JOIN vectors v ON v.key = twin.key AND v.model = :model"
        " WHERE twin.embedded_hash = p.embedded_hash LIMIT 1) AS vector FROM passages p WHERE p.key IN :keys",
        model=model,
        keys=keys,
    )
    return {row["key"]: row["vector"] for row in rows if row["vector"]}


def of(tx: Transaction, model: str, keys: Sequence[int]) -> dict[int, bytes]:
    sql = "SELECT key, vector FROM vectors WHERE key IN :keys AND model || '' = :model AND vector IS NOT NULL"
    return {row["key"]: row["vector"] for row in tx.rows(sql, model=model, keys=keys)}


def lacking(tx: Transaction, model: str, keys: Sequence[int] | None = None) -> list[int]:
    """Passages without a vector of this model, among `keys` or among all."""
    among = "" if keys is None else "p.key IN :keys AND "
    return tx.column(
        f"SELECT p.key FROM passages p WHERE {among}{_LACKS_VECTOR} ORDER BY p.key", model=model, keys=keys
    )


def count_lacking(tx: Transaction, model: str) -> int:
    return int(tx.value(f"SELECT count(*) FROM passages p WHERE {_LACKS_VECTOR}", model=model))


def exist(tx: Transaction, model: str) -> bool:
    return bool(
        tx.value("SELECT 1 FROM vectors WHERE model = :model AND vector IS NOT NULL LIMIT 1", model=model)
    )


def after(tx: Transaction, model: str, position: int, limit: int) -> list[Row]:
    return tx.rows(
        "SELECT position, key, vector FROM vectors WHERE model = :model AND position > :position"
        " ORDER BY position LIMIT :limit",
        model=model,
        position=position,
        limit=limit,
    )


def _append(tx: Transaction, rows: list[Row]) -> None:
    if rows:
        positions = properties.take_numbers(tx, "vector_positions", len(rows))
        tx.insert("vectors", [row | {"position": n} for n, row in zip(positions, rows, strict=True)])
