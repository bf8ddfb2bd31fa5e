"""The filters and modes of a search, as tables from which the engine and every front end take their own.

A new filter is a key of `Filters`, a field of `Scope` and a row of `FILTERS`. Give the row a `column` if the
`entries` view has it already; otherwise write its SQL in `by_name` in `storage/filters.py`.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypedDict

from memex.domain import categories
from memex.domain.names import KINDS, TRUSTS
from memex.domain.times import When

_EVERY_CHANNEL = ("keyword", "exact", "semantic", "facts", "graph")
CHANNELS_OF_MODE = {
    "auto": _EVERY_CHANNEL,
    "hybrid": _EVERY_CHANNEL,
    "keyword": ("keyword", "exact", "facts"),
    "exact": ("exact",),
    "semantic": ("semantic", "facts"),
    "graph": _EVERY_CHANNEL,
}
SEARCH_MODES = tuple(CHANNELS_OF_MODE)
MODE_ALIASES = {"bm25": "keyword", "vector": "semantic"}
# What one hit stands for. `all` gives records, entities and relations together.
SEARCH_GRANULARITIES = ("document", "chunk", "fact", "entity", "page", "all")


class Filters(TypedDict, total=False):
    """The filters as a caller gives them.

    Where a filter takes several values, any one of them may match; but all `tags` must be there.
    """

    folder: str | Sequence[str] | None
    kind: str | Sequence[str] | None
    source: str | Sequence[str] | None
    library: str | None
    version: str | None
    tags: str | Sequence[str] | None
    date_from: When | None
    date_to: When | None
    min_trust: str | None
    trust: str | None
    as_of: When | None
    exclude_ids: Sequence[str] | None
    vault: str | os.PathLike[str] | Sequence[str] | None
    conversation: str | Sequence[str] | None
    speaker: str | Sequence[str] | None
    file: str | Sequence[str] | None
    branch: str | Sequence[str] | None
    category: str | Sequence[str] | None


@dataclass(frozen=True, kw_only=True)
class Scope:
    """Checked filters. Several folders, kinds or sources widen a search; several tags narrow it.

    `vaults` holds paths at first, and ids once they have been looked up. Likewise, conversations, files and
    branches are first as typed, and then as stored. Notes of a vault that is not attached are visible only if
    its id is in `open_vaults`, and the texts of shared files only if theirs are in `checked_out`.
    """

    now: int
    as_of: int | None = None
    folders: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    library: str | None = None
    version: str | None = None
    tags: tuple[str, ...] = ()
    date_from: int | None = None
    date_to: int | None = None
    min_trust: int = 0
    trust: int | None = None
    exclude_ids: tuple[str, ...] = ()
    vaults: tuple[str, ...] = ()
    open_vaults: tuple[str, ...] = ()
    checked_out: tuple[str, ...] = ()
    conversations: tuple[str, ...] = ()
    speakers: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    branches: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    # Set for a search: narration and outlines are listed, but found only by naming their category.
    searched_only: bool = False
    # Set where the records of `kb.scoped` may not be given, so that they crowd out no others.
    unscoped_only: bool = False

    @property
    def moment(self) -> int:
        """The time at which records must be current."""
        return self.now if self.as_of is None else self.as_of

    def column_filters(self) -> list[tuple["FilterSpec", str | tuple[str, ...]]]:
        """Return the filters in use that only compare a column of `sources`, each with its value."""
        return [(spec, value) for spec in FILTERS if spec.column and (value := getattr(self, spec.field))]

    @property
    def selects_documents(self) -> bool:
        """True if a filter may hide a fact, yet pass the source that the fact cites."""
        return any(getattr(self, spec.field) for spec in FILTERS if spec.column or spec.selects_documents)


class FilterFlag(NamedTuple):
    """A filter as a flag of the command line. Without `help`, the help lists the filter's choices."""

    names: str
    metavar: str
    help: str | None = None


class FilterParameter(NamedTuple):
    """A filter as a parameter of MCP or HTTP. `name` is given only where it differs from the filter's."""

    name: str | None = None
    description: str | None = None
    example: str | None = None
    # Take one value, although the filter allows several.
    single: bool = False


class FilterSpec(NamedTuple):
    """One filter: how it is checked, and how each front end offers it. None leaves it out of a front end."""

    name: str  # The key in `Filters`.
    field: str  # The field of `Scope`.
    noun: str  # What an error message calls a value.
    # A date stands for its first moment in a `start`, and for its last in an `end`.
    type: Literal["text", "texts", "start", "end", "trust"]
    # MCP does not list these, so name them in its description.
    choices: tuple[str, ...] = ()
    # Accepted, but not shown in help or menus.
    hidden_choices: tuple[str, ...] = ()
    # The column of `sources` that must equal a value. Other filters have their SQL in `storage/filters.py`.
    column: str | None = None
    # It may hide a fact, yet pass the source that the fact cites. That goes without saying for a `column`.
    selects_documents: bool = False
    cli: FilterFlag | None = None
    mcp: FilterParameter | None = FilterParameter()
    http: FilterParameter | None = FilterParameter()
    web_label: str | None = None

    @property
    def shown_choices(self) -> tuple[str, ...]:
        return tuple(choice for choice in self.choices if choice not in self.hidden_choices)


