"""What a runner is given, and what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from memex.wiki.pages import Pages


@dataclass(frozen=True, kw_only=True)
class Task:
    """What a runner is given.

    `writes` lets it edit pages, and `looks_outside` lets it use the optional tools and servers. `problems`
    returns what would be wrong with some written texts and an answer.
    """

    rules: str
    request: str
    pages: Pages
    index: str
    writes: bool
    looks_outside: bool
    problems: Callable[[Mapping[str, str], str], list[str]]


@dataclass(frozen=True)
class Work:
    """What an agent wrote, by path, and its final reply."""

    written: dict[str, str]
    answer: str
