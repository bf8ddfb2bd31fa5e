"""The best passages of a ranking that also meet a condition, however few do."""

from collections.abc import Callable, Collection
from itertools import islice

from memex.storage import passages
from memex.storage.database import Condition, Transaction

Ranking = Callable[[int, Collection[int] | None], Collection[int]]
"""The keys of so many passages, best first: among those given, or else among all."""

# Looking further down a ranking than this costs more than listing what a filter lets through.
_WORTH_CHECKING = 1000
_WIDENING = 8


class Scoping:
    """It lasts for one transaction, and its rankings share what it has listed."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._listed: list[tuple[Condition, Collection[int]]] = []

    def best(self, ranking: Ranking, where: Condition, depth: int) -> dict[int, str]:
        """Up to `depth` keys, best first, each with its owner."""
        among = next((keys for condition, keys in self._listed if condition == where), None)
        found: dict[int, str] = {}
        checked: set[int] = set()
        width = depth + depth // 8
        while True:
            ranked = ranking(width, among)
            if fresh := [key for key in ranked if key not in checked]:
                found |= passages.owners(self._tx, where, fresh)
                checked.update(fresh)
            best = dict(islice(((key, found[key]) for key in ranked if key in found), depth))
            if len(best) == depth or len(ranked) < width:
                return best
            likely = 3 * width * depth // (2 * len(best) + 1)
            patience = max(_WORTH_CHECKING, 2 * depth) * (1 if where.shortlists else _WIDENING**2)
            if among is None and (likely if where.shortlists else width) > patience:
                among = self._list(where)
            else:
                width = min(max(likely, 2 * width), _WIDENING * width)

    def _list(self, where: Condition) -> Collection[int]:
        listed = passages.shortlist(self._tx, where)
        keys = passages.owners(self._tx, where).keys() if listed is None else listed
        self._listed.append((where, keys))
        return keys
