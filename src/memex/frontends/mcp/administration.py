"""The part of the tool set `graph` that concerns knowledge bases, statistics and jobs."""

from contextlib import suppress
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult

from memex.api.knowledge_base import KnowledgeBase
from memex.domain import limits
from memex.domain.errors import NotFoundError
from memex.domain.records import JobStatus
from memex.frontends.mcp import lifecycle, shapes
from memex.frontends.mcp.serving import ADDS, READS, REMOVES, Served, reply, tool

_TOTALS = ("total_episodes", "total_entities", "total_relations", "total_communities", "db_size_bytes")


def add_tools(server: MCPServer[Any], served: Served) -> None:
    mx = served.mx
    lifecycle.add_tools(server, served)

    def chosen(kb: str | None) -> list[KnowledgeBase]:
        return [mx.kb(kb)] if kb else [mx.kb(each.id) for each in mx.list_kbs()]

    def holder_of(job_id: str) -> KnowledgeBase:
        for kb in chosen(None):
            with suppress(NotFoundError):
                kb.jobs.get(job_id)
                return kb
        raise ToolError(f"there is no job {job_id[:80]!r}")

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
        model, llm = _model("embed", embed_provider, embed_model), _model("llm", llm_provider, llm_model)
        return reply(
            {"kb": mx.create_kb(id, name=name, description=description, model=model, llm=llm).info()}
        )

    @tool(server, READS)
    def memex_kb_get(kb: str) -> CallToolResult:
        """One knowledge base."""
        return reply({"kb": mx.kb(kb).info()})

    @tool(server, READS)
    def memex_kb_list(limit: int = 50, offset: int = 0) -> CallToolResult:
        """List the knowledge bases, newest first."""
        limits.check_page(limit, offset)
        found = sorted(mx.list_kbs(), key=lambda each: each.created_at, reverse=True)[offset : offset + limit]
        return reply(shapes.page("knowledge_bases", found, offset, served.graph_tokens))

    @tool(server, REMOVES)
    def memex_kb_delete(kb: str) -> CallToolResult:
        """Move a knowledge base to the trash, from which the user can restore it."""
        mx.delete_kb(kb, trash=True)
        return reply(
            {"message": f"Moved {kb} to the trash; the user can undo this with: memex kb restore {kb}"}
        )

    @tool(server, READS)
    def memex_stats(kb: str | None = None) -> CallToolResult:
        """Counts for one knowledge base, or for all together."""
        found = [each.stats() for each in chosen(kb)]
        stats: dict[str, Any] = {"kb_id": found[0].kb_id} if kb else {}
        stats |= {name: sum(getattr(each, name) for each in found) for name in _TOTALS}
        for name in ("last_ingestion", "last_decay_run"):
            stats[name] = max(filter(None, (getattr(each, name) for each in found)), default=None)
        return reply({"stats": stats})

    @tool(server, READS)
    def memex_job_list(
        kb: str | None = None, status: JobStatus | None = None, limit: int = 50, offset: int = 0
    ) -> CallToolResult:
        """List background jobs, newest first."""
        limits.check_page(limit, offset)
        found = [
            job
            for each in chosen(kb)
            for job in each.jobs.list(status=status, limit=min(limit + offset, limits.RESULTS))
        ]
        found.sort(key=lambda job: job.id, reverse=True)
        return reply(shapes.page("jobs", found[offset : offset + limit], offset, served.graph_tokens))

    @tool(server, READS)
    def memex_job_get(id: str) -> CallToolResult:
        """One job."""
        return reply({"job": holder_of(id).jobs.get(id)})

    @tool(server, ADDS)
    def memex_job_retry(id: str) -> CallToolResult:
        """Run a failed job again."""
        return reply({"job": holder_of(id).jobs.retry(id)[0]})


def _model(role: str, provider: str | None, model: str | None) -> str | None:
    """An agent may choose among providers, but not an address to which the user's text would go."""
    if "://" in f"{provider}/{model}" or "@" in (provider or ""):
        raise ToolError("only the user can set a base URL, with: memex kb create")
    if provider and not model and (role, provider) != ("embed", "local"):
        raise ToolError(f"{role}_provider needs {role}_model")
    return f"{provider}/{model}" if provider and model else model
