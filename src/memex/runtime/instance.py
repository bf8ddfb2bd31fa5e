"""The knowledge bases that one process has open, and the work done for them in the background.

`Runtime` opens, creates and deletes them. A separate process takes their backups. In a server,
`BackgroundWork` runs jobs, answers hooks and does upkeep between calls.

This module is imported at every start, so it imports the engine only when a knowledge base is opened.
"""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, NoReturn

from memex.domain import setting_files, times
from memex.domain import settings as settings_loader
from memex.domain.errors import InvalidInputError, MemexError, NotAllowedError, NotFoundError
from memex.domain.hooks import HookSettings
from memex.domain.names import DEFAULT_KB, USER, Actor, check_kb_id
from memex.domain.processes import start_detached
from memex.domain.setting_files import Layer
from memex.domain.settings import Settings
from memex.models import cache, catalog
from memex.models.providers.keys import Credentials
from memex.storage import properties
from memex.storage.catalog import Catalog
from memex.storage.database import Database, Transaction
from memex.storage.files import vaults
from memex.storage.sqlite import paths
from memex.storage.sqlite.catalog import SqliteCatalog

if TYPE_CHECKING:
    from memex.runtime.context import Context
    from memex.runtime.conversations import HookServer
    from memex.wiki.directory import Folder

# The engine is imported with the first knowledge base, so that a server can greet its client before that.

# How long opening a knowledge base may spend on storing what hooks have spooled.
SPOOL_SECONDS_ON_OPEN = 3
# How long a change to a whole wiki waits for its running job.
WIKI_LOCK_SECONDS = 3

Deletion = Literal["erase", "keep_files", "trash"]


class Guest(NamedTuple):
    """Another process, for which this one works. It shares the vector index of the `host`."""

    cwd: Path
    host: "Runtime"
    # Whether its environment has other keys or addresses for providers than that of this process.
    has_other_keys: bool
    has_left: Callable[[], bool]
    send_away: Callable[[], None]

    def refuse(self) -> NoReturn:
        self.send_away()
        raise NotAllowedError("this has to be done in the process that was asked")


