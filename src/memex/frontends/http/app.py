"""The whole server as one ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from typing import Any, Literal

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse

from memex.api.memex import Memex
from memex.api.owner_token import OwnerToken
from memex.domain.settings import Settings
from memex.domain.version import VERSION
from memex.frontends.http import errors, metrics
from memex.frontends.http.auditing import AuditLog
from memex.frontends.http.gate import UI, Gate, access_of
from memex.frontends.http.guards import App, LocalOnly
from memex.frontends.http.mcp_endpoint import McpEndpoint
from memex.frontends.http.options import Options
from memex.frontends.http.routes import (
    administration,
    graph,
    journal,
    records,
    searching,
    transfer,
    upkeep,
    vaults,
    wikis,
)
from memex.frontends.http.sign_in import SignIn
from memex.frontends.http.threads import Threads
from memex.frontends.web import app as web

_ROUTE_GROUPS = (
    administration.routes,
    searching.routes,
    records.routes,
    graph.routes,
    journal.routes,
    vaults.routes,
    wikis.routes,
    upkeep.routes,
    transfer.routes,
)
_DESCRIPTION = (
    "One private memory that all of your AI agents share. Lists are newest first. "
    "A write has agent trust unless its token grants more."
)


@dataclass
class Health:
    status: Literal["ok"]


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Add the bearer token to the schema. No route declares it, since the gate checks it for all."""
        schema = super().openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}, *([] if self.state.needs_token else [{}])]
        schema["paths"]["/health"]["get"]["security"] = []
        return schema


def create_app(mx: Memex, settings: Settings, options: Options, sign_in: SignIn | None = None) -> App:
    """Return the API, MCP and web UI behind their middleware.

    From the outside in: the audit log (on a socket), metrics, the Host and Origin checks, and the gate.
    """
    mcp, counters = McpEndpoint(settings, options.tool_sets), metrics.Metrics()
    ui = web.create_app(settings)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with closing(Threads()) as app.state.threads:
            async with mcp.running(), ui.router.lifespan_context(ui):
                yield

    api = _Api(
        title="Memex",
        description=_DESCRIPTION,
        version=VERSION,
        lifespan=lifespan,
        docs_url=None,  # Those pages load their scripts from the internet.
        redoc_url=None,
        separate_input_output_schemas=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    api.state.needs_token = options.needs_token and not options.socket
    errors.add_handlers(api)
    for group in _ROUTE_GROUPS:
        api.routes.extend(group.router.routes)
    _add_operations(api, counters)
    api.add_route("/mcp", mcp)  # type: ignore[arg-type]
    api.mount(UI, ui)
    hosts = (*options.allowed_hosts, options.host) if options.is_exposed else options.allowed_hosts
    gate = Gate(api, mx, options, OwnerToken(settings), sign_in or SignIn())
    guarded = counters.middleware(LocalOnly(gate, hosts=hosts, any_address=options.serves_others))
    return AuditLog(guarded, settings.home / "logs" / "audit.jsonl") if options.socket else guarded


def _add_operations(api: FastAPI, counters: metrics.Metrics) -> None:
    @api.head("/health", include_in_schema=False)
    @api.get("/health", tags=["Operations"], operation_id="get_health")
    async def get_health() -> Health:
        """It needs no token."""
        return Health("ok")

    # Given a model, FastAPI would describe the refusal as plain text, like the metrics.
    as_json = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}

    @api.get(
        "/metrics",
        tags=["Operations"],
        operation_id="get_metrics",
        response_class=PlainTextResponse,
        responses={"4XX": {"description": "The request was refused.", "content": as_json}},
    )
    def get_metrics(request: Request) -> Response:
        """In Prometheus's text format."""
        return Response(counters.render(access_of(request.scope)), media_type=metrics.CONTENT_TYPE)

    @api.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse(f"{UI}/")
