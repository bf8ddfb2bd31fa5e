"""Dates, counts and marks as every front end writes them for a person."""

from datetime import datetime

from memex.api.support import one_line_preview
from memex.domain.records import Fact, Replacement, Source
from memex.domain.reports import AgentUsage
from memex.domain.results import Hit
from memex.domain.times import rfc3339


def day(moment: datetime | None) -> str:
    return rfc3339(moment)[:10] if moment else ""


def count(number: int, one: str, many: str | None = None) -> str:
    """Return a number with its noun, as in "1 note" or "2,000 notes"."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def agent_usage(used: AgentUsage) -> str:
    """Say in one line how much an agent has been used, today and in all."""
    today = (
        f"{used.calls_today:,} of {count(used.calls_a_day, 'call')} and {count(used.tokens_today, 'token')}"
    )
    in_all = f"{count(used.calls, 'call')} and {count(used.tokens, 'token')}"
    return f"{used.name}: {today} today, {in_all} in all; {count(used.waiting, 'conversation')} waiting"


def standing(record: Hit | Source | Fact) -> str:
    """Return the mark of a record that something later has changed, or nothing."""
    if record.outdated:
        return "outdated"
    if record.changed_by and record.changed_by.sure:
        return "partly outdated"
    return "possibly changed" if record.possibly_changed else ""


def gone_told(record: Hit | Source | Fact) -> str:
    """Say which of the files and symbols that a record names its project no longer has, or nothing."""
    return f"Gone from the code: {', '.join(record.gone)}" if record.gone else ""


def change_told(change: Replacement, whole: bool) -> str:
    """Say in one line what changed a statement. `whole` is false if its record also says something else."""
    verb = "Replaced" if whole else "Replaced in part" if change.sure else "May have changed"
    later = one_line_preview(change.later_statement, 200)
    return f"{verb} on {day(change.at)}{' by' if change.sure else ''}: {later}"
