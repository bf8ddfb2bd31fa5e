"""Commands for conversations: mining them, their diaries, and what hooks remind agents of."""

import sys
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Annotated

from click import BadParameter

from memex.api.support import one_line_preview, project_folder
from memex.domain import limits
from memex.domain.records import Conversation, Diary, Distilled, Mined, Recall, Reminder, Weighed
from memex.domain.times import local_time, to_local
from memex.frontends.cli import common
from memex.frontends.cli.common import Session
from memex.frontends.cli.parser import Argument, Option
from memex.frontends.cli.terminal import (
    STANDARD_STREAM,
    note,
    paged,
    progress_bars,
    say,
    table,
    text_argument,
    warn,
)
from memex.frontends.wording import SPEAKING_SIGNALS, count, day

# Each thread that embeds holds about 35 MB, and mining should stay small on a machine of any size.
_MINING_THREADS = 2
MAX_UNPLACED_SHOWN = 5

_SessionId = Annotated[str, Argument(help="The conversation's id.", metavar="SESSION_ID")]
_Folder = Annotated[
    str | None,
    Option("--folder", "--namespace", help="By default, its project; / is global.", metavar="PATH"),
]


@common.offering_a_model
def mine(
    cli: Session,
    path: Annotated[
        Path | None, Argument(help="A file, directory or zip; - for standard input.", metavar="PATH")
    ] = None,
    everything: Annotated[bool, Option("--all", help="The histories that your editors keep.")] = False,
    folder: _Folder = None,
    encoding: common.Encoding = None,
    no_llm: Annotated[bool, Option("--no-llm", help="Use rules only, even if there is an LLM.")] = False,
    later: common.Async = False,
) -> None:
    """Add conversations, and what was decided in them.

    It reads editors' logs, exports of ChatGPT, Claude.ai, Slack, Zoom and WhatsApp, SpecStory and Aider
    histories, JSON lists of messages, `## User` headings, and `Speaker: text` lines.
    """
    if everything == (path is not None):
        raise BadParameter("give either a PATH or --all")
    cli.settings = replace(cli.settings, threads=cli.settings.threads or _MINING_THREADS)
    with progress_bars() as progress:
        mined = cli.kb.journal.mine(
            sys.stdin.buffer if path == STANDARD_STREAM else path,
            folder=folder,
            encoding=encoding,
            llm=not no_llm,
            wait=not later,
            progress=progress,
        )
    cli.show(mined, _say_mined)


def distil(
    cli: Session, limit: Annotated[int, Option(help="Most conversations, a call each.", metavar="N")] = 5
) -> None:
    """Have your own agent distil the latest conversations that it has not read.

    Choose the agent first, with `memex kb llm claude-code`, `codex` or `gemini-cli`.
    """
    with progress_bars() as progress:
        distilled = cli.kb.journal.distil(limit=limit, progress=progress)
    cli.show(distilled, _say_distilled)


def _say_distilled(distilled: Distilled) -> None:
    kept = ", ".join(count(number, category) for category, number in distilled.memories.items())
    if distilled.conversations:
        say(f"Distilled {count(distilled.conversations, 'conversation')}: {kept or 'nothing new'}")
    else:
        say("No conversation is left to distil.")
    if distilled.warning:
        warn(distilled.warning)


def context(
    cli: Session,
    query: Annotated[str, Argument(help="A prompt, or - for standard input.", metavar="QUERY")],
    folder: _Folder = None,
    max_items: Annotated[int, Option(help="Most memories.", metavar="N")] = 5,
    web: common.Web = None,
) -> None:
    """Print what a prompt in this project would be reminded of."""
    query = text_argument(query, limits.QUERY_BYTES)
    block = cli.kb.journal.context(
        query, folder=folder or project_folder(Path.cwd()), max_items=max_items, web=web
    )
    cli.show({"context": block}, lambda _: say(block) if block else warn("Nothing bears on that."))


def write_diary(
    cli: Session,
    session_id: _SessionId,
    title: common.Title = None,
    summary: Annotated[str | None, Option(help="A few lines.", metavar="TEXT")] = None,
    content: Annotated[str | None, Option(help="The text, or - for standard input.", metavar="TEXT")] = None,
    exchange_count: Annotated[int, Option(help="How many prompts it had.", metavar="N")] = 0,
    folder: _Folder = None,
) -> None:
    """Write or revise a conversation's diary."""
    diary = cli.kb.journal.write_diary(
        session_id,
        title=title,
        summary=summary,
        content=content and text_argument(content, limits.MEMORY_BYTES),
        exchange_count=exchange_count,
        folder=folder or project_folder(Path.cwd()),
    )
    cli.show(diary, lambda _: say(f"Wrote {diary.uri}"))


