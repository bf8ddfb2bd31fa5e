"""Write the references in docs/ from the code: `make docs`.

Each page is written by hand down to `MARK`, and the rest is replaced.
"""

import asyncio
import json
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import Any

from memex.api.access import Access
from memex.api.memex import Memex
from memex.domain import settings
from memex.domain.reports import Grant
from memex.domain.setting_files import Key
from memex.frontends.cli import app, parser
from memex.frontends.mcp import TOOL_SETS
from memex.frontends.mcp.server import build_server

DOCS = Path(__file__).parent.parent / "docs"
MARK = "<!-- make docs writes the rest of this page -->\n"

_SHARED = ("Common", "Filters")


def commands() -> Iterator[str]:
    root = app.build_app()
    search = parser.parameters(parser.subcommands(root)["Recall"]["search"])
    yield "## Flags of every command"
    yield _flags(search["Common"])
    yield "## Filters"
    yield _flags(search["Filters"])
    for heading, group in parser.subcommands(root).items():
        yield f"## {heading}"
        for name, command in group.items():
            yield from _command(f"memex {name}", command)


def _command(path: str, command: Any) -> Iterator[str]:
    parameters = parser.parameters(command)
    usage = [word for word in parser.usage(command) if word != "[OPTIONS]"]
    yield f"### {path}"
    if usage:
        yield f"`{' '.join([path, *usage])}`"
    yield from map(_plain, parser.paragraphs(command))
    if own := [row for heading, rows in parameters.items() if heading not in _SHARED for row in rows]:
        yield _flags(own)
    if "Filters" in parameters:
        yield "It also takes the [filters](#filters)."
    for group in parser.subcommands(command).values():
        for name, subcommand in group.items():
            yield from _command(f"{path} {name}", subcommand)


def _flags(rows: Iterable[parser.Row]) -> str:
    return _table(("Takes", "Meaning"), ((f"`{name}`", _plain(meaning)) for name, meaning in rows))


@contextmanager
def scratch_memex() -> Iterator[tuple[Memex, settings.Settings]]:
    with tempfile.TemporaryDirectory() as folder:
        # With a vault, `core` lists rename too.
        defaults = replace(settings.combine([]), db=folder, home=Path(folder), vaults=(folder,))
        with Memex(defaults, channel="mcp", read_only=True) as mx:
            yield mx, defaults


def mcp_servers() -> Iterator[tuple[str, Any]]:
    with scratch_memex() as (mx, defaults):
        yield from ((name, build_server(Access(mx, Grant()), defaults, [name])) for name in TOOL_SETS)


def tools() -> Iterator[str]:
    for name, server in mcp_servers():
        yield f"## The set `{name}`"
        for tool in asyncio.run(server.list_tools()):
            yield from _tool(tool)


def _tool(tool: Any) -> Iterator[str]:
    hints = tool.annotations
    effect = "Reads" if hints.read_only_hint else "Changes or retires" if hints.destructive_hint else "Writes"
    yield f"### `{tool.name}`"
    yield f"*{effect}.* {_plain(tool.description)}"
    if rows := list(starmap(_argument, tool_arguments(tool.input_schema))):
        yield _table(("Argument", "Takes", "Default", "Note"), rows)


def tool_arguments(schema: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, dict[str, Any], bool]]:
    """The name and schema of each, nested ones too, and whether it is required."""
    for name, part in schema.get("properties", {}).items():
        yield f"{prefix}{name}", part, name in schema.get("required", ())
        yield from tool_arguments(part.get("items", part), f"{prefix}{name}{'[]' * ('items' in part)}.")


def _argument(name: str, part: dict[str, Any], is_required: bool) -> Sequence[str]:
    default = "required" if is_required else _value(part["default"]) if "default" in part else ""
    return f"`{name}`", _kind(part), default, _plain(part.get("description", ""))


def _kind(schema: dict[str, Any]) -> str:
    if "items" in schema:
        return f"list: {_kind(schema['items'])}"
    return ", ".join(map(_value, schema["enum"])) if "enum" in schema else str(schema["type"])


def setting_keys() -> Iterator[str]:
    rows = (
        (f"`{name}`", _value(key.default), _allowed(key), _plain(key.description))
        for name, key in settings.KEYS.items()
    )
    yield _table(("Key", "Default", "Takes", "Meaning"), rows)


def _allowed(key: Key) -> str:
    words = ", ".join(map(_value, key.words))
    kinds = {
        bool: "true or false",
        int: f"{key.lowest:,} to {key.highest:,}",
        float: "0 to 1",
        tuple: f"list: {words or 'text'}",
        str: words or "text",
    }
    return kinds[type(key.default)]


def _value(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_value, value))
    return "" if value == "" else f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _plain(text: str) -> str:
    """Markdown would take these for emphasis, a tag or the end of a cell."""
    return re.sub(r"([*<|])", r"\\\1", text)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


PAGES: dict[str, Callable[[], Iterator[str]]] = {
    "cli.md": commands,
    "mcp-tools.md": tools,
    "settings.md": setting_keys,
}


def fresh(name: str) -> str:
    by_hand = (DOCS / name).read_text("utf-8").partition(MARK)[0]
    return by_hand + MARK + "".join(f"\n{block}\n" for block in PAGES[name]())


if __name__ == "__main__":
    for page in PAGES:
        (DOCS / page).write_text(fresh(page), "utf-8", newline="\n")
