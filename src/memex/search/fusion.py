"""From each channel's matches, and the signals, to one score."""

from collections.abc import Container, Sequence
from functools import cache
from operator import attrgetter
from typing import Any

from memex.domain import strength
from memex.domain.profiles import Profile
from memex.search import model
from memex.search.candidates import Candidate

CHANNELS = ("keyword", "exact", "semantic", "facts", "graph")

_RANK_DAMPING = 60
_USES_FOR_HALF = 3
# For ranking, a record is as old as its own date, whenever it was stored.
_signals_of = attrgetter("at", *strength.Signals._fields[1:])


class Fusion:
    """A profile's weights, such that the best match by both words and meaning scores about 1."""

    def __init__(self, profile: Profile, running: Sequence[str]) -> None:
        """`running` names the channels that find passages by themselves."""
        self._profile, self._by_rank = profile, profile.fusion == "rank"
        own = {name: getattr(profile, name) for name in running}
        whole = own.get("keyword", 0) + own.get("semantic", 0) or own.get("exact") or profile.graph or 1
        share = 1 - profile.recency - profile.use
        unit = 1 if self._by_rank else share / whole
        self._channels = {name: unit * getattr(profile, name) for name in CHANNELS}
        self._signals = {
            name: share * getattr(profile, group) * weight
            for group, weights in model.WEIGHTS.items()
            for name, weight in weights.items()
        }

    def weigh(self, candidates: Sequence[Candidate]) -> None:
        if self._by_rank:
            _rank(candidates)
            for each in candidates:
                for name, match in each.matches.items():
                    each.matches[name] = match._replace(strength=1 / (_RANK_DAMPING + each.ranks[name]))
        for candidate in candidates:
            candidate.weighed = self.total(candidate)

    def weigh_latecomers(self, candidates: Sequence[Candidate]) -> None:
        """They came after the ranks were settled, so in a fusion by rank their matches count for nothing."""
        for candidate in candidates:
            if self._by_rank:
                candidate.matches.clear()
            candidate.weighed = self.total(candidate)

    def total(self, candidate: Candidate, without: Container[str] = ()) -> float:
        total = self.of_channels(candidate)
        for name, value in candidate.signals.items():
            if name not in without:
                total += self._signals[name] * value
        return total

    def of_channels(self, candidate: Candidate) -> float:
        total = 0.0
        for name, match in candidate.matches.items():
            total += self._channels[name] * match.strength
        return total

    def explain(self, candidates: Sequence[Candidate]) -> None:
        _rank(candidates)
        for each in candidates:
            parts = {name: self._channels[name] * match.strength for name, match in each.matches.items()}
            parts |= {name: self._signals[name] * value for name, value in each.signals.items() if value}
            each.parts = {name: each.scale * part for name, part in parts.items()}

    def adjust(self, candidates: Sequence[Candidate], moment: int) -> None:
        profile = self._profile

        @cache  # The turns of a session, and the passages of a document, mostly share their signals.
        def held(*signals: Any) -> float:
            return strength.value(strength.Signals(*signals), moment, profile.half_life_days)

        for candidate in candidates:
            entry = candidate.entry
            if profile.recency:
                candidate.adjustments["strength"] = profile.recency * held(*_signals_of(entry))
            if profile.use:
                candidate.adjustments["use"] = profile.use * entry.uses / (entry.uses + _USES_FOR_HALF)


def _rank(candidates: Sequence[Candidate]) -> None:
    for name in CHANNELS:
        matched = [each for each in candidates if name in each.matches]
        matched.sort(key=lambda each: (each.matches[name].raw, each.entry.key))
        for number, candidate in enumerate(reversed(matched), 1):
            candidate.ranks[name] = number
