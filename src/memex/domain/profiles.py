"""Ranking profiles: how the channels' scores become one."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from memex.domain.errors import InvalidInputError
from memex.domain.vocabulary import choose


@dataclass(frozen=True, kw_only=True)
class Profile:
    """The weights with which search combines its channels' scores and other signals."""

    fusion: str = "score"
    keyword: float = 0.35
    exact: float = 0.25
    semantic: float = 0.65
    facts: float = 0.5
    graph: float = 0.15
    # Each of these four scales a group of the ranker's signals; 0 switches it off.
    conversation: float = 1.0
    dates: float = 1.0
    hops: float = 1.0
    rerank: float = 0.0
    # How far a later statement is lifted towards an earlier one that it restates: 1 puts it just above.
    later: float = 1.0
    # Shares of the final score, for strength (at this half-life) and for use; relevance has the rest.
    recency: float = 0.01
    use: float = 0.0
    half_life_days: float = 90.0
    # A hit is cut when its relevance is under this share of the best hit's.
    gap: float = 0.3


BUILT_IN = {
    "default": Profile(),
    "precise": Profile(rerank=1.0),
    "code": Profile(keyword=0.5, exact=1.0, semantic=0.5, recency=0.0),
    "recency": Profile(recency=0.4, half_life_days=14.0),
    "rrf": Profile(
        fusion="rank",
        keyword=1.0,
        exact=1.0,
        semantic=1.0,
        facts=1.0,
        graph=1.0,
        conversation=0.0,
        dates=0.0,
        hops=0.0,
        later=0.0,
        recency=0.0,
        gap=0.0,
    ),
    "blend": Profile(recency=0.25, use=0.15, half_life_days=30.0),
}


def with_overrides(name: str, base: Profile, overrides: Mapping[str, Any]) -> Profile:
    """Return the `base` profile with the user's overrides, after checking them."""
    keys, checked = tuple(field.name for field in fields(Profile)), dict[str, Any]()
    for given, value in overrides.items():
        if (key := choose(f"key of profile {name}", given, keys)) == "fusion":
            checked[key] = choose("fusion", value, ("score", "rank"))
        elif type(value) in (int, float) and 0 <= value <= sys.float_info.max:
            checked[key] = value
        else:
            raise InvalidInputError(f"profiles.{name}.{key} must be a number of 0 or more, not {value!r}")
    profile = replace(base, **checked)
    if profile.recency + profile.use > 1 or profile.gap > 1 or not profile.half_life_days:
        raise InvalidInputError(
            f"in profiles.{name}, recency + use and gap must be at most 1, and half_life_days above 0"
        )
    return profile
