"""The best passages of a ranking that also meet a condition, however few do."""

from collections.abc import Callable, Collection, Sequence, Set
from dataclasses import dataclass, field
from itertools import islice

from memex.storage import passages
from memex.storage.database import Condition, Transaction
from memex.storage.passages import Entry

Ranking = Callable[[int, Collection[int] | None], Collection[int]]
"""The keys of so many passages, best first: among those given, or else among all."""

# Looking further down a ranking than this costs more than listing what a filter lets through.
_WORTH_CHECKING = 1000
_WORTH_READING = 200
_WIDENING = 8


@dataclass
class _Findings:
    """What is known of one condition. `among` holds all that may meet it, once that has been listed."""

    where: Condition
    owners: dict[int, str] = field(default_factory=dict)
    checked: set[int] = field(default_factory=set)
    among: Collection[int] | None = None


class Scoping:
    """It lasts for one transaction, and its rankings share what it has checked, listed and read."""

    def __init__(self, tx: Transaction, usual: Condition | None = None) -> None:
        """What meets the `usual` condition will be wanted, so it is read as it is checked."""
        self._tx, self._usual = tx, usual
        self._findings: list[_Findings] = []
        self._read: dict[int, Entry] = {}

    def best(self, ranking: Ranking, where: Condition, depth: int) -> dict[int, str]:
        """Up to `depth` keys, best first, each with its owner."""
        if not (known := next((each for each in self._findings if each.where == where), None)):
            self._findings.append(known := _Findings(where))
        width = depth + depth // 8
        while True:
            ranked = ranking(width, known.among)
            if fresh := [key for key in ranked if key not in known.checked]:
                known.owners |= self._owners(where, fresh)
                known.checked.update(fresh)
            best = dict(islice(((key, known.owners[key]) for key in ranked if key in known.owners), depth))
            if len(best) == depth or len(ranked) < width:
                return best
            likely = 3 * width * depth // (2 * len(best) + 1)
            patience = max(_WORTH_CHECKING, 2 * depth) * (1 if where.shortlists else _WIDENING**2)
            if known.among is None and (likely if where.shortlists else width) > patience:
                listed = passages.shortlist(self._tx, where)
                known.among = passages.owners(self._tx, where).keys() if listed is None else listed
            else:
                width = min(max(likely, 2 * width), _WIDENING * width)

    def entries(self, keys: Set[int]) -> list[Entry]:
        """In the order of their keys."""
        self._read |= {entry.key: entry for entry in passages.entries(self._tx, keys - self._read.keys())}
        return [self._read[key] for key in sorted(keys) if key in self._read]

    def _owners(self, where: Condition, keys: Sequence[int]) -> dict[int, str]:
        if len(keys) > _WORTH_READING or where != self._usual:
            return passages.owners(self._tx, where, keys)
        read = {entry.key: entry for entry in passages.entries(self._tx, keys, where)}
        self._read |= read
        return {key: entry.owner_id for key, entry in read.items()}
