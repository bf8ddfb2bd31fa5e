"""The durable job queue. A worker claims a job under a lease, and only the holder can end it."""

import json
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from memex.domain import times
from memex.domain.names import new_id
from memex.domain.records import Job, JobStatus
from memex.domain.reports import Failure
from memex.storage.database import Condition, Transaction

MAX_ATTEMPTS = 3
_MAX_COMPLETED = 1000
# The jobs that this one follows have all ended.
_IS_UNBLOCKED = (
    "(follows IS NULL OR NOT EXISTS (SELECT 1 FROM jobs first WHERE first.status IN ('queued', 'running')"
    " AND first.id >= jobs.follows AND first.id < jobs.id AND first.follows IS NULL))"
)


@dataclass(kw_only=True)
class JobRow:
    id: str
    kind: str
    source: str
    payload: str
    created_at: int
    status: JobStatus = "queued"
    attempts: int = 0
    max_attempts: int = MAX_ATTEMPTS
    due_at: int = 0
    worker: str | None = None
    started_at: int | None = None
    completed_at: int | None = None
    failed_at: int | None = None
    error: str | None = None
    result: str | None = None
    follows: str | None = None
    scope: str | None = None

    @property
    def is_stuck(self) -> bool:
        """True for a running job whose worker has died or lost its lease. Any other worker may take it."""
        return self.status == "running" and (self.due_at <= times.now() or _has_died(self.worker or ""))

    def describe(self, kb_id: str) -> Job:
        result = json.loads(self.result) if self.result else None
        return Job(
            id=self.id,
            kb_id=kb_id,
            kind=self.kind,
            status=self.status,
            source=self.source,
            attempts=self.attempts,
            max_attempts=self.max_attempts,
            created_at=times.to_datetime(self.created_at),
            error=self.error,
            started_at=times.to_datetime(self.started_at),
            completed_at=times.to_datetime(self.completed_at),
            episode_id=(result or json.loads(self.payload).get("earlier", {})).get("episode_id"),
            result=result,
            stuck=self.is_stuck,
        )


