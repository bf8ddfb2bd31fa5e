"""The records that writes and reads return, and their JSON form, which is the same for every front end."""

import json
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from datetime import datetime
from typing import Any, Literal

from memex.domain.names import Trust
from memex.domain.times import rfc3339
from memex.domain.upkeep import Strength

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the amount done and the total."""


def no_progress(stage: str, done: int, total: int) -> None:
    """Ignore progress. It is the default `Progress`."""


@dataclass(frozen=True, kw_only=True)
class Replacement:
    """A later statement that replaces an earlier one: surely, or else possibly.

    `at` is the later's time. `whole` is false if the earlier record also says something else.
    """

    uri: str
    statement: str
    later_uri: str
    later_statement: str
    at: datetime
    sure: bool
    whole: bool
    confidence: float


@dataclass(frozen=True, kw_only=True)
class Stored:
    """The result of storing a text.

    `pending` counts the passages that have no vector yet, so that only keywords find them. `job` is the id of
    the job that finds its entities and relations. For a conversation, `uri` is its first turn, and forgetting
    `thread` forgets them all. `redacted` is true if secrets were removed from a document, and `unread` counts
    and names what could not be read in it, such as scanned pages.
    """

    uri: str
    revision: int
    unchanged: bool
    chunks: int
    pending: int
    trust: Trust
    folder: str = ""
    thread: str | None = None
    job: str | None = None
    redacted: bool = False
    unread: list[str] = field(default_factory=list)
    warning: str | None = None
    changes: list[Replacement] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Imported:
    """The result of a bulk write. `skipped` names each input that was left out, and why.

    `elsewhere` counts the files that were ingested before into another project, or into none, and stay there.
    `redacted` names the files from which secrets or private spans were removed, and `unread` what could not
    be read in the files that were taken. Of a folder that is ingested again, `renamed` gives each new path by
    the old, and `retired` the address of each file or rule that is gone. For another memory, `product` is its
    name, `folders` counts the new records in each, and `unplaced` has those of projects that were not found.
    """

    added: int
    revised: int
    unchanged: int
    pending: int
    elsewhere: int = 0
    skipped: list[str] = field(default_factory=list)
    redacted: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    retired: dict[str, str] = field(default_factory=dict)
    warning: str | None = None
    product: str | None = None
    folders: dict[str, int] = field(default_factory=dict)
    unplaced: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class OtherMemory:
    """Another product's store. `new` counts the `records` not imported yet, unless it has a `problem`."""

    product: str
    path: str
    records: int
    new: int
    problem: str | None = None


@dataclass(frozen=True, kw_only=True)
class Moved:
    """The result of moving a folder.

    `duplicates` counts the records that the new folder already had; one copy of each is archived.
    """

    old: str
    new: str
    sources: int
    facts: int
    duplicates: int


ShareOutcome = Literal["written", "updated", "unchanged", "edited", "removed"]


@dataclass(frozen=True, kw_only=True)
class Shared:
    """The result of sharing a record, whose file is at `path` within `repository`.

    The `outcome` is edited if someone has changed the file, which is then left alone. `redacted` says that
    `text` lacks secrets, local paths or local names that the record has.
    """

    uri: str
    repository: str
    path: str
    text: str
    outcome: ShareOutcome
    redacted: bool


@dataclass(frozen=True, kw_only=True)
class SharedText:
    """The whole text of a file that a team shares, at `path` in the repository of the project `folder`.

    `uri` is the address of this very text: an edited file has another.
    """

    uri: str
    folder: str
    path: str | None
    text: str
    category: str | None
    approved: bool
    declined: bool


@dataclass(frozen=True, kw_only=True)
class Forgotten:
    """The result of forgetting a record.

    `also` has the addresses of what went with it: facts that rested only on it, repeats, a thread's turns.
    """

    uri: str
    redacted: bool
    also: list[str]


@dataclass(frozen=True, kw_only=True)
class Retirement:
    """When and why a record left search."""

    at: datetime
    reason: str
    redacted: bool


@dataclass(frozen=True, kw_only=True)
class Citation:
    """The record that a page cites as `[number]`. `change` says what became of it since, such as revised."""

    number: int
    uri: str
    change: str | None = None


