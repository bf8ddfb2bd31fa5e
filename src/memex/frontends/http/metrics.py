"""`/metrics`, for Prometheus."""

import time
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from memex.api.access import Access
from memex.domain.errors import NotFoundError
from memex.frontends.http.guards import App, Message, Receive, Scope, Send

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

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
