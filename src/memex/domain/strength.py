"""A record's strength: a pure function of its stored signals and the time, so nothing ever compounds."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from memex.domain.times import DAY

Stage = Literal["trace", "memory", "schema"]

# A cluster of this many is a pattern, and one record stands for it.
SCHEMA_MEMBERS = 4
# Each stage, and full dopamine, multiply the half-life.
MATURATION: dict[Stage, float] = {"trace": 1.0, "memory": 3.0, "schema": 6.0}
FULL_DOPAMINE = 6.0
# The most that each can take. Together they leave 0.15, so neither archives what is fresh.
MOST_INTERFERENCE, MOST_SEDATION = 0.7, 0.5

_SPACED = 7 * DAY


class Signals(NamedTuple):
    """`uses` counts reads, injections, citations and repeats. `decay` works out the last four."""

    began_at: int
    used_at: int | None
    uses: int
    members: int
    interference: float
    dopamine: float
    sedation: float


@dataclass(frozen=True, kw_only=True)
class Strength:
    """`value` is `time` * `interference` * `gating` * `weight`; each runs from 0 to 1.

    `time` halves every `half_life_days`, which `uses`, `maturation` and `dopamine` have lengthened.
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
    halvings = _idle_days(signals, moment) / _half_life(signals, moment, half_life_days)
    return math.exp2(-halvings) * _interference(signals) * _gating(signals)


def explained(signals: Signals, moment: int, half_life_days: float, weight: float = 1.0) -> Strength:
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
    if signals.members >= SCHEMA_MEMBERS:
        return "schema"
    if not signals.uses:
        return "trace"
    needed_again = (signals.used_at or signals.began_at) - signals.began_at >= _SPACED
    return "memory" if needed_again or (signals.uses >= 2 and moment - signals.began_at >= DAY) else "trace"


def pooled(evidence: list[Signals]) -> Signals:
    """The signals of an entity or relation: each further record that holds it is a repeat."""
    return Signals(
        began_at=min(each.began_at for each in evidence),
        used_at=max(max(each.began_at, each.used_at or each.began_at) for each in evidence),
        uses=sum(each.uses + 1 for each in evidence) - 1,
        members=0,
        interference=min(each.interference for each in evidence),
        dopamine=max(each.dopamine for each in evidence),
        sedation=min(each.sedation for each in evidence),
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
    return 1 - MOST_INTERFERENCE * signals.interference / (1 + signals.uses)


def _gating(signals: Signals) -> float:
    return 1 - MOST_SEDATION * signals.sedation
