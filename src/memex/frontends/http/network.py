"""Listening on a port, and keeping web pages away from a local server. Nothing heavy is imported here.

A page can send requests to loopback, which its Origin gives away, or point its own name at loopback,
which the Host gives away.
"""

import ipaddress
import json
import re
import socket
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from typing import Any

from memex.domain.errors import InvalidInputError, one_line
from memex.domain.reports import Grant

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]

# Keys in a request's scope: its grant, and the caller's uid on the Unix socket.
GRANT, PEER = "memex.grant", "memex.peer"

_HOST = re.compile(r"(?:\[(?P<address>[0-9a-f:.]+)\]|(?P<name>[a-z0-9._-]+))(?::\d{1,5})?")


def grant_of(scope: Scope) -> Grant:
    """Return what the gate of `memex serve` allowed a request. The caller of `memex ui` is the owner."""
    grant: Grant = scope.get(GRANT, Grant())
    return grant


def is_loopback(host: str) -> bool:
    """Return whether a host is spelt as loopback.

    Names are not resolved, since a name that resolves to loopback is how DNS rebinding works.
    """
    return host.lower() == "localhost" or bool((address := _ip_address(host)) and address.is_loopback)


def header(scope: Scope, name: bytes) -> str | None:
    """Return a header's value. Repeats are joined, so that they fail any check meant for one value."""
    values = [value.decode("latin-1") for key, value in scope["headers"] if key == name]
    return ", ".join(values) if values else None


async def refuse(send: Send, status: int, error: str, headers: Iterable[tuple[str, str]] = ()) -> None:
    """Send an error as JSON."""
    body = json.dumps({"error": error}).encode()
    sent = [("content-type", "application/json"), ("content-length", str(len(body))), *headers]
    await send(
        {
            "type": "http.response.start",
            "status": status,
            "headers": [(name.encode(), value.encode()) for name, value in sent],
        }
    )
    await send({"type": "http.response.body", "body": body})


class LocalOnly:
    """Passes a request only if it is addressed to loopback, and comes from no page but this server's own.

    `hosts` are further names to answer to. `any_address` admits every literal IP address, which no page
    can rebind.
    """

    def __init__(self, app: App, *, hosts: Iterable[str] = (), any_address: bool = False) -> None:
        self._app, self._any_address = app, any_address
        self._hosts = {host.lower().strip("[]") for host in hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        elif scope["type"] == "http" and (refusal := self._refusal(scope)):
            await refuse(send, *refusal)
        else:
            await self._app(scope, receive, send)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        """Return the status and message with which to refuse a request, or None to let it pass."""
        host, origin = (header(scope, b"host") or "").lower(), header(scope, b"origin")
        if not (match := _HOST.fullmatch(host)) or not self._answers_to(match["address"] or match["name"]):
            return 421, f"this server does not answer to the host {host[:80]!r}"
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return 403, f"requests from pages at {origin[:80]!r} are refused"
        # An image or a script tag sends no Origin. Following a link here is harmless, and useful.
        from_elsewhere = header(scope, b"sec-fetch-site") in ("cross-site", "same-site")
        if from_elsewhere and header(scope, b"sec-fetch-dest") != "document":
            return 403, "requests from other sites' pages are refused"
        return None

    def _answers_to(self, name: str) -> bool:
        return is_loopback(name) or name in self._hosts or (self._any_address and bool(_ip_address(name)))


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def listen(host: str, port: int) -> socket.socket:
    """Open a TCP socket that listens on this host and port."""
    address = "127.0.0.1" if host.lower() == "localhost" else host.strip("[]")
    try:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        listener = socket.create_server((address, port), family=family)
    except (OSError, TypeError) as error:
        cause = one_line(error).partition("] ")[2].partition(" (while")[0] or one_line(error)
        flags = "--port" if address == "127.0.0.1" else "--host or --port"
        raise InvalidInputError(
            f"cannot listen on {host} port {port}: {cause}; choose another {flags}"
        ) from error
    # Connections inherit this. Without it, a reply's body would wait for the headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket, scheme: str = "http") -> str:
    host, port = listener.getsockname()[:2]
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"
