"""The stretches of time that a text speaks of: "9 June 2023", "in May", "last week", "summer 2024"."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from memex.domain import times
from memex.text import relative_dates
from memex.text.relative_dates import MONTHS, WEEKDAYS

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
def tells_time(text: str) -> bool:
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
            _period_around(moment, phrase, written)
            for phrase, moment in relative_dates.phrases_in(text, written)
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
