"""What the screens are made of: colours, safe text, panes and dialogs.

A plain string would be read as markup, so all stored text goes through `plain` or `line`.
"""

import asyncio
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from datetime import datetime
from typing import ClassVar, NamedTuple, TypeVar

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text
from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.theme import Theme
from textual.widgets import Input, OptionList, Static, TextArea

from memex.api.support import one_line_preview
from memex.domain.errors import MemexError
from memex.domain.times import local_time
from memex.domain.untrusted import safe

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
        AMBER: "facts note location queued running ended outdated change changed stale gone",
        "#55aaf5": "graph message relation rule",
        "#c187f2": "doc code page organization",
        "#fa915c": "person",
        RED: "drag failed conflict contradiction",
    }.items()
    for name in names.split()
}


def tint(name: str) -> str:
    """Return the colour of a kind, type or status, by its last word."""
    return _COLOURS.get(name.rpartition(" ")[2], FAINT)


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
            table.add_row(plain(name), plain(local_time(value) if isinstance(value, datetime) else value))
    return table


Result = TypeVar("Result")

# Wait this long before loading an item, since a key that is held down passes over many.
_DEBOUNCE_SECONDS = 0.03


async def read_in_thread(read: Callable[[], Result]) -> Result:
    """Run `read` on a daemon thread, so that quitting never waits for a slow search."""
    future: Future[Result] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(read())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


def key_line(keys: Iterable[tuple[str, str]]) -> Text:
    """Return keys with what each does, for the foot of a screen."""
    return Text("  ").join(Text.assemble((key, f"bold {ACCENT}"), f" {does}") for key, does in keys)


def in_order(*actions_by_key: dict[str, str]) -> list[BindingType]:
    """Bind keys so that each is handled before the next is read.

    Without priority a key waits in a queue, and one typed just after it would act on the row that it left.
    """
    pairs = (pair for actions in actions_by_key for pair in actions.items())
    return [Binding(key, action, show=False, priority=True) for key, action in pairs]


class Items(OptionList):
    """A list with vi keys."""

    BINDINGS: ClassVar[list[BindingType]] = in_order(
        {"j,down": "cursor_down", "k,up": "cursor_up", "g,home": "first", "G,end": "last"},
        {"pagedown": "page_down", "pageup": "page_up"},
    )

    def action_cursor_down(self) -> None:
        """Move down, but do not wrap round at the end, where more rows may be loading."""
        if self.highlighted != self.option_count - 1:
            super().action_cursor_down()

    def action_cursor_up(self) -> None:
        if self.highlighted != 0:
            super().action_cursor_up()


class Inspector(VerticalScroll):
    """The pane that shows the details of the chosen item."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j", "scroll_down", show=False),
        Binding("k", "scroll_up", show=False),
        Binding("g", "scroll_home", show=False),
        Binding("G", "scroll_end", show=False),
    ]

    def compose(self) -> ComposeResult:
        yield Static(markup=False)

    @work(exclusive=True)
    async def show(self, describe: Callable[[], RenderableType]) -> None:
        """Show what `describe` returns, which runs off the screen's thread. A newer call cancels this one."""
        await asyncio.sleep(_DEBOUNCE_SECONDS)
        try:
            described = await read_in_thread(describe)
        except MemexError as error:
            described = plain(error, RED)
        self.query_one(Static).update(described)
        self.scroll_home(animate=False)


Answer = TypeVar("Answer")


class Question(NamedTuple):
    label: str
    hint: str = ""
    answer: str = ""
    multiline: bool = False


