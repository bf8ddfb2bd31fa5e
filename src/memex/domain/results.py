"""The records that a search returns."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from memex.domain.records import Replacement
from memex.domain.vocabulary import Trust


@dataclass(frozen=True, kw_only=True)
class Signal:
    """How one channel ranked and scored a hit."""

    rank: int
    raw: float
    contribution: float
    terms: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Why:
    """The parts of a hit's score, which is the sum of the channels' contributions and the adjustments."""

    channels: dict[str, Signal]
    adjustments: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Hit:
    """One result of a search.

    `content` is the best passage, which `passage_uri` addresses; `uri` addresses the whole record.

    `outdated` means that something later has replaced all that it states, and `possibly_changed` that it may
    have, or has replaced a part; `changed_by` has the later statement. A `stale` page cites something which
    has since changed. A hit of type `web` is not stored, and its `uri` is its URL. An agent's turn has the
    beginning of the `request` that it answers, and the `files` that were changed. `gone` has the files and
    symbols that it names and that its project's code no longer has.
    """

    id: str
    kb_id: str
    type: str
    content: str
    score: float
    uri: str
    source_uri: str | None
    title: str | None
    at: datetime
    trust: Trust
    metadata: dict[str, Any]
    folder: str
    passage_uri: str | None = None
    section: str | None = None
    speaker: str | None = None
    version: str | None = None
    outdated: bool = False
    stale: bool = False
    conflicts: list[str] = field(default_factory=list)
    why: Why | None = None
    category: str | None = None
    conversation: str | None = None
    branch: str | None = None
    request: str | None = None
    files: list[str] = field(default_factory=list)
    possibly_changed: bool = False
    changed_by: Replacement | None = None
    gone: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class ChannelReport:
    """Whether one search channel ran, why, and how many candidates it found."""

    name: str
    ran: bool
    reason: str
    candidates: int
    milliseconds: float


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """How a search ran. `excluded` and `cutoff` count the matches that each filter and each cut removed."""

    mode: str
    profile: str
    terms: list[str]
    channels: list[ChannelReport]
    excluded: dict[str, int]
    cutoff: dict[str, int]
    verdict: str | None = None


@dataclass(frozen=True, kw_only=True)
class SearchResult:
    """The hits of a search.

    `degraded` means that semantic search did not run, or not in full. `omitted` has the addresses of the hits
    that did not fit the token budget.
    """

    results: list[Hit]
    degraded: bool
    reason: str | None = None
    hint: str | None = None
    warning: str | None = None
    truncated: bool = False
    omitted: list[str] = field(default_factory=list)
    explanation: Explanation | None = None
