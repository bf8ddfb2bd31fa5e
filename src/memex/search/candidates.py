"""A passage on its way through a search."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from memex.storage import passages
from memex.storage.database import Condition, Transaction
from memex.storage.passages import Entry


class Match(NamedTuple):
    """`raw` is in the channel's own unit; `strength` runs from 0 to 1, so that channels can be added."""

    raw: float
    strength: float
    terms: Sequence[str] = ()


@dataclass
class Candidate:
    entry: Entry
    matches: dict[str, Match] = field(default_factory=dict)
    ranks: dict[str, int] = field(default_factory=dict)
    contributions: dict[str, float] = field(default_factory=dict)
    adjustments: dict[str, float] = field(default_factory=dict)
    # What it gains by replacing or correcting another. Unlike an adjustment, that is relevance.
    lifts: dict[str, float] = field(default_factory=dict)
    # How sure each channel is, by itself, that the passage bears on the query; 1 is the floor.
    evidence: dict[str, float] = field(default_factory=dict)
    # The memory that this fact merely repeats.
    repeats: Entry | None = None
    # The addresses of the relations that it states.
    relations: Sequence[str] = ()

    @property
    def relevance(self) -> float:
        return sum(self.contributions.values()) + sum(self.lifts.values())

    @property
    def score(self) -> float:
        return self.relevance + sum(self.adjustments.values())

    def seen_only_by(self, channel: str) -> "Candidate":
        return Candidate(self.entry, {channel: self.matches[channel]}, evidence={channel: 1.0})


class Channel(Protocol):
    name: str

    def find(self, where: Condition, depth: int) -> dict[int, str]:
        """The keys of up to `depth` passages that meet the condition, best first, each with its owner."""

    def score(self, candidates: Sequence[Candidate]) -> None:
        """Judge every candidate, whichever channel found it."""


class Pool:
    """The candidates of one query. All of them meet `where`."""

    def __init__(self, tx: Transaction, where: Condition, candidates: Iterable[Candidate]) -> None:
        self._tx, self.where = tx, where
        self.by_key = {candidate.entry.key: candidate for candidate in candidates}

    @property
    def candidates(self) -> list[Candidate]:
        return list(self.by_key.values())

    def include(self, keys: Iterable[int]) -> list[int]:
        """Add those of these passages that are in scope and not yet here. Returns their keys."""
        absent = [key for key in keys if key not in self.by_key]
        added = list(passages.owners(self._tx, self.where, absent)) if absent else []
        self.by_key |= {entry.key: Candidate(entry) for entry in passages.entries(self._tx, added)}
        return added
