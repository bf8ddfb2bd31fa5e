"""The paths of a knowledge base's files. Hooks load this, so its imports stay light."""

from pathlib import Path

NOTES, CALL_NOTES = "conversations", "calls"


def database_file(folder: Path, kb_id: str) -> Path | None:
    """Return a knowledge base's file, or None. Ids that differ only in case are the same."""
    if (path := folder / "kb" / f"{kb_id}.db").exists():
        return path
    return next((other for other in path.parent.glob("*.db") if other.stem.lower() == kb_id.lower()), None)


def hooks_folder(folder: Path, kb_id: str) -> Path:
    """Return the folder for the spool, the notes on conversations under way, and the server's socket."""
    return folder / "hooks" / kb_id.lower()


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
