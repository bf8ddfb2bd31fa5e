"""Routes that manage knowledge bases: statistics, jobs, upkeep, export and import.

An export or import travels in the body: no route takes a path.
"""

import io
import shutil
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field
from starlette.background import BackgroundTask

from memex.api.access import Totals
from memex.domain.records import Imported, Job, JobStatus, Replacement, Source
from memex.domain.reports import KnowledgeBaseInfo, Stats, Status
from memex.domain.results import ITEM_KINDS, Compaction, Factcheck, Problem, Submitted
from memex.domain.upkeep import Consolidated, Decayed, Pruned
from memex.frontends.http.routes.parameters import Filters, Folder, Fraction, Limit, Offset, Text, one_of
from memex.frontends.http.routing import API, Body, Call, Routes, Upload

administration_routes = Routes("Administration", API)


class NewKb(Body):
    id: Annotated[str, Field(description="Up to 64 letters, digits, '.', '_' or '-'.", examples=["work"])]
    name: str | None = None
    description: str | None = None
    embed_provider: str | None = None
    embed_model: str | None = None
    llm_provider: str | None = None
    llm_model: str | None = None


@administration_routes.reads("GET", "/kb", key="knowledge_bases")
def list_kbs(call: Call, limit: Limit = 50, offset: Offset = 0) -> list[KnowledgeBaseInfo]:
    return call.access.list_kbs(limit=limit, offset=offset)


@administration_routes.writes("POST", "/kb", status=201)
def create_kb(call: Call, body: NewKb) -> KnowledgeBaseInfo:
    """By default it embeds locally and has no LLM. Base URLs and keys are set with the command line."""
    return call.access.create_kb(body.id, **body.model_dump(exclude={"id"})).info()


@administration_routes.reads("GET", "/kb/{kb}")
def get_kb(call: Call) -> KnowledgeBaseInfo:
    return call.kb.info()


@administration_routes.writes("DELETE", "/kb/{kb}", key="message")
def delete_kb(call: Call) -> str:
    """Move it to the trash, from which `memex kb restore` brings it back."""
    return call.access.trash_kb(call.kb_id or "")


@administration_routes.reads("GET", "/kb/{kb}/stats")
def get_stats(call: Call) -> Stats:
    return call.kb.stats()


@administration_routes.reads("GET", "/kb/{kb}/status")
def get_status(call: Call) -> Status:
    """Counts, the model's state, pending work and the last failure."""
    return call.kb.status()


@administration_routes.reads("GET", "/stats")
def get_totals(call: Call, kb: str | None = None) -> Totals:
    """Counts for one knowledge base, or for all within reach together."""
    return call.access.totals(kb)


@administration_routes.reads("GET", "/jobs", key="jobs")
def list_jobs(
    call: Call, kb: str | None = None, status: JobStatus | None = None, limit: Limit = 50, offset: Offset = 0
) -> list[Job]:
    return call.access.jobs(kb, status=status, limit=limit, offset=offset)


@administration_routes.reads("GET", "/jobs/{id}")
def get_job(call: Call, id: str) -> Job:
    return call.access.job(id)


@administration_routes.writes("POST", "/jobs/{id}/retry")
def retry_job(call: Call, id: str) -> Job:
    """Give a waiting or failed job fresh attempts, and run it now."""
    return call.access.retry_job(id)


upkeep_routes = Routes("Upkeep")


class Claim(Filters, Body):
    statement: Annotated[Text, Field(examples=["Project Atlas uses Kafka"])]


class Wanted(Body):
    folder: Folder | None = None
    kinds: list[Annotated[str, one_of(*ITEM_KINDS)]] | None = None
    limit: Limit = 10
    lint: bool = False


class Answer(Body):
    item_id: Text
    title: str | None = None
    content: str | None = None
    keep: (
        Annotated[str, Field(description="The address or number of the side that stays, or both.")] | None
    ) = None
    accept: bool | None = None
    skip: bool = False
    reason: str | None = None
    dry_run: bool = False


class Confirmation(Body):
    uri: Text
    replaced: Annotated[bool, Field(description="False says that both statements hold.")]
    by: Annotated[Text, Field(description="The later record, if there are several.")] | None = None


class _DryRunQuery(BaseModel):
    dry_run: bool = False


class _ThresholdQuery(_DryRunQuery):
    threshold: Annotated[Fraction, Field(description="By default the one in the settings.")] | None = None


class TrialBody(_DryRunQuery, Body):
    pass


class ThresholdBody(_ThresholdQuery, Body):
    pass


@upkeep_routes.reads("POST", "/factcheck")
def factcheck(call: Call, body: Claim) -> Factcheck:
    """Whether the memory bears a statement out, with the records for and against."""
    return call.kb.review.factcheck(body.statement, **body.filters())


