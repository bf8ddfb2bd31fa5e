"""The keyword index: GIN over each passage's terms, which were made in Python."""

import math
from collections.abc import Sequence

from memex.storage import postings, properties
from memex.storage.database import Condition, Row, Transaction
from memex.storage.postgres.dialect import Array

_TERMS = "string_to_array(terms, ' ')"
# With this in the index, a query for the newest passages skips the entries of older ones.
_KEY_BUCKET = "ARRAY[key / 1024]"
_AFTER_KEY = (
    f"{_KEY_BUCKET} && ARRAY(SELECT generate_series(:after / 1024, max(key) / 1024) FROM passages)"
    " AND key + 0 > :after"
)
# Every search reads the whole list of pending entries, so it is kept short.
INDEX = (
    f"CREATE INDEX passage_index ON passages USING gin ({_TERMS}, ({_KEY_BUCKET}))"
    " WITH (gin_pending_list_limit = 64)"
)
# With the constants of SQLite's bm25(), so that both propose the same passages.
_BM25 = (
    "(SELECT sum(weight * held / (held + 0.3 + 0.9 * e.length / :mean_length)) FROM"
    " (SELECT weight, cardinality(string_to_array(' ' || e.terms || ' ', spaced)) - 1 AS held"
    " FROM unnest(:spaced::text[], :weights::float8[]) AS t (spaced, weight) OFFSET 0) AS counted)"
)


def count(tx: Transaction, term: str, after: int) -> int:
    holds = _contains(term, "term") & _later_than(after)
    return int(tx.value(f"SELECT count(*) FROM passages e WHERE {holds.sql}", **holds.parameters))


def passages_with(tx: Transaction, terms: Sequence[str], after: int) -> list[Row]:
    holds = Condition(f"{_TERMS} && :terms", {"terms": Array.of(terms)}) & _later_than(after)
    return tx.rows(f"SELECT key, length, terms FROM passages WHERE {holds.sql}", **holds.parameters)


def candidates(
    tx: Transaction, terms: Sequence[str | tuple[str, ...]], where: Condition, limit: int
) -> list[Row]:
    tests = [_contains(term, f"term{n}") for n, term in enumerate(terms)]
    parts = list(dict.fromkeys(part for term in terms for part in _parts(term)))
    passages, words = (max(properties.counter(tx, name), 1) for name in ("passages", "words"))
    counts = map(postings.counter(tx), parts) if len(parts) > 1 else [0]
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
