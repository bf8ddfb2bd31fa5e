"""The tool set `graph`: memories, entities, relations and feedback. Writes have agent trust."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from mcp.server.mcpserver import MCPServer, Resolve
from mcp.types import CallToolResult
from pydantic import Field

from memex.api import access
from memex.domain.graph import Episode
from memex.domain.names import entity_address, fact_address, id_in, source_address
from memex.domain.scope import MODE_ALIASES
from memex.frontends.mcp import administration, shapes
from memex.frontends.mcp.serving import ADDS, READS, REMOVES, Served, reply, tool

if TYPE_CHECKING:
    from memex.api.knowledge_base import KnowledgeBase

EdgeTypes = Annotated[str | None, Field(description="Comma-separated, such as works_on,uses")]
At = Annotated[str | None, Field(description="What held at this date or time")]
if TYPE_CHECKING:
    _Mode = str
else:
    _Mode = Literal[("hybrid", *MODE_ALIASES)]  # This set calls the modes by their aliases.

MAX_EPISODE_TOKENS = 500


def add_tools(server: MCPServer[Any], served: Served) -> None:
    mx, budget = served.mx, served.graph_tokens

    @tool(server, ADDS)
    def memex_store(
        kb: str,
        content: str,
        project: Annotated[str, Resolve(served.project)],
        source: str = "mcp",
        metadata: dict[str, Any] | None = None,
    ) -> CallToolResult:
        """Store a memory and extract its entities and relations. Returns the finished job."""
        stored = mx.kb(kb).store(content, source=source, metadata=metadata, folder=project, trust="agent")
        changes = {"changes": shapes.written(stored)["changes"]} if stored.changes else {}
        return reply({"job": mx.kb(kb).jobs.wait(stored.job or ""), **changes})

    @tool(server, READS)
    def memex_search(
        kb: str,
        query: str,
        top_k: int = 10,
        mode: _Mode = "hybrid",
        max_hops: int = 2,
        graph_scorer: Literal["bfs", "pagerank", "weighted", "spreading"] = "bfs",
        edge_types: EdgeTypes = None,
        min_weight: float = 0,
        expand_communities: bool = False,
        at: At = None,
    ) -> CallToolResult:
        """Find memories, and the entities and relations around them, that are true now or at a time."""
        result = mx.kb(kb).search(
            query,
            limit=top_k,
            mode=mode,
            granularity="all",
            hops=max_hops,
            graph_scorer=graph_scorer,
            edge_types=edge_types,
            min_weight=min_weight,
            expand_communities=expand_communities,
            as_of=at,
        )
        return reply(shapes.search_result(result, concise=False, max_tokens=budget))

    @tool(server, READS)
    def memex_graph_traverse(
        kb: str,
        entity_id: str,
        hops: int = 2,
        edge_types: EdgeTypes = None,
        format: Literal["json", "text"] = "json",
        at: At = None,
    ) -> CallToolResult:
        """The subgraph around an entity, given by id or name."""
        found = mx.kb(kb).graph.traverse(entity_id, hops=hops, edge_types=edge_types, as_of=at)
        return reply(shapes.subgraph(found, as_text=format == "text", max_tokens=budget))

    @tool(server, READS)
    def memex_entities(kb: str, name: str | None = None, limit: int = 50, offset: int = 0) -> CallToolResult:
        """List entities, newest first; with name, those whose name holds it."""
        return reply(
            shapes.page(
                "entities", mx.kb(kb).graph.entities(name, limit=limit, offset=offset), offset, budget
            )
        )

    @tool(server, READS)
    def memex_relations(
        kb: str, entity_id: str | None = None, limit: int = 50, offset: int = 0
    ) -> CallToolResult:
        """List the relations that hold now, newest first."""
        return reply(
            shapes.page(
                "relations", mx.kb(kb).graph.relations(entity_id, limit=limit, offset=offset), offset, budget
            )
        )

    @tool(server, READS)
    def memex_episode_list(kb: str, limit: int = 50, offset: int = 0) -> CallToolResult:
        """List stored memories, newest first."""
        found = mx.kb(kb).ls(kind="episode", limit=limit, offset=offset)
        return reply(
            shapes.page(
                "episodes",
                [_episode(mx.kb(kb), source.uri, MAX_EPISODE_TOKENS) for source in found],
                offset,
                budget,
            )
        )

    @tool(server, READS)
    def memex_community_list(kb: str, limit: int = 50, offset: int = 0) -> CallToolResult:
        """List the groups of closely related entities."""
        return reply(
            shapes.page(
                "communities", mx.kb(kb).graph.communities(limit=limit, offset=offset), offset, budget
            )
        )

    @tool(server, READS)
    def memex_entity_get(kb: str, id: str) -> CallToolResult:
        """One entity."""
        return reply({"entity": shapes.bounded(mx.kb(kb).graph.entity(id))})

    @tool(server, READS)
    def memex_relation_get(kb: str, id: str) -> CallToolResult:
        """One relation, with its evidence and the cause of its end."""
        return reply({"relation": mx.kb(kb).graph.relation(id)})

    @tool(server, READS)
    def memex_episode_get(kb: str, id: str) -> CallToolResult:
        """One stored memory."""
        return reply({"episode": shapes.bounded(_episode(mx.kb(kb), id, budget))})

    @tool(server, REMOVES)
    def memex_delete(
        kb: str, id: str, type: Literal["entity", "relation", "episode"] = "entity"
    ) -> CallToolResult:
        """Retire what agents wrote. A relation gets an end date; nothing is erased."""
        address = {"entity": entity_address, "relation": fact_address, "episode": source_address}[type]
        retired = mx.kb(kb).forget(address(id_in(id)), reason="deleted by an agent", trust="agent")
        return reply({"deleted": True, "message": f"Retired {type} {retired.uri}"})

    @tool(server, ADDS)
    def memex_feedback_record(
        kb: str,
        content: str,
        project: Annotated[str, Resolve(served.project)],
        topic: str | None = None,
        correction: str | None = None,
    ) -> CallToolResult:
        """Record the user's feedback. A correction then ranks above what it corrects."""
        log = mx.kb(kb).feedback
        return reply(
            {
                "feedback": log.record(
                    content, topic=topic, correction=correction, folder=project, trust="agent"
                )
            }
        )

    @tool(server, READS)
    def memex_feedback_search(kb: str, query: str, topic: str | None = None) -> CallToolResult:
        """Find earlier feedback."""
        return reply(shapes.feedback(mx.kb(kb).feedback.search(query, topic=topic), budget))

    @tool(server, READS)
    def memex_feedback_stats(kb: str) -> CallToolResult:
        """Count feedback by topic."""
        return reply({"stats": shapes.feedback_counts(mx.kb(kb).id, mx.kb(kb).feedback.topics())})

    administration.add_tools(server, served)


def _episode(kb: "KnowledgeBase", episode_id: str, max_tokens: int) -> Episode:
    whole = access.episode(kb, episode_id)
    return replace(whole, content=shapes.shortened(whole.content, max_tokens))
