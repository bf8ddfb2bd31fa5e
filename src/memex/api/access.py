"""What one caller of a server may see and do. Tools and routes reach knowledge bases only through here.

A server knows its owner by the `OwnerToken`: whoever can read `serve.token` in Memex's folder.
"""

from __future__ import annotations

import hmac
import logging
import stat
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memex.api.memex import Memex, grant_of, new_secret, runtime_of
from memex.domain import limits
from memex.domain.errors import InvalidInputError, MemexError, NotAllowedError, NotFoundError
from memex.domain.names import DEFAULT_KB, check_kb_id, id_in, source_address, trust_rank
from memex.domain.records import Job, Source
from memex.domain.reports import Grant, own_uid
from memex.domain.results import Episode
from memex.domain.settings import Settings
from memex.models import catalog
from memex.models.providers import services
from memex.storage import durable
from memex.storage.files import wikis

if TYPE_CHECKING:
    from memex.api.knowledge_base import KnowledgeBase
    from memex.api.wiki import Wiki
    from memex.domain.reports import KnowledgeBaseInfo
    from memex.domain.vaults import WikiInfo
    from memex.runtime.context import Context


@dataclass(frozen=True, kw_only=True)
class Totals:
    """The counts of several knowledge bases together. `kb_id` is set when only one was asked for."""

    kb_id: str | None = None
    total_episodes: int
    total_entities: int
    total_relations: int
    total_communities: int
    db_size_bytes: int
    last_ingestion: datetime | None
    last_decay_run: datetime | None


