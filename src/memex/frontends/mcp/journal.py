"""The tool set `journal`: conversations, diaries, and context for agents that have no hooks."""

from typing import Annotated, Any

from mcp.server.mcpserver import MCPServer, Resolve
from mcp.types import CallToolResult

from memex.api.support import count_tokens
from memex.domain.records import Diary, compact_json, to_wire
from memex.frontends.mcp import results
from memex.frontends.mcp.common import ADDS, READS, REMOVES, Served, reply, tool

MAX_DIARY_FIELD_TOKENS = 80


def add_tools(server: MCPServer[Any], served: Served) -> None:
    @tool(server, ADDS)
    def mine(
        transcript: str, project: Annotated[str, Resolve(served.project)], kb: str | None = None
    ) -> CallToolResult:
        """Store a conversation, with its decisions, preferences, facts and action items. Pass its text:
        "Speaker: text" lines, or an editor's transcript. No file is read."""
        return reply(served.mx.kb(kb).journal.mine(transcript, folder=project or None, wait=False))

    @tool(server, ADDS)
    def diary_write(
        session_id: str,
        project: Annotated[str, Resolve(served.project)],
        title: str | None = None,
        summary: str | None = None,
        content: str | None = None,
        exchange_count: int = 0,
        kb: str | None = None,
    ) -> CallToolResult:
        """Write this conversation's diary, which the next one in this project starts from. Writing again
        revises the parts given."""
        diary = served.mx.kb(kb).journal.write_diary(
            session_id,
            title=title,
            summary=summary,
            content=content,
            exchange_count=exchange_count,
            folder=project,
            trust="agent",
        )
        return reply(_shorten_diary(diary))

    @tool(server, READS)
    def diary_list(limit: int = 10, offset: int = 0, kb: str | None = None) -> CallToolResult:
        """The latest diaries of all projects. Read a uri for the whole text."""
        found = [
            _shorten_diary(diary) for diary in served.mx.kb(kb).journal.diaries(limit=limit, offset=offset)
        ]
        tokens_left, shown = served.settings.max_tokens, 0
        for diary in found:
            tokens_left -= count_tokens(compact_json(diary))
            if tokens_left <= 0 and shown:  # The first is always shown, so that paging moves on.
                break
            shown += 1
        more = {"truncated": True, "next_offset": offset + shown} if shown < len(found) else {}
        return reply({"diaries": found[:shown], **more})

    @tool(server, served.searches)
    def context(
        query: str,
        project: Annotated[str, Resolve(served.project)],
        max_items: int = 5,
        kb: str | None = None,
    ) -> CallToolResult:
        """What this project's memory holds that bears on a request, as one dated and cited block. Empty if
        nothing does."""
        return reply(
            {"context": served.mx.kb(kb).journal.context(query, folder=project, max_items=max_items)}
        )

    @tool(server, REMOVES)
    def consolidate(
        threshold: float | None = None, dry_run: bool = False, kb: str | None = None
    ) -> CallToolResult:
        """Merge duplicate memories and entities that are as similar as threshold (0.92). It can be undone."""
        done = served.mx.kb(kb).upkeep.consolidate(threshold, dry_run=dry_run, trust="agent")
        return reply(results.consolidation(done))

    @tool(server, served.searches)
    def factcheck(
        statement: str, namespace: str | None = None, as_of: str | None = None, kb: str | None = None
    ) -> CallToolResult:
        """Check a statement against the memory: verified, contradicted, uncertain or no_match, with the
        records for and against. A fact that was replaced does not verify."""
        checked = served.mx.kb(kb).review.factcheck(statement, folder=namespace, as_of=as_of)
        return reply(results.factcheck(checked, served.settings.max_tokens))


def _shorten_diary(diary: Diary) -> dict[str, Any]:
    shaped: dict[str, Any] = to_wire(diary)
    return shaped | {
        name: results.shortened(shaped[name] or "", MAX_DIARY_FIELD_TOKENS)
        for name in ("title", "summary", "content")
    }
