"""Making HTTP calls to a provider, with its key, a limit on concurrent calls, and a deadline."""

import ipaddress
import json
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import httpx2

from memex.domain.errors import OutageError, ProviderError, UnreachableError, one_line
from memex.domain.settings import Settings
from memex.models.providers import keys, refusals
from memex.models.providers.services import Remote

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
        if key := keys.find(self.remote, self._stored_key(), seconds):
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
            cause = refusals.sanitise(one_line(error), key)
            raise UnreachableError(f"{self.remote.name} cannot be reached ({cause}); {hint}") from None
        finally:
            semaphore.release()
        try:
            reply = json.loads(data)
        except (ValueError, RecursionError):
            reply = None
        if not response.is_success or (isinstance(reply, dict) and reply.get("error")):
            raise refusals.error_for(self.remote, response, reply, key)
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
