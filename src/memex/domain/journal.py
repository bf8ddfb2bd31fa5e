"""Mined conversations, diaries, and what is recalled for a prompt."""

from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True, kw_only=True)
class Mined:
    """`turns` and `memories` count what is new. `skipped` names each file that was left out, and why.

    `unplaced` gives the folder of each directory that is gone, and is not known to have been in a repository.
    """

    transcripts: int
    turns: int
    unchanged: int
    memories: dict[str, int]
    pending: int = 0
    skipped: list[str] = field(default_factory=list)
    unplaced: dict[str, str] = field(default_factory=dict)
    warning: str | None = None


@dataclass(frozen=True, kw_only=True)
class Diary:
    uri: str
    session_id: str
    title: str | None
    summary: str
    content: str
    exchange_count: int
    folder: str
    at: datetime


@dataclass(frozen=True, kw_only=True)
class Distilled:
    """`memories` counts the new facts by category. `warning` says why it stopped early."""

    conversations: int
    memories: dict[str, int]
    warning: str | None = None
