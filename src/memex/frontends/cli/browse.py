"""Commands that show the memory to a person: in a browser, or in the terminal."""

import sys
from typing import Annotated

from typer import Option

from memex.domain.errors import InvalidInputError
from memex.domain.names import DEFAULT_KB
from memex.domain.settings import Settings
from memex.frontends.cli.command import Session
from memex.frontends.cli.serve import NO_AUTH_WARNING, NoAuth
from memex.frontends.cli.terminal import can_ask, say, warn


def ui(
    cli: Session,
    port: Annotated[
        int | None,
        Option(help="By default 8765, or any free port if that is taken.", metavar="N", min=0, max=65535),
    ] = None,
    browser: Annotated[bool, Option("--open/--no-open", help="Open a browser, from a terminal.")] = True,
    no_auth: NoAuth = False,
) -> None:
    """Browse the memory in a read-only web page, which only you can open."""
    import threading
    import webbrowser

    from memex.api.owner_token import OwnerToken
    from memex.frontends.http.listening import url_of
    from memex.frontends.http.sign_in import SignIn
    from memex.frontends.web import serving

    settings = _browsing_settings(cli)
    listener = cli.resources.enter_context(serving.listen(port))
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
    serving.serve(settings, listener, sign_in)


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

    The default one need not: without it, both interfaces start at any other.
    """
    from memex.api.memex import Memex

    if cli.settings.kb.lower() != DEFAULT_KB:
        with Memex(cli.settings, channel="cli", read_only=True) as mx:
            mx.kb()
    return cli.settings
