"""`Memex`, a folder or a PostgreSQL database of knowledge bases, and `mx.tokens`, its servers' tokens."""

import builtins
import hashlib
import os
import secrets
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Self

from memex.domain import limits, settings, times
from memex.domain.errors import AlreadyExistsError, InvalidInputError, NotFoundError
from memex.domain.names import TRUSTS, choose, make_scope_name, new_id
from memex.domain.records import Progress, no_progress
from memex.domain.reports import Check, Grant, KnowledgeBaseInfo, ModelInfo, Token
from memex.domain.settings import Settings
from memex.models import catalog
from memex.models.cache import ModelCache
from memex.runtime.instance import BackgroundWork, Guest, Runtime
from memex.storage import catalog as storage_catalog
from memex.storage.operations import audit

if TYPE_CHECKING:
    from memex.api.knowledge_base import KnowledgeBase
    from memex.api.wiki import Wikis
    from memex.runtime.context import Context

# The engine is imported with the first knowledge base, so that a server can greet its client before that.


def open(db: str | os.PathLike[str] | None = None) -> "Memex":
    """Return the knowledge bases at `db`, a folder or a `postgresql://` URL.

    By default the settings say where they are. Raises `InvalidInputError` if a setting is wrong.
    """
    return Memex(settings.load(db=None if db is None else os.fspath(db)), channel="python")


class Memex:
    """The knowledge bases in one place. Get one from `memex.open`, and close it or use it in a `with` block.

    Any method may raise `InvalidInputError` for a bad argument, `NotFoundError` for an unknown id, and
    `StorageError` if a database cannot be used. `progress` is called with a stage, the amount done and the
    total.
    """

    def __init__(
        self,
        chosen: Settings,
        *,
        channel: str,
        serving: bool = False,
        busy_seconds: float | None = None,
        read_only: bool = False,
        guest: Guest | None = None,
    ) -> None:
        """Open the place that the `chosen` settings name, for the front end called `channel`.

        A process that is `serving` runs jobs in background threads. `busy_seconds` limits the wait for a
        database's lock. With `read_only`, writes are refused and reads record nothing: no use, query or
        reindexing. A `guest` is another process, for which this one works.
        """
        self._settings = chosen
        self._runtime = Runtime(
            chosen,
            channel=channel,
            serving=serving,
            busy_seconds=busy_seconds,
            read_only=read_only,
            guest=guest,
        )
        self._models = ModelCache(chosen)
        self._background = BackgroundWork(self._runtime, _run_upkeep) if serving else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def tokens(self) -> "Tokens":
        """The bearer tokens of `memex serve`."""
        return Tokens(self._runtime)

    @property
    def wikis(self) -> "Wikis":
        """The knowledge bases whose pages an agent maintains."""
        from memex.api.wiki import Wikis

        return Wikis(self._runtime)

    def kb(self, kb_id: str | None = None) -> "KnowledgeBase":
        """Return the knowledge base `kb_id`, by default the one in the settings.

        Only `default` is made on first use. Any other that does not exist raises `NotFoundError`.
        """
        from memex.api.knowledge_base import KnowledgeBase

        return KnowledgeBase(self._runtime.open(self._settings.kb if kb_id is None else kb_id), self._runtime)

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
        """Create the knowledge base `kb_id`, with a `name` and `description` to show, and return it.

        `model` embeds and `llm` extracts. Each is `provider/model`, at `model_url` or `llm_url` or else at
        the provider's own URL. `model` may also be a local model, and defaults to the one in the settings.
        Raises `InvalidInputError` if the id is taken.
        """
        from memex.runtime import config
        from memex.text.secrets import redact_json

        created = self._runtime.create(
            kb_id,
            model=catalog.embedder_name(model or self._settings.model, model_url),
            llm=config.llm_name(llm, llm_url),
            name=redact_json(limits.check_label("the name", name)),
            description=redact_json(limits.check_label("the description", description)),
        )
        if not created:
            raise AlreadyExistsError(
                f"the knowledge base {self._runtime.library.find(kb_id)!r} already exists"
            )
        return self.kb(kb_id)

    def list_kbs(self) -> list[KnowledgeBaseInfo]:
        """Open every knowledge base, and return the name and models of each."""
        return [self.kb(kb_id).info() for kb_id in self._runtime.library.ids()]

    def list_kb_ids(self) -> list[str]:
        """Return the knowledge bases' ids. None is opened, so one damaged file does not hide the rest."""
        return self._runtime.library.ids()

    def delete_kb(self, kb_id: str, *, trash: bool = False) -> None:
        """Erase the knowledge base `kb_id` with its keys and automatic backups. A wiki's files go with it.

        With `trash`, move them all to the trash instead. Erasing an id that is only in the trash erases it
        there.
        """
        self._runtime.delete(kb_id, "trash" if trash else "erase")

    def doctor(
        self, kb_id: str | None = None, *, repair: bool = False, progress: Progress = no_progress
    ) -> list[Check]:
        """Check the knowledge base `kb_id`, even if it is too damaged to open, and return the findings.

        By default it is the one in the settings. `repair` and `progress` are as for `KnowledgeBase.doctor`.
        """
        from memex.runtime import health

        return health.examine(self._runtime, self._settings.kb if kb_id is None else kb_id, repair, progress)

    def list_trash(self) -> list[str]:
        """Return the ids in the trash, which `restore_kb` takes."""
        return self._runtime.library.trashed_ids()

    def restore_kb(self, kb_id: str, *, new_id: str | None = None) -> "KnowledgeBase":
        """Bring the knowledge base `kb_id` back from the trash, and return it.

        Raises `InvalidInputError` if its id has been taken since; give it a `new_id` then.
        """
        from memex.runtime import sync

        self._runtime.restore(kb_id, new_id)
        sync.resume_after_trash(self._runtime.context(new_id or kb_id), self._runtime.all_contexts)
        return self.kb(new_id or kb_id)

    def list_models(self) -> list[ModelInfo]:
        """Return the local models that Memex knows, and whether each is downloaded."""
        return self._models.known()

    def pull_model(self, name: str | None = None, *, progress: Progress = no_progress) -> ModelInfo:
        """Download the model `name` unless it is cached, reporting to `progress`, and return its description.

        By default it is the model for new knowledge bases. Raises `ModelUnavailableError` if it cannot be
        had.
        """
        name = catalog.canonical_name(name or self._settings.model)
        return (
            self._models.pull(name, progress) if catalog.is_local(name) else catalog.describe_external(name)
        )

    def close(self) -> None:
        """Stop background work, return running jobs to the queue, and close every knowledge base."""
        if self._background:
            self._background.stop()
        self._runtime.close()


