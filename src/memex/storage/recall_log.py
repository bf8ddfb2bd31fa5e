"""What hooks gave to agents. It holds addresses and numbers, so erasing a record leaves no text here."""

import json
from collections.abc import Sequence

from memex.storage.database import Row, Transaction

MAX_ENTRIES = 2000
# A hook and its editor's transcript date one prompt within this many microseconds of each other.
_SAME_PROMPT_MICROSECONDS = 3_000_000


def add(
    tx: Transaction, *, at: int, event: str, thread: str, folder: str, items: Sequence[object], tokens: int
) -> bool:
    """Add an entry, and drop the oldest beyond `MAX_ENTRIES`. Return False if it was there already."""
    row = {"id": f"{at:017} {event}", "at": at, "event": event, "thread": thread, "folder": folder}
    if tx.value("SELECT 1 FROM recalls WHERE id = :id", id=row["id"]):
        return False
    tx.insert("recalls", [row | {"items": json.dumps(items), "tokens": tokens}])
    tx.run(
        "DELETE FROM recalls WHERE id <= (SELECT id FROM recalls ORDER BY id DESC LIMIT 1 OFFSET :kept)",
        kept=MAX_ENTRIES,
    )
    return True


def latest(tx: Transaction, thread: str | None, silent: bool, limit: int, offset: int) -> list[Row]:
    """Return entries, newest first. `silent` includes those that gave the agent nothing.

    Each `prompt` is read from its stored turn, so it is None if that was not captured.
    """
    rows = tx.rows(
        "SELECT * FROM recalls WHERE (:thread IS NULL OR thread = :thread) AND tokens >= :min_tokens"
        " ORDER BY id DESC LIMIT :limit OFFSET :offset",
        thread=thread,
        min_tokens=0 if silent else 1,
        limit=limit,
        offset=offset,
    )
    return [row | {"items": json.loads(row["items"]), "prompt": _prompt_of(tx, row)} for row in rows]


def _prompt_of(tx: Transaction, entry: Row) -> str | None:
    if entry["event"] != "prompt":
        return None
    preview: str | None = tx.value(
        "SELECT CASE WHEN s.forgotten_at IS NULL THEN r.preview END FROM sources s"
        " JOIN revisions r ON r.id = s.revision_id WHERE s.thread = :thread AND s.id = s.exchange_id"
        " AND abs(r.at - :at) < :near ORDER BY abs(r.at - :at) LIMIT 1",
        thread=entry["thread"],
        at=entry["at"],
        near=_SAME_PROMPT_MICROSECONDS,
    )
    return preview
