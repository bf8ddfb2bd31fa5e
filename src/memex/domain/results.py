"""The results of queries: search, factcheck and review, and walks of the graph."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from memex.domain.names import Trust
from memex.domain.records import Entity, Replacement, Source
from memex.domain.times import local_day
from memex.domain.vaults import NoteExploration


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
class Question:
    """Something that waits for a person, and the `reason` why.

    A change or a conflict has two `records`, the earlier first. A rule to approve has one, and so has a
    contradiction that a wiki's page flags.
    """

    kind: Literal["change", "conflict", "rule", "contradiction"]
    records: list[Material]
    folder: str
    reason: str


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


@dataclass(frozen=True, kw_only=True)
class Relation:
    """A fact that links two entities.

    It holds from `valid_at` until just before `invalid_at`. `ended_by` is the address of what ended it.
    """

    id: str
    kb_id: str
    uri: str
    source_id: str
    target_id: str
    type: str
    summary: str
    weight: float
    trust: Trust
    valid_at: datetime
    created_at: datetime
    evidence: list[str]
    episode_id: str | None = None
    invalid_at: datetime | None = None
    ended_because: str | None = None
    ended_by: str | None = None
    conflicts: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Community:
    """A group of closely related entities."""

    id: str
    kb_id: str
    name: str
    summary: str
    member_ids: list[str]
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True, kw_only=True)
class Node:
    id: str
    name: str
    type: str
    summary: str
    distance: int
    score: float


@dataclass(frozen=True, kw_only=True)
class Edge:
    id: str
    source_id: str
    target_id: str
    type: str
    weight: float
    valid_at: datetime
    invalid_at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Subgraph:
    """A part of the graph.

    `truncated` means that a hub's weaker edges, or the furthest nodes, were left out.
    """

    nodes: list[Node]
    edges: list[Edge]
    truncated: bool = False

    def as_text(self) -> str:
        """Return the subgraph as text for a prompt: each node by distance, with its outgoing edges."""
        names = {node.id: node.name for node in self.nodes}
        outgoing: dict[str, list[str]] = {}
        for edge in self.edges:
            until = f", until {local_day(edge.invalid_at)}" if edge.invalid_at else ""
            details = f"weight: {edge.weight:.2f}, since {local_day(edge.valid_at)}{until}"
            outgoing.setdefault(edge.source_id, []).append(
                f"  - {predicate_with(edge.type, names[edge.target_id])} [{details}]"
            )
        lines = ["Context from knowledge graph:"]
        for node in self.nodes:
            distance = {0: "seed", 1: "1 hop"}.get(node.distance, f"{node.distance} hops")
            lines += [f"{node.name} ({node.type}, {distance}): {node.summary}", *outgoing.get(node.id, [])]
        if self.truncated:
            lines.append("(More was left out.)")
        return "\n".join(lines)


@dataclass(frozen=True, kw_only=True)
class Excerpt:
    """A passage that mentions an entity."""

    uri: str
    content: str
    at: datetime
    trust: Trust
    outdated: bool = False
    possibly_changed: bool = False


@dataclass(frozen=True, kw_only=True)
class Neighbour:
    """An entity that a walk reached. `relation` is the strongest one that led to it."""

    entity: Entity
    distance: int
    relation: Relation


@dataclass(frozen=True, kw_only=True)
class Exploration:
    """An entity with its passages and neighbours.

    For a vault's note, `note` has its links, and `entity` is None if the graph has none of its title.
    """

    entity: Entity | None
    passages: list[Excerpt]
    neighbours: list[Neighbour]
    source: Source | None = None
    note: NoteExploration | None = None
    truncated: bool = False


@dataclass(frozen=True, kw_only=True)
class Undecided:
    """Two records that wait for a decision: names that may be one (`merge`), or a `conflict`."""

    kind: str
    uris: list[str]
    texts: list[str]
    created_at: datetime


@dataclass(frozen=True, kw_only=True)
class Episode:
    id: str
    kb_id: str
    content: str
    source: str
    created_at: datetime
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Feedback:
    id: str
    kb_id: str
    uri: str
    topic: str
    content: str
    source: str
    created_at: datetime
    correction: str | None = None


def predicate_with(predicate: str, target: str) -> str:
    """Return a predicate and its target as a phrase, without saying the verb twice.

    An event's name has a verb of its own, and the name of a decision or preference repeats the predicate.
    """
    if predicate == "did" and re.fullmatch(r"[a-z].* \(\d{4}-\d\d-\d\d\)", target):
        return target
    if predicate in ("decided", "prefers"):
        target = re.sub(r"^(?:Decision|Preference(?: for)?) ", "", target)
    return f"{predicate} {target}"
