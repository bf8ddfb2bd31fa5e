"""Events that wait to be stored. A hook only writes a file here, so no lock or slow import can hold it up."""

import json
import os
import time
from pathlib import Path
from typing import Any

# A file's ending tells a hook, unopened, whether its answer has to wait for that event.
FIX, SIGNAL, STATEMENT, QUESTION, TRANSCRIPT = "fix", "signal", "statement", "question", "transcript"
# Events outlast an upgrade, so a release reads every format up to its own.
FORMAT = 1


def make_private(folder: Path) -> None:
    """`mkdir` would give the mode to the last folder alone."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)


class Spool:
    def __init__(self, hooks_folder: Path) -> None:
        self.folder = hooks_folder / "spool"

    def add(self, label: str, **event: Any) -> None:
        """The event must already be redacted."""
        make_private(self.folder)
        partial = self.folder / f"{time.time_ns()}-{os.urandom(4).hex()}.partial"
        try:
            partial.write_bytes(json.dumps(event | {"format": FORMAT, "at": time.time_ns() // 1000}).encode())
            partial.replace(partial.with_suffix(f".{label}"))
        finally:
            partial.unlink(missing_ok=True)

    def waiting(self, *labels: str) -> list[str]:
        """The names of the events with these labels, or of all. Oldest first."""
        endings = tuple(f".{label}" for label in labels or (FIX, SIGNAL, STATEMENT, QUESTION, TRANSCRIPT))
        try:
            return sorted(name for name in os.listdir(self.folder) if name.endswith(endings))  # noqa: PTH208
        except OSError:
            return []
