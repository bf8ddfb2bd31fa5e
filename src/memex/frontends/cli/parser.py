"""Declaring arguments and flags for Click, with plainer help and more forgiving parsing than its own.

The generated reference lists the same help.
"""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin

import click

from memex.domain.untrusted import safe

Row = tuple[str, str]

_SHARED_HEADINGS = ("Filters", "Common")
MAX_NAME_WIDTH = 28


@dataclass(eq=False, kw_only=True)
class Argument:
    """Declares a command's parameter as an argument, in `Annotated[type, Argument(...)]`.

    The type is text, a number, a path or a list of those. `complete` gives values for a shell to offer.
    """

    help: str
    metavar: str | None = None
    complete: Callable[[click.Context], Sequence[str]] | None = None
    min: int | None = None
    max: int | None = None
    callback: Callable[[click.Context, click.Parameter, Any], Any] | None = None


class Option(Argument):
    """Declares a flag, by default named after the parameter. One of type `bool` takes no value."""

    def __init__(self, *names: str, heading: str = "Options", **details: Any) -> None:
        super().__init__(**details)
        self.names, self.heading = names, heading


class Flag(click.Option):
    heading = "Options"


def declare(name: str, annotation: Any, default: object = None) -> click.Parameter:
    """Return Click's parameter for one of a command's function."""
    kind, declared = get_args(annotation)
    kind = get_args(kind)[0] if isinstance(kind, UnionType) else kind
    is_list = get_origin(kind) is list
    kind = get_args(kind)[0] if is_list else kind
    details = {"help": declared.help, "metavar": declared.metavar, "callback": declared.callback}
    details |= {"type": _click_type(kind, declared), "required": default is inspect.Parameter.empty}
    if not (details["required"] or is_list):
        details["default"] = default
    if declared.complete:
        details["shell_complete"] = lambda context, _, typed: [
            word for word in declared.complete(context) if word.startswith(typed)
        ]
    if not isinstance(declared, Option):
        return click.Argument([name], nargs=-1 if is_list else 1, **details)
    names = declared.names or [f"--{name.replace('_', '-')}"]
    flag = Flag([name, *names], is_flag=kind is bool or None, multiple=is_list, **details)
    flag.heading = declared.heading
    return flag


def _click_type(kind: type, declared: Argument) -> Any:
    if kind is Path:
        return click.Path(path_type=Path)
    return kind if declared.min is None else click.IntRange(declared.min, declared.max)


def usage(command: Any) -> list[str]:
    """Return the words that follow the command's name in its usage line."""
    words = [_argument_usage(param) for param in command.params if isinstance(param, click.Argument)]
    if isinstance(command, click.Group):
        words.append("COMMAND" if command.no_args_is_help else "[COMMAND]")
    return [*words, "[OPTIONS]"]


def paragraphs(command: Any) -> list[str]:
    """Return the paragraphs of the command's help, each on one line."""
    return [" ".join(paragraph.split()) for paragraph in inspect.cleandoc(command.help or "").split("\n\n")]


def summary(command: Any) -> str:
    """Return the first sentence of the command's help."""
    return paragraphs(command)[0].partition(". ")[0].removesuffix(".") + "."


def subcommands(group: Any) -> dict[str, dict[str, Any]]:
    """Return a group's commands by heading, and then by name."""
    found: dict[str, dict[str, Any]] = {}
    for name in group.list_commands(group.context_class(group)) if isinstance(group, click.Group) else ():
        command = group.commands[name]
        found.setdefault(command.heading, {})[name] = command
    return found


def parameters(command: Any) -> dict[str, list[Row]]:
    """Return the arguments and flags by heading, with those that many commands share last."""
    found: dict[str, list[Row]] = {"Arguments": [], "Options": []}
    for param in command.params:
        if isinstance(param, click.Argument):
            found["Arguments"].append((str(param.metavar), _parameter_help(param)))
        else:
            found.setdefault(param.heading, []).append((_flag_usage(param), _parameter_help(param)))
    headings = [*(heading for heading in found if heading not in _SHARED_HEADINGS), *_SHARED_HEADINGS]
    return {heading: found[heading] for heading in headings if found.get(heading)}


