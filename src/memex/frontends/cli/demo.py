"""A tour on a fictional project, through the ordinary write path and real searches."""

import shlex
import tempfile
from dataclasses import replace
from functools import partial
from importlib.resources import files
from typing import TYPE_CHECKING, Annotated, Any

from memex.domain.reports import Grant
from memex.frontends.cli.common import DEMO_KB, Session
from memex.frontends.cli.parser import Option
from memex.frontends.cli.recall import show_result
from memex.frontends.cli.terminal import note, progress_bars, say

if TYPE_CHECKING:
    from memex.api.knowledge_base import KnowledgeBase
    from memex.api.memex import Memex

# What a search shows, its query, and its filters.
_Example = tuple[str, str, dict[str, Any]]

_BY_MEANING: _Example = (
    "It finds by meaning, with no word in common",
    "May I push to production just before the weekend?",
    {},
)
_TOUR: list[_Example] = [
    ("Identifiers are matched whole", "v2.3.1", {}),
    ("It recalls how an error was fixed", "ERR_TIDE_OVERFLOW on the nightly import", {}),
    ("It knows that a later statement replaced an earlier one", "Which team is Wren on?", {}),
    ("But it is still there for the day when it was true", "Which team is Wren on?", {"as_of": "2026-02-01"}),
    ("Documents answer with the right section", "how do I roll back a bad release?", {}),
    ("An unrelated question gets nothing, not noise", "What is a good recipe for lentil soup?", {}),
]


def demo(
    cli: Session,
    keep: Annotated[
        str | None, Option(help="Keep the demo's data in this folder, to explore.", metavar="DIR")
    ] = None,
) -> None:
    """Take a tour on a fictional project. Your own memory is not touched."""
    from memex.api.memex import Memex

    folder = keep or cli.resources.enter_context(tempfile.TemporaryDirectory(prefix="memex-demo-"))
    mx = cli.resources.enter_context(
        Memex(replace(cli.settings, db=folder, vaults=(), web=False), channel="cli")
    )
    kb = load(mx)
    status = kb.status()
    has_model = status.model_state == "ready"
    if not has_model:
        cause = status.last_failure.error if status.last_failure else status.hint
        note(f"the tour leaves out the search by meaning: {cause}")
    examples = [
        {"shows": point, "query": query, **filters, "result": kb.search(query, limit=1, **filters)}
        for point, query, filters in ([_BY_MEANING, *_TOUR] if has_model else _TOUR)
    ]

    def as_prose(_: object) -> None:
        say(f"Loaded {status.sources} records about Lanternfish, a fictional tide app made by sea birds.")
        for example in examples:
            say()
            say(example["shows"], bold=True)
            say(
                f'$ memex search "{example["query"]}"'
                + (f" --at {example['as_of']}" if "as_of" in example else "")
            )
            found = example["result"]
            show_result(replace(found, reason=None, hint=None) if found.results else found)
        say()
        say("The graph grew from the same text, with no LLM", bold=True)
        say("$ memex graph Wren --hops 1 --format text")
        say(kb.graph.traverse("Wren", hops=1).as_text())
        say()
        if keep:
            place = f"--db {shlex.quote(keep)} --kb demo"
            say(f"Explore it: memex ui {place}, or memex tui {place}")
            say(f'Or ask it something: memex search "..." {place}')
        else:
            say("See it in a browser: memex demo --keep tour && memex ui --db tour")
            say('Try your own: memex store "..."')
            say("Connect your editors: memex init")

    cli.show(examples, as_prose, "searches")


_PROJECT = "projects/lanternfish"


def load(mx: "Memex") -> "KnowledgeBase":
    """Create the knowledge base `demo` if it is missing, fill it, and return it."""
    if DEMO_KB not in mx.list_kb_ids():
        mx.create_kb(DEMO_KB, name="Lanternfish", description="A fictional tide app, made by sea birds.")
    kb = mx.kb(DEMO_KB)
    if not kb.review.pages():
        with files(__package__).joinpath("demo.jsonl").open("rb") as history, progress_bars() as progress:
            kb.import_records(history, progress=progress)
        _write_a_page_that_goes_stale(kb)
        _write_as_the_user_and_two_agents(kb)
    return kb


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
