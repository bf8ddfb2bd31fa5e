"""Checks that derived data still agrees with what it was derived from."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from memex.domain.errors import InvalidInputError
from memex.storage import passages, properties
from memex.storage.database import Transaction

if TYPE_CHECKING:
    from memex.storage.indexes.comparing import Comparer
    from memex.storage.vector_index import Vector

_VECTORS_PER_READ = 4096
# Far more than storing a vector in half precision can move its length or a cosine.
_ROUNDING = 0.01


def _dangling(column: str, table: str, key: str = "id") -> str:
    """Return SQL for whether a column points to a row that is missing.

    NOT IN would say the same, but PostgreSQL compares every pair once the table outgrows its memory.
    """
    return f"({column} IS NOT NULL AND NOT EXISTS (SELECT 1 FROM {table} t WHERE t.{key} = {column}))"


def totals_are_right(tx: Transaction) -> bool:
    return passages.totals(tx) == _count_passages_and_words(tx)


def correct_totals(tx: Transaction) -> None:
    for name, kept, counted in zip(
        ("passages", "words"), passages.totals(tx), _count_passages_and_words(tx), strict=True
    ):
        properties.advance(tx, name, counted - kept)


def bad_vectors(tx: Transaction, model: str) -> list[int]:
    """Return the keys of the vectors whose passage is gone, or whose width is not the usual one."""
    return tx.column(
        f"SELECT key FROM vectors WHERE vector IS NOT NULL AND ({_dangling('vectors.key', 'passages', 'key')}"
        " OR (model = :model AND length(vector) <> (SELECT length(vector) FROM vectors"
        " WHERE model = :model AND vector IS NOT NULL GROUP BY 1 ORDER BY count(*) DESC LIMIT 1)))",
        model=model,
    )


def garbled_vectors(tx: Transaction, model: str) -> list[int]:
    """Return the keys of the vectors whose length is not one."""
    import numpy as np

    with np.errstate(invalid="ignore"):
        return [
            key
            for keys, rows in _vector_batches(tx, model)
            for key, length in zip(keys, np.linalg.norm(rows, axis=1), strict=True)
            if not abs(length - 1) < _ROUNDING
        ]


def index_agrees(tx: Transaction, model: str, index: "Comparer") -> bool:
    """Return whether the index can be searched, and gives the right cosine for each stored vector."""
    try:
        for keys, rows in _vector_batches(tx, model):
            given = index.cosines(tx, model, rows[0], keys)
            differences = (given[key] - cosine for key, cosine in zip(keys, rows @ rows[0], strict=True))
            if not all(abs(difference) < _ROUNDING for difference in differences):
                return False
            if not index.search(tx, model, rows[0], 1, None):
                return False
    except InvalidInputError:
        raise
    except Exception:  # Each library has its own ways of saying that its files are damaged.
        return False
    return True


def drop_vectors(tx: Transaction, keys: list[int]) -> None:
    """Delete vectors without logging their removal, so that their passages can be given new ones."""
    tx.run("DELETE FROM vectors WHERE key IN :keys", keys=keys)
    properties.start_vector_generation(tx)


def stray_graph_rows(tx: Transaction) -> dict[str, int]:
    """Count, by table, the graph's rows that depend on a missing row."""
    return {
        name: int(tx.value(f"SELECT count(*) FROM {name} WHERE {test}")) for name, test in _STRAYS.items()
    }


def drop_stray_graph_rows(tx: Transaction) -> None:
    for name, test in _STRAYS.items():
        tx.run(f"DELETE FROM {name} WHERE {test}")


def claims_without_their_relation(tx: Transaction) -> int:
    return int(tx.value(f"SELECT count(*) FROM claims WHERE {_dangling('claims.relation_id', 'relations')}"))


def _vector_batches(tx: Transaction, model: str) -> "Iterator[tuple[list[int], Vector]]":
    from memex.storage.vector_index import matrix_of, read_log

    position = 0
    while rows := read_log(tx, model, position, _VECTORS_PER_READ):
        position = rows[-1]["position"]
        yield matrix_of({row["key"]: row["vector"] for row in rows}, len(rows[0]["vector"]) // 2)


def _count_passages_and_words(tx: Transaction) -> tuple[int, int]:
    row = tx.rows("SELECT count(*) AS passages, COALESCE(sum(length), 0) AS words FROM passages")[0]
    return row["passages"], row["words"]


_STRAYS = {
    "mentions": f"{_dangling('mentions.key', 'passages', 'key')}"
    f" OR {_dangling('mentions.entity_id', 'entities')}",
    "claims": f"{_dangling('claims.key', 'passages', 'key')} OR {_dangling('claims.holder_id', 'entities')}"
    f" OR {_dangling('claims.value_id', 'entities')}",
    "relations": _dangling("relations.id", "claims", "relation_id"),
}
