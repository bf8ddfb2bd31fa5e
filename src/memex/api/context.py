"""What the operations on one open knowledge base share."""

import json
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from memex.domain import agent_llm
from memex.domain.records import Progress, no_progress
from memex.domain.settings import Settings
from memex.domain.vocabulary import Actor, trust_rank
from memex.domain.wikis import QUEUE_KIND
from memex.graph import extracting
from memex.hooks import distilling, facts, upgrading
from memex.ingest import code_history
from memex.jobs import embedding
from memex.jobs.worker import Worker
from memex.models.kb_models import KbModels
from memex.review import changes
from memex.search.engine import SearchEngine
from memex.storage import jobs, properties, refusals, vectors, verdicts
from memex.storage.database import Database
from memex.storage.library import Library
from memex.storage.schema import format_2
from memex.vault.exploring import Explorer
from memex.vault.keeping import Keeper

if TYPE_CHECKING:
    from memex.api.wiki_queue import WikiQueue

# No write or search waits for these, so their failures say nothing of one.
AGENTS_JOBS = (QUEUE_KIND, agent_llm.JOB_KIND)
_JOBS_OF_A_WRITE = (extracting.BY_RULES, embedding.KIND, verdicts.JOB_KIND)


class Settled(NamedTuple):
    """`pending` counts passages without a vector. `warning` says what was tried and failed."""

    pending: int
    warning: str | None = None


class Context:
    def __init__(
        self,
        kb_id: str,
        library: Library,
        db: Database,
        settings: Settings,
        models: KbModels,
        channel: str,
        serving: bool,
    ) -> None:
        """A process that is `serving` has a background worker, so its writes never wait long."""
        self.kb_id, self.db, self.settings, self.models, self.channel = kb_id, db, settings, models, channel
        self.library, self.serving = library, serving
        # A person at a terminal can wait for an index and may name any folder; an agent or a hook cannot.
        self.patient = channel in ("cli", "python") and not serving and not db.read_only
        # A caller over HTTP may be on another machine, so no path that it names is even looked up.
        self.remote = channel in ("http", "web")
        named = settings.vaults if kb_id.lower() == settings.kb.lower() else ()
        self.keeper = Keeper(db, settings.home, named, takes_any_folder=self.patient, literal=self.remote)
        self.engine = SearchEngine(kb_id, db, models, settings)
        self.explorer = Explorer(lambda: self.engine.index)
        handlers = {
            extracting.BY_RULES: partial(extracting.by_rules, db),
            extracting.BY_LLM: partial(extracting.by_llm, db, models),
            format_2.JOB_KIND: partial(upgrading.upgrade, db),
            facts.BY_LLM: partial(facts.by_llm, db, models),
            code_history.JOB_KIND: partial(code_history.run_job, db),
        }
        if not models.disabled:
            handlers[embedding.KIND] = partial(embedding.embed, db, models, settings)
            handlers[verdicts.JOB_KIND] = partial(changes.judge, db, models, lambda: self.engine.index)
            handlers[embedding.INDEXING] = partial(embedding.index, db, settings)
        self.worker = Worker(db, handlers, first=self.keeper.finish_in_background)
        # A worker of its own, so that no other work ever waits for the user's agent, or sets it off.
        self.distiller = Worker(db, {agent_llm.JOB_KIND: partial(distilling.distil, db, models)})
        self.wiki: WikiQueue | None = None
        with db.read() as tx:
            token = properties.get_all(tx).get("wiki")
        if token:
            from memex.api import wiki_queue

            self.wiki = wiki_queue.open_here(self, token)

    def close(self) -> None:
        self.engine.close()
        self.db.close()

    def actor(self, trust: str) -> Actor:
        return Actor(self.channel, trust_rank(trust))

    def settle(self, job_ids: Sequence[str], keys: Sequence[int], wait: bool, progress: Progress) -> Settled:
        """Run a write's jobs, and a small backlog with them. A server runs only what is quick."""
        if not wait:
            return self._settled(self._pending(keys))
        with self.db.read() as tx:
            model = vectors.models(tx).current
            backlog = jobs.small_backlog(tx, _JOBS_OF_A_WRITE, embedding.QUICK_PASSAGES)
        among, kinds = [*job_ids, *backlog], None
        if self.serving:
            kinds = [extracting.BY_RULES] if len(keys) <= extracting.QUICK_PASSAGES else []
            at_hand = self.models.is_local(model) and self.models.state(model) == "ready"
            if at_hand and self._pending(keys) <= embedding.QUICK_PASSAGES:
                kinds.append(embedding.KIND)
            if len(keys) <= embedding.QUICK_PASSAGES and self.models.has_judge():
                kinds.append(verdicts.JOB_KIND)
        return self._run(among, keys, progress, kinds)

    def settle_all(self, wait: bool, progress: Progress) -> Settled:
        """Like `settle`, for every passage: running an interrupted import again completes it."""
        if not wait:
            return self._settled(self._pending(None))
        with self.db.write() as tx:
            jobs.make_due(tx, but=agent_llm.JOB_KIND)
            for job_id in jobs.failed_ids(tx, _JOBS_OF_A_WRITE):
                jobs.requeue(tx, job_id)
        return self._run(None, None, progress, None)

    def run_jobs(
        self,
        among: Sequence[str] | None,
        keys: Sequence[int] | None,
        progress: Progress,
        kinds: Sequence[str] | None = None,
    ) -> list[str]:
        """Run these jobs, or all, and then those that they queued. Returns the ids of the latter."""
        total = 0 if progress is no_progress or self.models.disabled else self._pending(keys)

        def report() -> None:
            if total > embedding.QUICK_PASSAGES:
                progress("Embedding", max(0, total - self._pending(keys)), total)

        report()
        self.worker.finish(among, kinds, progress, after_each=report)
        with self.db.read() as tx:
            results = [json.loads(job.result or "{}") for job in jobs.with_ids(tx, among or ())]
        follow_ups = [job_id for result in results for job_id in result.get("followed_by", ())]
        if follow_ups:
            self.worker.finish(follow_ups, kinds, progress)
        return follow_ups

    def _run(
        self,
        among: Sequence[str] | None,
        keys: Sequence[int] | None,
        progress: Progress,
        kinds: Sequence[str] | None,
    ) -> Settled:
        follow_ups = self.run_jobs(among, keys, progress, kinds)
        with self.db.read() as tx:
            failure = jobs.last_failure(tx, among and [*among, *follow_ups], but=AGENTS_JOBS)
            failed = failure and jobs.get(tx, failure.job or "")
        pending = self._pending(keys)
        if failure is None:
            return self._settled(pending)
        unembedded = pending and not self.models.disabled
        consequence = "found by keyword only" if unembedded else "its relations may be incomplete"
        if failed and failed.kind == verdicts.JOB_KIND and not unembedded:
            consequence = "not compared with earlier statements"
        return self._settled(pending, f"stored, but {consequence} for now: {failure.error}")

    def _settled(self, pending: int, warning: str | None = None) -> Settled:
        if self.db.is_known_damaged():
            warning = f"stored, but {refusals.damaged(self.db.file)}"
        return Settled(pending, warning)

    def _pending(self, keys: Sequence[int] | None) -> int:
        with self.db.read() as tx:
            if keys is None:
                return embedding.pending(tx)
            return len(vectors.lacking(tx, vectors.models(tx).current, keys))
