"""One call to a provider: its key, its turn, its deadline, and every failure as one line."""

import ipaddress
import json
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import httpx2

from memex.domain.errors import MissingKeyError, ProviderError, one_line
from memex.domain.settings import Settings
from memex.models.providers import keys
from memex.models.providers.services import Remote
from memex.text.secrets import redact

_REPLY_BYTES = 64 * 2**20
_LONGEST_WAIT_SECONDS = 3600
_PASSING_STATUSES = (408, 409, 429)


class RejectedError(ProviderError):
    """The provider found fault with the request itself, so one that asks for less may succeed."""

    def __init__(self, message: str, complaint: str) -> None:
        super().__init__(message, permanent=True)
        self.complaint = complaint


class Endpoint:
    def __init__(self, remote: Remote, settings: Settings, stored_key: Callable[[], str | None]) -> None:
        self.remote, self._settings, self._stored_key = remote, settings, stored_key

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
        url, seconds = self.remote.url, min(self._settings.provider_timeout, within)
        sent = dict(headers or {})
        if key := keys.find(self.remote, self._stored_key(), seconds):
            sent |= {key_header: key} if key_header else {"Authorization": f"Bearer {key}"}
        turns = _turns(url, self._settings.provider_calls)
        if not turns.acquire(timeout=seconds):
            raise self.failure(f"was busy with other calls for {seconds:g} s; see the provider_calls setting")
        # No cause is chained, here or below: a traceback could show the key.
        try:
            response, data = exchange("POST", url + path, seconds, json=body, headers=sent)
        except httpx2.TimeoutException:
            raise self.failure(f"did not answer within {seconds:g} s") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            cure = "start it with: ollama serve" if self.remote.provider == "ollama" else "check the address"
            raise self.failure(f"cannot be reached ({_quotable(one_line(error), key)}); {cure}") from None
        finally:
            turns.release()
        try:
            reply = json.loads(data)
        except (ValueError, RecursionError):
            reply = None
        if not response.is_success or (isinstance(reply, dict) and reply.get("error")):
            raise self._refusal(response, reply, key)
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

    def failure(
        self, what: str, *, permanent: bool = False, retry_after: float | None = None
    ) -> ProviderError:
        return ProviderError(f"{self.remote.name} {what}", permanent=permanent, retry_after=retry_after)

    def _refusal(self, response: httpx2.Response, reply: Any, key: str | None) -> ProviderError:
        status, error = response.status_code, _error_in(reply)
        if status == 401:  # Not quoted, because providers echo a part of the key.
            cure = f"(HTTP 401); store one with: {keys.command_to_store(self.remote)}"
            if not key:
                return MissingKeyError(f"{self.remote.name} needs a key {cure}")
            return self.failure(f"refused the key {cure}", permanent=True)
        said = _quotable(str(error.get("message") or response.reason_phrase), key)
        what, codes = f"answered HTTP {status}: {said}", (error.get("code"), error.get("type"))
        if status == 404 and self.remote.provider == "ollama":
            what += f"; run: ollama pull {self.remote.model}"
        if "json_validate_failed" in codes:  # The model's fault, though Groq reports it as the request's.
            return self.failure(what)
        if status in (400, 422):
            return RejectedError(f"{self.remote.name} {what}", f"{error.get('param')} {said}".lower())
        passing = response.is_success or status >= 500 or status in _PASSING_STATUSES
        return self.failure(
            what,
            permanent=not passing or "insufficient_quota" in codes,
            retry_after=_retry_after(response.headers),
        )


def exchange(method: str, url: str, seconds: float, **request: Any) -> tuple[httpx2.Response, bytes]:
    """A redirect is not followed, so neither a key nor a text can be led elsewhere."""
    deadline, data = time.monotonic() + seconds, bytearray()
    with _client(_is_loopback(url)).stream(method, url, timeout=seconds, **request) as response:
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


def _error_in(reply: Any) -> dict[str, Any]:
    if isinstance(reply, list) and reply:  # Google's compatible endpoints wrap theirs in an array.
        reply = reply[0]
    if not isinstance(reply, dict):
        return {}
    error = reply.get("error") or reply.get("detail") or reply
    return error if isinstance(error, dict) else {"message": error}


def _quotable(text: str, key: str | None) -> str:
    text = redact((text.replace(key, "[key]") if key else text)[:2000])
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())[:300].rstrip(".")


def _retry_after(headers: httpx2.Headers) -> float | None:
    readings: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    )
    for read in readings:
        with suppress(KeyError, ValueError, OverflowError):
            if (seconds := read()) >= 0:
                return min(seconds, _LONGEST_WAIT_SECONDS)
    return None
