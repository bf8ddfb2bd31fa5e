"""A folder or a PostgreSQL database of knowledge bases."""

import os
import threading
import time
from contextlib import closing, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

from memex.api.chores import Chores
from memex.domain import db_urls, limits, setting_files, settings, times
from memex.domain.errors import AlreadyExistsError, MemexError
from memex.domain.hooks import HookSettings
from memex.domain.names import DEFAULT_KB
from memex.domain.records import Progress, no_progress
from memex.domain.reports import Check, KnowledgeBaseInfo, ModelInfo
from memex.domain.setting_files import Layer
from memex.domain.settings import Settings
from memex.domain.vocabulary import USER, Actor
from memex.models import naming
from memex.models.cache import ModelCache
from memex.models.credentials import Credentials
from memex.storage import properties, vaults
from memex.storage.database import Transaction
from memex.storage.library import FirstRows, Library
from memex.storage.sqlite.library import SqliteLibrary

# The engine loads with the first knowledge base, so that a server can greet its client before.
if TYPE_CHECKING:
    from memex.api.context import Context
    from memex.api.knowledge_base import KnowledgeBase
    from memex.api.tokens import Tokens
    from memex.api.wikis import Wikis

# How long opening a knowledge base may spend on what hooks have spooled.
_SPOOL_SECONDS = 3


def open(db: str | os.PathLike[str] | None = None) -> "Memex":
    """The knowledge bases at `db`, a folder or a `postgresql://` URL; by default the settings say where."""
    return Memex(settings.load(db=None if db is None else os.fspath(db)), channel="python")


def store_spooled(chosen: HookSettings, until: float) -> None:
    """For a hook, which can wait for no lock or transcript past the monotonic time `until`."""
    from memex.api import spooled

    place = {"db": chosen.url or str(chosen.folder), "kb": chosen.kb}
    layers = [*setting_files.read_layers(settings.KEYS, (), {})[0], Layer("the hook", place)]
    with Memex(settings.combine(layers), channel="hook", busy_seconds=(until - time.monotonic()) / 2) as mx:
        spooled.store(mx._context(chosen.kb), until)


