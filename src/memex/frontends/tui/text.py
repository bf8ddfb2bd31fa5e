"""Prepare stored text for the screen.

A plain string would be read as markup, so all of it goes through here.
"""

from collections.abc import Iterable
from datetime import datetime

from rich.table import Table
from rich.text import Text
from textual.theme import Theme

from memex.api.support import one_line_preview
from memex.domain.printing import safe
from memex.domain.times import rfc3339

ACCENT, FAINT, GREEN, AMBER, RED = "#a5a0ff", "#8f97ab", "#36c79d", "#f0b040", "#f47577"
THEME = Theme(
    name="memex",
    primary=ACCENT,
    secondary=GREEN,
    accent=ACCENT,
    warning=AMBER,
    error=RED,
    success=GREEN,
    foreground="#e9ebf2",
    background="#0f1117",
    surface="#171a23",
    panel="#212532",
)

_COLOURS = {
    name: colour
    for colour, names in {
        "#8d87ff": "semantic episode project",
        GREEN: "keyword fact tool completed",
        "#f178ad": "exact diary feedback event",
        AMBER: "facts note location queued running ended outdated stale gone",
        "#55aaf5": "graph message relation",
        "#c187f2": "doc code page organization",
        "#fa915c": "person",
        RED: "drag failed",
    }.items()
    for name in names.split()
}


def tint(name: str) -> str:
    """Return the colour of a kind, type or status."""
    return _COLOURS.get(name, FAINT)


def plain(text: object, style: str = "") -> Text:
    """Return text that is safe to show.

    Use it for all stored text, since a string would be read as markup.
    """
    return Text.assemble((safe(text), style))


def line(text: str, style: str = "", length: int = 200) -> Text:
    """Return text as one safe line, cut to `length`."""
    return plain(one_line_preview(text, length), style)


def fields(rows: Iterable[tuple[str, object]]) -> Table:
    """Return a table of names and values, without the empty ones."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style=FAINT, no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in rows:
        if value not in (None, ""):
            table.add_row(plain(name), plain(rfc3339(value) if isinstance(value, datetime) else value))
    return table
