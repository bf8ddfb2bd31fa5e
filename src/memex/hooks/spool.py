"""The files that a hook writes in place of the database: events waiting to be stored, and its failures.

Writing a file needs no lock and no slow import, so nothing can hold the hook up.
"""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from memex.domain.errors import MemexError, one_line
from memex.domain.filesystem import make_private_folder
from memex.domain.names import digest
from memex.domain.setting_files import home_folder

# An event's label ends its file name, so a hook can tell what is waiting without opening it.
FIX, SIGNAL, PROMPT, TRANSCRIPT = ("fix", "signal", "prompt", "transcript")
RECALL = "recall"  # An entry for the log, which nothing waits for.
_NOT_EVENTS = (".partial", ".failed")
# Events outlast an upgrade, so a release reads every format up to its own.
FORMAT = 2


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


_ANY_KB = "*"
NO_ROOM = "hooks.no-room"
_MAX_LOG_BYTES = 256 * 1024


def log_file(name: str) -> Path:
    """Return the path of a log under MEMEX_HOME, ready to append to. A large log replaces the `.old` one."""
    path = home_folder() / "logs" / name
    make_private_folder(path.parent)
    with suppress(OSError):
        if path.stat().st_size > _MAX_LOG_BYTES:
            path.replace(path.with_suffix(".old"))
    return path


def record_failure(hooks_folder: Path | None, event: str, error: BaseException) -> None:
    """Log a hook's failure. It goes to a file, because the database may be what failed.

    `hooks_folder` tells whose it is. None means that it came before a knowledge base was chosen.
    """
    from memex.text.secrets import redact

    message = (
        one_line(error) if isinstance(error, MemexError) else f"{type(error).__name__}: {one_line(error)}"
    )
    at, owner = _format_time(time.time()), _name_in_log(hooks_folder) if hooks_folder else _ANY_KB
    try:
        with log_file("hooks.log").open("ab", buffering=0) as file:
            file.write(f"{at}\t{owner}\t{event}\t{redact(message)}\n".encode(errors="replace"))
    except OSError:
        with suppress(OSError):  # An empty file needs no room, and its date says when.
            log_file(NO_ROOM).touch()


def _name_in_log(hooks_folder: Path) -> str:
    """Return a knowledge base's id with a hash of its place, since each database has its own `default`."""
    place = os.path.realpath(hooks_folder.parent)
    return f"{hooks_folder.name}@{digest(ascii(place))[:8]}"


def last_failure(hooks_folder: Path) -> tuple[str, str, str] | None:
    """Return the time, event and message of the latest failure."""
    return max(filter(None, (_last_logged(_name_in_log(hooks_folder)), _last_on_full_disk())), default=None)


def _last_on_full_disk() -> tuple[str, str, str] | None:
    """Return the latest failure that a full disk kept from being logged."""
    try:
        at = (home_folder() / "logs" / NO_ROOM).stat().st_mtime
    except OSError:
        return None
    return (
        _format_time(at),
        "capture",
        "there was no room on the disk; its turns are read again at the next stop",
    )


def _format_time(at: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at))


def _last_logged(owner: str) -> tuple[str, str, str] | None:
    try:
        lines = (home_folder() / "logs" / "hooks.log").read_text("utf-8", errors="replace").split("\n")
    except OSError:
        return None
    for fields in (line.split("\t", 3) for line in reversed(lines)):
        if len(fields) == 4 and fields[1] in (owner, _ANY_KB):
            return fields[0], fields[2], fields[3]
    return None
