"""Dates in text.

`parse_time` reads a date that is given as input, and refuses an ambiguous one; `read_times` reads a column of
them. `take_date` places phrases such as "yesterday" against the time of writing. `periods_in` finds the
stretches of time that a text speaks of, such as "9 June 2023", "in May" or "last week".
"""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple

from memex.domain import times
from memex.domain.errors import InvalidInputError
from memex.text.words import RELATIVE_PHRASE

# Counts since 1970, each with the microseconds in its unit.
_EPOCH_COUNTS = {
    re.compile(r"\d{9,10}(\.\d+)?"): times.SECOND,
    re.compile(r"\d{12,13}(\.\d+)?"): 1000,
    re.compile(r"\d{15,16}"): 1,
}
_YEAR_FIRST = re.compile(r"\d{4}\D")
_EAST_ASIAN = re.compile(r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]")
COUNT_OF_DAYS = r"[2-6]\d{4}(?:[.,]\d+)?"
# Incomplete dates as spreadsheets write them, each with the reason to give.
_INCOMPLETE = {
    r"\d\d?([./-])\w{1,3}\1\d\d(?: .*)?": "has a year of two digits",
    COUNT_OF_DAYS: "looks like a spreadsheet's count of days",
}
_MAX_DATE_LENGTH = 80


class AmbiguousTimeError(InvalidInputError):
    """The text is a time, but could mean two different ones."""


def parse_time(what: str, value: object, *, end_of_day: bool = False) -> int | None:
    """Return a time as `domain.times` keeps it, or None if the value is empty.

    A time without a zone is local. A bare date means the start of that day, or its end with `end_of_day`.
    """
    if (moment := read_time(what, value)) is None:
        return None
    kept = times.from_datetime(moment)
    return kept - kept % times.DAY + times.DAY - 1 if end_of_day and times.floats(kept) else kept


def is_meant_as_a_date(value: object) -> bool:
    """True for a date, even one that is ambiguous or has a short year; False for `12.5` or `00:01:23`."""
    try:
        return read_time("", value) is not None
    except InvalidInputError as error:
        return isinstance(error, AmbiguousTimeError) or bool(_YEAR_LAST.search(str(value)[:_MAX_DATE_LENGTH]))


def read_time(what: str, value: object) -> date | None:
    """Return a value as it is written: a date, or a datetime with or without a zone. None if it is empty."""
    if value is None or value == "":
        return None
    try:
        moment = value if isinstance(value, date) else _parse_date(what, str(value).strip())
        times.to_datetime(times.from_datetime(moment))  # It may lie past an end of the calendar.
        return moment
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
    for count, unit in _EPOCH_COUNTS.items():
        if count.fullmatch(text):
            return times.to_datetime(times.from_instant(round(float(text) * unit)))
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


_YEAR_LAST = re.compile(
    r"(?<![\w:./-])(?P<first>\d\d?)(?P<mark>[./-]) ?(?P<second>\d\d?|[A-Za-z]{3})(?P=mark) ?"
    r"(?P<year>\d{4}|\d\d)(?![\d:])\.?T?"
)


class _Unsettled(NamedTuple):
    """A cell whose date has the year last, so that the rest of its column must say where the day is."""

    what: str
    parts: re.Match[str]

    def read(self, day_first: bool) -> date | None:
        """Return the time by one order of day and month, or None if there is no such date."""
        first, _, second, year = self.parts.groups()
        day, month = (first, second) if day_first or not second.isdigit() else (second, first)
        century = 0 if len(year) == 4 else 2000 if year < "69" else 1900
        clock = self.parts.string.replace(self.parts[0], " ", 1).strip(" ,-")
        clock = re.sub(r"^(\d\d?)\.(\d\d)(?:\.(\d\d))?\b", lambda at: at[0].replace(".", ":"), clock)
        try:
            return read_time(self.what, f"{date(century + int(year), month_number(month), int(day))} {clock}")
        except AmbiguousTimeError:
            raise
        except (ValueError, InvalidInputError):
            return None

    def refusal(self, cause: str, kind: type[InvalidInputError] = AmbiguousTimeError) -> InvalidInputError:
        return kind(f"{self.what} {self.parts.string!r} {cause}; write it like 2026-03-01")


def read_times(cells: Iterable[tuple[str, object]], *, is_a_log: bool = False) -> list[date | None]:
    """Read a column of dates or times as `read_time` does, settling day and month order by all of them.

    Each cell is what an error calls it, such as `chat.txt, line 3: the time`, and its value. A date with
    two readings is refused unless others settle it. In a log, times also run forwards and are past.
    """
    moments: list[date | None] = []
    unsettled: dict[int, _Unsettled] = {}
    for what, value in cells:
        parts = None
        if isinstance(value, str):
            value = re.sub(r"(?i)\b([ap])\. ?m\.", r"\1m", " ".join(value.replace("\u200e", "").split()))
            parts = _YEAR_LAST.search(value) if len(value) <= _MAX_DATE_LENGTH else None
        if parts:
            unsettled[len(moments)] = _Unsettled(what, parts)
        moments.append(None if parts else read_time(what, value))
    for position, moment in zip(unsettled, _settle(list(unsettled.values()), is_a_log), strict=True):
        moments[position] = moment
    clocks = {moment.timetz() for moment in moments if isinstance(moment, datetime)}
    if clocks == {time.min} and not is_a_log:  # As spreadsheets and data frames write dates.
        return [moment.date() if isinstance(moment, datetime) else moment for moment in moments]
    return moments


