"""A command's help, as `--help` prints it and as the reference lists it."""

import inspect
from typing import Any

from typer.core import TyperArgument, TyperGroup, TyperOption

Row = tuple[str, str]

_LAST = ("Filters", "Common")
_WIDEST_NAME = 28


def usage(command: Any) -> list[str]:
    """The words that follow the command's name."""
    words = [_argument(each) for each in command.params if isinstance(each, TyperArgument)]
    if isinstance(command, TyperGroup):
        words.append("COMMAND" if command.no_args_is_help else "[COMMAND]")
    return [*words, "[OPTIONS]"]


def paragraphs(command: Any) -> list[str]:
    return [" ".join(each.split()) for each in inspect.cleandoc(command.help or "").split("\n\n")]


def summary(command: Any) -> str:
    """The first sentence."""
    return paragraphs(command)[0].partition(". ")[0].removesuffix(".") + "."


def subcommands(group: Any) -> dict[str, dict[str, Any]]:
    """By heading, and then by name."""
    found: dict[str, dict[str, Any]] = {}
    for name in group.list_commands(group.context_class(group)) if isinstance(group, TyperGroup) else ():
        command = group.commands[name]
        found.setdefault(_panel(command, "Commands"), {})[name] = command
    return found


def parameters(command: Any) -> dict[str, list[Row]]:
    """Arguments and flags by heading, with those that many commands share last."""
    found: dict[str, list[Row]] = {"Arguments": [], "Options": []}
    for each in command.params:
        if isinstance(each, TyperArgument):
            found["Arguments"].append((str(each.metavar), _meaning(each)))
        else:
            found.setdefault(_panel(each, "Options"), []).append((_flag(each), _meaning(each)))
    headings = [*(each for each in found if each not in _LAST), *_LAST]
    return {heading: found[heading] for heading in headings if found.get(heading)}


def write(command: Any, path: str, formatter: Any) -> None:
    formatter.write_usage(path, " ".join(usage(command)))
    formatter.write_paragraph()
    formatter.write_text("\n\n".join(paragraphs(command)))
    listed = {
        heading: [(name, summary(each)) for name, each in commands.items()]
        for heading, commands in subcommands(command).items()
    }
    for sections in (listed, parameters(command)):
        width = min(
            max((len(name) for rows in sections.values() for name, _ in rows), default=0), _WIDEST_NAME
        )
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), text) for name, text in rows], _WIDEST_NAME)


def _panel(entry: Any, default: str) -> str:
    return entry.rich_help_panel if isinstance(entry.rich_help_panel, str) else default


def _argument(argument: TyperArgument) -> str:
    name = f"{argument.metavar}{'...' * (argument.nargs != 1)}"
    return name if argument.required else f"[{name}]"


def _flag(option: TyperOption) -> str:
    names = ", ".join(sorted((*option.opts, *option.secondary_opts), key=lambda name: name.startswith("--")))
    return names if option.is_flag else f"{names} {option.metavar}"


def _meaning(parameter: TyperArgument | TyperOption) -> str:
    default = parameter.default
    if default is True:
        default = parameter.opts[0]
    return f"{parameter.help} Default: {default}." if default else str(parameter.help)
