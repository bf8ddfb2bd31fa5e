"""What a search gives back."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from memex.domain.records import Replacement
from memex.domain.vocabulary import Trust


@dataclass(frozen=True, kw_only=True)
class Signal:
    """What one channel made of a hit."""

    rank: int
    raw: float
    contribution: float
    terms: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Why:
    """A hit's score is the sum of its channels' contributions and its adjustments."""

    channels: dict[str, Signal]
    adjustments: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Hit:
    """`content` is the best passage, which `passage_uri` addresses; `uri` addresses the whole record.

    `outdated` means that something later has replaced all that it states, and `possibly_changed` that it
    may have, or has replaced a part; `changed_by` has the later statement. A `stale` page cites something
    which has since changed. A hit of type `web` is not stored, and its `uri` is its URL. An
    agent's turn has the beginning of the `request` that it answers, and the `files` that were changed.
    `gone` has the files and symbols that it names and that its project's code no longer has.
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
    name: str
    ran: bool
    reason: str
    candidates: int
    milliseconds: float


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """`excluded` counts the matches that each filter removed; `cutoff` those that each cut removed."""

    mode: str
    profile: str
    terms: list[str]
    channels: list[ChannelReport]
    excluded: dict[str, int]
    cutoff: dict[str, int]
    verdict: str | None = None


@dataclass(frozen=True, kw_only=True)
class SearchResult:
    """`degraded` means that meaning was not, or not fully, searched. `omitted` did not fit the budget."""

    results: list[Hit]
    degraded: bool
    reason: str | None = None
    hint: str | None = None
    warning: str | None = None
    truncated: bool = False
    omitted: list[str] = field(default_factory=list)
    explanation: Explanation | None = None
