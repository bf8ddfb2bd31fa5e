"""Checking a knowledge base, repairing its file, and rebuilding what is derived from its text."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from memex.api import choosing, repairing
from memex.api.context import AGENTS_JOBS, Context
from memex.api.instance import Runtime
from memex.domain.errors import MemexError
from memex.domain.records import Progress
from memex.domain.reports import Check
from memex.graph import extracting
from memex.graph.deriving import rederive
from memex.jobs import embedding
from memex.models import naming
from memex.storage import audit, claims, jobs, postings, refusals, soundness, tables, takeaways, vectors
from memex.storage.database import NO_LIMIT, Transaction
from memex.storage.refusals import DamagedError
from memex.storage.sqlite import backups
from memex.storage.sqlite.database import LOST_OWNER
from memex.storage.sqlite.library import SqliteLibrary


class _Part(NamedTuple):
    """One thing to check. `fault` describes what is wrong with it, if anything, and `repair` fixes that."""

    name: str
    fault: Callable[[], str | None]
    repair: Callable[[], object]


def examine(runtime: Runtime, kb_id: str, repair: bool, progress: Progress) -> list[Check]:
    """Check a knowledge base, even one that cannot be opened. A damaged file is replaced before the rest."""
    checks = repairing.check_control(runtime.library, repair)
    try:
        _require_sound_file(runtime.context(kb_id))
    except DamagedError as error:
        if not repair or runtime.read_only or not isinstance(runtime.library, SqliteLibrary):
            return [Check("Database", "problem", str(error)), *checks]
        runtime.close_context(kb_id)
        model, actor = naming.embedder(runtime.settings.model), runtime.actor
        outcome = repairing.replace_damaged(runtime.library, kb_id, model, actor)
        _Doctor(runtime.context(kb_id), progress).derive_what_is_missing()
        return [
            Check("Database", "repaired", outcome),
            *_check_parts(runtime.context(kb_id), True, progress)[1:],
            *checks,
        ]
    return [*_check_parts(runtime.context(kb_id), repair, progress), *checks]


def _require_sound_file(context: Context) -> None:
    """Raise `DamagedError` if the SQLite file is damaged.

    Rows that merely lack their owner count as damage only if a backup may still have the owner.
    """
    if file := context.db.file:
        faults = context.db.damage()
        if any(LOST_OWNER not in fault for fault in faults) or (faults and backups.rolling(file)):
            raise refusals.damaged(file)


def _check_parts(context: Context, repair: bool, progress: Progress) -> list[Check]:
    doctor = _Doctor(context, progress)
    parts = (
        _Part("Database", doctor.database_fault, context.db.rebuild_indexes),
        _Part("Keyword index", doctor.keyword_fault, doctor.rebuild_keywords),
        _Part("Model", doctor.model_fault, doctor.pull_model),
        _Part("Vectors", doctor.vector_fault, doctor.embed_again),
        _Part("Graph", doctor.graph_fault, doctor.rebuild_graph),
        _Part("Queue", doctor.queue_fault, doctor.retry_jobs),
    )
    checks = [_check_part(context, part, repair) for part in parts]
    with suppress(MemexError):  # A damaged database has been reported above.
        checks += [Check("Keys", "note", advice) for advice in choosing.key_advice(context)]
        checks += _unknown_records(context)
    return checks


def _unknown_records(context: Context) -> list[Check]:
    """Return a note if mining has skipped types of transcript record that it does not know."""
    with context.db.read() as tx:
        counts = takeaways.unknown_records(tx)
    listed = ", ".join(f"{count:,} {kind!r} of {editor}" for (editor, kind), count in counts.most_common(8))
    detail = f"records of unknown types were skipped: {listed}; a newer Memex may read them"
    return [Check("Transcripts", "note", detail)] if counts else []


def _check_part(context: Context, part: _Part, repair: bool) -> Check:
    """Check one part and, if asked, repair it and check it again."""
    try:
        if not (fault := part.fault()):
            return Check(part.name, "ok", "")
        if not repair:
            return Check(part.name, "problem", f"{fault}; run: memex doctor --repair")
        part.repair()
        if remaining := part.fault():
            return Check(part.name, "problem", f"{remaining}, and a repair did not help")
        with context.db.write() as tx:
            audit.record(tx, context.actor("user"), "repair", part.name.lower())
    except MemexError as error:
        return Check(part.name, "problem", str(error))
    return Check(part.name, "repaired", fault)


class _Doctor:
    """The check and the repair of each part of a knowledge base. A check returns its fault, or None."""

    def __init__(self, context: Context, progress: Progress) -> None:
        self._context, self._db, self._progress = context, context.db, progress

    def database_fault(self) -> str | None:
        return next((f"it is damaged ({found}); keep your backups" for found in self._db.damage()), None)

    def derive_what_is_missing(self) -> None:
        """Rebuild what a salvaged database lacks: its vaults' notes, its graph and its vectors."""
        self._context.keeper.catch_up(progress=self._progress)
        self.rebuild_graph()
        self.embed_again()

    def keyword_fault(self) -> str | None:
        with self._db.write() as tx:
            sound = tx.keyword_index_is_sound() and soundness.totals_are_right(tx)
        with self._db.read() as tx:
            sound = sound and postings.are_sound(tx)
        return None if sound else "it does not match the stored text"

    def rebuild_keywords(self) -> None:
        with self._db.write() as tx:
            tx.rebuild_keyword_index()
            postings.rebuild(tx)
            soundness.correct_totals(tx)

    def model_fault(self) -> str | None:
        """Verify a downloaded model's files. A provider is not called, since that may cost money.

        A model that has not been downloaded is no fault.
        """
        try:
            self._context.models.verify(self._model())
        except MemexError as error:
            return str(error).partition("; run:")[0]
        return None

    def pull_model(self) -> None:
        self._context.models.pull(self._model(), self._progress)

    def vector_fault(self) -> str | None:
        from memex.storage import signs

        with self._db.read() as tx:
            bad, unqueued = len(soundness.bad_vectors(tx, self._model())), len(self._unqueued_keys())
            if bad or unqueued:
                return f"{bad:,} are damaged, and {unqueued:,} are missing with no job"
            sound = all(signs.are_sound(tx, model) for model in filter(None, vectors.models(tx)))
            sound = sound and self._index_agrees(tx)
        return None if sound else "they and their index do not match"

    def embed_again(self) -> None:
        from memex.storage import signs

        with self._db.write() as tx:
            soundness.drop_vectors(tx, soundness.bad_vectors(tx, self._model()))
            soundness.drop_vectors(tx, soundness.garbled_vectors(tx, self._model()))
            for model in filter(None, vectors.models(tx)):
                signs.rebuild(tx, model)
        with self._db.write() as tx:
            job_ids = embedding.enqueue(tx, self._unqueued_keys(), self._context.channel)
        self._context.run_jobs(job_ids, None, self._progress)

    def graph_fault(self) -> str | None:
        with self._db.read() as tx:
            count = sum(soundness.stray_graph_rows(tx).values()) + soundness.claims_without_their_relation(tx)
        return f"{count:,} of its rows refer to what is gone" if count else None

    def rebuild_graph(self) -> None:
        """Derive the graph again. Sound claims are kept, so merges, endings and an LLM's findings stay."""
        with self._db.write() as tx:
            soundness.drop_stray_graph_rows(tx)
            rederive(tx, claims.with_id(tx, list(self._column("claims", "id"))), whole_slots=True)
            keys = list(self._column("passages", "key"))
            job_ids = extracting.enqueue(tx, keys, self._context.channel, with_llm=False)
        self._context.run_jobs(job_ids, None, self._progress)

    def queue_fault(self) -> str | None:
        failed = self._failed_jobs()
        return f"{len(failed):,} failed, the last with: {failed[0].error}" if failed else None

    def retry_jobs(self) -> None:
        with self._db.write() as tx:
            failed = [job.id for job in self._failed_jobs()]
            for job_id in failed:
                jobs.requeue(tx, job_id)
        self._context.run_jobs(failed, None, self._progress)
        with self._db.read() as tx:
            if failure := jobs.last_failure(tx, failed):
                raise MemexError(f"a job failed again: {failure.error}")

    def _failed_jobs(self) -> list[jobs.JobRow]:
        """Return the failed jobs, except agents': those leave nothing to repair, and cost money to rerun."""
        with self._db.read() as tx:
            return [job for job in jobs.newest(tx, ["failed"], NO_LIMIT, 0) if job.kind not in AGENTS_JOBS]

    def _index_agrees(self, tx: Transaction) -> bool:
        """Check an external vector index, whose files can be damaged while the database is sound."""
        if self._context.settings.vector_index == "auto":
            return True
        return soundness.index_agrees(tx, vectors.models(tx).answering, self._context.engine.index)

    def _model(self) -> str:
        with self._db.read() as tx:
            return vectors.models(tx).current

    def _unqueued_keys(self) -> list[int]:
        """Return the keys of the passages that have neither a vector nor a job to make one."""
        with self._db.read() as tx:
            waiting = jobs.unfinished(tx, embedding.KIND, NO_LIMIT)
            queued = {key for job in waiting for key in json.loads(job.payload)["keys"]}
            return [key for key in vectors.lacking(tx, vectors.models(tx).current) if key not in queued]

    def _column(self, table: str, column: str) -> Iterator[Any]:
        with self._db.read() as tx:
            yield from (row[column] for page in tables.pages(tx, table) for row in page)
