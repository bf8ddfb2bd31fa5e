"""Commands that run a wiki's jobs, and show, apply and revert them."""

import sys
from difflib import unified_diff
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from memex.api.support import one_line_preview
from memex.domain import limits
from memex.domain.errors import MemexError
from memex.domain.times import rfc3339
from memex.domain.wikis import PageChange, WikiJob
from memex.frontends.cli.command import Session
from memex.frontends.cli.diffs import say_diff
from memex.frontends.cli.jobs import start_worker
from memex.frontends.cli.terminal import progress_bars, say, table, text_argument, warn
from memex.frontends.cli.wiki import Id, open_wiki, say_wiki
from memex.frontends.wording import count

if TYPE_CHECKING:
    from memex.api.wiki import Wiki
    from memex.frontends.cli.daemon import DaemonWiki

_Number = Annotated[int, Argument(help="The job's number.", metavar="JOB", min=1)]
_Review = Annotated[bool, Option("--review", help="Hold the changes until you apply them.")]
_Async = Annotated[bool, Option("--async", help="Return at once; the job runs in the background.")]

MAX_JOBS_SHOWN = 20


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
                (job.number, job.kind, job.status, rfc3339(job.created_at), _job_summary(job)) for job in jobs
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
        if sys.stderr.isatty():
            typer.secho(f"Working on job {job.number}…", err=True, dim=True)
        with progress_bars() as progress:
            job = wiki.wait(job.number, progress=progress)
    _start_worker_if_needed(cli, wiki)
    if job.status == "failed":
        message = f"job {job.number} failed: {job.error}"
        if job.sources:
            message += f"; the sources are stored, and to try again run: memex wiki ingest {job.wiki}"
        raise MemexError(message)
    cli.show(job, _say_job)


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
        say(f"Job {job.number} is {job.status}; see: memex wiki status {named}")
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


def _say_changes(changes: list[PageChange]) -> None:
    for change in changes:
        if change.sources:
            say(f"From {', '.join(change.sources)}", dim=True)
        old, new = (change.before or "").splitlines(), change.after.splitlines()
        old_name = "/dev/null" if change.before is None else f"a/{change.path}"
        say_diff(unified_diff(old, new, old_name, f"b/{change.path}", lineterm=""))
    if not changes:
        say("It changed no page.")
