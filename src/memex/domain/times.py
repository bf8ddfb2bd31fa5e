"""Times. Inside Memex they are microseconds since 1970; outside, aware datetimes or RFC 3339."""

import re
import time
from datetime import UTC, date, datetime, timedelta
from typing import overload

from memex.domain.errors import InvalidInputError

When = str | datetime | date

SECOND = 1_000_000
DAY = 86_400 * SECOND

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_UNITS = {"s": SECOND, "m": 60 * SECOND, "h": 3600 * SECOND, "d": DAY, "w": 7 * DAY, "y": 365 * DAY}
_MAX_DURATION = 1000 * _UNITS["y"]


def now() -> int:
    return time.time_ns() // 1000


def from_datetime(moment: datetime) -> int:
    """Return microseconds since 1970. A time without a zone is UTC, so that every machine agrees."""
    aware = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (aware - _EPOCH) // _MICROSECOND


@overload
def to_datetime(moment: int) -> datetime: ...
@overload
def to_datetime(moment: int | None) -> datetime | None: ...
def to_datetime(moment: int | None) -> datetime | None:
    return None if moment is None else _EPOCH + moment * _MICROSECOND


def rfc3339(moment: datetime | int) -> str:
    aware = moment if isinstance(moment, datetime) else to_datetime(moment)
    return aware.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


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
