"""Which credential, if any, may go to an address."""

import os
import re

from memex.domain.errors import MissingKeyError
from memex.models.providers import services
from memex.models.providers.services import PROVIDERS, Remote

_VERTEX = re.compile(
    r"https://(?:(?:[a-z0-9-]+-)?aiplatform|aiplatform\.[a-z0-9-]+\.rep)\.googleapis\.com/.*"
)


def is_sendable(key: str) -> bool:
    return bool(re.fullmatch(r"[!-~]+", key))


def is_key(provider: str, key: str) -> bool:
    """Vertex's may be a service account's JSON."""
    return is_sendable(key) or (provider == "vertex" and key.startswith("{"))


def find(remote: Remote, stored: str | None, timeout: float) -> str | None:
    """`stored` is the key that was stored for this very address. The environment's go only to their own."""
    if remote.provider == "vertex" and (stored.startswith("{") if stored else _VERTEX.fullmatch(remote.url)):
        from memex.models.providers import google_tokens

        return google_tokens.access_token(stored, timeout)
    variable = PROVIDERS[remote.provider].key_variable
    if stored or not variable or remote.url != services.own_url(remote.provider):
        return stored
    key = os.environ.get(variable, "").strip()
    if not is_sendable(key):
        raise MissingKeyError(
            f"{remote.provider} needs a key; set {variable}, or run: {command_to_store(remote)}"
        )
    return key


def needs_variable(remote: Remote, stored: str | None) -> bool:
    """True if calls depend on a variable, which editors do not pass on to the servers that they start."""
    variable = PROVIDERS[remote.provider].key_variable
    return bool(not stored and variable and remote.url == services.own_url(remote.provider))


def command_to_store(remote: Remote) -> str:
    return f"memex kb key {remote.provider}" + (f" --url {remote.base_url}" if remote.base_url else "")
