"""The keyword and exact channels. The database finds candidates; scores are computed here, alike on any."""

import math
import re
from collections.abc import Sequence
from functools import cache

from memex.search.candidates import Candidate, Match
from memex.search.query import Query, everyday_terms
from memex.storage import passages
from memex.storage.database import Condition, Transaction
from memex.text.terms import EXACT, Word
from memex.text.words import STOP_WORDS

K1, B = 0.9, 0.4
_MOST_TERMS = 64
_EVERYDAY_WEIGHT, _PLAIN_ENGLISH_WEIGHT = 0.4, 0.3
# The share of a query that a passage must hold for words alone to make it relevant.
_ENOUGH_BESIDE_MEANING = 0.6
_ENOUGH_ALONE = 0.3
# No passage holds most of a long prompt, so a query counts as at most this many words.
_LONG_QUERY = 12
_PLAIN_ENGLISH = re.compile(
    rf"{EXACT}(?:[a-z]+(?:-[a-z]+)+|[a-z]{{1,3}}/[a-z]{{1,3}}|[a-z](?:\.[a-z])+|\d+-?[a-z]+|\d\.\d)"
)


class Lexicon:
    """How telling each term is in this knowledge base."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._passages, total_words = passages.totals(tx)
        self.mean_length = total_words / self._passages if total_words else 1.0
        self._counts: dict[str, int] = {}

    def count(self, term: str) -> int:
        if term not in self._counts:
            self._counts[term] = self._tx.count_passages_with(term)
        return self._counts[term]

    def weight(self, term: str) -> float:
        """Inverse document frequency, never negative. An absent term weighs as much as the rarest."""
        count = max(self.count(term), 1)
        return math.log(1 + (max(self._passages, 1) - count + 0.5) / (count + 0.5))

    def rarest_present(self, terms: Sequence[str]) -> list[str]:
        return sorted((term for term in dict.fromkeys(terms) if self.count(term)), key=self.count)[
            :_MOST_TERMS
        ]


class _TermChannel:
    def __init__(self, tx: Transaction, lexicon: Lexicon, terms: Sequence[str]) -> None:
        self._tx, self._lexicon = tx, lexicon
        self._terms = lexicon.rarest_present(terms)

    def find(self, where: Condition, depth: int) -> dict[int, str]:
        rows = self._tx.keyword_candidates(self._terms, where, depth) if self._terms else []
        return {row["key"]: row["owner_id"] for row in rows}

    def _bm25(self, candidates: Sequence[Candidate]) -> list[tuple[Candidate, dict[str, float]]]:
        """Those that match, each with the score of every term that it holds."""
        weighted = [(term, f" {term} ", self._lexicon.weight(term)) for term in self._terms]
        scored = []
        for candidate in candidates:
            text, matched = f" {candidate.entry.terms} ", {}
            damping = K1 * (1 - B + B * candidate.entry.length / self._lexicon.mean_length)
            for term, spaced, weight in weighted:
                if count := text.count(spaced):
                    matched[term] = weight * count * (K1 + 1) / (count + damping)
            if matched:
                scored.append((candidate, matched))
        return scored


class KeywordChannel(_TermChannel):
    name = "keyword"

    def __init__(self, tx: Transaction, lexicon: Lexicon, query: Query, alone: bool) -> None:
        """`alone` says that no model is judging meaning, so fewer shared words have to do."""
        super().__init__(tx, lexicon, [term for word in query.words for term in (word.term, *_parts(word))])
        self._words, self._best = query.words, 0.0
        self._enough = _ENOUGH_ALONE if alone else _ENOUGH_BESIDE_MEANING

    def score(self, candidates: Sequence[Candidate]) -> None:
        scored = self._bm25(candidates)
        best = self._best = self._best or max((sum(matched.values()) for _, matched in scored), default=0)
        coverage = cache(self._coverage)
        for candidate, matched in scored:
            score = sum(matched.values())
            candidate.matches[self.name] = Match(score, score / best, list(matched))
            candidate.by_term = {term: part / best for term, part in matched.items()}
            candidate.evidence[self.name] = coverage(frozenset(matched)) / self._enough

    def _coverage(self, matched: frozenset[str]) -> float:
        """The share of the query's words that a passage holds, with everyday words counting for less."""
        held = total = 0.0
        for word in self._words:
            weight, parts = _EVERYDAY_WEIGHT if word.term in everyday_terms() else 1.0, _parts(word)
            total += weight
            if word.term in matched or (parts and matched.issuperset(parts)):
                held += weight
        if len(matched) == 1 and matched <= everyday_terms() and held < total:
            return min(held / total, self._enough / 2)
        return held / min(total, _LONG_QUERY)


class ExactChannel(_TermChannel):
    name = "exact"

    def __init__(self, tx: Transaction, lexicon: Lexicon, query: Query) -> None:
        super().__init__(tx, lexicon, query.exact)
        self._asked = sum(map(lexicon.weight, query.exact))

    def score(self, candidates: Sequence[Candidate]) -> None:
        for candidate, matched in self._bm25(candidates):
            held = sum(map(self._lexicon.weight, matched)) / self._asked
            if all(map(_is_plain_english, matched)):
                held *= _PLAIN_ENGLISH_WEIGHT
            else:
                candidate.evidence[self.name] = 1.0
            shown = [term.removeprefix(EXACT) for term in matched]
            candidate.matches[self.name] = Match(sum(matched.values()), held, shown)


def _is_plain_english(exact_term: str) -> bool:
    """`long-term` and `1st` are matched whole like identifiers, but sharing one proves little."""
    return bool(_PLAIN_ENGLISH.fullmatch(exact_term))


def _parts(word: Word) -> list[str]:
    return [part for part in word.parts if part not in STOP_WORDS]
