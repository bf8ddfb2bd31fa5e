"""The tool set `core`.

Whatever a tool writes has agent trust. Raising trust and erasing text need the user's approval.
"""

from contextlib import suppress
from dataclasses import replace
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Any, Literal

from mcp.server.mcpserver import AcceptedElicitation, Context, Elicit, ElicitationResult, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult
from pydantic import BaseModel, ConfigDict, Field, create_model

from memex.api.support import one_line_preview, rules_loaded_by
from memex.domain import limits, setting_files
from memex.domain.errors import MemexError
from memex.domain.names import Trust, trust_rank
from memex.domain.records import Fact, Source, to_wire
from memex.domain.results import ItemKind
from memex.domain.scope import FILTERS, SEARCH_MODES, FilterParameter, FilterSpec
from memex.editors import catalog
from memex.frontends.mcp import results
from memex.frontends.mcp.common import ADDS, EDITS, READS, REMOVES, Served, reply, tool, translate_errors

Origin = Literal["web", "user-said", "agent-derived"]
Namespace = Annotated[str | None, Field(description="Slash path. Default: this project; / for every project")]


class _Strict(BaseModel):
    # A misspelt filter must not silently widen a search.
    model_config = ConfigDict(extra="forbid")


class SourceDetails(_Strict):
    uri: str | None = None
    title: str | None = None
    kind: Literal["doc", "note", "code", "conversation"] = "doc"
    library: str | None = None
    version: str | None = None
    origin: Origin | None = None
    tags: list[str] = []


def _scope_field(spec: FilterSpec, parameter: FilterParameter) -> tuple[Any, Any]:
    """Return a filter's type and default in the argument `scope`. Only trust lists its choices."""
    described = Field(description=parameter.description)
    if spec.type == "texts" and not parameter.single:
        return Annotated[list[str], described], []
    kind: Any = Trust if spec.type == "trust" else str
    return Annotated[kind | None, described], None


_FILTER_NAMES = {spec.mcp.name or spec.name: spec.name for spec in FILTERS if spec.mcp}
_SCOPE_FIELDS: dict[str, Any] = {
    spec.mcp.name or spec.name: _scope_field(spec, spec.mcp) for spec in FILTERS if spec.mcp
}
if TYPE_CHECKING:
    Scope = _Strict
else:
    Scope = create_model("Scope", __base__=_Strict, **_SCOPE_FIELDS)

_MODE_HELP = f"{', '.join(SEARCH_MODES[:-1])} or {SEARCH_MODES[-1]}"


class Relation(_Strict):
    subject: str
    predicate: str
    object: str


def unlisted(served: Served) -> set[str]:
    """Return the tools to leave out of the list: `rename`, until there is a vault, to save tokens."""
    with suppress(MemexError):
        if served.settings.vaults or served.mx.has_vault():
            return set()
    return {"rename"}


