"""The key under which conversations remember their secrets. No database, backup or export holds it."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from memex.domain.setting_files import home_folder
from memex.hooks.spool import make_private
from memex.text.conversation_secrets import ConversationRedactor

KEY_BYTES = 32


def redactor(state: Mapping[str, Any] | None = None) -> ConversationRedactor:
    """Return a redactor that goes on from `state`. The key is read only once there is a secret."""
    return ConversationRedactor(cache(lambda: _key(home_folder() / "redaction.key")), state)


def _key(path: Path) -> bytes:
    if not path.exists():
        make_private(path.parent)
        partial = path.with_suffix(f".{os.urandom(4).hex()}")
        try:
            partial.touch(mode=0o600)
            partial.write_bytes(os.urandom(KEY_BYTES))
            with suppress(FileExistsError):  # Another hook was first, and its key holds.
                os.link(partial, path)
        finally:
            partial.unlink(missing_ok=True)
    return path.read_bytes()[:KEY_BYTES]