@dataclass(frozen=True, kw_only=True)
class Source:
    """A stored text: a memory, message, document, note or page.

    `merged` has the addresses of the duplicates merged into it, whose tags and observations it includes. A
    turn has the `files` that its exchange changed, and the `commit` that it made.
    """

    uri: str
    kind: str
    title: str | None
    source_uri: str | None
    folder: str
    tags: list[str]
    at: datetime
    trust: Trust
    revision: int
    preview: str
    observations: int
    created_at: datetime
    metadata: dict[str, Any] = field(default_factory=dict)
    speaker: str | None = None
    thread: str | None = None
    library: str | None = None
    version: str | None = None
    origin: str | None = None
    expires_at: datetime | None = None
    superseded_by: str | None = None
    forgotten: Retirement | None = None
    citations: list[Citation] = field(default_factory=list)
    stale: bool = False
    retired_at: datetime | None = None
    archived_at: datetime | None = None
    merged_into: str | None = None
    merged: list[str] = field(default_factory=list)
    category: str | None = None
    pinned: bool = False
    muted: bool = False
    branch: str | None = None
    commit: str | None = None
    files: list[str] = field(default_factory=list)
    outdated: bool = False
    possibly_changed: bool = False
    changed_by: Replacement | None = None
    gone: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Fact:
    """A stored statement. `valid_to` is when it stopped holding: as stated, or when it was superseded."""

    uri: str
    statement: str
    folder: str
    trust: Trust
    weight: float
    valid_from: datetime | None
    valid_to: datetime | None
    recorded_at: datetime
    about: list[str] = field(default_factory=list)
    relations: list[dict[str, str]] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)
    origin: str | None = None
    superseded_by: str | None = None
    ended_because: str | None = None
    conflicts: list[str] = field(default_factory=list)
    forgotten: Retirement | None = None
    archived_at: datetime | None = None
    merged_into: str | None = None
    merged: list[str] = field(default_factory=list)
    category: str | None = None
    pinned: bool = False
    muted: bool = False
    outdated: bool = False
    possibly_changed: bool = False
    changed_by: Replacement | None = None
    gone: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Entity:
    """A named thing in the graph, such as a person, project or tool."""

    id: str
    kb_id: str
    uri: str
    name: str
    type: str
    summary: str
    created_at: datetime
    updated_at: datetime
    aliases: list[str] = field(default_factory=list)
    retired_at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Remembered:
    """The result of remembering a fact.

    `conflict` is set in place of `superseded` when the older record has the higher trust. `changes` lists
    what the fact replaces, may replace, or is replaced by. `may_contradict` has the facts among those, and
    any fact of the same time that disagrees with it.
    """

    uri: str
    trust: Trust
    unchanged: bool
    pending: int
    folder: str = ""
    superseded: str | None = None
    conflict: str | None = None
    may_contradict: list[Fact] = field(default_factory=list)
    warning: str | None = None
    changes: list[Replacement] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Neighbour:
    """A turn near the one that was read. `position` is `before` or `after`."""

    uri: str
    position: str
    speaker: str | None
    preview: str


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The text at an address. If it is `truncated`, read on from `next_offset`.

    `strength` is the record's strength before this read, which counts as a use.
    """

    uri: str
    title: str | None
    content: str
    truncated: bool
    provenance: Source | Fact | Entity
    next_offset: int | None = None
    strength: Strength | None = None
    neighbours: list[Neighbour] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Event:
    """One entry of the audit log. `uri` is the address that it concerns, and `writer` an editor or token."""

    at: datetime
    action: str
    channel: str
    trust: Trust
    uri: str
    writer: str | None = None


@dataclass(frozen=True, kw_only=True)
class Revision:
    uri: str
    number: int
    at: datetime
    title: str | None
    version: str | None
    content: str


@dataclass(frozen=True, kw_only=True)
class History:
    uri: str
    revisions: list[Revision]
    events: list[Event]


JobStatus = Literal["queued", "running", "completed", "failed"]


@dataclass(frozen=True, kw_only=True)
class Job:
    """A piece of background work. A running one is `stuck` if its process has died or stalled."""

    id: str
    kb_id: str
    kind: str
    status: JobStatus
    source: str
    attempts: int
    max_attempts: int
    created_at: datetime
    episode_id: str | None = None
    error: str | None = None
    started_at: datetime | None = None
    completed_at: datetime | None = None
    result: dict[str, Any] | None = None
    stuck: bool = False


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
class Added:
    """The result of adding messages. `uris` has the address of each new turn."""

    uris: list[str]
    pending: int
    warning: str | None = None


@dataclass(frozen=True, kw_only=True)
class Recollection:
    """A memory for the next prompt. A `caveat` is such as "may have changed since"."""

    uri: str
    content: str
    at: datetime
    speaker: str | None = None
    caveat: str | None = None


@dataclass(frozen=True, kw_only=True)
class Value:
    """A JSON value under its namespace and key. `score` says how well it matches a query, if it does."""

    uri: str
    namespace: tuple[str, ...]
    key: str
    value: Any
    created_at: datetime
    updated_at: datetime
    score: float | None = None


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

    `uri` is the address of its diary or else its last turn, `id` is what the `conversation` filter takes, and
    `at` is when it ended. `files` are those that it changed, most often first, and `open` its open to-dos.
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
class BriefItem:
    """One line of a brief, as the agent reads it. That of a diary has the id of its `conversation`."""

    uri: str
    label: str
    content: str
    at: datetime
    conversation: str | None = None


@dataclass(frozen=True, kw_only=True)
class Brief:
    """What a hook gives an agent as a conversation starts. If it is `withheld`, that says why."""

    text: str
    tokens: int
    items: list[BriefItem]
    branch: str | None = None
    withheld: str | None = None


@dataclass(frozen=True, kw_only=True)
class Weighed(Reminder):
    """A candidate reminder for a prompt. A hook speaks if one's `chance` is at least what it `needs`."""

    needs: float
    given: bool


def to_wire(value: Any) -> Any:
    """Convert records to plain JSON values. A field that has a default is left out while it is empty."""
    if is_dataclass(value):
        return {
            field.name: to_wire(item)
            for field in fields(value)
            if (item := getattr(value, field.name))
            or (field.default is MISSING and field.default_factory is MISSING)
        }
    if isinstance(value, dict):
        return {key: to_wire(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_wire(item) for item in value]
    return rfc3339(value) if isinstance(value, datetime) else value


def compact_json(value: Any) -> str:
    return json.dumps(to_wire(value), ensure_ascii=False, separators=(",", ":"))
