"""The panes that both screens are made of, and how they wait without freezing."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import ClassVar, TypeVar

from rich.console import RenderableType
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import OptionList, Static

from memex.domain.errors import MemexError
from memex.frontends.tui.text import RED, plain

Result = TypeVar("Result")

# A key that is held down passes over items faster than they can be read.
_SETTLE_SECONDS = 0.03


async def read_aside(read: Callable[[], Result]) -> Result:
    """On a daemon thread, so that quitting never waits for a slow search."""
    future: Future[Result] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(read())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


class Items(OptionList):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j", "cursor_down", show=False),
        Binding("k", "cursor_up", show=False),
        Binding("g", "first", show=False),
        Binding("G", "last", show=False),
    ]

    def action_cursor_down(self) -> None:
        """It stops at the end, where more may be on its way, rather than wrapping round."""
        if self.highlighted != self.option_count - 1:
            super().action_cursor_down()

    def action_cursor_up(self) -> None:
        if self.highlighted != 0:
            super().action_cursor_up()


class Inspector(VerticalScroll):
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
        await asyncio.sleep(_SETTLE_SECONDS)
        try:
            described = await read_aside(describe)
        except MemexError as error:
            described = plain(error, RED)
        self.query_one(Static).update(described)
        self.scroll_home(animate=False)
