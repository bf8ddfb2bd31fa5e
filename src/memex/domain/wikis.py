"""The records that wiki operations return. Paths are relative to a wiki's `wiki/` folder."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

JobKind = Literal["ingest", "query", "lint"]
JobState = Literal["queued", "running", "failed", "review", "completed", "reverted"]
FindingKind = Literal[
    "broken_link",
    "one_way_link",
    "no_related",
    "orphan",
    "missing_citation",
    "source_changed",
    "duplicate",
    "unreadable",
    "hand_written",
    "pending",
    "not_saved",
]

# The kind that all of a wiki's jobs have in the common queue.
QUEUE_KIND = "wiki"


@dataclass(frozen=True, kw_only=True)
class WikiInfo:
    """A wiki.

    `owner` is a uid, or None for the account that holds the files. `pending` sources await an ingest.
    """

    id: str
    name: str
    path: str
    owner: int | None
    runner: str | None
    model: str | None
    allowed_tools: list[str]
    instructions: str
    pages: int
    sources: int
    pending: list[str]
    created_at: datetime


@dataclass(frozen=True, kw_only=True)
class WikiFile:
    path: str
    size: int
    modified_at: datetime


@dataclass(frozen=True, kw_only=True)
class Finding:
    """Something that a job noticed, for a person to read."""

    kind: FindingKind
    path: str
    detail: str
    repaired: bool = False


@dataclass(frozen=True, kw_only=True)
class PageChange:
    """A job's change to one page. A new page has no `before`. `sources` are those that caused it."""

    path: str
    before: str | None
    after: str
    sources: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class WikiJob:
    """One job of a wiki's agent.

    `answer` is the answer to a query, or else the agent's report. `pages` are those that it changed.
    """

    number: int
    wiki: str
    kind: JobKind
    status: JobState
    created_at: datetime
    sources: list[str] = field(default_factory=list)
    question: str | None = None
    answer: str | None = None
    pages: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    error: str | None = None
    started_at: datetime | None = None
    completed_at: datetime | None = None

    @property
    def is_finished(self) -> bool:
        return self.status not in ("queued", "running")
