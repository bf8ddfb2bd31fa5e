"""What decay, prune and consolidate report. With `dry_run`, each says what would have been done."""

from dataclasses import dataclass, field
from typing import Literal

from memex.domain.strength import Strength

# The kinds that lose strength over time. Documents, code, notes and pages do not.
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
    """The result of decay.

    `updated` counts the memories whose signals changed, `weak` those under prune's threshold, and `linked`
    the records whose links were computed.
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
    """The result of prune. `pruned` counts `archived`. `spared` lists what was weak but is still needed."""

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
    """A duplicate that was merged into another record. `survivor` and `merged` are addresses."""

    survivor: str
    merged: str
    score: float
    type: Literal["memory", "entity"]
    survivor_text: str
    merged_text: str


@dataclass(frozen=True, kw_only=True)
class Consolidated:
    """The result of consolidate.

    `candidates` counts the pairs that were scored, and `contradictions` those that were newly linked. Of the
    merged entities' relations, `relations_fixed` were moved, and `relations_deduped` of those were
    duplicates.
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
    """The results of one scheduled round of upkeep."""

    consolidated: Consolidated
    decayed: Decayed
    pruned: Pruned


@dataclass(frozen=True, kw_only=True)
class Link:
    """A typed link between two addresses, read as `origin`, `type`, `target`: A is temporal_before B."""

    origin: str
    type: str
    target: str
    weight: float = field(compare=False)
