"""Screens that ask one thing and return the answer, or None on Escape."""

import asyncio
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, TypeVar

from rich.console import RenderableType
from rich.text import Text
from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from memex.domain.errors import MemexError
from memex.frontends.tui.text import ACCENT, FAINT, RED, plain

Answer = TypeVar("Answer")


class Question(NamedTuple):
    label: str
    hint: str = ""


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
            box.border_title, box.border_subtitle = plain(self._heading), "enter: next · esc: cancel"
            for question in self._questions:
                yield Static(plain(question.label, FAINT))
                yield _Field(placeholder=question.hint, compact=True, select_on_focus=False)
            yield Static(id="outcome")

    def on_mount(self) -> None:
        self.set_focus(self.query(Input).first())

    def action_next(self) -> None:
        if self.focused is not self.query(Input).last():
            self.focus_next()
        elif not self._is_submitting:
            self._is_submitting = True
            self._finish()

    def action_cancel(self) -> None:
        if not self._is_submitting:
            self.dismiss(None)

    @work
    async def _finish(self) -> None:
        answers = [await field.answer() for field in self.query(_Field)]
        outcome = self.query_one("#outcome", Static)
        outcome.update(plain("Working…", FAINT))
        try:
            self.dismiss(await asyncio.to_thread(self._submit, *answers))
        except MemexError as error:
            outcome.update(plain(error, RED))
            self._is_submitting = False


class _Field(Input):
    async def answer(self) -> str:
        """Return the text, once the keys that are still queued have been handled."""
        caught_up = asyncio.Event()
        self.call_later(caught_up.set)
        await caught_up.wait()
        return self.value.strip()

    def _on_paste(self, event: events.Paste) -> None:
        """Join pasted lines, since an Input would keep only the first."""
        event.text = " ".join(plain(event.text).plain.splitlines())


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
