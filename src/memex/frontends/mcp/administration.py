"""The part of the tool set `graph` that concerns knowledge bases, statistics and jobs."""

from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult

from memex.domain.records import JobStatus
from memex.frontends.mcp import lifecycle, shapes
from memex.frontends.mcp.serving import ADDS, READS, REMOVES, Served, reply, tool


def add_tools(server: MCPServer[Any], served: Served) -> None:
    mx = served.mx
    lifecycle.add_tools(server, served)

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
        return reply(shapes.page("knowledge_bases", found, offset, served.graph_tokens))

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
        return reply(shapes.page("jobs", found, offset, served.graph_tokens))

    @tool(server, READS)
    def memex_job_get(id: str) -> CallToolResult:
        """One job."""
        return reply({"job": mx.job(id)})

    @tool(server, ADDS)
    def memex_job_retry(id: str) -> CallToolResult:
        """Run a failed job again."""
        return reply({"job": mx.retry_job(id)})
