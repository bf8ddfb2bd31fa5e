"""The turns of conversations: their order, how far each transcript was read, and the facts mined from them.

A conversation is a thread in a folder. Each has its own range of numbers, called places, and the places of
neighbouring messages differ by one.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from memex.domain import categories
from memex.storage import properties
from memex.storage.conversations.recall import IS_MINED, IS_TOLD, own_turns
from memex.storage.database import Condition, Row, Transaction
from memex.storage.records.sources import SourceRow

_PLACES_PER_CONVERSATION = 2**32
_LAST_PLACE = "SELECT max(place) FROM turns WHERE conversation = :name"


def conversation_of(place: int) -> int:
    """Return the number of the conversation that a place is in."""
    return place // _PLACES_PER_CONVERSATION


def conversation_name(folder: str, thread: str | None) -> str:
    return hashlib.sha256(f"{folder}\0{thread or ''}".encode()).hexdigest()[:32]


def opens_conversation(place: int) -> bool:
    return place % _PLACES_PER_CONVERSATION == 1


def assign_places(tx: Transaction, revision_ids: Sequence[str]) -> dict[str | None, int]:
    """Return the place of each of these revisions that is a message's, giving new messages the next places.

    Narration shares the place of the turn before it, so that a request and its answer are neighbours.
    """
    rows = tx.rows(
        "SELECT r.id, r.source_id, s.folder, s.thread, s.category, t.place FROM revisions r"
        " CROSS JOIN sources s ON s.id = r.source_id LEFT JOIN turns t ON t.source_id = s.id"
        " WHERE r.id IN :ids AND s.kind = 'message'",
        ids=revision_ids,
    )
    messages = {row["id"]: row for row in rows}
    places = {row["source_id"]: row["place"] for row in rows}
    last: dict[str, int] = {}
    new = []
    for row in filter(None, map(messages.get, revision_ids)):
        if places[source_id := row["source_id"]] is None:
            name = conversation_name(row["folder"], row["thread"])
            before = last.get(name) or _last_place(tx, name)
            shares = row["category"] == categories.NARRATION and before % _PLACES_PER_CONVERSATION
            places[source_id] = last[name] = before if shares else before + 1
            new.append({"source_id": source_id, "conversation": name, "place": last[name]})
    tx.insert("turns", new)
    return {revision_id: places[row["source_id"]] for revision_id, row in messages.items()}


def renumber_conversations(theirs: Transaction, ours: Transaction) -> dict[int, int]:
    """Map the numbers of another knowledge base's conversations to ours. A thread that we have goes on."""
    numbers, known = set(), {}
    for name, thread, number in theirs.tuples(
        f"SELECT DISTINCT t.conversation, s.thread, t.place / {_PLACES_PER_CONVERSATION} AS number"
        " FROM turns t JOIN sources s ON s.id = t.source_id"
    ):
        numbers.add(number)
        if thread and (place := ours.value(_LAST_PLACE, name=name)):
            known[number] = conversation_of(place)
    return known | properties.renumber(ours, "conversations", sorted(numbers - known.keys()))


def renumbered_place(place: int, numbers: Mapping[int, int]) -> int | None:
    """Return a place with its conversation's new number, or None if that has none."""
    number, position = divmod(place, _PLACES_PER_CONVERSATION)
    return numbers[number] * _PLACES_PER_CONVERSATION + position if number in numbers else None


def _last_place(tx: Transaction, conversation: str) -> int:
    """Return a conversation's last place, or the start of a new range if it has no message yet."""
    known: int | None = tx.value(_LAST_PLACE, name=conversation)
    return known or properties.take_numbers(tx, "conversations", 1)[0] * _PLACES_PER_CONVERSATION


def around(tx: Transaction, source_id: str, reach: int) -> list[str]:
    """Return the ids of a message and of the turns within `reach` of it, in order."""
    return tx.column(
        "SELECT near.source_id FROM turns t JOIN turns near ON near.conversation = t.conversation"
        " AND near.place BETWEEN t.place - :reach AND t.place + :reach"
        " JOIN sources s ON s.id = near.source_id AND (s.merged_into IS NULL OR s.id = t.source_id)"
        " WHERE t.source_id = :id ORDER BY near.place, near.source_id",
        id=source_id,
        reach=reach,
    )


