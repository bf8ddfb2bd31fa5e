"""Explore the graph one entity at a time, following a relation to move to its other end."""

from collections.abc import Sequence
from typing import ClassVar

from rich.console import Group
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.screen import Screen
from textual.widgets import Footer, OptionList, Static

from memex.api.knowledge_base import KnowledgeBase
from memex.domain.errors import MemexError
from memex.domain.results import Edge, Node
from memex.frontends.tui import views
from memex.frontends.tui.widgets import (
    ACCENT,
    AMBER,
    FAINT,
    RED,
    Inspector,
    Items,
    line,
    plain,
    read_in_thread,
    tint,
)
from memex.frontends.wording import day

_MAX_NAME_WIDTH = 32


class Explorer(Screen[None]):
    """The screen that lists one entity's relations. `_trail` holds the entities on the way there."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("l,right", "follow", "follow", key_display="l"),
        Binding("h,left,backspace", "back", "back", key_display="h"),
        Binding("t", "toggle_history", "ended too"),
        Binding("escape,V,q", "dismiss", "close", key_display="esc"),
    ]

    def __init__(self, kb: KnowledgeBase, entity_id: str) -> None:
        super().__init__()
        self._kb, self._start = kb, entity_id
        self._trail: list[Node] = []
        self._steps: list[tuple[Edge, Node]] = []
        self._with_history = False

    def compose(self) -> ComposeResult:
        yield Static(id="trail", classes="bar")
        with Horizontal(classes="stacking"):
            yield Items(id="spokes", classes="pane")
            yield Inspector(classes="pane")
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self.query_one(Inspector).border_title = "Inspector"
        self._go_to(self._start, [])

    def action_follow(self) -> None:
        if self._steps and (index := self.query_one(Items).highlighted) is not None:
            self._go_to(self._steps[index][1].id, self._trail)

    def action_back(self) -> None:
        if len(self._trail) > 1:
            self._go_to(self._trail[-2].id, self._trail[:-2], facing=self._trail[-1].id)

    def action_toggle_history(self) -> None:
        self._with_history = not self._with_history
        self._go_to(self._trail[-1].id if self._trail else self._start, self._trail[:-1])

    def on_option_list_option_selected(self) -> None:
        self.action_follow()

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        if event.option_index < len(self._steps):
            edge, other = self._steps[event.option_index]
            self.query_one(Inspector).show(
                lambda: Group(
                    views.describe_relation(self._kb, self._kb.graph.relation(edge.id)),
                    views.describe_entity(self._kb, self._kb.graph.entity(other.id)),
                )
            )

    @work(exclusive=True)
    async def _go_to(self, entity_id: str, behind: list[Node], facing: str | None = None) -> None:
        """Show an entity's relations, and highlight the one to `facing`. `behind` is the trail so far."""
        try:
            found = await read_in_thread(
                lambda: self._kb.graph.traverse(entity_id, hops=1, history=self._with_history)
            )
        except MemexError as error:
            self.query_one("#trail", Static).update(plain(error, RED))
            return
        centre, nodes = found.nodes[0], {node.id: node for node in found.nodes}
        edges = sorted(found.edges, key=lambda edge: (edge.source_id != centre.id, edge.type))
        self._trail = [*behind, centre]
        self._steps = [
            (edge, nodes[edge.target_id if edge.source_id == centre.id else edge.source_id]) for edge in edges
        ]
        trail = Text(" › ", FAINT).join(_name(node) for node in self._trail[-5:])
        self.query_one("#trail", Static).update(Text.assemble(("Graph  ", f"bold {ACCENT}"), trail))
        spokes = self.query_one(Items)
        spokes.border_title = Text.assemble(_name(centre), (f" {centre.type}", FAINT))
        when = "ended too" if self._with_history else "holding now"
        shown = f"{len(edges)} strongest" if found.truncated else len(edges)
        spokes.border_subtitle = f"{shown}, {when}"
        spokes.set_options(
            _draw_relations(centre, self._steps) or [plain("No relations. Press t for those that ended.")]
        )
        spokes.highlighted = next((n for n, (_, node) in enumerate(self._steps) if node.id == facing), 0)
        if not edges:
            self.query_one(Inspector).show(
                lambda: views.describe_entity(self._kb, self._kb.graph.entity(centre.id))
            )


def _draw_relations(centre: Node, steps: Sequence[tuple[Edge, Node]]) -> list[Text]:
    """Draw each relation as a branch of a tree, with an arrow from its subject to its object."""
    labels = [line(edge.type.replace("_", " "), length=24) for edge, _ in steps]
    width, drawn = max((label.cell_len for label in labels), default=0), []
    for number, ((edge, other), label) in enumerate(zip(steps, labels, strict=True), 1):
        stroke, is_outgoing = "╌" if edge.invalid_at else "─", edge.source_id == centre.id
        stem = "╰" if number == len(steps) else "├"
        span = (
            (f"until {day(edge.invalid_at)}", AMBER)
            if edge.invalid_at
            else (f"since {day(edge.valid_at)}", FAINT)
        )
        drawn.append(
            Text.assemble(
                ("│\n", FAINT),
                (f"{stem}{stroke if is_outgoing else '◀'}{stroke} ", FAINT),
                label,
                (f" {stroke * (width - label.cell_len + 1)}{'▶' if is_outgoing else stroke} ", FAINT),
                _name(other),
                "  ",
                span,
            )
        )
    return drawn


def _name(node: Node) -> Text:
    return Text.assemble(("● ", tint(node.type)), line(node.name, f"bold {tint(node.type)}", _MAX_NAME_WIDTH))
