"""Counts of the calls and tokens that a knowledge base has spent on the user's agent, today and in total."""

import json
from datetime import datetime, time, timedelta
from typing import NamedTuple

from memex.domain import times
from memex.storage import properties
from memex.storage.database import Transaction


class Usage(NamedTuple):
    day: str
    calls_today: int = 0
    tokens_today: int = 0
    calls: int = 0
    tokens: int = 0


def get(tx: Transaction) -> Usage:
    """Return the counts. Those for today start at zero on each local day."""
    today = _local_now().date().isoformat()
    stored = properties.get_all(tx).get("agent_usage")
    usage = Usage(*json.loads(stored)) if stored else Usage(today)
    return usage if usage.day == today else Usage(today, calls=usage.calls, tokens=usage.tokens)


def add(tx: Transaction, calls: int = 0, tokens: int = 0) -> None:
    old = get(tx)
    new = Usage(
        old.day, old.calls_today + calls, old.tokens_today + tokens, old.calls + calls, old.tokens + tokens
    )
    properties.put(tx, agent_usage=json.dumps(new))


def seconds_left_today() -> float:
    now = _local_now()
    return (datetime.combine(now.date() + timedelta(days=1), time(), now.tzinfo) - now).total_seconds()


def _local_now() -> datetime:
    return times.to_datetime(times.now()).astimezone()
