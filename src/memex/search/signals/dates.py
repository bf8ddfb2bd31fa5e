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
from memex.text.dates import Period, mentions_time, periods_in

# People mention an event in the days after it, and less often before it.
_FADES_AFTER, _FADES_BEFORE = 7 * times.DAY, 2 * times.DAY
MAX_FOUND_BY_DATE = 30


def add_signals(tx: Transaction, query: Query, pool: Pool, channels: Sequence[Channel]) -> None:
    """Bring in passages from the periods that the query names, and add the date signals to all."""
    if not query.periods and not query.asks_when:
        return
    for period in query.periods:
        end = period.end + -period.end % times.DAY  # In whole days, which filters take as local ones.
        dated = pool.where & filters.dated(period.start, end + _FADES_AFTER)
        pool.include(key for channel in channels for key in channel.find(dated, MAX_FOUND_BY_DATE))
        if query.is_only_a_time:  # "What happened yesterday?"
            during = pool.where & filters.dated(period.start, end)
            latest = passages.latest(tx, during, MAX_FOUND_BY_DATE)
            pool.include(latest)
            for key in latest:
                pool.by_key[key].evidence["date"] = 1.0
    for candidate in pool.candidates:
        entry = candidate.entry
        mentions_a_time = entry.kind not in ("doc", "code") and mentions_time(entry.text)
        candidate.signals["tells_time"] = mentions_a_time
        if query.periods:
            candidate.signals["date"] = max(
                _date_match(period, entry, mentions_a_time) for period in query.periods
            )


def _date_match(asked: Period, entry: Entry, mentions_a_time: bool) -> float:
    """Return 1 for a passage from the period, and less for one that is near it or mentions it."""
    at = times.on_clock(entry.at)
    start, end, _ = asked.nearest_to(at)
    if start <= at < end:
        return 1.0
    fit = math.exp((end - at) / _FADES_AFTER if at >= end else (at - start) / _FADES_BEFORE)
    for mentioned in periods_in(entry.text, entry.at) if mentions_a_time else ():
        if mentioned.start < end and start < mentioned.end:  # "Last year" says little of any one day in it.
            fit = max(fit, min(1.0, (end - start + _FADES_AFTER) / (mentioned.end - mentioned.start)))
    return fit
