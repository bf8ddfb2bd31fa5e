"""Commands that run a server or an interface, and those for the tokens that the HTTP server accepts."""

import gc
import os
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from click import BadParameter

from memex.api.support import start_log_file
from memex.domain.errors import InvalidInputError, MemexError
from memex.domain.names import DEFAULT_KB
from memex.domain.reports import Token
from memex.domain.settings import Settings
from memex.frontends.cli.common import Session, Trust
from memex.frontends.cli.parser import Argument, Option
from memex.frontends.cli.terminal import can_ask, say, table, warn
from memex.frontends.wording import day

_Tools = Annotated[
    str,
    Option(
        help="MCP tool sets, joined by commas: core, graph, vault, journal or wiki.",
        metavar="SETS",
        complete=lambda _: ("core", "graph", "vault", "journal", "wiki"),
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
    gc.disable()  # The SDK's imports make many objects and no garbage. The server turns it on again.
    from memex.frontends.mcp import relay

    relay.serve(_prepare_server(cli), tools.split(","))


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
    from memex.api.access import OwnerToken
    from memex.frontends.http import server
    from memex.frontends.http.auth import Options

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

    server.serve(_prepare_server(cli), options, announce)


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


def create_token(
    cli: Session,
    name: Annotated[str, Argument(help="Who or what it is for.", metavar="NAME")],
    write: Annotated[bool, Option("--write", help="Let it write as well as read.")] = False,
    trust: Trust = "agent",
    all_kbs: Annotated[bool, Option("--all-kbs", help="Every knowledge base, present and future.")] = False,
    ttl: Annotated[str | None, Option(help="How long it lasts, such as 30d.", metavar="DURATION")] = None,
    scope: Annotated[str | None, Option(help="Hold it to a scope, such as users/u2.", metavar="PATH")] = None,
) -> None:
    """Make a token for this knowledge base, or for several with --kb a,b. It is shown only once."""
    if all_kbs and cli.flags.get("kb"):
        raise BadParameter("give --kb or --all-kbs, not both")
    kbs = None if all_kbs else [cli.memex.kb(kb_id.strip()).id for kb_id in cli.settings.kb.split(",")]
    token = cli.memex.tokens.create(name, kbs=kbs, write=write, trust=trust, ttl=ttl, scope=scope)

    def as_prose(_: Token) -> None:
        say(token.secret)
        warn(f"It can {_token_rights(token)} in {_token_kbs(token)}. Copy it now: only its hash is kept.")

    cli.show(token, as_prose)


def list_tokens(
    cli: Session, ended: Annotated[bool, Option("--all", help="Revoked and expired ones too.")] = False
) -> None:
    """List the tokens."""

    def as_prose(found: list[Token]) -> None:
        rows = [
            (
                token.name,
                _token_kbs(token),
                _token_rights(token),
                day(token.created_at),
                day(token.revoked_at or token.expires_at),
                token.id,
            )
            for token in found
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


def _token_kbs(token: Token) -> str:
    kbs = "every knowledge base" if token.kbs is None else ", ".join(token.kbs) or "none"
    return f"{token.scope} of {kbs}" if token.scope else kbs


def _token_rights(token: Token) -> str:
    return f"read, and write with {token.trust} trust" if token.write else "read"


def ui(
    cli: Session,
    port: Annotated[
        int | None,
        Option(help="By default 8765, or any free port if that is taken.", metavar="N", min=0, max=65535),
    ] = None,
    browser: Annotated[bool, Option("--open/--no-open", help="Open a browser, from a terminal.")] = True,
    no_auth: NoAuth = False,
    read_only: Annotated[bool, Option("--read-only", help="Offer no action, and write nothing.")] = False,
) -> None:
    """See and put right the memory in a web page, which only you can open."""
    import threading
    import webbrowser

    from memex.api.access import OwnerToken
    from memex.frontends.http.auth import SignIn
    from memex.frontends.http.network import url_of
    from memex.frontends.web import server as web_server

    settings = _browsing_settings(cli)
    listener = cli.resources.enter_context(web_server.listen(port))
    url = url_of(listener) + "/"
    if no_auth:
        warn(NO_AUTH_WARNING)
        sign_in, link, link_to_open = None, url, url
    else:
        OwnerToken(settings).make_if_missing()
        sign_in = SignIn()
        link, link_to_open = sign_in.link(url), sign_in.single_use_link(url)
    cli.show({"url": url, "sign_in_url": link}, lambda _: say(f"Memex is at {link} (Ctrl+C stops it)"))
    if browser and sys.stdout.isatty():  # A text browser returns only when it is closed.
        threading.Thread(target=webbrowser.open, args=(link_to_open,), daemon=True).start()
    web_server.serve(settings, listener, sign_in, read_only)


def tui(cli: Session) -> None:
    """Browse, search and edit the memory in the terminal."""
    if not can_ask():
        raise InvalidInputError("memex tui needs a terminal; in a script, use memex ls or memex search")
    import logging

    from memex.api.support import start_log_file
    from memex.frontends.tui.app import run

    settings = _browsing_settings(cli)
    logging.getLogger().handlers = [logging.NullHandler()]  # A warning would be drawn over the panes.
    start_log_file()
    run(settings)


def _browsing_settings(cli: Session) -> Settings:
    """Return the settings, after checking that a knowledge base that was named exists.

    If none was named and the default one is missing or empty, they name the first that holds something.
    """
    from memex.api.memex import Memex

    with Memex(cli.settings, channel="cli", read_only=True) as mx:
        if cli.settings.kb.lower() != DEFAULT_KB:
            mx.kb()
        elif not (cli.names_a_kb or cli.settings.vaults):
            with suppress(MemexError):  # The interface itself says what is wrong with a file.
                for kb_id in sorted(mx.list_kb_ids(), key=lambda kb_id: kb_id.lower() != DEFAULT_KB):
                    if (kb := mx.kb(kb_id)).ls(limit=1) or kb.facts(limit=1):
                        return replace(cli.settings, kb=kb_id)
    return cli.settings
