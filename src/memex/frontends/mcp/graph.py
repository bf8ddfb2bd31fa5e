"""The tool set `graph`: memories, entities, relations and feedback; knowledge bases, jobs and upkeep.

Whatever a tool writes has agent trust. An agent can archive and merge only what agents wrote, and can erase
nothing.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from mcp.server.mcpserver import MCPServer, Resolve
from mcp.types import CallToolResult
from pydantic import Field

from memex.api import access
from memex.domain.names import entity_address, fact_address, id_in, source_address
from memex.domain.records import JobStatus
from memex.domain.results import Episode
from memex.domain.scope import MODE_ALIASES
from memex.frontends.mcp import results
from memex.frontends.mcp.common import ADDS, READS, REMOVES, Served, reply, tool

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
        changes = {"changes": results.written(stored)["changes"]} if stored.changes else {}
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
        return reply(results.search_result(result, concise=False, max_tokens=budget))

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
        return reply(results.subgraph(found, as_text=format == "text", max_tokens=budget))

    @tool(server, READS)
    def memex_entities(kb: str, name: str | None = None, limit: int = 50, offset: int = 0) -> CallToolResult:
        """List entities, newest first; with name, those whose name holds it."""
        return reply(
            results.page(
                "entities", mx.kb(kb).graph.entities(name, limit=limit, offset=offset), offset, budget
            )
        )

    @tool(server, READS)
    def memex_relations(
        kb: str, entity_id: str | None = None, limit: int = 50, offset: int = 0
    ) -> CallToolResult:
        """List the relations that hold now, newest first."""
        return reply(
            results.page(
                "relations", mx.kb(kb).graph.relations(entity_id, limit=limit, offset=offset), offset, budget
            )
        )

    @tool(server, READS)
    def memex_episode_list(kb: str, limit: int = 50, offset: int = 0) -> CallToolResult:
        """List stored memories, newest first."""
        found = mx.kb(kb).ls(kind="episode", limit=limit, offset=offset)
        return reply(
            results.page(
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
            results.page(
                "communities", mx.kb(kb).graph.communities(limit=limit, offset=offset), offset, budget
            )
        )

    @tool(server, READS)
    def memex_entity_get(kb: str, id: str) -> CallToolResult:
        """One entity."""
        return reply({"entity": results.bounded(mx.kb(kb).graph.entity(id))})

    @tool(server, READS)
    def memex_relation_get(kb: str, id: str) -> CallToolResult:
        """One relation, with its evidence and the cause of its end."""
        return reply({"relation": mx.kb(kb).graph.relation(id)})

    @tool(server, READS)
    def memex_episode_get(kb: str, id: str) -> CallToolResult:
        """One stored memory."""
        return reply({"episode": results.bounded(_episode(mx.kb(kb), id, budget))})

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
        return reply(results.feedback(mx.kb(kb).feedback.search(query, topic=topic), budget))

    @tool(server, READS)
    def memex_feedback_stats(kb: str) -> CallToolResult:
        """Count feedback by topic."""
        return reply({"stats": results.feedback_counts(mx.kb(kb).id, mx.kb(kb).feedback.topics())})

    _add_administration_tools(server, served)


def _episode(kb: "KnowledgeBase", episode_id: str, max_tokens: int) -> Episode:
    whole = access.episode(kb, episode_id)
    return replace(whole, content=results.shortened(whole.content, max_tokens))


def _add_administration_tools(server: MCPServer[Any], served: Served) -> None:
    mx = served.mx
    _add_upkeep_tools(server, served)

    @tool(server, ADDS)
    def memex_kb_create(
        id: str,
        name: str | None = None,
        description: str | None = None,
        embed_provider: str | None = None,
        embed_model: str | None = None,
        llm_provider: str | None = None,
        llm_model: str | None = None,
    ) -> CallToolResult:
        """Make a knowledge base. By default it embeds locally and has no LLM."""
        made = mx.create_kb(
            id,
            name=name,
            description=description,
            embed_provider=embed_provider,
            embed_model=embed_model,
            llm_provider=llm_provider,
            llm_model=llm_model,
        )
        return reply({"kb": made.info()})

    @tool(server, READS)
    def memex_kb_get(kb: str) -> CallToolResult:
        """One knowledge base."""
        return reply({"kb": mx.kb(kb).info()})

    @tool(server, READS)
    def memex_kb_list(limit: int = 50, offset: int = 0) -> CallToolResult:
        """List the knowledge bases, newest first."""
        found = mx.list_kbs(limit=limit, offset=offset)
        return reply(results.page("knowledge_bases", found, offset, served.graph_tokens))

    @tool(server, REMOVES)
    def memex_kb_delete(kb: str) -> CallToolResult:
        """Move a knowledge base to the trash, from which the user can restore it."""
        return reply({"message": mx.trash_kb(kb)})

    @tool(server, READS)
    def memex_stats(kb: str | None = None) -> CallToolResult:
        """Counts for one knowledge base, or for all together."""
        return reply({"stats": mx.totals(kb)})

    @tool(server, READS)
    def memex_job_list(
        kb: str | None = None, status: JobStatus | None = None, limit: int = 50, offset: int = 0
    ) -> CallToolResult:
        """List background jobs, newest first."""
        found = mx.jobs(kb, status=status, limit=limit, offset=offset)
        return reply(results.page("jobs", found, offset, served.graph_tokens))

    @tool(server, READS)
    def memex_job_get(id: str) -> CallToolResult:
        """One job."""
        return reply({"job": mx.job(id)})

    @tool(server, ADDS)
    def memex_job_retry(id: str) -> CallToolResult:
        """Run a failed job again."""
        return reply({"job": mx.retry_job(id)})


def _add_upkeep_tools(server: MCPServer[Any], served: Served) -> None:
    @tool(server, ADDS)
    def memex_lifecycle_decay(kb: str, dry_run: bool = False) -> CallToolResult:
        """Bring each memory's strength and links up to date."""
        done = served.mx.kb(kb).upkeep.decay(dry_run=dry_run, trust="agent")
        verb = "Would update" if dry_run else "Updated"
        message = f"{verb} {done.updated:,} of {done.examined:,} memories; {done.weak:,} are weak"
        return reply({"updated": done.updated, "message": message})

    @tool(server, REMOVES)
    def memex_lifecycle_prune(
        kb: str, threshold: float | None = None, dry_run: bool = False
    ) -> CallToolResult:
        """Archive agents' memories and relations that are expired or weaker than threshold (0.05)."""
        done = served.mx.kb(kb).upkeep.prune(threshold, dry_run=dry_run, trust="agent")
        undo = "; the user can undo this with: memex prune restore" if done.pruned and not dry_run else ""
        message = f"{'Would archive' if dry_run else 'Archived'} {done.pruned:,} records{undo}"
        shown = [
            {"uri": change.uri, "text": change.text, "reason": change.reason} for change in done.archived
        ]
        return reply({"pruned": done.pruned, "message": message, **results.first_changes("archived", shown)})

    @tool(server, REMOVES)
    def memex_lifecycle_consolidate(
        kb: str, threshold: float | None = None, dry_run: bool = False
    ) -> CallToolResult:
        """Merge duplicate entities and memories that are as similar as threshold (0.92)."""
        done = served.mx.kb(kb).upkeep.consolidate(threshold, dry_run=dry_run, trust="agent")
        return reply({"result": results.consolidation(done)})
