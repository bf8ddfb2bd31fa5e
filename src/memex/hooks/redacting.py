"""The key under which conversations remember their secrets. No database, backup or export holds it."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memex.domain.filesystem import create_once, make_private_folder
from memex.domain.setting_files import home_folder

if TYPE_CHECKING:
    from memex.text.conversation_secrets import ConversationRedactor

KEY_BYTES = 32


def load_redactor(state: Mapping[str, Any] | None = None) -> "ConversationRedactor":
    """Return a redactor that continues from `state`. Its key is read only once there is a secret."""
    from memex.text.conversation_secrets import ConversationRedactor

    return ConversationRedactor(cache(lambda: _redaction_key(home_folder() / "redaction.key")), state)


def _redaction_key(path: Path) -> bytes:
    """Return the key for hashing secrets, creating it if needed. No database, backup or export holds it."""
    if not path.exists():
        make_private_folder(path.parent)
        create_once(path, os.urandom(KEY_BYTES), mode=0o600)
    return path.read_bytes()[:KEY_BYTES]
