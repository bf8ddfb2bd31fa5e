"""Storing what hooks have spooled. Whoever opens a knowledge base does, so that it is found at once."""

import time
from contextlib import suppress
from pathlib import Path

from memex.api.context import Context
from memex.domain.errors import StorageError
from memex.graph import extracting
from memex.hooks.spool import Spool
from memex.storage import jobs
from memex.storage.sqlite import places


def hooks_folder(context: Context) -> Path:
    return places.hooks_folder(context.settings.db_folder, context.kb_id)


def waiting(context: Context) -> list[str]:
    return Spool(hooks_folder(context)).waiting()


def store(context: Context, until: float) -> bool:
    """Work until the monotonic time `until`. True if it stopped only for lack of time.

    The graph's rules run too, so that a new decision ends the old one. Whatever needs a model stays queued.
    """
    if context.db.read_only or not waiting(context):
        return False
    from memex.hooks.draining import CHANNEL, drain

    if not drain(context.db, context.kb_id, hooks_folder(context), until):
        return False
    with context.db.read() as tx:
        queued = jobs.unfinished(tx, extracting.BY_RULES, extracting.QUICK_PASSAGES)
    with suppress(StorageError):
        for job in queued:
            if (job.source, job.status) == (CHANNEL, "queued") and time.monotonic() < until:
                context.worker.finish([job.id])
    return time.monotonic() >= until and bool(waiting(context))
