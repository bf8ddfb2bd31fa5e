"""Dates in text.

`parse_time` reads a date that is given as input, and refuses an ambiguous one. `take_date` places phrases
such as "yesterday" against the time of writing. `periods_in` finds the stretches of time that a text speaks
of, such as "9 June 2023", "in May" or "last week".
"""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple

from memex.domain import times
from memex.domain.errors import InvalidInputError

_EPOCH_SECONDS = re.compile(r"\d{9,10}(\.\d+)?")
_EPOCH_MILLISECONDS = re.compile(r"\d{12,13}")
_YEAR_FIRST = re.compile(r"\d{4}\D")
_EAST_ASIAN = re.compile(r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]")
# Incomplete dates as spreadsheets write them, each with the reason to give.
_INCOMPLETE = {
    r"\d\d?([./-])\w{1,3}\1\d\d(?: .*)?": "has a year of two digits",
    r"[2-6]\d{4}(?:[.,]\d+)?": "looks like a spreadsheet's count of days",
}
_MAX_DATE_LENGTH = 80


class AmbiguousTimeError(InvalidInputError):
    """The text is a time, but could mean two different ones."""


def parse_time(what: str, value: object, *, end_of_day: bool = False) -> int | None:
    """Return a time as microseconds since 1970, or None if the value is empty.

    A date alone means its first instant in UTC, or its last with `end_of_day`.
    """
    if value is None or value == "":
        return None
    try:
        moment = value if isinstance(value, date) else _parse_date(what, str(value).strip())
        if isinstance(moment, datetime):
            return times.from_datetime(moment)
        return times.from_datetime(datetime.combine(moment, time.max if end_of_day else time.min))
    except InvalidInputError:
        raise
    except Warning:
        raise AmbiguousTimeError(
            f"{what} {value!r} names its zone ambiguously; give an offset such as -08:00"
        ) from None
    except (ValueError, ArithmeticError):
        shown = str(value)[:_MAX_DATE_LENGTH]
        cause = next((why for form, why in _INCOMPLETE.items() if re.fullmatch(form, shown)), "is not a date")
        raise InvalidInputError(
            f"{what} {shown!r} {cause}; write it like 2026-03-01 or 2026-03-01T09:30:00Z"
        ) from None


def _parse_date(what: str, text: str) -> date:
    if _EPOCH_SECONDS.fullmatch(text):
        return times.to_datetime(round(float(text) * times.SECOND))
    if _EPOCH_MILLISECONDS.fullmatch(text):
        return times.to_datetime(int(text) * 1000)
    try:
        return date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text.upper())
    except ValueError:
        return _parse_free_form(what, text)


def _parse_free_form(what: str, text: str) -> date:
    """Parse a date in any other format with dateutil. Refuse one that is incomplete or ambiguous."""
    from dateutil import parser

    if len(text) > _MAX_DATE_LENGTH or not re.search(r"\d{4}", text):
        raise ValueError("no full year")
    text = _EAST_ASIAN.sub(r"\1-\2-\3 ", text)
    text = re.sub(r"\b(?:GMT|UTC)(?=[+-]\d)", "", text)  # dateutil reads GMT+2 as POSIX does, backwards.

    def read(default: str, day_first: bool = False) -> datetime:
        with warnings.catch_warnings(action="error"):  # An unknown zone is otherwise only a warning.
            moment: datetime = parser.parse(text, default=datetime.fromisoformat(default), dayfirst=day_first)
        return moment

    # A part that the text leaves out shows as a difference between parses with different defaults.
    moment, other = read("2000-01-01T00:00"), read("2004-03-03T01:00")
    if moment.date() != other.date():
        raise ValueError("no full date")
    if not _YEAR_FIRST.match(text) and read("2000-01-01T00:00", day_first=True) != moment:
        raise AmbiguousTimeError(
            f"{what} {text!r} could be day first or month first; write it like 2026-03-01"
        )
    return moment if moment == other else moment.date()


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


_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_MONTH_NUMBERS = {name[:3]: number for number, name in enumerate(MONTHS, 1)}
_MONTH = rf"(?:{'|'.join(MONTHS)}|(?:{'|'.join(_MONTH_NUMBERS)}|sept)\b\.?)"
_DAY, _YEAR = r"\d{1,2}(?=(?:st|nd|rd|th)?\b)", r"(?:19|20)\d\d\b"
_DATE = re.compile(
    rf"""\b(?:(?P<span>day|week|weekend|month)\ (?P<side>before|after|of)\ )?(?:
        (?P<iso>(?:19|20)\d\d-\d\d(?:-\d\d)?)(?![\d-])
      | (?P<day>{_DAY})\w*\ (?:of\ )?(?P<month>{_MONTH})(?!\w),?(?:\ (?P<year>{_YEAR}))?
      | (?P<month2>{_MONTH})\ (?P<day2>{_DAY})\w*(?:,?\ (?P<year2>{_YEAR}))?
      | (?P<whole>{_MONTH}|{"|".join(_SEASONS)}),?\ (?:of\ )?(?P<year3>{_YEAR})
      | (?:in|during|of)\ (?:(?:early|late|mid)[\ -])?(?:(?P<whole2>{"|".join(MONTHS)})\b(?!,?\ (?:of\ )?\d)
            |(?P<year4>{_YEAR})(?!-))
    )""",
    re.VERBOSE,
)
_DAYS_IN_SPAN = {"day": 1, "weekend": 7, "week": 7, "month": 30}
_TIME_WORDS = re.compile(
    rf"\b(?:yesterday|today|tonight|tomorrow|ago|recently|{_YEAR}|{'|'.join(WEEKDAYS)}"
    rf"|{'|'.join(month for month in MONTHS if month != 'may')}|the other day"
    rf"|(?:last|next|this|past) (?:\w+ )?(?:night|morning|week|month|year|{'|'.join(_SEASONS)}"
    rf"|{'|'.join(day[:3] for day in WEEKDAYS)})\w*"
    r"|(?:days|weeks|months|years))\b"
)


