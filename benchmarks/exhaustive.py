"""What the indexes are held against: every vector scanned, and every one of FTS5's matches scored."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import apsw
import numpy as np

import memex
from memex.search.bm25 import Lexicon
from memex.search.channels import lexical
from memex.search.query import meaningful_words
from memex.storage.indexes.similarity import Comparer
from memex.storage.search.vector_index import Keys, Vector, from_bytes, top_cosines

_DEPTH = 100


class _Scores:
    def __init__(self, keys: Keys, scores: Vector) -> None:
        self._keys, self._scores = keys, scores

    def best(self, count: int, among: Collection[int] | None) -> dict[int, float]:
        rows = slice(None) if among is None else np.isin(self._keys, list(among))
        return top_cosines(self._keys[rows], self._scores[rows], count)


class Exhaustive:
    """It holds all of a knowledge base's vectors, as floats."""

    def __init__(self, data_folder: Path) -> None:
        self._db = apsw.Connection(str(data_folder / "kb/default.db"), apsw.SQLITE_OPEN_READONLY)
        self._db.execute("CREATE VIRTUAL TABLE temp.words USING fts5vocab(main, passage_index, instance)")
        rows = self._db.execute("SELECT key, vector FROM vectors WHERE vector IS NOT NULL").fetchall()
        self._keys = np.array([key for key, _ in rows])
        self._matrix = from_bytes(b"".join(vector for _, vector in rows)).reshape(len(rows), -1)
        keys, lengths = np.array(self._db.execute("SELECT key, length FROM passages").fetchall()).T
        self._lengths = np.bincount(keys, lengths)

    def plain_search(self, question: str, query: Vector) -> None:
        """An FTS5 query for any of the words but stop words, and an exact scan. Nothing is fused or read."""
        match = " OR ".join(f'"{word.term}"' for word in meaningful_words(question))
        sql = "SELECT rowid FROM passage_index WHERE passage_index MATCH ? ORDER BY rank LIMIT ?"
        self._db.execute(sql, (match, _DEPTH)).fetchall()
        np.argpartition(self._matrix @ query, -_DEPTH)

    @contextmanager
    def in_place_of_the_indexes(self) -> Iterator[None]:
        """Searches rank as ever, but neither signs nor packed postings propose their candidates."""
        scan = lru_cache(1)(lambda query: _Scores(self._keys, self._matrix @ np.frombuffer(query, "f4")))

        def search(*arguments: Any) -> dict[int, float]:
            *_, query, count, among = arguments
            return scan(query.tobytes()).best(count, among)

        with (
            patch.object(Comparer, "search", search),
            patch.object(lexical, "Matches", lambda _, lexicon, terms: self._matches(lexicon, terms)),
        ):
            yield

    def _matches(self, lexicon: Lexicon, terms: Sequence[str]) -> _Scores:
        scores = np.zeros(len(self._lengths))
        for term in terms:
            places = self._db.execute("SELECT json_group_array(doc) FROM words WHERE term = ?", (term,)).get
            keys, counts = np.unique(np.array(json.loads(places), np.int64), return_counts=True)
            scores[keys] += lexicon.weight(term) * lexicon.saturated(counts, self._lengths[keys])
        return _Scores(keys := np.flatnonzero(scores), scores[keys])


def top_ten(kb: memex.KnowledgeBase, question: str, **options: Any) -> set[str]:
    return {hit.id for hit in kb.search(question, limit=10, **options).results}