def write_help(command: Any, path: str, formatter: Any) -> None:
    """Write a command's whole help to Click's formatter."""
    formatter.write_usage(path, " ".join(usage(command)))
    formatter.write_paragraph()
    formatter.write_text("\n\n".join(paragraphs(command)))
    listed = {
        heading: [(name, summary(subcommand)) for name, subcommand in commands.items()]
        for heading, commands in subcommands(command).items()
    }
    for sections in (listed, parameters(command)):
        width = min(
            max((len(name) for rows in sections.values() for name, _ in rows), default=0), MAX_NAME_WIDTH
        )
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), text) for name, text in rows], MAX_NAME_WIDTH)


def _argument_usage(argument: click.Argument) -> str:
    name = str(argument.metavar) if argument.nargs == 1 else f"{argument.metavar}..."
    return name if argument.required else f"[{name}]"


def _flag_usage(option: Flag) -> str:
    names = ", ".join(sorted((*option.opts, *option.secondary_opts), key=lambda name: name.startswith("--")))
    return names if option.is_flag else f"{names} {option.metavar}"


def _parameter_help(parameter: click.Argument | Flag) -> str:
    default = parameter.to_info_dict()["default"]
    if default is True:
        default = parameter.opts[0]
    return f"{parameter.help} Default: {default}." if default else str(parameter.help)


_SYNONYMS = {"ls": "list", "list": "ls"}
# What other programs call our commands. These are suggestions and not aliases, so the names stay free.
_GUESSES = {
    "store": ("add", "insert", "new", "put", "save", "write"),
    "search": ("ask", "find", "grep", "query", "recall"),
    "read": ("cat", "get", "show", "view"),
    "update": ("edit",),
    "forget": ("remove", "rm"),
    "ingest": ("index",),
    "init": ("install", "setup"),
    "create": ("add", "make", "new"),
    "delete": ("remove", "rm"),
}
# No flag has a space in its name, so this is text, such as an item of a markdown list.
_DASHED_TEXT = re.compile(r"-[^=\s]*\s")


class _PlainHelp:
    """Prints our own help. Click's has no headings."""

    heading = "Commands"

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return usage(self)

    def get_short_help_str(self, limit: int = 0) -> str:
        return summary(self)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        write_help(self, ctx.command_path, formatter)


class Command(_PlainHelp, click.Command):
    """A command that also takes text that starts with a dash as an argument."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        has_dashed_text = "--" not in args and any(map(_DASHED_TEXT.match, args))
        try:
            return super().parse_args(ctx, self._flags_first(args) if has_dashed_text else args)
        except click.UsageError as error:
            if "extra argument" not in error.message:
                raise
            takes_one = any(isinstance(param, click.Argument) for param in self.params)
            hint = "; put an argument that has spaces in quotes" if takes_one else ""
            raise click.UsageError(safe(error.message) + hint, ctx) from error

    def _flags_first(self, given: list[str]) -> list[str]:
        """Reorder the words as flags, `--` and arguments, so that dashed text is not read as a flag."""
        options = [param for param in self.params if isinstance(param, Flag)]
        with_a_value = {flag for option in options if not option.is_flag for flag in option.opts}
        flags, arguments, words = [], [], iter(given)
        for word in words:
            if word.startswith("-") and word != "-" and not _DASHED_TEXT.match(word):
                flags.append(word)
                if word in with_a_value:
                    flags += islice(words, 1)
            else:
                arguments.append(word)
        return [*flags, "--", *arguments]


class CommandGroup(_PlainHelp, click.Group):
    """A group that takes `ls` and `list` for each other, and suggests a command for a wrong guess."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(self.commands)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        return self.commands.get(cmd_name) or self.commands.get(_SYNONYMS.get(cmd_name, ""))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        word, *rest = args
        if not ctx.resilient_parsing and not self.get_command(ctx, word):
            if word == "help":
                ctx.fail(f"No such command 'help'. Run: {' '.join([ctx.command_path, *rest, '--help'])}")
            if meant := [name for name in self.commands if word in _GUESSES.get(name, ())]:
                ctx.fail(f"No such command {word!r}. Did you mean {' or '.join(map(repr, meant))}?")
        return super().resolve_command(ctx, args)
