"""Entities, relations, communities and feedback."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from memex.domain.names import ENTITY_TYPES, entity_address, fact_address, id_in, source_address
from memex.domain.records import Entity
from memex.domain.results import Community, Exploration, Feedback, Relation, Subgraph
from memex.frontends.http.routes.parameters import (
    EdgeTypes,
    Folder,
    Fraction,
    Hops,
    Limit,
    Offset,
    Scorer,
    Text,
    When,
    one_of,
)
from memex.frontends.http.routing import Body, Call, Routes

routes = Routes("Graph")

_EntityId = Annotated[Text, Field(description="An entity's id, name or alias.")]


class NewFeedback(Body):
    content: Text
    topic: str | None = None
    correction: str | None = None
    folder: Folder = ""


@dataclass
class FeedbackStats:
    kb_id: str
    total_count: int
    topic_counts: dict[str, int]


@dataclass
class GraphText:
    text: str


@dataclass
class Deleted:
    deleted: bool
    message: str


@routes.reads("GET", "/entities", key="entities")
def list_entities(
    call: Call,
    name: str | None = None,
    type: Annotated[str, one_of(*ENTITY_TYPES)] | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> list[Entity]:
    """`name` keeps those with a name or alias that holds it."""
    return call.kb.graph.entities(name, type=type, limit=limit, offset=offset)


@routes.reads("GET", "/entities/{id}")
def get_entity(call: Call, id: str) -> Entity:
    return call.kb.graph.entity(id)


@routes.writes("DELETE", "/entities/{id}")
def delete_entity(call: Call, id: str) -> Deleted:
    """Hide it until it is next mentioned, and end its relations. Nothing is erased."""
    return _forget(call, entity_address(id_in(id)))


@routes.reads("GET", "/relations", key="relations")
def list_relations(
    call: Call,
    entity_id: _EntityId | None = None,
    at: When | None = None,
    history: bool = False,
    limit: Limit = 50,
    offset: Offset = 0,
) -> list[Relation]:
    """Those that hold now, or `at` a time. `history` gives them all."""
    return call.kb.graph.relations(entity_id, as_of=at, history=history, limit=limit, offset=offset)


@routes.reads("GET", "/relations/{id}")
def get_relation(call: Call, id: str) -> Relation:
    return call.kb.graph.relation(id)


@routes.writes("DELETE", "/relations/{id}")
def delete_relation(call: Call, id: str) -> Deleted:
    """Give it an end. Nothing is erased."""
    return _forget(call, fact_address(id_in(id)))


@routes.writes("DELETE", "/episodes/{id}")
def delete_episode(call: Call, id: str) -> Deleted:
    """Take it out of search, with the relations that rested only on it. Nothing is erased."""
    return _forget(call, source_address(id_in(id)))


@routes.reads("GET", "/communities", key="communities")
def list_communities(call: Call, limit: Limit = 50, offset: Offset = 0) -> list[Community]:
    return call.kb.graph.communities(limit=limit, offset=offset)


@routes.reads("GET", "/graph/traverse")
def traverse_graph(
    call: Call,
    entity_id: _EntityId,
    hops: Hops = 2,
    edge_types: EdgeTypes | None = None,
    min_weight: Fraction = 0,
    graph_scorer: Scorer = "bfs",
    format: Literal["json", "text"] = "json",
    at: When | None = None,
) -> Subgraph | GraphText:
    """What lies within `hops` of an entity. The format `text` is for a prompt."""
    found = call.kb.graph.traverse(
        entity_id,
        hops=hops,
        edge_types=edge_types,
        min_weight=min_weight,
        graph_scorer=graph_scorer,
        as_of=at,
    )
    return GraphText(found.as_text()) if format == "text" else found


@routes.reads("GET", "/explore")
def explore(
    call: Call, entity: _EntityId, folder: Folder | None = None, hops: Hops = 1, at: When | None = None
) -> Exploration:
    """An entity with its latest passages, and its neighbours with their relations and evidence."""
    return call.kb.graph.explore(entity, folder=folder, hops=hops, as_of=at)


@routes.writes("POST", "/feedback", status=201)
def record_feedback(call: Call, body: NewFeedback) -> Feedback:
    """A correction then ranks above what it corrects."""
    return call.kb.feedback.record(**body.model_dump(), trust=call.trust)


@routes.reads("GET", "/feedback", key="feedback")
def search_feedback(call: Call, q: Text, topic: str | None = None, limit: Limit = 10) -> list[Feedback]:
    return call.kb.feedback.search(q, topic=topic, limit=limit)


@routes.reads("GET", "/feedback/stats")
def count_feedback(call: Call) -> FeedbackStats:
    topics = call.kb.feedback.topics()
    return FeedbackStats(call.kb.id, sum(topics.values()), topics)


def _forget(call: Call, address: str) -> Deleted:
    return Deleted(
        True, f"Retired {call.kb.forget(address, reason='deleted over HTTP', trust=call.trust).uri}"
    )
