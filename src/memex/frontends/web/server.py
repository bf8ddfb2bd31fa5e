"""Serve the web UI by itself, on loopback."""

import socket
from contextlib import suppress

import uvicorn
from starlette.exceptions import HTTPException

from memex.api.access import OwnerToken
from memex.domain.errors import InvalidInputError
from memex.domain.reports import Grant
from memex.domain.settings import Settings
from memex.frontends.http import network
from memex.frontends.http.auth import (
    SEND_A_TOKEN,
    SignIn,
    offered_secret,
    refusal_page,
    wants_page,
)
from memex.frontends.http.network import GRANT, App, LocalOnly, Receive, Scope, Send, header, refuse
from memex.frontends.web.app import create_app

_HOST, _DEFAULT_PORT = "127.0.0.1", 8765


def listen(port: int | None) -> socket.socket:
    """Open a socket on the port. Without one, use the default port, or any if that is taken."""
    if port is None:
        with suppress(InvalidInputError):
            return network.listen(_HOST, _DEFAULT_PORT)
    return network.listen(_HOST, port or 0)


def serve(
    settings: Settings, listener: socket.socket, sign_in: SignIn, no_auth: bool, read_only: bool
) -> None:
    """Serve the owner until interrupted, and with `no_auth` anyone on this machine."""
    app = _OwnerOnly(create_app(settings, read_only=read_only), OwnerToken(settings), sign_in, no_auth)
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
    """Passes a request only from a browser that is signed in, or with the owner's token.

    With `no_auth`, everyone else gets what that token does, which is agent trust.
    """

    def __init__(self, app: App, owner: OwnerToken, sign_in: SignIn, no_auth: bool) -> None:
        self._app, self._owner, self._sign_in, self._no_auth = app, owner, sign_in, no_auth

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
        elif welcome := self._sign_in.redeem(scope, "/"):
            await welcome(scope, receive, send)
        else:
            try:
                grant = self._grant(scope)
            except HTTPException as refusal:
                await _turn_away(refusal, scope, receive, send)
            else:
                await self._app({**scope, GRANT: grant}, receive, send)

    def _grant(self, scope: Scope) -> Grant:
        if grant := self._sign_in.grant(scope):
            return grant
        secret = offered_secret(header(scope, b"authorization") or "", in_browser=True)
        if self._no_auth or self._owner.matches(secret or ""):
            return Grant()
        raise HTTPException(401, SEND_A_TOKEN, {"www-authenticate": 'Bearer realm="Memex"'})


async def _turn_away(refusal: HTTPException, scope: Scope, receive: Receive, send: Send) -> None:
    headers = dict(refusal.headers or {})
    if refusal.status_code == 401 and wants_page(scope):
        await refusal_page(scope, "memex ui", headers)(scope, receive, send)
    else:
        await refuse(send, refusal.status_code, refusal.detail, headers.items())
