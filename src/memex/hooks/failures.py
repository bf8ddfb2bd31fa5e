"""The log of hooks' failures. It is a file, because the database may be what failed."""

import time
from contextlib import suppress
from pathlib import Path

from memex.domain.errors import MemexError, one_line
from memex.domain.filesystem import make_private_folder
from memex.domain.setting_files import home_folder

ANY_KB = "*"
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


def record(kb_id: str, event: str, error: BaseException) -> None:
    """Log a hook's failure. It goes to a file, because the database may be what failed."""
    from memex.text.secrets import redact

    message = (
        one_line(error) if isinstance(error, MemexError) else f"{type(error).__name__}: {one_line(error)}"
    )
    at = _format_time(time.time())
    try:
        with log_file("hooks.log").open("ab", buffering=0) as file:
            file.write(f"{at}\t{kb_id.lower()}\t{event}\t{redact(message)}\n".encode(errors="replace"))
    except OSError:
        with suppress(OSError):  # An empty file needs no room, and its date says when.
            log_file(NO_ROOM).touch()


def last(kb_id: str) -> tuple[str, str, str] | None:
    """Return the time, event and message of the latest failure."""
    return max(filter(None, (_last_logged(kb_id), _last_on_full_disk())), default=None)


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


def _last_logged(kb_id: str) -> tuple[str, str, str] | None:
    try:
        lines = (home_folder() / "logs" / "hooks.log").read_text("utf-8", errors="replace").split("\n")
    except OSError:
        return None
    for fields in (line.split("\t", 3) for line in reversed(lines)):
        if len(fields) == 4 and fields[1] in (kb_id.lower(), ANY_KB):
            return fields[0], fields[2], fields[3]
    return None
