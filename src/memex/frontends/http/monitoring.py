"""`/metrics` for Prometheus, and the shared daemon's audit log.

The log has a line of JSON for each request, allowed or not. It holds no content.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from memex.api.access import Access
from memex.domain import limits, times
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.filesystem import make_private_folder
from memex.domain.untrusted import object_in, text_in
from memex.frontends.http.network import PEER, App, Message, Receive, Scope, Send

METRICS_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE")
_GAUGES = {
    "sources": "Current sources.",
    "passages": "Searchable passages.",
    "facts": "Current facts.",
    "entities": "Entities.",
    "relations": "Relations that hold now.",
    "conflicts": "Conflicts that wait for a decision.",
    "pending_vectors": "Passages that only keywords can find so far.",
    "spooled": "Captures of hooks that are not stored yet.",
}
_JOB_STATUSES = ("queued", "running", "completed", "failed")


class Metrics:
    def __init__(self) -> None:
        self._server_registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "memex_http_requests", "Requests answered.", ("method", "route", "status"), registry=registry
        )
        self._seconds = Histogram(
            "memex_http_request_duration_seconds",
            "Time until the response began.",
            ("method", "route"),
            registry=registry,
        )

    def middleware(self, app: App) -> App:
        """Wrap an app so that its requests are counted and timed."""

        async def counted(scope: Scope, receive: Receive, send: Send) -> None:
            started = time.perf_counter()

            async def send_and_measure(message: Message) -> None:
                if message["type"] == "http.response.start":
                    # Only known methods and routes become labels, so that callers cannot add series.
                    method = scope["method"] if scope["method"] in _METHODS else "other"
                    route = _route_label(scope)
                    self._requests.labels(method, route, message["status"]).inc()
                    self._seconds.labels(method, route).observe(time.perf_counter() - started)
                await send(message)

            await app(scope, receive, send_and_measure)

        return counted

    def render(self, access: Access) -> bytes:
        """Return the metrics of the knowledge bases that the caller may see.

        The server's own metrics reveal every knowledge base's traffic, so they need a grant for all.
        """
        shared = generate_latest(self._server_registry) if access.grant.is_for_all else b""
        return shared + generate_latest(_KnowledgeBaseCollector(access))


def _route_label(scope: Scope) -> str:
    if scope["path"] == "/mcp":
        return "/mcp"
    return str(scope.get("root_path") or getattr(scope.get("route"), "path", "other"))


class _KnowledgeBaseCollector(Collector):
    def __init__(self, access: Access) -> None:
        self._access = access

    def collect(self) -> Iterator[GaugeMetricFamily]:
        gauges = {
            name: GaugeMetricFamily(f"memex_{name}", text, labels=["kb"]) for name, text in _GAUGES.items()
        }
        jobs = GaugeMetricFamily("memex_jobs", "Jobs in the queue.", labels=["kb", "status"])
        for kb in self._access.kbs():
            with suppress(NotFoundError):  # Deleted meanwhile.
                status = kb.status()
                for name, gauge in gauges.items():
                    gauge.add_metric([kb.id], getattr(status, name))
                for job_status in _JOB_STATUSES:
                    jobs.add_metric([kb.id, job_status], status.jobs.get(job_status, 0))
        yield from (*gauges.values(), jobs)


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
