"""File operations that hooks and commands share, safe without a lock. Its imports stay light."""

import json
import os
from contextlib import suppress
from pathlib import Path

from memex.domain.untrusted import Object, object_in


def repository_root(directory: Path) -> Path | None:
    """Return the nearest directory, at or above this one, that has a `.git`."""
    for folder in (directory, *directory.parents):
        if os.path.exists(folder / ".git"):  # noqa: PTH110 (Path would raise for a name too long)
            return folder
    return None


def make_private_folder(folder: Path) -> None:
    """Create a folder and its missing parents, all private. `mkdir` gives its mode to the last one alone."""
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)


def create_once(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Write a file, unless it already has content. Of several processes that race, the first wins."""
    draft = path.with_suffix(f".{os.urandom(4).hex()}")
    try:
        draft.touch(mode=mode)
        draft.write_bytes(content)
        with suppress(OSError):  # Another process was first, or the file system has no hard links.
            os.link(draft, path)
        if not (path.exists() and path.read_bytes().strip()):
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_json_lines(path: Path, containing: str = "") -> list[Object]:
    """Return the objects of a JSON-lines file, from the lines that contain `containing`.

    A line that a full disk cut short is left out.
    """
    try:
        text = path.read_text("utf-8", errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [parsed for line in text.split("\n") if containing in line and (parsed := object_in(line))]


def append_json_lines(path: Path, *objects: Object) -> None:
    """Append objects to a private JSON-lines file, in one write so that no lock is needed."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The line break comes first, so that a line that was cut short does not spoil the next.
    text = "".join(f"\n{json.dumps(value)}" for value in objects)
    with open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text.encode())
