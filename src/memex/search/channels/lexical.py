"""The keyword and exact channels."""

import re
from collections.abc import Container, Sequence
from functools import cache, cached_property
from itertools import chain, zip_longest

from memex.search.bm25 import Lexicon, Matches, Scorer
from memex.search.query import Query, everyday_terms
from memex.search.ranking import Candidate, Match
from memex.search.spelling import MAX_PIECES, Overlap, Spelling
from memex.storage.database import Condition, Transaction
from memex.storage.records.passages import ScopedRanker
from memex.text.terms import EXACT, Word, pieces
from memex.text.words import STOP_WORDS

_EVERYDAY_WEIGHT, _PLAIN_WORDS_WEIGHT = 0.4, 0.3
# The share of a query that a passage must hold for words alone to make it relevant.
MIN_COVERAGE_WITH_MODEL = 0.6
MIN_COVERAGE_WITHOUT_MODEL = 0.3
_SPELLING_TRUST_WITHOUT_MODEL = 1.1
# A passage with this share of a word's pieces has the word in some form.
_MIN_SHARE_OF_PIECES = 0.6
# Two letters of Thai are a word but no piece, and must still score.
_MIN_SHARE = 0.01
# No passage holds most of a long prompt, so a query counts as at most this many words.
MAX_COUNTED_WORDS = 12
# A foreign query's rarest pieces find passages, up to so many matches. The others only score those.
MAX_FINDING_POSTINGS = 5000
_PLAIN_WORDS = re.compile(
    rf"{EXACT}(?:L+(?:-L+)+|L{{1,3}}/L{{1,3}}|L(?:\.L)+|\d+-?L+|\d\.\d)".replace("L", r"[^\W\d_]")
)


class _TermChannel:
    def __init__(
        self, tx: Transaction, scoping: ScopedRanker, lexicon: Lexicon, terms: Sequence[str]
    ) -> None:
        self._tx, self._scoping, self._lexicon = tx, scoping, lexicon
        self._terms = lexicon.rarest_present(terms)
        self._scorer = Scorer(lexicon, lexicon.weights(self._terms))

    def find(self, where: Condition, depth: int) -> dict[int, str]:
        if any(" " in term for term in self._terms):  # Only the database's index knows phrases.
            rows = self._tx.keyword_candidates(self._terms, where, depth)
            return {row["key"]: row["owner_id"] for row in rows}
        return self._scoping.best(self._matches.best, where, depth) if self._terms else {}

    @cached_property
    def _matches(self) -> Matches:
        return Matches(self._tx, self._lexicon, self._terms)

    def _bm25(self, candidates: Sequence[Candidate]) -> list[tuple[Candidate, dict[str, float]]]:
        """Return the candidates that match, each with the score of every term that it holds."""
        scored = (
            (candidate, self._scorer.by_term(candidate.entry.terms, candidate.entry.length))
            for candidate in candidates
        )
        return [(candidate, matched) for candidate, matched in scored if matched]


