"""Letting the owner's browser in to the pages: a link with a code, which it trades for a cookie."""

import base64
import hmac
import secrets
from contextlib import suppress
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from memex.frontends import drawing
from memex.frontends.http.guards import Scope
from memex.frontends.web.templating import TEMPLATES

SEND_A_TOKEN = "send a token as Authorization: Bearer TOKEN; the owner's is in serve.token in MEMEX_HOME"

_SIGN_IN_PARAMETER = "sign-in"
_SIGN_IN_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class SignIn:
    """Signs browsers in: a link carries a code, which the browser trades for a cookie.

    Both end with the process, and open only the read-only pages. Neither is the owner's token, since a link
    stays in the browser's history, and a cookie is sent to every port.
    """

    def __init__(self) -> None:
        self._code, self._cookie = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        self._single_use_codes: set[str] = set()

    def link(self, page_url: str) -> str:
        """Return a link that signs in any number of browsers."""
        return f"{page_url}?{_SIGN_IN_PARAMETER}={self._code}"

    def single_use_link(self, page_url: str) -> str:
        """Return a link to start a browser with, since other users can read its command line."""
        self._single_use_codes.add(code := secrets.token_urlsafe(24))
        return f"{page_url}?{_SIGN_IN_PARAMETER}={code}"

    def is_signed_in(self, scope: Scope) -> bool:
        return _secrets_match(Request(scope).cookies.get(_cookie_name(scope), ""), self._cookie)

    def redeem(self, scope: Scope, root: str) -> Response | None:
        """Answer a valid link with the cookie, and a redirect that takes the code out of the address."""
        code = Request(scope).query_params.get(_SIGN_IN_PARAMETER, "")
        if code in self._single_use_codes:
            self._single_use_codes.remove(code)
        elif not _secrets_match(code, self._code):
            return None
        # Two slashes in front would name another host.
        response = RedirectResponse("/" + quote(scope["path"].lstrip("/")), 303, _SIGN_IN_HEADERS)
        response.set_cookie(
            _cookie_name(scope), self._cookie, path=root, httponly=True, secure=scope["scheme"] == "https"
        )
        return response


def offered_secret(authorization: str, in_browser: bool) -> str | None:
    """Return the token in an Authorization header.

    A browser sends a Basic password unasked, so that is accepted only for pages.
    """
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "basic" and in_browser:
        with suppress(ValueError):
            return base64.b64decode(value).decode().partition(":")[2]
    return value.strip() if scheme.lower() == "bearer" else None


def has_link(scope: Scope) -> bool:
    return _SIGN_IN_PARAMETER in Request(scope).query_params


def wants_page(scope: Scope) -> bool:
    return "text/html" in Request(scope).headers.get("accept", "")


def refusal_page(scope: Scope, command: str, headers: dict[str, str]) -> Response:
    """Return the page that tells a browser how to sign in. `command` is what started the server."""
    page = TEMPLATES.get_template("sign_in.html").render(
        theme=drawing.ASSETS[0].read_text("utf-8"),
        command=command,
        had_link=has_link(scope),
    )
    return HTMLResponse(page, 401, _SIGN_IN_HEADERS | headers)


def _cookie_name(scope: Scope) -> str:
    """Return a name that includes the port, so that two servers do not overwrite one cookie."""
    return f"memex-{scope['server'][1]}"


def _secrets_match(offered: str, secret: str) -> bool:
    return hmac.compare_digest(offered.encode(), secret.encode())
