"""A whole knowledge base, out and in. The bytes travel in the body: no route takes a path."""

import io
import shutil
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from fastapi import Response
from fastapi.responses import StreamingResponse
from starlette.background import BackgroundTask

from memex.domain.records import Imported
from memex.frontends.http.routes.parameters import Folder
from memex.frontends.http.routing import Call, Routes, Upload

routes = Routes("Transfer")

_JSON_LINES = "application/x-ndjson"
_CHUNK_BYTES = 2**20
_TEXT = {"schema": {"type": "string"}}


@routes.reads(
    "GET", "/export", response_class=StreamingResponse, responses={200: {"content": {_JSON_LINES: {}}}}
)
def export_kb(call: Call) -> Response:
    """Everything but keys and vectors, as JSON Lines."""
    # Send it from an unnamed file, so that a slow client holds no snapshot open and a kill leaves no copy.
    with ExitStack() as on_failure, tempfile.TemporaryDirectory() as folder:
        file = on_failure.enter_context(tempfile.TemporaryFile())
        with Path(call.kb.export(Path(folder, "export.jsonl")).path).open("rb") as written:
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


@routes.writes(
    "POST",
    "/import",
    openapi_extra={"requestBody": {"required": True, "content": {"text/plain": _TEXT}}},
)
def import_records(call: Call, body: Upload, folder: Folder = "", wait: bool = True) -> Imported:
    """An export, or records as JSON Lines, a JSON array or CSV. A second run adds nothing.

    Without `wait` it returns once the text is stored, and leaves vectors and the graph to the queue.
    """
    return call.kb.import_records(io.BytesIO(body), folder=folder, trust=call.trust, wait=wait)
