"""Knowledge bases, statistics and jobs."""

from typing import Annotated

from pydantic import Field

from memex.api.access import Totals
from memex.domain.records import Job, JobStatus
from memex.domain.reports import KnowledgeBaseInfo, Stats, Status
from memex.frontends.http.routes.parameters import Limit, Offset
from memex.frontends.http.routing import API, Body, Call, Routes

routes = Routes("Administration", API)


class NewKb(Body):
    id: Annotated[str, Field(description="Up to 64 letters, digits, '.', '_' or '-'.", examples=["work"])]
    name: str | None = None
    description: str | None = None
    embed_provider: str | None = None
    embed_model: str | None = None
    llm_provider: str | None = None
    llm_model: str | None = None


@routes.reads("GET", "/kb", key="knowledge_bases")
def list_kbs(call: Call, limit: Limit = 50, offset: Offset = 0) -> list[KnowledgeBaseInfo]:
    return call.access.list_kbs(limit=limit, offset=offset)


@routes.writes("POST", "/kb", status=201)
def create_kb(call: Call, body: NewKb) -> KnowledgeBaseInfo:
    """By default it embeds locally and has no LLM. Base URLs and keys are set with the command line."""
    return call.access.create_kb(body.id, **body.model_dump(exclude={"id"})).info()


@routes.reads("GET", "/kb/{kb}")
def get_kb(call: Call) -> KnowledgeBaseInfo:
    return call.kb.info()


@routes.writes("DELETE", "/kb/{kb}", key="message")
def delete_kb(call: Call) -> str:
    """Move it to the trash, from which `memex kb restore` brings it back."""
    return call.access.trash_kb(call.kb_id or "")


@routes.reads("GET", "/kb/{kb}/stats")
def get_stats(call: Call) -> Stats:
    return call.kb.stats()


@routes.reads("GET", "/kb/{kb}/status")
def get_status(call: Call) -> Status:
    """Counts, the model's state, pending work and the last failure."""
    return call.kb.status()


@routes.reads("GET", "/stats")
def get_totals(call: Call, kb: str | None = None) -> Totals:
    """Counts for one knowledge base, or for all within reach together."""
    return call.access.totals(kb)


@routes.reads("GET", "/jobs", key="jobs")
def list_jobs(
    call: Call, kb: str | None = None, status: JobStatus | None = None, limit: Limit = 50, offset: Offset = 0
) -> list[Job]:
    return call.access.jobs(kb, status=status, limit=limit, offset=offset)


@routes.reads("GET", "/jobs/{id}")
def get_job(call: Call, id: str) -> Job:
    return call.access.job(id)


@routes.writes("POST", "/jobs/{id}/retry")
def retry_job(call: Call, id: str) -> Job:
    """Give a waiting or failed job fresh attempts, and run it now."""
    return call.access.retry_job(id)
