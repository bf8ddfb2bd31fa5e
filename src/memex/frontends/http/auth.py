"""Who may call the server: its options, browser sign-in, rate limits, and the gate that applies them."""

import base64
import hmac
import math
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from anyio import to_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from memex.api.access import Access, OwnerToken, grant_for
from memex.api.memex import Memex
from memex.domain import limits
from memex.domain.errors import BusyError
from memex.domain.reports import Grant
from memex.frontends import drawing
from memex.frontends.http.network import (
    GRANT,
    PEER,
    App,
    Message,
    Receive,
    Scope,
    Send,
    header,
    is_loopback,
    refuse,
)
from memex.frontends.web.templating import TEMPLATES

DEFAULT_REQUESTS_PER_MINUTE = 6000


@dataclass(frozen=True, kw_only=True)
class Options:
    host: str = "127.0.0.1"
    port: int = 8080
    tool_sets: tuple[str, ...] = ("core",)
    require_token: bool = False
    no_auth: bool = False
    allowed_hosts: tuple[str, ...] = ()
    tls_cert: Path | None = None
    tls_key: Path | None = None
    rate_limit: int | None = None
    socket: Path | None = None

    @property
    def is_exposed(self) -> bool:
        return not is_loopback(self.host)

    @property
    def needs_token(self) -> bool:
        return self.serves_others or not self.no_auth

    @property
    def serves_others(self) -> bool:
        """True if other machines may call. A further name on loopback means a proxy or a tunnel."""
        return self.require_token or self.is_exposed or bool(self.allowed_hosts)

    def requests_per_minute(self, is_known: bool) -> int:
        """Return the rate limit, where 0 is none. By default only callers with a token or uid have one."""
        if self.rate_limit is not None:
            return self.rate_limit
        return DEFAULT_REQUESTS_PER_MINUTE if is_known else 0


SEND_A_TOKEN = "send a token as Authorization: Bearer TOKEN; the owner's is in serve.token in MEMEX_HOME"

# The owner at a browser. Their token has only agent trust, since agents use it.
IN_PERSON = Grant(trust="user")
KEY = b"x-memex-key"

_SIGN_IN_PARAMETER = "sign-in"
_SIGN_IN_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class SignIn:
    """Signs browsers in: a link carries a code, which the browser trades for a cookie and a key.

    All end with the process, and open only the pages. None is the owner's token, since a link stays in the
    browser's history. A cookie is sent to every port, so it only reads: an action also takes the key, which
    the page keeps where no other port can read it.
    """

    def __init__(self) -> None:
        self._code, self._cookie, self._key = (secrets.token_urlsafe(24) for _ in range(3))
        self._single_use_codes: set[str] = set()

    def link(self, page_url: str) -> str:
        """Return a link that signs in any number of browsers."""
        return f"{page_url}?{_SIGN_IN_PARAMETER}={self._code}"

    def single_use_link(self, page_url: str) -> str:
        """Return a link to start a browser with, since other users can read its command line."""
        self._single_use_codes.add(code := secrets.token_urlsafe(24))
        return f"{page_url}?{_SIGN_IN_PARAMETER}={code}"

    def grant(self, scope: Scope) -> Grant | None:
        """Return what a browser may do, or None if it is not signed in."""
        if not _secrets_match(Request(scope).cookies.get(_cookie_name(scope), ""), self._cookie):
            return None
        if scope["method"] not in ("GET", "HEAD") and not _secrets_match(header(scope, KEY) or "", self._key):
            raise HTTPException(
                403, "this browser can only read; open the link that the server printed again"
            )
        return IN_PERSON

    def redeem(self, scope: Scope, root: str) -> Response | None:
        """Answer a valid link with the cookie, and a redirect that has the key in place of the code."""
        code = Request(scope).query_params.get(_SIGN_IN_PARAMETER, "")
        if code in self._single_use_codes:
            self._single_use_codes.remove(code)
        elif not _secrets_match(code, self._code):
            return None
        path = "/" + quote(scope["path"].lstrip("/"))  # Two slashes in front would name another host.
        response = RedirectResponse(f"{path}#key={self._key}", 303, _SIGN_IN_HEADERS)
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


_MINUTE = 60.0
MAX_CALLERS = 10_000


