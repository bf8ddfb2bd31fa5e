"""BM25: how telling each term is in a knowledge base, and every passage's score for some terms."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

from memex.storage import postings, properties
from memex.storage.database import Row, Transaction

_K1, _B = 0.9, 0.4
_MOST_TERMS = 64


class Lexicon:
    """It lasts for one transaction."""

    def __init__(self, tx: Transaction) -> None:
        self.passages, total_words = properties.counter(tx, "passages"), properties.counter(tx, "words")
        self._mean_length = total_words / self.passages if total_words else 1.0
        self.count = cache(postings.counter(tx))

    def weight(self, term: str) -> float:
        """Inverse document frequency, never negative. An absent term weighs as much as the rarest."""
        return self.weight_at(max(self.count(term), 1))

    def weight_at(self, count: int) -> float:
        """Return the weight of a term that so many passages hold."""
        return math.log(1 + (max(self.passages, 1) - count + 0.5) / (count + 0.5))

    def weights(self, terms: Sequence[str]) -> dict[str, float]:
        return {term: self.weight(term) for term in terms}

    def rarest_present(self, terms: Sequence[str]) -> list[str]:
        return sorted(filter(self.count, dict.fromkeys(terms)), key=self.count)[:_MOST_TERMS]

    def saturated(self, count: Any, length: Any) -> Any:
        """The score of a term of weight 1 that a passage holds `count` times. It takes numbers or arrays."""
        return (_K1 + 1) * count / (count + _K1 * (1 - _B) + _K1 * _B / self._mean_length * length)


class Scorer:
    def __init__(self, lexicon: Lexicon, weights: Mapping[str, float]) -> None:
        self._saturated = cache(lexicon.saturated)
        self._terms = [(term, f" {term} ", weight) for term, weight in weights.items()]

    def by_term(self, terms: str, length: int) -> dict[str, float]:
        """The score of each term or phrase that a passage holds."""
        text = f" {terms} "
        return {
            term: weight * self._saturated(_times_in(text, spaced), length)
            for term, spaced, weight in self._terms
            if spaced in text
        }


def _times_in(text: str, spaced: str) -> int:
    """`count` alone would miss a term that follows itself, since the two share a space."""
    count = text.count(spaced)
    return len(re.findall(f"(?={re.escape(spaced)})", text)) if spaced + spaced[1:] in text else count


class Matches:
    """All passages that hold any of some terms. Of equal scores, the later passage's is the better."""

    def __init__(self, tx: Transaction, lexicon: Lexicon, terms: Sequence[str]) -> None:
        weights = lexicon.weights(terms)
        last, scorer = postings.packed_up_to(tx), Scorer(lexicon, weights)
        self._loose = [
            (sum(scorer.by_term(row["terms"], row["length"]).values()), row["key"])
            for row in tx.passages_with(terms, after=last)
        ]
        rows = postings.of_terms(tx, terms, last)
        self._packed = _Packed(rows, lexicon, weights) if rows else None

    def best(self, count: int, among: Collection[int] | None) -> list[int]:
        allowed = None if among is None else {key for _, key in self._loose}.intersection(among)
        scored = [each for each in self._loose if allowed is None or each[1] in allowed]
        scored += self._packed.best(count, among) if self._packed else []
        return [key for _, key in sorted(scored, reverse=True)[:count]]


class _Packed:
    """A small knowledge base has nothing packed, and so needs no NumPy."""

    def __init__(self, rows: Sequence[Row], lexicon: Lexicon, weights: Mapping[str, float]) -> None:
        import numpy as np

        by_block: dict[int, list[Row]] = {}
        for row in sorted(rows, key=lambda row: (row["block"], row["term"])):
            by_block.setdefault(row["block"], []).append(row)
        keys, scores = [], []
        for block, own in by_block.items():
            lists = [np.frombuffer(row["packed"], "<u4", len(row["packed"]) // 4) for row in own]
            offsets, counts, lengths = postings.unpack(np.concatenate(lists))
            saturated = lexicon.saturated(counts.astype(np.float32), lengths.astype(np.float32))
            weight = np.repeat([weights[row["term"]] for row in own], list(map(len, lists)))
            totals = np.bincount(offsets, weight * saturated)
            matched = np.flatnonzero(totals > 0)
            keys.append(matched + block * postings.BLOCK)
            scores.append(totals[matched])
        self._keys, self._scores = np.concatenate(keys), np.concatenate(scores)

    def best(self, count: int, among: Collection[int] | None) -> list[tuple[float, int]]:
        import numpy as np

        keys, scores = self._keys, self._scores
        if among is not None:
            allowed = np.isin(keys, np.fromiter(among, np.int64, len(among)))
            keys, scores = keys[allowed], scores[allowed]
        rows = np.arange(len(keys))
        if len(keys) > count:
            rows = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
            rows = rows[np.argsort(scores[rows], kind="stable")[-count:]]
        return list(zip(scores[rows].tolist(), keys[rows].tolist(), strict=True))
