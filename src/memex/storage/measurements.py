"""Measurements of an embedder that is costly to call, stored so that no later process must repeat them."""

import json
from typing import NamedTuple

from memex.storage import properties, vectors
from memex.storage.database import Transaction

_BYTES_PER_DIMENSION = 2


class Measurement(NamedTuple):
    width: int
    floor: float
    unrelated: float


def get(tx: Transaction, model: str) -> Measurement | None:
    stored = properties.get_all(tx).get(f"measurement {model}")
    return Measurement(*json.loads(stored)) if stored else None


def put(tx: Transaction, model: str, measurement: Measurement) -> None:
    """Store a measurement. Vectors of another width came from another model of this name, and are deleted."""
    if stored_width(tx, model) not in (None, measurement.width):
        for table in ("vectors", *vectors.DERIVED):
            tx.run(f"DELETE FROM {table} WHERE model = :model", model=model)
        properties.start_vector_generation(tx)
    properties.put(tx, **{f"measurement {model}": json.dumps(measurement)})


def stored_width(tx: Transaction, model: str) -> int | None:
    size = tx.value(
        "SELECT length(vector) FROM vectors WHERE model = :model AND vector IS NOT NULL LIMIT 1", model=model
    )
    return size // _BYTES_PER_DIMENSION if size else None
