"""The records that factcheck and review return."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from memex.domain.results import Hit
from memex.domain.vocabulary import Trust

Verdict = Literal["verified", "contradicted", "uncertain", "no_match"]
ItemKind = Literal["stale", "conflict", "page", "merge", "duplicate"]
ITEM_KINDS: tuple[ItemKind, ...] = ("stale", "conflict", "page", "merge", "duplicate")


@dataclass(frozen=True, kw_only=True)
class Witness:
    """A record as evidence. It is `outdated` if it has ended, or something later has replaced it."""

    uri: str
    content: str
    at: datetime
    trust: Trust
    source_uri: str | None = None
    outdated: bool = False


@dataclass(frozen=True, kw_only=True)
class Factcheck:
    """The verdict on a statement, with the `confidence` in that verdict.

    `related` records bear on the statement without settling it. `web` results never change the verdict.
    """

    statement: str
    verdict: Verdict
    confidence: float
    reason: str
    supporting: list[Witness]
    contradicting: list[Witness]
    judge: Literal["rules", "llm"] = "rules"
    related: list[Witness] = field(default_factory=list)
    web: list[Hit] = field(default_factory=list)
    warning: str | None = None


@dataclass(frozen=True, kw_only=True)
class Material:
    """A passage to write a page from, cited as `[number]`; or one side of a decision."""

    number: int
    uri: str
    content: str
    at: datetime
    trust: Trust | None = None
    title: str | None = None


@dataclass(frozen=True, kw_only=True)
class Payload:
    """The task of a review item, with its material.

    `content` is the page's current text, if there is one. `advice` is the address that should be kept.
    """

    task: str
    records: list[Material]
    page: str | None = None
    content: str | None = None
    changes: list[str] = field(default_factory=list)
    advice: str | None = None
    because: str | None = None


@dataclass(frozen=True, kw_only=True)
class Item:
    """A piece of work that review proposes."""

    id: str
    kind: ItemKind
    subject: str
    payload: Payload


@dataclass(frozen=True, kw_only=True)
class Submitted:
    """The result of submitting a review item.

    `action` is what was done, or in a dry run would be. `uri` is the page, or the record that was kept.
    """

    item_id: str
    action: Literal["created", "revised", "resolved", "merged", "kept_both", "skipped", "unchanged", "failed"]
    dry_run: bool = False
    uri: str | None = None
    retired: str | None = None
    diff: str | None = None
    citations: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Problem:
    """A finding of lint. If `compact` no longer proposes it, `skipped` holds the reason, or a dash."""

    kind: Literal["contradiction", "stale_page", "missing_page", "orphan_entity", "expired_fact"]
    uris: list[str]
    text: str
    skipped: str | None = None


@dataclass(frozen=True, kw_only=True)
class Compaction:
    """The work that `compact` proposes.

    `more` means that further items wait. `applied` has the results of the items that the LLM drafted.
    """

    items: list[Item]
    more: bool = False
    applied: list[Submitted] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
