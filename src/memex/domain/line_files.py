"""Small files of JSON lines, to which several processes append without a lock. Hooks load this."""

import json
import os
from pathlib import Path

from memex.domain.loose_json import Object, object_in


def read(path: Path, holding: str = "") -> list[Object]:
    """Return the objects on the lines that hold a text. A line that a full disk cut short is left out."""
    try:
        text = path.read_text("utf-8", errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [found for line in text.split("\n") if holding in line and (found := object_in(line))]


def append(path: Path, *objects: Object) -> None:
    """Add lines in one write, to a file that only its owner can read."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The line break comes first, so that a line that was cut short does not spoil the next.
    text = "".join(f"\n{json.dumps(value)}" for value in objects)
    with open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text.encode())
