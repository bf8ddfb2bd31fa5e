"""A thread that does a server's background work."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from memex.models import cache

_IDLE_SECONDS = 1.0
MAX_MODEL_IDLE_SECONDS = 600.0

log = logging.getLogger(__name__)


class Background:
    """Repeats some work until it is stopped, and pauses for a second whenever there was none to do."""

    def __init__(self, work: Callable[[], Iterable[Callable[[], bool]]]) -> None:
        """Start the thread. `work` lists the steps of one round; each returns whether it did something."""
        self._work = work
        self._stopped = threading.Event()
        threading.Thread(target=self._run, name="memex-jobs", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        busy = False  # Waiting first keeps a server's start-up free of this work.
        while not self._stopped.wait(0 if busy else _IDLE_SECONDS):
            cache.free_idle(MAX_MODEL_IDLE_SECONDS)
            busy = False
            with _logging_failure():
                for step in self._work():
                    with _logging_failure():
                        busy |= step()


@contextmanager
def _logging_failure() -> Iterator[None]:
    """Log a failure at debug level. The work is retried every second, so warnings would flood the log."""
    try:
        yield
    except Exception:
        log.debug("background work failed", exc_info=True)