def last_turns(tx: Transaction, conversation: str, count: int) -> list[Row]:
    """Return the `id` and `exchange_id` of a conversation's last turns in order, forgotten ones too."""
    return tx.rows(
        "SELECT s.id, s.exchange_id FROM turns t CROSS JOIN sources s ON s.id = t.source_id"
        " WHERE t.conversation = :name AND s.merged_into IS NULL ORDER BY t.place DESC LIMIT :count",
        name=conversation,
        count=count,
    )[::-1]


def turns_by_identity(tx: Transaction, hashes: Collection[str]) -> list[Row]:
    """Return the `hash`, `id`, `place` and `forgotten_at` of the turns that have these identities."""
    return tx.rows(
        "SELECT i.hash, s.id, t.place, s.forgotten_at FROM identities i"
        " CROSS JOIN sources s ON s.id = i.source_id CROSS JOIN turns t ON t.source_id = s.id"
        " WHERE i.hash IN :hashes",
        hashes=hashes,
    )


def context_of(tx: Transaction, source_ids: Sequence[str]) -> dict[str, Row]:
    """Return each turn's `thread` and `branch`, and the `request` that opened its exchange if another did."""
    rows = tx.rows(
        "SELECT s.id, s.thread, s.branch, r.preview AS request FROM sources s"
        " LEFT JOIN sources o ON o.id = s.exchange_id AND o.id <> s.id AND o.forgotten_at IS NULL"
        " LEFT JOIN revisions r ON r.id = o.revision_id WHERE s.id IN :ids",
        ids=source_ids,
    )
    return {row["id"]: row for row in rows}


def threads(tx: Transaction, where: Condition) -> list[str]:
    """Return the conversations that have a turn which meets the condition."""
    sql = f"SELECT DISTINCT e.thread FROM entries e WHERE e.key IN ({where.shortlists[0]}) AND {where.sql}"
    return [thread for thread in tx.column(sql, **where.parameters) if thread]


def ends_without_diary(tx: Transaction, since: int | None) -> Condition:
    """Match the last turn of each conversation that has never had a diary, from the time `since`.

    A lone request is left out, or an agent that asks what was done last would be told its own question.
    """
    later = (
        "SELECT 1 FROM turns t CROSS JOIN turns l ON l.conversation = t.conversation AND l.place > t.place"
        " CROSS JOIN sources s ON s.id = l.source_id CROSS JOIN revisions lr ON lr.id = s.revision_id"
        " WHERE t.source_id = e.source_id AND COALESCE(s.forgotten_at, s.archived_at, lr.ended_at) IS NULL"
    )
    ours = (
        f"SELECT 1 FROM sources s CROSS JOIN turns t ON t.source_id = s.id WHERE s.id = e.source_id"
        f" AND {own_turns(tx)} AND NOT (COALESCE(s.category, '') = '{categories.REQUEST}'"
        f" AND t.place / {_PLACES_PER_CONVERSATION} * {_PLACES_PER_CONVERSATION} + 1 = t.place)"
    )
    diary = (
        f"SELECT 1 FROM sources s WHERE s.thread = e.thread AND s.kind || '' = 'diary' AND {own_turns(tx)}"
    )
    # CASE keeps the order, so that a thread is searched for its diary once, and not for each turn.
    sql = f"CASE WHEN e.thread IS NULL OR EXISTS ({later}) OR NOT EXISTS ({ours}) THEN 0"
    sql += f" WHEN EXISTS ({diary}) THEN 0 ELSE 1 END = 1"
    return Condition(sql if since is None else f"r.at >= :earliest_end AND {sql}", {"earliest_end": since})


def threads_starting(tx: Transaction, prefix: str, limit: int) -> list[str]:
    """Return the first conversations whose id starts with the prefix. An exact match comes first."""
    following = tx.column(
        "SELECT DISTINCT thread FROM sources WHERE thread >= :prefix ORDER BY thread LIMIT :limit",
        prefix=prefix,
        limit=limit,
    )
    return [thread for thread in following if thread.startswith(prefix)]


def branches(tx: Transaction) -> list[str]:
    return tx.column("SELECT DISTINCT branch FROM sources WHERE branch IS NOT NULL")


def changed_paths(tx: Transaction) -> list[str]:
    return tx.column("SELECT DISTINCT path FROM source_files")


# The reason stored when a turn is forgotten because it was taken back in its conversation.
TAKEN_BACK = "it was taken back"
_IS_SPEECH = (
    f"s.kind = 'message' AND {IS_TOLD} AND (s.category IS NULL OR s.category IN ('request', 'answer'))"
)


