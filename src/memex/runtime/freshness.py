"""Bringing a knowledge base up to date, as far as the caller's `WaitPolicy` allows.

Before a read, `store_spool` stores the events that hooks have left and `sync_vaults` indexes the notes that
have changed. After a write, `run_write_jobs` makes its vectors and graph. What is left over is reported to
the caller, and stays queued.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from memex.domain import names
from memex.domain.deferred import Deferred
from memex.domain.errors import StorageError
from memex.domain.records import Progress, no_progress
from memex.domain.scope import Filters, Scope
from memex.domain.vaults import Remarks
from memex.hooks.shared_files import View
from memex.hooks.spool import Spool
from memex.jobs import embedding
from memex.runtime import backups, shared_index
from memex.runtime.context import AGENTS_JOBS, Context, Resources
from memex.search import request
from memex.search.request import make_scope
from memex.storage import database, verdicts
from memex.storage.files import vaults
from memex.storage.files.vaults import VaultRow
from memex.storage.operations import jobs, transfer
from memex.storage.schema import format_2
from memex.storage.search import vectors
from memex.storage.sqlite import paths
from memex.vault.sync import SyncResult

if TYPE_CHECKING:
    from memex.graph import extraction
    from memex.ingest import scoping
else:
    extraction = Deferred("graph.extraction")
    scoping = Deferred("ingest.scoping")

progress_display: ContextVar[Callable[[], AbstractContextManager[Progress]]] = ContextVar(
    "progress_display", default=lambda: nullcontext(no_progress)
)
"""Shows the progress of a call that takes no `progress` argument. The command line sets it."""

# About ten seconds of embedding. More is left to `memex jobs run`, or to a server.
MAX_PASSAGES_TO_WAIT_FOR = 256
MAX_WARNINGS_SHOWN = 3
_ALL_PASSAGES = 10**7
_WRITE_JOBS = (names.RULES_JOB_KIND, embedding.KIND, verdicts.JOB_KIND)


# Before a read: the hooks' spool


def hooks_folder(resources: Resources) -> Path:
    return paths.hooks_folder(resources.settings.db_folder, resources.kb_id)


def store_spool(resources: Resources, seconds: float) -> bool:
    """Store the events that hooks have spooled. Return True if some are left because `seconds` ran out.

    The graph's rules run too, so that a new decision ends the old one. Whatever needs a model stays queued.
    """
    deadline, folder = time.monotonic() + seconds, hooks_folder(resources)
    if resources.db.read_only or resources.db.scope or not Spool(folder).waiting():
        return False
    from memex.hooks.spool_import import CHANNEL, drain

    if not drain(resources.db, folder, deadline):
        return False
    with resources.db.read() as tx:
        queued = jobs.unfinished(tx, names.RULES_JOB_KIND, extraction.QUICK_PASSAGES)
    with suppress(StorageError):
        for job in queued:
            if (job.source, job.status) == (CHANNEL, "queued") and time.monotonic() < deadline:
                resources.worker.finish([job.id])
    return time.monotonic() >= deadline and bool(Spool(folder).waiting())


# Before a read: vaults


def sync_vaults(
    context: Context, paths: Sequence[str] = (), *, by_meaning: bool = False, seconds: float | None = None
) -> SyncResult:
    """Index what has changed in the vaults at `paths`, or in all.

    Keywords and links come first. For a call that searches `by_meaning`, vectors follow if they are few
    enough. `seconds` replaces the default time limit of a caller that has one.
    """
    waiting = context.waiting
    with progress_display.get()() as progress:
        synced = context.vault_sync.catch_up(paths, waiting.vault_seconds(seconds), progress)
        if synced.has_changed and waiting.interactive:
            backups.finish_erasing_if_quick(context)
        if synced.vaults and not synced.behind and (waiting.interactive or waiting.serving):
            _run_vault_jobs(context, synced, by_meaning, progress)
        if by_meaning and waiting.interactive:
            _finish_small_upgrade(context, progress)
            _judge_new_statements(context, progress)
    return synced


def sync_shared(context: Context, by_meaning: bool = False) -> dict[str, View]:
    """Store the new files that teams share, and return what each project has, by its folder."""
    views, waiting = shared_index.current_views(context), context.waiting
    if by_meaning and shared_index.ids_in(views) and (waiting.interactive or waiting.serving):
        with progress_display.get()() as progress:
            _run_vault_jobs(context, SyncResult(), by_meaning, progress)
    return views


def take_in_scope(context: Context) -> None:
    """Give a scope the records that were put in its folder before it was one."""
    keys, job_ids = scoping.take_in(context.db, context.db.scope or "")
    if job_ids:
        run_write_jobs(context, job_ids, keys, True, no_progress)


def check_filters(context: Context, filters: Filters) -> Scope:
    """Check filters. In a scope, their folders lie inside it."""
    checked, scope = make_scope(filters), context.db.scope
    if not scope:
        return checked
    return replace(checked, folders=tuple(names.folder_in(scope, folder) for folder in checked.folders))


def resolve_filters(context: Context, filters: Filters) -> Scope:
    """Check filters, and match the names in them to what is stored."""
    checked = check_filters(context, filters)
    if not (checked.conversations or checked.speakers or checked.files or checked.branches):
        return checked
    with context.db.read() as tx:
        return request.with_stored_names(
            tx, checked, context.cwd if context.permissions.local_paths else None
        )


def fresh_scope(context: Context, filters: Filters, by_meaning: bool = False) -> tuple[Scope, SyncResult]:
    """Check filters, and read the vaults and shared files that they cover.

    Return the scope, and how far the vaults got.
    """
    checked = resolve_filters(context, filters)
    if not checked.vaults:
        checked = replace(checked, checked_out=shared_index.ids_in(sync_shared(context, by_meaning)))
    synced = sync_vaults(context, checked.vaults, by_meaning=by_meaning)
    ids = tuple(vault.id for vault in synced.vaults)
    return replace(checked, vaults=ids if checked.vaults else (), open_vaults=ids), synced


def indexing_notice(resources: Resources, synced: SyncResult) -> str | None:
    """Return a line that names the vaults whose index is still behind their files, if any."""
    if not synced.behind:
        return None
    if resources.db.read_only:
        return f"{', '.join(synced.behind)} has changed since it was indexed; to catch up, run: memex status"
    with resources.db.read() as tx:
        notes = sum(vaults.count_notes(tx, vault.id) for vault in synced.vaults)
    return f"partial: still indexing {', '.join(synced.behind)} ({notes:,} notes so far); ask again shortly"


def count_unembedded_in(resources: Resources, rows: Sequence[VaultRow]) -> int:
    """Count the passages of these vaults that are waiting for a vector."""
    with resources.db.read() as tx:
        if resources.models.disabled or not jobs.unfinished(tx, embedding.KIND, 1):
            return 0
        return sum(vaults.count_unembedded(tx, vault.id, vectors.models(tx).current) for vault in rows)


def vault_remarks(context: Context, synced: SyncResult, by_meaning: bool) -> Remarks:
    """Say what an answer from these vaults lacks, and which files could not be read."""
    with context.db.read() as tx:
        failure = jobs.last_failure(tx, but=AGENTS_JOBS)
        bad_files = [problem for vault in synced.vaults for problem in vaults.problems(tx, vault.id)]
    problems = [*map(str, synced.failures), *synced.problems, *bad_files]
    if (more := len(problems) - MAX_WARNINGS_SHOWN) > 0:
        problems[MAX_WARNINGS_SHOWN:] = [f"`memex vault lint` names {more:,} more"]
    warning, info = "; ".join(problems) or None, indexing_notice(context, synced)
    if by_meaning and not info and (pending := count_unembedded_in(context, synced.vaults)):
        hint = "they are being embedded" if context.waiting.serving else "run: memex jobs run"
        info = (
            f"partial: only keywords find {pending:,} passages so far; {failure.error if failure else hint}"
        )
    if by_meaning and not info and context.models.disabled:
        return Remarks(
            info="semantic search is disabled, so only keywords and links were used", warning=warning
        )
    return Remarks(partial=bool(info), info=info, warning=warning)


def _run_vault_jobs(context: Context, synced: SyncResult, by_meaning: bool, progress: Progress) -> None:
    """Run the jobs that indexing has queued, if they are few enough for this caller to wait for."""
    interactive = context.waiting.interactive
    max_passages = MAX_PASSAGES_TO_WAIT_FOR if interactive else embedding.QUICK_PASSAGES
    if interactive and not all(vault.attached for vault in synced.vaults):
        max_passages = _ALL_PASSAGES  # There was no `vault add` to embed it.
    with context.db.read() as tx:
        model = vectors.models(tx).current
        max_to_extract = 8 * min(max_passages, MAX_PASSAGES_TO_WAIT_FOR)
        to_extract = jobs.small_backlog(tx, [names.RULES_JOB_KIND], max_to_extract)
        to_embed = jobs.small_backlog(tx, [embedding.KIND], max_passages) if by_meaning else []
    can_wait_for_model = interactive or context.models.is_local(model)
    if to_embed and can_wait_for_model and context.models.state(model) == "ready":
        context.run_jobs([*to_extract, *to_embed], None, progress)
    elif to_extract:
        context.run_jobs(to_extract, None, no_progress)


def _finish_small_upgrade(resources: Resources, progress: Progress) -> None:
    """Run the job that an upgrade left, if there are few records, since until then old guesses still mark."""
    with resources.db.read() as tx:
        job_ids = [job.id for job in jobs.unfinished(tx, format_2.JOB_KIND, 1) if job.status == "queued"]
        if not job_ids or transfer.max_value(tx, "passages", "key") > MAX_PASSAGES_TO_WAIT_FOR:
            return
    kinds = [format_2.JOB_KIND, *([verdicts.JOB_KIND] if resources.models.has_judge() else [])]
    with suppress(StorageError):
        with resources.db.try_write():  # A search never waits for a writer.
            pass
        resources.run_jobs(job_ids, None, progress, kinds)


def _judge_new_statements(resources: Resources, progress: Progress) -> None:
    """Judge the few statements that hooks have stored with no server running, if the models are here."""
    with resources.db.read() as tx:
        if not (job_ids := jobs.small_backlog(tx, [verdicts.JOB_KIND], embedding.QUICK_PASSAGES)):
            return
        job_ids += jobs.small_backlog(tx, [names.RULES_JOB_KIND, embedding.KIND], MAX_PASSAGES_TO_WAIT_FOR)
        model = vectors.models(tx).current
    if resources.models.has_judge() and _is_local_and_ready(resources, model):
        with suppress(StorageError):
            with resources.db.try_write():  # A search never waits for a writer.
                pass
            resources.run_jobs(job_ids, None, progress)


def _is_local_and_ready(resources: Resources, model: str) -> bool:
    return resources.models.is_local(model) and resources.models.state(model) == "ready"


# After a write: its jobs


class WriteOutcome(NamedTuple):
    """`pending` counts passages without a vector. `warning` says what was tried and failed."""

    pending: int
    warning: str | None = None


def run_write_jobs(
    context: Context, job_ids: Sequence[str], keys: Sequence[int], wait: bool, progress: Progress
) -> WriteOutcome:
    """Run the jobs of a write that made the passages with these `keys`, and a small backlog with them.

    A server runs only what is quick. Without `wait`, nothing runs.
    """
    if not wait:
        return _outcome(context, context.count_unembedded(keys))
    with context.db.read() as tx:
        model = vectors.models(tx).current
        backlog = jobs.small_backlog(tx, _WRITE_JOBS, embedding.QUICK_PASSAGES)
    kinds = _quick_kinds(context, model, keys) if context.waiting.serving else None
    return _run_and_report(context, [*job_ids, *backlog], keys, progress, kinds)


def run_import_jobs(resources: Resources, wait: bool, progress: Progress) -> WriteOutcome:
    """Run all jobs, failed ones too, so that repeating an interrupted import completes it."""
    if not wait:
        return _outcome(resources, resources.count_unembedded(None))
    with resources.db.write() as tx:
        jobs.make_due(tx, but=names.DISTIL_JOB_KIND)
        for job_id in jobs.failed_ids(tx, _WRITE_JOBS):
            jobs.requeue(tx, job_id)
    return _run_and_report(resources, None, None, progress, None)


def _quick_kinds(resources: Resources, model: str, keys: Sequence[int]) -> list[str]:
    """Return the kinds of job that can be done for these passages in about a second."""
    kinds = [names.RULES_JOB_KIND] if len(keys) <= extraction.QUICK_PASSAGES else []
    if _is_local_and_ready(resources, model) and resources.count_unembedded(keys) <= embedding.QUICK_PASSAGES:
        kinds.append(embedding.KIND)
    if len(keys) <= embedding.QUICK_PASSAGES and resources.models.has_judge():
        kinds.append(verdicts.JOB_KIND)
    return kinds


def _run_and_report(
    resources: Resources,
    job_ids: Sequence[str] | None,
    keys: Sequence[int] | None,
    progress: Progress,
    kinds: Sequence[str] | None,
) -> WriteOutcome:
    """Run jobs, and turn the last failure among them into a warning."""
    follow_ups = resources.run_jobs(job_ids, keys, progress, kinds)
    with resources.db.read() as tx:
        failure = jobs.last_failure(tx, job_ids and [*job_ids, *follow_ups], but=AGENTS_JOBS)
        failed = failure and jobs.get(tx, failure.job or "")
    pending = resources.count_unembedded(keys)
    if failure is None:
        return _outcome(resources, pending)
    if pending and not resources.models.disabled:
        consequence = "found by keyword only"
    elif failed and failed.kind == verdicts.JOB_KIND:
        consequence = "not compared with earlier statements"
    else:
        consequence = "its relations may be incomplete"
    return _outcome(resources, pending, f"stored, but {consequence} for now: {failure.error}")


def _outcome(resources: Resources, pending: int, warning: str | None = None) -> WriteOutcome:
    if resources.db.is_known_damaged():
        warning = f"stored, but {database.damaged_error(resources.db.file)}"
    return WriteOutcome(pending, warning)
