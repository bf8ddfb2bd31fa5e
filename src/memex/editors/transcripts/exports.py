"""Whole JSON documents: a conversation or a list of them, each told by its fields."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from memex.domain.loose_json import Object, object_in, objects_in, text_in
from memex.editors import gemini_cli, opencode
from memex.editors.events import Event
from memex.editors.transcripts import chatgpt, claude_ai, message_lists
from memex.editors.transcripts.streams import JsonWalk


def is_exported(record: Object) -> bool:
    """True if this line of a file is a whole conversation, or a message of a plain list."""
    is_a_list = "sessionId" not in record and isinstance(record.get("messages"), list)
    return "mapping" in record or "chat_messages" in record or is_a_list or message_lists.is_message(record)


def read_document(walk: JsonWalk, name: str, known: dict[str, Any]) -> Iterator[Event]:
    if walk.peek() == "[":
        yield from read_records(map(object_in, walk.items()), name, known)
        return
    fields: Object = {}
    for field in walk.names():
        if field == "messages" and "sessionId" in fields and walk.peek() == "[":  # It may be very long.
            yield from _gemini_chat(map(object_in, walk.items()), fields, known)
        else:
            fields[field] = walk.value()
    yield from _conversation(fields, name, known)


def read_records(records: Iterable[Object], name: str, known: dict[str, Any]) -> Iterator[Event]:
    for are_messages, group in groupby(filter(None, records), key=message_lists.is_message):
        if are_messages:
            yield from message_lists.read(group, {}, name)
        else:
            yield from (event for record in group for event in _conversation(record, name, known))


def _conversation(fields: Object, name: str, known: dict[str, Any]) -> Iterator[Event]:
    messages, session = objects_in(fields.get("messages")), object_in(fields.get("info"))
    if "mapping" in fields:
        yield from chatgpt.read(fields)
    elif "chat_messages" in fields:
        yield from claude_ai.read(fields)
    elif "sessionId" in fields and not any(map(message_lists.is_message, messages)):
        yield from _gemini_chat(messages, fields, known)
    elif session and messages:
        yield from (event for message in messages for event in opencode.events_of(message, session, known))
        yield from opencode.titled(session, object_in(session.get("time")).get("updated"))
    else:
        yield from message_lists.read(messages, fields, name)


def _gemini_chat(messages: Iterable[Object], header: Object, known: dict[str, Any]) -> Iterator[Event]:
    known = known | {"thread": text_in(header, "sessionId"), "subagent": header.get("kind") == "subagent"}
    return (event for message in messages for event in gemini_cli.events_of(message, known))
