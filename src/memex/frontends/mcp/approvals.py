"""The tools that need the user's approval: raising trust and erasing text."""

from shlex import quote
from typing import Annotated, Any, Literal

from mcp.server.mcpserver import AcceptedElicitation, Context, Elicit, ElicitationResult, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult
from pydantic import BaseModel

from memex.api.support import one_line_preview
from memex.domain import db_urls
from memex.domain.records import Fact, Source
from memex.domain.vocabulary import trust_rank
from memex.domain.wire import to_wire
from memex.frontends.mcp.serving import ADDS, REMOVES, Served, raising, reply, tool


class Approval(BaseModel):
    approve: bool


def add_tools(server: MCPServer[Any], served: Served) -> None:
    def can_ask(context: Context, trust: str) -> bool:
        """Return whether this client may be asked to approve something that takes `trust`.

        A client can answer in the user's place, so its answer counts only up to the trust it was given.
        """
        return served.mx.has_trust(trust) and _supports_forms(context)

    # The SDK may run a resolver several times for one call, so these change nothing.
    @raising(ToolError)
    def latest(uri: str, kb: str | None) -> Source | Fact:
        """Return the record at its latest revision, so that the user is shown what would change."""
        return served.mx.kb(kb).describe(served.mx.kb(kb).describe(uri).uri)

    def ask_to_erase(
        redact: bool, record: Annotated[Source | Fact, Resolve(latest)], context: Context
    ) -> Elicit[Approval] | None:
        if not redact or not can_ask(context, "user") or record.trust != "agent":
            return None
        return Elicit(f"Erase this from memory for good? {_quote_record(record)}", Approval)

    def ask_to_promote(
        to: str, record: Annotated[Source | Fact, Resolve(latest)], context: Context
    ) -> Elicit[Approval] | None:
        if record.forgotten:
            raise ToolError(f"{record.uri} was forgotten, so it has no trust to raise")
        if not can_ask(context, to) or trust_rank(record.trust) >= trust_rank(to):
            return None
        return Elicit(f"Raise this from {record.trust} to {to} trust? {_quote_record(record)}", Approval)

    def command(words: str, kb: str | None) -> str:
        """Return a command for the user to run. Only checked ids and a quoted path go into it."""
        place = f" --db {quote(db_urls.shown(served.settings.db_place))}" if served.settings.db else ""
        return f"memex {words} --kb {served.mx.kb(kb).id}{place}"

    @tool(server, REMOVES)
    def forget(
        uri: str,
        reason: str,
        answer: Annotated[ElicitationResult[Approval], Resolve(ask_to_erase)],
        redact: bool = False,
        kb: str | None = None,
    ) -> CallToolResult:
        """Take an agent's record out of search. redact also erases its text, if the user agrees."""
        forgotten = served.mx.kb(kb).forget(uri, reason=reason, trust="agent")
        if redact and _is_approved(answer):
            return reply(served.mx.kb(kb).forget(forgotten.uri, reason=reason, redact=True))
        if redact and not forgotten.redacted:
            how = command(f"forget {forgotten.uri} --redact", kb)
            return reply(
                to_wire(forgotten) | {"message": "Forgotten, but only the user can erase it.", "command": how}
            )
        return reply(forgotten)

    @tool(server, ADDS)
    def promote(
        uri: str,
        answer: Annotated[ElicitationResult[Approval], Resolve(ask_to_promote)],
        shown: Annotated[Source | Fact, Resolve(latest)],
        to: Literal["user", "curated"] = "user",
        kb: str | None = None,
    ) -> CallToolResult:
        """Ask the user to raise a record's trust. Only they can."""
        approved = _is_approved(answer)
        if approved and _quote_record(latest(uri, kb)) != _quote_record(shown):
            raise ToolError(f"{shown.uri} was revised while the user was being asked; ask again")
        record = served.mx.kb(kb).promote(uri, to) if approved else served.mx.kb(kb).describe(uri)
        result: dict[str, Any] = {"uri": record.uri, "trust": record.trust, "promoted": approved}
        if trust_rank(record.trust) < trust_rank(to):
            result["message"] = "The user has not approved this. They can with the command."
            result["command"] = command(f"trust promote {record.uri} --to {to}", kb)
        return reply(result)


def _supports_forms(context: Context) -> bool:
    """Return whether the client can show a form. A bare elicitation capability can; `url` alone cannot."""
    ability = context.client_capabilities.elicitation if context.client_capabilities else None
    return ability is not None and (ability.form is not None or ability.url is None)


def _is_approved(answer: ElicitationResult[Approval]) -> bool:
    return (
        isinstance(answer, AcceptedElicitation) and isinstance(answer.data, Approval) and answer.data.approve
    )


def _quote_record(record: Source | Fact) -> str:
    text = record.statement if isinstance(record, Fact) else record.preview
    revision = f", revision {record.revision}" if isinstance(record, Source) else ""
    return f"“{one_line_preview(text, 500)}” ({record.uri}{revision})"
