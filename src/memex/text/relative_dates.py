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
_DAYS_IN_UNIT = {"day": 1, "week": 7, "month": 30, "year": 365}
_UNIT, _NAMED = "|".join(_DAYS_IN_UNIT), "|".join(MONTHS + WEEKDAYS)
_RELATIVE_DATE = re.compile(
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
    """A sentence without its time phrases, and their time. `at` is None if vague, as in "last summer"."""

    rest: str
    at: int | None


def take_date(sentence: str, written: int) -> Dated:
    """Remove relative dates from a sentence, and give the time of the first, never after `written`."""
    matches = list(_RELATIVE_DATE.finditer(sentence))
    if not matches:
        return Dated(sentence, None)
    return Dated(_RELATIVE_DATE.sub(" ", sentence), _time_of_phrase(matches[0], written))


def phrases_in(text: str, written: int) -> Iterator[tuple[str, int]]:
    """Yield each relative date that can be placed, with the time that it means."""
    for match in _RELATIVE_DATE.finditer(text):
        if (moment := _time_of_phrase(match, written)) is not None:
            yield match[0].lower(), moment


def _time_of_phrase(match: re.Match[str], written: int) -> int | None:
    try:
        moment = _resolve_phrase(match, times.to_datetime(written))
    except (OverflowError, ValueError, KeyError):  # The pattern takes İ for i, which `lower` does not.
        return None
    return None if moment is None else times.from_datetime(moment)


def _resolve_phrase(match: re.Match[str], now: datetime) -> datetime | None:
    """Return the time that a phrase means when written at `now`, or None if it is too vague."""
    day, word = (match["day"] or "").lower(), (match["unit"] or match["named"] or "").lower()
    last, midnight = (
        (match["which"] or "").lower() == "last",
        now.replace(hour=0, minute=0, second=0, microsecond=0),
    )
    if day:
        return now - timedelta(days=2 if "before" in day else 1 if day in ("yesterday", "last night") else 0)
    if match["count"]:
        count = int(match["count"]) if match["count"].isdigit() else _COUNTS[match["count"].lower()]
        return now - timedelta(days=count * _DAYS_IN_UNIT[match["units"].lower()])
    if word in _DAYS_IN_UNIT:
        return now - timedelta(days=_DAYS_IN_UNIT[word] if last else 0)
    if word in WEEKDAYS or (word == "weekend" and last):
        back = (now.weekday() - WEEKDAYS.index(word if word in WEEKDAYS else "saturday")) % 7
        return now - timedelta(days=back or (7 if last else 0))
    if word in MONTHS:
        month = MONTHS.index(word) + 1
        return midnight.replace(
            year=now.year - (month > now.month or (last and month == now.month)), month=month, day=1
        )
    return None
