"""What a runner is given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from memex.wiki.pages import Pages


@dataclass(frozen=True, kw_only=True)
class Task:
    """`problems` says what would be wrong with these written texts and this answer."""

    rules: str
    request: str
    pages: Pages
    index: str
    writes: bool
    looks_outside: bool
    problems: Callable[[Mapping[str, str], str], list[str]]


@dataclass(frozen=True)
class Work:
    """What an agent wrote, by path, and its last words."""

    written: dict[str, str]
    answer: str