class Period(NamedTuple):
    """A stretch of time. `end` is the first moment after it. `yearly` means that the text named no year."""

    start: int
    end: int
    yearly: bool = False

    def nearest_to(self, moment: int) -> "Period":
        """Return the period, moved to the year nearest to `moment` if it is yearly."""
        year = round(365.2425 * times.DAY)
        shift = round((moment - (self.start + self.end) / 2) / year) * year if self.yearly else 0
        return Period(self.start + shift, self.end + shift) if shift else self


@lru_cache(maxsize=2048)
def mentions_time(text: str) -> bool:
    """True if the text has a word that says when, such as "yesterday" or a year."""
    return bool(_TIME_WORDS.search(text.lower()))


def is_date_word(word: str) -> bool:
    return word[0].isdigit() or word in (*MONTHS, *WEEKDAYS, *_SEASONS, *_MONTH_NUMBERS, "weekend")


def periods_in(text: str, written: int) -> list[Period]:
    """Return the periods that a text names, in days of UTC.

    Calendar dates are preferred. Without any, phrases such as "last week" count from the time `written`.
    """
    try:
        return list(_calendar_periods(text, written)) or [
            _period_around(moment, phrase, written) for phrase, moment in phrases_in(text, written)
        ]
    except (ValueError, OverflowError):  # At the very ends of the calendar.
        return []


def _calendar_periods(text: str, written: int) -> Iterator[Period]:
    """Yield the periods that are given by calendar dates."""
    for match in _DATE.finditer(text.casefold()):
        with suppress(ValueError, OverflowError):  # Such as 31 February.
            period = _calendar_period(match, times.to_datetime(written))
            if side := match["side"]:
                reach = _DAYS_IN_SPAN[match["span"]] * times.DAY
                earlier, later = {"before": (reach, 0), "after": (0, reach), "of": (0, 0)}[side]
                period = Period(period.start - earlier, period.end + later, period.yearly)
            yield period


def _calendar_period(match: re.Match[str], now: datetime) -> Period:
    """Return the day, month, season or year that a match of `_DATE` names."""
    if match["iso"]:
        year, month, day, *_ = *map(int, match["iso"].split("-")), 0
        return _day_period(year, month, day) if day else _months_period(year, month, 1)
    if match["year4"]:
        return _months_period(int(match["year4"]), 1, 12)
    name = match["month"] or match["month2"] or match["whole"] or match["whole2"]
    month, day = _SEASONS.get(name) or _MONTH_NUMBERS[name[:3]], int(match["day"] or match["day2"] or 0)
    stated_year = int(match["year"] or match["year2"] or match["year3"] or 0)
    year = stated_year or now.year - (month > now.month)
    period = (
        _day_period(year, month, day) if day else _months_period(year, month, 3 if name in _SEASONS else 1)
    )
    return period._replace(yearly=not stated_year)


def _period_around(moment: int, phrase: str, written: int) -> Period:
    """Return the day, week, month or year around `moment`, by the unit of the phrase."""
    then, unit = times.to_datetime(moment), phrase.removesuffix(" ago").removesuffix("s").split()[-1]
    if unit == "year":
        period = _months_period(then.year, 1, 12)
    elif unit == "month" or unit in MONTHS:
        period = _months_period(then.year, then.month, 1)
    else:
        midnight = moment - moment % times.DAY
        start = midnight - then.weekday() * times.DAY if unit == "week" else midnight
        period = Period(start, start + {"week": 7, "weekend": 2}.get(unit, 1) * times.DAY)
    return period._replace(end=max(period.end, written)) if phrase.startswith("since") else period


def _day_period(year: int, month: int, day: int) -> Period:
    start = times.from_datetime(datetime(year, month, day, tzinfo=UTC))
    return Period(start, start + times.DAY)


def _months_period(year: int, month: int, count: int) -> Period:
    more_years, next_month = divmod(month - 1 + count, 12)
    return Period(_day_period(year, month, 1).start, _day_period(year + more_years, next_month + 1, 1).start)
