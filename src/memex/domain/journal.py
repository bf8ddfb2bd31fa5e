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


@dataclass(frozen=True, kw_only=True)
class Conversation:
    """`uri` addresses its diary, and `id` is what the `conversation` filter takes. `at` is when it ended.

    `files` are those that it changed, the most often first, and `open` the to-dos that it left.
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
    """A record that a hook gave. `why` has each signal's part in the log-odds of its `chance`.

    `preview` is the record as it stands now, and empty once it is forgotten.
    """

    uri: str
    preview: str
    chance: float
    why: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Recall:
    """One answer of a hook, to a `start`, a `prompt` or an `error`. Only a captured prompt has its text."""

    at: datetime
    event: str
    conversation: str
    folder: str
    prompt: str | None
    items: list[Reminder]
    tokens: int


@dataclass(frozen=True, kw_only=True)
class Weighed(Reminder):
    """A candidate for a prompt. A hook speaks if the `chance` of one is at least what it `needs`."""

    needs: float
    given: bool
