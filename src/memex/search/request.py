"""A search as a caller asks for it, checked.

The names that people type in filters are matched to the stored conversations, branches and files.
"""

import os
import os.path
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from memex.domain import limits, times
from memex.domain.errors import InvalidInputError
from memex.domain.filesystem import repository_root
from memex.domain.hooks import AGENT_SPEAKERS
from memex.domain.names import SCORERS, Address, check_folder, choose, id_in, trust_rank
from memex.domain.scope import FILTERS, MODE_ALIASES, SEARCH_MODES, Filters, FilterSpec, Scope
from memex.domain.settings import Profile
from memex.language.predicates import normal_form
from memex.storage.conversations import history
from memex.storage.database import Transaction
from memex.storage.records import sources
from memex.text.dates import parse_time

MAX_FILTER_VALUES = 100
# "As of" a day is this many microseconds before its end, when a fact of that one day still holds.
_BEFORE_THE_END = 2
# `ingest` stores these two under other kinds, and a search by the same word finds them.
_KIND_ALIASES = {"note": ("note", "episode"), "conversation": ("message",)}


@dataclass(frozen=True, kw_only=True)
class GraphOptions:
    """How to walk the graph. `asked_for` means that the caller set an option, so wants what is reached."""

    hops: int = 2
    scorer: str = "bfs"
    edge_types: tuple[str, ...] = ()
    min_weight: float = 0.0
    expand_communities: bool = False
    asked_for: bool = False


@dataclass(frozen=True, kw_only=True)
class Request:
    """A search whose arguments have been checked."""

    queries: tuple[str, ...]
    scope: Scope
    mode: str
    profile_name: str
    profile: Profile
    limit: int
    granularity: str
    graph: GraphOptions
    explain: bool = False
    # Whether to add what the best hits link to.
    expand_graph: bool = False
    # False ranks all that is found, however far it is from the query or from the best hit.
    cuts: bool = True
    # An address whose presence or absence is to be explained.
    target: str | None = None


def check_queries(query: str | Sequence[str]) -> tuple[str, ...]:
    queries = tuple(query) if isinstance(query, list | tuple) else (query,)
    limits.check_count("the number of queries", len(queries), 1, limits.MAX_QUERIES)
    return tuple(limits.check_text("the query", _without_nul(text), limits.QUERY_BYTES) for text in queries)


def check_mode(mode: str) -> str:
    """Return the mode's own name, given that or an alias."""
    mode = choose("mode", mode, (*SEARCH_MODES, *MODE_ALIASES))
    return MODE_ALIASES.get(mode, mode)


def check_graph_options(
    hops: int | None,
    scorer: str | None,
    edge_types: str | Sequence[str] | None,
    min_weight: float | None,
    expand_communities: bool = False,
) -> GraphOptions:
    """Return the checked options. None means the default; `edge_types` may be one string with commas."""
    if min_weight is not None and not 0 <= min_weight <= 1:
        raise InvalidInputError(f"min_weight must be from 0 to 1, not {min_weight}")
    types = limits.check_labels(
        "an edge type", edge_types.split(",") if isinstance(edge_types, str) else edge_types
    )
    return GraphOptions(
        hops=GraphOptions.hops if hops is None else limits.check_count("hops", hops, 0, limits.MAX_HOPS),
        scorer=choose("graph scorer", scorer or GraphOptions.scorer, SCORERS),
        edge_types=tuple(normal_form(wording)[0] for wording in types),
        min_weight=min_weight or 0.0,
        expand_communities=expand_communities,
        asked_for=bool(hops or scorer or types or min_weight or expand_communities),
    )


# How one checked value of a filter is spelt in storage. It may have several spellings.
_STORED_FORMS: dict[str, Callable[[str], Sequence[str]]] = {
    "folder": lambda folder: [check_folder(folder)],
    "kind": lambda kind: _KIND_ALIASES.get(kind, [kind]),
    "source": lambda name: [_id_or_name(name)],
    "exclude_ids": lambda name: [_id_or_name(name)],
    "speaker": lambda name: [name, name.lower()],
    "file": lambda path: [posixpath.normpath(path.replace("\\", "/"))],
}


def make_scope(filters: Filters) -> Scope:
    """Check the filters, and return them as a scope."""
    for name in filters.keys() - Filters.__annotations__.keys():
        raise InvalidInputError(f"unknown filter {name!r}; choose from {', '.join(Filters.__annotations__)}")
    checked = {spec.field: _check_filter(spec, filters.get(spec.name)) for spec in FILTERS}
    scope = Scope(now=times.now(), **{field: value for field, value in checked.items() if value is not None})
    for name, values in (("files", scope.files), ("folders", scope.folders), ("tags", scope.tags)):
        limits.check_count(f"the number of {name}", len(values), 0, MAX_FILTER_VALUES)
    if (
        scope.date_from is not None
        and scope.date_to is not None
        and times.instant(scope.date_from) > times.instant(scope.date_to)
    ):
        raise InvalidInputError("date_from is after date_to, so nothing could match")
    return scope


