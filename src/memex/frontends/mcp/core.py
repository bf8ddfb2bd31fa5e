"""The tool set `core`. Whatever a tool writes has agent trust."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Literal

from mcp.server.mcpserver import MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult
from pydantic import BaseModel, ConfigDict, Field, create_model

from memex.domain.errors import MemexError
from memex.domain.scope import FILTERS, SEARCH_MODES, FilterParameter, FilterSpec
from memex.domain.vocabulary import Trust
from memex.frontends.mcp import approvals, review, shapes
from memex.frontends.mcp.serving import ADDS, EDITS, READS, Served, reply, tool

Origin = Literal["web", "user-said", "agent-derived"]
Namespace = Annotated[str | None, Field(description="Slash path. Default: this project; / for every project")]


class _Strict(BaseModel):
    # A misspelt filter must not silently widen a search.
    model_config = ConfigDict(extra="forbid")


class Source(_Strict):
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
        source: Source | None = None,
        namespace: Namespace = None,
        context: Annotated[str | None, Field(description="Indexed before each passage")] = None,
        document: Annotated[str | None, Field(description="Address to revise")] = None,
        kb: str | None = None,
    ) -> CallToolResult:
        """Store a document, note, code or conversation ("Speaker: text" lines). Pass the text: nothing is
        fetched. New text for the same source.uri makes a revision."""
        details = (source or Source()).model_dump()
        folder = namespace or project
        return reply(
            served.mx.kb(kb).ingest(
                content, folder=folder, context=context, revises=document, trust="agent", **details
            )
        )

    @tool(server, served.searches)
    def search(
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
        if not (texts := [text for text in (query, *(queries or ())) if text]):
            if not any(filters.values()):
                raise ToolError("give query or queries")
            filters |= {"as_of": as_of, "exclude_ids": exclude_ids}
            return reply(shapes.listing(served.mx.kb(kb), filters, max_hits, max_tokens))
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
        return reply(shapes.search_result(result, is_concise, max_tokens, " ".join(texts), has_limit))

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
        return reply(shapes.conversations(found, folder, served.settings.max_tokens))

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
        if (namespace := shapes.indexed_namespace(uri)) is not None:
            return reply({"uri": uri, "content": shapes.index(served.mx.kb(kb), namespace, max_tokens)})
        return reply(shapes.reading(served.mx.kb(kb), uri, granularity, max_tokens, offset))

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
        return reply(shapes.written(result))

    approvals.add_tools(server, served)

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
        return reply(shapes.exploration(found, served.settings.max_tokens))

    review.add_tools(server, served)

    @tool(server, EDITS)
    def rename(
        note_path: str, new_name: str, vault: str | None = None, kb: str | None = None
    ) -> CallToolResult:
        """Rename a vault's note within its folder and rewrite every link to it. All edits happen, or none."""
        return reply(shapes.renamed(served.mx.kb(kb).vaults.rename(note_path, new_name, vault=vault)))

    @tool(server, READS)
    def status(project: Annotated[str, Resolve(served.project)], kb: str | None = None) -> CallToolResult:
        """Namespaces, counts, the model's state, pending work and the last failure."""
        return reply(shapes.status(served.mx.kb(kb).status(), project))
