"""Storing providers' keys, and choosing the one to send. A key goes only to the address it is meant for."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from memex.domain.errors import InvalidInputError, MissingKeyError, StorageError
from memex.models.providers import services
from memex.models.providers.services import PROVIDERS, Remote


def is_sendable(key: str) -> bool:
    """True if a key can go in an HTTP header: printable ASCII without spaces."""
    return bool(re.fullmatch(r"[!-~]+", key))


def is_key(provider: str, key: str) -> bool:
    """True if this can be stored as a provider's key. Some take a service account's JSON."""
    takes_json = provider in PROVIDERS and PROVIDERS[provider].takes_json_key
    return is_sendable(key) or (takes_json and key.startswith("{"))


def find_key(remote: Remote, stored: str | None, timeout: float) -> str | None:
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


_Keys = dict[str, dict[str, str]]


class Credentials:
    """The file of stored keys. Each belongs to one knowledge base, one provider and one base URL.

    An `owner` is a knowledge base's location, not its id, since two data folders can have the same id.
    """

    def __init__(self, home: Path) -> None:
        self._path = home / "credentials.json"

    def get(self, owner: str, provider: str, url: str) -> str | None:
        key = self._read().get(owner, {}).get(f"{provider} {url}")
        if key is not None and not (isinstance(key, str) and is_key(provider, key)):
            raise StorageError(f"{self._path} has no usable key for {provider}; run: memex kb key {provider}")
        return key

    def put(self, owner: str, provider: str, url: str, key: str | None) -> None:
        """Store a key, or remove it if `key` is None."""
        if key is not None and not is_key(provider, key):
            raise InvalidInputError("a key is one line of ASCII without spaces, and cannot be empty")
        with self._editing() as keys:
            keys.setdefault(owner, {}).pop(f"{provider} {url}", None)
            if key:
                keys[owner][f"{provider} {url}"] = key

    def move(self, owner: str, new_owner: str) -> None:
        """Move all of an owner's keys to `new_owner`, replacing any that it had."""
        if {owner, new_owner} & self._read().keys():
            with self._editing() as keys:
                keys[new_owner] = keys.pop(owner, {})

    def drop(self, owner: str) -> None:
        """Remove all of an owner's keys."""
        if owner in self._read():
            with self._editing() as keys:
                keys.pop(owner, None)

    def _read(self) -> _Keys:
        try:
            return {owner: dict(keys) for owner, keys in json.loads(self._path.read_bytes()).items()}
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except OSError as error:
            raise StorageError(f"cannot read {self._path}: {error.strerror}") from None
        except (ValueError, TypeError, AttributeError) as error:
            place = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
            raise StorageError(
                f"{self._path} is damaged{place}; repair it, or delete it and store the keys again"
            ) from None

    @contextmanager
    def _editing(self) -> Iterator[_Keys]:
        """Yield the keys under a file lock, and then save them atomically, readable only by the user."""
        from filelock import FileLock

        partial = self._path.with_suffix(".partial")
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(self._path.with_suffix(".lock")):
                keys = self._read()
                yield keys
                partial.unlink(missing_ok=True)
                partial.touch(mode=0o600, exist_ok=False)
                with partial.open("w", encoding="utf-8") as file:
                    json.dump({owner: stored for owner, stored in keys.items() if stored}, file, indent=2)
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(self._path)
        except OSError as error:
            raise StorageError(f"cannot write {self._path}: {error.strerror}") from None
