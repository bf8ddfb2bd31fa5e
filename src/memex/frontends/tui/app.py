"""The terminal application and its main screen: three panes, and what each key does."""

import asyncio
from collections import defaultdict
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
from textual.widgets import OptionList, Static

from memex.api.memex import Memex
from memex.domain.errors import MemexError, NotFoundError
from memex.domain.names import DEFAULT_KB
from memex.domain.records import Stored
from memex.domain.settings import Settings
from memex.frontends.actions import ANSWERS, Step
from memex.frontends.tui import acting, views
from memex.frontends.tui.explorer import Explorer
from memex.frontends.tui.views import Listing, Row
from memex.frontends.tui.widgets import (
    ACCENT,
    AMBER,
    FAINT,
    GREEN,
    RED,
    THEME,
    Choice,
    Form,
    Inspector,
    Items,
    Question,
    fields,
    key_line,
    line,
    plain,
    read_in_thread,
)

_PREFETCH_ROWS = 10
_CHOOSE_A_ROW = "Choose a source, an entity or a relation first"
_LISTINGS = {
    "e": views.ENTITIES,
    "r": views.RELATIONS,
    "p": views.EPISODES,
    "J": views.JOBS,
    "I": views.INBOX,
}
_ANSWER_KEYS = {key for answers in ANSWERS.values() for _, key, _ in answers}
_KEYS = {
    "h l": "Move between the panes",
    "j k": "Move down and up",
    "g G": "Go to the first or the last; a long list then loads more",
    "/": "Search; the inspector explains each hit",
    "p e r J": "List episodes, entities, relations or jobs",
    "V": "Explore the graph from the chosen item",
    "i": "Store a memory",
    "I": "Open the inbox, whose answers' keys are shown below it",
    "space": "Mark a row, to act on several; esc clears the marks",
    "a": "List what can be done to the marked rows, or the chosen one",
    "c x": "Correct; forget or erase",
    "P m +": "Pin; mute; promote",
    "S M": "Share; move to another project",
    "u": "Undo",
    "n d": "Make a knowledge base; move it to the trash",
    "s ? q": "Show statistics; show these keys; quit",
}
# Two lines, each of which fits in 80 columns.
_LOOKING_KEYS = key_line(
    [("?", "help"), ("q", "quit"), ("/", "search")]
    + [(key, listing.title.split()[0].lower()) for key, listing in _LISTINGS.items()]
)
_ACTING_KEYS = key_line(
    zip(
        ("V", "i", "space", "a", "x", "u", "s", "n"),
        ("graph", "insert", "mark", "act", "delete", "undo", "stats", "new KB"),
        strict=True,
    )
)


