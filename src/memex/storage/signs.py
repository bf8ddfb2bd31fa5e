"""Each model's vectors in brief: their sum, and the signs of their distances from a centre.

Signs take a sixteenth of the room of the vectors and are stored ready to use, so a new process reads a
million in a moment. They are made for a block of the log at a time, by whichever write completes it.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray

from memex.storage import properties
from memex.storage.database import Row, Transaction
from memex.storage.vector_index import Vector, count_logged, matrix_of, read_log

BLOCK = 4096
# The first block alone may be all of one topic. Past the last of these sizes, starting again is too slow.
_CENTRED_AFRESH_AT_BLOCKS = (1, 4, 16)
_BLOCKS_A_PAGE = 16


@dataclass
class Totals:
    """`total` is in float64, which adds stored vectors exactly, and `centre` in float32."""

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

    def count_in(self, rows: Vector, sign: int) -> None:
        self.size += sign * len(rows)
        self.total = (np.frombuffer(self.total, "<f8") + sign * rows.sum(axis=0, dtype="<f8")).tobytes()


def record_type(width: int) -> np.dtype[np.void]:
    """A block is an array of these. For a query q, `scale * (q - centre) @ signs + lean` estimates the
    cosine, apart from a constant.
    """
    return np.dtype([("key", "<i8"), ("scale", "<f4"), ("lean", "<f4"), ("bits", "<u8", (-(-width // 64),))])


def bits_of(positive: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Each row in words of 64 bits."""
    padded = np.pad(positive, ((0, 0), (0, -positive.shape[1] % 64)))
    return np.packbits(padded, axis=1, bitorder="little").view("<u8")


def totals(tx: Transaction, model: str) -> Totals | None:
    row = tx.row("SELECT * FROM vector_totals WHERE model = :model", model=model)
    return Totals(**row) if row and len(row["total"]) % 8 == 0 else None


def blocks_after(tx: Transaction, model: str, position: int) -> Iterator[Row]:
    """`last_position` and `packed`."""
    while rows := tx.rows(
        "SELECT last_position, packed FROM vector_signs WHERE model = :model AND last_position > :position"
        " ORDER BY last_position LIMIT :limit",
        model=model,
        position=position,
        limit=_BLOCKS_A_PAGE,
    ):
        yield from rows
        position = rows[-1]["last_position"]


def added(tx: Transaction, model: str, by_key: Mapping[int, bytes], last_position: int) -> None:
    """After the vectors are in the log, which then ends at `last_position`."""
    own = totals(tx, model) or Totals(model, bytes(4 * len(next(iter(by_key.values())))))
    own.count_in(matrix_of(by_key, own.width)[1], 1)
    while last_position - own.signed_up_to >= BLOCK and (rows := _next_block(tx, own)):
        blocks = 1 + tx.value("SELECT count(*) FROM vector_signs WHERE model = :model", model=model)
        if blocks in _CENTRED_AFRESH_AT_BLOCKS:
            _sign_afresh(tx, own)
        else:
            _sign(tx, own, rows)
    _put(tx, own)


def removed(tx: Transaction, rows: Sequence[Row]) -> None:
    """`rows` are those that have left the log."""
    for model in {row["model"] for row in rows}:
        if not (own := totals(tx, model)):
            continue
        gone = {row["position"]: row for row in rows if row["model"] == model}
        own.count_in(matrix_of({row["key"]: row["vector"] for row in gone.values()}, own.width)[1], -1)
        _put(tx, own)
        done, keys = 0, [row["key"] for row in gone.values()]
        for position in sorted(gone):
            if done < position <= own.signed_up_to:
                done = _take_out(tx, own, position, keys)


