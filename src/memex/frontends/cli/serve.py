"""Commands that run a server."""

import gc
import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from memex.api.support import start_log_file
from memex.domain.settings import Settings
from memex.frontends.cli.command import Session
from memex.frontends.cli.terminal import say, warn

_Tools = Annotated[
    str,
    Option(
        help="MCP tool sets, joined by commas: core, graph, vault, journal or wiki.",
        metavar="SETS",
        autocompletion=lambda: ("core", "graph", "vault", "journal", "wiki"),
    ),
]
NoAuth = Annotated[
    bool, Option("--no-auth", help="Let every user of this machine in without a token. Loopback only.")
]
NO_AUTH_WARNING = "With --no-auth, every user and program of this machine can reach all of your memory."


def mcp(cli: Session, tools: _Tools = "core") -> None:
    """Serve this memory to an agent over MCP, on standard input and output."""
    if sys.stdin.isatty():
        warn("Waiting for an MCP client; Ctrl+D stops it. To have your editors start it, run: memex init")
    gc.disable()  # The SDK's imports make many objects and no garbage. `serve_stdio` turns it on again.
    from memex.frontends.mcp.server import serve_stdio

    serve_stdio(_prepare_server(cli), tools.split(","))


def serve(
    cli: Session,
    host: Annotated[str, Option(help="Where to listen.", metavar="ADDRESS")] = "127.0.0.1",
    port: Annotated[int, Option(help="0 takes any free port.", metavar="N", min=0, max=65535)] = 8080,
    tools: _Tools = "core",
    no_auth: NoAuth = False,
    require_token: Annotated[
        bool,
        Option("--require-token", help="Behind a proxy: answer to any IP address, and refuse --no-auth."),
    ] = False,
    allow_host: Annotated[
        list[str] | None,
        Option(help="A name by which clients reach this server; repeat for several.", metavar="NAME"),
    ] = None,
    tls_cert: Annotated[
        Path | None, Option(help="A PEM certificate chain, for HTTPS.", metavar="FILE")
    ] = None,
    tls_key: Annotated[
        Path | None, Option(help="Its key, unless that file holds it.", metavar="FILE")
    ] = None,
    rate_limit: Annotated[
        int | None,
        Option(
            help="Requests a minute for each caller; 0 is no limit. By default 6,000 for each token.",
            metavar="N",
            min=0,
        ),
    ] = None,
    socket: Annotated[
        Path | None,
        Option(
            help="Serve each local user their own wikis on this Unix socket, and no port.", metavar="PATH"
        ),
    ] = None,
) -> None:
    """Serve the HTTP API, MCP at /mcp and the web UI at /ui, to callers with a token."""
    from memex.api.owner_token import OwnerToken
    from memex.frontends.http import running
    from memex.frontends.http.options import Options

    options = Options(
        host=host,
        port=port,
        tool_sets=tuple(tools.split(",")),
        require_token=require_token,
        no_auth=no_auth,
        allowed_hosts=tuple(allow_host or ()),
        tls_cert=tls_cert,
        tls_key=tls_key,
        rate_limit=rate_limit,
        socket=socket and socket.absolute(),
    )

    def announce(url: str, sign_in_link: str) -> None:
        if options.is_exposed and not tls_cert:
            warn("Without --tls-cert, tokens and memories cross the network unencrypted.")
        if no_auth:
            warn(NO_AUTH_WARNING)
        token_file = None if no_auth else OwnerToken(cli.settings).file
        # Print the sign-in link only on a terminal: a service's output goes to a log, which others may read.
        link = sign_in_link if token_file and sys.stdout.isatty() else f"{url}/ui/"
        cli.show({"url": url}, lambda _: _show_addresses(url, link, token_file))

    running.serve(_prepare_server(cli), options, announce)


def _prepare_server(cli: Session) -> Settings:
    """Prepare this process to run a server, and return the settings."""
    # After a scan of the vectors, idle BLAS threads would spin on every core while the editor needs them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    settings = cli.settings
    start_log_file()
    return settings


def _show_addresses(url: str, ui_link: str, token_file: Path | None) -> None:
    say(f"Serving at {url}; Ctrl+C stops it", bold=True)
    if url.startswith("unix:"):
        say(f"  Users reach it with: export MEMEX_SOCKET={url.removeprefix('unix:')}")
        return
    addresses = {
        "API": f"{url}/api/v1",
        "OpenAPI": f"{url}/openapi.json",
        "MCP": f"{url}/mcp",
        "Web UI": ui_link,
    }
    for name, address in addresses.items():
        say(f"  {name:<9}{address}")  # A table would cut the link short.
    if token_file:
        say(f"Send your token as 'Authorization: Bearer TOKEN'. It is in {token_file}")
