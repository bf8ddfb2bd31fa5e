"""A tour on a fictional project: a conversation, what the next agent is told of it, and a few searches."""

import shlex
import shutil
import tempfile
import textwrap
from contextlib import chdir
from dataclasses import replace
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from memex.domain.reports import Grant
from memex.frontends.cli.common import DEMO_KB, Session
from memex.frontends.cli.demo_conversation import EXCHANGES, Given, play
from memex.frontends.cli.parser import Option
from memex.frontends.cli.terminal import note, progress_bars, say

if TYPE_CHECKING:
    from memex.api.knowledge_base import KnowledgeBase
    from memex.api.memex import Memex

# What a search shows, its query, and its filters.
_Example = tuple[str, str, dict[str, Any]]

_BY_MEANING: _Example = ("by meaning", "May I push to production just before the weekend?", {})
_TOUR: list[_Example] = [
    ("what is true now", "Which team is Wren on?", {}),
    ("what was true then", "Which team is Wren on?", {"as_of": "2026-02-01"}),
    ("nothing, not noise", "What is a good recipe for lentil soup?", {}),
]
_PROJECT = "projects/example.com/lanternfish"
MAX_WIDTH, MIN_WIDTH, SPEAKER_WIDTH = 120, 60, 8


def demo(
    cli: Session,
    keep: Annotated[
        str | None, Option(help="Keep the demo's data in this folder, to explore.", metavar="DIR")
    ] = None,
) -> None:
    """Watch one agent be reminded of another's work, on a fictional project. Your memory is not touched."""
    from memex.api.memex import Memex

    def open_at(db: str) -> Memex:
        settings = replace(cli.settings, db=db, vaults=(), web=False, backup_mib=0)
        return cli.resources.enter_context(Memex(settings, channel="cli"))

    scratch = Path(cli.resources.enter_context(tempfile.TemporaryDirectory(prefix="memex-demo-")))
    place = replace(cli.settings, db=keep or str(scratch / "data")).db_place
    mx = open_at(place)
    # The conversation starts from nothing, so a folder that was kept before does not get it again.
    stage = str(scratch / "data") if DEMO_KB in mx.list_kb_ids() else place
    _create(mx if stage == place else open_at(stage))
    given = play(stage, scratch)
    kb = load(mx)
    status = kb.status()
    has_model = status.model_state == "ready"
    if not has_model:
        cause = status.last_failure.error if status.last_failure else status.hint
        note(f"the tour leaves out the search by meaning: {cause}")
    with chdir(scratch):  # A search takes note of the repository that it is made in.
        searches = [
            {"shows": point, "query": query, **filters, "result": kb.search(query, limit=1, **filters)}
            for point, query, filters in ([_BY_MEANING, *_TOUR] if has_model else _TOUR)
        ]

    def as_prose(_: object) -> None:
        _say_conversations(given)
        _say_searches(searches)
        if keep:
            flags = f"--db {shlex.quote(keep)} --kb demo"
            say(f"Explore it: memex ui {flags}, or memex tui {flags}")
            say(f'Or ask it something: memex search "..." {flags}')
        else:
            say("See it in a browser: memex demo --keep tour && memex ui --db tour")
        say("Connect your editors: memex init")

    shown = {
        "conversation": [exchange._asdict() for exchange in EXCHANGES],
        "given": [reply._asdict() for reply in given],
        "searches": searches,
    }
    cli.show(shown, as_prose)


def _say_conversations(given: list[Given]) -> None:
    say("Lanternfish is a fictional tide app. The talk is scripted; the hooks are real.", dim=True)
    say("\nYou work with Claude Code, and Memex listens", bold=True)
    for exchange in EXCHANGES:
        _say_turn("You", exchange.prompt)
        _say_turn("Agent", exchange.answer)
    say("\nThen you open Codex, which Memex briefs", bold=True)
    for prompt, context in given:
        if prompt:
            say()
            _say_turn("You", prompt)
        _say_turn("Memex", context or "(adds nothing)", colour="cyan")


def _say_turn(speaker: str, text: str, colour: str | None = None) -> None:
    """Print a text beside its speaker's name. An address is never broken, so that it can be copied."""
    width = max(min(shutil.get_terminal_size().columns, MAX_WIDTH), MIN_WIDTH) - SPEAKER_WIDTH
    for line in text.split("\n"):
        indent = "  " if line.startswith("- ") else ""
        for part in textwrap.wrap(
            line, width, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False
        ):
            say(f"{speaker:{SPEAKER_WIDTH}}{part}", colour=colour)
            speaker = ""


def _say_searches(searches: list[dict[str, Any]]) -> None:
    say("\nYou can search it too, here with the project's notes added", bold=True)
    for search in searches:
        when = f" --at {search['as_of']}" if "as_of" in search else ""
        say(f'$ memex search "{search["query"]}"{when}')
        best = next((f"1. {hit.content}" for hit in search["result"].results), "No results.")
        say(f"{best:40}  # {search['shows']}", colour="cyan")
    say()


def load(mx: "Memex") -> "KnowledgeBase":
    """Create the knowledge base `demo` if it is missing, fill it with the project's notes, and return it."""
    kb = _create(mx)
    if not kb.review.pages():
        with files(__package__).joinpath("demo.jsonl").open("rb") as history, progress_bars() as progress:
            kb.import_records(history, progress=progress)
        _write_a_page_that_goes_stale(kb)
        _write_as_the_user_and_two_agents(kb)
    return kb


def _create(mx: "Memex") -> "KnowledgeBase":
    if DEMO_KB not in mx.list_kb_ids():
        mx.create_kb(DEMO_KB, name="Lanternfish", description="A fictional tide app, made by sea birds.")
    return mx.kb(DEMO_KB)


def _write_a_page_that_goes_stale(kb: "KnowledgeBase") -> None:
    folder = f"{_PROJECT}/decisions"
    earlier = kb.remember(
        "Project Harbour takes payments in euros only.", valid_from="2026-01-26", folder=folder
    )
    proposed = kb.review.compact(kinds="page", limit=50).items
    item = next(item for item in proposed if item.subject == "Project Harbour")
    sentences = [f"{record.content} [{record.number}]" for record in item.payload.records]
    kb.review.submit(item.id, content=" ".join(sentences), trust="agent")
    kb.remember(
        "Project Harbour takes payments in euros and pounds.",
        valid_from="2026-03-09",
        folder=folder,
        supersedes=earlier.uri,
    )


def _write_as_the_user_and_two_agents(kb: "KnowledgeBase") -> None:
    """Give the project a brief, and the inbox a question."""
    remember = partial(kb.remember, folder=_PROJECT, category="preference")
    remember("Keep every height in millimetres.", valid_from="2026-02-17", pin=True)
    rule = remember("Ask before adding a dependency.", valid_from="2026-02-20")
    with Grant().writing("codex"):
        remember(
            "Add small dependencies freely.", valid_from="2026-03-11", supersedes=rule.uri, trust="agent"
        )
    with Grant().writing("claude-code"):
        remember("Run make check before each commit.", valid_from="2026-03-12", trust="agent")
