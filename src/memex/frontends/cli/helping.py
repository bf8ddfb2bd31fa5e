"""A command's help, as `--help` prints it and as the reference lists it."""

import inspect
from typing import Any

from typer.core import TyperArgument, TyperGroup, TyperOption

Row = tuple[str, str]

_SHARED_HEADINGS = ("Filters", "Common")
MAX_NAME_WIDTH = 28


def usage(command: Any) -> list[str]:
    """Return the words that follow the command's name in its usage line."""
    words = [_argument_usage(param) for param in command.params if isinstance(param, TyperArgument)]
    if isinstance(command, TyperGroup):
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
    for name in group.list_commands(group.context_class(group)) if isinstance(group, TyperGroup) else ():
        command = group.commands[name]
        found.setdefault(_panel(command, "Commands"), {})[name] = command
    return found


def parameters(command: Any) -> dict[str, list[Row]]:
    """Return the arguments and flags by heading, with those that many commands share last."""
    found: dict[str, list[Row]] = {"Arguments": [], "Options": []}
    for param in command.params:
        if isinstance(param, TyperArgument):
            found["Arguments"].append((str(param.metavar), _parameter_help(param)))
        else:
            found.setdefault(_panel(param, "Options"), []).append(
                (_flag_usage(param), _parameter_help(param))
            )
    headings = [*(heading for heading in found if heading not in _SHARED_HEADINGS), *_SHARED_HEADINGS]
    return {heading: found[heading] for heading in headings if found.get(heading)}


def write(command: Any, path: str, formatter: Any) -> None:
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


def _panel(entry: Any, default: str) -> str:
    return entry.rich_help_panel if isinstance(entry.rich_help_panel, str) else default


def _argument_usage(argument: TyperArgument) -> str:
    name = str(argument.metavar) if argument.nargs == 1 else f"{argument.metavar}..."
    return name if argument.required else f"[{name}]"


def _flag_usage(option: TyperOption) -> str:
    names = ", ".join(sorted((*option.opts, *option.secondary_opts), key=lambda name: name.startswith("--")))
    return names if option.is_flag else f"{names} {option.metavar}"


def _parameter_help(parameter: TyperArgument | TyperOption) -> str:
    default = parameter.default
    if default is True:
        default = parameter.opts[0]
    return f"{parameter.help} Default: {default}." if default else str(parameter.help)
