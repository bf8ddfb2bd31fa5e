"""`kb.jobs`: the work that a knowledge base still has to do."""

import builtins
from collections.abc import Sequence
from typing import get_args

from memex.api.context import Context
from memex.domain import agent_llm, limits
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.records import Job, JobStatus, Progress, no_progress
from memex.domain.vocabulary import choose
from memex.domain.wikis import QUEUE_KIND
from memex.ingest import code_history
from memex.storage import jobs
from memex.storage.database import Transaction
from memex.storage.jobs import JobRow

_STATUSES: tuple[str, ...] = get_args(JobStatus)


class Jobs:
    """The queue of a knowledge base. A job that fails is returned with its `error`, and raises nothing.

    Any method may raise `NotFoundError` for an unknown job, `InvalidInputError` for a bad argument, and
    `StorageError` if the database fails. `progress` is called with a stage, the amount done and the total.
    """

    def __init__(self, context: Context) -> None:
        self._context = context

    def list(self, *, status: str | None = None, limit: int = 50, offset: int = 0) -> builtins.list[Job]:
        """Return jobs, newest first, paged by `limit` and `offset`.

        `status` keeps those that are queued, running, completed or failed.
        """
        statuses = (choose("status", status, _STATUSES),) if status else _STATUSES
        with self._context.db.read() as tx:
            rows = jobs.newest(
                tx, statuses, limits.check_count("the limit", limit), limits.check_offset(offset)
            )
        return [row.describe(self._context.kb_id) for row in rows]

    def get(self, job_id: str) -> Job:
        """Return the job `job_id` as it is now."""
        with self._context.db.read() as tx:
            return _require_job(tx, job_id).describe(self._context.kb_id)

    def wait(self, job_id: str) -> Job:
        """Run the job `job_id` and the jobs that it queues, or wait for whoever has them. Return the last."""
        self._run_agent_jobs([self.get(job_id).id])
        return self.get([job_id, *self._context.run_jobs([job_id], (), no_progress)][-1])

    def retry(self, job_id: str | None = None, *, progress: Progress = no_progress) -> builtins.list[Job]:
        """Give the job `job_id`, or every failed job, fresh attempts. Run them now, and return them.

        Also takes `progress`. Raises `InvalidInputError` if that job is running or completed.
        """
        with self._context.db.write() as tx:
            if job_id and (status := _require_job(tx, job_id).status) in ("running", "completed"):
                raise InvalidInputError(f"job {job_id} is {status}, so there is nothing to retry")
            kinds = [*self._context.worker.kinds, *self._context.distiller.kinds]
            if self._context.wiki:
                kinds.append(QUEUE_KIND)
            job_ids = [job_id] if job_id else jobs.failed_ids(tx, kinds)
            for retried_id in job_ids:
                jobs.requeue(tx, retried_id)
        self._run_agent_jobs(job_ids)
        self._context.run_jobs(job_ids, None, progress)
        with self._context.db.read() as tx:
            return [
                row.describe(self._context.kb_id)
                for retried_id in job_ids
                if (row := jobs.get(tx, retried_id))
            ]

    def run(self, *, progress: Progress = no_progress) -> None:
        """Run every queued job now, ignoring any backoff and reporting to `progress`.

        `kb.status()` shows what is left.
        """
        with self._context.db.write() as tx:
            jobs.make_due(tx, but=agent_llm.JOB_KIND)  # These wait for their conversations to finish.
        self._run_agent_jobs([None])
        self._context.run_jobs(None, None, progress)
        if self._context.waiting.interactive:
            code_history.check_here(self._context.db)

    def _run_agent_jobs(self, job_ids: Sequence[str | None]) -> None:
        """Run those of these jobs that belong to the user's agent or to the wiki. An id of None means all."""
        self._context.distiller.finish(None if None in job_ids else list(filter(None, job_ids)))
        if wiki := self._context.wiki:
            for job_id in job_ids:
                wiki.finish(job_id)


def _require_job(tx: Transaction, job_id: str) -> JobRow:
    if job := jobs.get(tx, limits.check_text("the job id", job_id, limits.LABEL_BYTES)):
        return job
    raise NotFoundError(f"there is no job {job_id[:80]!r}; list them with: memex jobs")
