"""What an operation on one open knowledge base works with.

A `Context` has three parts: the `Resources`, a `WaitPolicy` for how long its caller waits, and the caller's
`Permissions`. The front end that opened the knowledge base, called its channel, decides the last two.
"""

import json
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from memex.domain import names
from memex.domain.deferred import Deferred
from memex.domain.errors import NotFoundError
from memex.domain.names import Actor, trust_rank
from memex.domain.records import Progress, no_progress
from memex.domain.reports import caller
from memex.domain.settings import Settings
from memex.domain.vaults import WIKI_JOB_KIND
from memex.ingest import code_history
from memex.jobs import embedding
from memex.jobs.worker import Worker
from memex.models.kb_models import KbModels
from memex.search.engine import SearchEngine
from memex.storage import scopes, verdicts
from memex.storage.catalog import Catalog
from memex.storage.database import Database
from memex.storage.graph import entities
from memex.storage.operations import jobs
from memex.storage.schema import format_2
from memex.storage.search import vectors
from memex.vault.sync import VaultSync

if TYPE_CHECKING:
    from memex.curation import changes
    from memex.graph import extraction
    from memex.hooks import extraction as hooks_extraction
    from memex.hooks import format_upgrade
    from memex.vault import queries
    from memex.wiki.worker import WikiQueue
else:
    changes = Deferred("curation.changes")
    extraction = Deferred("graph.extraction")
    hooks_extraction = Deferred("hooks.extraction")
    format_upgrade = Deferred("hooks.format_upgrade")
    queries = Deferred("vault.queries")

# The kinds of job that run an agent. No write or search waits for them, or reports their failures.
AGENTS_JOBS = (WIKI_JOB_KIND, names.DISTIL_JOB_KIND)

SERVER_VAULT_SECONDS = 2.0
HOOK_VAULT_SECONDS = 0.3
_USER_CHANNELS = ("cli", "python")
_NETWORK_CHANNELS = ("http", "web")


@dataclass(frozen=True, kw_only=True)
class WaitPolicy:
    """How long a caller waits for jobs and indexes."""

    # A person at a terminal, or their program, can wait for an index. An agent or a hook cannot.
    interactive: bool
    # A server has a background worker, so its calls leave slow work to that.
    serving: bool

    @classmethod
    def for_caller(cls, channel: str, *, serving: bool, read_only: bool) -> Self:
        return cls(interactive=channel in _USER_CHANNELS and not serving and not read_only, serving=serving)

    def vault_seconds(self, wanted: float | None) -> float:
        """Return how long to wait for vaults to be indexed. `wanted` replaces the default time limit."""
        if self.interactive:
            return math.inf
        if wanted is not None:
            return wanted
        return SERVER_VAULT_SECONDS if self.serving else HOOK_VAULT_SECONDS


@dataclass(frozen=True, kw_only=True)
class Permissions:
    """Which folders and paths a caller may name, and whose its changes to files are."""

    # Whether any folder may be named as a vault, or only those that the user has set up.
    any_folder: bool
    # Whether the paths that it names are looked up here. A caller over HTTP may be on another machine.
    local_paths: bool
    # The trust that the audit log records when it renames a note.
    file_trust: str

    @classmethod
    def for_caller(cls, channel: str, *, serving: bool, read_only: bool) -> Self:
        is_user = channel in _USER_CHANNELS and not serving
        return cls(
            any_folder=is_user and not read_only,  # Naming a new folder writes its index.
            local_paths=channel not in _NETWORK_CHANNELS,
            file_trust="user" if is_user else "agent",
        )


