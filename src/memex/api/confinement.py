"""Which operations a scoped knowledge base offers. Any that is not listed here is refused.

The scope's database hides all other rows, so an operation may be listed if it reaches records only through
its context's `db`. One that reads this machine's files by itself, or changes settings, may not.
"""

from collections.abc import Callable
from functools import cache, wraps
from inspect import iscoroutinefunction
from typing import Any, TypeVar

from memex.domain.errors import NotAllowedError
from memex.runtime import freshness
from memex.runtime.context import Context

OFFERED = {
    "KnowledgeBase": (
        "scoped erase store ingest ingest_folder import_records update remember pin mute forget delete"
        " correct move move_folder restore promote demote search explain read describe history ls"
        " facts folders export info status stats recent_queries"
    ),
    "Graph": (
        "entities entity relations relation traverse explore communities merge unmerge alias reviews"
        " keep_apart"
    ),
    "Journal": "turns_around write_diary diaries diary conversations recalls explain context brief",
    "Chat": "add context recall aadd acontext",
    "Values": "put get delete search namespaces",
    "Review": "factcheck changes confirm inbox keep reopen compact apply submit lint pages",
    "FeedbackLog": "record search topics",
    "Upkeep": "decay prune consolidate run restore archived strength links",
    "Jobs": "list get wait retry run",
    "Vaults": "list visible",
}

Part = TypeVar("Part")


def part_for(part: Callable[..., Part], context: Context, *others: object) -> Part:
    """Make a part of a knowledge base, such as its `Graph`."""
    return (confined(part) if context.db.scope else part)(context, *others)


@cache
def confined(part: Any) -> Any:
    """Return the subclass of `KnowledgeBase`, or of one of its parts, that a scope uses."""
    offered, members = OFFERED.get(part.__name__, "").split(), dict[str, Any]()
    for name in dir(part):
        if not name.startswith("_"):
            member = getattr(part, name)
            refusal = _refusing(name) if callable(member) else property(_refusing(name))
            members[name] = _in_scope(member) if name in offered else refusal
    return type(part.__name__, (part,), members)


def _in_scope(method: Callable[..., Any]) -> Callable[..., Any]:
    if method.__name__ == "scoped":  # A scope that is only passed through takes in nothing.
        return method
    if iscoroutinefunction(method):  # It calls its plain twin in a thread, where the database may be used.
        return method

    @wraps(method)
    def call(self: Any, /, *arguments: Any, **named: Any) -> Any:
        freshness.take_in_scope(self._context)
        return method(self, *arguments, **named)

    return call


def _refusing(name: str) -> Callable[..., Any]:
    def refuse(*_arguments: Any, **_named: Any) -> Any:
        raise NotAllowedError(f"{name} works on a whole knowledge base, and not in a scope")

    return refuse
