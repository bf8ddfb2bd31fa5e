"""The panes that both screens are made of, and reading without freezing the screen."""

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

# Wait this long before loading an item, since a key that is held down passes over many.
_DEBOUNCE_SECONDS = 0.03


async def read_aside(read: Callable[[], Result]) -> Result:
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


class Items(OptionList):
    """A list with vi keys."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j", "cursor_down", show=False),
        Binding("k", "cursor_up", show=False),
        Binding("g", "first", show=False),
        Binding("G", "last", show=False),
    ]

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
            described = await read_aside(describe)
        except MemexError as error:
            described = plain(error, RED)
        self.query_one(Static).update(described)
        self.scroll_home(animate=False)
