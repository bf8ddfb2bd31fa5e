"""A thread that works off the queues of a long-running process."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from memex.models import cache

_IDLE_SECONDS = 1.0
_MODEL_IDLE_SECONDS = 600.0

log = logging.getLogger(__name__)


class Background:
    def __init__(self, work: Callable[[], Iterable[Callable[[], bool]]]) -> None:
        """`work` lists the steps to take in turn. Each says whether it did something."""
        self._work = work
        self._stopped = threading.Event()
        threading.Thread(target=self._run, name="memex-jobs", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        busy = False  # Waiting first keeps a server's start-up free of this work.
        while not self._stopped.wait(0 if busy else _IDLE_SECONDS):
            cache.free_idle(_MODEL_IDLE_SECONDS)
            busy = False
            with _logged():
                for step in self._work():
                    with _logged():
                        busy |= step()


@contextmanager
def _logged() -> Iterator[None]:
    """It is tried again every second, so a failure is not worth a warning each time."""
    try:
        yield
    except Exception:
        log.debug("background work failed", exc_info=True)
