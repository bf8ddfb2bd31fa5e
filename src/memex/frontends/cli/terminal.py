"""Reading from and writing to a terminal or a pipe."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from memex.api.support import decode
from memex.domain import limits
from memex.domain.records import Progress, no_progress
from memex.domain.untrusted import safe as safe

if TYPE_CHECKING:
    import rich.progress

Record = TypeVar("Record")

STANDARD_STREAM = Path("-")

MAX_KEY_BYTES = 16_384


def use_utf8() -> None:
    """Write UTF-8 whatever the locale, so that any text survives a pipe."""
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(encoding="utf-8", errors="replace")


def text_argument(argument: str, limit: int) -> str:
    """Return the argument, or for `-` standard input, which may have up to `limit` bytes."""
    if argument == "-":
        data = sys.stdin.buffer.read(limit + 1)
        limits.check_size("standard input", len(data), limit)
        return decode(data, "standard input").removesuffix("\n")
    return argument


def ask_for_key() -> str:
    """Read a key from a prompt or standard input. It is never an argument, which other users could see."""
    typed = sys.stdin.isatty()
    return str(click.prompt("Key", hide_input=True, err=True)) if typed else text_argument("-", MAX_KEY_BYTES)


def can_ask() -> bool:
    """Return whether a person is at the terminal to answer a question."""
    return sys.stdin.isatty() and sys.stderr.isatty()


def agrees(question: str) -> bool:
    """Ask a yes-or-no question. Ctrl+C and the end of input mean no."""
    try:
        return click.confirm(question, err=True)
    except click.Abort:
        print(file=sys.stderr)
        return False


def as_typed(argument: object) -> object:
    """Decode an argument again as UTF-8, which Python gets wrong under a legacy locale.

    Paths are left as they are.
    """
    if isinstance(argument, list):
        return list(map(as_typed, argument))
    if isinstance(argument, str):
        with suppress(UnicodeError):
            return os.fsencode(argument).decode()
    return argument


def say(text: object = "", *, dim: bool = False, bold: bool = False, colour: str | None = None) -> None:
    click.secho(safe(text), dim=dim or None, bold=bold or None, fg=colour)


def warn(text: object) -> None:
    click.secho(safe(text), err=True, fg="yellow")


def note(text: str | None) -> None:
    if text:
        warn(f"Note: {text}")


def table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> None:
    """Print aligned columns. They never wrap, so that an address can always be copied or piped.

    Empty rows are left out.
    """
    cells = [[" ".join(safe(cell).split("\n")) for cell in row] for row in (header, *rows) if row]
    widths = [max(map(len, column)) for column in zip_longest(*cells, fillvalue="")]
    for number, row in enumerate(cells):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=False))
        say(line.rstrip(), dim=bool(header) and number == 0)


def paged(
    draw: Callable[[list[Record]], None], limit: int, offset: int, if_empty: str = "Nothing here."
) -> Callable[[list[Record]], None]:
    """Wrap `draw` so that it also says when a page is empty, or when there may be another."""

    def as_prose(page: list[Record]) -> None:
        if page:
            draw(page)
        else:
            say(if_empty)
        offer_more(len(page), limit, offset)

    return as_prose


def offer_more(shown: int, limit: int, offset: int) -> None:
    if shown == limit:
        warn(f"There may be more; continue with --offset {offset + limit}")


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Yield a callback that draws progress bars on standard error, if that is a terminal.

    Nothing is drawn until there is progress to show.
    """
    if not sys.stderr.isatty():
        yield no_progress
        return
    bars: list[rich.progress.Progress] = []
    tasks: dict[str, rich.progress.TaskID] = {}

    def report(stage: str, done: int, total: int) -> None:
        if not bars:
            bars.append(_start_bars())
        if stage not in tasks:
            tasks[stage] = bars[0].add_task(stage)
        bars[0].update(tasks[stage], completed=done, total=total)

    try:
        yield report
    finally:
        for display in bars:
            display.stop()


def _start_bars() -> "rich.progress.Progress":
    from rich import progress
    from rich.console import Console

    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
    )
    display.start()
    return display


_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def say_diff(lines: Iterable[str]) -> None:
    for line in lines:
        click.secho(safe(line), fg=_COLOURS.get(line[:1]))
