"""The vaults that the user has attached. No route attaches one, since that would name a folder to read."""

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, Field

from memex.domain.errors import NotAllowedError
from memex.domain.vaults import FoundNotes, NoteExploration, Renamed, Vault, VaultLint
from memex.frontends.http.routes.parameters import Limit, Text, VaultPath
from memex.frontends.http.routing import OF_A_KB, Body, Call, Routes

routes = Routes("Vaults", OF_A_KB + "/vaults")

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


@routes.reads("GET", "", key="vaults")
def list_vaults(call: Call) -> list[Vault]:
    return call.kb.vaults.list()


@routes.reads("GET", "/search")
def search_notes(call: Call, query: Annotated[NoteQuery, Query()]) -> FoundNotes:
    """Notes that bear on `q`, lifted by any `keywords`; or, without it, those that hold them all."""
    return call.kb.vaults.search(query.q, **query.model_dump(exclude={"q"}))


@routes.reads("GET", "/explore")
def explore_note(call: Call, note_path: _NotePath, vault: VaultPath | None = None) -> NoteExploration:
    """A note with its outlinks, its backlinks, and similar notes that are not linked with it."""
    return call.kb.vaults.explore(note_path, vault=vault)


@routes.reads("GET", "/lint", key="vaults")
def lint_vaults(call: Call, vault: VaultPath | None = None) -> list[VaultLint]:
    return call.kb.vaults.lint(vault)


@routes.writes("POST", "/rename")
def rename_note(call: Call, body: NewName) -> Renamed:
    """Rename a note within its folder and rewrite every link to it. No token can: it is for local callers."""
    if not call.access.grant.edits_files:
        raise NotAllowedError("this caller cannot change files; on the server, run: memex vault rename")
    return call.kb.vaults.rename(body.note_path, body.new_name, vault=body.vault, dry_run=body.dry_run)
