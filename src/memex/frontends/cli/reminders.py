"""Commands that show what agents are reminded of, and steer it."""

from itertools import groupby
from typing import Annotated

from typer import Option

from memex.api.support import one_line_preview
from memex.domain.journal import Conversation, Recall, Reminder, Weighed
from memex.frontends.cli import options
from memex.frontends.cli.command import Session
from memex.frontends.cli.terminal import paged, say, table
from memex.frontends.explaining import SPEAKING_SIGNALS
from memex.frontends.wording import count, day

MAX_FILES, MAX_REASONS, MAX_PREVIEW = 6, 3, 100

_Undo = Annotated[bool, Option("--undo", help="Take the mark off again.")]


def conversations(
    cli: Session,
    folder: options.Within = None,
    branch: Annotated[str | None, Option(help="Only those on this git branch.", metavar="NAME")] = None,
    file: Annotated[str | None, Option(help="Only those that changed this file.", metavar="PATH")] = None,
    limit: options.Limit = 10,
    offset: options.Offset = 0,
) -> None:
    """List recent conversations, with goal, outcome, files and open to-dos."""
    found = cli.kb.journal.conversations(folder=folder, branch=branch, file=file, limit=limit, offset=offset)
    cli.show(found, paged(_list_conversations, limit, offset), "conversations")


def recalls(
    cli: Session,
    conversation: Annotated[str | None, Option(help="Only this conversation's.", metavar="ID")] = None,
    given: Annotated[bool, Option("--given", help="Leave out the prompts that were given nothing.")] = False,
    limit: options.Limit = 20,
    offset: options.Offset = 0,
) -> None:
    """List what hooks gave to agents, and why."""
    found = cli.kb.journal.recalls(conversation=conversation, silent=not given, limit=limit, offset=offset)
    cli.show(found, paged(_list_recalls, limit, offset), "recalls")


def pin(cli: Session, uri: options.Uri, undo: _Undo = False) -> None:
    """Open every conversation of its project with a record."""
    record = cli.kb.pin(cli.address(uri), undo=undo)
    cli.show(record, lambda _: say(f"{'Unpinned' if undo else 'Pinned'} {record.uri}"))


def mute(cli: Session, uri: options.Uri, undo: _Undo = False) -> None:
    """Stop a record from being injected. Search still finds it."""
    record = cli.kb.mute(cli.address(uri), undo=undo)
    cli.show(record, lambda _: say(f"{'Unmuted' if undo else 'Muted'} {record.uri}"))


def show_hook_candidates(candidates: list[Weighed], folder: str) -> None:
    """Print each record that a hook considered, its chance of helping, and the parts of that score."""
    for rank, candidate in enumerate(candidates, 1):
        say(f"{rank}. {one_line_preview(candidate.preview, MAX_PREVIEW)}")
        verdict = "given" if candidate.given else "not given"
        chance = f"{candidate.chance:.0%} likely to help, and {candidate.needs:.0%} is needed"
        say(f"   {chance} · {verdict} · {candidate.uri}", dim=True)
        table((f"   {name}", f"{part:+.2f}", SPEAKING_SIGNALS[name]) for name, part in candidate.why.items())
        say()
    if not candidates:
        place = f"in {folder} or outside any project" if folder else "outside any project"
        say(f"Nothing {place} matches this prompt. For another project, give its --folder.")


def _list_conversations(found: list[Conversation]) -> None:
    for number, conversation in enumerate(found):
        if number:
            say()
        say(one_line_preview(conversation.goal or conversation.id, MAX_PREVIEW), bold=True)
        more = len(conversation.files) - MAX_FILES
        files = ", ".join(conversation.files[:MAX_FILES]) + (f" and {more} more" if more > 0 else "")
        for name, text in (
            ("Outcome", conversation.outcome),
            ("Files", files),
            *(("Open", todo) for todo in conversation.open),
        ):
            if text:
                say(f"  {name}: {text}")
        details = (
            day(conversation.at),
            count(conversation.exchanges, "exchange"),
            conversation.branch,
            conversation.commit,
        )
        say("  " + " · ".join(filter(None, (*details, conversation.folder))), dim=True)
        say(f"  {conversation.id} · {conversation.uri}", dim=True)


def _list_recalls(found: list[Recall]) -> None:
    for conversation, group in groupby(found, lambda recall: recall.conversation):
        say(f"Conversation {conversation}", dim=True)
        for recall in group:
            _show_recall(recall)


def _show_recall(recall: Recall) -> None:
    event = {"start": "(a conversation starts)", "error": "(a command failed)"}.get(recall.event)
    asked = one_line_preview(recall.prompt, MAX_PREVIEW) if recall.prompt else "(a prompt that is not stored)"
    cost = count(recall.tokens, "token") if recall.items else "nothing given"
    say(f"{recall.at.astimezone():%Y-%m-%d %H:%M}  {event or asked}  [{cost}]", bold=bool(recall.items))
    for item in recall.items:
        say(f"  - {one_line_preview(item.preview, MAX_PREVIEW) or '(since forgotten)'}")
        say(f"    {item.uri} · {_reasons(item)}", dim=True)


def _reasons(item: Reminder) -> str:
    """Return the strongest reasons for which a record was given."""
    strongest = sorted(
        (name for name, part in item.why.items() if part > 0), key=lambda name: -item.why[name]
    )
    reasons = "; ".join(SPEAKING_SIGNALS.get(name, name) for name in strongest[:MAX_REASONS])
    return f"{item.chance:.0%}: {reasons}" if "base" in item.why else reasons
