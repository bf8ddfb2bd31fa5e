"""Which operations a scoped knowledge base offers. Any that is not listed here is refused.

The scope's database hides all other rows, so an operation may be listed if it reaches records only through
its context's `db`. One that reads this machine's files by itself, or changes settings, may not.
"""

from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from inspect import iscoroutinefunction
from typing import Any

from memex.domain.errors import NotAllowedError
from memex.runtime import freshness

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


class _Part:
    def __init__(self, name: str) -> None:
        self._module, _, self._class = name.partition(".")

    def __get__(self, kb: Any, _owner: type) -> Any:
        if kb is None:
            return self
        if self._class in kb._parts:
            return kb._parts[self._class]
        kind = getattr(import_module(f"{__package__}.{self._module}"), self._class)
        others = [kb._runtime] if self._class == "Sync" else []
        made = (confined(kind) if kb._context.db.scope else kind)(kb._context, *others)
        return kb._parts.setdefault(self._class, made)


def part(name: str) -> Any:
    """Declare a part of a knowledge base, such as `graph.Graph`. It is imported when it is first used."""
    return _Part(name)


@cache
def confined(kind: Any) -> Any:
    """Return the subclass of `KnowledgeBase`, or of one of its parts, that a scope uses."""
    offered, members = OFFERED.get(kind.__name__, "").split(), dict[str, Any]()
    for name in dir(kind):
        if not name.startswith("_") and not isinstance(member := getattr(kind, name), _Part):
            refusal = _refusing(name) if callable(member) else property(_refusing(name))
            members[name] = _in_scope(member) if name in offered else refusal
    return type(kind.__name__, (kind,), members)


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
