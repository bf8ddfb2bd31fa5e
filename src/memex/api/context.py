"""What the operations on one open knowledge base share."""

from collections.abc import Sequence
from functools import partial

from memex.domain.records import Progress, no_progress
from memex.domain.settings import Settings
from memex.domain.vocabulary import Actor, trust_rank
from memex.jobs import embedding
from memex.jobs.worker import Worker
from memex.models.kb_models import KbModels
from memex.search.engine import SearchEngine
from memex.storage import jobs, vectors
from memex.storage.database import Database


class Context:
    def __init__(
        self, kb_id: str, db: Database, settings: Settings, models: KbModels, channel: str, serving: bool
    ) -> None:
        """A process that is `serving` has a background worker, so its writes never wait long."""
        self.kb_id, self.db, self.settings, self.models, self.channel = kb_id, db, settings, models, channel
        self._serving = serving
        self.engine = SearchEngine(kb_id, db, models)
        self.worker = Worker(db, {embedding.KIND: partial(embedding.embed, db, models)})

    def actor(self, trust: str) -> Actor:
        return Actor(self.channel, trust_rank(trust))

    def settle(
        self, job_ids: Sequence[str], keys: Sequence[int], wait: bool, progress: Progress = no_progress
    ) -> tuple[int, str | None]:
        """Embed a write's passages. Returns how many still have no vector, and why if it was tried."""
        with self.db.read() as tx:
            model = vectors.models(tx).current
            lacking = len(vectors.lacking(tx, model, keys))
            along = embedding.small_backlog(tx)
        quick = lacking <= embedding.QUICK_PASSAGES and self.models.state(model) == "ready"
        if not lacking or not wait or (self._serving and not quick):
            return lacking, None
        return self._embed([*job_ids, *along], keys, progress)

    def settle_all(self, wait: bool, progress: Progress) -> tuple[int, str | None]:
        """Like `settle`, for every passage: running an interrupted import again completes it."""
        if wait:
            with self.db.write() as tx:
                jobs.make_due(tx)
                for job_id in jobs.failed_ids(tx):
                    jobs.requeue(tx, job_id)
            return self._embed(None, None, progress)
        return self._pending(None), None

    def run_jobs(self, among: Sequence[str] | None, keys: Sequence[int] | None, progress: Progress) -> None:
        if self.models.disabled:
            return
        total = 0 if progress is no_progress else self._pending(keys)

        def report() -> None:
            if total > embedding.QUICK_PASSAGES:
                progress("Embedding", max(0, total - self._pending(keys)), total)

        report()
        self.worker.finish(among, progress, after_each=report)

    def _embed(
        self, among: Sequence[str] | None, keys: Sequence[int] | None, progress: Progress
    ) -> tuple[int, str | None]:
        self.run_jobs(among, keys, progress)
        if not (pending := self._pending(keys)) or self.models.disabled:
            return pending, None
        with self.db.read() as tx:
            failure = jobs.last_failure(tx)
        return pending, f"found by keyword only for now: {failure.error}" if failure else None

    def _pending(self, keys: Sequence[int] | None) -> int:
        with self.db.read() as tx:
            if keys is None:
                return embedding.pending(tx)
            return len(vectors.lacking(tx, vectors.models(tx).current, keys))
