"""A thread that works off the queues of a long-running process."""

import logging
import threading
from collections.abc import Callable, Iterable

from memex.jobs.worker import Worker
from memex.models import cache

_IDLE_SECONDS = 1.0
_MODEL_IDLE_SECONDS = 600.0

log = logging.getLogger(__name__)


class Background:
    def __init__(self, workers: Callable[[], Iterable[Worker]]) -> None:
        self._workers = workers
        self._stopped = threading.Event()
        threading.Thread(target=self._run, name="memex-jobs", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        busy = False  # Waiting first keeps a server's start-up free of this work.
        while not self._stopped.wait(0 if busy else _IDLE_SECONDS):
            cache.free_idle(_MODEL_IDLE_SECONDS)
            try:
                busy = any([worker.run_one() for worker in self._workers()])  # noqa: C419 (each gets a turn)
            except Exception:
                log.debug("the queue could not be reached", exc_info=True)
                busy = False
