"""Mined conversations, diaries, and what is recalled for a prompt."""

from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True, kw_only=True)
class Mined:
    """The result of mining transcripts.

    `turns` and `memories` count what is new. `skipped` names each file that was left out, and why. `unplaced`
    gives the folder chosen for each directory that is gone and belongs to no known repository.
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
    """The summary of one conversation."""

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
    """The result of distilling. `memories` counts new facts by category; `warning` says why it stopped."""

    conversations: int
    memories: dict[str, int]
    warning: str | None = None


@dataclass(frozen=True, kw_only=True)
class Conversation:
    """One conversation in brief.

    `uri` is the address of its diary, `id` is what the `conversation` filter takes, and `at` is when it
    ended. `files` are those that it changed, most often changed first, and `open` its unfinished to-dos.
    """

    uri: str
    id: str
    at: datetime
    folder: str
    exchanges: int
    goal: str
    outcome: str
    branch: str | None = None
    commit: str | None = None
    files: list[str] = field(default_factory=list)
    open: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Reminder:
    """A record that a hook gave to an agent.

    `why` has each signal's part in the log-odds of its `chance` of helping. `preview` is the record's current
    text, and empty once it is forgotten.
    """

    uri: str
    preview: str
    chance: float
    why: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Recall:
    """What a hook gave for one `start`, `prompt` or `error`. `prompt` is set only if it was captured."""

    at: datetime
    event: str
    conversation: str
    folder: str
    prompt: str | None
    items: list[Reminder]
    tokens: int


@dataclass(frozen=True, kw_only=True)
class Weighed(Reminder):
    """A candidate reminder for a prompt. A hook speaks if one's `chance` is at least what it `needs`."""

    needs: float
    given: bool
