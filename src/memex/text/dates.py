"""Dates as people and programs write them. Anything with two readings is refused."""

import re
import warnings
from datetime import date, datetime, time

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
