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
_USES_FOR_HALF_BONUS = 3
# For ranking, a record is as old as its own date, whenever it was stored.
_signals_of = attrgetter("at", *strength.Signals._fields[1:])


class Fusion:
    """Combines matches and signals by a profile's weights.

    They are scaled so that the best match by both words and meaning scores about 1. `running` names the
    channels that find passages by themselves.
    """

    def __init__(self, profile: Profile, running: Sequence[str]) -> None:
        self._profile, self._by_rank = profile, profile.fusion == "rank"
        running_weights = {name: getattr(profile, name) for name in running}
        best_total = (
            running_weights.get("keyword", 0) + running_weights.get("semantic", 0)
            or running_weights.get("exact")
            or profile.graph
            or 1
        )
        share = 1 - profile.recency - profile.use
        unit = 1 if self._by_rank else share / best_total
        self._channels = {name: unit * getattr(profile, name) for name in CHANNELS}
        self._signals = {
            name: share * getattr(profile, group) * weight
            for group, weights in model.WEIGHTS.items()
            for name, weight in weights.items()
        }

    def weigh(self, candidates: Sequence[Candidate]) -> None:
        """Set each candidate's base score from its matches and signals."""
        if self._by_rank:
            _rank(candidates)
            for candidate in candidates:
                for name, match in candidate.matches.items():
                    by_rank = 1 / (_RANK_DAMPING + candidate.ranks[name])
                    candidate.matches[name] = match._replace(strength=by_rank)
        for candidate in candidates:
            candidate.base_score = self.total(candidate)

    def weigh_latecomers(self, candidates: Sequence[Candidate]) -> None:
        """Score candidates that came after ranking. In a fusion by rank, their matches do not count."""
        for candidate in candidates:
            if self._by_rank:
                candidate.matches.clear()
            candidate.base_score = self.total(candidate)

    def total(self, candidate: Candidate, without: Container[str] = ()) -> float:
        """Return the weighted sum of a candidate's matches and signals, leaving out the signals named."""
        total = self.of_channels(candidate)
        for name, value in candidate.signals.items():
            if name not in without:
                total += self._signals[name] * value
        return total

    def of_channels(self, candidate: Candidate) -> float:
        """Return the weighted sum of a candidate's matches alone."""
        total = 0.0
        for name, match in candidate.matches.items():
            total += self._channels[name] * match.strength
        return total

    def explain(self, candidates: Sequence[Candidate]) -> None:
        """Record each candidate's ranks, and what each channel and signal adds to its score."""
        _rank(candidates)
        for candidate in candidates:
            parts = {name: self._channels[name] * match.strength for name, match in candidate.matches.items()}
            parts |= {name: self._signals[name] * value for name, value in candidate.signals.items() if value}
            candidate.parts = {name: candidate.scale * part for name, part in parts.items()}

    def adjust(self, candidates: Sequence[Candidate], moment: int) -> None:
        """Add the bonuses for a record's strength and for how often it was used."""
        profile = self._profile

        @cache  # The turns of a session, and the passages of a document, mostly share their signals.
        def strength_of(*signals: Any) -> float:
            return strength.value(strength.Signals(*signals), moment, profile.half_life_days)

        for candidate in candidates:
            entry = candidate.entry
            if profile.recency:
                candidate.adjustments["strength"] = profile.recency * strength_of(*_signals_of(entry))
            if profile.use:
                candidate.adjustments["use"] = profile.use * entry.uses / (entry.uses + _USES_FOR_HALF_BONUS)


def _rank(candidates: Sequence[Candidate]) -> None:
    """Number the candidates within each channel, from 1 for the best."""
    for name in CHANNELS:
        matched = [matching for matching in candidates if name in matching.matches]
        matched.sort(key=lambda matching: (matching.matches[name].raw, matching.entry.key))
        for number, candidate in enumerate(reversed(matched), 1):
            candidate.ranks[name] = number
