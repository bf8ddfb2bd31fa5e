"""The requests by which a page acts on records. `frontends.actions` does the work, and holds it to the grant.

Each is a POST with a header of its own. No form can send that, and no other site's script without a
preflight, which is never answered. That holds with or without a sign-in.
"""

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.requests import Request

from memex.api.activity import Activity
from memex.api.support import one_line_preview
from memex.domain import limits
from memex.domain.errors import InvalidInputError, NotAllowedError
from memex.domain.records import Source
from memex.frontends import actions, wording
from memex.frontends.actions import Step
from memex.frontends.http.auth import KEY
from memex.frontends.http.network import grant_of, header
from memex.frontends.web.views import Visit

MAX_STEPS = 1000
MAX_EDITED_BYTES = limits.MIB
_LABEL_LENGTH = 90


class _Asked(BaseModel):
    """`confirmed` says that the person was asked before erasing."""

    model_config = ConfigDict(extra="forbid")

    steps: list[Step] = Field(min_length=1, max_length=MAX_STEPS)
    confirmed: bool = False


async def read_body(request: Request) -> bytes:
    """Return the body of a request from this server's own page, by a caller who may write."""
    if (
        header(request.scope, KEY) is None
        or request.headers.get("sec-fetch-site", "same-origin") != "same-origin"
    ):
        raise NotAllowedError("only this server's own pages can act; a program can use memex serve")
    if not grant_of(request.scope).write:
        raise NotAllowedError("this token can only read; one made with --write can do this")
    body = bytearray()
    async for piece in request.stream():
        body += piece
        limits.check_size("the request", len(body), limits.BODY_BYTES)
    return bytes(body)


def act(visit: Visit, body: bytes) -> object:
    """Take the steps. Say what was done, what failed and why, how to undo it, and where a correction is."""
    asked, grant = _parse(body), grant_of(visit.request.scope)
    actions.require_allowed(grant, asked.steps)  # Before the knowledge base is opened for writing.
    if not asked.confirmed and any(step.action == "erase" for step in asked.steps):
        raise InvalidInputError("erasing cannot be undone, so it has to be confirmed")
    first = asked.steps[0]
    # Taken first, since a forgotten record has no label. The browser keeps it, so an erased one gets none.
    label = _label(visit, first.uri) if first.action not in ("erase", "restore", "correct") else ""
    with grant.writing():
        outcome = actions.perform(visit.kb, grant, asked.steps)
    is_one = label and len(outcome.done) == 1
    what = f"“{label}”" if is_one and not outcome.failed else wording.count(len(outcome.done), "record")
    corrected = visit.kb.describe(outcome.done[0]) if first.action == "correct" and outcome.done else None
    return {
        "told": f"{actions.ACTIONS[first.action].done} {what}" if outcome.done else "",
        "failed": [{"label": _label(visit, uri), "error": error} for uri, error in outcome.failed.items()],
        "undo": outcome.undo,
        "open": corrected and visit.link(corrected.superseded_by or corrected.uri),
    }


def targets(visit: Visit, body: bytes) -> object:
    """Return what a dialog shows: the records that the steps reach, a text to correct, and the projects."""
    steps, kb = _parse(body).steps, visit.kb
    records = {record.uri: record for step in steps for record in actions.stating(kb, step.uri)}
    text = ""
    if steps[0].action == "correct":
        if len(records) != 1:
            raise InvalidInputError("several memories state it; open each to correct it")
        [record] = records.values()
        text = (
            kb.history(record.uri).revisions[record.revision - 1].content
            if isinstance(record, Source)
            else record.statement
        )
        limits.check_size("a text to correct in a browser", len(text.encode()), MAX_EDITED_BYTES)
    return {
        "records": [{"uri": uri, "label": _label(visit, uri)} for uri in records],
        "text": text,
        "projects": Activity(kb).projects(),
    }


def catch_up(visit: Visit, _: bytes) -> object:
    """Store what hooks have left, and index what has changed in vaults and shared files."""
    visit.kb.status()
    return {"told": "Stored what was waiting", "failed": [], "undo": []}


def _parse(body: bytes) -> _Asked:
    try:
        return _Asked.model_validate_json(body)
    except ValidationError as error:
        raise InvalidInputError(wording.describe_request_errors(error.errors())) from None


def _label(visit: Visit, address: str) -> str:
    return one_line_preview(visit.label(address), _LABEL_LENGTH)
