"""Distilling earlier conversations, which happens only when the user asks."""

from collections import Counter

from memex.api import freshness
from memex.api.context import Context
from memex.domain import agent_llm, limits
from memex.domain.errors import InvalidInputError, ProviderError
from memex.domain.journal import Distilled
from memex.domain.records import Progress
from memex.hooks import distilling
from memex.storage import jobs, properties


def distil_latest(context: Context, limit: int, progress: Progress) -> Distilled:
    """Distil one conversation after another, so that a failure or the daily cap leaves no backlog."""
    with context.db.read() as tx:
        if agent_llm.PROPERTY not in properties.get_all(tx):
            agents = ", ".join(agent_llm.PROGRAMS)
            raise InvalidInputError(f"choose your agent ({agents}) first, with: memex kb llm AGENT")
        threads = distilling.latest_undistilled(tx, limits.check_count("the limit", limit))
    done, memories, warning = 0, Counter[str](), None
    for thread in threads:
        progress("Distilling", done, len(threads))
        job_id = distilling.schedule(context.db, thread, context.channel, wait=0) or ""
        context.distiller.finish([job_id])
        with context.db.read() as tx:
            job = jobs.get(tx, job_id)
        result = job.describe(context.kb_id).result if job else None
        if result is None:
            warning = job.error if job else None
            break
        done += 1
        memories.update(result.get("memories", {}))
    if warning and not done:
        raise ProviderError(warning)
    settled = freshness.run_import_jobs(context, True, progress)
    return Distilled(conversations=done, memories=dict(memories), warning=warning or settled.warning)