class Memex:
    """Get one from `memex.open`, and close it or use it in a `with` block."""

    def __init__(
        self,
        chosen: Settings,
        *,
        channel: str,
        serving: bool = False,
        busy_seconds: float | None = None,
        read_only: bool = False,
    ) -> None:
        """With `read_only`, writes are refused and reads record nothing: no use, query or reindexing."""
        self._settings, self._channel, self._serving = chosen, channel, serving
        self._library, self._read_only = _library_of(chosen, busy_seconds, read_only), read_only
        self._models = ModelCache(chosen)
        self._credentials = Credentials(chosen.home)
        self._open: dict[str, Context] = {}
        self._lock = threading.Lock()
        self._chores = Chores(self, for_every_kb=channel == "http") if serving else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def tokens(self) -> "Tokens":
        """The bearer tokens of `memex serve`."""
        from memex.api.tokens import Tokens

        return Tokens(self._library, self._channel)

    @property
    def wikis(self) -> "Wikis":
        """The knowledge bases whose pages an agent maintains."""
        from memex.api.wikis import Wikis

        return Wikis(self)

    def kb(self, kb_id: str | None = None) -> "KnowledgeBase":
        """A knowledge base, by default the one in the settings. Only `default` is made on first use."""
        from memex.api import spooled
        from memex.api.knowledge_base import KnowledgeBase

        context = self._context(self._settings.kb if kb_id is None else kb_id)
        spooled.store(context, time.monotonic() + _SPOOL_SECONDS)
        return KnowledgeBase(context, self)

    def create_kb(
        self,
        kb_id: str,
        *,
        name: str | None = None,
        description: str | None = None,
        model: str | None = None,
        llm: str | None = None,
        model_url: str | None = None,
        llm_url: str | None = None,
    ) -> "KnowledgeBase":
        """`model` embeds and `llm` extracts. Each is `provider/model`, at its URL or the provider's own."""
        from memex.api import choosing
        from memex.text.secrets import redact_json

        first_rows = partial(
            self._first_rows,
            model=naming.embedder(model or self._settings.model, model_url),
            llm=choosing.llm_name(llm, llm_url),
            name=redact_json(limits.check_label("the name", name)),
            description=redact_json(limits.check_label("the description", description)),
        )
        if not self._create(kb_id, first_rows):
            raise AlreadyExistsError(f"the knowledge base {self._library.find(kb_id)!r} already exists")
        return self.kb(kb_id)

    def list_kbs(self) -> list[KnowledgeBaseInfo]:
        return [self.kb(kb_id).info() for kb_id in self._library.ids()]

    def list_kb_ids(self) -> list[str]:
        """Without opening any, so that one damaged file does not hide the rest."""
        return self._library.ids()

    def delete_kb(self, kb_id: str, *, trash: bool = False) -> None:
        """Erase a knowledge base with its keys and automatic backups, or move them all to the trash.

        Erasing an id that is only in the trash erases it there. A wiki's files go with it.
        """
        with self.wikis._leaving(kb_id, "trash" if trash else "erase"):
            self._delete(kb_id, trash)

    def _delete(self, kb_id: str, trash: bool) -> None:
        with self._lock:
            if context := self._open.pop(kb_id.lower(), None):
                context.close()
            if trash:
                self._credentials.move(*self._library.trash(kb_id, Actor(self._channel, USER)))
                return
            for location in self._library.delete(kb_id, Actor(self._channel, USER)):
                self._credentials.drop(location)

    def doctor(
        self, kb_id: str | None = None, *, repair: bool = False, progress: Progress = no_progress
    ) -> list[Check]:
        """Like `KnowledgeBase.doctor`, but also for one that is too damaged to open."""
        from memex.api import doctor

        return doctor.examine(self, self._settings.kb if kb_id is None else kb_id, repair, progress)

    def list_trash(self) -> list[str]:
        """The ids that `restore_kb` takes."""
        return self._library.trashed_ids()

    def restore_kb(self, kb_id: str, *, new_id: str | None = None) -> "KnowledgeBase":
        """Bring a knowledge base back from the trash, under `new_id` if its own has been taken since."""
        self.wikis._require_room(kb_id, new_id or kb_id)
        self._credentials.move(*self._library.restore(kb_id, new_id, Actor(self._channel, USER)))
        return self.kb(new_id or kb_id)

    def list_models(self) -> list[ModelInfo]:
        return self._models.known()

    def pull_model(self, name: str | None = None, *, progress: Progress = no_progress) -> ModelInfo:
        """Download a model unless it is cached, by default the one for new knowledge bases."""
        name = naming.any_model(name or self._settings.model)
        return self._models.pull(name, progress) if naming.is_local(name) else naming.describe(name)

    def close(self) -> None:
        if self._chores:
            self._chores.stop()
        if "tokens" in vars(self):
            self.tokens._close()
        with self._lock:
            contexts, self._open = list(self._open.values()), {}
        for context in contexts:
            from memex.api import backups  # Only now, since it loads the engine.

            with suppress(MemexError):  # A job that cannot be handed back is taken over when its lease ends.
                context.worker.hand_back()
                context.distiller.hand_back()
                if context.wiki:
                    context.wiki.worker.hand_back()
            backups.start_if_due(context)
            context.close()
        self._library.close()

    def _context(self, kb_id: str) -> "Context":
        if (context := self._open.get(kb_id.lower())) and context.db.is_current():
            return context
        from memex.api.context import Context
        from memex.models.kb_models import KbModels

        with self._lock:
            if context := self._open.get(kb_id.lower()):
                if context.db.is_current():
                    return context
                self._open.pop(kb_id.lower()).close()
            if kb_id.lower() == DEFAULT_KB and not self._read_only and not self._library.find(DEFAULT_KB):
                self._create(
                    DEFAULT_KB, partial(self._first_rows, model=naming.embedder(self._settings.model))
                )
            known = self._library.require(kb_id)
            db = self._library.open(known, self._first_rows)
            models = KbModels(db, self._library.location(known), self._settings)
            context = Context(known, self._library, db, self._settings, models, self._channel, self._serving)
            self._open[known.lower()] = context
            return context

    def _close_context(self, kb_id: str) -> None:
        with self._lock:
            if context := self._open.pop(kb_id.lower(), None):
                context.close()

    def _create(self, kb_id: str, first_rows: FirstRows) -> bool:
        if created := self._library.create(kb_id, first_rows, Actor(self._channel, USER)):
            self._credentials.drop(self._library.location(kb_id))  # Left by a file that was removed by hand.
        return created

    def _first_rows(self, tx: Transaction, model: str | None = None, **labels: str | None) -> None:
        model = model or naming.embedder(self._settings.model)
        properties.put(tx, model=model, created_at=str(times.now()), **labels)

    def _current(self) -> list["Context"]:
        with self._lock:
            contexts = list(self._open.values())
        return [context for context in contexts if context.db.is_current()]

    def _has_vault(self) -> bool:
        """Whether the knowledge base of the settings has one. Telling needs no engine, and makes nothing."""
        if not (known := self._library.find(self._settings.kb)):
            return False
        with closing(self._library.open(known, self._first_rows)) as db, db.read() as tx:
            return any(vault.attached for vault in vaults.known(tx))


def _library_of(chosen: Settings, busy_seconds: float | None, read_only: bool) -> Library:
    folder = chosen.db_folder
    if not db_urls.is_url(chosen.db):
        return SqliteLibrary(folder, busy_seconds, read_only)
    from memex.storage.postgres.library import PostgresLibrary

    return PostgresLibrary(chosen.db, folder, busy_seconds, read_only)