class Runtime:
    """Opens, creates and deletes the knowledge bases of a folder or a PostgreSQL database."""

    def __init__(
        self,
        settings: Settings,
        *,
        channel: str,
        serving: bool = False,
        busy_seconds: float | None = None,
        read_only: bool = False,
        guest: Guest | None = None,
    ) -> None:
        self.settings = settings
        self.channel = channel
        self.read_only = read_only
        self.actor = Actor(channel, USER)
        self.library = _open_library(settings, busy_seconds, read_only)
        self.credentials = Credentials(settings.home)
        # Where the caller works, if that is not the working directory of this process.
        self.directory = guest.cwd if guest else None
        self._guest = guest
        self._serving = serving
        self._contexts: dict[str, Context] = {}
        self._control_db: Database | None = None
        self._lock, self._control_lock = threading.Lock(), threading.Lock()

    def open(self, kb_id: str) -> "Context":
        """Return a knowledge base's context for a caller, after storing what hooks have spooled for it."""
        from memex.runtime import freshness

        context = self.context(kb_id)
        freshness.store_spool(context, SPOOL_SECONDS_ON_OPEN)
        return context

    def context(self, kb_id: str) -> "Context":
        """Return a knowledge base's context, opening it if need be. Only `default` is made on first use."""
        context = self._find_or_open(kb_id)
        if self._guest and self._guest.has_other_keys and _uses_a_provider(context):
            self._guest.refuse()
        return context

    def _find_or_open(self, kb_id: str) -> "Context":
        if (context := self._contexts.get(kb_id.lower())) and context.db.is_current():
            return context
        from memex.runtime.context import Context

        with self._lock:
            if context := self._contexts.get(kb_id.lower()):
                if context.db.is_current():
                    return context
                self._contexts.pop(kb_id.lower()).close()
            if kb_id.lower() == DEFAULT_KB and not self.read_only and not self.library.find(DEFAULT_KB):
                self.create(DEFAULT_KB, model=catalog.embedder_name(self.settings.model))
            known = self.library.require(kb_id)
            db = self.library.open(known, self._write_first_rows)
            context = Context(
                known,
                self.library,
                db,
                self.settings,
                channel=self.channel,
                serving=self._serving,
                directory=lambda: self.directory or Path.cwd(),
                cwd=self._guest.cwd if self._guest else Path(),
            )
            if self._guest:
                context.has_left = self._guest.has_left
                if known.lower() == self.settings.kb.lower():
                    context.engine.index_owner = self._guest.host.context(known).engine
            _attach_wiki(context)
            self._contexts[known.lower()] = context
            return context

    def all_contexts(self) -> list["Context"]:
        return [self.context(kb_id) for kb_id in self.library.ids()]

    def open_contexts(self) -> list["Context"]:
        """Return the open contexts, except those whose database has since been deleted or replaced."""
        with self._lock:
            contexts = list(self._contexts.values())
        return [context for context in contexts if context.db.is_current()]

    def control_db(self) -> Database:
        """Return the database that holds the tokens. It stays open, since a server asks on every request."""
        with self._control_lock:
            if not (self._control_db and self._control_db.is_current()):
                if self._control_db:
                    self._control_db.close()
                self._control_db = self.library.open_control()
            return self._control_db

    def has_vault(self) -> bool:
        """Return whether the settings' knowledge base has a vault. This makes none, and loads no engine."""
        if not (known := self.library.find(self.settings.kb)):
            return False
        with closing(self.library.open(known, self._write_first_rows)) as db, db.read() as tx:
            return any(vault.attached for vault in vaults.get_all(tx))

    def create(self, kb_id: str, **values: str | None) -> bool:
        """Create a knowledge base with these properties. Return False if the id is taken."""
        created = self.library.create(kb_id, lambda tx: self._write_first_rows(tx, **values), self.actor)
        if created:
            self.credentials.drop(self.library.location(kb_id))  # Left by a file that was removed by hand.
        return created

    def delete(self, kb_id: str, how: Deletion) -> None:
        """Erase a knowledge base or move it to the trash. A wiki's files go with it, unless they are kept."""
        with self._deleting_wiki_files(kb_id, how), self._lock:
            if context := self._contexts.pop(kb_id.lower(), None):
                context.close()
            if how == "trash":
                self.credentials.move(*self.library.trash(kb_id, self.actor))
            else:
                for location in self.library.delete(kb_id, self.actor):
                    self.credentials.drop(location)

    def restore(self, kb_id: str, new_id: str | None) -> None:
        """Bring a knowledge base back from the trash. A wiki must not land on files that another has left."""
        target = self.wiki_folder(new_id or kb_id).root
        if (
            self.wiki_folder(kb_id).is_in_trash()
            and target.exists()
            and not self.library.find(new_id or kb_id)
        ):
            raise InvalidInputError(f"{target} exists; run: memex kb restore {kb_id} --as NEW_ID")
        self.credentials.move(*self.library.restore(kb_id, new_id, self.actor))

    def wiki_folder(self, wiki_id: str) -> "Folder":
        from memex.wiki.directory import Folder

        return Folder(self.settings.db_folder, check_kb_id(wiki_id))

    def require_wiki_id(self, wiki_id: str) -> None:
        """Raise `NotFoundError` for an unknown wiki. The library's error would say `memex kb create`."""
        if not self.library.find(wiki_id) and not self.wiki_folder(wiki_id).is_in_trash():
            raise NotFoundError(f"there is no wiki {wiki_id!r}; see: memex wiki list")

    def close_context(self, kb_id: str) -> None:
        with self._lock:
            if context := self._contexts.pop(kb_id.lower(), None):
                context.close()

    def close(self) -> None:
        """Hand back running jobs, start any backup that is due, and close every database."""
        if self._control_db:
            self._control_db.close()
        with self._lock:
            contexts, self._contexts = list(self._contexts.values()), {}
        for context in contexts:
            with suppress(MemexError):  # A job that cannot be handed back is taken over when its lease ends.
                context.hand_back_jobs()
            start_backup_if_due(context)
            context.close()
        self.library.close()

    def _write_first_rows(self, tx: Transaction, model: str | None = None, **values: str | None) -> None:
        model = model or catalog.embedder_name(self.settings.model)
        properties.put(tx, model=model, created_at=str(times.now()), **values)

    @contextmanager
    def _deleting_wiki_files(self, kb_id: str, how: Deletion) -> Iterator[None]:
        """Lock a wiki's folder while its knowledge base is deleted, and then treat the files likewise."""
        from memex.wiki.directory import remove_tree

        known, queue = self.library.find(kb_id), None
        if known and self.wiki_folder(known).root.exists():
            with suppress(MemexError):  # A damaged knowledge base can still be deleted, and its files stay.
                queue = self.context(known).wiki
        if not queue:
            yield
            if not known and how == "erase":
                self.wiki_folder(kb_id).empty_trash()
            return
        folder = queue.site.folder
        with folder.locked("job", WIKI_LOCK_SECONDS), folder.locked("files"):
            marker = folder.marker()
            yield
            if how == "trash":
                folder.move_to_trash(marker.token or "")
            elif how == "keep_files":
                folder.drop_credentials()
                remove_tree(folder.work)
                folder.mark(marker._replace(token=None))
            else:
                remove_tree(folder.root)


