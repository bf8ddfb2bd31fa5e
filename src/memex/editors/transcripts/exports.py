"""Reading exports in JSON: one conversation or a list of them, each recognised by its fields."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, takewhile
from typing import IO, Any, NamedTuple

from memex.domain import limits
from memex.domain.errors import InvalidInputError
from memex.domain.loose_json import Object, object_in, objects_in, text_in
from memex.editors import gemini_cli, opencode
from memex.editors.events import Event
from memex.editors.transcripts import chatgpt, claude_ai, message_lists
from memex.text.decoding import undecodable

_READ_BYTES = limits.MIB
_MAX_DEPTH = 500

_JsonEvents = Iterator[tuple[str, Any]]


class _Layout(NamedTuple):
    """One program's way of saving a conversation as a JSON object."""

    matches: Callable[[Object], bool]
    read: Callable[[Object, str, dict[str, Any]], Iterable[Event]]


def is_exported(record: Object) -> bool:
    """True if this line of a file is a whole conversation, or a message of a plain list."""
    is_from_a_log = "sessionId" in record
    return message_lists.is_message(record) or (not is_from_a_log and _layout_of(record) is not None)


def read_document(stream: IO[bytes], name: str, stem: str, known: dict[str, Any]) -> Iterator[Event]:
    """Yield the events of a JSON document, holding one element of its list in memory at a time.

    `name` is the file's name for errors, and `stem` names a conversation that has no id.
    """
    events = _parse(stream, name)
    if next(events)[0] == "start_array":
        yield from read_records(_elements(events), stem, known)
        return
    fields: Object = {}
    for _, field in takewhile(lambda event: event[0] == "map_key", events):
        first = next(events)
        if field == "messages" and "sessionId" in fields and first[0] == "start_array":
            yield from _gemini_chat(_elements(events), fields, known)  # It may be very long.
        else:
            fields[field] = _value(first, events)
    yield from _conversation(fields, stem, known)


def read_records(records: Iterable[Object], name: str, known: dict[str, Any]) -> Iterator[Event]:
    """Yield the events of a list whose elements are conversations, or the messages of one."""
    for are_messages, group in groupby(filter(None, records), key=message_lists.is_message):
        if are_messages:
            yield from message_lists.read(group, {}, name)
        else:
            yield from (event for record in group for event in _conversation(record, name, known))


def _parse(stream: IO[bytes], name: str) -> _JsonEvents:
    """Yield ijson's events for a document. All that comes before a fault is yielded first."""
    import ijson

    if stream.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
        stream.seek(0)
    # The C backend fails on half a surrogate pair, which exports hold where a text was cut in an emoji.
    parser, depth = ijson.get_backend("python"), 0
    try:
        for kind, value in parser.basic_parse(stream, buf_size=_READ_BYTES, use_float=True):
            if kind in ("start_map", "start_array"):
                depth += 1
            elif kind in ("end_map", "end_array"):
                depth -= 1
            if depth > _MAX_DEPTH:
                raise ValueError("nested too deeply")
            yield kind, value
    except (ijson.JSONError, ValueError) as error:
        if isinstance(error.__context__, UnicodeDecodeError):
            raise undecodable(name) from None
        raise InvalidInputError(f"{name} is not valid JSON, or is cut off") from None


def _elements(events: _JsonEvents) -> Iterator[Object]:
    """Yield the objects of the array that has just been opened."""
    for first in takewhile(lambda event: event[0] != "end_array", events):
        yield object_in(_value(first, events))


def _value(first: tuple[str, Any], events: _JsonEvents) -> Any:
    """Build the value that begins with the event `first`."""
    from ijson import ObjectBuilder

    builder = ObjectBuilder()
    builder.event(*first)
    while builder.containers:
        builder.event(*next(events))
    return builder.value


def _conversation(fields: Object, name: str, known: dict[str, Any]) -> Iterable[Event]:
    layout = _layout_of(fields)
    return layout.read(fields, name, known) if layout else ()


def _layout_of(fields: Object) -> _Layout | None:
    return next((layout for layout in _LAYOUTS if layout.matches(fields)), None)


def _messages_in(fields: Object) -> list[Object]:
    return objects_in(fields.get("messages"))


def _opencode_export(fields: Object, name: str, known: dict[str, Any]) -> Iterator[Event]:
    session = object_in(fields.get("info"))
    for message in _messages_in(fields):
        yield from opencode.events_of(message, session, known)
    yield from opencode.title_turns(session, object_in(session.get("time")).get("updated"))


def _is_gemini_chat(fields: Object) -> bool:
    return "sessionId" in fields and not any(map(message_lists.is_message, _messages_in(fields)))


def _gemini_chat(messages: Iterable[Object], header: Object, known: dict[str, Any]) -> Iterator[Event]:
    """Yield the events of a chat that an older Gemini CLI saved as one JSON document."""
    known = known | {"thread": text_in(header, "sessionId"), "subagent": header.get("kind") == "subagent"}
    return (event for message in messages for event in gemini_cli.events_of(message, known))


# The first that matches reads the conversation.
_LAYOUTS = (
    _Layout(lambda fields: "mapping" in fields, lambda fields, name, known: chatgpt.read(fields)),
    _Layout(lambda fields: "chat_messages" in fields, lambda fields, name, known: claude_ai.read(fields)),
    _Layout(_is_gemini_chat, lambda fields, name, known: _gemini_chat(_messages_in(fields), fields, known)),
    _Layout(lambda fields: bool(object_in(fields.get("info")) and _messages_in(fields)), _opencode_export),
    _Layout(
        lambda fields: isinstance(fields.get("messages"), list),
        lambda fields, name, known: message_lists.read(_messages_in(fields), fields, name),
    ),
)