def _has_died(worker: str) -> bool:
    """Return True for a worker known to be gone, whose job need not wait for its lease to end."""
    import platform  # It is slow to load, and hooks queue jobs.

    host, _, pid = worker.rpartition(" ")
    if os.name != "posix" or host != platform.node():  # On Windows, signal 0 is not a harmless probe.
        return False
    try:
        os.kill(int(pid), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def enqueue(
    tx: Transaction, kind: str, source: str, payload: dict[str, Any], after: Sequence[str] = ()
) -> str:
    """Queue a job. `after` are jobs of this transaction that must have ended before it starts."""
    job = JobRow(id=new_id(), kind=kind, source=source, payload=json.dumps(payload), created_at=times.now())
    job.follows = min(after, default=None)
    tx.insert("jobs", [vars(job)])
    return job.id


def get(tx: Transaction, job_id: str) -> JobRow | None:
    return next(iter(_select(tx, "id = :id", id=job_id)), None)


def newest(tx: Transaction, statuses: Sequence[str], limit: int, offset: int) -> list[JobRow]:
    tail = "status IN :statuses ORDER BY id DESC LIMIT :limit OFFSET :offset"
    return _select(tx, tail, statuses=statuses, limit=limit, offset=offset)


def unfinished(tx: Transaction, kind: str, limit: int) -> list[JobRow]:
    tail = "status IN ('queued', 'running', 'failed') AND kind = :kind LIMIT :limit"
    return _select(tx, tail, kind=kind, limit=limit)


def waiting_ids(tx: Transaction) -> list[str]:
    return tx.column("SELECT id FROM jobs WHERE status IN ('queued', 'running')")


def with_ids(tx: Transaction, ids: Sequence[str]) -> list[JobRow]:
    return _select(tx, "id IN :ids ORDER BY id", ids=ids)


def small_backlog(tx: Transaction, kinds: Sequence[str], passages: int) -> list[str]:
    """Return the queued jobs of each kind whose whole backlog is at most so many passages.

    A write can run these along with its own without a noticeable delay.
    """
    backlog = []
    for kind in kinds:
        waiting = unfinished(tx, kind, passages + 1)
        if sum(len(json.loads(job.payload)["keys"]) for job in waiting) <= passages:
            backlog += [job.id for job in waiting if job.status == "queued"]
    return backlog


def chosen(among: Sequence[str] | None, kinds: Collection[str]) -> Condition:
    """Match jobs of these kinds, and only those with the ids `among` unless it is None."""
    return Condition(
        "kind IN :kinds" + ("" if among is None else " AND id IN :ids"), {"kinds": kinds, "ids": among}
    )


def next_claimable(tx: Transaction, where: Condition, in_order: bool = False) -> JobRow | None:
    """Return a stuck job, or else the oldest job that is due.

    With `in_order`, return none while an earlier job is still running or not yet due.
    """
    now, lock = times.now(), "" if in_order else tx.skip_locked
    for job in _select(tx, f"status = 'running' AND {where.sql} ORDER BY id{lock}", **where.parameters):
        if job.is_stuck:
            return job
        if in_order:
            return None
    waiting = "status = 'queued'" if in_order else f"status = 'queued' AND due_at <= :now AND {_IS_UNBLOCKED}"
    oldest = _select(tx, f"{waiting} AND {where.sql} ORDER BY id LIMIT 1{lock}", now=now, **where.parameters)
    return next((job for job in oldest if job.due_at <= now), None)


def claim(tx: Transaction, job: JobRow, worker: str, lease: int) -> None:
    """Give a job to a worker for `lease` microseconds, and count the attempt."""
    now = times.now()
    job.attempts, job.worker = job.attempts + 1, worker
    tx.update(
        "jobs",
        job.id,
        status="running",
        attempts=job.attempts,
        worker=worker,
        started_at=now,
        due_at=now + lease,
    )


def change_if_held(tx: Transaction, job: JobRow, **values: Any) -> None:
    """Update a running job, unless another worker has taken it over."""
    tx.run(
        f"UPDATE jobs SET {', '.join(f'{name} = :{name}' for name in values)}"
        " WHERE id = :job AND status = 'running' AND worker = :holder AND attempts = :attempt",
        job=job.id,
        holder=job.worker,
        attempt=job.attempts,
        **values,
    )


def drop_old_completed(tx: Transaction) -> None:
    tx.run(
        "DELETE FROM jobs WHERE status = 'completed' AND id <"
        " (SELECT id FROM jobs WHERE status = 'completed' ORDER BY id DESC LIMIT 1 OFFSET :kept)",
        kept=_MAX_COMPLETED,
    )


def requeue(tx: Transaction, job_id: str, due_at: int = 0) -> None:
    tx.update("jobs", job_id, status="queued", attempts=0, due_at=due_at, completed_at=None)


def fail(tx: Transaction, job_id: str, error: str) -> None:
    """Mark as failed a job that cannot even begin."""
    now = times.now()
    tx.update("jobs", job_id, status="failed", error=error, failed_at=now, completed_at=now)


def failed_ids(tx: Transaction, kinds: Collection[str]) -> list[str]:
    return tx.column(
        "SELECT id FROM jobs WHERE status = 'failed' AND kind IN :kinds ORDER BY id", kinds=kinds
    )


def make_due(tx: Transaction, but: str = "") -> None:
    """Make all queued jobs due now, except those of the kind `but`. It is for when a person asks to retry."""
    waiting = "SELECT id FROM jobs WHERE status = 'queued' AND due_at > 0 AND kind <> :but"
    tx.run(f"UPDATE jobs SET due_at = 0 WHERE id IN ({waiting})", but=but)


def postpone(tx: Transaction, kind: str, until: int) -> None:
    """Hold back every queued job of a kind until this time."""
    sql = "UPDATE jobs SET due_at = :until WHERE status = 'queued' AND kind = :kind AND due_at < :until"
    tx.run(sql, kind=kind, until=until)


def drop_unfinished(tx: Transaction, kind: str) -> None:
    tx.run("DELETE FROM jobs WHERE kind = :kind AND status <> 'completed'", kind=kind)


def any_running(tx: Transaction, where: Condition) -> bool:
    return bool(
        tx.value(f"SELECT 1 FROM jobs WHERE status = 'running' AND {where.sql} LIMIT 1", **where.parameters)
    )


def any_waiting(tx: Transaction, where: Condition) -> bool:
    sql = f"SELECT 1 FROM jobs WHERE status IN ('queued', 'running') AND {where.sql} LIMIT 1"
    return bool(tx.value(sql, **where.parameters))


def count_by_status(tx: Transaction) -> dict[str, int]:
    return tx.tally("SELECT status AS name, count(*) AS total FROM jobs GROUP BY status")


def count_stuck(tx: Transaction) -> int:
    return sum(job.is_stuck for job in _select(tx, "status = 'running'"))


def last_failure(
    tx: Transaction, among: Sequence[str] | None = None, but: Sequence[str] = ()
) -> Failure | None:
    """Return the latest error of a job that has not succeeded since, ignoring the kinds in `but`."""
    where = "status IN ('queued', 'running', 'failed')" if among is None else "id IN :ids"
    tail = f"{where} AND NOT (kind IN :but) AND error IS NOT NULL ORDER BY failed_at DESC NULLS LAST LIMIT 1"
    for job in _select(tx, tail, ids=among, but=but):
        return Failure(at=times.to_datetime(job.failed_at or 0), job=job.id, error=job.error or "")
    return None


def _select(tx: Transaction, tail: str, **parameters: Any) -> list[JobRow]:
    return [JobRow(**row) for row in tx.rows(f"SELECT * FROM jobs WHERE {tail}", **parameters)]
