"""Listening, and stopping cleanly."""

import os
import re
import signal
import socket
import ssl
import sys
from collections.abc import Callable

import uvicorn

from memex.api.memex import Memex
from memex.api.owner_token import OwnerToken
from memex.domain.errors import InvalidInputError
from memex.domain.settings import Settings
from memex.frontends.http import shared
from memex.frontends.http.app import create_app
from memex.frontends.http.gate import UI
from memex.frontends.http.listening import listen, url_of
from memex.frontends.http.options import Options
from memex.frontends.http.sign_in import SignIn

SHUTDOWN_SECONDS = 10


def serve(settings: Settings, options: Options, announce: Callable[[str, str], None]) -> None:
    """Serve until SIGINT or SIGTERM. `announce` is given the URL and the browser's sign-in link."""
    sign_in = SignIn()
    with Memex(settings, channel="http", serving=True) as mx:
        server = make_server(mx, settings, options, sign_in)
        place = (
            shared.listen_on_unix_socket(options.socket)
            if options.socket
            else listen(options.host, options.port)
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
        http=shared.PeerProtocol if options.socket else "auto",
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
