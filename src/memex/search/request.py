"""A search as a caller asks for it, checked."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

from memex.domain import categories, limits, times
from memex.domain.errors import InvalidInputError
from memex.domain.names import Address, check_folder, id_in
from memex.domain.profiles import Profile
from memex.domain.scope import Filters, Scope
from memex.domain.vocabulary import KINDS, SCORERS, choose, trust_rank
from memex.graph.predicates import normal_form
from memex.text.dates import parse_time

_EVERY_CHANNEL = ("keyword", "exact", "semantic", "facts", "graph")
CHANNELS_OF_MODE = {
    "auto": _EVERY_CHANNEL,
    "hybrid": _EVERY_CHANNEL,
    "keyword": ("keyword", "exact", "facts"),
    "exact": ("exact",),
    "semantic": ("semantic", "facts"),
    "graph": _EVERY_CHANNEL,
}
# One hit a record, a passage, a fact or an entity; or records, entities and relations together.
GRANULARITIES = ("document", "chunk", "fact", "entity", "all")
_MODE_ALIASES = {"bm25": "keyword", "vector": "semantic"}
# `ingest` stores these two under other kinds, and a search by the same word finds them.
_KIND_ALIASES = {"note": ("note", "episode"), "conversation": ("message",)}


@dataclass(frozen=True, kw_only=True)
class GraphOptions:
    """`asked_for` says that the caller chose some of these, and so wants what the walk reaches."""

    hops: int = 2
    scorer: str = "bfs"
    edge_types: tuple[str, ...] = ()
    min_weight: float = 0.0
    expand_communities: bool = False
    asked_for: bool = False


@dataclass(frozen=True, kw_only=True)
class Request:
    queries: tuple[str, ...]
    scope: Scope
    mode: str
    profile_name: str
    profile: Profile
    limit: int
    granularity: str
    graph: GraphOptions
    explain: bool = False
    # Whether the hits' links are followed.
    expand_graph: bool = False
    # An address whose presence or absence is to be explained.
    target: str | None = None


def check_queries(query: str | Sequence[str]) -> tuple[str, ...]:
    queries = tuple(query) if isinstance(query, list | tuple) else (query,)
    limits.check_count("the number of queries", len(queries), 1, limits.QUERIES)
    return tuple(limits.check_text("the query", _without_nul(text), limits.QUERY_BYTES) for text in queries)


def check_mode(mode: str) -> str:
    mode = choose("mode", mode, (*CHANNELS_OF_MODE, *_MODE_ALIASES))
    return _MODE_ALIASES.get(mode, mode)


def check_graph_options(
    hops: int | None,
    scorer: str | None,
    edge_types: str | Sequence[str] | None,
    min_weight: float | None,
    expand_communities: bool = False,
) -> GraphOptions:
    """None is the default of each. `edge_types` may be one string with commas."""
    if min_weight is not None and not 0 <= min_weight <= 1:
        raise InvalidInputError(f"min_weight must be from 0 to 1, not {min_weight}")
    types = limits.check_labels(
        "an edge type", edge_types.split(",") if isinstance(edge_types, str) else edge_types
    )
    return GraphOptions(
        hops=GraphOptions.hops if hops is None else limits.check_count("hops", hops, 0, limits.HOPS),
        scorer=choose("graph scorer", scorer or GraphOptions.scorer, SCORERS),
        edge_types=tuple(normal_form(wording)[0] for wording in types),
        min_weight=min_weight or 0.0,
        expand_communities=expand_communities,
        asked_for=bool(hops or scorer or types or min_weight or expand_communities),
    )


def make_scope(filters: Filters) -> Scope:
    for name in filters.keys() - Filters.__annotations__.keys():
        raise InvalidInputError(f"unknown filter {name!r}; choose from {', '.join(Filters.__annotations__)}")
    kinds = [
        choose("kind", kind, (*KINDS, "conversation", "fact"))
        for kind in limits.check_labels("a kind", filters.get("kind"))
    ]
    vault = filters.get("vault")
    scope = Scope(
        now=times.now(),
        as_of=parse_time("the date", filters.get("as_of"), end_of_day=True),
        folders=tuple(map(check_folder, limits.check_labels("a folder", filters.get("folder")))),
        kinds=tuple(stored for kind in kinds for stored in _KIND_ALIASES.get(kind, (kind,))),
        sources=_ids(limits.check_labels("a source", filters.get("source"))),
        library=limits.check_label("the library", filters.get("library")),
        version=limits.check_label("the version", filters.get("version")),
        tags=limits.check_labels("a tag", filters.get("tags")),
        date_from=parse_time("date_from", filters.get("date_from")),
        date_to=parse_time("date_to", filters.get("date_to"), end_of_day=True),
        min_trust=trust_rank(filters.get("min_trust") or "agent"),
        trust=trust_rank(trust) if (trust := filters.get("trust")) else None,
        exclude_ids=_ids(limits.check_labels("an id to exclude", filters.get("exclude_ids"))),
        vaults=limits.check_labels("a vault", os.fspath(vault) if isinstance(vault, os.PathLike) else vault),
        conversations=limits.check_labels("a conversation", filters.get("conversation")),
        speakers=tuple(
            form
            for name in limits.check_labels("a speaker", filters.get("speaker"))
            for form in (name, name.lower())
        ),
        files=tuple(
            posixpath.normpath(path.replace("\\", "/"))
            for path in limits.check_labels("a file", filters.get("file"))
        ),
        branches=limits.check_labels("a branch", filters.get("branch")),
        categories=tuple(
            choose("category", category, categories.ALL)
            for category in limits.check_labels("a category", filters.get("category"))
        ),
    )
    limits.check_count("the number of files", len(scope.files), 0, 100)
    limits.check_count("the number of folders", len(scope.folders), 0, 100)
    limits.check_count("the number of tags", len(scope.tags), 0, 100)
    if scope.date_from is not None and scope.date_to is not None and scope.date_from > scope.date_to:
        raise InvalidInputError("date_from is after date_to, so nothing could match")
    return scope


def _ids(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(id_in(name) if Address.is_meant(name) else name for name in names)


def _without_nul(query: object) -> object:
    return query.replace("\0", " ") if isinstance(query, str) else query
