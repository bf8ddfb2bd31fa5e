"""Search, and context for a prompt."""

from typing import Annotated

from fastapi import Query
from pydantic import Field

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
    Scorer,
    Text,
    one_of,
)
from memex.frontends.http.routing import Body, Call, Routes

routes = Routes("Search")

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


@routes.reads("POST", "/search")
def search(call: Call, body: SearchBody) -> SearchResult:
    """The records that bear on one query or several, best first. An unrelated query finds none.

    Giving `max_hops` or another graph option also brings in what the walk of the graph reaches, and
    `granularity=all` adds entities and relations.
    """
    return body.run(call, body.query)


@routes.reads("GET", "/search")
def search_by_url(call: Call, query: Annotated[SearchQuery, Query()]) -> SearchResult:
    """The same search, with its parameters in the query string."""
    return query.run(call, query.q)


@routes.reads("POST", "/context", key="context")
def get_context(call: Call, body: Prompt) -> str:
    """The dated and cited block that a prompt in the project `folder` would be given. It may be empty."""
    return call.kb.journal.context(body.query, folder=body.folder, max_items=body.max_items)