def runtime_of(mx: Memex) -> Runtime:
    """Return the runtime behind a `Memex`, for the rest of `api`. An attribute would make it public."""
    return mx._runtime


def _run_upkeep(context: "Context") -> None:
    from memex.api.upkeep import run_if_due

    run_if_due(context)


_SECRET_PREFIX = "memex_"


class Tokens:
    """The tokens of a server. Only a hash of each secret is stored.

    Any method may raise `InvalidInputError` for a bad argument, and `StorageError` if the database fails.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def create(
        self,
        name: str,
        *,
        kbs: str | Sequence[str] | None,
        write: bool = False,
        trust: str = "agent",
        ttl: str | None = None,
        scope: str | Sequence[str] | None = None,
    ) -> Token:
        """Create the token `name`, and return it with its `secret`, which is shown only this once.

        It reaches the knowledge bases `kbs`; None means all, present and future. It can only read unless
        `write` is true, and then writes at `trust`. It expires after `ttl`, such as "30d". `scope` holds it
        to the segments of `KnowledgeBase.scoped`, given as a list or with slashes between. Raises
        `NotFoundError` for an unknown knowledge base, and `InvalidInputError` if a live token has the name.
        """
        segments = scope.split("/") if isinstance(scope, str) else scope
        kbs = [kbs] if isinstance(kbs, str) else kbs
        if kbs is not None and not kbs:
            raise InvalidInputError("kbs is empty; name a knowledge base, or pass None for all of them")
        now, secret = _now(), new_secret()
        token = Token(
            id=new_id(),
            name=" ".join(limits.check_text("the token's name", name, 200).split()),
            kbs=None
            if kbs is None
            else sorted({self._runtime.library.require(kb_id).lower() for kb_id in kbs}),
            write=write,
            scope=None if segments is None else make_scope_name(segments).rstrip("/"),
            trust=choose("trust", trust, TRUSTS),
            created_at=now,
            expires_at=None if ttl is None else times.to_datetime(times.now() + times.parse_duration(ttl)),
        )
        if token.trust != "agent" and not write:
            raise InvalidInputError(f"a token that only reads has no use for {trust} trust; add --write")
        with self._runtime.control_db().write() as tx:
            if any(
                other.name == token.name and other.is_live(now) for other in storage_catalog.list_tokens(tx)
            ):
                raise InvalidInputError(f"a token is already called {token.name!r}; revoke it, or rename")
            storage_catalog.add_token(tx, token, _hash_secret(secret))
            audit.record(tx, self._runtime.actor, "create token", f"token {token.id}")
        return replace(token, secret=secret)

    def list(self, *, ended: bool = False) -> builtins.list[Token]:
        """Return the live tokens, newest first. `ended` adds those that were revoked or have expired."""
        with self._runtime.control_db().read() as tx:
            return [token for token in storage_catalog.list_tokens(tx) if ended or token.is_live(_now())]

    def revoke(self, name: str) -> Token:
        """Revoke the token with this `name` or id, and return it. Raises `NotFoundError` if none is live.

        A running server refuses it from its next request on.
        """
        with self._runtime.control_db().write() as tx:
            for token in storage_catalog.list_tokens(tx):
                if name in (token.name, token.id) and token.is_live(now := _now()):
                    storage_catalog.revoke_token(tx, token.id, times.from_datetime(now))
                    audit.record(tx, self._runtime.actor, "revoke token", f"token {token.id}")
                    return replace(token, revoked_at=now)
        raise NotFoundError(f"there is no live token {name[:80]!r}; list them with: memex token ls")


def grant_of(runtime: Runtime, secret: str) -> Grant | None:
    """Return what the token with this secret allows, or None if there is no such live token."""
    with runtime.control_db().read() as tx:
        token = storage_catalog.token_with_hash(tx, _hash_secret(secret))
    if not token or not token.is_live(_now()):
        return None
    kbs = None if token.kbs is None else frozenset(token.kbs)
    return Grant(
        kbs=kbs,
        write=token.write,
        trust=token.trust,
        token_id=token.id,
        token_name=token.name,
        scope=token.scope,
    )


def new_secret() -> str:
    return _SECRET_PREFIX + secrets.token_hex(32)


def _hash_secret(secret: str) -> str:
    """Hash a secret. It is 256 random bits, so a slow or salted hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()


def _now() -> datetime:
    return times.to_datetime(times.now())
