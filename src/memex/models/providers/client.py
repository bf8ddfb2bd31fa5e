"""HTTP calls to a provider, with its key, a limit on concurrent calls, and a deadline.

A failure becomes a one-line error without secrets, which says whether and when to call again.
"""

import ipaddress
import json
import math
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import httpx2

from memex.domain.errors import (
    MissingKeyError,
    OutageError,
    ProviderError,
    RateLimitError,
    UnreachableError,
    one_line,
)
from memex.domain.settings import Settings
from memex.domain.untrusted import Object, objects_in, text_in
from memex.models.providers import keys, services
from memex.models.providers.services import Remote
from memex.text.secrets import redact

MAX_WAIT_SECONDS = 3600
# These come as HTTP 429 too, but waiting does not help.
_OUT_OF_FUNDS = re.compile(r"insufficient_quota|billing|credit_balance|spend_limit")
_KEY_ECHO_CHARACTERS = 4


class RejectedError(ProviderError):
    """The provider rejected the request itself, so a smaller or simpler one may succeed.

    `reason` is the provider's explanation, in lower case.
    """

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message, permanent=True)
        self.reason = reason


def error_for(remote: Remote, response: httpx2.Response, reply: Any, key: str | None) -> ProviderError:
    """Return the error that a failed response stands for. It never quotes the key."""
    status, error = response.status_code, _error_in(reply)
    detail = sanitise(str(error.get("message") or response.reason_phrase), key)
    if status == 401:
        return _unauthorised_error(remote, detail, key)
    message = f"{remote.name} answered HTTP {status}: {detail}"
    if hint := remote.service.error_hint(remote.model, status, detail):
        message += f"; {hint}"
    codes = f"{error.get('code')} {error.get('type')}"
    if "json_validate_failed" in codes:  # The model's fault, though Groq reports it as the request's.
        return ProviderError(message)
    # OpenAI answers 429 to a request that is larger than a whole minute's allowance.
    if status in (400, 413, 422) or (status == 429 and detail.lower().startswith("request too large")):
        return RejectedError(message, f"{error.get('param')} {detail}".lower())
    wait = _retry_after(response.headers, error)
    if status == 429 and not _OUT_OF_FUNDS.search(codes):
        return RateLimitError(message, retry_after=wait)
    if response.is_success or status >= 500 or status in (408, 409):
        return OutageError(message, retry_after=wait)
    return ProviderError(message, permanent=True)


def sanitise(text: str, key: str | None) -> str:
    """Return a provider's message as one short line without secrets."""
    text = redact((text.replace(key, "[key]") if key else text)[:2000])
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())[:300].rstrip(".")


def _unauthorised_error(remote: Remote, detail: str, key: str | None) -> ProviderError:
    """Return the error for HTTP 401. It quotes the cause, which may be an IP allowlist and not the key."""
    command = keys.command_to_store(remote)
    if not key:
        return MissingKeyError(f"{remote.name} needs a key (HTTP 401); store one with: {command}")
    echoes = (key[:_KEY_ECHO_CHARACTERS], key[-_KEY_ECHO_CHARACTERS:], "**")  # Providers echo a part of it.
    cause = " ".join("[key]" if any(echo in word for echo in echoes) else word for word in detail.split())
    return ProviderError(
        f"{remote.name} answered HTTP 401: {cause}; if the key is at fault, store another with: {command}",
        permanent=True,
    )


def _error_in(reply: Any) -> Object:
    """Return the error object in a response, wherever this provider puts it."""
    if isinstance(reply, list) and reply:  # Google's compatible endpoints wrap theirs in an array.
        reply = reply[0]
    if not isinstance(reply, dict):
        return {}
    error = reply.get("error") or reply.get("detail") or reply
    return error if isinstance(error, dict) else {"message": error}


def _retry_after(headers: httpx2.Headers, error: Object) -> float | None:
    """Return the seconds to wait, from the headers or, for Google, from the body.

    Google's figure is too short once a daily quota is spent, so the maximum is used then.
    """
    details = objects_in(error.get("details"))
    violations = [violation for detail in details for violation in objects_in(detail.get("violations"))]
    if violations and all("PerDay" in text_in(violation, "quotaId") for violation in violations):
        return MAX_WAIT_SECONDS
    delay = "".join(text_in(detail, "retryDelay") for detail in details)
    parsers: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
        lambda: float(delay.removesuffix("s")),
    )
    for parse in parsers:
        with suppress(KeyError, ValueError, OverflowError):
            if (seconds := parse()) >= 0:
                return min(seconds, MAX_WAIT_SECONDS)
    return None


