"""The records of administration: the state of knowledge bases and models, and who may access them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from memex.domain.names import Trust

ModelState = Literal["ready", "not downloaded", "disabled"]


@dataclass(frozen=True)
class Check:
    """One finding of the doctor."""

    name: str
    state: Literal["ok", "note", "problem", "repaired"]
    detail: str


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    name: str
    repository: str
    description: str
    downloaded: bool


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """`dim` is the width of the stored vectors, once there are any."""

    provider: str
    model: str
    base_url: str | None = None
    dim: int | None = None


@dataclass(frozen=True, kw_only=True)
class KnowledgeBaseInfo:
    id: str
    name: str
    description: str | None
    model: str
    embed_config: ModelConfig
    llm_config: ModelConfig | None = None
    created_at: datetime


@dataclass(frozen=True, kw_only=True)
class Failure:
    """A failed job or hook. `job` is the job's id, or `hook` followed by the event."""

    at: datetime
    job: str
    error: str


@dataclass(frozen=True, kw_only=True)
class AgentUsage:
    """How much the user's agent was used as the LLM, today and in all. `waiting` counts conversations."""

    name: str
    calls_today: int
    calls_a_day: int
    tokens_today: int
    calls: int
    tokens: int
    waiting: int


@dataclass(frozen=True, kw_only=True)
class SyncDevice:
    """`last_sent_at` is when it last wrote changes, by its own clock."""

    id: str
    name: str
    is_this: bool
    last_sent_at: datetime


@dataclass(frozen=True, kw_only=True)
class SyncStatus:
    """`unsent` counts the records that may have changes to send. `stuck` says what could not be done."""

    directory: str
    folders: list[str]
    last_run_at: datetime | None
    unsent: int
    devices: list[SyncDevice]
    stuck: list[str]


@dataclass(frozen=True, kw_only=True)
class Synced:
    """How many records one sync sent, received and erased. A copy of a knowledge base `is_new_device`."""

    sent: int
    received: int
    erased: int
    is_new_device: bool
    status: SyncStatus
    warning: str | None = None


@dataclass(frozen=True, kw_only=True)
class Backlog:
    """What a knowledge base still has to do.

    `stuck_jobs` counts those of the running `jobs` whose process is gone. `spooled` counts what hooks have
    captured but could not store yet.
    """

    model: str
    model_state: ModelState
    pending_vectors: int
    jobs: dict[str, int]
    last_failure: Failure | None
    stuck_jobs: int = 0
    spooled: int = 0
    agent_llm: AgentUsage | None = None
    sync: SyncStatus | None = None
    hint: str | None = None


@dataclass(frozen=True, kw_only=True)
class Status(Backlog):
    """The state of a knowledge base.

    `namespaces` counts the sources and facts directly in each folder; `/` is the root. `pages` are among the
    `sources`. The command line sets `not_capturing` to the reason why hooks store nothing in its directory.

    `unapproved` counts the shared files that wait for the user, and `shared_problems` names those that could
    not be read.
    """

    kb_id: str
    namespaces: dict[str, int]
    sources: int
    passages: int
    facts: int
    pages: int
    entities: int
    relations: int
    conflicts: int
    doubtful_names: int
    unapproved: int = 0
    shared_problems: list[str] = field(default_factory=list)
    not_capturing: str | None = None


@dataclass(frozen=True, kw_only=True)
class Stats:
    kb_id: str
    sources_by_kind: dict[str, int]
    sources_by_trust: dict[str, int]
    total_episodes: int
    total_revisions: int
    total_passages: int
    total_facts: int
    total_entities: int
    total_relations: int
    total_communities: int
    total_forgotten: int
    db_size_bytes: int
    last_ingestion: datetime | None
    total_archived: int
    last_decay_run: datetime | None


@dataclass(frozen=True, kw_only=True)
class LoggedQuery:
    at: datetime
    query: str
    channel: str
    hits: int
    milliseconds: float


def own_uid() -> int | None:
    """Return this process's user id, or None on Windows."""
    return os.geteuid() if hasattr(os, "geteuid") else None


@dataclass(frozen=True, kw_only=True)
class Grant:
    """What a caller may do.

    `kbs` are the ids that it may reach, in lower case, or None for all. `trust` is the highest that its
    writes can have. `uid` is set for a caller on the shared daemon's socket, who reaches only the wikis that
    it owns. `scope` is the folder that it is held to, if any.
    """

    kbs: frozenset[str] | None = None
    write: bool = True
    trust: Trust = "agent"
    token_id: str | None = None
    uid: int | None = None
    scope: str | None = None
    token_name: str | None = None

    def reaches(self, kb_id: str) -> bool:
        return self.kbs is None or kb_id.lower() in self.kbs

    @property
    def is_for_all(self) -> bool:
        """True if it reaches every knowledge base and wiki."""
        return self.kbs is None and self.uid is None and self.scope is None

    @property
    def edits_files(self) -> bool:
        """True for the owner only. The holder of any other token may not name files on this machine."""
        return self.write and self.token_id is None and self.uid is None

    @contextmanager
    def writing(self, editor: str = "", first_tried_at: int | None = None) -> Iterator[None]:
        """Put the token's name, or else the editor's, on the audit lines of this call or retry."""
        reset = caller.set((f"token {self.token_name}" if self.token_name else editor, first_tried_at))
        try:
            yield
        finally:
            caller.reset(reset)


# A server's callers share one `Memex`, so it cannot know who makes a call. This has the end of an `Actor`.
caller: ContextVar[tuple[str, int | None]] = ContextVar("caller", default=("", None))


@dataclass(frozen=True, kw_only=True)
class Token:
    """An access token. `kbs` is None for all of them. `secret` is set only when the token is created."""

    id: str
    name: str
    kbs: list[str] | None
    write: bool
    trust: Trust
    created_at: datetime
    expires_at: datetime | None = None
    revoked_at: datetime | None = None
    secret: str | None = None
    scope: str | None = None

    def is_live(self, now: datetime) -> bool:
        return not self.revoked_at and (self.expires_at is None or now < self.expires_at)
