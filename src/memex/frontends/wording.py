"""Dates and counts as every front end writes them for a person."""

from datetime import datetime

from memex.domain.times import rfc3339


def day(moment: datetime | None) -> str:
    return rfc3339(moment)[:10] if moment else ""


def count(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"
