"""Dates and counts as every front end writes them for a person."""

from datetime import datetime

from memex.domain.reports import AgentUsage
from memex.domain.times import rfc3339


def day(moment: datetime | None) -> str:
    return rfc3339(moment)[:10] if moment else ""


def count(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def agent_usage(used: AgentUsage) -> str:
    today = (
        f"{used.calls_today:,} of {count(used.calls_a_day, 'call')} and {count(used.tokens_today, 'token')}"
    )
    in_all = f"{count(used.calls, 'call')} and {count(used.tokens, 'token')}"
    return f"{used.name}: {today} today, {in_all} in all; {count(used.waiting, 'conversation')} waiting"
