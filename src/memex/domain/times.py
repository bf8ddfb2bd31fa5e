"""Times. Inside Memex they are microseconds since 1970; outside, aware datetimes or RFC 3339.

A bare date belongs to no zone. It is kept as the first microsecond of that day in UTC, or as the last if it
stands for the day's end. Such a time *floats*: it is a reading of the clock wherever the reader is. A real
instant that falls on either is kept one microsecond further into the day, which `to_datetime` undoes.

So compare two times through `instant`, and do arithmetic on days through `on_clock`. SQL has `moment_for`.
"""

import re
import time
from datetime import UTC, date, datetime, timedelta, timezone
from typing import overload

from memex.domain.errors import InvalidInputError

When = str | datetime | date

SECOND = 1_000_000
DAY = 86_400 * SECOND

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The zone of a bare date as a datetime. It equals UTC, and only its name tells it apart.
_NO_ZONE = timezone(timedelta(0), "date")
# What a system raises for a time beyond its tables of zones. UTC then stands in.
_OUT_OF_RANGE = (OverflowError, OSError, ValueError)
_MICROSECOND = timedelta(microseconds=1)
_UNITS = {"s": SECOND, "m": 60 * SECOND, "h": 3600 * SECOND, "d": DAY, "w": 7 * DAY, "y": 365 * DAY}
_MAX_DURATION = 1000 * _UNITS["y"]


def now() -> int:
    return time.time_ns() // 1000


def floats(moment: int) -> bool:
    """True for a bare date, or the end of one."""
    return moment % DAY in (0, DAY - 1)


def from_instant(microseconds: int) -> int:
    """Return the time that is kept for a real instant, such as a file's."""
    return microseconds + {0: 1, DAY - 1: -1}.get(microseconds % DAY, 0)


def _exact(moment: int) -> int:
    """Undo `from_instant`."""
    return moment - {1: 1, DAY - 2: -1}.get(moment % DAY, 0)


def from_datetime(moment: date) -> int:
    """Return the time that is kept for a date or a datetime. One without a zone is local."""
    written = as_written(moment)
    if not isinstance(moment, datetime) or moment.tzname() == _NO_ZONE.tzname(None):
        return written
    return from_instant(written if moment.tzinfo else _from_clock(written))


def as_written(moment: date) -> int:
    """Return a time as if the local zone were UTC, so that the same words give the same number anywhere."""
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day, tzinfo=UTC)
    aware = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (aware - _EPOCH) // _MICROSECOND


@overload
def to_datetime(moment: int) -> datetime: ...
@overload
def to_datetime(moment: int | None) -> datetime | None: ...
def to_datetime(moment: int | None) -> datetime | None:
    if moment is None:
        return None
    if floats(moment):
        return (_EPOCH + moment * _MICROSECOND).replace(tzinfo=_NO_ZONE)
    return _EPOCH + _exact(moment) * _MICROSECOND


def to_local(moment: datetime | int) -> datetime:
    """Return a time in the local zone. A bare date stays as it is."""
    aware = moment if isinstance(moment, datetime) else to_datetime(moment)
    try:
        return aware if floats(from_datetime(aware)) else aware.astimezone()
    except _OUT_OF_RANGE:
        return aware


def on_clock(moment: int) -> int:
    """Return what the local clock reads at a time, counted as if in UTC. Every day is then `DAY` long."""
    if floats(moment):
        return moment
    try:
        return _exact(moment) + time.localtime(moment // SECOND).tm_gmtoff * SECOND
    except _OUT_OF_RANGE:
        return moment


def day_number(moment: int) -> int:
    """Return the local day of a time, counted from 1970."""
    return on_clock(moment) // DAY


def instant(moment: int) -> int:
    """Return a time as a real instant: for a bare date, when that day begins or ends here."""
    if not floats(moment):
        return moment
    return _from_clock(moment) if moment % DAY == 0 else _from_clock(moment + 1) - 1


def _from_clock(reading: int) -> int:
    """Return the instant at which the local clock first reads this."""
    seconds, rest = divmod(reading, SECOND)
    try:
        return round((_EPOCH + timedelta(seconds=seconds)).replace(tzinfo=None).timestamp()) * SECOND + rest
    except _OUT_OF_RANGE:
        return reading


def rfc3339(moment: datetime | int) -> str:
    """Write a time for a program, in UTC."""
    aware = moment if isinstance(moment, datetime) else to_datetime(moment)
    return _to_the_second(aware.astimezone(UTC))


def local_day(moment: datetime | int) -> str:
    """Write the local day of a time, such as `2026-03-02`."""
    return to_local(moment).date().isoformat()


def local_time(moment: datetime | int) -> str:
    """Write a time for a person, with the local offset. A bare date has no clock."""
    local = to_local(moment)
    return local_day(local) if floats(from_datetime(local)) else _to_the_second(local)


def _to_the_second(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds").replace("+00:00", "Z")


def parse_duration(duration: str | timedelta) -> int:
    """Return a duration such as `90s` or `2w` in microseconds."""
    if isinstance(duration, timedelta):
        length = duration // _MICROSECOND
    else:
        match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?)\s*([smhdwy])", str(duration).strip().lower())
        length = int(float(match[1]) * _UNITS[match[2]]) if match else 0
    if not 0 < length <= _MAX_DURATION:
        raise InvalidInputError(f"{duration!r} is not a duration; write it like 90s, 15m, 12h, 30d, 2w or 1y")
    return length
