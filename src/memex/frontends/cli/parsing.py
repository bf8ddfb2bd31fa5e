"""Where our commands differ from Typer's: plainer help, and more forgiving parsing."""

import re
from itertools import islice
from typing import Any

from typer import TyperException
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from memex.frontends.cli import helping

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
    """Prints our own help. Typer's gives every flag's Python type, and loads Rich to draw boxes."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return helping.usage(self)

    def get_short_help_str(self, limit: int = 0) -> str:
        return helping.summary(self)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        helping.write(self, ctx.command_path, formatter)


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
