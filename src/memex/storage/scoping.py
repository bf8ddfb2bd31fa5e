"""Finding the best passages of a ranking that also meet a condition, however few do."""

from collections.abc import Callable, Collection, Sequence, Set
from dataclasses import dataclass, field
from itertools import islice

from memex.storage import passages
from memex.storage.database import Condition, Transaction
from memex.storage.passages import Entry

Ranking = Callable[[int, Collection[int] | None], Collection[int]]
"""Takes a count and a set of keys, or None for all, and returns that many of the best keys in order."""

# Looking further down a ranking than this costs more than listing what a filter lets through.
_MAX_CHECKED = 1000
# Up to this many passages are read whole while they are checked.
_MAX_READ = 200
_MAX_GROWTH = 8


@dataclass
class _Matches:
    """Which passages are known to meet a condition.

    `among` holds all that may, once they have been listed.
    """

    where: Condition
    owners: dict[int, str] = field(default_factory=dict)
    checked: set[int] = field(default_factory=set)
    among: Collection[int] | None = None


class Scoping:
    """Filters rankings within one transaction, and caches what it has checked, listed and read."""

    def __init__(self, tx: Transaction, prefetched: Condition | None = None) -> None:
        """Passages that meet `prefetched` will be needed later, so they are read as they are checked."""
        self._tx, self._prefetched = tx, prefetched
        self._matches: list[_Matches] = []
        self._read: dict[int, Entry] = {}

    def best(self, ranking: Ranking, where: Condition, depth: int) -> dict[int, str]:
        """Return up to `depth` keys that meet the condition, best first, each with its owner.

        It asks the ranking for more and more keys. If too few of them meet the condition, it lists those that
        may, and ranks only among them.
        """
        known = next((matches for matches in self._matches if matches.where == where), None)
        if known is None:
            known = _Matches(where)
            self._matches.append(known)
        width = depth + depth // 8
        while True:
            ranked = ranking(width, known.among)
            if fresh := [key for key in ranked if key not in known.checked]:
                known.owners |= self._owners(where, fresh)
                known.checked.update(fresh)
            best = dict(islice(((key, known.owners[key]) for key in ranked if key in known.owners), depth))
            if len(best) == depth or len(ranked) < width:
                return best
            likely_width = 3 * width * depth // (2 * len(best) + 1)
            max_width = max(_MAX_CHECKED, 2 * depth) * (1 if where.shortlists else _MAX_GROWTH**2)
            if known.among is None and (likely_width if where.shortlists else width) > max_width:
                listed = passages.shortlist(self._tx, where)
                known.among = passages.owners(self._tx, where).keys() if listed is None else listed
            else:
                width = min(max(likely_width, 2 * width), _MAX_GROWTH * width)

    def entries(self, keys: Set[int]) -> list[Entry]:
        """Return these passages, in the order of their keys."""
        self._read |= {entry.key: entry for entry in passages.entries(self._tx, keys - self._read.keys())}
        return [self._read[key] for key in sorted(keys) if key in self._read]

    def _owners(self, where: Condition, keys: Sequence[int]) -> dict[int, str]:
        if len(keys) > _MAX_READ or where != self._prefetched:
            return passages.owners(self._tx, where, keys)
        read = {entry.key: entry for entry in passages.entries(self._tx, keys, where)}
        self._read |= read
        return {key: entry.owner_id for key, entry in read.items()}
