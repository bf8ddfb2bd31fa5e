"""Small files of JSON lines, to which several processes append without a lock. Hooks load this."""

import json
import os
from pathlib import Path

from memex.domain.loose_json import Object, object_in


def read(path: Path, containing: str = "") -> list[Object]:
    """Return the objects of a JSON-lines file, from the lines that contain `containing`.

    A line that a full disk cut short is left out.
    """
    try:
        text = path.read_text("utf-8", errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [parsed for line in text.split("\n") if containing in line and (parsed := object_in(line))]


def append(path: Path, *objects: Object) -> None:
    """Append objects to a private JSON-lines file, in one write so that no lock is needed."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The line break comes first, so that a line that was cut short does not spoil the next.
    text = "".join(f"\n{json.dumps(value)}" for value in objects)
    with open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text.encode())
