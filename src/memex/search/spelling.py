"""Matches a query that is not English with the passages that are not, by the pieces of their words.

Memex has no stems or stop words for those languages. So a passage is relevant if it holds clearly more of the
query's pieces than other passages do by chance. Search and hooks share this, so it must import little.
"""

import math
from collections import Counter
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from memex.search.bm25 import MAX_QUERY_TERMS, Lexicon, inverse_frequency
from memex.search.fitted_weights import SPELLING
from memex.text import foreign
from memex.text.foreign import foreign_script
from memex.text.terms import FOREIGN, PAIRED, length_in_letters, pieces, script_term

MAX_PIECES = 300
# No passage holds most of a long prompt, so a query counts as at most this many pieces.
MAX_COUNTED_PIECES = 100
# A pair of words is as telling as several runs of letters. Hiragana mostly writes endings and particles.
_PAIR_WEIGHT, _HIRAGANA_WEIGHT = 2.5, 0.3
_SATURATION = 0.9
# The floor is never nearer than this to chance.
_MIN_MARGIN = 0.2


class Overlap(NamedTuple):
    """What a passage has of a query.

    `pieces` are those that it has. `share` is their part of the query's weight, a little more for
    repeats. `evidence` is 0 at the share that other passages have, and 1 at the relevance floor.
    """

    pieces: frozenset[str]
    share: float
    evidence: float


class Spelling:
    """A query's pieces, weighted by their rarity among the foreign passages in its script."""

    def __init__(self, lexicon: Lexicon, text: str, script: str) -> None:
        distinct = list(dict.fromkeys(pieces(text)))
        if len(distinct) > MAX_PIECES:
            distinct = distinct[: MAX_PIECES // 2] + distinct[-MAX_PIECES // 2 :]
        self._holders = {piece: lexicon.count(piece) for piece in distinct}
        passages = lexicon.count(script_term(script)) or lexicon.count(FOREIGN)
        self._passages = max(passages, 1, *self._holders.values())
        self.weights = {
            piece: _weight_of_kind(piece) * inverse_frequency(max(holders, 1), self._passages)
            for piece, holders in self._holders.items()
        }
        self.whole = sum(self.weights.values()) * min(1, MAX_COUNTED_PIECES / (len(distinct) or 1))
        self._held_in_all = sum(self.weights[piece] * holders for piece, holders in self._holders.items())
        self._is_likely = bool(foreign_script(text))
        self.overlap = cache(self._overlap)

    def rarest(self, max_postings: int) -> list[str]:
        """Return the rarest pieces that some passage has, with so many matches at most in all."""
        present = sorted(filter(self._holders.get, self._holders), key=self._holders.__getitem__)
        del present[MAX_QUERY_TERMS:]
        totals = accumulate(map(self._holders.__getitem__, present))
        return [piece for piece, total in zip(present, totals, strict=True) if total <= max_postings]

    def applies_to(self, text: str, terms: str) -> bool:
        """True if a passage is foreign. Where it is too short to tell, the query's language settles it."""
        return is_marked_foreign(terms) or (self._is_likely and bool(foreign_script(text, foreign.POSSIBLE)))

    def _overlap(self, text: str, terms: str) -> Overlap | None:
        """Compare a passage with the query. Return None if the passage is English."""
        if not self.applies_to(text, terms):
            return None
        held = terms.split() + ([] if is_marked_foreign(terms) else pieces(text))
        counts = Counter(filter(self.weights.__contains__, held))
        weight = sum(map(self.weights.__getitem__, counts))
        share = sum(self.weights[piece] * _saturated(count) for piece, count in counts.items()) / self.whole
        chance = max(self._held_in_all - weight, 0) / max(self._passages - 1, 1) / self.whole
        signals = {
            "base": 1,
            "chance": chance,
            "short_query": len(self.weights) ** -0.5,
            "size": math.log(self._passages),
            "length": math.log1p(length_in_letters(text)),
        }
        floor = sum(SPELLING[name] * value for name, value in signals.items())
        evidence = max((share - chance) / max(floor - chance, _MIN_MARGIN), 0)
        return Overlap(frozenset(counts), share, evidence)


def of_query(lexicon: Lexicon, text: str) -> Spelling | None:
    """Return a query's spelling, or None if it is clearly English or every passage is."""
    script = lexicon.count(FOREIGN) and foreign_script(text, foreign.POSSIBLE)
    spelling = Spelling(lexicon, text, script) if script else None
    return spelling if spelling and spelling.whole else None


def is_marked_foreign(terms: str) -> bool:
    return f" {FOREIGN} " in terms


def _weight_of_kind(piece: str) -> float:
    if PAIRED in piece:
        return _PAIR_WEIGHT
    return _HIRAGANA_WEIGHT if any("\u3041" <= letter <= "\u309f" for letter in piece) else 1.0


def _saturated(count: int) -> float:
    """Return 1 for one occurrence, and less than 2 for any number, as BM25 does."""
    return (_SATURATION + 1) * count / (count + _SATURATION)