class Access:
    """The knowledge bases as one caller sees them. What its `Grant` forbids raises `NotAllowedError`."""

    def __init__(self, mx: Memex, grant: Grant) -> None:
        self._mx, self._runtime, self.grant = mx, runtime_of(mx), grant

    def kb(self, kb_id: str | None = None) -> KnowledgeBase:
        """Return a knowledge base: by default the server's own, or the only one that the grant reaches."""
        from memex.api.knowledge_base import context_of, in_scope

        if kb_id is None and not self.grant.is_for_all and len(reachable := self.kb_ids()) == 1:
            [kb_id] = reachable
        kb_id = self._require_reach(self._runtime.settings.kb if kb_id is None else kb_id)
        kb = self._mx.kb(kb_id)
        # Checked again on the database that is returned, which may have been replaced meanwhile.
        if not self._ownership_allows(context_of(kb)):
            raise self._refusal(kb_id)
        return in_scope(kb, f"{self.grant.scope}/") if self.grant.scope else kb

    def has_vault(self) -> bool:
        """Return whether the knowledge base that `kb()` gives has a vault."""
        return self._runtime.has_vault() if self.grant.is_for_all else bool(self.kb().vaults.visible())

    def kb_ids(self) -> list[str]:
        return list(filter(self._reaches, self._runtime.library.ids()))

    def kbs(self, only: str | None = None) -> list[KnowledgeBase]:
        """Return the knowledge base `only`, or all that the caller reaches."""
        if only:
            return [self.kb(only)]
        return [self.kb(kb_id) for kb_id in self.kb_ids()]

    def list_kbs(self, *, limit: int = 50, offset: int = 0) -> list[KnowledgeBaseInfo]:
        """Describe the knowledge bases that the caller reaches, newest first."""
        limits.check_page(limit, offset)
        found = sorted((kb.info() for kb in self.kbs()), key=lambda info: info.created_at, reverse=True)
        return found[offset : offset + limit]

    def create_kb(
        self,
        kb_id: str,
        *,
        name: str | None = None,
        description: str | None = None,
        embed_provider: str | None = None,
        embed_model: str | None = None,
        llm_provider: str | None = None,
        llm_model: str | None = None,
    ) -> KnowledgeBase:
        self.require_write()
        if self.grant.uid is not None:
            raise NotAllowedError("the shared daemon serves only wikis; make one with: memex wiki create")
        self._require_all_kbs()
        model, llm = (
            _check_model("embed", embed_provider, embed_model),
            _check_model("llm", llm_provider, llm_model),
        )
        return self._mx.create_kb(kb_id, name=name, description=description, model=model, llm=llm)

    def trash_kb(self, kb_id: str) -> str:
        """Move a knowledge base to the trash, and return a message for the caller."""
        self.require_write()
        self._require_no_scope()
        self._mx.delete_kb(self._require_reach(kb_id), trash=True)
        return f"Moved {kb_id} to the trash; the user can undo this with: memex kb restore {kb_id}"

    def list_wikis(self) -> list[WikiInfo]:
        """Describe the wikis that the caller reaches, newest first."""
        from memex.api.knowledge_base import context_of

        found = [kb.wiki.info() for kb in self.kbs() if context_of(kb).wiki]
        return sorted(found, key=lambda info: info.created_at, reverse=True)

    def create_wiki(self, wiki_id: str, name: str | None) -> WikiInfo:
        self.require_write()
        self._require_all_kbs()
        return self._mx.wikis.create(wiki_id, name=name, owner=self.grant.uid).info()

    def wiki(self, wiki_id: str) -> Wiki:
        self._require_no_scope()
        self._runtime.require_wiki_id(self._require_reach(wiki_id))
        return self.kb(wiki_id).wiki

    def managed_wiki(self, wiki_id: str) -> Wiki:
        """Return a wiki for what only a person may decide: its set-up, credentials and held changes."""
        wiki = self.wiki(wiki_id)
        if not (self.has_trust("user") or self.grant.edits_files):
            raise NotAllowedError("only the user can do this: use memex wiki, or a token with user trust")
        return wiki

    def configure_wiki(self, wiki_id: str, *, model: str | None, **given: Any) -> WikiInfo:
        wiki = self.managed_wiki(wiki_id)
        if "://" in (model or ""):
            raise InvalidInputError("a base URL can be set only on the server, with: memex wiki config")
        return wiki.configure(model=model, **given)

    def destroy_wiki(self, wiki_id: str, keep_data: bool) -> str:
        """Destroy a wiki, and return a message for the caller.

        Only a person may erase text, so for any other caller the wiki goes to the trash.
        """
        if not (keep_data or self.has_trust("user")):
            return self.trash_kb(self.wiki(wiki_id).id)
        self._mx.wikis.destroy(self.managed_wiki(wiki_id).id, keep_data=keep_data)
        return f"Destroyed {wiki_id}" + (", and kept its pages and sources" if keep_data else "")

    def chown_wiki(self, wiki_id: str, uid: int) -> None:
        """Give a wiki to another user. Root may do so with any wiki, without being able to read it."""
        if self.grant.uid != 0:
            self.managed_wiki(wiki_id)
        if self.grant.uid is None:
            raise NotAllowedError("only the shared daemon knows users; on the server, run: memex wiki chown")
        self._mx.wikis.chown(wiki_id, uid)

    def totals(self, only: str | None = None) -> Totals:
        """Add up the counts of all knowledge bases that the caller reaches, or of `only` one."""
        found = [kb.stats() for kb in self.kbs(only)]
        return Totals(
            kb_id=found[0].kb_id if only else None,
            total_episodes=sum(stats.total_episodes for stats in found),
            total_entities=sum(stats.total_entities for stats in found),
            total_relations=sum(stats.total_relations for stats in found),
            total_communities=sum(stats.total_communities for stats in found),
            db_size_bytes=sum(stats.db_size_bytes for stats in found),
            last_ingestion=max(filter(None, (stats.last_ingestion for stats in found)), default=None),
            last_decay_run=max(filter(None, (stats.last_decay_run for stats in found)), default=None),
        )

    def jobs(
        self, only: str | None = None, *, status: str | None = None, limit: int = 50, offset: int = 0
    ) -> list[Job]:
        """Return the jobs of all knowledge bases that the caller reaches, or of `only` one, newest first."""
        end = sum(limits.check_page(limit, offset))
        found: list[Job] = []
        for kb in self.kbs(only):
            for start in range(0, end, limits.MAX_RESULTS):
                page = kb.jobs.list(status=status, limit=min(end - start, limits.MAX_RESULTS), offset=start)
                found += page
                if len(page) < limits.MAX_RESULTS:
                    break
        return sorted(found, key=lambda job: job.id, reverse=True)[offset:end]

    def job(self, job_id: str) -> Job:
        for kb in self.kbs():
            with suppress(NotFoundError):
                return kb.jobs.get(job_id)
        raise NotFoundError(f"there is no job {job_id[:80]!r}")

    def retry_job(self, job_id: str) -> Job:
        self.require_write()
        return self.kb(self.job(job_id).kb_id).jobs.retry(job_id)[0]

    def has_trust(self, trust: str) -> bool:
        return trust_rank(self.grant.trust) >= trust_rank(trust)

    def require_write(self) -> None:
        if not self.grant.write:
            raise NotAllowedError("this token can only read; one made with --write can do this")

    def _require_reach(self, kb_id: str) -> str:
        """Return the id if the caller reaches it. The refusal does not reveal whether it exists."""
        if not self._reaches(check_kb_id(kb_id)):
            raise self._refusal(kb_id)
        return kb_id

    def _reaches(self, kb_id: str) -> bool:
        """Return whether the caller may use this id.

        A knowledge base that is missing or will not open has no owner. The shared daemon's users do not reach
        it; any other caller does, and so learns what is wrong.
        """
        if not self.grant.reaches(kb_id):
            return False
        try:
            if kb_id.lower() != DEFAULT_KB or self._runtime.library.find(kb_id):  # Asking must not make it.
                return self._ownership_allows(self._runtime.context(kb_id))
        except MemexError:
            pass
        return self.grant.uid is None

    def _ownership_allows(self, context: Context) -> bool:
        """Apply the rule of ownership: a wiki with an owner is theirs alone, and no token reaches it.

        That holds even for the token of the server's owner. The shared daemon's users reach only wikis.
        """
        with context.db.read() as tx:
            is_wiki, owner = wikis.owner(tx)
        if self.grant.uid is None:
            return owner is None
        return is_wiki and self.grant.uid == (own_uid() if owner is None else owner)

    def _refusal(self, kb_id: str) -> NotAllowedError:
        if self.grant.uid is not None:
            return NotAllowedError(f"you own no wiki {kb_id!r}; see: memex wiki list")
        if self.grant.token_id or not self.grant.reaches(kb_id):
            return NotAllowedError(f"this token does not reach the knowledge base {kb_id!r}")
        return NotAllowedError(f"the wiki {kb_id!r} is another user's")

    def _require_no_scope(self) -> None:
        if self.grant.scope:
            raise NotAllowedError(f"this token reaches only the scope {self.grant.scope}")

    def _require_all_kbs(self) -> None:
        self._require_no_scope()
        if self.grant.kbs is not None:
            raise NotAllowedError("only a token for all knowledge bases can make one")