def bookmark(tx: Transaction, transcript: str) -> Any:
    """Return where reading a transcript last stopped, or None."""
    return json.loads(
        tx.value("SELECT place FROM bookmarks WHERE transcript = :name", name=transcript) or "null"
    )


def set_bookmark(tx: Transaction, transcript: str, place: object) -> None:
    row = {"transcript": transcript, "place": json.dumps(place)}
    tx.insert("bookmarks", [row], "(transcript) DO UPDATE SET place = excluded.place")


def secrets_name(folder: str, thread_hash: str) -> str:
    """Return the name of the bookmark that holds what the redactor of a program's conversation knows."""
    return f"secrets of {folder}/{thread_hash}"


def move_secrets(tx: Transaction, old: str, new: str) -> None:
    """Move those bookmarks from one folder to another."""
    start = secrets_name(old, "")
    sql = "SELECT transcript, place FROM bookmarks WHERE transcript > :start AND transcript < :end"
    for name, place in tx.tuples(sql, start=start, end=f"{start[:-1]}0"):
        if "/" not in (thread_hash := name.removeprefix(start)):
            set_bookmark(tx, secrets_name(new, thread_hash), json.loads(place))
            tx.run("DELETE FROM bookmarks WHERE transcript = :name", name=name)


def unknown_records(tx: Transaction) -> Counter[tuple[str, str]]:
    """Count the records that readers have skipped, by the log's format and the record's type."""
    counts = Counter[tuple[str, str]]()
    for place in tx.column("SELECT place FROM bookmarks WHERE place LIKE :field", field='%"unknown": {%'):
        known = json.loads(place).get("known", {})
        counts.update(
            {(known.get("format"), kind): count for kind, count in known.get("unknown", {}).items()}
        )
    return counts


def was_mined_from(tx: Transaction, source_id: str, statement_hash: str) -> bool:
    """Return whether this statement has been drawn from this turn before."""
    sql = "SELECT 1 FROM takeaways WHERE source_id = :id AND statement_hash = :hash"
    return bool(tx.value(sql, id=source_id, hash=statement_hash))


def has_forgotten_fact(tx: Transaction, source_id: str) -> bool:
    """Return whether a fact that was drawn from this turn has been forgotten or erased."""
    sql = (
        "SELECT 1 FROM takeaways t LEFT JOIN facts f ON f.id = t.fact_id"
        " WHERE t.source_id = :id AND (f.id IS NULL OR f.forgotten_at IS NOT NULL) LIMIT 1"
    )
    return bool(tx.value(sql, id=source_id))


def kept_since(tx: Transaction, folder: str, thread: str) -> int | None:
    """Return the time up to which a conversation was forgotten: 0 if it was not, None if it has no turns."""
    turns = (
        "FROM turns t CROSS JOIN sources s ON s.id = t.source_id"
        " CROSS JOIN revisions r ON r.id = s.revision_id"
        " WHERE t.conversation = :name AND COALESCE(s.forget_reason, '') <> :taken_back"
    )
    values = {"name": conversation_name(folder, thread), "taken_back": TAKEN_BACK}
    since: int | None = tx.value(
        f"SELECT COALESCE(s.forgotten_at, 0) {turns} ORDER BY t.place LIMIT 1", **values
    )
    first_kept = f"SELECT r.at {turns} AND s.forgotten_at IS NULL ORDER BY t.place LIMIT 1"
    return since and (tx.value(first_kept, **values) or since)


def add_mined_fact(
    tx: Transaction, source_id: str, statement_hash: str, fact_id: str, category: str, is_retold: bool = False
) -> None:
    """Record that a fact was drawn from a turn."""
    row = {"source_id": source_id, "statement_hash": statement_hash, "fact_id": fact_id, "category": category}
    tx.insert("takeaways", [row | {"retold": 1 if is_retold else None}])


def mined_facts_of(tx: Transaction, thread: str, limit: int) -> list[Row]:
    """Return the latest facts drawn from a conversation and not forgotten, oldest first."""
    return tx.rows(
        "SELECT DISTINCT f.id, t.category, f.statement, f.folder FROM sources s"
        " JOIN takeaways t ON t.source_id = s.id JOIN facts f ON f.id = t.fact_id"
        " WHERE s.thread = :thread AND f.forgotten_at IS NULL AND f.category IS NOT NULL"
        " AND NOT EXISTS (SELECT 1 FROM takeaways u JOIN sources o ON o.id = u.source_id"
        " WHERE u.fact_id = f.merged_into AND o.thread || '' = :thread)"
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
        "SELECT s.id, s.speaker, s.folder, r.at, r.content, s.category FROM sources s"
        " JOIN revisions r ON r.id = s.revision_id WHERE s.id IN :ids AND s.forgotten_at IS NULL"
        " ORDER BY s.id",
        ids=ids,
    )