class Browser(Screen[None]):
    """The main screen: knowledge bases, a list, and the inspector."""

    AUTO_FOCUS = "#content"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("h,left", "move(-1)", show=False),
        Binding("l,right", "move(1)", show=False),
        Binding("question_mark", "help"),
        Binding("q", "app.quit"),
        # With priority a form is open before the next key is read, so what is typed at once lands in it.
        Binding("slash", "search", priority=True),
        Binding("i", "insert", priority=True),
        Binding("n", "new_kb", priority=True),
        *(Binding(key, f"act('{key}')", priority=True) for key in ("a", *acting.KEYS)),
        *(Binding(key, f"list('{key}')") for key in _LISTINGS),
        *(Binding(key, f"answer('{key}')") for key in sorted(_ANSWER_KEYS)),
        Binding("space", "mark"),
        Binding("escape", "clear_marks"),
        Binding("u", "undo"),
        Binding("V", "explore"),
        Binding("s", "statistics"),
        Binding("d", "delete_kb"),
    ]

    def __init__(self, mx: Memex, reader: Memex, kb_id: str) -> None:
        super().__init__()
        self._mx, self._reader, self._kb_id = mx, reader, kb_id
        self._kb_ids: list[str] = []
        self._listing = views.EPISODES
        self._rows: list[Row] = []
        self._marked: set[int] = set()
        self._may_have_more = self._is_changing = False
        self._undoing: dict[str, list[list[Step]]] = defaultdict(list)
        self._kbs, self._content = Items(id="kbs", classes="pane"), Items(id="content", classes="pane")
        self._inspector = Inspector(classes="pane")
        self._remark, self._message = Static(id="remark", classes="bar"), Static(id="message")
        self._main, self._keys = Horizontal(self._content, self._inspector), Static(id="keys")

    def compose(self) -> ComposeResult:
        yield self._remark
        yield Horizontal(self._kbs, self._main)
        yield self._keys
        yield self._message

    def on_mount(self) -> None:
        self._kbs.border_title, self._inspector.border_title = "KBs", "Inspector"
        self._list_kbs()

    def on_key(self) -> None:
        self._message.display = False

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "new_kb" or self._listing is not views.INBOX  # There, its key means no.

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

    def action_mark(self) -> None:
        if (row := self._chosen_row()) and row.uri and (index := self._content.highlighted) is not None:
            self._toggle_mark(index)
            self._content.action_cursor_down()

    def action_clear_marks(self) -> None:
        for index in sorted(self._marked):
            self._toggle_mark(index)

    async def action_act(self, key: str) -> None:
        if not (rows := self._rows_to_change()):
            return
        try:
            selection = await read_in_thread(
                lambda: acting.Selection(self._mx.kb(self._kb_id), rows, self.app, self._start_change)
            )
            await selection.act(key)
        except MemexError as error:
            self._show_message(error)

    def action_answer(self, key: str) -> None:
        if self._listing is not views.INBOX or not (rows := self._rows_to_change()):
            return
        steps = [step for row in rows for its_key, _, step in row.answers if its_key == key]
        if len({tuple(words for _, words, _ in row.answers) for row in rows}) > 1:
            self._show_message("The marked questions have different answers; mark only one kind")
        elif steps:
            self._start_change(acting.taking(steps))

    def action_undo(self) -> None:
        if self._is_changing:
            return
        if undoing := self._undoing[self._kb_id]:
            self._start_change(acting.taking(undoing.pop(), "Undid the change to"), is_undo=True)
        else:
            self._show_message("There is nothing to undo")

    def action_delete_kb(self) -> None:
        kb_id = self._kb_id

        def trash() -> str:
            self._mx.delete_kb(kb_id, trash=True)
            return f"To bring it back, run: memex kb restore {kb_id}"

        def answered(key: str | None) -> None:
            if key:
                self._change(trash)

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
            self._show_place()
            self._show_keys(row)
            if self._may_have_more and place > len(self._rows) - _PREFETCH_ROWS:
                self._load()

    def on_option_list_option_selected(self) -> None:
        self._inspect_row()
        self.action_move(1)

    def _chosen_row(self) -> Row | None:
        index = self._content.highlighted
        return self._rows[index] if index is not None and index < len(self._rows) else None

    def _rows_to_change(self) -> list[Row]:
        """Return the marked rows, or else the chosen one. During a change the list is stale, so none."""
        marked: list[Row | None] = [self._rows[index] for index in sorted(self._marked)]
        if not (found := [row for row in marked or [self._chosen_row()] if row and row.uri]):
            self._show_message(_CHOOSE_A_ROW)
        return [] if self._is_changing else found

    def _toggle_mark(self, index: int) -> None:
        self._marked ^= {index}
        label = self._rows[index].label
        marked = Text.assemble(("✓ ", f"bold {ACCENT}"), label[1:])
        self._content.replace_option_prompt_at_index(index, marked if index in self._marked else label)
        self._show_place()

    def _show_place(self) -> None:
        marked = f"{len(self._marked):,} marked · " if self._marked else ""
        place, more = (self._content.highlighted or 0) + 1, "+" if self._may_have_more else ""
        self._content.border_subtitle = f"{marked}{place:,} of {len(self._rows):,}{more}"

    def _show_keys(self, row: Row | None = None) -> None:
        """Show the keys at the foot of the screen. A question's answers take the second line."""
        answers = [(key, words) for key, words, _ in row.answers] if row else []
        is_inbox = self._listing is views.INBOX
        second = key_line([*answers, ("space", "mark"), ("u", "undo")]) if is_inbox else _ACTING_KEYS
        self._keys.update(Text("\n").join((_LOOKING_KEYS, second)))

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
        self._marked.clear()
        self._content.clear_options()
        self._main.set_class(listing is views.INBOX, "stacking")
        self._show_keys()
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

    def _start_change(self, change: acting.Change, is_undo: bool = False) -> None:
        """Run a change to records, and keep the steps that undo it."""
        kb_id = self._kb_id

        def run() -> str:
            outcome = change.run(self._mx.kb(kb_id))
            if is_undo:
                outcome.undo.clear()
            if outcome.undo:
                self._undoing[kb_id].append(outcome.undo)
            return acting.outcome_told(change, outcome)

        self._is_changing = True
        self._change(run)

    @work(group="change")
    async def _change(self, change: Callable[[], str]) -> None:
        """Run a change off the screen's thread, show what it says or its error, and reload the lists."""
        try:
            self._show_message(await asyncio.to_thread(change))
        except MemexError as error:
            self._show_message(error)
        self._is_changing = False
        self._list_kbs(self._content.highlighted or 0)

    def _set_remark(self, remark: str) -> None:
        self._remark.update(
            Text.assemble(
                ("Memex  ", f"bold {ACCENT}"), plain(self._kb_id, "bold"), "  ", line(remark, AMBER)
            )
        )

    def _show_message(self, message: object) -> None:
        """Show a message until the next key."""
        self._message.update(plain(message, RED if isinstance(message, Exception) else GREEN))
        self._message.display = True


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
