"""Copy a wiki for an agent to work on, and read back what it did there."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from memex.domain import limits
from memex.text.secrets import redact
from memex.wiki import sources
from memex.wiki.errors import refused
from memex.wiki.folder import INDEX, LOG, RAW, Folder, remove
from memex.wiki.pages import Pages, is_raw
from memex.wiki.texts import as_text

_STAGE_PREFIX = "stage-"


class Stage:
    """The copy of a wiki that an agent works on.

    `workspace` is the agent's directory and its home. It lies in a folder of its own, to catch writes to
    `..`.
    """

    def __init__(self, root: Path, folder: Folder, before: Pages) -> None:
        self.workspace, self.pages = root / "workspace", root / "workspace" / "wiki"
        self.raw = self.pages / RAW
        self._root, self._folder, self._before = root, folder, before
        self._raw: dict[str, str] = {}
        self._shown: dict[str, str] = {}

    def fill(self, index: str) -> None:
        """Copy the wiki without its secrets, since the agent sends what it reads to a provider."""
        self.raw.mkdir(parents=True)
        texts = self._before.texts | {INDEX: index}
        for folder in {path.rpartition("/")[0] for path in texts}:
            (self.pages / folder).mkdir(parents=True, exist_ok=True)
        for path, text in texts.items():
            self._shown[path] = redact(text)
            (self.pages / path).write_bytes(self._shown[path].encode())
        for path in (name for name in self._before.names if is_raw(name) or name == LOG):
            (self.pages / path).parent.mkdir(parents=True, exist_ok=True)
            path = sources.copy_without_secrets(self._folder, path, self.pages)
            if is_raw(path):
                self._raw[path] = sources.hash_of(self.pages / path)

    def written(self) -> dict[str, str]:
        """Return the texts that the agent changed. Raise if it did anything but write text in the wiki."""
        problems = [f"it wrote {name} outside the wiki" for name in self._stray_files()]
        texts, seen = {}, set()
        for path, status in _walk(self.pages) if _is_folder(self.pages) else ():
            seen.add(path)
            if stat.S_ISLNK(status.st_mode):
                problems.append(f"{path} is a symbolic link")
            elif not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
                problems.append(f"{path} is not a plain file")
            elif is_raw(path):
                if self._raw.get(path) != sources.hash_of(self.pages / path):
                    problems.append(f"it changed {path}, but raw/ is read-only")
            elif status.st_size > 2 * limits.DOCUMENT_BYTES:
                problems.append(f"{path} is too large")
            elif path not in (INDEX, LOG):  # Code writes these anew, whatever the agent did to them.
                if (text := as_text((self.pages / path).read_bytes())) is None:
                    problems.append(f"{path} is not UTF-8 text")
                elif text != self._shown.get(path):
                    texts[path] = text
        problems += [f"it removed {path}, but raw/ is read-only" for path in self._raw if path not in seen]
        problems += [f"it removed {path}" for path in self._before.texts if path not in seen]
        if problems:
            raise refused(problems)
        return texts

    def _stray_files(self) -> list[str]:
        """Return what the agent wrote outside the wiki.

        Dot-files in its home are allowed, and thrown away.
        """
        if not _is_folder(self.workspace):
            return ["workspace"]
        above = [f"../{entry.name}" for entry in self._root.iterdir() if entry != self.workspace]
        beside = [
            entry for entry in self.workspace.iterdir() if entry.name[0] != "." or entry.name == ".claude.md"
        ]
        return above + [entry.name for entry in beside if entry != self.pages or not _is_folder(entry)]


@contextmanager
def staged(folder: Folder, before: Pages) -> Iterator[Stage]:
    """Yield an empty stage, and delete it afterwards.

    The caller holds the job lock, so any other stage was left by a worker that died, and is deleted too.
    """
    for leftover in folder.work.glob(f"{_STAGE_PREFIX}*"):
        remove(leftover)
    root = folder.work / f"{_STAGE_PREFIX}{os.urandom(6).hex()}"
    root.mkdir(mode=0o700, parents=True)
    try:
        yield Stage(root, folder, before)
    finally:
        remove(root)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _walk(root: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Yield everything under `root` but folders, without following any link."""
    folders = [""]
    while folders:
        folder = folders.pop()
        with os.scandir(root / folder) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if entry.is_dir(follow_symlinks=False):
                    folders.append(f"{folder}{entry.name}/")
                else:
                    yield folder + entry.name.encode(errors="replace").decode(), os.lstat(entry.path)