class Form(ModalScreen[Answer | None]):
    """A dialog of questions. Enter moves to the next, and after the last calls `submit` with the answers.

    If that fails, the form stays open with the cause, so nothing that was typed is lost.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "cancel", show=False),
        Binding("enter", "next", show=False, priority=True),
    ]

    def __init__(self, title: str, questions: Sequence[Question], submit: Callable[..., Answer]) -> None:
        super().__init__()
        self._heading, self._questions, self._submit = title, questions, submit
        self._is_submitting = False

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog", can_focus=False) as box:
            new_line = (
                " · ctrl+j: new line" if any(question.multiline for question in self._questions) else ""
            )
            box.border_title, box.border_subtitle = (
                plain(self._heading),
                f"enter: next{new_line} · esc: cancel",
            )
            for question in self._questions:
                yield Static(plain(question.label, FAINT))
                answer, hint = typable(question.answer), question.hint
                if question.multiline:
                    yield _Lines(answer, placeholder=hint, compact=True, highlight_cursor_line=False)
                else:
                    yield _Field(answer, placeholder=hint, compact=True, select_on_focus=False)
            yield Static(id="outcome")

    def on_mount(self) -> None:
        self.set_focus(self._fields[0])

    @property
    def _fields(self) -> "list[_Field | _Lines]":
        return [field for field in self.query() if isinstance(field, _Field | _Lines)]

    def action_next(self) -> None:
        if self.focused is not self._fields[-1]:
            self.focus_next()
        elif not self._is_submitting:
            self._is_submitting = True
            self._finish()

    def action_cancel(self) -> None:
        if not self._is_submitting:
            self.dismiss(None)

    @work
    async def _finish(self) -> None:
        answers = [await _answer_in(field) for field in self._fields]
        outcome = self.query_one("#outcome", Static)
        outcome.update(plain("Working…", FAINT))
        try:
            self.dismiss(await asyncio.to_thread(self._submit, *answers))
        except MemexError as error:
            outcome.update(plain(error, RED))
            self._is_submitting = False


def typable(text: str) -> str:
    """Return text as it can stand in a field. A terminal pastes each line break as a carriage return."""
    return safe(re.sub(r"\r\n?", "\n", text))


async def _answer_in(field: "_Field | _Lines") -> str:
    """Return a field's text, once the keys that are still queued have been handled."""
    caught_up = asyncio.Event()
    field.call_later(caught_up.set)
    await caught_up.wait()
    return field.value.strip()


class _Lines(TextArea):
    """A field for a text of several lines."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+j,shift+enter", "new_line", show=False)]

    @property
    def value(self) -> str:
        return self.text

    @value.setter
    def value(self, text: str) -> None:
        self.text = text

    def on_mount(self) -> None:
        self.move_cursor(self.document.end)

    def action_new_line(self) -> None:
        self.insert("\n")

    async def _on_paste(self, event: events.Paste) -> None:
        event.text = typable(event.text)
        event.stop()  # The application would hand it back, and it would be pasted twice.


class _Field(Input):
    def _on_paste(self, event: events.Paste) -> None:
        """Join pasted lines, since an Input would keep only the first."""
        event.text = " ".join(typable(event.text).splitlines())


class Choice(ModalScreen[str | None]):
    """A dialog that returns which of the keys in `choices` was pressed, or None for any other."""

    def __init__(self, title: str, body: RenderableType, choices: dict[str, str]) -> None:
        super().__init__()
        self._heading, self._body, self._choices = title, body, choices

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title = plain(self._heading)
            box.border_subtitle = "any other key: cancel" if self._choices else "any key: close"
            yield Static(self._body, classes="body")
            for key, meaning in self._choices.items():
                yield Static(Text.assemble((f"{key}  ", f"bold {ACCENT}"), plain(meaning)), classes="key")

    def on_key(self, event: events.Key) -> None:
        event.stop()
        if self.is_current:
            self.dismiss(event.character if event.character in self._choices else None)


class Picker(ModalScreen[str | None]):
    """A dialog that returns the line that was chosen from a list, or None."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "dismiss", show=False)]

    def __init__(self, title: str, lines: Sequence[str]) -> None:
        super().__init__()
        self._heading, self._lines = title, lines

    def compose(self) -> ComposeResult:
        items = Items(*map(plain, self._lines), classes="dialog")
        items.border_title, items.border_subtitle = plain(self._heading), "enter: choose · esc: cancel"
        yield items

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        self.dismiss(self._lines[event.option_index])