class RateLimiter:
    """A token bucket for each caller: it may spend a minute's allowance at once, and earns it back evenly."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        # When each caller will have its whole allowance again, the longest idle first.
        self._full_at: dict[str, float] = {}

    def seconds_to_wait(self, caller: str, per_minute: int) -> float:
        """Return how long the caller must wait, or count the request and return 0 if it may go ahead."""
        if not per_minute:
            return 0
        now = self._clock()
        owed = max(self._full_at.get(caller, now) - now, 0) + _MINUTE / per_minute
        if (wait := round(owed - _MINUTE, 6)) > 0:
            return wait
        self._full_at.pop(caller, None)
        self._full_at[caller] = now + owed
        if len(self._full_at) > MAX_CALLERS:
            del self._full_at[next(iter(self._full_at))]
        return 0


UI = "/ui"

_ACCESS = "memex.access"
MAX_FAILURES_PER_MINUTE = 60
_PROXY_HEADERS = (b"forwarded", b"x-forwarded-for", b"x-forwarded-host", b"x-real-ip")
_TOO_LARGE = (
    f"the request's body is over the limit of {limits.size_text(limits.BODY_BYTES)}; send it in parts"
)
_PRIVATE_HEADERS = {b"cache-control": b"no-store", b"x-content-type-options": b"nosniff"}


def access_of(scope: Scope) -> Access:
    """Return the access to Memex that the gate gave this request."""
    access: Access = scope[_ACCESS]
    return access


class Gate:
    """Middleware that identifies the caller, and limits its rate and the size of its requests."""

    def __init__(self, app: App, mx: Memex, options: Options, owner: OwnerToken, sign_in: SignIn) -> None:
        self._owner, self._sign_in = owner, sign_in
        self._app, self._mx, self._options = app, mx, options
        self._requests, self._failures = RateLimiter(), RateLimiter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] == "/health":
            await self._app(scope, receive, send)
            return
        if _is_page(scope) and (redirect := self._sign_in.redeem(scope, UI)):
            await redirect(scope, receive, send)
            return
        try:
            scope[GRANT] = await self._admit(scope)
        except HTTPException as refusal:
            headers = dict(refusal.headers or {})
            if refusal.status_code == 401 and _is_page(scope) and wants_page(scope):
                if has_link(scope):  # A prompt for a password would hide why the link failed.
                    headers["www-authenticate"] = 'Bearer realm="Memex"'
                await refusal_page(scope, "memex serve", headers)(scope, receive, send)
            else:
                await refuse(send, refusal.status_code, refusal.detail, headers.items())
        except BusyError:  # The caller is not known yet, so it is not told where the database is.
            await refuse(send, 503, "the database is away; try again shortly", [("retry-after", "5")])
        else:
            scope[_ACCESS] = Access(self._mx, scope[GRANT])
            await self._app(scope, _limit_body(receive), _add_private_headers(send))

    async def _admit(self, scope: Scope) -> Grant:
        """Return the caller's grant, or raise an HTTPException that refuses the request."""
        grant = await self._authenticate(scope)
        caller = grant.token_id or ("" if grant.uid is None else f"uid {grant.uid}")
        _check_rate(self._requests, caller, self._options.requests_per_minute(bool(caller)))
        length = header(scope, b"content-length") or ""
        if length.isdecimal() and float(length) > limits.BODY_BYTES:
            raise HTTPException(413, _TOO_LARGE)
        return grant

    async def _authenticate(self, scope: Scope) -> Grant:
        """Authenticate the caller: by uid on the socket, or else by token or sign-in cookie.

        A token that is sent must be valid and sets the caller's rights, even where none is required.
        """
        if self._options.socket:
            if scope.get(PEER) is None:
                raise HTTPException(403, "the system did not say which user is calling")
            return Grant(uid=scope[PEER], trust="user")
        authorization = header(scope, b"authorization")
        is_proxied = any(name in _PROXY_HEADERS for name, _ in scope["headers"])
        in_browser = _is_page(scope)
        if authorization is None and in_browser and (signed_in := self._sign_in.grant(scope)):
            return signed_in
        if authorization is None and not (self._options.needs_token or is_proxied):
            return Grant()
        secret = offered_secret(authorization or "", in_browser)
        if secret and self._owner.matches(secret):
            return Grant()
        if secret and (grant := await to_thread.run_sync(grant_for, self._mx, secret)):
            return grant
        _check_rate(self._failures, (scope.get("client") or [""])[0], MAX_FAILURES_PER_MINUTE)
        raise HTTPException(
            401,
            "the token is unknown, expired or revoked"
            if secret
            else f"{SEND_A_TOKEN}, and memex token create NAME makes others",
            {"www-authenticate": f'{"Basic" if in_browser else "Bearer"} realm="Memex"'},
        )


def _is_page(scope: Scope) -> bool:
    return bool(scope["path"] == "/" or f"{scope['path']}/".startswith(f"{UI}/"))


def _check_rate(rates: RateLimiter, caller: str, per_minute: int) -> None:
    """Count a request, or raise 429 if the caller is over its limit."""
    if wait := math.ceil(rates.seconds_to_wait(caller, per_minute)):
        message = f"over the limit of {per_minute:,} requests a minute; try again in {wait} s"
        raise HTTPException(429, message, {"retry-after": str(wait)})


def _limit_body(receive: Receive) -> Receive:
    """Wrap `receive` to raise 413 once the body is too large. A chunked body states no length."""
    size = 0

    async def receive_limited() -> Message:
        nonlocal size
        message = await receive()
        if (size := size + len(message.get("body", b""))) > limits.BODY_BYTES:
            raise HTTPException(413, _TOO_LARGE)
        return message

    return receive_limited


def _add_private_headers(send: Send) -> Send:
    """Wrap `send` to forbid caching and content sniffing, unless the response sets those headers."""

    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            sent = list(message.get("headers", ()))
            names = {name for name, _ in sent}
            message["headers"] = sent + [pair for pair in _PRIVATE_HEADERS.items() if pair[0] not in names]
        await send(message)

    return send_with_headers
