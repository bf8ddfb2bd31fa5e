"""Routes for folders of markdown: the user's attached vaults, and wikis.

No route names a file or folder of the server's, so none attaches a vault, and a source travels in the body.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

import anyio
import anyio.to_thread
from fastapi import Path, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.types import Receive, Scope, Send

from memex.domain.errors import InvalidInputError, NotAllowedError
from memex.domain.records import compact_json
from memex.domain.vaults import (
    FoundNotes,
    JobKind,
    NoteExploration,
    PageChange,
    Renamed,
    Vault,
    VaultLint,
    WikiFile,
    WikiInfo,
    WikiJob,
)
from memex.frontends.http.routes.parameters import Limit, Offset, Text, VaultPath, between
from memex.frontends.http.routing import API, OF_A_KB, Body, Call, Routes, Upload

vault_routes = Routes("Vaults", OF_A_KB + "/vaults")

_NotePath = Annotated[Text, Field(description="A note's path in the vault, or a title that only it has.")]


class NoteQuery(BaseModel):
    q: str | None = None
    keywords: list[str] = []
    vault: VaultPath | None = None
    limit: Limit = 5
    page: Limit = 1


class NewName(Body):
    note_path: _NotePath
    new_name: Text
    vault: VaultPath | None = None
    dry_run: bool = False


@vault_routes.reads("GET", "", key="vaults")
def list_vaults(call: Call) -> list[Vault]:
    return call.kb.vaults.list()


@vault_routes.reads("GET", "/search")
def search_notes(call: Call, query: Annotated[NoteQuery, Query()]) -> FoundNotes:
    """Notes that bear on `q`, lifted by any `keywords`; or, without it, those that hold them all."""
    return call.kb.vaults.search(query.q, **query.model_dump(exclude={"q"}))


@vault_routes.reads("GET", "/explore")
def explore_note(call: Call, note_path: _NotePath, vault: VaultPath | None = None) -> NoteExploration:
    """A note with its outlinks, its backlinks, and similar notes that are not linked with it."""
    return call.kb.vaults.explore(note_path, vault=vault)


@vault_routes.reads("GET", "/lint", key="vaults")
def lint_vaults(call: Call, vault: VaultPath | None = None) -> list[VaultLint]:
    return call.kb.vaults.lint(vault)


@vault_routes.writes("POST", "/rename")
def rename_note(call: Call, body: NewName) -> Renamed:
    """Rename a note within its folder and rewrite every link to it. No token can: it is for local callers."""
    if not call.access.grant.edits_files:
        raise NotAllowedError("this caller cannot change files; on the server, run: memex vault rename")
    return call.kb.vaults.rename(body.note_path, body.new_name, vault=body.vault, dry_run=body.dry_run)


wiki_routes = Routes("Wikis", API + "/wikis")

_Id = Annotated[str, Path(description="The wiki's id.", examples=["notes"])]
_Number = Annotated[int, Path(description="The job's number.", ge=1, lt=2**31)]
_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_POLL_SECONDS = 0.1


class NewWiki(Body):
    id: Annotated[str, Field(description="Up to 64 letters, digits, '.', '_' or '-'.", examples=["notes"])]
    name: str | None = None


class WikiConfig(Body):
    """What is left out stays as it is."""

    runner: Literal["builtin", "claude"] | None = None
    model: str | None = None
    allowed_tools: list[str] | None = None
    instructions: str | None = None


class NewOwner(Body):
    uid: Annotated[int, between(0, 2**32 - 2)]


class Credentials(Body):
    key: Text


class NewJob(Body):
    """An ingest takes `sources`, as uploads named them, or else all that are pending."""

    kind: JobKind
    sources: list[str] = Field(default_factory=list)
    question: str | None = None
    save: bool = False
    review: bool = False


@dataclass
class Uploaded:
    path: str


class _FinishedJobResponse(Response):
    """A response that is sent when a job has finished.

    It waits on the event loop, so that long jobs cannot use up the threads that other callers need.
    """

    def __init__(self, call: Call, job: WikiJob) -> None:
        super().__init__()
        self._access, self._job = call.access, job

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        job, request = self._job, Request(scope, receive)
        while not (job.is_finished or await request.is_disconnected()):
            await anyio.sleep(_POLL_SECONDS)
            job = await anyio.to_thread.run_sync(self._reload_job)
        await Response(compact_json(job), 200, None, "application/json")(scope, receive, send)

    def _reload_job(self) -> WikiJob:
        return self._access.wiki(self._job.wiki).job(self._job.number)


@wiki_routes.writes("POST", "", status=201)
def create_wiki(call: Call, body: NewWiki) -> WikiInfo:
    return call.access.create_wiki(body.id, body.name)


@wiki_routes.reads("GET", "", key="wikis")
def list_wikis(call: Call) -> list[WikiInfo]:
    return call.access.list_wikis()


@wiki_routes.reads("GET", "/{wiki}")
def get_wiki(call: Call, wiki: _Id) -> WikiInfo:
    return call.access.wiki(wiki).info()


@wiki_routes.writes("DELETE", "/{wiki}", key="message")
def destroy_wiki(call: Call, wiki: _Id, keep_data: bool = False) -> str:
    """Erase it, or at agent trust move it to the trash. `keep_data` leaves its files where they are."""
    return call.access.destroy_wiki(wiki, keep_data)


@wiki_routes.writes("PUT", "/{wiki}/config")
def configure_wiki(call: Call, wiki: _Id, body: WikiConfig) -> WikiInfo:
    return call.access.configure_wiki(wiki, **body.model_dump())


@wiki_routes.writes("POST", "/{wiki}/chown", key="owner")
def chown_wiki(call: Call, wiki: _Id, body: NewOwner) -> int:
    """On the shared daemon, give it to another user, without its credentials."""
    call.access.chown_wiki(wiki, body.uid)
    return body.uid


@wiki_routes.writes("POST", "/{wiki}/credentials", key="stored")
def store_wiki_credentials(call: Call, wiki: _Id, body: Credentials) -> bool:
    """For the wiki's runner. No route gives them back."""
    call.access.managed_wiki(wiki).login(body.key)
    return True


