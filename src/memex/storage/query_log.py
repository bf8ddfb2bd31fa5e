"""The most recent searches."""

from memex.domain import times
from memex.domain.reports import LoggedQuery
from memex.storage import properties
from memex.storage.database import Transaction


def add(tx: Transaction, keep: int, *, query: str, channel: str, hits: int, milliseconds: float) -> None:
    """Log a search, and keep only the latest `keep`."""
    number = properties.advance(tx, "queries", 1)
    entry = {"query": query, "channel": channel, "hits": hits, "milliseconds": milliseconds}
    tx.insert("queries", [{"number": number, "at": times.now(), **entry}])
    tx.run("DELETE FROM queries WHERE number <= :oldest", oldest=number - keep)


def recent(tx: Transaction, limit: int) -> list[LoggedQuery]:
    rows = tx.rows(
        "SELECT at, query, channel, hits, milliseconds FROM queries ORDER BY number DESC LIMIT :limit",
        limit=limit,
    )
    return [LoggedQuery(at=times.to_datetime(int(row.pop("at"))), **row) for row in rows]


def clear(tx: Transaction) -> bool:
    """Empty the log. Return whether it held anything."""
    return bool(tx.run("DELETE FROM queries"))
