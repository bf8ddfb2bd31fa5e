"""The state of a knowledge base, and the doctor that checks and repairs it.

A repair rebuilds what is derived from the text. A damaged database file is first replaced with what can be
salvaged from it and from its backups.
"""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import apsw

from memex.domain import names, times
from memex.domain.errors import MemexError, StorageError, one_line
from memex.domain.names import Actor
from memex.domain.records import Progress
from memex.domain.reports import (
    AgentUsage,
    Backlog,
    Check,
    Failure,
    KnowledgeBaseInfo,
    Stats,
    Status,
    SyncStatus,
)
from memex.domain.scope import Scope
from memex.graph import clustering, extraction
from memex.graph.derivation import rederive
from memex.hooks import spool
from memex.hooks.spool import Spool
from memex.jobs import embedding
from memex.models import catalog
from memex.runtime import backups as runtime_backups
from memex.runtime import config, freshness, shared_index
from memex.runtime.context import AGENTS_JOBS, Context, Resources
from memex.runtime.instance import Runtime
from memex.storage import catalog as storage_catalog
from memex.storage import database, properties
from memex.storage.catalog import Catalog
from memex.storage.conversations import history
from memex.storage.curation import reviews
from memex.storage.database import NO_LIMIT, DamagedError, Transaction
from memex.storage.graph import claims, entities, relations
from memex.storage.operations import audit, health, jobs, transfer, usage
from memex.storage.records import passages
from memex.storage.search import postings, vectors
from memex.storage.sqlite import backups, paths, salvage
from memex.storage.sqlite import database as sqlite_database
from memex.storage.sqlite.catalog import SqliteCatalog, install
from memex.storage.sqlite.database import LOST_OWNER
from memex.sync.membership import Membership

if TYPE_CHECKING:
    from memex.ingest.recovery import Recovery

MAX_HOOK_FAILURE_AGE = 7 * times.DAY


def info(resources: Resources) -> KnowledgeBaseInfo:
    """Return the name, description and models of a knowledge base."""
    with resources.db.read() as tx:
        values = properties.get_all(tx)
        dim = vectors.stored_width(tx, values["model"])
    return KnowledgeBaseInfo(
        id=resources.kb_id,
        name=values.get("name", resources.kb_id),
        description=values.get("description"),
        model=values["model"],
        embed_config=catalog.model_config(values["model"], dim),
        llm_config=catalog.llm_config(values),
        created_at=times.to_datetime(int(values["created_at"])),
    )


def folders(tx: Transaction, scope: Scope) -> dict[str, int]:
    """Count the sources and facts that lie directly in each folder."""
    return {folder or "/": total for folder, total in health.count_by(tx, "folder", scope).items()}


def status(context: Context) -> Status:
    """Return what is stored and what is pending."""
    views = freshness.sync_shared(context)
    scope = Scope(now=times.now(), checked_out=shared_index.ids_in(views))
    with context.db.read() as tx:
        kinds, waiting = health.count_by(tx, "kind", scope), reviews.count_waiting(tx)
        return Status(
            kb_id=context.kb_id,
            namespaces=folders(tx, scope),
            facts=kinds.pop("fact", 0),
            sources=sum(kinds.values()),
            pages=kinds.get("page", 0),
            passages=passages.totals(tx)[0],
            entities=entities.count(tx),
            relations=relations.count(tx, relations.holding_at(scope.now)),
            doubtful_names=waiting.pop(reviews.MERGE, 0),
            conflicts=sum(waiting.values()),
            unapproved=len(shared_index.waiting(tx, views)),
            shared_problems=[
                f"{project}: {problem}" if project else problem
                for project, view in views.items()
                for problem in view.problems
            ],
            **vars(backlog(context, tx)),
        )


def _sync_status(context: Context, tx: Transaction) -> SyncStatus | None:
    """Return the state of syncing. It names this machine's paths, so a remote caller gets none."""
    if tx.scope or context.channel == "http" or not (member := Membership.load(tx)):
        return None
    from memex.runtime import sync

    return sync.describe(context, member)