@wiki_routes.writes(
    "POST", "/{wiki}/files", status=201, openapi_extra={"requestBody": {"required": True, "content": _BYTES}}
)
def upload_wiki_source(
    call: Call,
    wiki: _Id,
    filename: Annotated[str, Query(min_length=1, examples=["notes.md"])],
    body: Upload,
) -> Uploaded:
    """Store a source. It is searchable at once, and pending until a job ingests it."""
    return Uploaded(call.access.wiki(wiki).upload(filename, body, trust=call.trust))


@wiki_routes.reads("GET", "/{wiki}/files", key="files")
def list_wiki_files(call: Call, wiki: _Id) -> list[WikiFile]:
    return call.access.wiki(wiki).files()


@wiki_routes.reads(
    "GET", "/{wiki}/files/{path:path}", response_class=Response, responses={200: {"content": _BYTES}}
)
def read_wiki_file(call: Call, wiki: _Id, path: str) -> Response:
    """A page or a source. It is always sent as plain bytes, so that no browser runs a stored web page."""
    return Response(call.access.wiki(wiki).read(path), media_type="application/octet-stream")


@wiki_routes.writes("POST", "/{wiki}/jobs", status=202, responses={200: {"model": WikiJob}})
def submit_wiki_job(call: Call, wiki: _Id, body: NewJob, wait: bool = False) -> WikiJob:
    """Queue a job. With `wait` the answer is 200 and comes when the job has ended, well or not."""
    target = call.access.wiki(wiki)
    if (body.sources and body.kind != "ingest") or ((body.question or body.save) and body.kind != "query"):
        raise InvalidInputError("only an ingest takes sources, and only a query takes question and save")
    if body.kind == "ingest":
        job = target.ingest(uploaded=body.sources, review=body.review, wait=False, trust=call.trust)
    elif body.kind == "query":
        job = target.query(
            body.question or "", save=body.save, review=body.review, wait=False, trust=call.trust
        )
    else:
        job = target.lint(review=body.review, wait=False, trust=call.trust)
    return _FinishedJobResponse(call, job) if wait else job  # type: ignore[return-value]


@wiki_routes.reads("GET", "/{wiki}/jobs", key="jobs")
def list_wiki_jobs(call: Call, wiki: _Id, limit: Limit = 50, offset: Offset = 0) -> list[WikiJob]:
    return call.access.wiki(wiki).jobs(limit=limit, offset=offset)


@wiki_routes.reads("GET", "/{wiki}/jobs/{number}")
def get_wiki_job(call: Call, wiki: _Id, number: _Number, wait: bool = False) -> WikiJob:
    job = call.access.wiki(wiki).job(number)
    return _FinishedJobResponse(call, job) if wait else job  # type: ignore[return-value]


@wiki_routes.reads("GET", "/{wiki}/jobs/{number}/diff", key="changes")
def diff_wiki_job(call: Call, wiki: _Id, number: _Number) -> list[PageChange]:
    return call.access.wiki(wiki).diff(number)


@wiki_routes.writes("POST", "/{wiki}/jobs/{number}/apply")
def apply_wiki_job(call: Call, wiki: _Id, number: _Number) -> WikiJob:
    return call.access.managed_wiki(wiki).apply(number)


@wiki_routes.writes("POST", "/{wiki}/jobs/{number}/revert")
def revert_wiki_job(call: Call, wiki: _Id, number: _Number) -> WikiJob:
    return call.access.managed_wiki(wiki).revert(number)


@wiki_routes.reads("GET", "/{wiki}/logs", key="entries")
def get_wiki_logs(call: Call, wiki: _Id, tail: Limit = 20) -> list[str]:
    """The last entries of its log, oldest first."""
    return call.access.wiki(wiki).logs(tail=tail)
