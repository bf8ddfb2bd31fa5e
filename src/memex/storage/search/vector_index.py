"""What vector indexes are built from: the log as arrays, their interface, and each model's totals and codes.

A binary code has one bit for each dimension: the sign of the vector's offset from a centre. Codes take a
sixteenth of the room of the vectors and are stored ready to use, so a new process reads a million in a
moment. They are made for a block of the log at a time, by whichever write completes it.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray

from memex.storage import properties
from memex.storage.database import Row, Transaction

Vector = NDArray[np.float32]
Keys = NDArray[np.int64]

_STORED_TYPE = "<f2"
_LOG_PAGE = 4096
_LATER = "FROM vectors WHERE model = :model AND position > :position"
_PRESENT = f"{_LATER} AND vector IS NOT NULL"


def to_bytes(vector: Vector) -> bytes:
    return vector.astype(_STORED_TYPE).tobytes()


def from_bytes(stored: bytes) -> Vector:
    return np.frombuffer(stored, _STORED_TYPE).astype(np.float32)


def matrix_of(stored: Mapping[int, bytes], width: int) -> tuple[list[int], Vector]:
    """Return the keys, and a matrix with a row for each.

    A damaged vector is left out, for `doctor` to find.
    """
    keys = [key for key, vector in stored.items() if len(vector) == 2 * width]
    return keys, from_bytes(b"".join(stored[key] for key in keys)).reshape(len(keys), width)


def are_among(keys: Keys, among: Keys) -> NDArray[np.bool_]:
    """Like `np.isin`, and several times as fast, since keys are small numbers."""
    table = np.zeros(among.max(initial=0) + 2, np.bool_)
    table[among] = True
    return table.take(keys, mode="clip")


def top_cosines(keys: Keys, cosines: Vector, count: int) -> dict[int, float]:
    """Return the `count` keys with the highest cosines, in order. A tie goes to the later passage."""
    rows = np.arange(len(keys))
    if len(keys) > count:
        rows = np.flatnonzero(cosines >= np.partition(cosines, -count)[-count])
    rows = rows[np.lexsort((-keys[rows], -cosines[rows]))][:count]
    return dict(zip(keys[rows].tolist(), cosines[rows].tolist(), strict=True))


def read_log(
    tx: Transaction, model: str, position: int, limit: int, *, with_removed: bool = False
) -> list[Row]:
    """Return the log's entries after a position. An entry for a removal has None as its vector."""
    sql = (
        f"SELECT position, key, vector {_LATER if with_removed else _PRESENT} ORDER BY position LIMIT :limit"
    )
    return tx.rows(sql, model=model, position=position, limit=limit)


def removed_between(tx: Transaction, model: str, position: int, last: int) -> list[int]:
    """Return the keys whose vectors were removed after `position`, up to `last`."""
    sql = f"SELECT key {_LATER} AND position <= :last AND vector IS NULL"
    return tx.column(sql, model=model, position=position, last=last)


def count_logged(tx: Transaction, model: str, position: int, limit: int) -> int:
    """Count the vectors after a position in the log, up to `limit`."""
    sql = f"SELECT count(*) FROM (SELECT 1 {_PRESENT} LIMIT :limit) AS later"
    return int(tx.value(sql, model=model, position=position, limit=limit))


class VectorIndex(ABC):
    """Finds the nearest of one model's vectors, which have length one. One thread at a time calls it."""

    def __init__(self, model: str, width: int) -> None:
        self.model, self.width = model, width
        # The position in the log up to which the index is filled.
        self.position = 0

    @abstractmethod
    def add(self, keys: Sequence[int], rows: Vector) -> None: ...

    @abstractmethod
    def delete(self, keys: Sequence[int]) -> None:
        """Remove these keys, ignoring any that the index does not hold."""

    @abstractmethod
    def search(
        self, tx: Transaction, query: Vector, count: int, among: Collection[int] | None
    ) -> dict[int, float]:
        """Return the nearest keys with their cosines, best first: `count` of them if there are so many."""

    @abstractmethod
    def get(self, tx: Transaction, keys: Collection[int]) -> tuple[list[int], Vector]:
        """Return those of the keys that the index holds, and a row for each."""

    @abstractmethod
    def count(self) -> int: ...

    def catch_up(self, tx: Transaction) -> None:
        """Apply what any process has added to the log since the last call."""
        while rows := read_log(tx, self.model, self.position, _LOG_PAGE, with_removed=True):
            if deleted := [row["key"] for row in rows if not row["vector"]]:
                self.delete(deleted)
            keys, added = matrix_of({row["key"]: row["vector"] or b"" for row in rows}, self.width)
            if keys:
                self.add(keys, added)
            self.position = rows[-1]["position"]

    def close(self) -> None:  # noqa: B027
        """Release files and locks."""


