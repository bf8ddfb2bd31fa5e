"""The knowledge bases as one caller of a server may see them. Tools and routes reach them only here."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from memex.api.knowledge_base import KnowledgeBase
from memex.api.memex import Memex
from memex.domain import limits
from memex.domain.access import Grant
from memex.domain.errors import InvalidInputError, NotAllowedError, NotFoundError
from memex.domain.graph import Episode
from memex.domain.names import check_kb_id, id_in, source_address
from memex.domain.records import Job, Source
from memex.domain.reports import KnowledgeBaseInfo
from memex.domain.vocabulary import trust_rank
from memex.models import catalog
from memex.models.providers import services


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
    def __init__(self, mx: Memex, grant: Grant) -> None:
        self._mx, self.grant = mx, grant

    def kb(self, kb_id: str | None = None) -> KnowledgeBase:
        """By default the server's own, or the only one that the grant reaches."""
        if kb_id is None and self.grant.kbs is not None and len(self.grant.kbs) == 1:
            [kb_id] = self.grant.kbs
        return self._mx.kb(self._within_reach(self._mx._settings.kb if kb_id is None else kb_id))

    def kbs(self, only: str | None = None) -> list[KnowledgeBase]:
        if only:
            return [self.kb(only)]
        return [self._mx.kb(each) for each in self._mx._library.ids() if self.grant.reaches(each)]

    def list_kbs(self, *, limit: int = 50, offset: int = 0) -> list[KnowledgeBaseInfo]:
        """Newest first."""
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
        if self.grant.kbs is not None:
            raise NotAllowedError("only a token for all knowledge bases can make one")
        model, llm = _model("embed", embed_provider, embed_model), _model("llm", llm_provider, llm_model)
        return self._mx.create_kb(kb_id, name=name, description=description, model=model, llm=llm)

    def trash_kb(self, kb_id: str) -> str:
        """Returns what to tell the caller."""
        self.require_write()
        self._mx.delete_kb(self._within_reach(kb_id), trash=True)
        return f"Moved {kb_id} to the trash; the user can undo this with: memex kb restore {kb_id}"

    def totals(self, only: str | None = None) -> Totals:
        found = [kb.stats() for kb in self.kbs(only)]
        return Totals(
            kb_id=found[0].kb_id if only else None,
            total_episodes=sum(each.total_episodes for each in found),
            total_entities=sum(each.total_entities for each in found),
            total_relations=sum(each.total_relations for each in found),
            total_communities=sum(each.total_communities for each in found),
            db_size_bytes=sum(each.db_size_bytes for each in found),
            last_ingestion=max(filter(None, (each.last_ingestion for each in found)), default=None),
            last_decay_run=max(filter(None, (each.last_decay_run for each in found)), default=None),
        )

    def jobs(
        self, only: str | None = None, *, status: str | None = None, limit: int = 50, offset: int = 0
    ) -> list[Job]:
        """Newest first."""
        end = sum(limits.check_page(limit, offset))
        found: list[Job] = []
        for kb in self.kbs(only):
            for start in range(0, end, limits.RESULTS):
                page = kb.jobs.list(status=status, limit=min(end - start, limits.RESULTS), offset=start)
                found += page
                if len(page) < limits.RESULTS:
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

    def _within_reach(self, kb_id: str) -> str:
        """The refusal is the same whether or not the knowledge base exists."""
        if not self.grant.reaches(check_kb_id(kb_id)):
            raise NotAllowedError(f"this token does not reach the knowledge base {kb_id!r}")
        return kb_id


def episode(kb: KnowledgeBase, episode_id: str) -> Episode:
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


def _model(role: str, provider: str | None, model: str | None) -> str | None:
    """A caller chooses among providers and built-in models, but names no URL, folder or download."""
    if "://" in f"{provider}/{model}" or "@" in (provider or ""):
        raise InvalidInputError("only the user can set a base URL, with: memex kb create")
    if not model:
        if provider and (role, provider) != ("embed", "local"):
            raise InvalidInputError(f"{role}_provider needs {role}_model")
        return None
    name, built_in = f"{provider}/{model}" if provider else model, [spec.name for spec in catalog.BUILT_IN]
    if role == "embed" and name.removeprefix(catalog.LOCAL) not in built_in and not services.parse(name):
        raise InvalidInputError(
            f"choose a provider's model or one of {', '.join(built_in)}; "
            "only the user can name another, with: memex kb create"
        )
    return name
