"""Commands that report on a knowledge base, and that list and run its background jobs."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, get_args

from memex.api.support import why_not_capturing
from memex.domain import limits
from memex.domain.errors import MemexError
from memex.domain.processes import start_detached
from memex.domain.records import Job, JobStatus, compact_json, to_wire
from memex.domain.reports import LoggedQuery, Stats, Status
from memex.domain.times import local_time
from memex.domain.version import VERSION
from memex.frontends.cli import common
from memex.frontends.cli.common import Session
from memex.frontends.cli.parser import Argument, Option
from memex.frontends.cli.terminal import note, paged, progress_bars, say, table
from memex.frontends.wording import agent_usage, count, job_counts, job_state, sync_rows

MAX_PROBLEMS = 5


def status(cli: Session) -> None:
    """Show what is stored, what is pending and what failed."""
    state, why = cli.kb.status(), why_not_capturing(Path.cwd())
    cli.show(replace(state, not_capturing=why[0] if why else None), _say_status)


def stats(
    cli: Session,
    queries: Annotated[bool, Option("--queries", help="Show the recent searches instead.")] = False,
) -> None:
    """Show counts and sizes."""
    if queries:
        logged = cli.kb.recent_queries()
        cli.show(logged, lambda _: _list_queries(logged) if logged else say("No searches yet."), "queries")
    else:
        cli.show(cli.kb.stats(), _say_stats)


def version(cli: Session) -> None:
    """Show the version."""
    cli.show({"version": VERSION}, lambda _: say(f"memex {VERSION}"))


def _format_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in counts.items()) or "none"


def _say_status(state: Status) -> None:
    failure, waiting = state.last_failure, state.conflicts + state.doubtful_names
    held = [count(state.sources, "source"), count(state.passages, "passage"), count(state.facts, "fact")]
    table(
        [
            ("Knowledge base", state.kb_id),
            ("Holds", f"{', '.join(held)} in {count(len(state.namespaces), 'folder')}"),
            ("Graph", f"{count(state.entities, 'entity', 'entities')}, {count(state.relations, 'relation')}"),
            ("To review", f"{waiting} (see: memex entities review)") if waiting else (),
            ("To approve", f"{count(state.unapproved, 'shared file')} (see: memex approve)")
            if state.unapproved
            else (),
            *(("Shared files", problem) for problem in state.shared_problems[:MAX_PROBLEMS]),
            ("Model", f"{state.model} ({state.model_state})"),
            ("Pending vectors", f"{state.pending_vectors:,}"),
            ("LLM", agent_usage(state.agent_llm)) if state.agent_llm else (),
            ("Jobs", _format_counts(job_counts(state))),
            ("Spooled", f"{count(state.spooled, 'event')} from hooks, not stored yet")
            if state.spooled
            else (),
            ("Capture", f"none here: {state.not_capturing}") if state.not_capturing else (),
            *(sync_rows(state.sync) if state.sync else ()),
            ("Last failure", f"{local_time(failure.at)} {failure.error}") if failure else (),
        ]
    )
    note(state.hint)


def _say_stats(figures: Stats) -> None:
    table(
        [
            ("Knowledge base", figures.kb_id),
            ("Sources", _format_counts(figures.sources_by_kind)),
            ("Trust", _format_counts(figures.sources_by_trust)),
            ("Revisions", f"{figures.total_revisions:,}"),
            ("Passages", f"{figures.total_passages:,}"),
            ("Facts", f"{figures.total_facts:,}"),
            ("Entities", f"{figures.total_entities:,}"),
            ("Relations", f"{figures.total_relations:,}"),
            ("Communities", f"{figures.total_communities:,}"),
            ("Forgotten", f"{figures.total_forgotten:,}"),
            ("Archived", f"{figures.total_archived:,}"),
            ("Size", limits.size_text(figures.db_size_bytes)),
            ("Last write", local_time(figures.last_ingestion) if figures.last_ingestion else "never"),
            ("Last decay", local_time(figures.last_decay_run) if figures.last_decay_run else "never"),
        ]
    )


def _list_queries(queries: list[LoggedQuery]) -> None:
    table(
        (
            (local_time(entry.at), entry.channel, entry.hits, entry.milliseconds, entry.query)
            for entry in queries
        ),
        header=("when", "channel", "hits", "ms", "query"),
    )


def jobs(
    cli: Session,
    status: Annotated[
        str | None, Option("--status", metavar="STATUS", **common.choices(get_args(JobStatus)))
    ] = None,
    limit: common.Limit = 50,
    offset: common.Offset = 0,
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
    cli.show(finish_jobs(cli), _say_finished)


def _say_finished(after: Status) -> None:
    if after.agent_llm and after.agent_llm.waiting:
        waiting = count(after.agent_llm.waiting, "conversation")
        say(f"Nothing is pending but {waiting} to distil later; to do it now, run: memex distil")
    else:
        say("Nothing is pending.")


def finish_jobs(cli: Session) -> Status:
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
    start_detached("-m", "memex", "jobs", "run", "--kb", kb_id, db=cli.settings.db_place)


def _list_jobs(found: list[Job]) -> None:
    table(
        (
            (
                job.id,
                job.kind,
                job_state(job),
                f"{job.attempts}/{job.max_attempts}",
                local_time(job.created_at),
                job.error or "",
            )
            for job in found
        ),
        header=("id", "kind", "status", "attempts", "created", "error"),
    )
