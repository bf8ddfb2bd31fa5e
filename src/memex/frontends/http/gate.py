"""What every request passes: who is calling, how often, and with how large a body."""

import math

from anyio import to_thread
from starlette.exceptions import HTTPException

from memex.api.access import Access, grant_for
from memex.api.memex import Memex
from memex.api.owner_token import OwnerToken
from memex.domain import limits
from memex.domain.access import Grant
from memex.domain.errors import BusyError
from memex.frontends.http.guards import GRANT, PEER, App, Message, Receive, Scope, Send, header, refuse
from memex.frontends.http.options import Options
from memex.frontends.http.rates import Rates
from memex.frontends.http.sign_in import (
    SEND_A_TOKEN,
    SignIn,
    has_link,
    offered_secret,
    refusal_page,
    wants_page,
)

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
        self._requests, self._failures = Rates(), Rates()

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
        if authorization is None and not (self._options.needs_token or is_proxied):
            return Grant()
        in_browser = _is_page(scope)
        if authorization is None and in_browser and self._sign_in.is_signed_in(scope):
            return Grant(write=False)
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


def _check_rate(rates: Rates, caller: str, per_minute: int) -> None:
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
