"""The whole server: the ASGI application with MCP over HTTP, and running it on a port or a Unix socket.

On the shared daemon's socket, the kernel says who is calling.
"""

import asyncio
import os
import re
import signal
import socket
import ssl
import struct
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import anyio
import anyio.to_thread
import uvicorn
from anyio.abc import TaskGroup, TaskStatus
from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from uvicorn.protocols.http.h11_impl import H11Protocol

from memex.api.access import Access, OwnerToken
from memex.api.memex import Memex
from memex.domain import limits
from memex.domain.errors import InvalidInputError, one_line
from memex.domain.reports import Grant
from memex.domain.settings import Settings
from memex.domain.version import VERSION
from memex.frontends.http import monitoring, routing
from memex.frontends.http.auth import UI, Gate, Options, SignIn, access_of
from memex.frontends.http.monitoring import AuditLog
from memex.frontends.http.network import PEER, App, LocalOnly, Receive, Scope, Send, listen, url_of
from memex.frontends.http.routes import administration, graph, recall, records, vaults
from memex.frontends.http.routing import HandlerPool
from memex.frontends.mcp import check_tool_sets
from memex.frontends.mcp.server import build_server
from memex.frontends.web import app as web

_ROUTE_GROUPS = (
    administration.administration_routes,
    recall.search_routes,
    records.routes,
    graph.routes,
    recall.journal_routes,
    vaults.vault_routes,
    vaults.wiki_routes,
    administration.upkeep_routes,
    administration.transfer_routes,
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
    mcp, counters = McpEndpoint(settings, options.tool_sets), monitoring.Metrics()
    ui = web.create_app(settings)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with closing(HandlerPool()) as app.state.threads:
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
    routing.add_error_handlers(api)
    for group in _ROUTE_GROUPS:
        api.routes.extend(group.router.routes)
    _add_operations(api, counters)
    api.add_route("/mcp", mcp)  # type: ignore[arg-type]
    api.mount(UI, ui)
    hosts = (*options.allowed_hosts, options.host) if options.is_exposed else options.allowed_hosts
    gate = Gate(api, mx, options, OwnerToken(settings), sign_in or SignIn())
    guarded = counters.middleware(LocalOnly(gate, hosts=hosts, any_address=options.serves_others))
    return AuditLog(guarded, settings.home / "logs" / "audit.jsonl") if options.socket else guarded


def _add_operations(api: FastAPI, counters: monitoring.Metrics) -> None:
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
        return Response(counters.render(access_of(request.scope)), media_type=monitoring.METRICS_CONTENT_TYPE)

    @api.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse(f"{UI}/")


MAX_SESSIONS_PER_TOKEN = 1000


class McpEndpoint:
    """Serves /mcp, with a separate MCP server for each grant.

    So no tool has to check the caller's rights, and no token can take over another's session.
    """

    def __init__(self, settings: Settings, tool_sets: Sequence[str]) -> None:
        self._settings, self._tool_sets = settings, check_tool_sets(tool_sets)
        self._servers: dict[Grant, App] = {}
        self._starting = anyio.Lock()
        self._tasks: TaskGroup

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with anyio.create_task_group() as self._tasks:
            yield
            self._tasks.cancel_scope.cancel()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        access = access_of(scope)
        async with self._starting:
            if access.grant not in self._servers:
                self._servers[access.grant] = await self._tasks.start(self._serve, access)
        await self._servers[access.grant](scope, receive, send)

    async def _serve(self, access: Access, task_status: TaskStatus[App]) -> None:
        """Run an MCP server for one grant until shutdown, and hand its request handler to the caller."""
        from mcp.server.transport_security import TransportSecuritySettings

        # The client's working directory is unknown, so a write without a namespace goes to no project.
        server = await anyio.to_thread.run_sync(build_server, access, self._settings, self._tool_sets)
        server.streamable_http_app(
            max_request_body_size=limits.BODY_BYTES,
            max_sessions=MAX_SESSIONS_PER_TOKEN,
            # Host and Origin have been checked already, as for every route.
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )
        async with server.session_manager.run():
            task_status.started(server.session_manager.handle_request)
            await anyio.sleep_forever()


# macOS and the BSDs: the level, the option, and the size of its `struct xucred`.
_LOCAL_PEERCRED = (0, 1, 76)


class PeerProtocol(H11Protocol):
    """Puts the uid of a connection's other end into each of its requests."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        uid, app = _peer_uid(transport.get_extra_info("socket")), self.app

        async def with_peer(scope: Scope, receive: Receive, send: Send) -> None:
            scope[PEER] = uid
            await app(scope, receive, send)

        self.app = with_peer


@contextmanager
def listen_on_unix_socket(path: Path) -> Iterator[socket.socket]:
    """Listen on a Unix socket, and remove it afterwards.

    Every user may connect. To admit fewer, put it in a folder that only they can enter.
    """
    if sys.platform == "win32":
        raise InvalidInputError("--socket needs Linux or macOS")
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            _remove_stale_socket(path, listener.family)
            listener.bind(str(path))
            path.chmod(0o666)
            listener.listen()
        except OSError as error:
            raise InvalidInputError(f"cannot listen on {path}: {error.strerror or one_line(error)}") from None
        try:
            yield listener
        finally:
            path.unlink(missing_ok=True)


def _remove_stale_socket(path: Path, family: socket.AddressFamily) -> None:
    """Remove a socket that a dead daemon left behind. Anything else at the path stays."""
    if path.is_socket():
        with socket.socket(family) as probe:
            try:
                probe.connect(str(path))
            except ConnectionRefusedError:
                path.unlink()


def _peer_uid(connection: socket.socket) -> int | None:
    """Return the uid at the other end of a connection, or None if the system does not say."""
    try:
        if sys.platform == "linux":
            credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        else:
            credentials = connection.getsockopt(*_LOCAL_PEERCRED)
        return int(struct.unpack_from("II", credentials)[1])  # It is the second field of either.
    except (OSError, struct.error):
        return None


SHUTDOWN_SECONDS = 10


def serve(settings: Settings, options: Options, announce: Callable[[str, str], None]) -> None:
    """Serve until SIGINT or SIGTERM. `announce` is given the URL and the browser's sign-in link."""
    sign_in = SignIn()
    with Memex(settings, channel="http", serving=True) as mx:
        server = make_server(mx, settings, options, sign_in)
        place = (
            listen_on_unix_socket(options.socket) if options.socket else listen(options.host, options.port)
        )
        with place as listener:
            # uvicorn raises the signal again once it has stopped, which must not kill us before clean-up.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, server.handle_exit)
            url = _server_url(listener, options)
            announce(url, sign_in.link(f"{url}{UI}/"))
            server.run([listener])
    sys.stdout.flush()
    sys.stderr.flush()
    # Do not wait for a thread that is inside a model call: its job is back in the queue.
    os._exit(0 if server.started else 1)


def make_server(
    mx: Memex, settings: Settings, options: Options, sign_in: SignIn | None = None
) -> uvicorn.Server:
    """Check the options and build the server, so that any mistake shows before anything listens."""
    for name in options.allowed_hosts:
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            raise InvalidInputError(f"{name[:80]!r} is not a host name; write it like memex.example")
    if options.socket and (options.serves_others or options.no_auth or options.tls_cert):
        raise InvalidInputError("--socket knows each caller by uid, so it takes no host, token or TLS")
    if options.no_auth and options.serves_others:
        raise InvalidInputError(
            "--no-auth is for loopback only, so it goes with no other --host, --allow-host or --require-token"
        )
    mx.list_kb_ids()  # A wrong database URL shows now, and not on the first request.
    if options.needs_token and not options.socket:
        OwnerToken(settings).make_if_missing()
    config = uvicorn.Config(
        create_app(mx, settings, options, sign_in),
        lifespan="on",
        http=PeerProtocol if options.socket else "auto",
        ws="none",
        log_config=None,
        access_log=False,  # A URL may hold a query, which erasing a record would not reach.
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    config.load()
    config.ssl = _tls_context(options)
    return uvicorn.Server(config)


def _server_url(listener: socket.socket, options: Options) -> str:
    return (
        f"unix:{options.socket}"
        if options.socket
        else url_of(listener, "https" if options.tls_cert else "http")
    )


def _tls_context(options: Options) -> ssl.SSLContext | None:
    if not options.tls_cert:
        if options.tls_key:
            raise InvalidInputError("--tls-key needs --tls-cert")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(options.tls_cert, options.tls_key)
    except OSError as error:
        files = " and ".join(str(path) for path in (options.tls_cert, options.tls_key) if path)
        cause = "give a PEM certificate and its key" if isinstance(error, ssl.SSLError) else error.strerror
        raise InvalidInputError(f"cannot use {files} for TLS: {cause}") from error
    return context