def _check_filter(spec: FilterSpec, value: Any) -> Any:
    """Return one filter's value as `Scope` holds it, or None if it is not given."""
    if value is None:
        return None
    if spec.type in ("start", "end"):
        moment = parse_time(spec.noun, value, end_of_day=spec.type == "end")
        if spec.name == "as_of" and moment is not None and times.floats(moment):
            return times.instant(moment) - _BEFORE_THE_END
        return moment
    if spec.type == "trust":
        return trust_rank(value) if value else None
    if spec.type == "text":
        text = limits.check_label(spec.noun, value)
        return choose(spec.name, text, spec.choices) if text and spec.choices else text
    if spec.name == "vault" and isinstance(value, os.PathLike):
        value = os.fspath(value)
    texts = limits.check_labels(spec.noun, value)
    if spec.choices:
        texts = tuple(choose(spec.name, text, spec.choices) for text in texts)
    if stored_forms := _STORED_FORMS.get(spec.name):
        return tuple(form for text in texts for form in stored_forms(text))
    return texts


def _id_or_name(name: str) -> str:
    return id_in(name) if Address.is_meant(name) else name


def _without_nul(query: object) -> object:
    return query.replace("\0", " ") if isinstance(query, str) else query


MIN_ID_PREFIX, MAX_IDS_SHOWN = 4, 3


def with_stored_names(tx: Transaction, scope: Scope, cwd: Path | None) -> Scope:
    """Return the scope with each name as it is stored. One that matches nothing stays, and so finds nothing.

    `cwd` is where the caller's paths start, or None if they are not on this machine.
    """
    speakers = scope.speakers + (AGENT_SPEAKERS if "agent" in scope.speakers else ())
    paths = history.changed_paths(tx) if scope.files else []
    files = [_from_repository_root(name, cwd) if cwd and name not in paths else name for name in scope.files]
    return replace(
        scope,
        speakers=speakers,
        conversations=tuple(_conversation(tx, name) for name in scope.conversations),
        branches=_matching(scope.branches, history.branches(tx), _is_branch) if scope.branches else (),
        files=_matching(files, paths, _is_file),
    )


def _conversation(tx: Transaction, name: str) -> str:
    """Return the conversation named by an id, the start of one, or the address of its diary or a turn."""
    if Address.is_meant(name):
        source = sources.get(tx, id_in(name))
        return (source and source.thread) or name
    for spelling in (name, name.lower()):
        ids = history.threads_starting(tx, spelling, MAX_IDS_SHOWN)
        if spelling in ids:
            return spelling
        if ids and len(name) >= MIN_ID_PREFIX:
            if len(ids) > 1:
                raise InvalidInputError(
                    f"several conversations begin with {name!r}, such as {', '.join(ids)}"
                )
            return ids[0]
    return name


def _matching(
    names: Sequence[str], stored: Sequence[str], matches: Callable[[str, str], bool]
) -> tuple[str, ...]:
    """Return the stored values that match each name. Case is ignored unless something matches with it."""
    found: list[str] = []
    for name in names:
        found += (
            [value for value in stored if matches(name, value)]
            or [value for value in stored if matches(name.casefold(), value.casefold())]
            or [name]
        )
    return tuple(found)


def _is_branch(name: str, branch: str) -> bool:
    return name.removeprefix("refs/heads/") == branch


def _is_file(name: str, path: str) -> bool:
    """True if `name` is this file or a directory above it. `./` stands for the repository's root."""
    if name in (".", "./."):
        return True
    if name.startswith("./"):
        return f"./{path}/".startswith(f"{name}/")
    if f"/{name.strip('/')}/" in f"/{path}/":
        return True
    # An absolute path from another machine has a root that is unknown here.
    return bool(PureWindowsPath(name).root) and name.endswith(f"/{path}")


def _from_repository_root(name: str, cwd: Path) -> str:
    """Rewrite an absolute path, or one that starts with `..`, as `./` and its path in its repository."""
    if Path(name).is_absolute() or name.partition("/")[0] == "..":
        path = Path(os.path.normpath((cwd / name).absolute()))
        if root := repository_root(path):
            return f"./{path.relative_to(root).as_posix()}"
    return name
