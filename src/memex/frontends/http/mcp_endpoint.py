"""MCP over streamable HTTP."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup, TaskStatus

from memex.api.access import Access
from memex.domain import limits
from memex.domain.access import Grant
from memex.domain.settings import Settings
from memex.frontends.http.gate import access_of
from memex.frontends.http.guards import App, Receive, Scope, Send
from memex.frontends.mcp.server import build_server, check_tool_sets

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
