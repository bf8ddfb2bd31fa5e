"""File operations that hooks and commands share. Hooks load this, so its imports stay light."""

import os
from contextlib import suppress
from pathlib import Path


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
