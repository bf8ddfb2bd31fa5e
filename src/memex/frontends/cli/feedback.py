"""The command that records and finds corrections."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from memex.domain import limits
from memex.frontends.cli import options
from memex.frontends.cli.command import Session
from memex.frontends.cli.folders import current_project, named_folder, where
from memex.frontends.cli.terminal import paged, progress_bars, say, table, text_argument

if TYPE_CHECKING:
    from memex.domain.graph import Feedback

_Topic = Annotated[str | None, Option(help="What it concerns.", metavar="TEXT")]


def feedback(
    cli: Session,
    text: Annotated[
        str | None, Argument(help="What was wrong or right, or - for standard input.", metavar="TEXT")
    ] = None,
    correction: Annotated[str | None, Option(help="What is true instead.", metavar="TEXT")] = None,
    topic: _Topic = None,
    query: Annotated[str | None, Option("--search", help="Find feedback instead.", metavar="QUERY")] = None,
    folder: options.ProjectFolder = "",
    everywhere: options.Global = False,
) -> None:
    """Record a correction, which then ranks above what it corrects. Alone, it counts feedback by topic."""
    if query:
        cli.show(
            cli.kb.feedback.search(query, topic=topic), paged(_list_feedback, limits.RESULTS, 0), "feedback"
        )
    elif text is None and not correction:
        cli.show(
            cli.kb.feedback.topics(),
            lambda topics: table(topics.items()) if topics else say("No feedback yet."),
            "topics",
        )
    else:
        with progress_bars() as progress:
            content = text_argument(text or "", limits.MEMORY_BYTES)
            recorded = cli.kb.feedback.record(
                content,
                topic=topic,
                correction=correction,
                folder=named_folder(folder, everywhere) or current_project(),
                progress=progress,
            )
        cli.show(
            recorded, lambda _: say(f"Recorded {recorded.uri}{where(cli.kb.describe(recorded.uri).folder)}")
        )


def _list_feedback(found: list["Feedback"]) -> None:
    table(
        ((entry.uri, entry.topic, entry.content, entry.correction or "") for entry in found),
        ("address", "topic", "feedback", "correction"),
    )
