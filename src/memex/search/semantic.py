"""The semantic channel: the cosine between the query's vector and each passage's."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from memex.models.embedder import Embedder
from memex.search.candidates import Candidate, Match
from memex.storage.database import Condition
from memex.storage.scoping import Scoping

if TYPE_CHECKING:
    from memex.storage.indexes.comparing import Similarities

# The model's cosine for unrelated texts counts as this many passages, which steadies a small store.
_PRIOR_PASSAGES = 20
_SMALL_SIZE, _LARGE_SIZE, _SMALL_FLOOR_SHARE = 10, 400, 0.72


class SemanticChannel:
    """Matches by the cosine between the query's vector and each passage's."""

    name = "semantic"

    def __init__(self, scoping: Scoping, compare: "Callable[[], Similarities]", embedder: Embedder) -> None:
        self._scoping, self._compare, self._embedder = scoping, cache(compare), embedder
        self._range: tuple[float, float] | None = None

    @property
    def _similarities(self) -> "Similarities":
        return self._compare()

    def find(self, where: Condition, depth: int) -> dict[int, str]:
        return self._scoping.best(self._similarities.best, where, depth)

    def score(self, candidates: Sequence[Candidate]) -> None:
        cosines = self._similarities.of([candidate.entry.key for candidate in candidates])
        if not cosines:
            return
        unrelated, size = self._embedder.unrelated, self._similarities.size
        floor = unrelated + (self._embedder.floor - unrelated) * _share_of_floor(size)
        typical, best = self._range = self._range or self._range_of(max(floor, *cosines.values()), floor)
        for candidate in candidates:
            if (cosine := cosines.get(candidate.entry.key)) is not None:
                candidate.matches[self.name] = Match(cosine, max(0.0, (cosine - typical) / (best - typical)))
                candidate.evidence[self.name] = (cosine - unrelated) / (floor - unrelated)

    def _range_of(self, best: float, floor: float) -> tuple[float, float]:
        """Return the cosines that count as strengths of 0 and 1."""
        unrelated, size = self._embedder.unrelated, self._similarities.size
        mean = unrelated if self._similarities.mean is None else self._similarities.mean
        typical = (mean * size + unrelated * _PRIOR_PASSAGES) / (size + _PRIOR_PASSAGES)
        return min(typical, best - (floor - unrelated) / 2), best


def _share_of_floor(size: int) -> float:
    """Return the share of the model's floor that applies at this size.

    It rises with size, since the nearest of many unrelated passages is nearer than that of few.
    """
    growth = math.log(min(max(size, _SMALL_SIZE), _LARGE_SIZE) / _SMALL_SIZE) / math.log(
        _LARGE_SIZE / _SMALL_SIZE
    )
    return _SMALL_FLOOR_SHARE + (1 - _SMALL_FLOOR_SHARE) * growth
