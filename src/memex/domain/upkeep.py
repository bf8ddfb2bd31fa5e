"""A record's strength, and what decay, prune and consolidate report.

Strength is a pure function of a record's stored signals and the time, so repeated decay never compounds.
With `dry_run`, each report says what would have been done.
"""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from memex.domain.times import DAY

Stage = Literal["trace", "memory", "schema"]

# This many similar memories make a pattern (a schema), which one record represents.
SCHEMA_MEMBERS = 4
# Factors on the half-life: for each stage, and for full salience ("dopamine").
MATURATION: dict[Stage, float] = {"trace": 1.0, "memory": 3.0, "schema": 6.0}
FULL_DOPAMINE = 6.0
# The largest penalties for similarity and bursts. They leave 0.15, so that a fresh record is not archived.
MAX_INTERFERENCE, MAX_SEDATION = 0.7, 0.5

_MIN_SPACED_INTERVAL = 7 * DAY


class Signals(NamedTuple):
    """The stored inputs of a record's strength.

    `uses` counts reads, injections, citations and repeats. `decay` computes the last four: the size of its
    cluster, the penalty for similar memories, its salience (`dopamine`) and its burst penalty (`sedation`).
    """

    began_at: int
    used_at: int | None
    uses: int
    members: int
    interference: float
    dopamine: float
    sedation: float


@dataclass(frozen=True, kw_only=True)
class Strength:
    """A record's strength, with its parts.

    `value` is `time` * `interference` * `gating` * `weight`, each from 0 to 1. `time` halves every
    `half_life_days`, which `uses`, `maturation` and `dopamine` have lengthened.
    """

    value: float
    time: float
    interference: float
    gating: float
    weight: float
    idle_days: float
    half_life_days: float
    uses: int
    stage: Stage
    maturation: float
    dopamine: float
    sedation: float


def compute_strength(signals: Signals, moment: int, half_life_days: float) -> float:
    """Return a record's strength at `moment`, from 0 to 1."""
    halvings = _idle_days(signals, moment) / _half_life(signals, moment, half_life_days)
    return math.exp2(-halvings) * _interference(signals) * _gating(signals)


def explain_strength(signals: Signals, moment: int, half_life_days: float, weight: float = 1.0) -> Strength:
    """Return a record's strength at `moment`, with each of its parts."""
    idle, half_life = _idle_days(signals, moment), _half_life(signals, moment, half_life_days)
    return Strength(
        value=round(compute_strength(signals, moment, half_life_days) * weight, 4),
        time=round(math.exp2(-idle / half_life), 4),
        interference=round(_interference(signals), 4),
        gating=round(_gating(signals), 4),
        weight=round(weight, 4),
        idle_days=round(idle, 1),
        half_life_days=round(half_life, 1),
        uses=signals.uses,
        stage=(stage := stage_of(signals, moment)),
        maturation=MATURATION[stage],
        dopamine=signals.dopamine,
        sedation=signals.sedation,
    )


def stage_of(signals: Signals, moment: int) -> Stage:
    """Return how established a record is: new (trace), needed again (memory), or a pattern (schema)."""
    if signals.members >= SCHEMA_MEMBERS:
        return "schema"
    if not signals.uses:
        return "trace"
    needed_again = (signals.used_at or signals.began_at) - signals.began_at >= _MIN_SPACED_INTERVAL
    return "memory" if needed_again or (signals.uses >= 2 and moment - signals.began_at >= DAY) else "trace"


def pool_signals(evidence: list[Signals]) -> Signals:
    """Combine the signals of the records behind an entity or relation.

    Each further record counts as a use.
    """
    return Signals(
        began_at=min(record.began_at for record in evidence),
        used_at=max(max(record.began_at, record.used_at or record.began_at) for record in evidence),
        uses=sum(record.uses + 1 for record in evidence) - 1,
        members=0,
        interference=min(record.interference for record in evidence),
        dopamine=max(record.dopamine for record in evidence),
        sedation=min(record.sedation for record in evidence),
    )


def _idle_days(signals: Signals, moment: int) -> float:
    idle = abs(moment - signals.began_at)
    if signals.used_at is not None:
        idle = min(idle, abs(moment - signals.used_at))
    return idle / DAY


def _half_life(signals: Signals, moment: int, days: float) -> float:
    salience = 1 + (FULL_DOPAMINE - 1) * signals.dopamine
    return days * (1 + math.log1p(signals.uses)) * MATURATION[stage_of(signals, moment)] * salience


def _interference(signals: Signals) -> float:
    return 1 - MAX_INTERFERENCE * signals.interference / (1 + signals.uses)


def _gating(signals: Signals) -> float:
    return 1 - MAX_SEDATION * signals.sedation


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
