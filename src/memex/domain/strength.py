"""A record's strength: a pure function of its stored signals and the time, so nothing ever compounds."""

import math
from dataclasses import dataclass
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


def value(signals: Signals, moment: int, half_life_days: float) -> float:
    """Return a record's strength at `moment`, from 0 to 1."""
    halvings = _idle_days(signals, moment) / _half_life(signals, moment, half_life_days)
    return math.exp2(-halvings) * _interference(signals) * _gating(signals)


def explained(signals: Signals, moment: int, half_life_days: float, weight: float = 1.0) -> Strength:
    """Return a record's strength at `moment`, with each of its parts."""
    idle, half_life = _idle_days(signals, moment), _half_life(signals, moment, half_life_days)
    return Strength(
        value=round(value(signals, moment, half_life_days) * weight, 4),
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


def pooled(evidence: list[Signals]) -> Signals:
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
