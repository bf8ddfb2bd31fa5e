"""Descriptions of knowledge bases and models."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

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
class Status:
    """The state of a knowledge base.

    `namespaces` counts the sources and facts directly in each folder; `/` is the root.

    `pages` are among the `sources`. `spooled` counts what hooks have captured but could not store yet. The
    command line sets `not_capturing` to the reason why hooks store nothing in its directory.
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
    model: str
    model_state: ModelState
    pending_vectors: int
    jobs: dict[str, int]
    last_failure: Failure | None
    spooled: int = 0
    agent_llm: AgentUsage | None = None
    not_capturing: str | None = None
    hint: str | None = None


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
