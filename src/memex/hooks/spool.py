"""Events that wait to be stored. A hook only writes a file here, so no lock or slow import can hold it up."""

import json
import os
import time
from pathlib import Path
from typing import Any

from memex.domain.filesystem import make_private_folder
from memex.domain.names import digest

# An event's label ends its file name, so a hook can tell what is waiting without opening it.
FIX, SIGNAL, PROMPT, TRANSCRIPT = ("fix", "signal", "prompt", "transcript")
RECALL = "recall"  # An entry for the log, which nothing waits for.
_NOT_EVENTS = (".partial", ".failed")
# Events outlast an upgrade, so a release reads every format up to its own.
FORMAT = 1


class Spool:
    """The folder of events that wait to be stored, a file for each."""

    def __init__(self, hooks_folder: Path, conversation: str = "") -> None:
        self.folder = hooks_folder / "spool"
        self._conversation_tag = f"-{digest(conversation)[:8]}" if conversation else ""

    def add(self, label: str, **event: Any) -> None:
        """Write an event, which must already be redacted. Its file appears whole or not at all."""
        make_private_folder(self.folder)
        partial = self.folder / f"{time.time_ns()}-{os.urandom(4).hex()}{self._conversation_tag}.partial"
        try:
            partial.write_bytes(json.dumps(event | {"format": FORMAT, "at": time.time_ns() // 1000}).encode())
            partial.replace(partial.with_suffix(f".{label}"))
        finally:
            partial.unlink(missing_ok=True)

    def waiting(self, *labels: str) -> list[str]:
        """Return the names of the events with these labels, or of all. Oldest first."""
        try:
            names = sorted(name for name in os.listdir(self.folder) if not name.endswith(_NOT_EVENTS))  # noqa: PTH208
        except OSError:
            return []
        return [name for name in names if not labels or name.rpartition(".")[2] in labels]

    def captured(self) -> list[str]:
        """Return the names of the events that hold something to remember."""
        return [name for name in self.waiting() if not name.endswith(RECALL)]

    def has_news(self) -> bool:
        """True if a prompt's recall should wait for the spool to be stored.

        An agent knows its own conversation, and another's prompt is stored as soon as that one is answered.
        """
        return any(
            not self._conversation_tag or self._conversation_tag not in name
            for name in self.waiting(FIX, SIGNAL, TRANSCRIPT)
        )
