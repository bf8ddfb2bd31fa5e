"""`kb.upkeep`, which keeps a knowledge base small, and `kb.jobs`, the work that it still has to do.

An operation of upkeep changes nothing on a second run.
"""

import builtins
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from memex.curation import conflicts, consolidation, decay, pruning
from memex.domain import limits, names, times
from memex.domain.errors import InvalidInputError, NotAllowedError, NotFoundError
from memex.domain.names import AGENT, choose, id_in
from memex.domain.records import Job, JobStatus, Progress, no_progress
from memex.domain.upkeep import Change, Consolidated, Decayed, Link, Pruned, Restored, Round, Strength
from memex.domain.vaults import WIKI_JOB_KIND
from memex.ingest import code_history, removal
from memex.runtime import backups
from memex.runtime.context import Context
from memex.search.channels import link_expansion
from memex.storage import properties
from memex.storage.curation import memories
from memex.storage.database import Transaction
from memex.storage.operations import jobs
from memex.storage.operations.jobs import JobRow
from memex.storage.records import lookup

_HOUR = 3600 * times.SECOND


class Upkeep:
    """The upkeep of a knowledge base.

    A `threshold` is from 0 to 1, and None is the one in the settings. At agent `trust`, only agents' records
    are changed. `dry_run` returns the same report and changes nothing. Any method may raise
    `InvalidInputError` for a bad argument, `NotFoundError` for an unknown `uri`, and `StorageError` if the
    database fails.
    """

    def __init__(self, context: Context) -> None:
        self._context = context

    def decay(
        self, *, dry_run: bool = False, trust: str = "user", progress: Progress = no_progress
    ) -> Decayed:
        """Recompute each memory's interference, gating and schema, and store the links of new memories.

        Returns counts. Takes `dry_run`, `trust` and `progress`.
        """
        context = self._context
        return decay.decay(
            context.db,
            context.kb_id,
            context.actor(trust),
            context.engine.nearest(),
            half_life_days=context.settings.half_life_days,
            threshold=context.settings.prune_threshold,
            dry_run=dry_run,
            progress=progress,
        )

    def prune(
        self,
        threshold: float | None = None,
        *,
        dry_run: bool = False,
        delete: bool = False,
        trust: str = "user",
    ) -> Pruned:
        """Archive what has expired or is weaker than `threshold`, and return a report.

        `delete` then erases for good all that prune has archived; at agent `trust` it raises
        `NotAllowedError`. Also takes `dry_run`.
        """
        context, actor = self._context, self._context.actor(trust)
        if delete and actor.trust == AGENT:
            raise NotAllowedError("only the user can erase the archive, with: memex prune --delete")
        if delete and not dry_run:
            from memex.runtime import sync

            sync.receive_before_erasing(context.whole)
        report = pruning.prune(
            context.db,
            context.kb_id,
            actor,
            threshold=_check_threshold(threshold, context.settings.prune_threshold),
            half_life_days=context.settings.half_life_days,
            dry_run=dry_run,
        )
        if not delete:
            return report
        planned = [id_in(change.uri) for change in report.archived] if dry_run else None
        deleted = removal.delete_archived(context.db, actor, planned)
        if not dry_run:
            backups.finish_erasing(context)
        return replace(report, deleted=deleted)

    def consolidate(
        self, threshold: float | None = None, *, dry_run: bool = False, trust: str = "user"
    ) -> Consolidated:
        """Merge duplicate entities, and memories that say the same, and return the pairs.

        `threshold` is how similar they must be. Also takes `dry_run` and `trust`.
        """
        context, actor = self._context, self._context.actor(trust)
        threshold = _check_threshold(threshold, context.settings.consolidate_threshold)
        named = consolidation.merge_entities(context.db, actor, threshold, dry_run)
        by_meaning = not context.models.disabled
        scored, pairs = consolidation.merge_duplicates(context.db, actor, threshold, by_meaning, dry_run)
        checks = context.settings.consolidate_contradictions
        merged = [pair.merged for pair in pairs]
        contradictions = conflicts.link_all(context.db, actor, dry_run, merged) if checks else 0
        return Consolidated(
            kb_id=context.kb_id,
            dry_run=dry_run,
            threshold=threshold,
            candidates=named.candidates + scored,
            merged=len(named.pairs) + len(pairs),
            pairs=[*named.pairs, *pairs],
            relations_fixed=named.relations_fixed,
            relations_deduped=named.relations_deduped,
            contradictions=contradictions,
        )

    def run(self, *, dry_run: bool = False) -> Round:
        """Consolidate, decay and prune, and return the three reports. Takes `dry_run`.

        It changes only what agents wrote, since nobody may be watching.
        """
        return Round(
            consolidated=self.consolidate(dry_run=dry_run, trust="agent"),
            decayed=self.decay(dry_run=dry_run, trust="agent"),
            pruned=self.prune(dry_run=dry_run, trust="agent"),
        )

    def restore(self, uri: str | None = None, *, dry_run: bool = False) -> Restored:
        """Undo the archiving or the merge of the record or entity at `uri`, and return what came back.

        Without `uri`, undo every prune. Also takes `dry_run`.
        """
        db, actor = self._context.db, self._context.actor("user")
        with db.read() if dry_run else db.write() as tx:
            if uri is None:
                return Restored(dry_run=dry_run, restored=pruning.restore_all(tx, actor, dry_run))
            return Restored(dry_run=dry_run, restored=pruning.restore(tx, uri, actor, dry_run))

    def archived(self, *, limit: int = 50, offset: int = 0) -> list[Change]:
        """Return the sources, then the facts, that prune has archived, paged by `limit` and `offset`.

        The latest come first.
        """
        with self._context.db.read() as tx:
            return pruning.list_archived(tx, *limits.check_page(limit, offset))

    def strength(self, uri: str) -> Strength | None:
        """Return the strength of the record, relation or entity at `uri`, or None once it is forgotten.

        Unlike a read, this does not count as a use.
        """
        with self._context.db.read() as tx:
            return decay.strength_at(tx, uri, self._context.settings.half_life_days)

    def links(self, uri: str) -> list[Link]:
        """Return the typed links of the source or fact at `uri`, in both directions, strongest first."""
        nearest = self._context.engine.nearest()
        with self._context.db.read() as tx:
            for record in memories.by_id(tx, [lookup.owner_at(tx, uri).id]).values():
                return link_expansion.visible_links(
                    tx, link_expansion.Associations(tx, nearest).at(record), record.address
                )
        return []


