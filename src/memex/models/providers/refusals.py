"""Converting a provider's error response to an exception that says whether and when to call again."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from memex.domain.errors import MissingKeyError, OutageError, ProviderError, RateLimitError
from memex.domain.loose_json import Object, objects_in, text_in
from memex.models.providers import keys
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
