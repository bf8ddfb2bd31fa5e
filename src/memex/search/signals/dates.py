"""Signals for a query that names a time, or asks for one."""

import math
from collections.abc import Sequence

from memex.domain import times
from memex.search.query import Query
from memex.search.ranking import Channel, Pool
from memex.storage import filters
from memex.storage.database import Transaction
from memex.storage.records import passages
from memex.storage.records.passages import Entry
from memex.text.dates import Period, mentions_time, periods_in, relative_periods

# People mention an event in the days after it, and less often before it.
_FADES_AFTER, _FADES_BEFORE = 7 * times.DAY, 2 * times.DAY
MAX_FOUND_BY_DATE, MAX_READ_AROUND = 30, 300


def add_signals(
    tx: Transaction, query: Query, pool: Pool, channels: Sequence[Channel], by_words: bool
) -> None:
    """Bring in passages from the periods that the query names, and add the date signals to all.

    `by_words` is for a search of keywords alone, which must find a word whatever it meant.
    """
    if not query.periods and not query.asks_when:
        return
    for period in query.periods:
        end = period.end + -period.end % times.DAY  # In whole days, which filters take as local ones.
        dated = pool.where & filters.dated(period.start, end + _FADES_AFTER)
        pool.include(key for channel in channels for key in channel.find(dated, MAX_FOUND_BY_DATE))
        if query.is_only_a_time:  # "What happened yesterday?"
            _include_all_of(tx, pool, period._replace(end=end))
    for candidate in pool.candidates:
        entry = candidate.entry
        mentions_a_time = _is_of_its_day(entry) and mentions_time(entry.text)
        candidate.signals["tells_time"] = mentions_a_time
        if query.periods:
            candidate.signals["date"] = max(
                _date_match(period, entry, mentions_a_time) for period in query.periods
            )
    if query.relative:
        _set_aside_other_days(query, pool, may_drop=query.is_only_a_time and not by_words)


def _include_all_of(tx: Transaction, pool: Pool, period: Period) -> None:
    """Bring in the latest passages from a period, and those that speak of it from the days around it."""
    during = pool.where & filters.dated(period.start, period.end)
    keys = passages.latest(tx, during, MAX_FOUND_BY_DATE)
    for start, end in ((period.start - _FADES_BEFORE, period.start), (period.end, period.end + _FADES_AFTER)):
        near = passages.latest(tx, pool.where & filters.dated(start, end), MAX_READ_AROUND)
        keys += [entry.key for entry in passages.entries(tx, near) if _speaks_of(entry, period)]
    pool.include(keys)
    for key in keys:
        pool.by_key[key].evidence["date"] = 1.0


def _set_aside_other_days(query: Query, pool: Pool, may_drop: bool) -> None:
    """Count against a passage whose "yesterday" is another day than the query's, though the words match.

    If nothing is from the time asked, the query may be quoting the passage, which then keeps its place.
    """
    from_then = {
        key
        for key, candidate in pool.by_key.items()
        if any(period.start <= times.on_clock(candidate.entry.at) < period.end for period in query.periods)
    }
    for candidate in pool.candidates if from_then or may_drop else ():
        entry = candidate.entry
        if entry.key in from_then or not (phrases := relative_periods(entry.text, entry.at)):
            continue
        if any(_speaks_of(entry, period) for period in query.periods):
            candidate.signals["date"] = 1.0
        elif any(_overlap(meant, asked) for meant in phrases.values() for asked in query.periods):
            continue
        elif may_drop:
            del pool.by_key[entry.key]
        elif not query.relative.isdisjoint(phrases):
            candidate.signals |= {"date": -1.0, "tells_time": False}


def _is_of_its_day(entry: Entry) -> bool:
    """False for a document without a date of its own, whose relative words cannot be placed."""
    return entry.kind not in ("doc", "code") or times.floats(entry.at)


def _speaks_of(entry: Entry, asked: Period) -> bool:
    """True if a relative phrase in the passage meant a time within the period."""
    meant = relative_periods(entry.text, entry.at).values() if _is_of_its_day(entry) else ()
    return any(asked.start <= period.start and period.end <= asked.end for period in meant)


def _overlap(one: Period, other: Period) -> bool:
    return one.start < other.end and other.start < one.end


def _date_match(asked: Period, entry: Entry, mentions_a_time: bool) -> float:
    """Return 1 for a passage from the period, and less for one that is near it or mentions it."""
    at = times.on_clock(entry.at)
    start, end, _ = asked = asked.nearest_to(at)
    if start <= at < end:
        return 1.0
    fit = math.exp((end - at) / _FADES_AFTER if at >= end else (at - start) / _FADES_BEFORE)
    for mentioned in periods_in(entry.text, entry.at) if mentions_a_time else ():
        if _overlap(mentioned, asked):  # "Last year" says little of any one day in it.
            fit = max(fit, min(1.0, (end - start + _FADES_AFTER) / (mentioned.end - mentioned.start)))
    return fit