@upkeep_routes.reads("GET", "/changes", key="changes")
def list_changes(
    call: Call, folder: Folder | None = None, limit: Limit = 50, offset: Offset = 0
) -> list[Replacement]:
    """The statements that a later one has replaced, or may have."""
    return call.kb.review.changes(folder=folder, limit=limit, offset=offset)


@upkeep_routes.writes("POST", "/changes")
def confirm_change(call: Call, body: Confirmation) -> Submitted:
    """Confirm or deny that a record was replaced."""
    return call.kb.review.confirm(**body.model_dump(), trust=call.trust)


@upkeep_routes.reads("POST", "/compact")
def compact(call: Call, body: Wanted | None = None) -> Compaction:
    """Propose work. Each item holds all that is needed to submit it."""
    return call.kb.review.compact(**(body or Wanted()).model_dump())


@upkeep_routes.writes("POST", "/submit")
def submit(call: Call, body: Answer) -> Submitted:
    """Answer an item: with a page's `content`, a decision, or `skip`."""
    return call.kb.review.submit(**body.model_dump(), trust=call.trust)


@upkeep_routes.reads("GET", "/lint", key="problems")
def lint(call: Call, folder: Folder | None = None) -> list[Problem]:
    """Contradictions, stale and missing pages, orphan entities and expired facts."""
    return call.kb.review.lint(folder=folder)


@upkeep_routes.reads("GET", "/pages", key="pages")
def list_pages(
    call: Call, folder: Folder | None = None, limit: Limit = 50, offset: Offset = 0
) -> list[Source]:
    return call.kb.review.pages(folder=folder, limit=limit, offset=offset)


@upkeep_routes.writes("POST", "/decay")
def decay(call: Call, query: Annotated[_DryRunQuery, Query()], body: TrialBody | None = None) -> Decayed:
    """Bring each memory's strength and links up to date."""
    return call.kb.upkeep.decay(**_merge_parameters(query, body), trust=call.trust)


@upkeep_routes.writes("POST", "/prune")
def prune(
    call: Call, query: Annotated[_ThresholdQuery, Query()], body: ThresholdBody | None = None
) -> Pruned:
    """Archive what is expired, or weaker than `threshold`. `memex prune restore` undoes it."""
    return call.kb.upkeep.prune(**_merge_parameters(query, body), trust=call.trust)


@upkeep_routes.writes("POST", "/consolidate")
def consolidate(
    call: Call, query: Annotated[_ThresholdQuery, Query()], body: ThresholdBody | None = None
) -> Consolidated:
    """Merge duplicate entities, and memories that say the same."""
    return call.kb.upkeep.consolidate(**_merge_parameters(query, body), trust=call.trust)


def _merge_parameters(query: BaseModel, body: BaseModel | None) -> dict[str, Any]:
    """Merge the parameters in the query and the body. These routes take their few in either place."""
    return query.model_dump() | (body.model_dump(exclude_defaults=True) if body else {})


transfer_routes = Routes("Transfer")

_JSON_LINES = "application/x-ndjson"
_CHUNK_BYTES = 2**20
_TEXT = {"schema": {"type": "string"}}


@transfer_routes.reads(
    "GET", "/export", response_class=StreamingResponse, responses={200: {"content": {_JSON_LINES: {}}}}
)
def export_kb(call: Call, query: Annotated[Filters, Query()]) -> Response:
    """Everything but keys and vectors, or the records that the filters pass, as JSON Lines."""
    # Send it from an unnamed file, so that a slow client holds no snapshot open and a kill leaves no copy.
    with ExitStack() as on_failure, tempfile.TemporaryDirectory() as folder:
        file = on_failure.enter_context(tempfile.TemporaryFile())
        with Path(call.kb.export(Path(folder, "export.jsonl"), **query.filters()).path).open("rb") as written:
            shutil.copyfileobj(written, file)
        headers = {
            "content-length": str(file.tell()),
            "content-disposition": f'attachment; filename="{call.kb.id}.jsonl"',
        }
        file.seek(0)
        chunks = iter(partial(file.read, _CHUNK_BYTES), b"")
        return StreamingResponse(
            chunks, 200, headers, _JSON_LINES, BackgroundTask(on_failure.pop_all().close)
        )


@transfer_routes.writes(
    "POST",
    "/import",
    openapi_extra={"requestBody": {"required": True, "content": {"text/plain": _TEXT}}},
)
def import_records(call: Call, body: Upload, folder: Folder = "", wait: bool = True) -> Imported:
    """An export, or records as JSON Lines, a JSON array or CSV. A second run adds nothing.

    Without `wait` it returns once the text is stored, and leaves vectors and the graph to the queue.
    """
    return call.kb.import_records(io.BytesIO(body), folder=folder, trust=call.trust, wait=wait)
