"""Running a wiki's jobs. They have a worker of their own, since one may take many minutes."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from memex.domain.errors import BusyError, MemexError
from memex.domain.names import Actor
from memex.domain.records import Progress, no_progress
from memex.domain.vaults import WIKI_JOB_KIND
from memex.jobs.worker import Worker
from memex.storage import properties
from memex.storage.files import vaults, wikis
from memex.storage.operations import jobs
from memex.vault import sync
from memex.wiki import directory
from memex.wiki.directory import WikiContext

RunJobs = Callable[[Progress], object]

_POLL_SECONDS = 0.1

log = logging.getLogger(__name__)


def open_queue(site: WikiContext, token: str, actor: Actor, run_jobs: RunJobs | None) -> "WikiQueue | None":
    """Open a wiki's queue, and finish any change to its files that a crash interrupted.

    Return None if the files, which are marked with `token`, are not on this machine. Its jobs are then left
    to the machine that has them.
    """
    folder = site.folder
    if not site.db.read_only:
        folder.take_from_trash(token)
    if folder.marker().token != token:
        return None
    queue = WikiQueue(site, actor, run_jobs)
    if not site.db.read_only:
        queue.attach()
        if directory.is_unfinished(folder):
            with suppress(BusyError), folder.locked("files", seconds=0):
                directory.recover(queue.site)
    return queue


class WikiQueue:
    """Runs the jobs of one wiki, one at a time and in order."""

    def __init__(self, site: WikiContext, actor: Actor, run_jobs: RunJobs | None) -> None:
        """`run_jobs` runs the knowledge base's other jobs. It is None in a server, whose worker does that."""
        self.site = site
        self.worker = Worker(site.db, {WIKI_JOB_KIND: self._run_job}, in_order=True)
        self._db, self._actor, self._run_jobs = site.db, actor, run_jobs
        self._in_background = threading.Lock()

    def attach(self) -> None:
        """Attach the wiki's pages as a vault. If they were restored or moved, point the vault at them."""
        path = str(self.site.folder.pages)
        with self._db.read() as tx:
            if (vault := sync.local_vault(tx, path)) and vault.attached:
                return
        with self._db.write() as tx:
            vault_id = properties.get_all(tx).get("wiki_vault")
            vault = sync.local_vault(tx, path) or next(
                (row for row in vaults.get_all(tx) if row.id == vault_id), None
            )
            vault = vault or vaults.add(tx, path)
            vaults.set_path(tx, vault.id, path)
            sync.attach(tx, vault, self._actor)
            properties.put(tx, wiki_vault=vault.id)

    def finish(self, job_id: str | None = None) -> None:
        """Run jobs in their order, or wait for whoever has them, until this one or all have ended."""
        while self._has_waiting_job(job_id):
            if not self.worker.run_one():
                time.sleep(_POLL_SECONDS)

    def start_in_background(self) -> bool:
        """Start a thread for the waiting jobs, so that a server's wikis do not wait for each other.

        Return False, as a background step that has no more to do.
        """
        if self._has_waiting_job(None) and self._in_background.acquire(blocking=False):
            threading.Thread(target=self._run_all, name="memex-wiki", daemon=True).start()
        return False

    def catch_up(self, progress: Progress = no_progress) -> None:
        """Index the pages, and embed them unless a server's worker will."""
        self.site.vault_sync.catch_up(progress=progress)
        if self._run_jobs:
            self._run_jobs(progress)

    def _run_all(self) -> None:
        try:
            while self.worker.run_one():
                pass
        except MemexError:
            log.debug("a wiki's jobs stopped", exc_info=True)
        finally:
            self._in_background.release()

    def _has_waiting_job(self, job_id: str | None) -> bool:
        with self._db.read() as tx:
            return jobs.any_waiting(tx, jobs.chosen([job_id] if job_id else None, [WIKI_JOB_KIND]))

    def _run_job(self, payload: dict[str, Any], _: Progress) -> dict[str, Any]:
        from memex.wiki import lifecycle, pipeline

        self.attach()
        self.site.vault_sync.catch_up()
        pipeline.run(self.site, payload["number"])
        with suppress(MemexError):  # The pages are written, and the next call indexes them.
            self.site.vault_sync.catch_up()
        with self._db.read() as tx:
            return wikis.usage_of(tx, lifecycle.require_job(tx, payload["number"]).id)
