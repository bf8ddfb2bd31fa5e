"""The paths of a knowledge base's files. Hooks load this, so its imports stay light."""

import os
import time
from pathlib import Path

NOTES, CALL_NOTES = "conversations", "calls"
# A file among those of the hooks, if the knowledge base syncs. Its time is that of the last try.
SYNC_MARK = "sync"


def database_file(folder: Path, kb_id: str) -> Path | None:
    """Return a knowledge base's file, or None. Ids that differ only in case are the same."""
    if (path := folder / "kb" / f"{kb_id}.db").exists():
        return path
    return next((other for other in path.parent.glob("*.db") if other.stem.lower() == kb_id.lower()), None)


def hooks_folder(folder: Path, kb_id: str) -> Path:
    """Return the folder for the spool, the notes on conversations under way, and the server's socket."""
    return folder / "hooks" / kb_id.lower()


def claim_sync(hooks: Path, seconds_apart: float) -> bool:
    """Return True if the knowledge base syncs and has not tried lately. It notes the try, for others."""
    try:
        if is_due := abs(time.time() - (hooks / SYNC_MARK).stat().st_mtime) >= seconds_apart:
            os.utime(hooks / SYNC_MARK)
    except OSError:
        return False
    return is_due


def index_folder(folder: Path, kb_id: str) -> Path:
    """Return the folder for a vector index that another library keeps. It is rebuilt if missing."""
    return folder / "indexes" / kb_id.lower()


def drop_index(folder: Path, kb_id: str) -> None:
    import shutil

    for index in index_folder(folder, kb_id).glob("*/"):
        shutil.rmtree(index, ignore_errors=True)


def drop_call_notes(folder: Path, kb_id: str) -> None:
    """Delete the hooks' notes on tool calls, which may quote a text that is being erased."""
    for notes in (hooks_folder(folder, kb_id) / CALL_NOTES).glob("*"):
        notes.unlink(missing_ok=True)
