"""Commands for conversations: mining them, their diaries, and what a prompt would recall."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from memex.api.support import one_line_preview, project_folder
from memex.domain import limits
from memex.domain.journal import Diary, Distilled, Mined
from memex.domain.times import rfc3339
from memex.frontends.cli import options
from memex.frontends.cli.command import Session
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
from memex.frontends.wording import count, day

# Each thread that embeds holds about 35 MB, and mining should stay small on a machine of any size.
_MINING_THREADS = 2
MAX_UNPLACED_SHOWN = 5

_SessionId = Annotated[str, Argument(help="The conversation's id.", metavar="SESSION_ID")]
_Folder = Annotated[
    str | None,
    Option("--folder", "--namespace", help="By default, its project; / is global.", metavar="PATH"),
]


def mine(
    cli: Session,
    path: Annotated[
        Path | None, Argument(help="A file, directory or zip; - for standard input.", metavar="PATH")
    ] = None,
    everything: Annotated[bool, Option("--all", help="The histories that your editors keep.")] = False,
    folder: _Folder = None,
    encoding: options.Encoding = None,
    no_llm: Annotated[bool, Option("--no-llm", help="Use rules only, even if there is an LLM.")] = False,
    later: options.Async = False,
) -> None:
    """Add conversations, and what was decided in them.

    It reads editors' logs, ChatGPT and Claude.ai exports, SpecStory and Aider histories, JSON lists of
    messages, and `Speaker: text` lines.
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
    web: options.Web = None,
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
    title: options.Title = None,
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
    folder: options.Within = None,
    limit: options.Limit = 10,
    offset: options.Offset = 0,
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
    details = (rfc3339(diary.at), count(diary.exchange_count, "exchange"), diary.folder, diary.uri)
    say(" · ".join(filter(None, details)), dim=True)
    for part in filter(None, (diary.summary, diary.content)):
        say(f"\n{part}")