def grant_for(mx: Memex, secret: str) -> Grant | None:
    """Return what the token with this secret allows, or None if there is no such live token."""
    return grant_of(runtime_of(mx), secret)


def episode(kb: KnowledgeBase, episode_id: str) -> Episode:
    """Return a source with its full text, in the shape that the graph's tools and routes use."""
    source = kb.describe(source_address(id_in(episode_id)))
    if not isinstance(source, Source) or source.forgotten:
        raise NotFoundError(f"episode {episode_id} was forgotten")
    metadata = dict(source.metadata)
    return Episode(
        id=id_in(source.uri),
        kb_id=kb.id,
        content=kb.history(source.uri).revisions[source.revision - 1].content,
        source=str(metadata.pop("source", "manual")),
        metadata=metadata,
        created_at=source.created_at,
    )


def _check_model(role: str, provider: str | None, model: str | None) -> str | None:
    """Check a model that a caller chose, and return its name.

    A caller may choose among providers and built-in models, but may name no URL, folder or download.
    """
    if "://" in f"{provider}/{model}" or "@" in (provider or ""):
        raise InvalidInputError("only the user can set a base URL, with: memex kb create")
    if not model:
        if provider and (role, provider) != ("embed", "local"):
            raise InvalidInputError(f"{role}_provider needs {role}_check_model")
        return None
    name, built_in = f"{provider}/{model}" if provider else model, [spec.name for spec in catalog.BUILT_IN]
    if role == "embed" and name.removeprefix(catalog.LOCAL) not in built_in and not services.parse(name):
        raise InvalidInputError(
            f"choose a provider's model or one of {', '.join(built_in)}; "
            "only the user can name another, with: memex kb create"
        )
    return name


log = logging.getLogger(__name__)


class OwnerToken:
    """The owner's token. Its file is read for each request, so deleting or replacing it revokes it."""

    def __init__(self, settings: Settings) -> None:
        self.file: Path = settings.home / "serve.token"

    def make_if_missing(self) -> None:
        """Write a token that only the owner can read. If that fails, the other ways in still work."""
        try:
            self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self._read():
                self.file.unlink(missing_ok=True)
                durable.replace(self.file, f"{new_secret()}\n".encode(), private=True)
            elif stat.S_IMODE(self.file.stat().st_mode) & 0o077:
                self.file.chmod(0o600)
        except OSError as error:
            log.warning("cannot write the owner's token to %s: %s", self.file, error.strerror)

    def matches(self, secret: str) -> bool:
        token = self._read()
        return bool(token) and hmac.compare_digest(token, secret.encode())

    def _read(self) -> bytes:
        try:
            return self.file.read_bytes().strip()
        except OSError:
            return b""
