"""The order of messages.

A conversation is a thread in a folder. Each has its own range of numbers, called places, and the places of
neighbouring messages differ by one.
"""

import hashlib
from collections.abc import Sequence

from memex.domain import categories
from memex.storage import properties
from memex.storage.database import Condition, Row, Transaction

_PLACES_PER_CONVERSATION = 2**32


def conversation_of(place: int) -> int:
    """Return the number of the conversation that a place is in."""
    return place // _PLACES_PER_CONVERSATION


def conversation_name(folder: str, thread: str | None) -> str:
    return hashlib.sha256(f"{folder}\0{thread or ''}".encode()).hexdigest()[:32]


def opens_conversation(place: int) -> bool:
    return place % _PLACES_PER_CONVERSATION == 1


def place(tx: Transaction, revision_ids: Sequence[str]) -> dict[str | None, int]:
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


def make_room(tx: Transaction, last_place: int) -> int:
    """Reserve places for another knowledge base's conversations, and return what to add to its places."""
    return (
        properties.take_numbers(tx, "conversations", conversation_of(last_place)).start - 1
    ) * _PLACES_PER_CONVERSATION


def _last_place(tx: Transaction, conversation: str) -> int:
    """Return a conversation's last place, or the start of a new range if it has no message yet."""
    known: int | None = tx.value("SELECT max(place) FROM turns WHERE conversation = :name", name=conversation)
    return known or properties.take_numbers(tx, "conversations", 1)[0] * _PLACES_PER_CONVERSATION


def around(tx: Transaction, source_id: str, reach: int) -> list[str]:
    """Return the ids of a message and of the turns within `reach` of it, in order."""
    return tx.column(
        "SELECT near.source_id FROM turns t JOIN turns near ON near.conversation = t.conversation"
        " AND near.place BETWEEN t.place - :reach AND t.place + :reach"
        " WHERE t.source_id = :id ORDER BY near.place, near.source_id",
        id=source_id,
        reach=reach,
    )


def settings_of(tx: Transaction, source_ids: Sequence[str]) -> dict[str, Row]:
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
