"""The bookkeeping of mining: how far each transcript was read, and the facts drawn from each turn."""

import json
from collections import Counter
from collections.abc import Collection
from typing import Any

from memex.storage.database import Row, Transaction
from memex.storage.recall import IS_MINED
from memex.storage.sources import SourceRow

# The reason stored when a turn is forgotten because it was taken back in its conversation.
TAKEN_BACK = "it was taken back"
_IS_SPEECH = (
    "s.kind = 'message' AND s.forgotten_at IS NULL"
    " AND (s.category IS NULL OR s.category IN ('request', 'answer'))"
)


def bookmark(tx: Transaction, transcript: str) -> Any:
    """Return where reading a transcript last stopped, or None."""
    return json.loads(
        tx.value("SELECT place FROM bookmarks WHERE transcript = :name", name=transcript) or "null"
    )


def set_bookmark(tx: Transaction, transcript: str, place: object) -> None:
    row = {"transcript": transcript, "place": json.dumps(place)}
    tx.insert("bookmarks", [row], "(transcript) DO UPDATE SET place = excluded.place")


def unknown_records(tx: Transaction) -> Counter[tuple[str, str]]:
    """Count the records that readers have skipped, by the log's format and the record's type."""
    counts = Counter[tuple[str, str]]()
    for place in tx.column("SELECT place FROM bookmarks WHERE place LIKE :field", field='%"unknown": {%'):
        known = json.loads(place).get("known", {})
        counts.update(
            {(known.get("format"), kind): count for kind, count in known.get("unknown", {}).items()}
        )
    return counts


def drawn_from(tx: Transaction, source_id: str, statement_hash: str) -> bool:
    """Return whether this statement has been drawn from this turn before."""
    sql = "SELECT 1 FROM takeaways WHERE source_id = :id AND statement_hash = :hash"
    return bool(tx.value(sql, id=source_id, hash=statement_hash))


def add(
    tx: Transaction, source_id: str, statement_hash: str, fact_id: str, category: str, is_retold: bool = False
) -> None:
    """Record that a fact was drawn from a turn."""
    row = {"source_id": source_id, "statement_hash": statement_hash, "fact_id": fact_id, "category": category}
    tx.insert("takeaways", [row | {"retold": 1 if is_retold else None}])


def of_thread(tx: Transaction, thread: str, limit: int) -> list[Row]:
    """Return the latest facts drawn from a conversation and not forgotten, oldest first."""
    return tx.rows(
        "SELECT DISTINCT f.id, t.category, f.statement, f.folder FROM sources s"
        " JOIN takeaways t ON t.source_id = s.id JOIN facts f ON f.id = t.fact_id"
        " WHERE s.thread = :thread AND f.forgotten_at IS NULL AND f.category IS NOT NULL"
        " ORDER BY f.id DESC LIMIT :limit",
        thread=thread,
        limit=limit,
    )[::-1]


def has_said(tx: Transaction, thread: str, speaker: str, content_hash: str) -> bool:
    """Return whether the speaker has a turn with this text in the conversation, and has not taken it back."""
    sql = (
        "SELECT 1 FROM sources s JOIN revisions r ON r.id = s.revision_id"
        " WHERE s.thread = :thread AND s.speaker = :speaker AND r.content_hash = :hash"
        " AND COALESCE(s.forget_reason, '') <> :taken_back LIMIT 1"
    )
    return bool(tx.value(sql, thread=thread, speaker=speaker, hash=content_hash, taken_back=TAKEN_BACK))


def live_turns(tx: Transaction, ids: Collection[str]) -> list[Row]:
    """Return those of these turns that are not forgotten, in order and with their text."""
    return tx.rows(
        "SELECT s.id, s.speaker, s.folder, r.at, r.content FROM sources s"
        " JOIN revisions r ON r.id = s.revision_id WHERE s.id IN :ids AND s.forgotten_at IS NULL"
        " ORDER BY s.id",
        ids=ids,
    )


def speech_by_folder(tx: Transaction, thread: str) -> dict[str, list[str]]:
    """Return the ids of a conversation's requests and answers, in the order in which they were stored."""
    sql = f"SELECT s.id, s.folder FROM sources s WHERE s.thread = :thread AND {_IS_SPEECH} ORDER BY s.id"
    found: dict[str, list[str]] = {}
    for row in tx.rows(sql, thread=thread):
        found.setdefault(row["folder"], []).append(row["id"])
    return found


def threads_by_recency(tx: Transaction) -> list[str]:
    return tx.column(
        "SELECT s.thread FROM sources s JOIN revisions r ON r.id = s.revision_id"
        f" WHERE s.thread IS NOT NULL AND {_IS_SPEECH} GROUP BY s.thread ORDER BY max(r.at) DESC, s.thread"
    )


def statements_from(tx: Transaction, source_id: str) -> dict[str, str]:
    """Return the statements drawn from a turn, by the ids of their facts."""
    sql = "SELECT f.id, f.statement FROM takeaways t JOIN facts f ON f.id = t.fact_id WHERE t.source_id = :id"
    return {row["id"]: row["statement"] for row in tx.rows(sql, id=source_id)}


def latest_with_uri(tx: Transaction, uri: str) -> SourceRow | None:
    row = tx.row("SELECT * FROM sources WHERE uri = :uri ORDER BY id DESC LIMIT 1", uri=uri)
    return SourceRow(**row) if row else None


def last_exchange(tx: Transaction, thread: str) -> str | None:
    """Return the id of the turn that opened a conversation's latest exchange."""
    found: str | None = tx.value("SELECT max(exchange_id) FROM sources WHERE thread = :thread", thread=thread)
    return found


def summaries_after(tx: Transaction, turn_ids: Collection[str]) -> list[str]:
    """Return the ids of the titles and compaction summaries that may retell these turns."""
    return tx.column(
        "SELECT DISTINCT later.id FROM sources s JOIN revisions r ON r.id = s.revision_id"
        " JOIN sources later ON later.thread = s.thread JOIN revisions made ON made.id = later.revision_id"
        " WHERE s.id IN :ids AND later.redacted = 0"
        " AND (later.category = 'title' OR (later.category = 'summary' AND made.at >= r.at))",
        ids=turn_ids,
    )


def mined_threads(tx: Transaction) -> list[str]:
    """Return the conversations that came from hooks or transcripts, oldest first."""
    return tx.column(
        "SELECT thread FROM sources WHERE uri > 'turn:' AND uri < 'turn;' AND thread IS NOT NULL"
        " GROUP BY thread ORDER BY min(id)"
    )


def remembered_without_category(tx: Transaction) -> dict[str, str]:
    """Return the statements, by id, of the facts without a category that were not merely mined."""
    rows = tx.tuples(
        "SELECT f.id, f.statement FROM facts f WHERE f.category IS NULL AND f.forgotten_at IS NULL"
        f" AND NOT {IS_MINED.format('f')}"
    )
    return dict(rows)


def drawn_without_category(tx: Transaction, source_id: str) -> list[Row]:
    """Return a turn's facts that have no category yet, each with the `category` that mining gave it."""
    return tx.rows(
        "SELECT f.id, f.statement, t.category FROM takeaways t JOIN facts f ON f.id = t.fact_id"
        " WHERE t.source_id = :id AND f.category IS NULL AND f.forgotten_at IS NULL",
        id=source_id,
    )
