"""A passage on its way through a search."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple, Protocol

from memex.storage import passages
from memex.storage.database import Condition, Transaction
from memex.storage.passages import Entry
from memex.storage.verdicts import Change


class Match(NamedTuple):
    """How well a passage matches in one channel.

    `raw` is in the channel's own unit. `strength` runs from 0 to 1, so that channels can be added.
    """

    raw: float
    strength: float
    terms: Sequence[str] = ()


@dataclass
class Candidate:
    """A passage on its way through a search, with all that contributes to its score."""

    entry: Entry
    matches: dict[str, Match] = field(default_factory=dict)
    # Each matched term's part of the keyword channel's strength.
    by_term: dict[str, float] = field(default_factory=dict)
    # Its values of the signals that have a weight in `WEIGHTS`.
    signals: dict[str, float] = field(default_factory=dict)
    # The weighted sum of its matches and signals, and the factor by which that counts.
    base_score: float = 0.0
    scale: float = 1.0
    # What it gains by its relation to other candidates. Unlike an adjustment, a lift counts as relevance.
    lifts: dict[str, float] = field(default_factory=dict)
    adjustments: dict[str, float] = field(default_factory=dict)
    # How sure each channel is, by itself, that the passage bears on the query; 1 is the floor.
    evidence: dict[str, float] = field(default_factory=dict)
    # To explain: its rank in each channel, and what each channel and signal adds to its score.
    ranks: dict[str, int] = field(default_factory=dict)
    parts: dict[str, float] = field(default_factory=dict)
    # The memory that this fact merely repeats.
    repeats: Entry | None = None
    # The addresses of the relations that it states.
    relations: Sequence[str] = ()
    # The verdict that changed it, and the last verdict in the chain that follows from that.
    change: Change | None = None
    last_word: Change | None = None

    @property
    def relevance(self) -> float:
        """How well it answers the query, before adjustments for age, use and repetition."""
        return self.base_score * self.scale + (sum(self.lifts.values()) if self.lifts else 0)

    @property
    def score(self) -> float:
        return self.relevance + sum(self.adjustments.values())

    def strength(self, channel: str) -> float:
        return match.strength if (match := self.matches.get(channel)) else 0.0

    def seen_only_by(self, channel: str) -> "Candidate":
        """Return a copy that has only this channel's match."""
        return Candidate(self.entry, {channel: self.matches[channel]}, evidence={channel: 1.0})


class Channel(Protocol):
    """One way to find passages for a query, such as by words or by meaning."""

    name: str

    def find(self, where: Condition, depth: int) -> dict[int, str]:
        """Return the keys of up to `depth` passages that meet `where`, best first, each with its owner."""

    def score(self, candidates: Sequence[Candidate]) -> None:
        """Add a match to candidates, whichever channel found them. The first call's best sets the scale."""


class Pool:
    """The candidates of one query. All of them meet `where`, and every channel has scored them."""

    def __init__(
        self, tx: Transaction, where: Condition, channels: Sequence[Channel], scored: Iterable[Candidate]
    ) -> None:
        self._tx, self.where, self._channels = tx, where, channels
        self.by_key = {candidate.entry.key: candidate for candidate in scored}

    @property
    def candidates(self) -> list[Candidate]:
        return list(self.by_key.values())

    def include(self, keys: Iterable[int]) -> list[int]:
        """Add those of these passages that are in scope and not yet here. Returns their keys."""
        absent = {key for key in keys if key not in self.by_key}
        return self.admit(passages.entries(self._tx, absent, self.where))

    def admit(self, in_scope: Iterable[Entry]) -> list[int]:
        """Score and add passages that are known to be in scope. Returns the keys of the new ones."""
        added = {entry.key: Candidate(entry) for entry in in_scope if entry.key not in self.by_key}
        for channel in self._channels if added else ():
            channel.score(list(added.values()))
        self.by_key |= added
        return list(added)


def best(candidates: Iterable[Candidate], count: int) -> list[Candidate]:
    """Return the candidates with the highest base scores."""
    return heapq.nlargest(count, candidates, key=attrgetter("base_score"))
