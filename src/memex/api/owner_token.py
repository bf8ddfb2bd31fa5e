"""The token by which the servers know their owner: whoever can read `serve.token` in Memex's folder."""

import hmac
import logging
import stat
from pathlib import Path

from memex.api.tokens import new_secret
from memex.domain.settings import Settings
from memex.storage import durable

log = logging.getLogger(__name__)


class OwnerToken:
    """The owner's token. Its file is read for each request, so deleting or replacing it revokes it."""

    def __init__(self, settings: Settings) -> None:
        self.file: Path = settings.home / "serve.token"

    def make_if_missing(self) -> None:
        """Write a token that only the owner can read. If that fails, the other ways in still work."""
        try:
            self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self._read():
                self.file.unlink(missing_ok=True)
                durable.replace(self.file, f"{new_secret()}\n".encode(), private=True)
            elif stat.S_IMODE(self.file.stat().st_mode) & 0o077:
                self.file.chmod(0o600)
        except OSError as error:
            log.warning("cannot write the owner's token to %s: %s", self.file, error.strerror)

    def matches(self, secret: str) -> bool:
        token = self._read()
        return bool(token) and hmac.compare_digest(token, secret.encode())

    def _read(self) -> bytes:
        try:
            return self.file.read_bytes().strip()
        except OSError:
            return b""
