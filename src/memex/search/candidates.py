"""A passage on its way through a search."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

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
    # How sure each channel is, by itself, that the passage bears on the query; 1 is the floor.
    evidence: dict[str, float] = field(default_factory=dict)
    # The memory that this fact merely repeats.
    repeats: Entry | None = None

    @property
    def relevance(self) -> float:
        return sum(self.contributions.values())

    @property
    def score(self) -> float:
        return self.relevance + sum(self.adjustments.values())