def run_if_due(context: Context) -> Round | None:
    """Run a round of upkeep once every `upkeep_hours`, however many servers call this, and how often."""
    if not (interval := context.settings.upkeep_hours * _HOUR):
        return None

    def is_due(tx: Transaction) -> bool:
        return abs(times.now() - int(properties.get_all(tx).get("last_upkeep_run", 0))) >= interval

    with context.db.read() as tx:  # An idle call takes no lock.
        if not is_due(tx):
            return None
    with context.db.write() as tx:
        if not is_due(tx):
            return None
        properties.put(tx, last_upkeep_run=str(times.now()))
    return Upkeep(context).run()


def _check_threshold(given: float | None, default: float) -> float:
    if given is None:
        return default
    if isinstance(given, bool) or not isinstance(given, int | float) or not 0 <= given <= 1:
        raise InvalidInputError(f"the threshold must be a number from 0 to 1, not {given!r}")
    return float(given)


_STATUSES: tuple[str, ...] = get_args(JobStatus)


class Jobs:
    """The queue of a knowledge base. A job that fails is returned with its `error`, and raises nothing.

    Any method may raise `NotFoundError` for an unknown job, `InvalidInputError` for a bad argument, and
    `StorageError` if the database fails. `progress` is called with a stage, the amount done and the total.
    """

    def __init__(self, context: Context) -> None:
        self._context = context

    def list(self, *, status: str | None = None, limit: int = 50, offset: int = 0) -> builtins.list[Job]:
        """Return jobs, newest first, paged by `limit` and `offset`.

        `status` keeps those that are queued, running, completed or failed.
        """
        statuses = (choose("status", status, _STATUSES),) if status else _STATUSES
        with self._context.db.read() as tx:
            rows = jobs.newest(
                tx, statuses, limits.check_count("the limit", limit), limits.check_offset(offset)
            )
        return [row.describe(self._context.kb_id) for row in rows]

    def get(self, job_id: str) -> Job:
        """Return the job `job_id` as it is now."""
        with self._context.db.read() as tx:
            return _require_job(tx, job_id).describe(self._context.kb_id)

    def wait(self, job_id: str) -> Job:
        """Run the job `job_id` and the jobs that it queues, or wait for whoever has them. Return the last."""
        self._run_agent_jobs([self.get(job_id).id])
        return self.get([job_id, *self._context.run_jobs([job_id], (), no_progress)][-1])

    def retry(self, job_id: str | None = None, *, progress: Progress = no_progress) -> builtins.list[Job]:
        """Give the job `job_id`, or every failed job, fresh attempts. Run them now, and return them.

        Also takes `progress`. Raises `InvalidInputError` if that job is running or completed.
        """
        with self._context.db.write() as tx:
            if job_id and (status := _require_job(tx, job_id).status) in ("running", "completed"):
                raise InvalidInputError(f"job {job_id} is {status}, so there is nothing to retry")
            kinds = [*self._context.worker.kinds, *self._context.distiller.kinds]
            if self._context.wiki:
                kinds.append(WIKI_JOB_KIND)
            job_ids = [job_id] if job_id else jobs.failed_ids(tx, kinds)
            for retried_id in job_ids:
                jobs.requeue(tx, retried_id)
        self._run_agent_jobs(job_ids)
        self._context.run_jobs(job_ids, None, progress)
        with self._context.db.read() as tx:
            return [
                row.describe(self._context.kb_id)
                for retried_id in job_ids
                if (row := jobs.get(tx, retried_id))
            ]

    def run(self, *, progress: Progress = no_progress) -> None:
        """Run every queued job now, ignoring any backoff and reporting to `progress`.

        `kb.status()` shows what is left.
        """
        with self._context.db.write() as tx:
            jobs.make_due(tx, but=names.DISTIL_JOB_KIND)  # These wait for their conversations to finish.
        self._run_agent_jobs([None])
        self._context.run_jobs(None, None, progress)
        if self._context.waiting.interactive and not self._context.db.scope:
            code_history.check_here(self._context.db)

    def _run_agent_jobs(self, job_ids: Sequence[str | None]) -> None:
        """Run those of these jobs that belong to the user's agent or to the wiki. An id of None means all."""
        if self._context.db.scope:
            return
        self._context.distiller.finish(None if None in job_ids else list(filter(None, job_ids)))
        if wiki := self._context.wiki:
            for job_id in job_ids:
                wiki.finish(job_id)


def _require_job(tx: Transaction, job_id: str) -> JobRow:
    if job := jobs.get(tx, limits.check_text("the job id", job_id, limits.LABEL_BYTES)):
        return job
    raise NotFoundError(f"there is no job {job_id[:80]!r}; list them with: memex jobs")
