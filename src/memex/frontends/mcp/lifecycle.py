"""Upkeep's tools. An agent can archive and merge only what agents wrote, and erase nothing."""

from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult

from memex.frontends.mcp import shapes
from memex.frontends.mcp.serving import ADDS, REMOVES, Served, reply, tool


def add_tools(server: MCPServer[Any], served: Served) -> None:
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
        return reply({"pruned": done.pruned, "message": message, **shapes.first_changes("archived", shown)})

    @tool(server, REMOVES)
    def memex_lifecycle_consolidate(
        kb: str, threshold: float | None = None, dry_run: bool = False
    ) -> CallToolResult:
        """Merge duplicate entities and memories that are as similar as threshold (0.92)."""
        done = served.mx.kb(kb).upkeep.consolidate(threshold, dry_run=dry_run, trust="agent")
        return reply({"result": shapes.consolidation(done)})
