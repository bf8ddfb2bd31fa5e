"""Lay out facts as bars on an axis of days."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple

from memex.domain.records import Fact

_MAX_TICKS = 6
_MONTHS_BETWEEN_TICKS = (1, 2, 3, 6, 12, 24, 60, 120, 600, 1200, 6000, 24000)


class Span(NamedTuple):
    """A fact's bar, from the day `begins` until the day before `ends`, counted from the start of the axis.

    `holds` says whether the fact is true on the chosen day.
    """

    fact: Fact
    begins: int
    ends: int | None
    holds: bool


@dataclass(frozen=True)
class Timeline:
    """An axis of `days` from `first`, with a span for each fact and a marker on the day `chosen`."""

    first: date
    days: int
    spans: list[Span]
    chosen: int

    def ticks(self) -> list[tuple[int, str]]:
        """Return the day and the label of each tick on the axis."""
        start = self.first.toordinal()
        if self.days < 62:
            days = range(1, self.days - 1, self.days // _MAX_TICKS + 1)
            return [(day, f"{date.fromordinal(start + day):%d %b}".lstrip("0")) for day in days]
        step = next(step for step in _MONTHS_BETWEEN_TICKS if self.days / (30.5 * step) <= _MAX_TICKS)
        last = date.fromordinal(start + self.days)
        months = range(self.first.year * 12 + self.first.month, last.year * 12 + last.month)
        firsts = [date(month // 12, month % 12 + 1, 1) for month in months if month % step == 0]
        return [(day.toordinal() - start, f"{day:%b %Y}" if step < 12 else str(day.year)) for day in firsts]


def lay_out(facts: Sequence[Fact], now: datetime, as_of: date | None) -> Timeline:
    """Place facts on an axis.

    It ends soon after the last change, not today, so old changes are not squeezed.
    """
    moments = [
        moment for fact in facts for moment in (fact.valid_from or fact.recorded_at, fact.valid_to) if moment
    ]
    days = [moment.toordinal() for moment in (*moments, as_of) if moment] or [now.toordinal()]
    margin = max((max(days) - min(days)) // 25, 1)
    first, last = max(min(days) - margin, 1), min(max(days) + 3 * margin, date.max.toordinal())

    def has_come(moment: datetime) -> bool:
        return moment.date() <= as_of if as_of else moment <= now

    spans = [
        Span(
            fact,
            fact.valid_from.toordinal() - first if fact.valid_from else 0,
            fact.valid_to.toordinal() - first if fact.valid_to else None,
            (not fact.valid_from or has_come(fact.valid_from))
            and not (fact.valid_to and has_come(fact.valid_to)),
        )
        for fact in facts
    ]
    chosen = min(max((as_of or now).toordinal(), first), last) - first
    return Timeline(date.fromordinal(first), last - first, spans, chosen)
