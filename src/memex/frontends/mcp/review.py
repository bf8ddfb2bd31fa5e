"""The tools `compact`, `submit` and `confirm` of the set `core`."""

from dataclasses import replace
from typing import Annotated, Any

from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult
from pydantic import Field

from memex.domain.review import ItemKind
from memex.frontends.mcp import shapes
from memex.frontends.mcp.serving import ADDS, READS, Served, reply, tool


def add_tools(server: MCPServer[Any], served: Served) -> None:
    @tool(server, READS)
    def compact(
        namespace: str | None = None,
        kinds: list[ItemKind] | None = None,
        limit: int = 10,
        lint: bool = False,
        kb: str | None = None,
    ) -> CallToolResult:
        """Propose upkeep: pages to write or refresh; conflicts, names and copies to settle. Each item's
        payload holds all that is needed. Answer with submit."""
        found = served.mx.kb(kb).review.compact(folder=namespace, kinds=kinds, limit=limit, lint=lint)
        return reply(shapes.compaction(found, served.graph_tokens))

    @tool(server, ADDS)
    def submit(
        item_id: str,
        title: str | None = None,
        content: Annotated[str | None, Field(description="The page, citing records as [1]")] = None,
        keep: Annotated[str | None, Field(description="A record's uri, or both")] = None,
        accept: bool | None = None,
        skip: bool = False,
        reason: str | None = None,
        dry_run: bool = False,
        kb: str | None = None,
    ) -> CallToolResult:
        """Answer an item of compact with a page, a decision or skip. dry_run gives the diff and warnings."""
        done = served.mx.kb(kb).review.submit(
            item_id,
            title=title,
            content=content,
            keep=keep,
            accept=accept,
            skip=skip,
            reason=reason,
            dry_run=dry_run,
            trust="agent",
        )
        diff = shapes.shortened(done.diff, served.graph_tokens) if done.diff and dry_run else None
        return reply(replace(done, diff=diff))

    @tool(server, ADDS)
    def confirm(uri: str, replaced: bool, kb: str | None = None) -> CallToolResult:
        """Say whether a record marked as changed was really replaced, or both hold."""
        return reply(served.mx.kb(kb).review.confirm(uri, replaced, trust="agent"))
