"""Phrases that date something against the time of writing: "yesterday", "last March", "2 days ago"."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from memex.domain import times

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_COUNTS = {"a": 1, "an": 1, "a couple of": 2, "a few": 3}
_COUNTS |= {word: n for n, word in enumerate("one two three four five six seven eight nine ten".split(), 1)}  # noqa: SIM905
_DAYS_IN = {"day": 1, "week": 7, "month": 30, "year": 365}
_UNIT, _NAMED = "|".join(_DAYS_IN), "|".join(MONTHS + WEEKDAYS)
_PHRASE = re.compile(
    rf"""\b(?:(?:since|as\ of|from)\ )?(?:
        (?P<day>the\ day\ before\ yesterday|yesterday|last\ night|today|tonight
            |this\ (?:morning|afternoon|evening))
      | (?P<count>\d{{1,3}}|{"|".join(_COUNTS)})\ (?P<units>{_UNIT})s?\ ago
      | (?:(?:many|several|some)\ )?(?:{_UNIT})s\ ago
      | (?P<which>last|this)\ (?P<unit>{_UNIT}|{_NAMED}|weekend|sprint|quarter
            |spring|summer|autumn|fall|winter)
      | (?:(?<=since\ )|(?<=as\ of\ )|in\ |on\ )(?P<named>{_NAMED})(?!,?\ \d)
    )\b(?!['’]s|-)""",
    re.IGNORECASE | re.VERBOSE,
)


class Dated(NamedTuple):
    """`at` is None for a phrase that is too vague to place, such as "last summer"."""

    rest: str
    at: int | None


def take_date(sentence: str, written: int) -> Dated:
    """The sentence without such phrases, and the moment that the first means, never after `written`."""
    matches = list(_PHRASE.finditer(sentence))
    if not matches:
        return Dated(sentence, None)
    return Dated(_PHRASE.sub(" ", sentence), _moment(matches[0], written))


def phrases_in(text: str, written: int) -> Iterator[tuple[str, int]]:
    """Each such phrase that can be placed, with the moment that it means."""
    for match in _PHRASE.finditer(text):
        if (moment := _moment(match, written)) is not None:
            yield match[0].lower(), moment


def _moment(match: re.Match[str], written: int) -> int | None:
    try:
        moment = _resolve(match, times.to_datetime(written))
    except (OverflowError, ValueError, KeyError):  # The pattern takes İ for i, which `lower` does not.
        return None
    return None if moment is None else times.from_datetime(moment)


def _resolve(match: re.Match[str], now: datetime) -> datetime | None:
    day, word = (match["day"] or "").lower(), (match["unit"] or match["named"] or "").lower()
    last, midnight = (
        (match["which"] or "").lower() == "last",
        now.replace(hour=0, minute=0, second=0, microsecond=0),
    )
    if day:
        return now - timedelta(days=2 if "before" in day else 1 if day in ("yesterday", "last night") else 0)
    if match["count"]:
        count = int(match["count"]) if match["count"].isdigit() else _COUNTS[match["count"].lower()]
        return now - timedelta(days=count * _DAYS_IN[match["units"].lower()])
    if word in _DAYS_IN:
        return now - timedelta(days=_DAYS_IN[word] if last else 0)
    if word in WEEKDAYS or (word == "weekend" and last):
        back = (now.weekday() - WEEKDAYS.index(word if word in WEEKDAYS else "saturday")) % 7
        return now - timedelta(days=back or (7 if last else 0))
    if word in MONTHS:
        month = MONTHS.index(word) + 1
        return midnight.replace(
            year=now.year - (month > now.month or (last and month == now.month)), month=month, day=1
        )
    return None