BLOCK = 4096
# The centre is recomputed at these sizes, as the first block may be on one topic. Later it is too slow.
_RECENTRE_AT_BLOCKS = (1, 4, 16)
_BLOCKS_PER_READ = 16


@dataclass
class Totals:
    """The sum and count of a model's vectors, and the position in the log up to which they have codes.

    `total` is in float64, which adds stored vectors exactly, and `centre` in float32.
    """

    model: str
    total: bytes
    size: int = 0
    signed_up_to: int = 0
    centre: bytes | None = None

    @property
    def width(self) -> int:
        return len(self.total) // 8

    @property
    def mean(self) -> Vector:
        return np.asarray(np.frombuffer(self.total, "<f8") / max(self.size, 1), "<f4")

    def include(self, rows: Vector, sign: int) -> None:
        """Add vectors to the totals, or subtract them if `sign` is -1."""
        self.size += sign * len(rows)
        self.total = (np.frombuffer(self.total, "<f8") + sign * rows.sum(axis=0, dtype="<f8")).tobytes()


def code_type(width: int) -> np.dtype[np.void]:
    """Return the type of one code in a block.

    For a query q, `scale * (q - centre) @ signs + lean` estimates the cosine, apart from a constant.
    """
    return np.dtype([("key", "<i8"), ("scale", "<f4"), ("lean", "<f4"), ("bits", "<u8", (-(-width // 64),))])


def bits_of(positive: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Pack each row of booleans into 64-bit words."""
    padded = np.pad(positive, ((0, 0), (0, -positive.shape[1] % 64)))
    return np.packbits(padded, axis=1, bitorder="little").view("<u8")


def totals_of(tx: Transaction, model: str) -> Totals | None:
    """Return a model's totals, or None if it has none or they are damaged."""
    row = tx.row("SELECT * FROM vector_totals WHERE model = :model", model=model)
    return Totals(**row) if row and len(row["total"]) % 8 == 0 else None


def code_blocks_after(tx: Transaction, model: str, position: int) -> Iterator[Row]:
    """Yield `last_position` and `packed` of each block of codes after this position."""
    while rows := tx.rows(
        "SELECT last_position, packed FROM vector_signs WHERE model = :model AND last_position > :position"
        " ORDER BY last_position LIMIT :limit",
        model=model,
        position=position,
        limit=_BLOCKS_PER_READ,
    ):
        yield from rows
        position = rows[-1]["last_position"]


def encode_added(tx: Transaction, model: str, by_key: Mapping[int, bytes], last_position: int) -> None:
    """Count new vectors in, and encode any block that they complete.

    Call it once they are in the log, which then ends at `last_position`.
    """
    summary = totals_of(tx, model) or Totals(model, bytes(4 * len(next(iter(by_key.values())))))
    summary.include(matrix_of(by_key, summary.width)[1], 1)
    while last_position - summary.signed_up_to >= BLOCK and (rows := _next_block(tx, summary)):
        blocks = 1 + tx.value("SELECT count(*) FROM vector_signs WHERE model = :model", model=model)
        if blocks in _RECENTRE_AT_BLOCKS:
            _encode_all(tx, summary)
        else:
            _encode_block(tx, summary, rows)
    _store_totals(tx, summary)


def drop_removed(tx: Transaction, rows: Sequence[Row]) -> None:
    """Take vectors that have left the log out of the totals and the blocks."""
    for model in {row["model"] for row in rows}:
        if not (summary := totals_of(tx, model)):
            continue
        removed_rows = {row["position"]: row for row in rows if row["model"] == model}
        summary.include(
            matrix_of({row["key"]: row["vector"] for row in removed_rows.values()}, summary.width)[1], -1
        )
        _store_totals(tx, summary)
        done, keys = 0, [row["key"] for row in removed_rows.values()]
        for position in sorted(removed_rows):
            if done < position <= summary.signed_up_to:
                done = _remove_from_block(tx, summary, position, keys)


def codes_are_sound(tx: Transaction, model: str) -> bool:
    """Return whether the totals and codes match the stored vectors."""
    stored, counted = totals_of(tx, model), _recount(tx, model)
    if not (stored and counted):
        return not counted and not (stored and stored.size)
    if (stored.size, stored.total) != (counted.size, counted.total):
        return False
    position = 0
    for block in code_blocks_after(tx, model, 0):
        rows = read_log(tx, model, position, BLOCK)
        position = block["last_position"]
        with suppress(ValueError):  # Of a centre or a block that has lost its shape.
            stored_codes = np.frombuffer(block["packed"], code_type(stored.width))
            expected = _codes(stored, [row for row in rows if row["position"] <= position])
            # Another processor may round the two numbers differently.
            if all(np.array_equal(stored_codes[name], expected[name]) for name in ("key", "bits")) and all(
                np.allclose(stored_codes[name], expected[name], atol=1e-4) for name in ("scale", "lean")
            ):
                continue
        return False
    return position == stored.signed_up_to


def rebuild_codes(tx: Transaction, model: str) -> None:
    """Compute a model's totals and codes anew from its stored vectors."""
    for table in ("vector_totals", "vector_signs"):
        tx.run(f"DELETE FROM {table} WHERE model = :model", model=model)
    if summary := _recount(tx, model):
        _encode_all(tx, summary)
        _store_totals(tx, summary)
    properties.start_vector_generation(tx)


def _recount(tx: Transaction, model: str) -> Totals | None:
    summary, position = None, 0
    while rows := read_log(tx, model, position, BLOCK):
        summary, position = summary or Totals(model, bytes(4 * len(rows[0]["vector"]))), rows[-1]["position"]
        summary.include(_matrix(summary, rows)[1], 1)
    return summary


def _next_block(tx: Transaction, summary: Totals) -> list[Row]:
    """Return the vectors of the next block to encode, or none if it is not full yet."""
    waiting = count_logged(tx, summary.model, summary.signed_up_to, BLOCK)
    return read_log(tx, summary.model, summary.signed_up_to, BLOCK) if waiting == BLOCK else []


def _encode_all(tx: Transaction, summary: Totals) -> None:
    """Move the centre to the mean of the vectors, and encode every full block again."""
    tx.run("DELETE FROM vector_signs WHERE model = :model", model=summary.model)
    summary.centre, summary.signed_up_to = summary.mean.tobytes(), 0
    while rows := _next_block(tx, summary):
        _encode_block(tx, summary, rows)


def _encode_block(tx: Transaction, summary: Totals, rows: Sequence[Row]) -> None:
    summary.signed_up_to = rows[-1]["position"]
    block = {
        "model": summary.model,
        "last_position": summary.signed_up_to,
        "packed": _codes(summary, rows).tobytes(),
    }
    tx.insert("vector_signs", [block])


def _codes(summary: Totals, rows: Sequence[Row]) -> NDArray[np.void]:
    (keys, matrix), centre = _matrix(summary, rows), np.frombuffer(summary.centre or b"", "<f4")
    offsets, records = matrix - centre, np.empty(len(keys), code_type(summary.width))
    records["key"], records["lean"], records["bits"] = keys, offsets @ centre, bits_of(offsets > 0)
    records["scale"] = np.square(offsets).sum(axis=1) / np.maximum(np.abs(offsets).sum(axis=1), 1e-9)
    return records


def _remove_from_block(tx: Transaction, summary: Totals, position: int, keys: Sequence[int]) -> int:
    """Remove these keys from the block that holds this position, and return the block's last position."""
    block = tx.row(
        "SELECT last_position, packed FROM vector_signs WHERE model = :model AND last_position >= :position"
        " ORDER BY last_position LIMIT 1",
        model=summary.model,
        position=position,
    )
    if not block:
        return position
    kind = code_type(summary.width)
    records = np.frombuffer(block["packed"], kind, len(block["packed"]) // kind.itemsize)
    tx.run(
        "UPDATE vector_signs SET packed = :packed WHERE model = :model AND last_position = :last",
        packed=records[~np.isin(records["key"], keys)].tobytes(),
        model=summary.model,
        last=block["last_position"],
    )
    return int(block["last_position"])


def _matrix(summary: Totals, rows: Sequence[Row]) -> tuple[list[int], Vector]:
    return matrix_of({row["key"]: row["vector"] for row in rows}, summary.width)


def _store_totals(tx: Transaction, summary: Totals) -> None:
    changes = ", ".join(f"{name} = excluded.{name}" for name in asdict(summary) if name != "model")
    tx.insert("vector_totals", [asdict(summary)], f"(model) DO UPDATE SET {changes}")
