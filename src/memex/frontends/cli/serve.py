"""Commands that run a server, and those for its tokens."""

import gc
import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from memex.api.support import start_log_file
from memex.domain.access import Token
from memex.domain.settings import Settings
from memex.frontends.cli.command import Session
from memex.frontends.cli.options import Trust
from memex.frontends.cli.terminal import day, say, table, warn

_Tools = Annotated[
    str,
    Option(
        help="MCP tool sets, joined by commas: core, graph, vault, journal or wiki.",
        metavar="SETS",
        autocompletion=lambda: ("core", "graph", "vault", "journal", "wiki"),
    ),
]


def mcp(cli: Session, tools: _Tools = "core") -> None:
    """Serve this memory to an agent over MCP, on standard input and output."""
    if sys.stdin.isatty():
        warn("Waiting for an MCP client; Ctrl+D stops it. To have your editors start it, run: memex init")
    gc.disable()  # Until the server stands: the SDK's imports make many objects, and no garbage.
    from memex.frontends.mcp.server import serve_stdio

    serve_stdio(_for_a_server(cli), tools.split(","))


def serve(
    cli: Session,
    host: Annotated[
        str, Option(help="Where to listen. Any address but loopback needs tokens.", metavar="ADDRESS")
    ] = "127.0.0.1",
    port: Annotated[int, Option(help="0 takes any free port.", metavar="N", min=0, max=65535)] = 8080,
    tools: _Tools = "core",
    require_token: Annotated[bool, Option("--require-token", help="Ask for tokens on loopback too.")] = False,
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
    """Serve the HTTP API, MCP at /mcp and the web UI at /ui."""
    from memex.frontends.http import running
    from memex.frontends.http.options import Options

    options = Options(
        host=host,
        port=port,
        tool_sets=tuple(tools.split(",")),
        require_token=require_token,
        allowed_hosts=tuple(allow_host or ()),
        tls_cert=tls_cert,
        tls_key=tls_key,
        rate_limit=rate_limit,
        socket=socket and socket.absolute(),
    )

    def announce(url: str) -> None:
        if options.is_exposed and not tls_cert:
            warn("Without --tls-cert, tokens and memories cross the network unencrypted.")
        cli.show({"url": url}, lambda _: _show_addresses(url))

    running.serve(_for_a_server(cli), options, announce)


def create_token(
    cli: Session,
    name: Annotated[str, Argument(help="Who or what it is for.", metavar="NAME")],
    write: Annotated[bool, Option("--write", help="Let it write as well as read.")] = False,
    trust: Trust = "agent",
    all_kbs: Annotated[bool, Option("--all-kbs", help="Every knowledge base, present and future.")] = False,
    ttl: Annotated[str | None, Option(help="How long it lasts, such as 30d.", metavar="DURATION")] = None,
) -> None:
    """Make a token for this knowledge base, or for several with --kb a,b. It is shown only once."""
    if all_kbs and cli.flags.get("kb"):
        raise BadParameter("give --kb or --all-kbs, not both")
    kbs = None if all_kbs else [cli.memex.kb(each.strip()).id for each in cli.settings.kb.split(",")]
    token = cli.memex.tokens.create(name, kbs=kbs, write=write, trust=trust, ttl=ttl)

    def as_prose(_: Token) -> None:
        say(token.secret)
        warn(f"It can {_rights(token)} in {_reach(token)}. Copy it now: only its hash is kept.")

    cli.show(token, as_prose)


def list_tokens(
    cli: Session, ended: Annotated[bool, Option("--all", help="Revoked and expired ones too.")] = False
) -> None:
    """List the tokens."""

    def as_prose(found: list[Token]) -> None:
        rows = [
            (it.name, _reach(it), _rights(it), day(it.created_at), day(it.revoked_at or it.expires_at), it.id)
            for it in found
        ]
        if rows:
            table(rows, ("name", "knowledge bases", "can", "created", "ends", "id"))
        else:
            say("None; make one with: memex token create NAME")

    cli.show(cli.memex.tokens.list(ended=ended), as_prose, "tokens")


def revoke_token(
    cli: Session, name: Annotated[str, Argument(help="Its name or id.", metavar="NAME")]
) -> None:
    """End a token. A running server refuses it at once."""
    cli.show(cli.memex.tokens.revoke(name), lambda token: say(f"Revoked {token.name}"))


def _for_a_server(cli: Session) -> Settings:
    # After a scan of the vectors, idle BLAS threads would spin on every core while the editor needs them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    chosen = cli.settings
    start_log_file()
    return chosen


def _show_addresses(url: str) -> None:
    say(f"Serving at {url}; Ctrl+C stops it", bold=True)
    if url.startswith("unix:"):
        say(f"  Users reach it with: export MEMEX_SOCKET={url.removeprefix('unix:')}")
        return
    paths = {"API": "/api/v1", "OpenAPI": "/openapi.json", "MCP": "/mcp", "Web UI": "/ui/"}
    table((f"  {name}", url + path) for name, path in paths.items())


def _reach(token: Token) -> str:
    return "every knowledge base" if token.kbs is None else ", ".join(token.kbs) or "none"


def _rights(token: Token) -> str:
    return f"read, and write with {token.trust} trust" if token.write else "read"
