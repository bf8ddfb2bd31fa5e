"""The records that graph operations return."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from memex.domain.records import Entity, Source
from memex.domain.times import rfc3339
from memex.domain.vaults import NoteExploration
from memex.domain.vocabulary import Trust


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
            until = f", until {rfc3339(edge.invalid_at)[:10]}" if edge.invalid_at else ""
            details = f"weight: {edge.weight:.2f}, since {rfc3339(edge.valid_at)[:10]}{until}"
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
