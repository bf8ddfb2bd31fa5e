"""A unified diff on the terminal."""

from collections.abc import Iterable

import typer

from memex.frontends.cli.terminal import safe

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def say_diff(lines: Iterable[str]) -> None:
    for line in lines:
        typer.secho(safe(line), fg=_COLOURS.get(line[:1]))
