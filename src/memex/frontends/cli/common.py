"""What commands share: arguments and flags, the open Memex, and the choice between JSON and prose."""

import inspect
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import click

from memex.api.support import Exclusions, multilingual_offer, start_logging
from memex.domain import settings
from memex.domain.errors import InvalidInputError, MemexError, NotFoundError
from memex.domain.names import DEFAULT_KB, SCORERS, TRUSTS, Address
from memex.domain.records import to_wire
from memex.domain.setting_files import PROJECT_FILE
from memex.domain.untrusted import safe_json
from memex.frontends.cli.parser import Argument, Option, declare
from memex.frontends.cli.terminal import as_typed, note, progress_bars, warn

if TYPE_CHECKING:
    from memex.api.knowledge_base import KnowledgeBase
    from memex.api.memex import Memex


def choices(words: Sequence[str]) -> dict[str, Any]:
    """Return the arguments that make a flag list these words in its help, and a shell complete them.

    The engine checks the value.
    """
    return {"help": f"{', '.join(words[:-1])} or {words[-1]}.", "complete": lambda _: words}


Uri = Annotated[
    str,
    Argument(help="An address (memo://...), an id, a source's own uri, or an ingested file.", metavar="URI"),
]
Entity = Annotated[str, Argument(help="A name, an alias, an id or an address.", metavar="ENTITY")]
Text = Annotated[str, Argument(help="The text, or - for standard input.", metavar="TEXT")]

Folder = Annotated[
    str, Option("--folder", "--namespace", help="A slash path such as work/api.", metavar="PATH")
]
ProjectFolder = Annotated[
    str,
    Option(
        "--folder", "--namespace", help="A slash path; by default this repository's project.", metavar="PATH"
    ),
]
Global = Annotated[bool, Option("--global", help="For every project, not just this repository.")]
Within = Annotated[
    str | None,
    Option("--folder", "--namespace", help="Only what is in or under this folder.", metavar="PATH"),
]
Tags = Annotated[list[str] | None, Option("--tag", help="A tag; repeat for several.", metavar="TAG")]
At = Annotated[
    str | None, Option("--at", help="When it happened: a date or an RFC 3339 time.", metavar="TIME")
]
Title = Annotated[str | None, Option(help="The title.", metavar="TEXT")]
Trust = Annotated[str, Option("--trust", metavar="TRUST", **choices(TRUSTS))]
Encoding = Annotated[
    str | None, Option(help="If neither Unicode nor Windows-1252, such as cp1251.", metavar="NAME")
]
Async = Annotated[bool, Option("--async", help="Return once the text is stored; embed later.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show what would change, and change nothing.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask before erasing.")]
BaseUrl = Annotated[str | None, Option("--url", help="A base URL in place of the provider's.", metavar="URL")]
Web = Annotated[bool | None, Option("--web/--no-web", help="Search the web if the memory has too little.")]

Limit = Annotated[int, Option(help="Most lines to show.", metavar="N")]
Offset = Annotated[int, Option(help="Lines to skip.", metavar="N")]
MaxTokens = Annotated[int | None, Option(help="Show no more than this many tokens.", metavar="N")]

Scorer = Annotated[str | None, Option(metavar="NAME", heading="Graph", **choices(SCORERS))]
EdgeTypes = Annotated[
    str | None, Option(help="Follow only these, such as uses,owns.", metavar="TYPES", heading="Graph")
]
MinWeight = Annotated[
    float | None, Option(help="Follow no weaker edge, from 0 to 1.", metavar="N", heading="Graph")
]
ExpandCommunities = Annotated[
    bool,
    Option("--expand-communities", help="Start from the seeds' communities too.", heading="Graph"),
]


DEMO_KB = "demo"

Result = TypeVar("Result")


def _kb_ids(context: click.Context) -> list[str]:
    """Return the ids of the knowledge bases for a shell to complete, or none if there is an error."""
    from memex.api.memex import Memex

    given = context.params.get("common_db") or context.find_root().params.get("common_db")
    with suppress(MemexError, OSError), Memex(settings.load(db=given), channel="cli", read_only=True) as mx:
        return mx.list_kb_ids()
    return []


def _flag(heading: str, kind: Any, names: str, metavar: str | None, help: str, **details: Any) -> Any:
    """Return the annotation of an optional flag. `names` are separated by spaces."""
    flag = Option(*names.split(), help=help, metavar=metavar, heading=heading, **details)
    return Annotated[kind | None, flag]


_common_flag = partial(_flag, "Common")
_COMMON_FLAGS = {
    "db": _common_flag(str, "--db", "PLACE", "The data's folder, or a PostgreSQL URL."),
    "kb": _common_flag(str, "--kb", "ID", "The knowledge base to use.", complete=_kb_ids),
    "vault": _common_flag(list[str], "--vault", "PATH", "A folder of notes to work in."),
    "json": _common_flag(bool, "--json", None, "Print JSON."),
}