def add_tools(server: MCPServer[Any], served: Served) -> None:
    @tool(server, ADDS)
    def ingest(
        content: str,
        project: Annotated[str, Resolve(served.project)],
        source: SourceDetails | None = None,
        namespace: Namespace = None,
        context: Annotated[str | None, Field(description="Indexed before each passage")] = None,
        document: Annotated[str | None, Field(description="Address to revise")] = None,
        kb: str | None = None,
    ) -> CallToolResult:
        """Store a document, note, code or conversation ("Speaker: text" lines). Pass the text: nothing is
        fetched. New text for the same source.uri makes a revision."""
        details = (source or SourceDetails()).model_dump()
        folder = namespace or project
        return reply(
            served.mx.kb(kb).ingest(
                content, folder=folder, context=context, revises=document, trust="agent", **details
            )
        )

    @tool(server, served.searches)
    def search(
        context: Context,
        project: Annotated[str, Resolve(served.project)],
        query: str | None = None,
        queries: list[str] | None = None,
        mode: Annotated[str, Field(description=_MODE_HELP)] = "auto",
        scope: Scope | None = None,
        granularity: Literal["document", "chunk", "fact", "entity", "page"] = "document",
        as_of: Annotated[str | None, Field(description="What was current at this date or time")] = None,
        limit: int | None = None,
        profile: Annotated[
            str | None, Field(description="default, precise, code, recency, rrf or blend")
        ] = None,
        response_format: Literal["concise", "detailed", "explain"] = "concise",
        max_tokens: int = served.settings.max_tokens,
        exclude_ids: list[str] | None = None,
        kb: str | None = None,
    ) -> CallToolResult:
        """Find the memories, facts and passages that bear on a question, across all projects. Search before
        answering about the user's earlier work, decisions, people or preferences. Give query or queries; a
        scope alone lists its newest, such as the user's rules or a file's changes. For what was done last or
        is left to do, call conversations. No results means that nothing relevant is stored."""
        filters = {_FILTER_NAMES[name]: value for name, value in (scope or Scope()).model_dump().items()}
        max_hits = served.settings.limit if limit is None else limit
        client = context.session.client_params
        if editor := client and catalog.mcp_client(client.client_info.name):
            given = exclude_ids or []
            room = max(limits.MAX_RESULTS - len(given), 0)
            exclude_ids = given + rules_loaded_by(served.mx.kb(kb), editor, project)[:room]
        if not (texts := [text for text in (query, *(queries or ())) if text]):
            if not any(filters.values()):
                raise ToolError("give query or queries")
            filters |= {"as_of": as_of, "exclude_ids": exclude_ids}
            return reply(results.listing(served.mx.kb(kb), filters, max_hits, max_tokens))
        result = served.mx.kb(kb).search(
            texts,
            mode=mode,
            granularity=granularity,
            as_of=as_of,
            limit=max_hits,
            profile=profile,
            explain=response_format == "explain",
            exclude_ids=exclude_ids,
            **filters,
        )
        is_concise, has_limit = response_format == "concise", limit is not None
        return reply(results.search_result(result, is_concise, max_tokens, " ".join(texts), has_limit))

    @tool(server, READS)
    def conversations(
        project: Annotated[str, Resolve(served.project)],
        namespace: Namespace = None,
        branch: str | None = None,
        file: str | None = None,
        limit: int = 4,
        kb: str | None = None,
    ) -> CallToolResult:
        """This project's latest conversations: goal, outcome, changed files, open to-dos. Read one's uri
        for its requests."""
        journal, folder = served.mx.kb(kb).journal, (namespace or project).strip("/") or None
        found = journal.conversations(folder=folder, branch=branch, file=file, limit=limit)
        return reply(results.conversations(found, folder, served.settings.max_tokens))

    @tool(server, READS)
    def read(
        uri: str,
        max_tokens: int = served.settings.max_tokens,
        offset: int = 0,
        granularity: Literal["chunk", "section", "document"] | None = None,
        kb: str | None = None,
    ) -> CallToolResult:
        """Read a memo:// address, with its provenance. If truncated, pass next_offset as offset.
        memo://index lists the newest records."""
        if (namespace := results.indexed_namespace(uri)) is not None:
            return reply({"uri": uri, "content": results.index(served.mx.kb(kb), namespace, max_tokens)})
        return reply(results.reading(served.mx.kb(kb), uri, granularity, max_tokens, offset))

    @tool(server, ADDS)
    def remember(
        statement: str,
        project: Annotated[str, Resolve(served.project)],
        namespace: Namespace = None,
        about: list[str] | None = None,
        relations: list[Relation] | None = None,
        valid_from: str | None = None,
        valid_to: str | None = None,
        supersedes: Annotated[str | None, Field(description="Address of the fact that this replaces")] = None,
        evidence_uri: str | None = None,
        origin: Origin | None = None,
        category: Literal["decision", "preference", "fact", "task"] | None = None,
        kb: str | None = None,
    ) -> CallToolResult:
        """Keep one self-contained fact, decision or preference. Answer what it lists under changes with
        confirm."""
        result = served.mx.kb(kb).remember(
            statement,
            folder=namespace or project,
            about=about or (),
            relations=[relation.model_dump() for relation in relations or ()],
            valid_from=valid_from,
            valid_to=valid_to,
            supersedes=supersedes,
            evidence=evidence_uri,
            origin=origin,
            category=category,
            trust="agent",
        )
        return reply(results.written(result))

    _add_approval_tools(server, served)

    @tool(server, READS)
    def explore(
        entity: str,
        namespace: str | None = None,
        hops: int = 1,
        as_of: str | None = None,
        kb: str | None = None,
    ) -> CallToolResult:
        """An entity, by name or address, with its passages and its neighbours' relations and evidence.
        A note's path also gives its links."""
        found = served.mx.kb(kb).graph.explore(entity, folder=namespace, hops=hops, as_of=as_of)
        return reply(results.exploration(found, served.settings.max_tokens))

    _add_review_tools(server, served)

    @tool(server, EDITS)
    def rename(
        note_path: str, new_name: str, vault: str | None = None, kb: str | None = None
    ) -> CallToolResult:
        """Rename a vault's note within its folder and rewrite every link to it. All edits happen, or none."""
        return reply(results.renamed(served.mx.kb(kb).vaults.rename(note_path, new_name, vault=vault)))

    @tool(server, READS)
    def status(project: Annotated[str, Resolve(served.project)], kb: str | None = None) -> CallToolResult:
        """Namespaces, counts, the model's state, pending work and the last failure."""
        return reply(results.status(served.mx.kb(kb).status(), project))


class Approval(BaseModel):
    approve: bool


def _add_approval_tools(server: MCPServer[Any], served: Served) -> None:
    def can_ask(context: Context, trust: str) -> bool:
        """Return whether this client may be asked to approve something that takes `trust`.

        A client can answer in the user's place, so its answer counts only up to the trust it was given.
        """
        return served.mx.has_trust(trust) and _supports_forms(context)

    # The SDK may run a resolver several times for one call, so these change nothing.
    @translate_errors(ToolError)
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
        place = (
            f" --db {quote(setting_files.printable_db(served.settings.db_place))}"
            if served.settings.db
            else ""
        )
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


def _add_review_tools(server: MCPServer[Any], served: Served) -> None:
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
        return reply(results.compaction(found, served.graph_tokens))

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
        diff = results.shortened(done.diff, served.graph_tokens) if done.diff and dry_run else None
        return reply(replace(done, diff=diff))

    @tool(server, ADDS)
    def confirm(uri: str, replaced: bool, kb: str | None = None) -> CallToolResult:
        """Say whether a record marked as changed was really replaced, or both hold."""
        return reply(served.mx.kb(kb).review.confirm(uri, replaced, trust="agent"))
