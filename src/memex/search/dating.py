"""Signals for a query that names a time, or asks for one."""

import math
from collections.abc import Sequence

from memex.domain import times
from memex.search.candidates import Channel, Pool
from memex.search.query import Query
from memex.storage import filters, passages
from memex.storage.database import Transaction
from memex.storage.passages import Entry
from memex.text.periods import Period, periods_in, tells_time

# People tell of a thing in the days after it, and less often before.
_FADES_AFTER, _FADES_BEFORE = 7 * times.DAY, 2 * times.DAY
_FOUND_BY_DATE = 30


def add_signals(tx: Transaction, query: Query, pool: Pool, channels: Sequence[Channel]) -> None:
    if not query.periods and not query.asks_when:
        return
    for period in query.periods:
        dated = pool.where & filters.dated(period.start, period.end + _FADES_AFTER)
        pool.include(key for channel in channels for key in channel.find(dated, _FOUND_BY_DATE))
        if query.is_only_a_time:  # "What happened yesterday?"
            during = pool.where & filters.dated(period.start, period.end)
            then = passages.latest(tx, during, _FOUND_BY_DATE)
            pool.include(then)
            for key in then:
                pool.by_key[key].evidence["date"] = 1.0
    for candidate in pool.candidates:
        entry = candidate.entry
        is_told = entry.kind not in ("doc", "code") and tells_time(entry.text)
        candidate.signals["tells_time"] = is_told
        if query.periods:
            candidate.signals["date"] = max(_fit(period, entry, is_told) for period in query.periods)


def _fit(asked: Period, entry: Entry, is_told: bool) -> float:
    start, end, _ = asked.nearest_to(entry.at)
    if start <= entry.at < end:
        return 1.0
    fit = math.exp((end - entry.at) / _FADES_AFTER if entry.at >= end else (entry.at - start) / _FADES_BEFORE)
    for told in periods_in(entry.text, entry.at) if is_told else ():
        if told.start < end and start < told.end:  # "Last year" says little of any one day in it.
            fit = max(fit, min(1.0, (end - start + _FADES_AFTER) / (told.end - told.start)))
    return fit
