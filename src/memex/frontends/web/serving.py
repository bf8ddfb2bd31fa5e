"""The web UI as a server of its own, on loopback."""

import socket
from contextlib import suppress

import uvicorn

from memex.domain.errors import InvalidInputError
from memex.domain.settings import Settings
from memex.frontends.http import listening
from memex.frontends.http.guards import LocalOnly
from memex.frontends.web.app import create_app

_HOST, _USUAL_PORT = "127.0.0.1", 8765


def listen(port: int | None) -> socket.socket:
    """By default on the usual port, or on any if that is taken."""
    if port is None:
        with suppress(InvalidInputError):
            return listening.listen(_HOST, _USUAL_PORT)
    return listening.listen(_HOST, port or 0)


def serve(settings: Settings, listener: socket.socket) -> None:
    """Until it is interrupted. There is no access log, since an address holds the query."""
    config = uvicorn.Config(
        LocalOnly(create_app(settings)),
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=3,
    )
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
