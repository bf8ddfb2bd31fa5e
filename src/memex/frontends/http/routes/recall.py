"""Routes for search, context for a prompt, and conversations with their diaries."""

from typing import Annotated

from fastapi import Query
from pydantic import Field

from memex.domain.records import Conversation, Diary, Mined, Recall
from memex.domain.results import SearchResult
from memex.domain.scope import MODE_ALIASES, SEARCH_GRANULARITIES, SEARCH_MODES
from memex.frontends.http.routes.parameters import (
    Budget,
    EdgeTypes,
    Filters,
    Folder,
    Fraction,
    Hops,
    Labels,
    Limit,
    Offset,
    Scorer,
    Text,
    one_of,
)
from memex.frontends.http.routing import Body, Call, Routes

search_routes = Routes("Search")

_Mode = Annotated[str, one_of(*SEARCH_MODES, *MODE_ALIASES)]
_Question = Annotated[Text, Field(examples=["Which team is Dana on?"])]


class _Search(Filters):
    top_k: Limit | None = None
    limit: Annotated[Limit, Field(description="Another name for top_k.")] | None = None
    mode: _Mode = "auto"
    profile: Annotated[str, Field(examples=["default", "code", "recency"])] | None = None
    granularity: Annotated[str, one_of(*SEARCH_GRANULARITIES)] = "document"
    max_tokens: Budget | None = None
    explain: bool = False
    exclude_ids: Labels
    max_hops: Hops | None = None
    graph_scorer: Scorer | None = None
    edge_types: EdgeTypes | None = None
    min_weight: Fraction | None = None
    expand_communities: bool = False

    def run(self, call: Call, query: str | list[str]) -> SearchResult:
        return call.kb.search(
            query,
            limit=self.top_k or self.limit,
            mode=self.mode,
            profile=self.profile,
            granularity=self.granularity,
            max_tokens=self.max_tokens,
            explain=self.explain,
            hops=self.max_hops,
            graph_scorer=self.graph_scorer,
            edge_types=self.edge_types,
            min_weight=self.min_weight,
            expand_communities=self.expand_communities,
            **(self.filters() | {"exclude_ids": self.exclude_ids}),
        )


class SearchBody(_Search, Body):
    query: _Question | list[str]


class SearchQuery(_Search):
    q: _Question


class Prompt(Body):
    query: _Question
    folder: Folder = ""
    max_items: Limit = 5


@search_routes.reads("POST", "/search")
def search(call: Call, body: SearchBody) -> SearchResult:
    """The records that bear on one query or several, best first. An unrelated query finds none.

    Giving `max_hops` or another graph option also brings in what the walk of the graph reaches, and
    `granularity=all` adds entities and relations.
    """
    return body.run(call, body.query)


@search_routes.reads("GET", "/search")
def search_by_url(call: Call, query: Annotated[SearchQuery, Query()]) -> SearchResult:
    """The same search, with its parameters in the query string."""
    return query.run(call, query.q)


@search_routes.reads("POST", "/context", key="context")
def get_context(call: Call, body: Prompt) -> str:
    """The dated and cited block that a prompt in the project `folder` would be given. It may be empty."""
    return call.kb.journal.context(body.query, folder=body.folder, max_items=body.max_items)


journal_routes = Routes("Journal")


class Transcript(Body):
    transcript: Annotated[
        Text,
        Field(
            description='Its text: "Speaker: text" lines, or an editor\'s transcript. No file is read.',
            examples=["Dana: We decided to use Kafka for billing."],
        ),
    ]
    folder: Folder = ""


class NewDiary(Body):
    session_id: Text
    title: str | None = None
    summary: str | None = None
    content: str | None = None
    exchange_count: Offset = 0
    folder: Folder = ""


@journal_routes.writes("POST", "/mine")
def mine(call: Call, body: Transcript) -> Mined:
    """Store a conversation's turns and what they settle. A second run adds only what is new."""
    return call.kb.journal.mine(body.transcript, folder=body.folder, wait=False)


@journal_routes.writes("POST", "/diaries", status=201)
def write_diary(call: Call, body: NewDiary) -> Diary:
    """A conversation has one diary. Writing again revises the parts given."""
    return call.kb.journal.write_diary(**body.model_dump(), trust=call.trust)


@journal_routes.reads("GET", "/diaries", key="diaries")
def list_diaries(
    call: Call, folder: Folder | None = None, limit: Limit = 50, offset: Offset = 0
) -> list[Diary]:
    return call.kb.journal.diaries(folder=folder, limit=limit, offset=offset)


@journal_routes.reads("GET", "/diaries/{session_id:path}")
def get_diary(call: Call, session_id: str) -> Diary:
    return call.kb.journal.diary(session_id)


@journal_routes.reads("GET", "/conversations", key="conversations")
def list_conversations(
    call: Call,
    folder: Folder | None = None,
    branch: str | None = None,
    file: str | None = None,
    limit: Limit = 10,
    offset: Offset = 0,
) -> list[Conversation]:
    """The latest conversations, each with its goal, outcome, changed files and open to-dos."""
    return call.kb.journal.conversations(folder=folder, branch=branch, file=file, limit=limit, offset=offset)


@journal_routes.reads("GET", "/recalls", key="recalls")
def list_recalls(
    call: Call, conversation: str | None = None, silent: bool = True, limit: Limit = 20, offset: Offset = 0
) -> list[Recall]:
    """What hooks gave to agents, and why. `silent` includes the prompts that were given nothing."""
    return call.kb.journal.recalls(conversation=conversation, silent=silent, limit=limit, offset=offset)
