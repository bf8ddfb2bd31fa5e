"""The terminal application and its main screen: three panes, and what each key does."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import on, work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.screen import Screen
from textual.widgets import Footer, OptionList, Static

from memex.api.memex import Memex
from memex.domain.errors import MemexError, NotFoundError
from memex.domain.names import DEFAULT_KB
from memex.domain.records import Stored
from memex.domain.settings import Settings
from memex.domain.untrusted import safe
from memex.frontends.tui import views
from memex.frontends.tui.explorer import Explorer
from memex.frontends.tui.views import Listing, Row
from memex.frontends.tui.widgets import (
    ACCENT,
    AMBER,
    FAINT,
    THEME,
    Choice,
    Form,
    Inspector,
    Items,
    Question,
    fields,
    line,
    plain,
    read_in_thread,
)

_PREFETCH_ROWS = 10
_CHOOSE_A_ROW = "Choose a source, an entity or a relation first"
_LISTINGS = {"e": views.ENTITIES, "r": views.RELATIONS, "p": views.EPISODES, "J": views.JOBS}
_KEYS = {
    "h l": "Move between the panes",
    "j k": "Move down and up",
    "g G": "Go to the first or the last; a long list then loads more",
    "/": "Search; the inspector explains each hit",
    "p e r J": "List episodes, entities, relations or jobs",
    "V": "Explore the graph from the chosen item",
    "i": "Store a memory",
    "x": "Forget or erase the chosen item",
    "n": "Make a knowledge base",
    "d": "Move the knowledge base to the trash",
    "s": "Show statistics",
    "?": "Show these keys",
    "q": "Quit",
}


class Browser(Screen[None]):
    """The main screen: knowledge bases, a list, and the inspector."""

    AUTO_FOCUS = "#content"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("h,left", "move(-1)", show=False),
        Binding("l,right", "move(1)", show=False),
        Binding("question_mark", "help", "help"),
        Binding("q", "app.quit", "quit"),
        # With priority a form is open before the next key is read, so what is typed at once lands in it.
        Binding("slash", "search", "search", priority=True),
        *(
            Binding(key, f"list('{key}')", listing.title.split()[0].lower())
            for key, listing in _LISTINGS.items()
        ),
        Binding("V", "explore", "graph"),
        Binding("i", "insert", "insert", priority=True),
        Binding("x", "delete_item", "delete"),
        Binding("s", "statistics", "stats"),
        Binding("n", "new_kb", "new KB", priority=True),
        Binding("d", "delete_kb", show=False),
    ]

    def __init__(self, mx: Memex, reader: Memex, kb_id: str) -> None:
        super().__init__()
        self._mx, self._reader, self._kb_id = mx, reader, kb_id
        self._kb_ids: list[str] = []
        self._listing = views.EPISODES
        self._rows: list[Row] = []
        self._may_have_more = False
        self._kbs, self._content = Items(id="kbs", classes="pane"), Items(id="content", classes="pane")
        self._inspector = Inspector(classes="pane")
        self._remark = Static(id="remark", classes="bar")

    def compose(self) -> ComposeResult:
        yield self._remark
        yield Horizontal(self._kbs, self._content, self._inspector)
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self._kbs.border_title, self._inspector.border_title = "KBs", "Inspector"
        self._list_kbs()

    def action_move(self, step: int) -> None:
        panes = [self._kbs, self._content, self._inspector]
        index = next((n for n, pane in enumerate(panes) if pane.has_focus), 1)
        panes[min(max(index + step, 0), len(panes) - 1)].focus()

    def action_help(self) -> None:
        self.app.push_screen(Choice("Keys", fields(_KEYS.items()), {}))

    def action_list(self, key: str) -> None:
        self._show(_LISTINGS[key])
        self._content.focus()

    def action_statistics(self) -> None:
        self._inspector.show(lambda: views.describe_kb(self._mx.kb(self._kb_id)))

    async def action_search(self) -> None:
        def search(query: str | None) -> None:
            if query:
                self._show(views.search_listing(query))
                self._content.focus()

        await self.app.push_screen(
            Form(
                "Search",
                [Question("Question", "Ask, or give some words; file:NAME or branch:NAME narrows")],
                str,
            ),
            search,
        )

    async def action_insert(self) -> None:
        def store(text: str, folder: str) -> Stored:
            return self._mx.kb(self._kb_id).store(text, folder=folder)

        def stored(result: Stored | None) -> None:
            if result:
                self._show_message(
                    result.warning or ("That was already stored" if result.unchanged else "Stored")
                )
                self._listing = views.EPISODES
                self._list_kbs()

        questions = [
            Question("Memory", "No deploys on Fridays", multiline=True),
            Question("Folder", "Optional, as in work/api"),
        ]
        await self.app.push_screen(Form(f"Store in {self._kb_id}", questions, store), stored)

    async def action_new_kb(self) -> None:
        def create(kb_id: str, name: str, description: str, model: str, llm: str) -> str:
            return self._mx.create_kb(kb_id, name=name, description=description, model=model, llm=llm).id

        def created(kb_id: str | None) -> None:
            if kb_id:
                self._kb_id, self._listing = kb_id, views.EPISODES
                self._list_kbs()

        questions = [
            Question("Id", "Letters, digits, '.', '_' or '-'"),
            Question("Name", "Optional"),
            Question("Description", "Optional"),
            Question("Embedding model", "Empty for the default, or provider/model"),
            Question("LLM", "Optional, as in ollama/llama3.2"),
        ]
        await self.app.push_screen(Form("New knowledge base", questions, create), created)

    def action_delete_item(self) -> None:
        row, kb_id = self._chosen_row(), self._kb_id
        if not (row and (uri := row.uri)):
            self._show_message(_CHOOSE_A_ROW)
            return
        choices = {"y": "Forget it: it leaves search, and its history stays"}
        if self._listing is not views.RELATIONS:  # A relation has no text of its own.
            choices["E"] = "Erase it for good"

        def answered(key: str | None) -> None:
            if key == "y":
                self._change(lambda: self._mx.kb(kb_id).forget(uri), "Forgotten")
            elif key == "E":
                self._change(lambda: self._mx.kb(kb_id).delete(uri), "Erased")

        self.app.push_screen(Choice("Delete this?", line(row.name), choices), answered)

    def action_delete_kb(self) -> None:
        kb_id = self._kb_id

        def answered(key: str | None) -> None:
            if key:
                done = f"To bring it back, run: memex kb restore {kb_id}"
                self._change(partial(self._mx.delete_kb, kb_id, trash=True), done)

        body = plain(f"The knowledge base {kb_id}, with all that it holds.")
        self.app.push_screen(Choice("Delete this?", body, {"y": "Move it to the trash"}), answered)

    @work(exclusive=True, group="explore")
    async def action_explore(self) -> None:
        if not ((row := self._chosen_row()) and (uri := row.uri)):
            self._show_message(_CHOOSE_A_ROW)
            return

        def start() -> Callable[[], Explorer]:
            kb = self._reader.kb(self._kb_id)
            with suppress(NotFoundError):
                if entity := kb.graph.explore(uri, hops=0).entity:
                    return partial(Explorer, kb, entity.id)
            raise NotFoundError("This names no entity. Press e to choose one")

        try:
            self.app.push_screen((await read_in_thread(start))())
        except MemexError as error:
            self._show_message(error)

    @on(OptionList.OptionHighlighted, "#kbs")
    def _switch_kb(self) -> None:
        if (kb_id := self._kb_ids[self._kbs.highlighted or 0]) != self._kb_id:
            self._kb_id = kb_id
            self._show(self._listing)

    @on(OptionList.OptionHighlighted, "#content")
    def _inspect_row(self) -> None:
        if row := self._chosen_row():
            kb_id, place = self._kb_id, (self._content.highlighted or 0) + 1
            self._inspector.show(lambda: row.inspect(self._reader.kb(kb_id)))
            more = "+" if self._may_have_more else ""
            self._content.border_subtitle = f"{place:,} of {len(self._rows):,}{more}"
            if self._may_have_more and place > len(self._rows) - _PREFETCH_ROWS:
                self._load()

    def on_option_list_option_selected(self) -> None:
        self._inspect_row()
        self.action_move(1)

    def _chosen_row(self) -> Row | None:
        index = self._content.highlighted
        return self._rows[index] if index is not None and index < len(self._rows) else None

    def _list_kbs(self, place: int = 0) -> None:
        """Reload the knowledge bases, and show the list at row `place`.

        Only the default one is offered before it exists, since it is made on first use.
        """
        self._kb_ids = self._mx.list_kb_ids() or [DEFAULT_KB]
        index = next((n for n, kb_id in enumerate(self._kb_ids) if kb_id.lower() == self._kb_id.lower()), 0)
        self._kb_id = self._kb_ids[index]
        self._kbs.set_options(map(plain, self._kb_ids)).highlighted = index
        self._show(self._listing, place)

    def _show(self, listing: Listing, place: int = 0) -> None:
        """Replace the middle pane's list, and highlight the row at `place`."""
        self._listing, self._rows, self._may_have_more = listing, [], False
        self._content.border_title, self._content.border_subtitle = line(listing.title, length=60), "loading…"
        self._content.clear_options()
        self._inspector.show(Text)
        self._set_remark("")
        self._load(place)

    @work(exclusive=True, group="list")
    async def _load(self, place: int = 0) -> None:
        """Load the next page, or as many as reach the row at `place`. A newer request cancels this one."""
        listing, kb_id = self._listing, self._kb_id
        self._may_have_more = False
        try:
            page = await read_in_thread(lambda: listing.fetch(self._mx.kb(kb_id), len(self._rows)))
        except MemexError as error:
            page = views.Page([], str(error))
        self._rows += page.rows
        self._may_have_more = len(page.rows) == views.PAGE_SIZE
        self._content.add_options(row.label for row in page.rows)
        self._set_remark(page.remark)
        if not self._rows:
            self._content.border_subtitle = ""
            self._inspector.show(lambda: plain(f"{listing.empty}\n\n{page.remark}", FAINT))
        elif self._may_have_more and place >= len(self._rows):
            self._load(place)
        elif self._content.highlighted is None:
            self._content.highlighted = min(place, len(self._rows) - 1)
        else:
            self._inspect_row()

    @work(group="change")
    async def _change(self, change: Callable[[], object], done: str) -> None:
        """Run a change off the screen's thread, report `done` or the error, and reload the lists."""
        try:
            await asyncio.to_thread(change)
        except MemexError as error:
            self._show_message(error)
        else:
            self._show_message(done)
            self._list_kbs(self._content.highlighted or 0)

    def _set_remark(self, remark: str) -> None:
        self._remark.update(
            Text.assemble(
                ("Memex  ", f"bold {ACCENT}"), plain(self._kb_id, "bold"), "  ", line(remark, AMBER)
            )
        )

    def _show_message(self, message: object) -> None:
        self.notify(
            safe(message), severity="error" if isinstance(message, Exception) else "information", markup=False
        )


class MemexApp(App[None]):
    CSS_PATH = "style.tcss"
    TITLE = "Memex"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (100, "-wide")]  # noqa: RUF012
    ENABLE_COMMAND_PALETTE: ClassVar[bool] = False

    def __init__(self, mx: Memex, reader: Memex, kb_id: str) -> None:
        """The inspector reads through `reader`, so that passing over a record does not count as using it."""
        super().__init__()
        self._browser = Browser(mx, reader, kb_id)
        self.register_theme(THEME)
        self.theme = THEME.name

    def get_default_screen(self) -> Browser:
        return self._browser


def run(settings: Settings) -> None:
    with (
        Memex(settings, channel="tui", serving=True) as mx,
        Memex(settings, channel="tui", read_only=True) as reader,
    ):
        MemexApp(mx, reader, settings.kb).run()