_ONE_VALUE = FilterParameter(single=True)
_TIME_PARAMETER = FilterParameter(description="A date or an RFC 3339 time.", example="2026-03-01")

FILTERS = (
    FilterSpec(
        "folder", "folders", "a folder", "texts",
        cli=FilterFlag("--folder --namespace", "PATH", "In or under this folder; / is no folder."),
        mcp=FilterParameter("namespaces"),
        http=FilterParameter(description="A slash path.", example="work/api"),
        web_label="Folder",
    ),
    FilterSpec(
        "kind", "kinds", "a kind", "texts",
        choices=(*KINDS, "conversation", "fact"),
        hidden_choices=("conversation",),
        selects_documents=True,
        cli=FilterFlag("--kind", "KIND"),
        mcp=FilterParameter("kinds"),
        web_label="Kind",
    ),
    FilterSpec(
        "source", "sources", "a source", "texts",
        selects_documents=True,
        cli=FilterFlag("--source", "URI", "A source's own uri, or its address."),
        mcp=FilterParameter("sources"),
    ),
    FilterSpec(
        "library", "library", "the library", "text",
        column="library",
        cli=FilterFlag("--library", "NAME", "Documents of this library."),
    ),
    FilterSpec(
        "version", "version", "the version", "text",
        selects_documents=True,
        cli=FilterFlag("--version", "VERSION", "This version, even an old one."),
    ),
    FilterSpec(
        "tags", "tags", "a tag", "texts",
        selects_documents=True,
        cli=FilterFlag("--tag", "TAG", "With this tag; repeat to require several."),
    ),
    # On the command line, --vault is a flag of every command.
    FilterSpec(
        "vault", "vaults", "a vault", "texts",
        mcp=_ONE_VALUE,
        http=FilterParameter(description="An attached vault's path, exactly as it is listed.", single=True),
    ),
    FilterSpec(
        "conversation", "conversations", "a conversation", "texts",
        cli=FilterFlag("--conversation", "ID", "Said in this conversation."),
        mcp=_ONE_VALUE,
        web_label="Conversation",
    ),
    FilterSpec(
        "speaker", "speakers", "a speaker", "texts",
        cli=FilterFlag("--speaker", "NAME", "Said by this speaker, such as user or assistant."),
        mcp=FilterParameter(description="user or agent", single=True),
        web_label="Speaker",
    ),
    FilterSpec(
        "file", "files", "a file", "texts",
        cli=FilterFlag("--file", "PATH", "From an exchange that changed this file or directory."),
        mcp=FilterParameter(description="Exchanges that changed this file", single=True),
        http=FilterParameter(description="Files or directories that an exchange changed."),
        web_label="File",
    ),
    FilterSpec(
        "branch", "branches", "a branch", "texts",
        cli=FilterFlag("--branch", "NAME", "Said on this git branch."),
        mcp=_ONE_VALUE,
        web_label="Branch",
    ),
    FilterSpec(
        "category", "categories", "a category", "texts",
        choices=categories.ALL,
        cli=FilterFlag("--category", "NAME"),
        mcp=FilterParameter(
            description="preference (rules), decision, task, todo, error, plan, summary", single=True
        ),
        web_label="Category",
    ),
    FilterSpec(
        "date_from", "date_from", "date_from", "start",
        cli=FilterFlag("--date-from --since", "TIME", "Dated then or later."),
        http=_TIME_PARAMETER,
    ),
    FilterSpec(
        "date_to", "date_to", "date_to", "end",
        cli=FilterFlag("--date-to --until", "TIME", "Dated then or earlier."),
        http=_TIME_PARAMETER,
    ),
    FilterSpec(
        "min_trust", "min_trust", "trust", "trust",
        choices=TRUSTS,
        cli=FilterFlag("--min-trust", "TRUST"),
        web_label="Trust ≥",
    ),
    # MCP's search takes this and `exclude_ids` as arguments of their own, outside its scope.
    FilterSpec(
        "as_of", "as_of", "the date", "end",
        cli=FilterFlag("--at --as-of", "TIME", "What was current at this time."),
        mcp=None,
        http=FilterParameter("at", "What was current at this date or time.", "2026-03-01"),
        web_label="As of",
    ),
    FilterSpec("exclude_ids", "exclude_ids", "an id to exclude", "texts", mcp=None, http=None),
    FilterSpec("trust", "trust", "trust", "trust", choices=TRUSTS, mcp=None, http=None),
)  # fmt: skip
