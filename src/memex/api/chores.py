"""What a long-running process does between its callers: jobs, hooks' recall and spool, and upkeep."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from memex.domain.errors import MemexError
from memex.jobs.background import Background

if TYPE_CHECKING:
    from memex.api.attending import Attendant
    from memex.api.context import Context
    from memex.api.memex import Memex

Steps = list[Callable[[], bool]]

SECONDS_BETWEEN_BACKUP_CHECKS = 30

log = logging.getLogger(__name__)


class Chores:
    """The engine is first imported by these threads, so that a server's start does not wait for it."""

    def __init__(self, mx: "Memex", for_every_kb: bool) -> None:
        self._mx, self._for_every_kb = mx, for_every_kb
        self._attendant: Attendant | None = None
        self._lock, self._stopped = threading.Lock(), False
        self._next_backup_check = 0.0
        self._threads = [Background(self._work), Background(self._distil)]
        if for_every_kb and mx._settings.upkeep_hours:  # Apart, so that a long round holds up no job.
            self._threads.append(Background(self._upkeep))

    def stop(self) -> None:
        for thread in self._threads:
            thread.stop()
        with self._lock:
            self._stopped = True
            if self._attendant:
                self._attendant.stop()

    def _work(self) -> Steps:
        mx, steps = self._mx, []
        if mx._settings.vaults or mx._library.find(mx._settings.kb):
            mx._context(mx._settings.kb)
            steps += self._attending()
        for kb_id in mx._library.ids() if self._for_every_kb else ():
            with suppress(MemexError):
                mx._context(kb_id)
        current = mx._current()
        steps += [context.wiki.start_in_background for context in current if context.wiki]
        steps += self._backing_up(current)
        return steps + [context.worker.run_one for context in current]

    def _backing_up(self, contexts: list["Context"]) -> Steps:
        if not contexts or time.monotonic() < self._next_backup_check:
            return []
        from memex.api import backups

        self._next_backup_check = time.monotonic() + SECONDS_BETWEEN_BACKUP_CHECKS
        return [partial(backups.start_if_due, context) for context in contexts]

    def _attending(self) -> Steps:
        from memex.api.attending import Attendant

        with self._lock:
            if self._stopped:
                return []
            self._attendant = self._attendant or Attendant(partial(self._mx._context, self._mx._settings.kb))
            return [self._attendant.attend]

    def _distil(self) -> Steps:
        return [context.distiller.run_one for context in self._mx._current()]

    def _upkeep(self) -> Steps:
        return [partial(_keep_up, context) for context in self._mx._current()]


def _keep_up(context: "Context") -> bool:
    from memex.api.upkeep import run_if_due

    try:
        run_if_due(context)
    except MemexError as error:
        log.warning("the upkeep of %s failed: %s", context.kb_id, error)
    return False
