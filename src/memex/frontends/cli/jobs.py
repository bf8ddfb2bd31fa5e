"""Commands for the queue of background work."""

import os
import subprocess
import sys
from typing import Annotated, get_args

from typer import Argument, Option

from memex.domain.errors import MemexError
from memex.domain.records import Job, JobStatus
from memex.domain.reports import Status
from memex.domain.times import rfc3339
from memex.domain.wire import compact_json, to_wire
from memex.frontends.cli import options
from memex.frontends.cli.command import Session
from memex.frontends.cli.terminal import paged, progress_bars, say, table
from memex.frontends.wording import count


def jobs(
    cli: Session,
    status: Annotated[
        str | None, Option("--status", metavar="STATUS", **options.choices(get_args(JobStatus)))
    ] = None,
    limit: options.Limit = 50,
    offset: options.Offset = 0,
) -> None:
    """List, run and retry background work."""
    found = cli.kb.jobs.list(status=status, limit=limit, offset=offset)
    cli.show(found, paged(_list_jobs, limit, offset), "jobs")


def show_job(
    cli: Session, job_id: Annotated[str, Argument(help="As memex jobs lists it.", metavar="ID")]
) -> None:
    """Show one job."""
    cli.show(
        cli.kb.jobs.get(job_id),
        lambda job: table(
            (name, compact_json(value) if isinstance(value, dict) else value)
            for name, value in to_wire(job).items()
        ),
    )


def retry_jobs(
    cli: Session,
    job_id: Annotated[str | None, Argument(help="By default, every failed job.", metavar="ID")] = None,
) -> None:
    """Run a failed job again."""
    with progress_bars() as progress:
        retried = cli.kb.jobs.retry(job_id, progress=progress)
    cli.show(retried, lambda _: _list_jobs(retried) if retried else say("No job has failed."), "jobs")
    for job in retried:
        if job.error:
            raise MemexError(job.error)


def run_jobs(cli: Session) -> None:
    """Do the pending work now."""
    cli.show(finish(cli), _say_finished)


def _say_finished(after: Status) -> None:
    if after.agent_llm and after.agent_llm.waiting:
        waiting = count(after.agent_llm.waiting, "conversation")
        say(f"Nothing is pending but {waiting} to distil later; to do it now, run: memex distil")
    else:
        say("Nothing is pending.")


def finish(cli: Session) -> Status:
    """Run the queued jobs and return the status. If work is left, raise an error with the cause."""
    from memex.api.support import AGENTS_JOBS

    with progress_bars() as progress:
        cli.kb.jobs.run(progress=progress)
    after = cli.kb.status()
    if after.spooled:
        raise MemexError(f"{count(after.spooled, 'event')} from hooks still spooled; run this again")
    failure = after.last_failure
    if failure and (failure.job.startswith("hook") or cli.kb.jobs.get(failure.job).kind in AGENTS_JOBS):
        failure = None  # Neither a hook's failure nor an agent's holds up other work.
    if after.pending_vectors:
        cause = failure.error if failure else after.hint
        raise MemexError(f"{count(after.pending_vectors, 'passage')} still pending: {cause}")
    if after.jobs.get("queued") and failure:
        raise MemexError(failure.error)
    return after


def start_worker(cli: Session, kb_id: str) -> None:
    """Start a detached process that runs jobs until the queue is empty.

    If it is killed, any later worker takes up where it stopped.
    """
    subprocess.Popen(
        # -P keeps a folder named memex in the working directory from being imported.
        [sys.executable, "-P", "-m", "memex", "jobs", "run", "--kb", kb_id],
        env=os.environ | {"MEMEX_DB": cli.settings.db_place},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "DETACHED_PROCESS", 0),
    )


def _list_jobs(found: list[Job]) -> None:
    table(
        (
            (
                job.id,
                job.kind,
                job.status,
                f"{job.attempts}/{job.max_attempts}",
                rfc3339(job.created_at),
                job.error or "",
            )
            for job in found
        ),
        header=("id", "kind", "status", "attempts", "created", "error"),
    )
