"""What a server does between calls: jobs, answering hooks, backups and upkeep."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from memex.api.instance import Runtime, start_backup_if_due
from memex.domain.errors import MemexError
from memex.jobs.background import Background

if TYPE_CHECKING:
    from memex.api.attending import HookServer
    from memex.api.context import Context

Steps = list[Callable[[], bool]]

SECONDS_BETWEEN_BACKUP_CHECKS = 30

log = logging.getLogger(__name__)


class BackgroundWork:
    """The threads of a server. They import the engine, so that the server's start does not wait for it."""

    def __init__(self, runtime: Runtime, run_upkeep: Callable[["Context"], object]) -> None:
        """`run_upkeep` is called often with each open knowledge base, and does a round when one is due."""
        self._runtime, self._run_upkeep = runtime, run_upkeep
        self._serves_all_kbs = runtime.channel == "http"
        self._hook_server: HookServer | None = None
        self._lock, self._stopped = threading.Lock(), False
        self._next_backup_check = 0.0
        self._threads = [Background(self._main_steps), Background(self._distilling_steps)]
        if self._serves_all_kbs and runtime.settings.upkeep_hours:
            self._threads.append(Background(self._upkeep_steps))  # So that a long round holds up no job.

    def stop(self) -> None:
        for thread in self._threads:
            thread.stop()
        with self._lock:
            self._stopped = True
            if self._hook_server:
                self._hook_server.stop()

    def _main_steps(self) -> Steps:
        """Open the knowledge bases that this server works for, and list what to do for them."""
        runtime, steps = self._runtime, []
        if runtime.settings.vaults or runtime.library.find(runtime.settings.kb):
            runtime.context(runtime.settings.kb)
            steps += self._hook_steps()
        if self._serves_all_kbs:
            for kb_id in runtime.library.ids():
                with suppress(MemexError):
                    runtime.context(kb_id)
        contexts = runtime.open_contexts()
        steps += [context.wiki.start_in_background for context in contexts if context.wiki]
        steps += self._backup_steps(contexts)
        return steps + [context.worker.run_one for context in contexts]

    def _backup_steps(self, contexts: list["Context"]) -> Steps:
        if not contexts or time.monotonic() < self._next_backup_check:
            return []
        self._next_backup_check = time.monotonic() + SECONDS_BETWEEN_BACKUP_CHECKS
        return [partial(start_backup_if_due, context) for context in contexts]

    def _hook_steps(self) -> Steps:
        from memex.api.attending import HookServer

        with self._lock:
            if self._stopped:
                return []
            if not self._hook_server:
                self._hook_server = HookServer(partial(self._runtime.context, self._runtime.settings.kb))
            return [self._hook_server.step]

    def _distilling_steps(self) -> Steps:
        return [context.distiller.run_one for context in self._runtime.open_contexts()]

    def _upkeep_steps(self) -> Steps:
        return [partial(self._try_upkeep, context) for context in self._runtime.open_contexts()]

    def _try_upkeep(self, context: "Context") -> bool:
        try:
            self._run_upkeep(context)
        except MemexError as error:
            log.warning("the upkeep of %s failed: %s", context.kb_id, error)
        return False
