"""The search indexes in PostgreSQL: GIN for keywords, and pgvector's HNSW for vectors.

GIN indexes each passage's terms, which were made in Python. HNSW indexes a copy of the answering model's
vectors. Linking a vector takes milliseconds, so a job does it, outside the write lock and in the order of the
log. A copy is deleted with its original, so the table never holds a vector that has gone, or two models'.
"""

import math
import struct
from collections import Counter
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from memex.domain.names import digest
from memex.storage import properties
from memex.storage.database import Condition, Database, Row, Transaction
from memex.storage.postgres.client import Array, Packed, Server
from memex.storage.search import postings, vectors

if TYPE_CHECKING:
    from memex.storage.search.vector_index import Vector

_TERMS = "string_to_array(terms, ' ')"
# With this in the index, a query for the newest passages skips the entries of older ones.
_KEY_BUCKET = "ARRAY[key / 1024]"
_AFTER_KEY = (
    f"{_KEY_BUCKET} && ARRAY(SELECT generate_series(:after / 1024, max(key) / 1024) FROM passages)"
    " AND key + 0 > :after"
)
# Every search reads the whole list of pending entries, so it is kept short.
KEYWORD_INDEX = (
    f"CREATE INDEX passage_index ON passages USING gin ({_TERMS}, ({_KEY_BUCKET}))"
    " WITH (gin_pending_list_limit = 64)"
)
# With the constants of SQLite's bm25(), so that both propose the same passages.
_BM25 = (
    "(SELECT sum(weight * held / (held + 0.3 + 0.9 * e.length / :mean_length)) FROM"
    " (SELECT weight, cardinality(string_to_array(' ' || e.terms || ' ', spaced)) - 1 AS held"
    " FROM unnest(:spaced::text[], :weights::float8[]) AS t (spaced, weight) OFFSET 0) AS counted)"
)


def count_passages_with(tx: Transaction, term: str | tuple[str, ...], after: int) -> int:
    holds = _contains(term, "term") & _later_than(after)
    return int(tx.value(f"SELECT count(*) FROM passages e WHERE {holds.sql}", **holds.parameters))


def passages_with(tx: Transaction, terms: Sequence[str], after: int) -> list[Row]:
    holds = Condition(f"{_TERMS} && :terms", {"terms": Array.of(terms)}) & _later_than(after)
    return tx.rows(f"SELECT key, length, terms FROM passages WHERE {holds.sql}", **holds.parameters)


def keyword_candidates(
    tx: Transaction, terms: Sequence[str | tuple[str, ...]], where: Condition, limit: int
) -> list[Row]:
    tests = [_contains(term, f"term{n}") for n, term in enumerate(terms)]
    parts = list(dict.fromkeys(part for term in terms for part in _parts(term)))
    passages, words = (max(properties.counter(tx, name), 1) for name in ("passages", "words"))
    counts = map(postings.term_counter(tx), parts) if len(parts) > 1 else [0]
    return tx.rows(
        f"SELECT e.key, e.owner_id FROM entries e WHERE ({' OR '.join(test.sql for test in tests)})"
        f" AND {where.sql} ORDER BY {_BM25} DESC, e.key DESC LIMIT :limit",
        spaced=Array.of([f" {part} " for part in parts]),
        weights=Array.of([math.log(max((passages - n + 0.5) / (n + 0.5), 1 + 1e-6)) for n in counts]),
        mean_length=words / passages,
        limit=limit,
        **{name: value for test in tests for name, value in test.parameters.items()},
        **where.parameters,
    )


def _contains(term: str | tuple[str, ...], name: str) -> Condition:
    """Match passages with a term.

    The index finds those with all of its words, and a phrase is then looked for in their terms.
    """
    phrases = {f"{name}_{n}": f" {phrase} " for n, phrase in enumerate(_parts(term)) if " " in phrase}
    tests = [f"strpos(' ' || e.terms || ' ', :{phrase}) > 0" for phrase in phrases]
    return Condition(
        "(" + " AND ".join([f"{_TERMS} @> :{name}", *tests]) + ")",
        {name: Array.of(" ".join(_parts(term)).split(" ")), **phrases},
    )


def _later_than(key: int) -> Condition:
    return Condition(_AFTER_KEY, {"after": key}) if key else Condition("true", {})


def _parts(term: str | tuple[str, ...]) -> tuple[str, ...]:
    return (term,) if isinstance(term, str) else term


HNSW_TABLE = (
    "CREATE TABLE linked_vectors (position BIGINT PRIMARY KEY REFERENCES vectors ON DELETE CASCADE,"
    " key BIGINT NOT NULL UNIQUE, embedding {pgvector}.halfvec NOT NULL)"
)
# With fewer vectors, a scan in memory is quicker than HNSW, and exact.
MIN_VECTORS = 2048
# Fewer new vectors than this wait for more, and are scanned in memory.
MIN_BATCH = 256

_MAX_WIDTH = 4000  # pgvector's limit.
_COPIED_PER_STEP = 128
# Following a link costs about as much as comparing this many listed vectors.
_COST_OF_A_LINK = 8
# With fewer results, a search that is stuck among copies of one vector would go unnoticed.
_MIN_RESULTS = 32
_INDEX_PREFIX = "hnsw_"
_LOCK = f"{int.from_bytes(b'HNSW')}, hashtext($1)"


class HnswState(NamedTuple):
    """How far one model's vectors are indexed.

    `linked_up_to` is a position in the log, or 0 without an index to use.
    """

    size: int
    width: int
    linked_up_to: int
    unlinked: int


