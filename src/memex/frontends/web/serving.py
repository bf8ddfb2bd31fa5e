"""The web UI as a server of its own, on loopback."""

import socket
from contextlib import suppress

import uvicorn

from memex.domain.errors import InvalidInputError
from memex.domain.settings import Settings
from memex.frontends.http.guards import LocalOnly
from memex.frontends.web.app import create_app

_HOST, _USUAL_PORT = "127.0.0.1", 8765


def listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((_HOST, _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return listen(0)
        raise InvalidInputError(
            f"cannot listen on port {port}: {str(error.strerror).partition(' (')[0]}; choose another --port"
        ) from error


def url_of(listener: socket.socket) -> str:
    return f"http://{_HOST}:{listener.getsockname()[1]}/"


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