_MAX_REPLY_BYTES = 64 * 2**20
_CONNECT_SECONDS = 15


class Endpoint:
    """One model at a provider. Every failure of a call is raised as a one-line `ProviderError`."""

    def __init__(self, remote: Remote, settings: Settings, stored_key: Callable[[], str | None]) -> None:
        self.remote, self.settings, self._stored_key = remote, settings, stored_key

    def post(
        self,
        path: str,
        body: Mapping[str, Any],
        *,
        key_header: str | None = None,
        headers: Mapping[str, str] | None = None,
        max_seconds: float = math.inf,
    ) -> Any:
        """Post `body` and return the reply's JSON. The key goes in `key_header`, or as a bearer token."""
        url, seconds = self.remote.url, min(self.settings.provider_timeout, max_seconds)
        all_headers = dict(headers or {})
        if key := keys.find_key(self.remote, self._stored_key(), seconds):
            all_headers |= {key_header: key} if key_header else {"Authorization": f"Bearer {key}"}
        semaphore = _semaphore(url, self.settings.provider_calls)
        if not semaphore.acquire(timeout=seconds):
            raise self._outage(f"was busy with other calls for {seconds:g} s; see the provider_calls setting")
        # No cause is chained, here or below: a traceback could show the key.
        try:
            response, data = exchange("POST", url + path, seconds, json=body, headers=all_headers)
        except httpx2.ReadTimeout:
            raise self._outage(f"did not answer within {seconds:g} s") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            hint = self.remote.service.unreachable_hint
            cause = sanitise(one_line(error), key)
            raise UnreachableError(f"{self.remote.name} cannot be reached ({cause}); {hint}") from None
        finally:
            semaphore.release()
        try:
            reply = json.loads(data)
        except (ValueError, RecursionError):
            reply = None
        if not response.is_success or (isinstance(reply, dict) and reply.get("error")):
            raise error_for(self.remote, response, reply, key)
        if reply is None:
            raise self.failure("did not answer with JSON; check the base URL")
        return reply

    @contextmanager
    def parsing_reply(self) -> Iterator[None]:
        """Raise `ProviderError` if the block fails because a reply has an unexpected shape."""
        try:
            yield
        except (LookupError, TypeError, AttributeError):
            raise self.failure("sent a reply of an unexpected shape") from None

    def failure(self, what: str, *, permanent: bool = False) -> ProviderError:
        return ProviderError(f"{self.remote.name} {what}", permanent=permanent)

    def _outage(self, what: str) -> OutageError:
        return OutageError(f"{self.remote.name} {what}")


def exchange(method: str, url: str, seconds: float, **request: Any) -> tuple[httpx2.Response, bytes]:
    """Send a request and read the whole reply within `seconds`.

    Redirects are not followed, so neither a key nor a text can be sent to another host.
    """
    deadline, data = time.monotonic() + seconds, bytearray()
    timeout = httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS))
    with _client(_is_loopback(url)).stream(method, url, timeout=timeout, **request) as response:
        for chunk in response.iter_bytes():
            data += chunk
            if time.monotonic() > deadline:  # A slow trickle of bytes never trips the read timeout.
                raise httpx2.ReadTimeout("too slow")
            if len(data) > _MAX_REPLY_BYTES:
                raise httpx2.ReadError("its reply is too long")
    return response, bytes(data)


@cache
def _client(loopback: bool) -> httpx2.Client:
    """Return the shared HTTP client. It keeps no cookies, and uses no proxy for loopback addresses."""
    from http.cookiejar import CookieJar, DefaultCookiePolicy

    return httpx2.Client(trust_env=not loopback, cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])))


_semaphores: dict[tuple[str, int], threading.Semaphore] = {}


def _semaphore(url: str, calls: int) -> threading.Semaphore:
    """Return the semaphore that limits this process's concurrent calls to a URL."""
    return _semaphores.setdefault((url, calls), threading.Semaphore(calls))


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


_DISCOVERY_SECONDS = 3


def ollama_models() -> list[str] | None:
    """Return the models that a running Ollama has pulled, or None if no Ollama answers."""
    try:
        _, data = exchange("GET", f"{services.url_of('ollama')}/api/tags", _DISCOVERY_SECONDS)
        return [model["name"].removesuffix(":latest") for model in json.loads(data)["models"]]
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError, AttributeError):
        return None
