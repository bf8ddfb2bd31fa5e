"""Memories, documents and facts, and whatever has an address."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Query
from pydantic import Field

from memex.api import access
from memex.domain import categories
from memex.domain.errors import NotAllowedError
from memex.domain.names import DOCUMENT_KINDS
from memex.domain.records import (
    Fact,
    Forgotten,
    History,
    Job,
    Reading,
    Remembered,
    Replacement,
    Source,
    Stored,
)
from memex.domain.results import Episode
from memex.frontends.http.routes.parameters import (
    Budget,
    Filters,
    Folder,
    Labels,
    Limit,
    Listing,
    Offset,
    Origin,
    Text,
    Uri,
    When,
    one_of,
)
from memex.frontends.http.routing import Body, Call, Routes

routes = Routes("Records")


class NewEpisode(Body):
    content: Annotated[Text, Field(examples=["Dana moved to the search team"])]
    source: Annotated[str, Field(description="A label for where it came from.")] = "http"
    metadata: dict[str, Any] | None = None
    folder: Folder = ""
    tags: Labels
    at: When | None = None
    ttl: Annotated[str, Field(description="How long it holds.", examples=["30d"])] | None = None

    def store(self, call: Call, wait: bool) -> Stored:
        details = self.model_dump(exclude={"content"})
        return call.kb.store(self.content, trust=call.trust, wait=wait, **details)


@dataclass(frozen=True, kw_only=True)
class StoreJob(Job):
    """A finished job, with what its memory replaces or may replace."""

    changes: list[Replacement] | None = None


class NewDocument(Body):
    content: Annotated[Text, Field(description="The text itself. No file is read, and no URL fetched.")]
    uri: str | None = None
    title: str | None = None
    kind: Annotated[str, one_of("doc", "note", "code", "conversation")] = "doc"
    library: str | None = None
    version: str | None = None
    folder: Folder = ""
    tags: Labels
    at: When | None = None
    origin: Origin | None = None
    context: Annotated[str, Field(description="Indexed before each passage.")] | None = None
    metadata: dict[str, Any] | None = None
    revises: Uri | None = None


class Triple(Body):
    subject: Text
    predicate: Text
    object: Text


class NewFact(Body):
    statement: Annotated[Text, Field(examples=["Billing listens on port 8080"])]
    folder: Folder = ""
    about: Labels
    relations: list[Triple] = Field(default_factory=list)
    valid_from: When | None = None
    valid_to: When | None = None
    supersedes: Uri | None = None
    evidence: Uri | None = None
    origin: Origin | None = None
    category: Annotated[str, one_of(*categories.STATEMENTS)] | None = None
    pin: Annotated[bool, Field(description="Open every conversation with it. This takes user trust.")] = False


class Marking(Body):
    uri: Uri
    undo: bool = False


class Forgetting(Body):
    uri: Uri
    reason: str = ""
    redact: Annotated[bool, Field(description="Erase its text too. This takes user trust.")] = False


class FactListing(Listing):
    history: bool = False


@routes.writes("POST", "/store")
def store(call: Call, body: NewEpisode) -> StoreJob:
    """Store a memory and extract its entities and relations. Returns the finished job."""
    stored = body.store(call, wait=True)
    return StoreJob(**vars(call.kb.jobs.wait(stored.job or "")), changes=stored.changes or None)


@routes.writes("POST", "/episodes", status=202)
def store_and_queue(call: Call, body: NewEpisode) -> Job:
    """Store a memory, which keywords find at once, and return the queued job that does the rest."""
    return call.kb.jobs.get(body.store(call, wait=False).job or "")


@routes.reads("GET", "/episodes", key="episodes")
def list_episodes(call: Call, limit: Limit = 50, offset: Offset = 0) -> list[Episode]:
    found = call.kb.ls(kind="episode", limit=limit, offset=offset)
    return [access.episode(call.kb, source.uri) for source in found]


@routes.reads("GET", "/episodes/{id}")
def get_episode(call: Call, id: str) -> Episode:
    return access.episode(call.kb, id)


@routes.writes("POST", "/documents", status=201)
def ingest_document(call: Call, body: NewDocument) -> Stored:
    """New text for the same `uri` makes a revision."""
    return call.kb.ingest(body.content, trust=call.trust, **body.model_dump(exclude={"content"}))


@routes.reads("GET", "/documents", key="documents")
def list_documents(call: Call, query: Annotated[Listing, Query()]) -> list[Source]:
    """Docs, code and pages, or the sources of any other `kind`."""
    filters = query.filters()
    # The kind `note` would bring in loose memories too.
    filters["kind"] = filters["kind"] or [kind for kind in DOCUMENT_KINDS if kind != "note"]
    return call.kb.ls(limit=query.limit, offset=query.offset, **filters)


@routes.writes("POST", "/facts", status=201)
def remember_fact(call: Call, body: NewFact) -> Remembered:
    """`supersedes` ends an older fact or memory where this one begins."""
    return call.kb.remember(**body.model_dump(), trust=call.trust)


@routes.reads("GET", "/facts", key="facts")
def list_facts(call: Call, query: Annotated[FactListing, Query()]) -> list[Fact]:
    """Those that hold now, or `at` a time. `history` adds those that do not."""
    return call.kb.facts(history=query.history, limit=query.limit, offset=query.offset, **query.filters())


@routes.reads("GET", "/folders", key="folders")
def list_folders(call: Call, query: Annotated[Filters, Query()]) -> dict[str, int]:
    """How many sources and facts lie directly in each folder. `/` is the root."""
    return call.kb.folders(**query.filters())


@routes.reads("GET", "/read")
def read(
    call: Call,
    uri: Uri,
    granularity: Annotated[str, one_of("chunk", "section", "document")] | None = None,
    max_tokens: Budget | None = None,
    offset: Offset = 0,
) -> Reading:
    """The text at any address, with its provenance. If it is truncated, read on from `next_offset`."""
    return call.kb.read(uri, granularity=granularity, max_tokens=max_tokens, offset=offset)


@routes.reads("GET", "/history")
def get_history(call: Call, uri: Uri) -> History:
    """Every revision of a record, and who changed it."""
    return call.kb.history(uri)


@routes.writes("POST", "/pin")
def pin(call: Call, body: Marking) -> Source | Fact:
    """Open every conversation of its project with a record. This takes user trust."""
    _require_user_trust(call, "pin")
    return call.kb.pin(body.uri, undo=body.undo)


@routes.writes("POST", "/mute")
def mute(call: Call, body: Marking) -> Source | Fact:
    """Stop hooks from injecting a record. This takes user trust."""
    _require_user_trust(call, "mute")
    return call.kb.mute(body.uri, undo=body.undo)


def _require_user_trust(call: Call, command: str) -> None:
    if not call.access.has_trust("user"):
        raise NotAllowedError(f"that takes a token with user trust, or: memex {command} URI")


class Erasing(Body):
    scope: Annotated[
        list[str],
        Field(description="Its segments, inside the token's own scope.", examples=[["users", "u2"]]),
    ]


@routes.writes("POST", "/erase", key="erased")
def erase_scope(call: Call, body: Erasing) -> int:
    """Erase a scope for good, and count its records. This takes user trust."""
    if not call.access.has_trust("user"):
        raise NotAllowedError("erasing a scope takes a token with user trust")
    return (call.kb.scoped(*body.scope) if body.scope else call.kb).erase()


@routes.writes("POST", "/forget")
def forget(call: Call, body: Forgetting) -> Forgotten:
    """Take a record out of search. Its address still answers."""
    if body.redact and not call.access.has_trust("user"):
        raise NotAllowedError("erasing text takes a token with user trust, or: memex forget URI --redact")
    return call.kb.forget(body.uri, reason=body.reason, redact=body.redact, trust=call.trust)