def stats(resources: Resources) -> Stats:
    """Return the counts, after bringing the communities up to date."""
    clustering.update_communities(resources.db)
    with resources.db.read() as tx:
        return health.stats(tx, resources.kb_id, resources.db.size_in_bytes())


def backlog(context: Context, tx: Transaction) -> Backlog:
    """Return what is pending, with a hint on the most pressing thing to do."""
    model, queue, stuck = vectors.models(tx).current, jobs.count_by_status(tx), jobs.count_stuck(tx)
    state = context.models.state(model)
    # The user's agent and hooks work for the whole knowledge base.
    agent = None if tx.scope else _agent_usage(context, tx)
    hook_failure = None if tx.scope else _hook_failure(freshness.hooks_folder(context))
    hint: str | None
    if context.db.is_known_damaged():
        hint = str(database.damaged_error(context.db.file))
    elif stuck:
        hint = "a job is stuck, since its process died or stalled; to finish it, run: memex jobs run"
    elif state == "disabled":
        hint = "search is keyword-only while the disable_semantic setting is on"
    elif state == "not downloaded":
        hint = f"search is keyword-only until the model is here; run: memex model pull {model}"
    elif queue.get("failed"):
        hint = "to try the failed jobs again, run: memex jobs retry"
    elif queue.get("queued", 0) > (agent.waiting if agent else 0):
        hint = "to do what is pending now, run: memex jobs run"
    else:
        hint = config.multilingual_offer(tx)
    return Backlog(
        model=model,
        model_state=state,
        pending_vectors=embedding.pending(tx),
        jobs=queue,
        stuck_jobs=stuck,
        last_failure=max(
            filter(None, (jobs.last_failure(tx), hook_failure)),
            key=lambda failure: failure.at,
            default=None,
        ),
        spooled=0 if tx.scope else len(Spool(freshness.hooks_folder(context)).captured()),
        agent_llm=agent,
        sync=_sync_status(context, tx),
        hint=hint,
    )


def _agent_usage(resources: Resources, tx: Transaction) -> AgentUsage | None:
    if not (name := properties.get_all(tx).get(names.AGENT_LLM_PROPERTY)):
        return None
    used, unfinished = usage.get_agent_usage(tx), jobs.unfinished(tx, names.DISTIL_JOB_KIND, NO_LIMIT)
    return AgentUsage(
        name=name,
        calls_today=used.calls_today,
        calls_a_day=resources.settings.agent_calls_a_day,
        tokens_today=used.tokens_today,
        calls=used.calls,
        tokens=used.tokens,
        waiting=sum(job.status == "queued" for job in unfinished),
    )


def _hook_failure(hooks_folder: Path) -> Failure | None:
    """Return the last failure in the log of hooks and backups, if it is recent."""
    with suppress(ValueError):  # The log is a text file, which anyone may have edited.
        if logged := spool.last_failure(hooks_folder):
            at, event, message = datetime.fromisoformat(logged[0]), *logged[1:]
            if times.now() - times.from_datetime(at) < MAX_HOOK_FAILURE_AGE:
                job = event if event == runtime_backups.CHANNEL else f"hook {event}"
                return Failure(at=at, job=job, error=f"{job}: {message}")
    return None


class _Part(NamedTuple):
    """One thing to check. `fault` describes what is wrong with it, if anything, and `repair` fixes that."""

    name: str
    fault: Callable[[], str | None]
    repair: Callable[[], object]


