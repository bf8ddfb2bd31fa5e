"""From each channel's matches to one score."""

from collections.abc import Sequence

from memex.domain import times
from memex.domain.profiles import Profile
from memex.search.candidates import Candidate

_RANK_DAMPING = 60
_USES_FOR_HALF = 3


def fuse(candidates: Sequence[Candidate], channels: Sequence[str], profile: Profile) -> None:
    """Set each channel's rank and contribution. The best match by both words and meaning scores about 1."""
    weights = {name: getattr(profile, name) for name in channels}
    whole = (
        weights.get("keyword", 0) + weights.get("semantic", 0)
        or weights.get("exact")
        or weights.get("graph")
        or 1
    )
    share = 1 - profile.recency - profile.use
    for name, weight in weights.items():
        matched = [candidate for candidate in candidates if name in candidate.matches]
        matched.sort(key=lambda candidate: (-candidate.matches[name].raw, -candidate.entry.key))
        for rank, candidate in enumerate(matched, 1):
            candidate.ranks[name] = rank
            if profile.fusion == "rank":
                candidate.contributions[name] = weight / (_RANK_DAMPING + rank)
            else:
                candidate.contributions[name] = share * weight * candidate.matches[name].strength / whole


def adjust(candidates: Sequence[Candidate], profile: Profile, moment: int) -> None:
    for candidate in candidates:
        entry = candidate.entry
        if profile.recency:
            half_lives = abs(moment - entry.at) / times.DAY / profile.half_life_days
            candidate.adjustments["recency"] = profile.recency * 2**-half_lives
        if profile.use:
            candidate.adjustments["use"] = profile.use * entry.uses / (entry.uses + _USES_FOR_HALF)
