"""Measures a turn's nearness in meaning by what sets it apart from the other turns that were found.

Turns of one conversation share much: the speakers' names, greetings, a tone. That part of a cosine says
nothing about which of them answers. So the vectors are centred, and the directions in which they vary most
count for less.
"""

from collections.abc import Sequence

import numpy as np

from memex.search.ranking import Candidate, top_candidates
from memex.storage.indexes.similarity import Similarities
from memex.storage.search.vector_index import Vector

# Fewer turns do not show what they have in common, and more take too long.
MIN_TURNS, MAX_TURNS = 32, 400
# A direction that holds this share of the turns' variance counts half.
_HALVING_SHARE = 0.01
_EPSILON = 1e-6


class Contrast:
    """Replaces the semantic strength of turns. The best of them keeps the strength that the best had."""

    def __init__(self, similarities: Similarities, turns: Sequence[Candidate]) -> None:
        self._vectors_of = similarities.vectors_of
        _, rows = self._vectors_of([turn.entry.key for turn in top_candidates(turns, MAX_TURNS)])
        self._centre = rows.mean(axis=0)
        spread, offset = rows - self._centre, similarities.query - self._centre
        products = spread @ spread.T
        products[np.diag_indices_from(products)] += _HALVING_SHARE * products.trace() + _EPSILON
        self._direction = offset - np.linalg.solve(products, spread @ offset) @ spread
        best_strength = max(turn.strength("semantic") for turn in turns)
        self._unit = best_strength / max(float(self._nearness(rows).max()), _EPSILON)

    def score(self, candidates: Sequence[Candidate]) -> None:
        turns = {turn.entry.key: turn for turn in turns_with_meaning(candidates)}
        keys, rows = self._vectors_of(list(turns))
        strengths = np.clip(self._unit * self._nearness(rows), 0, 1)
        for key, strength in zip(keys, strengths.tolist(), strict=True):
            matches = turns[key].matches
            matches["semantic"] = matches["semantic"]._replace(strength=strength)

    def _nearness(self, rows: Vector) -> Vector:
        spread = rows - self._centre
        nearness: Vector = spread @ self._direction / (np.linalg.norm(spread, axis=1) + _EPSILON)
        return nearness


def turns_with_meaning(candidates: Sequence[Candidate]) -> list[Candidate]:
    return [turn for turn in candidates if turn.entry.place and "semantic" in turn.matches]