def examine(runtime: Runtime, kb_id: str, repair: bool, progress: Progress) -> list[Check]:
    """Check a knowledge base, even one that cannot be opened. A damaged file is replaced before the rest."""
    checks = check_control(runtime.library, repair)
    try:
        _require_sound_file(runtime.context(kb_id))
    except DamagedError as error:
        if not repair or runtime.read_only or not isinstance(runtime.library, SqliteCatalog):
            return [Check("Database", "problem", str(error)), *checks]
        runtime.close_context(kb_id)
        model, actor = catalog.embedder_name(runtime.settings.model), runtime.actor
        outcome = replace_damaged(runtime.library, kb_id, model, actor)
        _Doctor(runtime.context(kb_id), progress).derive_what_is_missing()
        return [
            Check("Database", "repaired", outcome),
            *_check_parts(runtime.context(kb_id), True, progress)[1:],  # The first is the database.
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
            raise database.damaged_error(file)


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
        checks += [Check("Keys", "note", advice) for advice in config.key_advice(context)]
        checks += _unknown_records(context)
        with context.db.read() as tx:
            checks += [Check("Languages", "note", offer)] if (offer := config.multilingual_offer(tx)) else []
    return checks


def _unknown_records(context: Context) -> list[Check]:
    """Return a note if mining has skipped types of transcript record that it does not know."""
    with context.db.read() as tx:
        counts = history.unknown_records(tx)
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
        self._context.vault_sync.catch_up(progress=self._progress)
        self.rebuild_graph()
        self.embed_again()

    def keyword_fault(self) -> str | None:
        with self._db.write() as tx:
            sound = tx.keyword_index_is_sound() and health.totals_are_right(tx)
        with self._db.read() as tx:
            sound = sound and postings.are_sound(tx)
        return None if sound else "it does not match the stored text"

    def rebuild_keywords(self) -> None:
        with self._db.write() as tx:
            tx.rebuild_keyword_index()
            postings.rebuild(tx)
            health.correct_totals(tx)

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
        from memex.storage.search import vector_index

        with self._db.read() as tx:
            bad, unqueued = len(health.bad_vectors(tx, self._model())), len(self._unqueued_keys())
            if bad or unqueued:
                return f"{bad:,} are damaged, and {unqueued:,} are missing with no job"
            sound = all(vector_index.codes_are_sound(tx, model) for model in filter(None, vectors.models(tx)))
            sound = sound and self._index_agrees(tx)
        return None if sound else "they and their index do not match"

    def embed_again(self) -> None:
        from memex.storage.search import vector_index

        with self._db.write() as tx:
            health.drop_vectors(tx, health.bad_vectors(tx, self._model()))
            health.drop_vectors(tx, health.garbled_vectors(tx, self._model()))
            for model in filter(None, vectors.models(tx)):
                vector_index.rebuild_codes(tx, model)
        with self._db.write() as tx:
            job_ids = embedding.enqueue(tx, self._unqueued_keys(), self._context.channel)
        self._context.run_jobs(job_ids, None, self._progress)

    def graph_fault(self) -> str | None:
        with self._db.read() as tx:
            count = sum(health.stray_graph_rows(tx).values()) + health.claims_without_their_relation(tx)
        return f"{count:,} of its rows refer to what is gone" if count else None

    def rebuild_graph(self) -> None:
        """Derive the graph again. Sound claims are kept, so merges, endings and an LLM's findings stay."""
        with self._db.write() as tx:
            health.drop_stray_graph_rows(tx)
            rederive(tx, claims.with_id(tx, list(self._column("claims", "id"))), whole_slots=True)
            keys = list(self._column("passages", "key"))
            job_ids = extraction.enqueue(tx, keys, self._context.channel, with_llm=False)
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
        return health.index_agrees(tx, vectors.models(tx).answering, self._context.engine.index)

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
            yield from (row[column] for page in transfer.row_pages(tx, table) for row in page)


CONTROL = "Control database"


def replace_damaged(library: SqliteCatalog, kb_id: str, default_model: str, actor: Actor) -> str:
    """Salvage a knowledge base's file, and return what became of its records. The damaged file is kept."""
    from memex.ingest import recovery as ingest_recovery  # It loads NumPy.

    path = library.path(library.require(kb_id))
    folder = path.parents[1]
    with (
        _repair_errors(path),
        runtime_backups.locked(folder),
        salvage.set_aside(path) as kept,
        _scratch_folder(path) as scratch,
    ):
        with salvage.salvaged(kept, sqlite_database.KNOWLEDGE_BASE, scratch / "new.db") as work:
            tx = work.tx
            salvage.fill_in(
                work, _backups_for(library, path, properties.get_all(tx).get("created_at")), scratch
            )
            _complete_properties(tx, default_model)
            rebuilt = ingest_recovery.rebuild_rows(tx, work.remnants)
            salvage.drop_orphans(tx)
            ingest_recovery.reconcile(tx, "passages" in work.damaged_tables, backups.forgotten(path), actor)
            recovery = ingest_recovery.count(tx, rebuilt, work.remnants)
            audit.record(tx, actor, "repair", "database")
        install(scratch / "new.db", path)
        paths.drop_index(folder, kb_id)
        backups.note_damage(path, False)
    return _recovery_summary(recovery, work.used_backup, _keep_unless_empty(kept))


def check_control(library: Catalog, repair: bool) -> list[Check]:
    """Check, and if asked salvage, the file that holds the tokens and the knowledge bases' history.

    There is a finding only if it is damaged or empty.
    """
    if not isinstance(library, SqliteCatalog) or not (path := library.control_path).exists():
        return []
    try:
        if not path.stat().st_size:
            raise database.emptied_error(path)
        with closing(library.open_control()) as control:
            if control.damage():
                raise database.damaged_error(path)
        return []
    except DamagedError as error:
        if not repair:
            return [Check(CONTROL, "problem", str(error))]
    except MemexError as error:
        return [] if library.read_only else [Check(CONTROL, "problem", str(error))]
    # No backup fills this one in, since that could revive a token that was revoked.
    with _repair_errors(path), salvage.set_aside(path) as kept, _scratch_folder(path) as scratch:
        with salvage.salvaged(kept, sqlite_database.CONTROL, scratch / "new.db") as work:
            saved = len(storage_catalog.list_tokens(work.tx))
        install(scratch / "new.db", path)
    _keep_unless_empty(kept)
    return [
        Check(CONTROL, "repaired", f"tokens saved: {saved:,}; make any other again with: memex token create")
    ]


def _backups_for(library: SqliteCatalog, path: Path, created_at: str | None) -> list[Path]:
    """Return the backups of this very knowledge base, newest first. An earlier one may have had its id."""
    found = [backup.file for backup in backups.rolling(path)] + sqlite_database.upgrade_backups(path)
    found += backups.made_by_hand(path.parents[1], path.stem, created_at, library.ids())
    if created_at:
        found = [file for file in found if backups.creation_time(file) == created_at]
    else:
        made_at = library.made_at(path.stem) or 0
        found = [file for file in found if backups.taken_at(file) >= made_at]
    return sorted(found, key=backups.taken_at, reverse=True)


def _complete_properties(tx: Transaction, default_model: str) -> None:
    """Supply the properties that every knowledge base needs, if they were lost."""
    model = vectors.last_model(tx) or default_model
    properties.put(tx, **{"model": model, "created_at": str(times.now())} | properties.get_all(tx))


def _recovery_summary(recovery: "Recovery", backup: Path | None, kept: Path | None) -> str:
    parts = [f"records saved: {recovery.saved:,}", f"known to be lost: {recovery.lost:,}"]
    if recovery.partial:
        parts.append(f"saved without details such as a title or metadata: {recovery.partial:,}")
    if backup:
        parts.append(f"filled in from the backup of {times.local_time(backups.taken_at(backup))}")
    if kept:
        parts.append(f"the damaged file is kept as {kept}")
    else:
        parts.append(
            "the file was empty, so " + ("what came later is lost" if backup else "all that it held is lost")
        )
    return "; ".join(parts)


def _keep_unless_empty(kept: Path) -> Path | None:
    """Return the path of the damaged copy, or delete it if it is empty and has no write-ahead log."""
    if kept.stat().st_size or kept.with_name(f"{kept.name}-wal").exists():
        return kept
    kept.unlink()
    return None


@contextmanager
def _scratch_folder(database: Path) -> Iterator[Path]:
    """Yield a temporary folder on the database's disk. If a kill leaves it, `backups.locked` removes it."""
    with tempfile.TemporaryDirectory(".partial", ".memex-", backups.file_for(database, "").parent) as folder:
        yield Path(folder)


@contextmanager
def _repair_errors(path: Path) -> Iterator[None]:
    """Turn an error of the disk or of SQLite into a `StorageError` that names the file."""
    try:
        yield
    except (OSError, apsw.Error) as error:
        raise StorageError(
            f"the repair of {path} failed, and left it as it was: {one_line(error)}"
        ) from error
