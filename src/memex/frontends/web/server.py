"""Serve the web UI by itself, on loopback."""

import socket
from contextlib import suppress

import uvicorn

from memex.api.access import OwnerToken
from memex.domain.errors import InvalidInputError
from memex.domain.settings import Settings
from memex.frontends.http import network
from memex.frontends.http.auth import SEND_A_TOKEN, SignIn, offered_secret, refusal_page, wants_page
from memex.frontends.http.network import App, LocalOnly, Receive, Scope, Send, header, refuse
from memex.frontends.web.app import create_app

_HOST, _DEFAULT_PORT = "127.0.0.1", 8765


def listen(port: int | None) -> socket.socket:
    """Open a socket on the port. Without one, use the default port, or any if that is taken."""
    if port is None:
        with suppress(InvalidInputError):
            return network.listen(_HOST, _DEFAULT_PORT)
    return network.listen(_HOST, port or 0)


def serve(settings: Settings, listener: socket.socket, sign_in: SignIn | None) -> None:
    """Serve the owner until interrupted, or anyone on this machine if `sign_in` is None."""
    app: App = create_app(settings)
    if sign_in:
        app = _OwnerOnly(app, OwnerToken(settings), sign_in)
    config = uvicorn.Config(
        LocalOnly(app),
        log_config=None,
        access_log=False,  # URLs hold search queries, which are private.
        proxy_headers=False,
        timeout_graceful_shutdown=3,
    )
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


class _OwnerOnly:
    """Passes a request only from a browser that is signed in, or with the owner's token."""

    def __init__(self, app: App, owner: OwnerToken, sign_in: SignIn) -> None:
        self._app, self._owner, self._sign_in = app, owner, sign_in

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        challenge = {"www-authenticate": 'Bearer realm="Memex"'}
        if scope["type"] == "http" and (welcome := self._sign_in.redeem(scope, "/")):
            await welcome(scope, receive, send)
        elif scope["type"] != "http" or self._is_owner(scope):
            await self._app(scope, receive, send)
        elif wants_page(scope):
            await refusal_page(scope, "memex ui", challenge)(scope, receive, send)
        else:
            await refuse(send, 401, SEND_A_TOKEN, challenge.items())

    def _is_owner(self, scope: Scope) -> bool:
        secret = offered_secret(header(scope, b"authorization") or "", in_browser=True)
        return self._sign_in.is_signed_in(scope) or self._owner.matches(secret or "")