def _settle(cells: Sequence[_Unsettled], is_a_log: bool) -> list[date]:
    """Return the cells' times. Those with two readings take the order that the others show."""
    readings: dict[bool, list[date]] = {True: [], False: []}  # By whether the day is first.
    shown: set[bool] = set()
    doubtful = None
    for cell in cells:
        found = {day_first: moment for day_first in readings if (moment := cell.read(day_first))}
        if not found:
            raise cell.refusal("is not a date", InvalidInputError)
        if len(found) == 1:
            shown.update(found)
        elif found[True] != found[False]:
            doubtful = doubtful or cell
        for day_first, moments in readings.items():
            moments.append(found.get(day_first) or found[not day_first])
    _refuse_year_first(cells, is_a_log)
    if not doubtful:
        return readings[True]
    if shown:
        if len(shown) > 1:
            raise doubtful.refusal("could be day first or month first, and other dates have both orders")
        return readings[shown.pop()]
    if is_a_log and doubtful.parts["mark"] == ".":  # No program writes the month first with dots.
        return readings[True]
    if is_a_log and len(possible := list(filter(_could_be_a_log, readings.values()))) == 1:
        return possible[0]
    raise doubtful.refusal("could be day first or month first, and no other date settles it")


def _refuse_year_first(cells: Sequence[_Unsettled], is_a_log: bool) -> None:
    """Refuse dates such as 26/03/14, unless the column shows that the year is last by changing less."""
    short = [cell for cell in cells if len(cell.parts["year"]) == 2 and cell.parts["second"].isdigit()]
    if all(len(cell.parts["first"]) == 2 and int(cell.parts["second"]) <= 12 for cell in short) and short:
        firsts, lasts = ({cell.parts[name] for cell in short} for name in ("first", "year"))
        if max(lasts) <= "31" and (len(firsts) < len(lasts) if is_a_log else len(firsts) <= len(lasts)):
            raise short[0].refusal("has a year of two digits, which could be first or last")


def _could_be_a_log(moments: list[date]) -> bool:
    days = [moment.toordinal() for moment in moments]
    return days == sorted(days) and days[-1] <= times.to_local(times.now()).toordinal() + 1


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
        moment = _resolve_phrase(match, _clock_at(written))
    except (OverflowError, ValueError, KeyError):  # The pattern takes İ for i, which `lower` does not.
        return None
    return (
        None
        if moment is None
        else times.from_datetime(moment.date() if moment.time() == time.min else moment)
    )


def _clock_at(moment: int) -> datetime:
    """Return the local time without its zone, so that a day back is the same hour on the day before."""
    return times.to_local(moment).replace(tzinfo=None)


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
    """A stretch of the local clock, as `times.on_clock` reads it.

    `end` is the first moment after it. `yearly` means that the text named no year.
    """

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


def month_number(month: str) -> int:
    """Return the number of a month that is given in digits or by its English name, or else 0."""
    return int(month) if month.isdecimal() else _MONTH_NUMBERS.get(month[:3].lower(), 0)


def is_date_word(word: str) -> bool:
    return word[0].isdigit() or word in (*MONTHS, *WEEKDAYS, *_SEASONS, *_MONTH_NUMBERS, "weekend")


def periods_in(text: str, written: int) -> list[Period]:
    """Return the periods that a text names, in local days.

    Calendar dates are preferred. Without any, phrases such as "last week" count from the time `written`.
    """
    try:
        return list(_calendar_periods(text, written)) or [
            _period_around(moment, phrase, written) for phrase, moment in phrases_in(text, written)
        ]
    except (ValueError, OverflowError):  # At the very ends of the calendar.
        return []


def relative_periods(text: str, written: int) -> dict[str, Period]:
    """Return the period that each phrase such as "yesterday" or "next week" meant at the time `written`."""
    found = {}
    for phrase in re.findall(RELATIVE_PHRASE, text.lower()):
        present = "today" if phrase == "tomorrow" else phrase.replace("next ", "this ")
        periods = periods_in(present, written)
        if periods and present != phrase:
            periods = periods_in(present, periods[0].end)
        if periods:
            found[phrase] = periods[0]
    return found


def _calendar_periods(text: str, written: int) -> Iterator[Period]:
    """Yield the periods that are given by calendar dates."""
    for match in _DATE.finditer(text.casefold()):
        with suppress(ValueError, OverflowError):  # Such as 31 February.
            period = _calendar_period(match, _clock_at(written))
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
    then, unit = _clock_at(moment), phrase.removesuffix(" ago").removesuffix("s").split()[-1]
    if unit == "year":
        period = _months_period(then.year, 1, 12)
    elif unit == "month" or unit in MONTHS:
        period = _months_period(then.year, then.month, 1)
    else:
        midnight = times.day_number(moment) * times.DAY
        start = midnight - then.weekday() * times.DAY if unit == "week" else midnight
        period = Period(start, start + {"week": 7, "weekend": 2}.get(unit, 1) * times.DAY)
    return (
        period._replace(end=max(period.end, times.on_clock(written)))
        if phrase.startswith("since")
        else period
    )


def _day_period(year: int, month: int, day: int) -> Period:
    start = times.from_datetime(date(year, month, day))
    return Period(start, start + times.DAY)


def _months_period(year: int, month: int, count: int) -> Period:
    more_years, next_month = divmod(month - 1 + count, 12)
    return Period(_day_period(year, month, 1).start, _day_period(year + more_years, next_month + 1, 1).start)