def list_diaries(
    cli: Session,
    folder: common.Within = None,
    limit: common.Limit = 10,
    offset: common.Offset = 0,
) -> None:
    """List diaries, newest first."""
    cli.show(
        cli.kb.journal.diaries(folder=folder, limit=limit, offset=offset),
        paged(_list_diaries, limit, offset),
        "diaries",
    )


def show_diary(cli: Session, session_id: _SessionId) -> None:
    """Show one diary."""
    cli.show(cli.kb.journal.diary(session_id), _say_diary)


def _say_mined(mined: Mined) -> None:
    for reason in mined.skipped:
        warn(f"Skipped: {reason}")
    memories = "".join(f", {count(number, category)}" for category, number in mined.memories.items())
    known = f" ({mined.unchanged:,} already stored)" if mined.unchanged else ""
    say(f"{count(mined.transcripts, 'transcript')}: {count(mined.turns, 'new turn')}{known}{memories}")
    for directory, folder in list(mined.unplaced.items())[:MAX_UNPLACED_SHOWN]:
        note(f"{directory} no longer exists; if it was a project's, run there: memex folder move {folder}")
    if (more := len(mined.unplaced) - MAX_UNPLACED_SHOWN) > 0:
        note(f"{count(more, 'more directory is', 'more directories are')} gone; see: memex ls --tree")
    note(mined.warning)


def _list_diaries(diaries: list[Diary]) -> None:
    table(
        (
            (
                diary.session_id,
                day(diary.at),
                diary.exchange_count,
                one_line_preview(diary.title or diary.summary or diary.content, 70),
            )
            for diary in diaries
        ),
        header=("session", "date", "exchanges", "title"),
    )


def _say_diary(diary: Diary) -> None:
    say(diary.title or diary.session_id, bold=True)
    details = (local_time(diary.at), count(diary.exchange_count, "exchange"), diary.folder, diary.uri)
    say(" · ".join(filter(None, details)), dim=True)
    for part in filter(None, (diary.summary, diary.content)):
        say(f"\n{part}")


MAX_FILES, MAX_REASONS, MAX_PREVIEW = 6, 3, 100

_Undo = Annotated[bool, Option("--undo", help="Take the mark off again.")]


def conversations(
    cli: Session,
    folder: common.Within = None,
    branch: Annotated[str | None, Option(help="Only those on this git branch.", metavar="NAME")] = None,
    file: Annotated[str | None, Option(help="Only those that changed this file.", metavar="PATH")] = None,
    limit: common.Limit = 10,
    offset: common.Offset = 0,
) -> None:
    """List recent conversations, with goal, outcome, files and open to-dos."""
    found = cli.kb.journal.conversations(folder=folder, branch=branch, file=file, limit=limit, offset=offset)
    if_empty = "No conversations. Hooks keep new ones, and `memex mine --all` brings in earlier ones."
    cli.show(found, paged(_list_conversations, limit, offset, if_empty), "conversations")


def recalls(
    cli: Session,
    conversation: Annotated[str | None, Option(help="Only this conversation's.", metavar="ID")] = None,
    given: Annotated[bool, Option("--given", help="Leave out the prompts that were given nothing.")] = False,
    limit: common.Limit = 20,
    offset: common.Offset = 0,
) -> None:
    """List what hooks gave to agents, and why."""
    found = cli.kb.journal.recalls(conversation=conversation, silent=not given, limit=limit, offset=offset)
    if_empty = "No recalls. If you expected some, `memex doctor` checks that the hooks answer."
    cli.show(found, paged(_list_recalls, limit, offset, if_empty), "recalls")


def pin(cli: Session, uri: common.Uri, undo: _Undo = False) -> None:
    """Open every conversation of its project with a record."""
    record = cli.kb.pin(cli.address(uri), undo=undo)
    cli.show(record, lambda _: say(f"{'Unpinned' if undo else 'Pinned'} {record.uri}"))


def mute(cli: Session, uri: common.Uri, undo: _Undo = False) -> None:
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
    say(f"{to_local(recall.at):%Y-%m-%d %H:%M}  {event or asked}  [{cost}]", bold=bool(recall.items))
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
