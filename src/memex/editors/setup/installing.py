"""Adding Memex to an editor's settings, or removing it: plan every change first, then apply each."""

import difflib
import os
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from memex.domain.errors import InvalidInputError, StorageError
from memex.editors.settings_files import Hooks, Plugin, Servers, SettingsFile, Setup
from memex.editors.setup import entries
from memex.editors.setup.launch import Launch
from memex.storage import durable
from memex.text.secrets import redact


@dataclass
class Change:
    """A planned edit of a file. `before` is None if it does not exist, and `after` is None to delete it."""

    editor: str
    path: Path
    before: str | None
    after: str | None

    @property
    def diff(self) -> str:
        """A unified diff of the change. It is redacted, since nearby lines may hold other servers' keys."""
        old, new = ((text or "").splitlines() for text in (self.before, self.after))
        lines = difflib.unified_diff(old, new, str(self.path), str(self.path), lineterm="", n=2)
        return "\n".join(
            line if line.startswith(("+++", "---")) else redact(line, guess=False) for line in lines
        )


def read(path: Path) -> str | None:
    """Return a settings file's text, or None if it does not exist."""
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path} is not UTF-8; save it as UTF-8") from None
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from None


def plan(editor: Setup, files: Iterable[SettingsFile], launch: Launch | None, windows: bool) -> list[Change]:
    """Return a `Change` for each file, even one that stays the same. Without `launch`, Memex is removed."""
    changes: dict[Path, Change] = {}
    for file in files:
        if file.path not in changes:
            changes[file.path] = Change(editor.name, file.path, before := read(file.path), before)
        change = changes[file.path]
        text = change.after or ""
        if isinstance(file, Plugin):
            entries.plugin_command(text, file)  # Refuses a file that is not ours.
            change.after = entries.plugin_text(file, launch.hook_words(editor.name)) if launch else None
        elif launch and isinstance(file, Servers):
            change.after = entries.with_server(text, file, launch)
        elif launch and isinstance(file, Hooks):
            change.after = entries.with_hooks(
                text, file, launch.hook(editor.name, windows, editor.powershell)
            )
        elif text:
            change.after = (
                entries.without_server(text, file)
                if isinstance(file, Servers)
                else entries.without_hooks(text, file)
            )
            if entries.is_left_empty(change.after, file):
                change.after = None
    return list(changes.values())


def apply(change: Change, backups: Path) -> Path | None:
    """Write a change, and return the path of the backup if one was made.

    A backup may hold keys, so it is private and kept outside the project.
    """
    if change.after == change.before:
        return None
    path, backup = change.path.resolve(), None  # A link into a dotfiles repository stays a link.
    if change.before is not None:
        for folder in (backups.parent, backups):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        name = re.sub(r"[^\w.-]+", "_", "_".join(change.path.parts[-2:])).lstrip(".")
        backup = backups / f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(2).hex()}-{name}"
        durable.replace(backup, change.before.encode(), private=True)
    if read(path) != change.before:
        raise InvalidInputError(f"{change.path} changed just now; close its editor and run this again")
    try:
        if change.after is None:
            path.unlink()
        else:
            durable.replace(path, change.after.encode(), private=True)
    except OSError as error:
        raise StorageError(
            f"cannot write {change.path} ({error.strerror}); close its editor, or make it writable, and run "
            "this again. To make the changes yourself, see them with --dry-run"
        ) from None
    return backup
