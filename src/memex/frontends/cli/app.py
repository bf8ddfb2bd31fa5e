"""Building the command line from its table, running it, and turning errors into exit codes."""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from importlib import import_module
from typing import Annotated

import typer

from memex.api.support import redact
from memex.domain.errors import MemexError, one_line
from memex.frontends.cli import completion, terminal
from memex.frontends.cli.catalog import COMMANDS, Group
from memex.frontends.cli.command import Session, with_session
from memex.frontends.cli.parsing import Command, CommandGroup


class _RootGroup(CommandGroup):
    """Lists commands in the order of `COMMANDS`. Typer would list every plain command before any group."""

    def list_commands(self, ctx: object) -> list[str]:
        return [name for commands in COMMANDS.values() for name in commands]


def _root(
    cli: Session, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """One private memory that all of your AI agents share.

    Take a tour with `memex demo`, and connect your editors with `memex init`. After any command, -h shows
    its help.
    """
    if version:
        _load_command("operate.version")(cli)
    else:
        raise typer.BadParameter("give a command too")


def build_app(only: str | None = None) -> typer.Typer:
    """Build the Typer app. Importing every command is slow, so `only` may name the one about to run."""
    is_known = any(only in commands for commands in COMMANDS.values())
    app = typer.Typer(
        cls=_RootGroup,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback(invoke_without_command=True)(with_session(_root))
    for panel, commands in COMMANDS.items():
        for name, entry in commands.items():
            if is_known and name != only:
                continue
            if isinstance(entry, Group):
                app.add_typer(_build_group(entry), name=name, rich_help_panel=panel)
            else:
                app.command(name, cls=Command, rich_help_panel=panel)(with_session(_load_command(entry)))
    return app


def _build_group(entry: Group) -> typer.Typer:
    if entry.default:
        group = typer.Typer(cls=CommandGroup)
        group.callback(invoke_without_command=True)(with_session(_load_command(entry.default)))
    else:
        group = typer.Typer(cls=CommandGroup, help=entry.help, no_args_is_help=True)
        group.callback()(with_session(lambda _cli: None))
    for name, command in entry.commands.items():
        group.command(name, cls=Command)(with_session(_load_command(command)))
    return group


def _load_command(name: str) -> Callable[..., None]:
    """Import and return the function that `module.function` names."""
    module, function = name.split(".")
    command: Callable[..., None] = getattr(import_module(f"{__package__}.{module}"), function)
    return command


def run(arguments: list[str] | None = None) -> None:
    """Run one command. An error is printed as one line and exits with status 1, unless debugging."""
    terminal.use_utf8()
    try:
        first_word = _command_name(arguments or [])
        if first_word in completion.COMPLETION_FLAGS and completion.handle_completion_flag(first_word):
            sys.exit(0)
        with ExitStack() as resources:
            app = build_app(only=_command_name(arguments or _words_to_complete()))
            # On Windows, Typer would expand wildcards in a memory or a query.
            app(arguments, prog_name="memex", obj=Session(resources), windows_expand_args=False)
    except Exception as error:
        debugging = logging.getLogger("memex").isEnabledFor(logging.DEBUG)
        if debugging or os.environ.get("MEMEX_LOG", "").lower() == "debug":
            raise
        typer.secho(
            f"memex: {' '.join(terminal.safe(_error_message(error)).splitlines())}", err=True, fg="red"
        )
        sys.exit(1)


def _words_to_complete() -> list[str]:
    """Return the words typed so far if a shell is asking for completions, or else none."""
    return (os.environ.get("_TYPER_COMPLETE_ARGS") or os.environ.get("COMP_WORDS", "")).split()[1:]


def _command_name(arguments: list[str]) -> str | None:
    """Return the first word after the common flags."""
    words = iter(arguments)
    for word in words:
        if word in ("--db", "--kb", "--vault"):
            next(words, None)
        elif word != "--json":
            return word
    return None


def _error_message(error: Exception) -> str:
    if isinstance(error, MemexError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return redact(
        f"unexpected {type(error).__name__}: {one_line(error)}; set MEMEX_LOG=debug for the details"
    )
