"""How a knowledge base is used: reads of its records, recent searches, and calls to the user's agent."""

import json
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, time, timedelta
from typing import NamedTuple

from memex.domain import times
from memex.domain.errors import MemexError
from memex.domain.names import id_in
from memex.domain.reports import LoggedQuery
from memex.storage import properties
from memex.storage.database import Database, Transaction

OWNER_TABLES = ("sources", "facts")


def record_use(tx: Transaction, ids: Collection[str]) -> None:
    """Count a use of each record: a read, an injection or a citation."""
    for table in OWNER_TABLES:
        sql = f"UPDATE {table} SET uses = uses + 1, used_at = :now WHERE id IN :ids AND archived_at IS NULL"
        tx.run(sql, ids=ids, now=times.now())


def try_record_use(db: Database, addresses: Collection[str]) -> None:
    """Count a use of each address, unless that would mean waiting for a writer."""
    if addresses:
        with suppress(MemexError), db.try_write() as tx:
            record_use(tx, list(map(id_in, addresses)))


def record_listing(tx: Transaction, ids: Collection[str]) -> None:
    """Record that records were listed. It is written at most once a day, so most searches write nothing."""
    now = times.now()
    for table in OWNER_TABLES:
        sql = f"UPDATE {table} SET listed_at = :now WHERE id IN :ids AND COALESCE(listed_at, 0) < :stale"
        tx.run(sql, ids=ids, now=now, stale=now - times.DAY)


def log_query(
    tx: Transaction, keep: int, *, query: str, channel: str, hits: int, milliseconds: float
) -> None:
    """Log a search, and keep only the latest `keep`."""
    number = properties.advance(tx, "queries", 1)
    entry = {"query": query, "channel": channel, "hits": hits, "milliseconds": milliseconds}
    tx.insert("queries", [{"number": number, "at": times.now(), **entry}])
    tx.run("DELETE FROM queries WHERE number <= :oldest", oldest=number - keep)


def recent_queries(tx: Transaction, limit: int) -> list[LoggedQuery]:
    rows = tx.rows(
        "SELECT at, query, channel, hits, milliseconds FROM queries ORDER BY number DESC LIMIT :limit",
        limit=limit,
    )
    return [LoggedQuery(at=times.to_datetime(int(row.pop("at"))), **row) for row in rows]


def clear_queries(tx: Transaction) -> bool:
    """Empty the log, except for the searches of scopes that cannot see this one. True if any went."""
    nested = "substr(scope, 1, length(:scope)) = :scope OR substr(:scope, 1, length(scope)) = scope"
    return bool(tx.whole.run(f"DELETE FROM queries WHERE scope IS NULL OR {nested}", scope=tx.scope or ""))


class AgentUsage(NamedTuple):
    day: str
    calls_today: int = 0
    tokens_today: int = 0
    calls: int = 0
    tokens: int = 0


def get_agent_usage(tx: Transaction) -> AgentUsage:
    """Return the counts. Those for today start at zero on each local day."""
    today = _local_now().date().isoformat()
    stored = properties.get_all(tx).get("agent_usage")
    usage = AgentUsage(*json.loads(stored)) if stored else AgentUsage(today)
    return usage if usage.day == today else AgentUsage(today, calls=usage.calls, tokens=usage.tokens)


def add_agent_usage(tx: Transaction, calls: int = 0, tokens: int = 0) -> None:
    old = get_agent_usage(tx)
    new = AgentUsage(
        old.day, old.calls_today + calls, old.tokens_today + tokens, old.calls + calls, old.tokens + tokens
    )
    properties.put(tx, agent_usage=json.dumps(new))


def seconds_left_today() -> float:
    now = _local_now()
    return (datetime.combine(now.date() + timedelta(days=1), time(), now.tzinfo) - now).total_seconds()


def _local_now() -> datetime:
    return times.to_datetime(times.now()).astimezone()
