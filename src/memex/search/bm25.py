"""BM25: how distinctive each term is in a knowledge base, and every passage's score for some terms."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

from memex.storage.database import Row, Transaction
from memex.storage.search import postings

_K1, _B = 0.9, 0.4
MAX_QUERY_TERMS = 64


def inverse_frequency(count: int, passages: int) -> float:
    """Return the weight of a term that `count` of the passages hold."""
    return math.log(1 + (passages - count + 0.5) / (count + 0.5))


class Lexicon:
    """The statistics of a knowledge base's terms, cached for one transaction."""

    def __init__(self, tx: Transaction) -> None:
        self.passages, total_words = postings.totals(tx)
        self._mean_length = total_words / self.passages if total_words else 1.0
        self.count = cache(postings.term_counter(tx))

    def weight(self, term: str) -> float:
        """Return the inverse document frequency, never negative. An absent term weighs as the rarest does."""
        return self.weight_at(max(self.count(term), 1))

    def weight_at(self, count: int) -> float:
        """Return the weight of a term that so many passages hold."""
        return inverse_frequency(count, max(self.passages, 1))

    def weights(self, terms: Sequence[str]) -> dict[str, float]:
        return {term: self.weight(term) for term in terms}

    def rarest_present(self, terms: Sequence[str]) -> list[str]:
        """Return the terms that some passage holds, rarest first, up to `MAX_QUERY_TERMS`."""
        return sorted(filter(self.count, dict.fromkeys(terms)), key=self.count)[:MAX_QUERY_TERMS]

    def saturated(self, count: Any, length: Any) -> Any:
        """Return the score of a term of weight 1 that occurs `count` times. It takes numbers or arrays."""
        return (_K1 + 1) * count / (count + _K1 * (1 - _B) + _K1 * _B / self._mean_length * length)


class Scorer:
    """Scores single passages for some weighted terms."""

    def __init__(self, lexicon: Lexicon, weights: Mapping[str, float]) -> None:
        self._saturated = cache(lexicon.saturated)
        self._terms = [(term, f" {term} ", f" {term} {term} ", weight) for term, weight in weights.items()]

    def by_term(self, terms: str, length: int) -> dict[str, float]:
        """Return the score of each term or phrase that a passage holds."""
        text, scores = f" {terms} ", {}
        for term, spaced, twice, weight in self._terms:
            if count := text.count(spaced):
                if twice in text:  # `count` misses a term that follows itself, since the two share a space.
                    count = len(re.findall(f"(?={re.escape(spaced)})", text))
                scores[term] = weight * self._saturated(count, length)
        return scores


class Matches:
    """The scores of all passages that hold any of some terms. Of equal scores, the later passage wins."""

    def __init__(self, tx: Transaction, lexicon: Lexicon, terms: Sequence[str]) -> None:
        weights = lexicon.weights(terms)
        last, scorer = postings.packed_up_to(tx), Scorer(lexicon, weights)
        self._unpacked = [
            (sum(scorer.by_term(row["terms"], row["length"]).values()), row["key"])
            for row in tx.passages_with(terms, after=last)
        ]
        rows = postings.of_terms(tx, terms, last)
        self._packed = _Packed(rows, lexicon, weights) if rows else None

    def best(self, count: int, among: Collection[int] | None) -> list[int]:
        """Return the keys of the best passages, among these or among all."""
        allowed = None if among is None else {key for _, key in self._unpacked}.intersection(among)
        scored = [pair for pair in self._unpacked if allowed is None or pair[1] in allowed]
        scored += self._packed.best(count, among) if self._packed else []
        return [key for _, key in sorted(scored, reverse=True)[:count]]


class _Packed:
    """Scores the packed posting lists. A small knowledge base has none, and so needs no NumPy."""

    def __init__(self, rows: Sequence[Row], lexicon: Lexicon, weights: Mapping[str, float]) -> None:
        import numpy as np

        by_block: dict[int, list[Row]] = {}
        for row in sorted(rows, key=lambda row: (row["block"], row["term"])):
            by_block.setdefault(row["block"], []).append(row)
        keys, scores = [], []
        for block, block_rows in by_block.items():
            lists = [np.frombuffer(row["packed"], "<u4", len(row["packed"]) // 4) for row in block_rows]
            offsets, counts, lengths = postings.unpack(np.concatenate(lists))
            saturated = lexicon.saturated(counts.astype(np.float32), lengths.astype(np.float32))
            weight = np.repeat([weights[row["term"]] for row in block_rows], list(map(len, lists)))
            totals = np.bincount(offsets, weight * saturated)
            matched = np.flatnonzero(totals > 0)
            keys.append(matched + block * postings.BLOCK)
            scores.append(totals[matched])
        self._keys, self._scores = np.concatenate(keys), np.concatenate(scores)

    def best(self, count: int, among: Collection[int] | None) -> list[tuple[float, int]]:
        import numpy as np

        from memex.storage.search.vector_index import are_among

        keys, scores = self._keys, self._scores
        if among is not None:
            allowed = are_among(keys, np.fromiter(among, np.int64, len(among)))
            keys, scores = keys[allowed], scores[allowed]
        rows = np.arange(len(keys))
        if len(keys) > count:
            rows = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
            rows = rows[np.argsort(scores[rows], kind="stable")[-count:]]
        return list(zip(scores[rows].tolist(), keys[rows].tolist(), strict=True))
