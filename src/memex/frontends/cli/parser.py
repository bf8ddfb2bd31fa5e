"""What we use in place of Typer's defaults: plainer help, more forgiving parsing, and completion scripts.

The generated reference lists the same help.
"""

import inspect
import re
from itertools import islice
from pathlib import Path
from typing import Any

import shellingham
import typer
from typer import TyperException
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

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


class _PlainValues:
    """Converts a parameter's value if it is plain text, a count or a switch, and leaves any other to Typer.

    Typer converts even an absent value with Pydantic, which takes five times as long to load as Python does.
    """

    def coerce(self, value: Any, param: Any, ctx: Any) -> Any:
        described = param.type_descriptor
        kind = None if described.is_path or described.is_ranged else described.annotation
        if value is None:
            return () if param.multiple or param.nargs == -1 else None
        if (kind in (bool, int) and type(value) is kind) or (kind is str and _is_plain(value)):
            return value
        if kind == list[str] and isinstance(value, list | tuple) and all(map(_is_plain, value)):
            return list(value)
        if kind is int and isinstance(value, str) and re.fullmatch("[0-9]{1,9}", value):
            return int(value)
        return type(param).get_runtime_param(param).coerce(value, param=param, ctx=ctx)


def _is_plain(value: object) -> bool:
    return isinstance(value, str) and value.isprintable()


class _PlainHelp:
    """Prints our own help. Typer's gives every flag's Python type, and loads Rich to draw boxes."""

    def get_params(self, ctx: Any) -> Any:
        params = super().get_params(ctx)  # type: ignore[misc]
        for param in params:
            param.get_runtime_param = _PlainValues
        return params

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return usage(self)

    def get_short_help_str(self, limit: int = 0) -> str:
        return summary(self)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        write_help(self, ctx.command_path, formatter)


class Command(_PlainHelp, TyperCommand):
    """A command that also takes text that starts with a dash as an argument."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        has_dashed_text = "--" not in args and any(map(_DASHED_TEXT.match, args))
        try:
            return super().parse_args(ctx, self._flags_first(args) if has_dashed_text else args)
        except TyperException as error:
            if "extra argument" in error.message and any(
                isinstance(param, TyperArgument) for param in self.params
            ):
                error.message += "; put an argument that has spaces in quotes"
            raise

    def _flags_first(self, given: list[str]) -> list[str]:
        """Reorder the words as flags, `--` and arguments, so that dashed text is not read as a flag."""
        options = [param for param in self.params if isinstance(param, TyperOption)]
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


class CommandGroup(_PlainHelp, TyperGroup):
    """A group that takes `ls` and `list` for each other, and suggests a command for a wrong guess."""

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


COMPLETION_FLAGS = ("--install-completion", "--show-completion")

_SCRIPT_PATHS = {
    "bash": ".bash_completions/memex.sh",
    "zsh": ".zfunc/_memex",
    "fish": ".config/fish/completions/memex.fish",
}


def handle_completion_flag(flag: str) -> bool:
    """Print or install our script for the current shell. Return False to leave another shell to Typer.

    With Typer's own scripts, zsh does nothing on the first Tab, and fish starts Memex on every key.
    """
    try:
        shell, _ = shellingham.detect_shell()
    except shellingham.ShellDetectionFailure:
        return False
    if shell not in _SCRIPT_PATHS:
        return False
    from importlib.resources import files

    script = (files(__package__) / "completions" / f"memex.{shell}").read_text("utf-8")
    if flag == "--show-completion":
        typer.echo(script, nl=False)
    else:
        typer.secho(f"{shell} completion installed in {_install_script(shell, script)}", fg="green")
        typer.echo("Completion will take effect once you restart the terminal")
    return True


def _install_script(shell: str, script: str) -> Path:
    """Write the script where the shell will load it, and return that path."""
    path = Path.home() / _SCRIPT_PATHS[shell]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(script, "utf-8", newline="\n")
    if shell == "bash":
        _append_once(".bashrc", f"source '{path}'")
    elif shell == "zsh":
        _append_once(".zshrc", "fpath+=~/.zfunc; autoload -Uz compinit; compinit")
        _append_once(".zshrc", "zstyle ':completion:*' menu select", marker="zstyle")
    return path


def _append_once(name: str, line: str, marker: str | None = None) -> None:
    """Append a line to a file in the home folder, unless the file already has `marker`, or else the line."""
    path = Path.home() / name
    if not path.is_file() or (marker or line).encode() not in path.read_bytes():
        with path.open("ab") as file:
            file.write(f"\n{line}\n".encode())