def _in_each_scope(db: Database, run: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    """Run a job once for each scope that it has passages or entities in, with only that scope in sight.

    The last two `arguments` are its payload and progress. The counts and lists in the results are added up.
    """
    payload, total = arguments[-2], dict[str, Any]()
    with db.read() as tx:
        found = scopes.of_passages(tx, [payload["key"]] if "key" in payload else payload.get("keys", ()))
        found += {row.scope for row in entities.by_id(tx, payload.get("pair", ())).values()}
    for scope in found or [None]:
        for name, value in run(scopes.alone(db, scope), *arguments).items():
            total[name] = total[name] + value if name in total and not isinstance(value, str) else value
    return total


class Resources:
    """The database, models, search engine, vaults and workers of one open knowledge base."""

    def __init__(
        self, kb_id: str, library: Catalog, db: Database, settings: Settings, vault_sync: VaultSync
    ) -> None:
        self.kb_id = kb_id
        self.library = library
        self.db = db
        self.settings = settings
        self.vault_sync = vault_sync
        self.models = models = KbModels(db, library.location(kb_id), settings)
        self.engine = SearchEngine(kb_id, db, models, settings)
        handlers: dict[str, Callable[..., dict[str, Any]]] = {
            names.RULES_JOB_KIND: lambda *job: _in_each_scope(db, extraction.run_rules_job, *job),
            names.LLM_JOB_KIND: lambda *job: _in_each_scope(db, extraction.run_llm_job, models, *job),
            format_2.JOB_KIND: lambda *job: format_upgrade.upgrade(db, *job),
            names.MINE_JOB_KIND: lambda *job: hooks_extraction.mine_with_llm(db, models, *job),
            code_history.JOB_KIND: partial(code_history.run_job, db),
        }
        if not models.disabled:
            handlers[embedding.KIND] = partial(embedding.embed, db, models, settings)
            handlers[verdicts.JOB_KIND] = lambda *job: _in_each_scope(
                db, changes.judge, models, lambda: self.engine.index, *job
            )
            handlers[embedding.INDEXING] = partial(embedding.index, db, settings)
        self.worker = Worker(db, handlers, first=self.vault_sync.finish_in_background)
        # A separate worker, so that no other work ever waits for the user's agent, or starts it.
        self.distiller = Worker(
            db, {names.DISTIL_JOB_KIND: lambda *job: hooks_extraction.distil(db, models, *job)}
        )
        # Set on opening, if this is a wiki whose files are on this machine.
        self.wiki: WikiQueue | None = None

    @cached_property
    def explorer(self) -> "queries.NoteExplorer":
        return queries.NoteExplorer(lambda: self.engine.index)

    def require_wiki(self) -> "WikiQueue":
        """Return the wiki's queue, or raise `NotFoundError` if its files are on another machine."""
        if not self.wiki:
            raise NotFoundError(
                f"the files of the wiki {self.kb_id!r} are not in {self.settings.db_folder / 'wikis'}; "
                "work on it on the machine that has them"
            )
        return self.wiki

    def run_jobs(
        self,
        job_ids: Sequence[str] | None,
        keys: Sequence[int] | None,
        progress: Progress,
        kinds: Sequence[str] | None = None,
    ) -> list[str]:
        """Run the given jobs, or all, and then the jobs that they queued. Return the ids of the latter.

        `progress` counts the passages with these `keys`, or all passages. `kinds` limits which jobs run.
        """
        if job_ids is None and self.db.scope:
            with self.db.read() as tx:
                job_ids = jobs.waiting_ids(tx)
        total = 0 if progress is no_progress or self.models.disabled else self.count_unembedded(keys)

        def report() -> None:
            if total > embedding.QUICK_PASSAGES:
                progress("Embedding", max(0, total - self.count_unembedded(keys)), total)

        report()
        self.worker.finish(job_ids, kinds, progress, after_each=report)
        with self.db.read() as tx:
            results = [json.loads(job.result or "{}") for job in jobs.with_ids(tx, job_ids or ())]
        follow_ups = [job_id for result in results for job_id in result.get("followed_by", ())]
        if not follow_ups:
            return []
        self.worker.finish(follow_ups, kinds, progress)
        with self.db.read() as tx:
            return [job.id for job in jobs.with_ids(tx, follow_ups)]

    def count_unembedded(self, keys: Sequence[int] | None) -> int:
        """Count the passages that have no vector yet, among those with these keys or among all."""
        with self.db.read() as tx:
            if keys is None:
                return embedding.pending(tx)
            return len(vectors.lacking(tx, vectors.models(tx).current, keys))

    def hand_back_jobs(self) -> None:
        """Return every running job to the queue, before this process exits."""
        self.worker.hand_back()
        self.distiller.hand_back()
        if self.wiki:
            self.wiki.worker.hand_back()

    def close(self) -> None:
        self.engine.close()
        self.db.close()


class Context(Resources):
    """The resources of a knowledge base, with the wait policy and permissions of the caller."""

    def __init__(
        self,
        kb_id: str,
        library: Catalog,
        db: Database,
        settings: Settings,
        *,
        channel: str,
        serving: bool,
        directory: Callable[[], Path],
        cwd: Path,
    ) -> None:
        """`directory` gives the caller's project, and `cwd` is where its relative paths start."""
        self.channel, self._directory, self.cwd = channel, directory, cwd
        # Whether the caller has stopped waiting, and so will search and log by itself.
        self.has_left: Callable[[], bool] = lambda: False
        self.waiting = WaitPolicy.for_caller(channel, serving=serving, read_only=db.read_only)
        self.permissions = Permissions.for_caller(channel, serving=serving, read_only=db.read_only)
        named = settings.vaults if kb_id.lower() == settings.kb.lower() else ()
        vault_sync = VaultSync(
            db,
            settings.home,
            named,
            takes_any_folder=self.permissions.any_folder,
            literal=not self.permissions.local_paths,
            cwd=cwd,
        )
        super().__init__(kb_id, library, db, settings, vault_sync)
        self._whole: Context | None = None

    @property
    def whole(self) -> "Context":
        """The context of the whole knowledge base."""
        return self._whole or self

    def within(self, scope: str) -> "Context":
        """Return a context whose database has only one scope's records. It has no vault and no wiki."""
        scoped = copy(self)
        scoped._whole, scoped.db, scoped.wiki = self.whole, scopes.within(self.db, scope), None
        scoped.engine = SearchEngine(self.kb_id, scoped.db, self.models, self.settings)
        scoped.vault_sync = VaultSync(scoped.db, self.settings.home, (), takes_any_folder=False, literal=True)
        return scoped

    def working_directory(self) -> Path | None:
        """Return where the caller works, if this is the knowledge base that its settings choose for that."""
        with suppress(OSError):  # The directory may have been deleted.
            if self.kb_id.lower() == self.settings.kb.lower() and not self.wiki:
                return self._directory()
        return None

    def actor(self, trust: str) -> Actor:
        """Return who the audit log names for a change that this caller makes at `trust`."""
        return Actor(self.channel, trust_rank(trust), *caller.get())