def _open_library(settings: Settings, busy_seconds: float | None, read_only: bool) -> Catalog:
    folder = settings.db_folder
    if not setting_files.is_db_url(settings.db):
        return SqliteCatalog(folder, busy_seconds, read_only)
    from memex.storage.postgres.catalog import PostgresCatalog

    return PostgresCatalog(settings.db, folder, busy_seconds, read_only)


def _uses_a_provider(context: "Context") -> bool:
    with context.db.read() as tx:
        values = properties.get_all(tx)
    embedders = filter(None, (values["model"], values.get("previous_model")))
    return "llm" in values or not all(map(catalog.is_local, embedders))


def _attach_wiki(context: "Context") -> None:
    """Give the context its wiki's queue, if the knowledge base is a wiki."""
    with context.db.read() as tx:
        token = properties.get_all(tx).get("wiki")
    if not token:
        return
    from memex.runtime import reads
    from memex.wiki.directory import Folder, WikiContext
    from memex.wiki.worker import open_queue

    site = WikiContext(
        folder=Folder(context.settings.db_folder, context.kb_id),
        db=context.db,
        settings=context.settings,
        models=context.models,
        vault_sync=context.vault_sync,
        search=partial(reads.search_for_wiki, context),
    )
    run_jobs = None if context.waiting.serving else partial(context.run_jobs, None, None)
    context.wiki = open_queue(site, token, context.actor("user"), run_jobs)


def store_spooled(hook: HookSettings, home: Path, until: float) -> None:
    """Store the spool, and the shared files of the project at `home`, for a hook.

    It waits for no lock or transcript past the monotonic time `until`.
    """
    from memex.hooks import shared_files
    from memex.runtime import freshness, shared_index

    place = {"db": hook.url or str(hook.folder), "kb": hook.kb}
    layers = [*setting_files.read_layers(settings_loader.KEYS, (), {})[0], Layer("the hook", place)]
    settings = settings_loader.combine(layers)
    with closing(Runtime(settings, channel="hook", busy_seconds=(until - time.monotonic()) / 2)) as runtime:
        context = runtime.context(hook.kb)
        freshness.store_spool(context, until - time.monotonic())
        shared_index.catch_up(context, shared_files.list_files(home), until)


def start_backup_if_due(context: "Context") -> bool:
    """Start the backup process if it has work. Return False, as a background step that has no more to do."""
    from memex.runtime import backups

    with suppress(MemexError, OSError, RuntimeError):
        if backups.claim_attempt(context):
            _start_backup_process(context)
    return False