def hnsw_state(tx: Transaction, model: str, max_unlinked: int) -> HnswState:
    """Return the state of a model's index, counting no more than `max_unlinked` vectors that wait."""
    row = tx.row(
        "SELECT size, length(total) / 8 AS width, linked_up_to, (SELECT count(*) FROM (SELECT 1 FROM vectors"
        " WHERE model = :model AND position > linked_up_to ORDER BY position LIMIT :max_unlinked) AS later)"
        " AS unlinked FROM vector_totals, (SELECT CASE WHEN EXISTS (SELECT 1 FROM pg_index WHERE indisvalid"
        " AND indexrelid = to_regclass(:index)) THEN (SELECT COALESCE(max(position), 0) FROM linked_vectors)"
        " ELSE 0 END AS linked_up_to OFFSET 0) AS linked WHERE model = :model AND size >= :min_vectors",
        model=model,
        index=_index_name(model),
        max_unlinked=max_unlinked,
        min_vectors=MIN_VECTORS,
    )
    return HnswState(**row) if row else HnswState(0, 0, 0, 0)


def hnsw_lags(tx: Transaction) -> bool:
    """Return whether enough vectors wait for linking to be worth a job."""
    found = hnsw_state(tx, vectors.models(tx).answering, MIN_BATCH)
    return found.unlinked >= MIN_BATCH and found.width <= _MAX_WIDTH


def extend_hnsw(db: Database, server: Server, schema: str, links: int, candidates: int) -> None:
    """Link new vectors into the index, or build it. No step makes a search or a store wait."""
    with server.pool.connection() as connection:
        if not connection.execute(f"SELECT pg_try_advisory_lock({_LOCK})", [schema]).fetchall()[0][0]:
            return
        try:
            with db.read() as tx:
                model = vectors.models(tx).answering
                width = hnsw_state(tx, model, 0).width
                useless = tx.column(
                    "SELECT relname FROM pg_index JOIN pg_class ON oid = indexrelid"
                    " WHERE indrelid = 'linked_vectors'::regclass"
                    f" AND starts_with(relname, '{_INDEX_PREFIX}') AND NOT (indisvalid AND relname = :name)",
                    name=_index_name(model),
                )
            for name in useless:
                connection.execute(f"DROP INDEX CONCURRENTLY {schema}.{name}", prepare=False)
            if 0 < width <= _MAX_WIDTH:
                _copy_new_vectors(db, model, width)
                connection.execute(
                    f"CREATE INDEX CONCURRENTLY IF NOT EXISTS {_index_name(model)} ON {schema}.linked_vectors"
                    f" USING hnsw ({_embedding(server.pgvector, width)} {server.pgvector}.halfvec_ip_ops)"
                    f" WITH (m = {links}, ef_construction = {max(candidates, 2 * links)})",
                    prepare=False,
                )
        finally:
            connection.close()  # That frees the lock, and the memory of the build.


def hnsw_nearest(
    tx: Transaction,
    pgvector: str,
    query: "Vector",
    count: int,
    among: Collection[int] | None,
    size: int,
    candidates: int,
) -> dict[int, float]:
    """Return the cosines of at least the `count` nearest keys.

    It compares every vector in question if the graph gives too few, or mostly copies of one vector: those
    link only to each other, and so trap a search.
    """
    count = max(count, _MIN_RESULTS)
    distance = f"{_embedding(pgvector, len(query))} OPERATOR({pgvector}.<#>) :query::{pgvector}.halfvec"
    values = {"query": _packed(query), "among": Array.of(among or ()), "count": count}

    def first(order: str, key: str) -> dict[int, float]:
        test = "" if among is None else f" WHERE {key} = ANY(:among)"
        sql = f"SELECT key, {distance} AS distance FROM linked_vectors{test} ORDER BY {order} LIMIT :count"
        return {row["key"]: -row["distance"] for row in tx.rows(sql, **values)}

    if among is None or len(among) ** 2 > _COST_OF_A_LINK * count * size:
        tx.run(
            "SELECT set_config('hnsw.ef_search', :candidates, true),"
            " set_config('hnsw.iterative_scan', 'relaxed_order', true)",
            candidates=str(candidates),
        )
        found = first("distance", "key + 0")
        if len(found) == count and max(Counter(found.values()).values()) <= count // 2:
            return found
    return first(f"({distance}) + 0, key DESC", "key")  # Adding 0 keeps the planner off an index.


def _copy_new_vectors(db: Database, model: str, width: int) -> None:
    """Copy new vectors from the log to the indexed table.

    It never waits for a row, so it cannot deadlock with a writer: the job is tried again instead.
    """
    import numpy as np

    from memex.storage.search.vector_index import matrix_of

    with db.read() as tx:
        position = tx.value("SELECT max(position) FROM linked_vectors") or 0
    while True:
        with db.claim() as tx:
            rows = tx.rows(
                "SELECT position, key, vector FROM vectors WHERE model = :model AND position > :position"
                f" AND vector IS NOT NULL ORDER BY position LIMIT {_COPIED_PER_STEP} FOR KEY SHARE NOWAIT",
                model=model,
                position=position,
            )
            if not rows:
                return
            positions, position = {row["key"]: row["position"] for row in rows}, rows[-1]["position"]
            keys, matrix = matrix_of({row["key"]: row["vector"] for row in rows}, width)
            copies = [
                {"position": positions[key], "key": key, "embedding": _packed(vector)}
                for key, vector in zip(keys, matrix, strict=True)
                if np.isfinite(vector).all()
            ]
            tx.insert("linked_vectors", copies)


def _index_name(model: str) -> str:
    return _INDEX_PREFIX + digest(model)[:16]


def _embedding(pgvector: str, width: int) -> str:
    return f"(embedding::{pgvector}.halfvec({width}))"


def _packed(vector: "Vector") -> Packed:
    return Packed(struct.pack(">HH", len(vector), 0) + vector.astype(">f2").tobytes())