def are_sound(tx: Transaction, model: str) -> bool:
    kept, counted = totals(tx, model), _counted(tx, model)
    if not (kept and counted):
        return not counted and not (kept and kept.size)
    if (kept.size, kept.total) != (counted.size, counted.total):
        return False
    position = 0
    for block in blocks_after(tx, model, 0):
        rows = read_log(tx, model, position, BLOCK)
        position = block["last_position"]
        with suppress(ValueError):  # Of a centre or a block that has lost its shape.
            held = np.frombuffer(block["packed"], record_type(kept.width))
            made = _records(kept, [row for row in rows if row["position"] <= position])
            # Another processor may round the two numbers differently.
            if all(np.array_equal(held[name], made[name]) for name in ("key", "bits")) and all(
                np.allclose(held[name], made[name], atol=1e-4) for name in ("scale", "lean")
            ):
                continue
        return False
    return position == kept.signed_up_to


def rebuild(tx: Transaction, model: str) -> None:
    for table in ("vector_totals", "vector_signs"):
        tx.run(f"DELETE FROM {table} WHERE model = :model", model=model)
    if own := _counted(tx, model):
        _sign_afresh(tx, own)
        _put(tx, own)
    properties.start_vector_generation(tx)


def _counted(tx: Transaction, model: str) -> Totals | None:
    own, position = None, 0
    while rows := read_log(tx, model, position, BLOCK):
        own, position = own or Totals(model, bytes(4 * len(rows[0]["vector"]))), rows[-1]["position"]
        own.count_in(_matrix(own, rows)[1], 1)
    return own


def _next_block(tx: Transaction, own: Totals) -> list[Row]:
    """Nothing until it is full."""
    waiting = count_logged(tx, own.model, own.signed_up_to, BLOCK)
    return read_log(tx, own.model, own.signed_up_to, BLOCK) if waiting == BLOCK else []


def _sign_afresh(tx: Transaction, own: Totals) -> None:
    tx.run("DELETE FROM vector_signs WHERE model = :model", model=own.model)
    own.centre, own.signed_up_to = own.mean.tobytes(), 0
    while rows := _next_block(tx, own):
        _sign(tx, own, rows)


def _sign(tx: Transaction, own: Totals, rows: Sequence[Row]) -> None:
    own.signed_up_to = rows[-1]["position"]
    block = {"model": own.model, "last_position": own.signed_up_to, "packed": _records(own, rows).tobytes()}
    tx.insert("vector_signs", [block])


def _records(own: Totals, rows: Sequence[Row]) -> NDArray[np.void]:
    (keys, matrix), centre = _matrix(own, rows), np.frombuffer(own.centre or b"", "<f4")
    offsets, records = matrix - centre, np.empty(len(keys), record_type(own.width))
    records["key"], records["lean"], records["bits"] = keys, offsets @ centre, bits_of(offsets > 0)
    records["scale"] = np.square(offsets).sum(axis=1) / np.maximum(np.abs(offsets).sum(axis=1), 1e-9)
    return records


def _take_out(tx: Transaction, own: Totals, position: int, keys: Sequence[int]) -> int:
    """Of the block that holds this position. Returns the block's last."""
    block = tx.row(
        "SELECT last_position, packed FROM vector_signs WHERE model = :model AND last_position >= :position"
        " ORDER BY last_position LIMIT 1",
        model=own.model,
        position=position,
    )
    if not block:
        return position
    kind = record_type(own.width)
    records = np.frombuffer(block["packed"], kind, len(block["packed"]) // kind.itemsize)
    tx.run(
        "UPDATE vector_signs SET packed = :packed WHERE model = :model AND last_position = :last",
        packed=records[~np.isin(records["key"], keys)].tobytes(),
        model=own.model,
        last=block["last_position"],
    )
    return int(block["last_position"])


def _matrix(own: Totals, rows: Sequence[Row]) -> tuple[list[int], Vector]:
    return matrix_of({row["key"]: row["vector"] for row in rows}, own.width)


def _put(tx: Transaction, own: Totals) -> None:
    changes = ", ".join(f"{name} = excluded.{name}" for name in asdict(own) if name != "model")
    tx.insert("vector_totals", [asdict(own)], f"(model) DO UPDATE SET {changes}")