class KeywordChannel(_TermChannel):
    """Matches the query's words by BM25. With `alone`, no model runs, so fewer shared words suffice.

    Where neither the query nor a passage is English, it matches their spelling.
    """

    name = "keyword"

    def __init__(
        self,
        tx: Transaction,
        scoping: ScopedRanker,
        lexicon: Lexicon,
        query: Query,
        spelling: Spelling | None,
        alone: bool,
    ) -> None:
        terms = [term for word in query.words for term in (word.term, *_parts(word))]
        super().__init__(tx, scoping, lexicon, terms)
        self._words, self._best = query.words, 0.0
        self._min_coverage = MIN_COVERAGE_WITHOUT_MODEL if alone else MIN_COVERAGE_WITH_MODEL
        self._spelling, self._trust_in_spelling = spelling, _SPELLING_TRUST_WITHOUT_MODEL if alone else 1.0

    def find(self, where: Condition, depth: int) -> dict[int, str]:
        by_words = super().find(where, depth)
        if not (rarest := self._spelling and self._spelling.rarest(MAX_FINDING_POSTINGS)):
            return by_words
        by_pieces = [
            (row["key"], row["owner_id"]) for row in self._tx.keyword_candidates(rarest, where, depth)
        ]
        in_turn = chain(*zip_longest(by_pieces, by_words.items()))
        return dict(filter(None, in_turn))

    def score(self, candidates: Sequence[Candidate]) -> None:
        coverage, scored = cache(self._coverage), []
        for candidate in candidates:
            entry = candidate.entry
            matched = self._scorer.by_term(entry.terms, entry.length)
            if overlap := self._spelling and self._spelling.overlap(entry.text, entry.terms):
                matched = self._by_spelling(overlap, matched, entry.length)
            if not matched:
                continue
            scored.append((candidate, matched, sum(matched.values())))
            if overlap:
                has_every_word = len(matched) == len(self._words)
                candidate.evidence[self.name] = max(
                    overlap.evidence * self._trust_in_spelling, has_every_word
                )
            else:
                candidate.evidence[self.name] = coverage(frozenset(matched)) / self._min_coverage
        best = self._best = self._best or max((score for _, _, score in scored), default=0)
        for candidate, matched, score in scored:
            candidate.matches[self.name] = Match(score, score / best, list(matched))
            candidate.by_term = {term: part / best for term, part in matched.items()}

    def _by_spelling(self, overlap: Overlap, whole_words: Container[str], length: int) -> dict[str, float]:
        """Return a score on BM25's scale, divided among the words that the passage has in some form."""
        held = {
            term: self._weights[term]
            for term, of_word in self._word_pieces.items()
            if term in whole_words or len(of_word & overlap.pieces) >= _MIN_SHARE_OF_PIECES * len(of_word)
        }
        share = max(overlap.share, _MIN_SHARE)
        score = share * sum(self._weights.values()) * self._lexicon.saturated(1, length)
        return {term: score * weight / sum(held.values()) for term, weight in held.items()}

    @cached_property
    def _word_pieces(self) -> dict[str, set[str]]:
        return {word.term: set(pieces(word.text)) for word in self._words[:MAX_PIECES]}

    @cached_property
    def _weights(self) -> dict[str, float]:
        return self._lexicon.weights(list(self._word_pieces))

    def _coverage(self, matched: frozenset[str]) -> float:
        """Return the share of the query's words that a passage holds. Everyday words count for less."""
        held = total = 0.0
        for word in self._words:
            weight, parts = _EVERYDAY_WEIGHT if word.term in everyday_terms() else 1.0, _parts(word)
            total += weight
            if parts and "'" in word.text:  # The rest is an article or an ending.
                parts = [max(parts, key=len)]
            if word.term in matched or (parts and matched.issuperset(parts)):
                held += weight
        if len(matched) == 1 and matched <= everyday_terms() and held < total:
            return min(held / total, self._min_coverage / 2)
        return held / min(total, MAX_COUNTED_WORDS)


class ExactChannel(_TermChannel):
    """Matches the query's identifiers and quoted phrases, whole."""

    name = "exact"

    def __init__(self, tx: Transaction, scoping: ScopedRanker, lexicon: Lexicon, query: Query) -> None:
        super().__init__(tx, scoping, lexicon, query.exact)
        self._total_weight = sum(map(lexicon.weight, query.exact))

    def score(self, candidates: Sequence[Candidate]) -> None:
        for candidate, matched in self._bm25(candidates):
            held = sum(map(self._lexicon.weight, matched)) / self._total_weight
            if all(map(_is_plain_words, matched)):
                held *= _PLAIN_WORDS_WEIGHT
            else:
                candidate.evidence[self.name] = 1.0
            shown = [term.removeprefix(EXACT) for term in matched]
            candidate.matches[self.name] = Match(sum(matched.values()), held, shown)


def _is_plain_words(exact_term: str) -> bool:
    """True for `long-term` or `1st`, which are matched whole like identifiers but prove little."""
    return bool(_PLAIN_WORDS.fullmatch(exact_term))


def _parts(word: Word) -> list[str]:
    return [part for part in word.parts if part not in STOP_WORDS]