def _start_backup_process(context: "Context") -> None:
    program = f"import sys; from {__name__} import run_backup_process; run_backup_process(sys.argv[1])"
    start_detached("-c", program, context.kb_id, db=context.settings.db_place)


def run_backup_process(kb_id: str) -> None:
    """Finish any erasing that was put off, and take a backup if one is due. A failure is logged."""
    from memex.hooks import spool
    from memex.runtime import backups

    if sys.platform != "win32":
        os.nice(10)
    with closing(Runtime(settings_loader.load(), channel=backups.CHANNEL)) as runtime:
        if not runtime.library.find(kb_id):  # Opening `default` would make it again.
            return
        try:
            context = runtime.context(kb_id)
            backups.finish_erasing(context)
            if backups.is_due(context):
                backups.take(context)
        except (MemexError, OSError) as error:
            spool.record_failure(
                paths.hooks_folder(runtime.settings.db_folder, kb_id), backups.CHANNEL, error
            )


_IDLE_SECONDS = 1.0
MAX_MODEL_IDLE_SECONDS = 600.0

log = logging.getLogger(__name__)


class Background:
    """Repeats some work until it is stopped, and pauses for a second whenever there was none to do."""

    def __init__(self, work: Callable[[], Iterable[Callable[[], bool]]]) -> None:
        """Start the thread. `work` lists the steps of one round; each returns whether it did something."""
        self._work = work
        self._stopped = threading.Event()
        threading.Thread(target=self._run, name="memex-jobs", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        busy = False  # Waiting first keeps a server's start-up free of this work.
        while not self._stopped.wait(0 if busy else _IDLE_SECONDS):
            cache.free_idle(MAX_MODEL_IDLE_SECONDS)
            busy = False
            with _logging_failure():
                for step in self._work():
                    with _logging_failure():
                        busy |= step()


@contextmanager
def _logging_failure() -> Iterator[None]:
    """Log a failure at debug level. The work is retried every second, so warnings would flood the log."""
    try:
        yield
    except Exception:
        log.debug("background work failed", exc_info=True)


Steps = list[Callable[[], bool]]

SECONDS_BETWEEN_BACKUP_CHECKS, SECONDS_BETWEEN_SYNCS = 30, 30


class BackgroundWork:
    """The threads of a server. They import the engine, so that the server's start does not wait for it."""

    def __init__(self, runtime: Runtime, run_upkeep: Callable[["Context"], object]) -> None:
        """`run_upkeep` is called often with each open knowledge base, and does a round when one is due."""
        self._runtime, self._run_upkeep = runtime, run_upkeep
        self._serves_all_kbs = runtime.channel == "http"
        self._hook_server: HookServer | None = None
        self._lock, self._stopped = threading.Lock(), False
        self._next_backup_check = 0.0
        self._threads = list(map(Background, (self._main_steps, self._distilling_steps, self._sync_steps)))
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
        from memex.runtime.conversations import HookServer

        with self._lock:
            if self._stopped:
                return []
            if not self._hook_server:
                self._hook_server = HookServer(partial(self._runtime.context, self._runtime.settings.kb))
            return [self._hook_server.step]

    def _distilling_steps(self) -> Steps:
        return [context.distiller.run_one for context in self._runtime.open_contexts()]

    def _sync_steps(self) -> Steps:
        return [partial(self._try_sync, context) for context in self._runtime.open_contexts()]

    def _try_sync(self, context: "Context") -> bool:
        hooks_folder = paths.hooks_folder(context.settings.db_folder, context.kb_id)
        if not context.db.read_only and paths.claim_sync(hooks_folder, SECONDS_BETWEEN_SYNCS):
            from memex.runtime import sync

            sync.run(context, self._runtime.all_contexts, wait=False, lock_seconds=0)
        return False

    def _upkeep_steps(self) -> Steps:
        return [partial(self._try_upkeep, context) for context in self._runtime.open_contexts()]

    def _try_upkeep(self, context: "Context") -> bool:
        try:
            self._run_upkeep(context)
        except MemexError as error:
            log.warning("the upkeep of %s failed: %s", context.kb_id, error)
        return False
