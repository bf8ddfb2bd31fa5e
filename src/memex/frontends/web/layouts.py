"""Lay out how records have changed: a diff of two revisions, and a timeline of facts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple

from rapidfuzz.distance import Indel

from memex.domain import times
from memex.domain.records import Fact

_CONTEXT_LINES = 2
_MAX_LINES = 1500
# The comparison's time and memory grow with the product of the two lengths.
_MAX_PAIRS = 10**8


class Line(NamedTuple):
    """A line of a diff.

    `kind` is same, removed, added or gap. Each piece is a text, and whether it changed.
    """

    kind: str
    pieces: list[tuple[str, bool]]


def diff(old: str, new: str) -> list[Line]:
    """Return the changed lines between two texts, each with a little context."""
    lines: list[Line] = []
    runs = list(_runs(old.splitlines(), new.splitlines()))
    for number, (is_same, before, after) in enumerate(runs):
        lines += (
            _unchanged_lines(before, number == 0, number == len(runs) - 1)
            if is_same
            else _changed_lines(before, after)
        )
        if len(lines) > _MAX_LINES:
            return [*lines[:_MAX_LINES], Line("gap", [("The rest of the changes are not shown", False)])]
    return lines


def _runs(old: list[str], new: list[str]) -> Iterator[tuple[bool, list[str], list[str]]]:
    """Yield the stretches of two lists in order, as whether they are equal, the old items and the new."""
    if len(old) * len(new) > _MAX_PAIRS:
        yield from _coarse_runs(old, new)
        return
    done_old = done_new = 0
    for block in Indel.opcodes(old, new).as_matching_blocks():
        if block.a > done_old or block.b > done_new:
            yield False, old[done_old : block.a], new[done_new : block.b]
        done_old, done_new = block.a + block.size, block.b + block.size
        if block.size:
            yield True, old[block.a : done_old], new[block.b : done_new]


def _coarse_runs(old: list[str], new: list[str]) -> Iterator[tuple[bool, list[str], list[str]]]:
    """Yield the common start, the differing middle and the common end: a cheap diff for long lists."""
    head = _common_prefix_length(old, new)
    tail = _common_prefix_length(old[head:][::-1], new[head:][::-1])
    yield True, old[:head], new[:head]
    yield False, old[head : len(old) - tail], new[head : len(new) - tail]
    yield True, old[len(old) - tail :], new[len(new) - tail :]


def _common_prefix_length(one: Sequence[str], other: Sequence[str]) -> int:
    """Return the length of the common prefix."""
    differing = (n for n, (this, that) in enumerate(zip(one, other, strict=False)) if this != that)
    return next(differing, min(len(one), len(other)))


def _unchanged_lines(texts: list[str], is_first: bool, is_last: bool) -> list[Line]:
    """Return unchanged lines, with those far from a change folded into one gap."""
    head, tail = [] if is_first else texts[:_CONTEXT_LINES], [] if is_last else texts[-_CONTEXT_LINES:]
    if (hidden := len(texts) - len(head) - len(tail)) < 2:
        return _plain_lines("same", texts)
    return [
        *_plain_lines("same", head),
        *_plain_lines("gap", [f"{hidden:,} lines are unchanged"]),
        *_plain_lines("same", tail),
    ]


def _changed_lines(before: list[str], after: list[str]) -> list[Line]:
    """Return removed and added lines. Where two are mostly alike, the words that differ are marked."""
    before, after = before[:_MAX_LINES], after[:_MAX_LINES]
    removed, added = _plain_lines("removed", before), _plain_lines("added", after)
    for number, (old, new) in enumerate(zip(before, after, strict=False)):
        runs = list(_runs(re.findall(r"\w+|\W", old), re.findall(r"\w+|\W", new)))
        if 2 * sum(len("".join(words)) for is_same, words, _ in runs if is_same) >= min(len(old), len(new)):
            removed[number] = Line("removed", [("".join(words), not is_same) for is_same, words, _ in runs])
            added[number] = Line("added", [("".join(words), not is_same) for is_same, _, words in runs])
    return removed + added


def _plain_lines(kind: str, texts: list[str]) -> list[Line]:
    return [Line(kind, [(text, False)]) for text in texts]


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


def _local_ordinal(moment: date) -> int:
    return times.to_local(times.from_datetime(moment)).toordinal()


def moments_of(facts: Sequence[Fact], earliest: datetime | None) -> list[datetime]:
    """Return the times that an axis must hold to reach from `earliest` to the last change in these facts."""
    ends = [moment for fact in facts for moment in (fact.valid_from or fact.recorded_at, fact.valid_to)]
    return list(filter(None, [earliest, *ends]))


def build_timeline(
    facts: Sequence[Fact], moments: Sequence[datetime], now: datetime, as_of: date | None
) -> Timeline:
    """Place facts on an axis that holds these moments.

    It ends soon after the last of them, not today, so old changes are not squeezed.
    """
    days = [_local_ordinal(moment) for moment in moments or [now]]
    margin = max((max(days) - min(days)) // 25, 1)
    first, last = max(min(days) - margin, 1), min(max(days) + 3 * margin, date.max.toordinal())

    def has_come(moment: datetime) -> bool:
        if as_of:
            return _local_ordinal(moment) <= as_of.toordinal()
        return times.instant(times.from_datetime(moment)) <= times.from_datetime(now)

    spans = [
        Span(
            fact,
            _local_ordinal(fact.valid_from) - first if fact.valid_from else 0,
            _local_ordinal(fact.valid_to) - first if fact.valid_to else None,
            (not fact.valid_from or has_come(fact.valid_from))
            and not (fact.valid_to and has_come(fact.valid_to)),
        )
        for fact in facts
    ]
    chosen = min(max(_local_ordinal(as_of or now), first), last) - first
    return Timeline(date.fromordinal(first), last - first, spans, chosen)
