"""The date that a document gives itself: in its file's name, in a property, or in a line near its top."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import lru_cache
from pathlib import Path

from memex.domain import times
from memex.domain.errors import InvalidInputError
from memex.text import markdown
from memex.text.dates import MONTHS, WEEKDAYS, AmbiguousTimeError, month_number, read_time

# `at` is the one that Memex's own exported notes have.
_PROPERTIES = ("date", "at", "timestamp", "created_at")
MAX_OPENING_LENGTH, MAX_LINES_BEFORE_DATE = 20_000, 25

_MONTH_NAME = "|".join([*MONTHS, "sept", *(month[:3] for month in MONTHS)])
_YEAR, _DAY, _GAP = r"(?P<year>(?:19|20)\d\d)", r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"[-_., ]{1,3}"
# The month may be a folder such as `03`, `March`, `03-March` or `2025-03`, which the name may repeat.
_MONTH_FOLDER = rf"(?:(?P=year){_GAP})?(?P<month>\d\d?|{_MONTH_NAME})(?:{_GAP}(?:{_MONTH_NAME}))?"
_WEEKDAY = rf"(?:{'|'.join([*WEEKDAYS, *(day[:3] for day in WEEKDAYS)])})"
_IN_FOLDERS = re.compile(
    rf"(?:^|/){_YEAR}(?:/|{_GAP}(?=[^/]*/)){_MONTH_FOLDER}(?:/(?:(?P=month){_GAP})?|{_GAP})"
    rf"{_DAY}(?:{_GAP}{_WEEKDAY})?$",
    re.IGNORECASE,
)
_SPELLINGS = [
    re.compile(rf"(?<![a-z\d]){spelling}(?![a-su-z\d])", re.IGNORECASE)
    for spelling in (
        rf"{_YEAR}(?:{_GAP}|[年년] ?)(?P<month>\d\d?|{_MONTH_NAME})(?:{_GAP}|[月월] ?){_DAY}[日일]?",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)(?:\d{{4}}|\d{{6}})?",
        rf"(?P<month>{_MONTH_NAME}){_GAP}{_DAY}{_GAP}{_YEAR}",
        rf"{_DAY}{_GAP}(?P<month>{_MONTH_NAME}){_GAP}{_YEAR}",
    )
]
_YEAR_LAST = re.compile(rf"(?<![a-z\d.])(\d\d?)[-_. ](\d\d?)[-_. ]{_YEAR}(?!\d)", re.IGNORECASE)
_ONLY_A_WEEKDAY = re.compile(rf"[\W_]*(?:{_WEEKDAY}[\W_]*)?", re.IGNORECASE)
# As decision records, mail, Logseq, Org and reStructuredText write it, or in a table, or under a heading.
_DATE_LINE = re.compile(
    r"^ {0,3}(?:[-*+|] *|#\+|:)?[*_]{0,2}date[*_]{0,2} *(?:::?|\|)[*_]{0,2}(.{6,100})$"
    r"|^#{1,6} date:? *\n{1,3}(.{6,100})$",
    re.IGNORECASE | re.MULTILINE,
)
_FENCE = re.compile(r"^ {0,3}(?:```|~~~)", re.MULTILINE)

log = logging.getLogger(__name__)


def own_time(text: str, file: Path | None, stated: int | None = None, saved: int | None = None) -> int | None:
    """Return the time that a document gives itself, if any.

    A daily note's name counts first, then what its format has `stated`, a property or a date line, then a
    date within a longer name, and last when it was `saved`. Only a daily note can be of a day to come; in any
    other document, such a date is what it is about.
    """
    named, is_daily = _date_in_name(file) if file else (None, False)
    if named and is_daily:
        return times.from_datetime(named)
    if stated is None:
        found = next(filter(None, (_read(written, file) for written in _written_dates(text))), named)
        stated = times.from_datetime(found) if found else None
    tomorrow = times.now() + times.DAY
    return next((at for at in (stated, saved) if at is not None and times.instant(at) <= tomorrow), None)


def _written_dates(text: str) -> Iterator[str]:
    """Yield the values of the properties that date a text, and then its date line if it has just one."""
    properties = markdown.read_properties(text)
    for name in _PROPERTIES:
        yield from properties.values.get(name, ())[:1]
    opening = text[properties.end : properties.end + MAX_OPENING_LENGTH]
    prose = "".join(_FENCE.split(opening)[::2])
    lines = list(_DATE_LINE.finditer(prose))
    if len(lines) == 1 and prose.count("\n", 0, lines[0].start()) < MAX_LINES_BEFORE_DATE:
        yield lines[0][1] or lines[0][2]


def _read(written: str, file: Path | None) -> date | None:
    """Read a date that may have markup or a remark around it. Warn if it has two readings."""
    try:
        return read_time("its date", written.strip(" \r|*_`[]<>"))
    except InvalidInputError as error:
        spelled, _ = _spelled_date(written)
        if not spelled and isinstance(error, AmbiguousTimeError):
            log.warning("%s: %s", file or "the document", error)
        return spelled


def _date_in_name(file: Path) -> tuple[date | None, bool]:
    """Return the date in a file's name, and whether the name says nothing else."""
    found, rest = _spelled_date(file.stem)
    if not found and (parts := _YEAR_LAST.search(file.stem)):
        found, rest = _settled_by_folder(parts, file), file.stem.replace(parts[0], "")
    if not found and (parts := _IN_FOLDERS.search("/".join([*file.parent.parts[-2:], file.stem]))):
        found, rest = _date_of(parts["year"], parts["month"], parts["day"]), ""
    return found, bool(_ONLY_A_WEEKDAY.fullmatch(rest))


def _spelled_date(text: str) -> tuple[date | None, str]:
    """Return a date in the text that has only one reading, and the rest of the text."""
    for parts in filter(None, (spelling.search(text) for spelling in _SPELLINGS)):
        if found := _date_of(parts["year"], parts["month"], parts["day"]):
            return found, text.replace(parts[0], "")
    return None, text


def _settled_by_folder(parts: re.Match[str], file: Path) -> date | None:
    """Read a name such as 04-03-2025 in the order of day and month that the files beside it have."""
    first, second, year = parts.groups()
    readings = {True: _date_of(year, second, first), False: _date_of(year, first, second)}
    if len(possible := set(filter(None, readings.values()))) < 2:
        return next(iter(possible), None)
    with suppress(OSError):
        if len(orders := _orders_in(file.parent, file.parent.stat().st_mtime_ns)) == 1:
            return readings[min(orders)]
    log.warning("%s: its name could be day first or month first, so it does not date the file", file)
    return None


@lru_cache(maxsize=16)
def _orders_in(folder: Path, _changed_at: int) -> set[bool]:
    """Return whether the day is first, for each name in a folder that shows it."""
    names = filter(None, map(_YEAR_LAST.search, os.listdir(folder)))  # noqa: PTH208 (Only names are needed.)
    return {int(name[1]) > 12 for name in names if (int(name[1]) > 12) != (int(name[2]) > 12)}


def _date_of(year: str, month: str, day: str) -> date | None:
    try:
        return date(int(year), month_number(month), int(day))
    except ValueError:
        return None
