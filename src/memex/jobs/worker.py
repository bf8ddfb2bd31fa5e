"""The worker that runs queued jobs. Any process may have one, and none has to."""

import json
import logging
import os
import platform
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from memex.domain import times
from memex.domain.errors import (
    BusyError,
    InvalidInputError,
    MemexError,
    MissingKeyError,
    ModelUnavailableError,
    ProviderError,
    RateLimitError,
    one_line,
)
from memex.domain.records import Progress, no_progress
from memex.storage.database import Condition, Database
from memex.storage.operations import jobs
from memex.storage.operations.jobs import JobRow
from memex.text.secrets import redact

Handler = Callable[[dict[str, Any], Progress], dict[str, Any]]
"""Takes a job's payload and returns its result. It must be safe to run twice."""

LEASE = 30 * times.SECOND
BACKOFF = 5 * times.SECOND
MODEL_RETRY = 60 * times.SECOND
_POLL_SECONDS = 0.05

log = logging.getLogger(__name__)


class Worker:
    """Claims jobs under a lease, runs each with the handler of its kind, and records the outcome."""

    def __init__(
        self,
        db: Database,
        handlers: Mapping[str, Handler],
        first: Callable[[], None] = lambda: None,
        in_order: bool = False,
    ) -> None:
        """Make a worker for the kinds of job in `handlers`.

        `first` is called before each `run_one`, for work that a server puts before any job. With `in_order`,
        the jobs run one at a time, however many processes have such a worker.
        """
        self._db, self._handlers, self._first, self._in_order = db, handlers, first, in_order
        self._held: dict[str, JobRow] = {}
        # When this process may next try each kind of job for which it had no key.
        self._keyless_until: dict[str, int] = {}
        self._claiming, self._exiting = threading.Lock(), False

    @property
    def kinds(self) -> list[str]:
        return list(self._handlers)

    def run_one(self) -> bool:
        """Run the next job that is due. Return False if there is none, or if its model is unavailable."""
        self._first()
        kinds = [kind for kind in self._handlers if self._keyless_until.get(kind, 0) <= times.now()]
        job = self._claim(jobs.chosen(None, kinds))
        return job is not None and self._run(job, no_progress)

    def finish(
        self,
        among: Sequence[str] | None = None,
        kinds: Sequence[str] | None = None,
        progress: Progress = no_progress,
        after_each: Callable[[], None] = lambda: None,
    ) -> None:
        """Run the jobs with the ids `among`, or all, and wait for those that another worker has.

        `kinds` limits which are run. A job that is backing off after a failure is not waited for.
        """
        possible = {kind for kind in self._handlers if kinds is None or kind in kinds}
        while True:
            condition = jobs.chosen(among, possible)
            if job := self._claim(condition):
                if not self._run(job, progress):
                    possible.remove(job.kind)
            else:
                with self._db.read() as tx:
                    if not jobs.any_running(tx, condition):
                        return
                time.sleep(_POLL_SECONDS)
            after_each()

    def _run(self, job: JobRow, progress: Progress) -> bool:
        """Run a claimed job. Return False if its model is unavailable, as for others of its kind."""
        try:
            with self._renewing_lease(job):
                result = self._handlers[job.kind](json.loads(job.payload), progress)
        except ModelUnavailableError as error:
            # The job never began, so it keeps its attempts and waits for as long as the model is away.
            self._put_back(job, MODEL_RETRY, error=_error_message(error), failed_at=times.now())
            return False
        except MissingKeyError as error:
            # An editor hides the user's keys from its servers, so the job stays due for another process.
            self._keyless_until[job.kind] = times.now() + MODEL_RETRY
            self._put_back(job, 0, error=_error_message(error), failed_at=times.now())
            return False
        except RateLimitError as error:
            delay = max(BACKOFF, int(error.retry_after * times.SECOND)) if error.retry_after else MODEL_RETRY
            self._put_back(job, delay, error=_error_message(error), failed_at=times.now())
            with self._db.write() as tx:
                jobs.postpone(tx, job.kind, times.now() + delay)
            return False
        except BusyError:  # No fault of the job's. If this fails too, the end of its lease frees it.
            self._put_back(job, BACKOFF)
        except Exception as error:
            log.debug("job %s failed", job.id, exc_info=True)
            self._fail(job, error)
        except BaseException:
            self._put_back(job, 0)
            raise
        else:
            with self._db.write() as tx:
                ending = {"completed_at": times.now(), "error": None, "result": json.dumps(result)}
                jobs.change_if_held(tx, job, status="completed", **ending)
                jobs.drop_old_completed(tx)
        finally:
            self._held.pop(job.id, None)
        return True

    def hand_back(self) -> None:
        """Return the running jobs to the queue and claim no more, for a process that is about to exit."""
        with self._claiming:  # A claim under way is waited for, and none follows.
            self._exiting = True
        for job in list(self._held.values()):
            self._put_back(job, 0)

    def _claim(self, condition: Condition) -> JobRow | None:
        with self._db.read() as tx:  # An idle worker takes no lock.
            if jobs.next_claimable(tx, condition, self._in_order) is None:
                return None
        with self._claiming:
            job = None if self._exiting else self._take_next(condition)
            if job:
                self._held[job.id] = job
        return job

    def _take_next(self, condition: Condition) -> JobRow | None:
        """Claim the next job. One whose attempts were all used by workers that died is marked failed."""
        with self._db.write() if self._in_order else self._db.claim() as tx:
            while job := jobs.next_claimable(tx, condition, self._in_order):
                if job.attempts < job.max_attempts:
                    jobs.claim(tx, job, f"{platform.node()} {os.getpid()}", LEASE)
                    return job
                ending = {"completed_at": times.now(), "failed_at": times.now()}
                jobs.change_if_held(
                    tx, job, status="failed", error="its worker died on every attempt", **ending
                )
        return None

    def _put_back(self, job: JobRow, delay: int, **values: Any) -> None:
        """Queue a job again after `delay`, without counting this attempt."""
        with self._db.write() as tx:
            due = times.now() + delay
            jobs.change_if_held(tx, job, status="queued", attempts=job.attempts - 1, due_at=due, **values)

    def _fail(self, job: JobRow, error: Exception) -> None:
        """Record a failure. The job is retried with a backoff, if it has attempts left and could succeed."""
        now = times.now()
        permanent = isinstance(error, InvalidInputError)
        delay = BACKOFF * 4 ** (job.attempts - 1)
        if isinstance(error, ProviderError):
            permanent, delay = error.permanent, max(delay, int((error.retry_after or 0) * times.SECOND))
        if permanent or job.attempts >= job.max_attempts:
            outcome = {"status": "failed", "completed_at": now}
        else:
            outcome = {"status": "queued", "due_at": now + delay}
        with self._db.write() as tx:
            jobs.change_if_held(tx, job, error=_error_message(error), failed_at=now, **outcome)

    @contextmanager
    def _renewing_lease(self, job: JobRow) -> Iterator[None]:
        """Keep the lease alive for as long as the job runs."""
        done = threading.Event()

        def renew() -> None:
            while not done.wait(LEASE / times.SECOND / 3):
                with suppress(MemexError), self._db.claim() as tx:
                    jobs.change_if_held(tx, job, due_at=times.now() + LEASE)

        threading.Thread(target=renew, name="memex-lease", daemon=True).start()
        try:
            yield
        finally:
            done.set()


def _error_message(error: Exception) -> str:
    return redact(
        str(error) if isinstance(error, MemexError) else f"{type(error).__name__}: {one_line(error)}"
    )
