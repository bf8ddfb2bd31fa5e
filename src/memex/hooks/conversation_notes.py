"""What hooks know of a conversation under way: what it was shown, its secrets, and its git branch.

Hooks run side by side, so a note is only ever appended. Git's files are read; git is not run.
"""

import json
import os
import time
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memex.domain.filesystem import create_once, make_private_folder, repository_root
from memex.domain.hooks import ToolCall
from memex.domain.names import digest
from memex.domain.setting_files import home_folder
from memex.domain.untrusted import object_in
from memex.storage.sqlite.paths import CALL_NOTES, NOTES

if TYPE_CHECKING:
    from memex.text.secrets import ConversationRedactor

Note = dict[str, Any]
MAX_TURN_LENGTH = 200_000


class Notes:
    """A conversation's file of JSON notes. With no name, as for plain text, nothing is written to disk."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name, self._path = name, folder / digest(name)
        self.notes = self._read()

    def note(self, **note: Any) -> None:
        """Append a note, stamped with the time."""
        note["at"] = time.time_ns() // 1000
        self.notes.append(note)
        if self.name:
            make_private_folder(self._path.parent)
            with self._path.open("ab", buffering=0) as file:
                file.write(json.dumps(note).encode() + b"\n")

    def _read(self) -> list[Note]:
        try:
            lines = self._path.read_bytes().decode(errors="replace").split("\n") if self.name else []
        except OSError:
            return []
        return [note for note in map(object_in, lines) if "at" in note]


class Conversation(Notes):
    """Notes on what a conversation was shown, and when it was compacted. They quote no text."""

    def __init__(self, hooks_folder: Path, name: str) -> None:
        super().__init__(hooks_folder / NOTES, name)
        self._hooks_folder = hooks_folder

    def call_notes(self) -> Notes:
        """Return the notes on its failures and the steps since.

        They quote text, so erasing a record drops them.
        """
        return Notes(self._hooks_folder / CALL_NOTES, self.name)

    def last(self, field: str) -> Note:
        """Return the latest note that has this field, or an empty one."""
        return next((note for note in reversed(self.notes) if field in note), {})

    def redact(self, text: str, *, by_agent: bool) -> str:
        """Return a turn without secrets, including those that earlier turns revealed."""
        if not text:
            return ""
        from memex.text.echoes import without_echoes

        redactor = load_redactor(self._secrets)
        # A span that the cut leaves open must not hide the turns that follow.
        cleaned = redactor.clean(text[:MAX_TURN_LENGTH], by_agent=by_agent or len(text) > MAX_TURN_LENGTH)
        if redactor.state() != self._secrets:
            self.note(secrets=redactor.state())
        return without_echoes(cleaned)

    def redact_call(self, call: ToolCall) -> ToolCall | None:
        """Return the call without the secrets of earlier turns, or None inside a private span."""
        if not self._secrets:
            return call

        redactor = load_redactor(self._secrets)
        texts = {name: getattr(call, name) for name in ("command", "output", "before", "after")}
        hidden: dict[str, Any] = {name: redactor.without_repeats(text) for name, text in texts.items()}
        return None if redactor.is_private else call._replace(**hidden)

    @property
    def _secrets(self) -> Note:
        secrets: Note = self.last("secrets").get("secrets", {})
        return secrets

    def passed_over(self, transcript: str) -> Note:
        """Return the previous release's note of a transcript's `size` at the end of a pause."""
        return next((note for note in reversed(self.notes) if note.get("passed") == transcript), {})

    @property
    def compacted_at(self) -> int:
        return int(self.last("compacted").get("at", 0))

    @property
    def is_briefed(self) -> bool:
        """True if a prompt has brought the brief since the last compaction."""
        return int(self.last("briefed").get("at", -1)) >= self.compacted_at

    @property
    def shown(self) -> list[str]:
        """The addresses that are still in the agent's context."""
        return [uri for note in self._shown_notes(self.notes) for uri in note["shown"]]

    def claim(self, uris: Sequence[str]) -> list[str]:
        """Note these addresses as shown, and return those that no other hook showed first.

        An editor that runs two sets of hooks sends each event twice.
        """
        claim_id = os.urandom(6).hex()
        self.note(shown=uris, by=claim_id)
        taken: set[str] = set()
        for note in self._shown_notes(self._read()):
            if note.get("by") == claim_id:
                break
            taken.update(note["shown"])
        return [uri for uri in uris if uri not in taken]

    def _shown_notes(self, notes: list[Note]) -> list[Note]:
        """Return the notes of what was shown since the last compaction."""
        since = self.compacted_at
        return [note for note in notes if "shown" in note and note["at"] >= since]


KEY_BYTES = 32


def load_redactor(state: Mapping[str, Any] | None = None) -> "ConversationRedactor":
    """Return a redactor that continues from `state`. Its key is read only once there is a secret."""
    from memex.text.secrets import ConversationRedactor

    return ConversationRedactor(cache(lambda: _redaction_key(home_folder() / "redaction.key")), state)


def _redaction_key(path: Path) -> bytes:
    """Return the key for hashing secrets, creating it if needed. No database, backup or export holds it."""
    if not path.exists():
        make_private_folder(path.parent)
        create_once(path, os.urandom(KEY_BYTES), mode=0o600)
    return path.read_bytes()[:KEY_BYTES]


_TRUNKS = ("main", "master", "trunk", "develop", "HEAD")


def work_branch(name: str) -> str:
    """Return the name, or an empty string for a trunk, where conversations have no work in common."""
    return "" if name in _TRUNKS else name


def current_branch(directory: Path) -> str:
    """Return the branch that is checked out in a directory, or an empty string on a trunk or outside git."""
    if not (root := repository_root(directory)):
        return ""
    git = root / ".git"
    try:
        if git.is_file():  # A worktree or a submodule.
            git = root / git.read_text("utf-8").removeprefix("gitdir:").strip()
        return work_branch((git / "HEAD").read_text("utf-8").partition("refs/heads/")[2].strip())
    except (OSError, ValueError):
        return ""
