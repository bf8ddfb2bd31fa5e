"""The shared daemon's audit log: a line of JSON for each request, allowed or not. It holds no content."""

import json
import os
from pathlib import Path

from memex.domain import limits, times
from memex.domain.errors import InvalidInputError
from memex.domain.filesystem import make_private_folder
from memex.domain.loose_json import object_in, text_in
from memex.frontends.http.guards import PEER, App, Message, Receive, Scope, Send

# For these paths, only the body says what was asked for.
_PATHS_WITH_DETAILS = ("/mcp", "/api/v1/wikis", "/jobs", "/chown")
MAX_AUDIT_FIELD_LENGTH = 300


class AuditLog:
    """Middleware that writes the audit log."""

    def __init__(self, app: App, file: Path) -> None:
        """Open the log once now, so that a daemon that cannot write it does not start."""
        self._app, self._file = app, file
        try:
            make_private_folder(file.parent)
            self._append("")
        except OSError as error:
            raise InvalidInputError(f"cannot write the audit log {file}: {error.strerror}") from None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        path, body, is_recorded = scope["path"], bytearray(), False

        def record(status: int | None) -> None:
            nonlocal is_recorded
            line = {"at": times.rfc3339(times.now()), "uid": scope.get(PEER), "method": scope["method"]}
            line |= {"path": path[:MAX_AUDIT_FIELD_LENGTH], **_audit_details(body), "status": status}
            self._append(json.dumps(line) + "\n")
            is_recorded = True

        async def receive_and_keep() -> Message:
            message = await receive()
            if path.endswith(_PATHS_WITH_DETAILS) and len(body) <= limits.BODY_BYTES:
                body.extend(message.get("body", b""))
            return message

        async def send_and_record(message: Message) -> None:
            if message["type"] == "http.response.start":
                record(message["status"])
            await send(message)

        try:
            await self._app(scope, receive_and_keep, send_and_record)
        finally:
            if not is_recorded:  # The daemon was stopped while the caller waited for a job.
                record(None)

    def _append(self, text: str) -> None:
        """Append to the log. It is opened each time, so that it can be rotated."""
        with open(
            self._file, "a", encoding="ascii", opener=lambda name, how: os.open(name, how, 0o600)
        ) as log:
            log.write(text)


def _audit_details(body: bytearray) -> dict[str, object]:
    """Return the action, wiki and new owner that a request's body names."""
    sent = object_in(body.decode(errors="replace").strip())
    call = object_in(sent.get("params"))
    wiki = (
        text_in(object_in(call.get("arguments")), "wiki", "kb") if "method" in sent else text_in(sent, "id")
    )
    named = {"action": text_in(call, "name") or text_in(sent, "method", "kind"), "wiki": wiki}
    details: dict[str, object] = {
        name: value[:MAX_AUDIT_FIELD_LENGTH] for name, value in named.items() if value
    }
    return details | ({"new_owner": sent["uid"]} if isinstance(sent.get("uid"), int) else {})
