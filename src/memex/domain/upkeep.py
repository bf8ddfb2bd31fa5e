"""What decay, prune and consolidate report. With `dry_run`, each says what would have been done."""

from dataclasses import dataclass, field
from typing import Literal

from memex.domain.strength import Strength

# They fade. Documents, code, notes and pages do not.
MEMORY_KINDS = ("episode", "message", "diary", "feedback", "fact")


@dataclass(frozen=True, kw_only=True)
class Change:
    """One record that upkeep acted on. `type` is a source's kind, or fact, relation or entity."""

    uri: str
    type: str
    text: str
    reason: str
    strength: Strength | None = None


@dataclass(frozen=True, kw_only=True)
class Decayed:
    """`updated` counts the memories whose signals changed, and `weak` those under prune's threshold.

    `linked` counts the records that got their links.
    """

    kb_id: str
    dry_run: bool
    examined: int
    updated: int
    weak: int
    linked: int
    stages: dict[str, int]
    weakest: list[Change]


@dataclass(frozen=True, kw_only=True)
class Pruned:
    """`pruned` counts `archived`. `spared` is what was weak but is needed."""

    kb_id: str
    dry_run: bool
    threshold: float
    pruned: int
    archived: list[Change]
    spared: list[Change]
    deleted: int = 0


@dataclass(frozen=True, kw_only=True)
class Restored:
    dry_run: bool
    restored: list[str]


@dataclass(frozen=True, kw_only=True)
class Merge:
    """`survivor` and `merged` are addresses."""

    survivor: str
    merged: str
    score: float
    type: Literal["memory", "entity"]
    survivor_text: str
    merged_text: str


@dataclass(frozen=True, kw_only=True)
class Consolidated:
    """`candidates` counts the pairs that were scored, and `contradictions` those that were newly linked.

    Of the merged entities' relations, `relations_fixed` were moved and `relations_deduped` then coincided.
    """

    kb_id: str
    dry_run: bool
    threshold: float
    candidates: int
    merged: int
    pairs: list[Merge]
    relations_fixed: int
    relations_deduped: int
    contradictions: int


@dataclass(frozen=True, kw_only=True)
class Round:
    consolidated: Consolidated
    decayed: Decayed
    pruned: Pruned


@dataclass(frozen=True, kw_only=True)
class Link:
    """It reads `origin`, `type`, `target`: one address is temporal_before the other."""

    origin: str
    type: str
    target: str
    weight: float = field(compare=False)