def speech_by_folder(tx: Transaction, thread: str) -> dict[str, list[str]]:
    """Return the ids of a conversation's requests and answers, in the order in which they were stored."""
    sql = "SELECT s.id, s.folder FROM sources s WHERE s.thread = :thread"
    sql += f" AND {_IS_SPEECH} AND {own_turns(tx)} ORDER BY s.id"
    found: dict[str, list[str]] = {}
    for row in tx.rows(sql, thread=thread):
        found.setdefault(row["folder"], []).append(row["id"])
    return found


def threads_by_recency(tx: Transaction) -> list[str]:
    return tx.column(
        "SELECT s.thread FROM sources s JOIN revisions r ON r.id = s.revision_id"
        f" WHERE s.thread IS NOT NULL AND {_IS_SPEECH} AND {own_turns(tx)}"
        " GROUP BY s.thread ORDER BY max(r.at) DESC, s.thread"
    )


def statements_from(tx: Transaction, source_id: str) -> dict[str, str]:
    """Return the statements drawn from a turn, by the ids of their facts."""
    sql = "SELECT f.id, f.statement FROM takeaways t JOIN facts f ON f.id = t.fact_id WHERE t.source_id = :id"
    return {row["id"]: row["statement"] for row in tx.rows(sql, id=source_id)}


def latest_with_uri(tx: Transaction, uri: str) -> SourceRow | None:
    """Return the latest source with this uri. One that is a duplicate counts last."""
    sql = f"SELECT * FROM sources s WHERE uri = :uri AND {own_turns(tx)}"
    sql += " ORDER BY merged_into IS NOT NULL, id DESC LIMIT 1"
    row = tx.row(sql, uri=uri)
    return SourceRow(**row) if row else None


def last_exchange(tx: Transaction, thread: str) -> str | None:
    """Return the id of the turn that opened a conversation's latest exchange."""
    sql = "SELECT max(exchange_id) FROM sources WHERE thread = :thread AND merged_into IS NULL"
    found: str | None = tx.value(sql, thread=thread)
    return found


def follow_merged_opener(tx: Transaction, opener_id: str) -> None:
    """If the turn that opened an exchange is now a duplicate, give its survivor the rest of that exchange."""
    merged = tx.row(
        "SELECT kept.id, o.commit_hash FROM sources o JOIN sources kept ON kept.id = o.merged_into"
        " WHERE o.id = :id AND o.exchange_id = o.id AND kept.exchange_id = kept.id AND kept.uri = o.uri"
        " AND kept.merged_into IS NULL AND kept.redacted = 0",
        id=opener_id,
    )
    if not merged:
        return
    for sql in (
        "UPDATE sources SET exchange_id = :id WHERE exchange_id = :opener AND merged_into IS NULL",
        "UPDATE sources SET commit_hash = :commit_hash"
        " WHERE id = :id AND commit_hash IS NULL AND :commit_hash <> ''",
        "INSERT INTO source_files (source_id, path)"
        " SELECT :id, path FROM source_files WHERE source_id = :opener ON CONFLICT DO NOTHING",
    ):
        tx.run(sql, id=merged["id"], opener=opener_id, commit_hash=merged["commit_hash"] or "")


def summaries_after(tx: Transaction, turn_ids: Collection[str]) -> list[str]:
    """Return the ids of the titles and compaction summaries that may retell these turns."""
    return tx.column(
        "SELECT DISTINCT later.id FROM sources s JOIN revisions r ON r.id = s.revision_id"
        " JOIN sources later ON later.thread = s.thread JOIN revisions made ON made.id = later.revision_id"
        " WHERE s.id IN :ids AND later.redacted = 0 AND COALESCE(later.scope, '') = COALESCE(s.scope, '')"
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


def mined_without_category(tx: Transaction, source_id: str) -> list[Row]:
    """Return a turn's facts that have no category yet, each with the `category` that mining gave it."""
    return tx.rows(
        "SELECT f.id, f.statement, t.category FROM takeaways t JOIN facts f ON f.id = t.fact_id"
        " WHERE t.source_id = :id AND f.category IS NULL AND f.forgotten_at IS NULL",
        id=source_id,
    )
