"""Commands that set up wikis and run their jobs, here or through the shared daemon."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from difflib import unified_diff
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import click

from memex.api.support import decode, one_line_preview
from memex.domain import limits
from memex.domain.errors import InvalidInputError, MemexError
from memex.domain.times import local_time
from memex.domain.vaults import PageChange, WikiInfo, WikiJob
from memex.frontends.cli.common import Session
from memex.frontends.cli.operations import start_worker
from memex.frontends.cli.parser import Argument, Option
from memex.frontends.cli.terminal import (
    agrees,
    ask_for_key,
    progress_bars,
    safe,
    say,
    say_diff,
    table,
    text_argument,
    warn,
)
from memex.frontends.wording import count, job_state, usage_told

if TYPE_CHECKING:
    from memex.api.wiki import Wiki, Wikis
    from memex.frontends.cli.daemon_client import Daemon, DaemonWiki

Id = Annotated[str, Argument(help="The wiki's id.", metavar="ID")]

_NEEDS_AN_AGENT = "Give it an agent: memex wiki config {} --model PROVIDER/MODEL, or --runner claude"


def open_wiki(cli: Session, wiki_id: str) -> "Wiki | DaemonWiki":
    """Return a wiki: the shared daemon's if a socket is set, or else a local one."""
    if cli.settings.socket:
        from memex.frontends.cli.daemon_client import DaemonWiki

        return DaemonWiki(_daemon(cli), wiki_id)
    return cli.memex.wikis.get(wiki_id)


def create(
    cli: Session,
    wiki_id: Annotated[str, Argument(help="Up to 64 letters, digits, '.', '_' or '-'.", metavar="ID")],
    name: Annotated[str | None, Option(help="A name to show.", metavar="TEXT")] = None,
) -> None:
    """Make a wiki. It is also a knowledge base of that id."""

    def as_prose(info: WikiInfo) -> None:
        kept = f", with the {count(info.pages, 'page')} that were there" if info.pages else ""
        say(f"Created {info.id} in {info.path}{kept}")
        say(_NEEDS_AN_AGENT.format(info.id), dim=True)

    cli.show(_wikis(cli).create(wiki_id, name=name).info(), as_prose)


def list_wikis(cli: Session) -> None:
    """List the wikis."""

    def as_prose(found: list[WikiInfo]) -> None:
        rows = [
            (wiki.id, wiki.name, wiki.pages, wiki.sources, len(wiki.pending), _runner_name(wiki))
            for wiki in found
        ]
        if rows:
            table(rows, ("id", "name", "pages", "sources", "pending", "runner"))
        else:
            say("None yet; make one with: memex wiki create ID")

    cli.show(_wikis(cli).list(), as_prose, "wikis")


def config(
    cli: Session,
    wiki_id: Id,
    runner: Annotated[str | None, Option(help="builtin, or claude for Claude Code.", metavar="NAME")] = None,
    model: Annotated[
        str | None,
        Option(help="provider/model for builtin; a name such as sonnet for claude.", metavar="NAME"),
    ] = None,
    allowed_tools: Annotated[
        str | None,
        Option(
            help="For claude: any of NotebookEdit, WebFetch and WebSearch, joined by commas.", metavar="TOOLS"
        ),
    ] = None,
    edit: Annotated[bool, Option("--edit", help="Edit the agent's instructions in your editor.")] = False,
) -> None:
    """Show or change how a wiki is set up. An empty value clears the model or the tools."""
    wiki = open_wiki(cli, wiki_id)
    info, tools = wiki.info(), None if allowed_tools is None else allowed_tools.replace(",", " ").split()
    if edit or (runner, model, tools) != (None, None, None):
        instructions = _edit_text(info.instructions) if edit else None
        info = wiki.configure(runner=runner, model=model, allowed_tools=tools, instructions=instructions)
    cli.show(info, say_wiki)


