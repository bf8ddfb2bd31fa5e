"""Choosing the key to send to a provider. A key goes only to the address that it is meant for."""

import os
import re

from memex.domain.errors import MissingKeyError
from memex.models.providers import services
from memex.models.providers.services import PROVIDERS, Remote


def is_sendable(key: str) -> bool:
    """True if a key can go in an HTTP header: printable ASCII without spaces."""
    return bool(re.fullmatch(r"[!-~]+", key))


def is_key(provider: str, key: str) -> bool:
    """True if this can be stored as a provider's key. Some take a service account's JSON."""
    takes_json = provider in PROVIDERS and PROVIDERS[provider].takes_json_key
    return is_sendable(key) or (takes_json and key.startswith("{"))


def find(remote: Remote, stored: str | None, timeout: float) -> str | None:
    """Return the key or token to send, or None. Raise `MissingKeyError` if one is needed and missing.

    `stored` is the key that was stored for this exact address. A key in the environment goes only to the
    provider's default address.
    """
    if token := remote.service.access_token(remote.url, stored, timeout):
        return token
    variable = remote.service.key_variable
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
    variable = remote.service.key_variable
    return bool(not stored and variable and remote.url == services.own_url(remote.provider))


def command_to_store(remote: Remote) -> str:
    return f"memex kb key {remote.provider}" + (f" --url {remote.base_url}" if remote.base_url else "")
