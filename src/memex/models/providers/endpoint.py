"""One call to a provider: its key, its turn, its deadline, and every failure as one line."""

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

_REPLY_BYTES = 64 * 2**20
_CONNECT_SECONDS = 15


class Endpoint:
    def __init__(self, remote: Remote, settings: Settings, stored_key: Callable[[], str | None]) -> None:
        self.remote, self.settings, self._stored_key = remote, settings, stored_key

    def post(
        self,
        path: str,
        body: Mapping[str, Any],
        *,
        key_header: str | None = None,
        headers: Mapping[str, str] | None = None,
        within: float = math.inf,
    ) -> Any:
        """The reply's JSON. The key goes as a bearer token unless `key_header` names its header."""
        url, seconds = self.remote.url, min(self.settings.provider_timeout, within)
        sent = dict(headers or {})
        if key := keys.find(self.remote, self._stored_key(), seconds):
            sent |= {key_header: key} if key_header else {"Authorization": f"Bearer {key}"}
        turns = _turns(url, self.settings.provider_calls)
        if not turns.acquire(timeout=seconds):
            raise self._outage(f"was busy with other calls for {seconds:g} s; see the provider_calls setting")
        # No cause is chained, here or below: a traceback could show the key.
        try:
            response, data = exchange("POST", url + path, seconds, json=body, headers=sent)
        except httpx2.ReadTimeout:
            raise self._outage(f"did not answer within {seconds:g} s") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            hint = self.remote.service.unreachable_hint
            cause = refusals.quotable(one_line(error), key)
            raise UnreachableError(f"{self.remote.name} cannot be reached ({cause}); {hint}") from None
        finally:
            turns.release()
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
    def reading(self) -> Iterator[None]:
        """For picking a reply apart, whatever shape it turns out to have."""
        try:
            yield
        except (LookupError, TypeError, AttributeError):
            raise self.failure("sent a reply of an unexpected shape") from None

    def failure(self, what: str, *, permanent: bool = False) -> ProviderError:
        return ProviderError(f"{self.remote.name} {what}", permanent=permanent)

    def _outage(self, what: str) -> OutageError:
        return OutageError(f"{self.remote.name} {what}")


def exchange(method: str, url: str, seconds: float, **request: Any) -> tuple[httpx2.Response, bytes]:
    """A redirect is not followed, so neither a key nor a text can be led elsewhere."""
    deadline, data = time.monotonic() + seconds, bytearray()
    timeout = httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS))
    with _client(_is_loopback(url)).stream(method, url, timeout=timeout, **request) as response:
        for chunk in response.iter_bytes():
            data += chunk
            if time.monotonic() > deadline:  # A trickle would never meet the timeout of a single read.
                raise httpx2.ReadTimeout("too slow")
            if len(data) > _REPLY_BYTES:
                raise httpx2.ReadError("its reply is too long")
    return response, bytes(data)


@cache
def _client(loopback: bool) -> httpx2.Client:
    """Shared by all knowledge bases, so it keeps no cookies. What is for this machine meets no proxy."""
    from http.cookiejar import CookieJar, DefaultCookiePolicy

    return httpx2.Client(trust_env=not loopback, cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])))


_turns_by_url: dict[tuple[str, int], threading.Semaphore] = {}


def _turns(url: str, calls: int) -> threading.Semaphore:
    return _turns_by_url.setdefault((url, calls), threading.Semaphore(calls))


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