def login(cli: Session, wiki_id: Id) -> None:
    """Store the runner's key for this wiki alone, from a prompt or standard input.

    For Claude Code that is an API key, or the token that `claude setup-token` prints.
    """
    wiki = open_wiki(cli, wiki_id)
    wiki.login(ask_for_key())
    cli.show({"wiki": wiki.id, "stored": True}, lambda _: say(f"{wiki.id} now has its own credentials"))


def chown(
    cli: Session, wiki_id: Id, uid: Annotated[int, Argument(help="The new owner.", metavar="UID", min=0)]
) -> None:
    """Give a wiki to another user of the shared daemon. Its credentials are erased."""
    _wikis(cli).chown(wiki_id, uid)
    cli.show({"wiki": wiki_id, "owner": uid}, lambda _: say(f"{wiki_id} now belongs to uid {uid}"))


def destroy(
    cli: Session,
    wiki_id: Id,
    keep_data: Annotated[
        bool, Option("--keep-data", help="Leave its pages and sources on the disk.")
    ] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Erase a wiki for good, with its knowledge base and credentials."""
    info = open_wiki(cli, wiki_id).info()
    held = f"its {count(info.pages, 'page')} and {count(info.sources, 'source')}"
    if not (yes or agrees(f"Erase the wiki {info.id}, {'but keep' if keep_data else 'with'} {held}?")):
        raise InvalidInputError("nothing was destroyed; answer y, or pass --yes")
    _wikis(cli).destroy(info.id, keep_data=keep_data)
    kept = f"; its files stay in {info.path}" if keep_data else ""
    cli.show(
        {"destroyed": info.id} | ({"kept": info.path} if keep_data else {}),
        lambda _: say(f"Destroyed {info.id}{kept}"),
    )


def say_wiki(info: WikiInfo) -> None:
    table(
        [
            ("Wiki", info.id if info.name == info.id else f"{info.id} ({info.name})"),
            ("Folder", info.path),
            () if info.owner is None else ("Owner", f"uid {info.owner}"),
            ("Runner", _runner_name(info)),
            ("Allowed tools", ", ".join(info.allowed_tools)) if info.allowed_tools else (),
            ("Holds", f"{count(info.pages, 'page')} from {count(info.sources, 'source')}"),
            *(("" if number else "Pending", path) for number, path in enumerate(info.pending)),
            *(("Contradiction", f"{flagged.path}: {flagged.text}") for flagged in info.contradictions),
        ]
    )
    if not info.runner:
        warn(_NEEDS_AN_AGENT.format(info.id))


def _wikis(cli: Session) -> "Wikis | Daemon":
    return _daemon(cli) if cli.settings.socket else cli.memex.wikis


def _daemon(cli: Session) -> "Daemon":
    from memex.frontends.cli.daemon_client import Daemon

    return cli.resources.enter_context(closing(Daemon(cli.settings.socket)))


def _runner_name(info: WikiInfo) -> str:
    return f"{info.runner} ({info.model})" if info.model else info.runner or "none"


def _edit_text(text: str) -> str | None:
    """Let the user edit the text, and return it, or None if it is unchanged.

    A copy is edited, since the file itself may be the daemon's.
    """
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("notepad" if os.name == "nt" else "vi")
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "instructions.md")).write_text(text, "utf-8")
        if code := subprocess.run([*_editor_command(editor), file]).returncode:
            raise InvalidInputError(f"the editor exited with status {code}, so nothing was changed")
        edited = decode(file.read_bytes(), "the instructions")
    return None if edited == text else edited


def _editor_command(editor: str) -> list[str]:
    """Split an editor setting into the full path of its program and its arguments.

    On Windows a backslash is part of a path, and `code` stands for `code.cmd`.
    """
    name, *arguments = shlex.split(editor.replace("\\", "/") if os.name == "nt" else editor) or [editor]
    if not (program := shutil.which(name)):
        raise InvalidInputError(f"there is no editor {name!r}; name yours in the variable EDITOR")
    return [program, *arguments]


_Number = Annotated[int, Argument(help="The job's number.", metavar="JOB", min=1)]
_Review = Annotated[bool, Option("--review", help="Hold the changes until you apply them.")]
_Async = Annotated[bool, Option("--async", help="Return at once; the job runs in the background.")]

MAX_JOBS_SHOWN = 20
_FOLLOW_SECONDS = 0.3


def ingest(
    cli: Session,
    wiki_id: Id,
    files: Annotated[
        list[Path] | None, Argument(help="Files or folders; without any, what is pending.", metavar="FILES")
    ] = None,
    review: _Review = False,
    later: _Async = False,
) -> None:
    """Store sources, and have the agent work them into the pages."""
    from memex.api.support import local_files

    wiki = open_wiki(cli, wiki_id)
    uploaded = [wiki.upload(name, data) for name, data in local_files(files or ())]
    _wait_and_show(cli, wiki, wiki.ingest(uploaded=uploaded, review=review, wait=False), later)


def query(
    cli: Session,
    wiki_id: Id,
    question: Annotated[str, Argument(help="The question, or - for standard input.", metavar="QUESTION")],
    save: Annotated[bool, Option("--save", help="File the answer as a page.")] = False,
    review: _Review = False,
    later: _Async = False,
) -> None:
    """Answer from the wiki alone, citing its pages and naming its gaps."""
    wiki, asked = open_wiki(cli, wiki_id), text_argument(question, limits.QUERY_BYTES)
    _wait_and_show(cli, wiki, wiki.query(asked, save=save, review=review, wait=False), later)


def lint(cli: Session, wiki_id: Id, review: _Review = False, later: _Async = False) -> None:
    """Repair links and report other faults. With a runner it also looks for contradictions."""
    wiki = open_wiki(cli, wiki_id)
    _wait_and_show(cli, wiki, wiki.lint(review=review, wait=False), later)


def status(
    cli: Session,
    wiki_id: Id,
    number: Annotated[int | None, Argument(help="A job's number.", metavar="JOB", min=1)] = None,
) -> None:
    """Show a wiki with its latest jobs, or one job."""
    wiki = open_wiki(cli, wiki_id)
    if number:
        cli.show(wiki.job(number), _say_job)
        return
    info, jobs = wiki.info(), wiki.jobs(limit=MAX_JOBS_SHOWN)

    def as_prose(_: object) -> None:
        say_wiki(info)
        if jobs:
            say()
            rows = [
                (job.number, job.kind, job_state(job), local_time(job.created_at), _job_summary(job))
                for job in jobs
            ]
            table(rows, ("job", "kind", "status", "created", "about"))
        if not (cli.settings.socket or all(job.is_finished for job in jobs)):
            say(f"To wait for these, or resume them after a crash: memex jobs run --kb {info.id}", dim=True)

    cli.show({"wiki": info, "jobs": jobs}, as_prose)


def logs(
    cli: Session, wiki_id: Id, tail: Annotated[int, Option(help="Entries to show.", metavar="N", min=1)] = 20
) -> None:
    """Show the end of the wiki's log of changes."""
    entries = open_wiki(cli, wiki_id).logs(tail=tail)
    cli.show(entries, lambda _: say("\n\n".join(entries) or "Nothing has changed yet."), "entries")


def diff(cli: Session, wiki_id: Id, number: _Number) -> None:
    """Show what a job changed, or would change."""
    cli.show(open_wiki(cli, wiki_id).diff(number), _say_changes, "changes")


def apply(cli: Session, wiki_id: Id, number: _Number) -> None:
    """Apply a job's changes that were held for review, or reverted."""
    wiki = open_wiki(cli, wiki_id)
    cli.show(wiki.apply(number), lambda job: say(f"Applied job {number} to {count(len(job.pages), 'page')}"))
    _start_worker_if_needed(cli, wiki)


def revert(cli: Session, wiki_id: Id, number: _Number) -> None:
    """Undo a job's changes, set aside those held for review, or cancel a queued job. Later edits stay."""
    job = open_wiki(cli, wiki_id).revert(number)
    cli.show(job, lambda _: say(f"{'Reverted' if job.status == 'reverted' else 'Cancelled'} job {number}"))


def _wait_and_show(cli: Session, wiki: "Wiki | DaemonWiki", job: WikiJob, later: bool) -> None:
    """Wait for a job, unless `later`, and show it. Raise an error if it failed."""
    if not (later or job.is_finished):
        with _following(wiki, job.number), progress_bars() as progress:
            job = wiki.wait(job.number, progress=progress)
    _start_worker_if_needed(cli, wiki)
    if job.status == "failed":
        message = f"job {job.number} failed: {job.error}"
        if job.usage:
            message += f" ({usage_told(job.usage)})"
        if job.sources:
            message += f"; the sources are stored, and to try again run: memex wiki ingest {job.wiki}"
        raise MemexError(message)
    cli.show(job, _say_job)


@contextmanager
def _following(wiki: "Wiki | DaemonWiki", number: int) -> Iterator[None]:
    """On a terminal, print a line whenever a job has gone further, whichever process is running it."""
    done = threading.Event()

    def follow() -> None:
        click.secho(f"Working on job {number}…", err=True, dim=True)
        shown = None
        while not done.wait(_FOLLOW_SECONDS):
            with suppress(MemexError):
                if (job := wiki.job(number)).usage and job.usage != shown and not job.is_finished:
                    shown = job.usage
                    click.secho(safe(f"  {usage_told(shown)}: {shown.step}"), err=True, dim=True)

    follower = threading.Thread(target=follow if sys.stderr.isatty() else None, daemon=True)
    follower.start()
    try:
        yield
    finally:
        done.set()
        follower.join()


def _start_worker_if_needed(cli: Session, wiki: "Wiki | DaemonWiki") -> None:
    """Start a background worker if jobs are still queued and there is no daemon to run them."""
    if not cli.settings.socket and any(job.status == "queued" for job in wiki.jobs(limit=MAX_JOBS_SHOWN)):
        start_worker(cli, wiki.id)


def _job_summary(job: WikiJob) -> str:
    return one_line_preview(job.error or job.question or ", ".join(job.sources), 100)


def _say_job(job: WikiJob) -> None:
    named = f"{job.wiki} {job.number}"
    if job.answer:
        say(job.answer + "\n")
    table(
        (
            finding.kind.replace("_", " ") + (" (repaired)" if finding.repaired else ""),
            finding.path,
            finding.detail,
        )
        for finding in job.findings
    )
    if job.error:
        warn(f"Job {job.number} failed: {job.error}")
    elif not job.is_finished:
        say(f"Job {job.number} is {job_state(job)}; see: memex wiki status {named}")
    elif job.status == "reverted":
        say(f"Job {job.number} was reverted; see: memex wiki diff {named}")
    elif job.pages:
        verb = "would change" if job.status == "review" else "changed"
        say(f"Job {job.number} {verb} {count(len(job.pages), 'page')}; see: memex wiki diff {named}")
        table(("", path) for path in job.pages)
        if job.status == "review":
            say(f"To accept it, run: memex wiki apply {named}")
    elif job.kind != "query":
        say(f"Job {job.number} changed no page", dim=True)
    if job.usage:  # Apart from the answer, which may be piped to a file.
        click.secho(f"The agent made {usage_told(job.usage)}", err=True, dim=True)


def _say_changes(changes: list[PageChange]) -> None:
    for change in changes:
        if change.sources:
            say(f"From {', '.join(change.sources)}", dim=True)
        old, new = (change.before or "").splitlines(), change.after.splitlines()
        old_name = "/dev/null" if change.before is None else f"a/{change.path}"
        say_diff(unified_diff(old, new, old_name, f"b/{change.path}", lineterm=""))
    if not changes:
        say("It changed no page.")