def _filter_flags() -> dict[str, Any]:
    """Return the flag of each filter, by the filter's name."""
    from memex.domain.scope import FILTERS  # Most commands take no filters, and start faster without it.

    flags = {}
    for spec in FILTERS:
        if spec.cli:
            details = choices(spec.shown_choices) if spec.choices else {}
            if spec.cli.help:
                details["help"] = spec.cli.help
            kind = list[str] if spec.type == "texts" else str
            flags[spec.name] = _flag("Filters", kind, spec.cli.names, spec.cli.metavar, **details)
    return flags


@dataclass
class Session:
    """One run of the command line. Nothing is opened until a command asks for it."""

    resources: ExitStack
    flags: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def settings(self) -> settings.Settings:
        loaded = settings.load(
            **{name: self.flags.get(name) for name in ("db", "kb")}, vaults=self.flags.get("vault")
        )
        start_logging(loaded)
        # Record a pause that was written into the config by hand, as it may end before any hook sees it.
        Exclusions().observe_config()
        if unknown := [name for name in loaded.ignored if name not in settings.KEYS]:
            warn(f"Unknown setting {', '.join(unknown)} in {PROJECT_FILE}, so hooks store nothing here")
        if ignored := [name for name in loaded.ignored if name in settings.KEYS]:
            warn(
                f"Ignoring {', '.join(ignored)} in {PROJECT_FILE}; "
                "if you trust that file, run: memex config approve"
            )
        return loaded

    @cached_property
    def memex(self) -> "Memex":
        from memex.api.memex import Memex
        from memex.api.support import progress_display

        progress_display.set(progress_bars)
        opened = self.resources.enter_context(Memex(self.settings, channel="cli"))
        # The folder of `demo --keep` has no default knowledge base, and an empty one would hide the demo.
        if self.flags.get("db") and not self.names_a_kb and opened.list_kb_ids() == [DEMO_KB]:
            self.settings = replace(self.settings, kb=DEMO_KB)
            return self.resources.enter_context(Memex(self.settings, channel="cli"))
        return opened

    @property
    def names_a_kb(self) -> bool:
        """Whether a flag or a setting has chosen the knowledge base."""
        return bool(self.flags.get("kb")) or self.settings.kb.lower() != DEFAULT_KB

    @property
    def kb(self) -> "KnowledgeBase":
        return self.memex.kb()

    def address(self, given: str) -> str:
        """Resolve an argument that names a record.

        A path stands for the file that was ingested from it, unless a record has exactly that uri.
        """
        if not given.strip() or Address.is_meant(given):
            return given
        for name in (given, Path(os.path.realpath(given)).as_uri()):
            with suppress(NotFoundError):
                with suppress(InvalidInputError):  # Several records have that uri; the command reports it.
                    self.kb.describe(name)
                return name
        return given

    @contextmanager
    def without_file_warnings(self) -> Iterator[None]:
        """Silence the log's warnings about a vault's bad files, for a command that lists them itself."""
        indexing = logging.getLogger("memex.vault.indexing")
        indexing.disabled = True
        try:
            yield
        finally:
            indexing.disabled = False

    def show(self, result: Result, as_prose: Callable[[Result], object], key: str | None = None) -> None:
        """Print a result: as JSON with --json, or else through `as_prose`.

        A list is put under `key`, so that every command prints a JSON object.
        """
        if self.flags.get("json"):
            click.echo(safe_json(to_wire({key: result} if key else result)))
        else:
            as_prose(result)


def offering_a_model(function: Callable[..., None]) -> Callable[..., None]:
    """After a command that brings in much text, offer the multilingual model if that calls for it."""

    @wraps(function)
    def command(cli: Session, **arguments: Any) -> None:
        function(cli, **arguments)
        if not (cli.flags.get("json") or cli.settings.disable_semantic):
            note(multilingual_offer(cli.kb))

    return command


def with_session(function: Callable[..., None]) -> dict[str, Any]:
    """Return the callback, parameters and help of a Click command that runs `function(cli, ...)`.

    The common flags are added, and a parameter named `filters` becomes the filter flags.
    """
    declared = dict(list(inspect.signature(function).parameters.items())[1:])
    takes_filters = declared.pop("filters", None) is not None
    filters = (
        {name: kind for name, kind in _filter_flags().items() if name not in declared}
        if takes_filters
        else {}
    )

    @click.pass_context
    def command(context: click.Context, /, **given: Any) -> None:
        cli: Session = context.obj
        # Click gives repeated values as a tuple, which is empty if there are none.
        given = {
            name: list(value) or None if isinstance(value, tuple) else value for name, value in given.items()
        }
        cli.flags |= {
            name: value for name in _COMMON_FLAGS if (value := given.pop(f"common_{name}")) is not None
        }
        arguments: dict[str, Any] = {name: as_typed(value) for name, value in given.items()}
        if takes_filters:
            arguments["filters"] = {name: arguments.pop(name) for name in filters}
            arguments["filters"]["vault"] = cli.flags.get("vault")
        if context.invoked_subcommand is None:
            function(cli, **arguments)

    added = filters | {f"common_{name}": kind for name, kind in _COMMON_FLAGS.items()}
    params = [declare(name, parameter.annotation, parameter.default) for name, parameter in declared.items()]
    params += [declare(name, kind) for name, kind in added.items()]
    return {"callback": command, "params": params, "help": function.__doc__}
