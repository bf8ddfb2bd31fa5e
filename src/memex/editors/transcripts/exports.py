"""Conversations exported as JSON: by ChatGPT, Claude.ai, Gemini CLI or OpenCode, or as lists of messages.

A file holds one conversation or a list of them. `_LAYOUTS` recognises each by its fields.
"""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby, takewhile
from typing import IO, Any, NamedTuple

from memex.domain import categories, limits
from memex.domain.errors import InvalidInputError
from memex.domain.untrusted import Object, object_in, objects_in, text_in
from memex.editors import gemini_cli, opencode
from memex.editors.events import (
    ASSISTANT,
    OPENAI_TEXT_PARTS,
    USER,
    Action,
    Event,
    Piece,
    Turn,
    parse_timestamp,
    pieces_of,
    texts_in,
    title_of,
    turns_of,
)
from memex.editors.prompts import split_prompt
from memex.editors.transcripts.text_formats import TurnFactory
from memex.text.decoding import undecodable


def branch_to(leaf: str, parents: Mapping[str, str], times: Mapping[str, int | None]) -> dict[str, None]:
    """Return the ids from the root to `leaf`, as ordered keys. If `leaf` is missing, use the newest leaf."""
    if leaf not in parents:
        inner = set(parents.values())
        leaves = [message_id for message_id in parents if message_id not in inner] or list(parents)
        leaf = max(reversed(leaves), key=lambda message_id: times[message_id] or 0, default="")
    branch: dict[str, None] = {}
    while leaf in parents and leaf not in branch:  # A damaged export may have a cycle.
        branch[leaf] = None
        leaf = parents[leaf]
    return dict.fromkeys(reversed(branch))


# Private-use characters set off a citation, a link or a named thing: its kind, and then its fields.
_MARKUP = re.compile("\ue200([^\ue200\ue201]*)\ue201")


def _read_chatgpt(conversation: Object) -> Iterator[Turn]:
    """Yield the turns of a ChatGPT conversation.

    It is a tree that branches wherever a message was edited or regenerated. Turns off the current branch come
    first, marked as abandoned.
    """
    nodes = {node_id: object_in(node) for node_id, node in object_in(conversation.get("mapping")).items()}
    messages = {node_id: object_in(node.get("message")) for node_id, node in nodes.items()}
    parents = {node_id: text_in(node, "parent") for node_id, node in nodes.items()}
    times = {node_id: parse_timestamp(message.get("create_time")) for node_id, message in messages.items()}
    current = branch_to(text_in(conversation, "current_node"), parents, times)
    template = Turn(
        text_in(conversation, "conversation_id", "id"),
        "",
        "",
        at=parse_timestamp(conversation.get("create_time")),
    )
    for node_id in [*sorted(nodes.keys() - current.keys()), *current]:
        turn = template._replace(id=text_in(messages[node_id], "id"), at=times[node_id] or template.at)
        if node_id in current:
            template = turn
        yield from _chatgpt_turns(messages[node_id], turn._replace(abandoned=node_id not in current))
    if len(current) > 1:
        yield from title_of(template, text_in(conversation, "title").removeprefix("New chat"))


def _chatgpt_turns(message: Object, template: Turn) -> Iterator[Turn]:
    """Yield the turns of a message, unless it is hidden, sent to a tool, or not text."""
    speaker, content = object_in(message.get("author")).get("role"), object_in(message.get("content"))
    metadata = object_in(message.get("metadata"))
    if metadata.get("is_visually_hidden_from_conversation") or (message.get("recipient") or "all") != "all":
        return
    if content.get("content_type", "text") not in ("text", "multimodal_text"):
        return
    texts = [
        _as_shown(text, metadata) for text in texts_in(content.get("parts"), ("text", "audio_transcription"))
    ]
    if speaker in (USER, ASSISTANT):
        yield from turns_of(template, split_prompt(texts) if speaker == USER else pieces_of(ASSISTANT, texts))


def _as_shown(text: str, metadata: Object) -> str:
    """Return the text with each name in place of its markup, and without citations."""
    text = _MARKUP.sub(lambda markup: _name_in(*markup[1].split("\ue202")), text)
    for reference in objects_in(metadata.get("content_references")):
        if marker := text_in(reference, "matched_text").strip():
            text = text.replace(
                marker, text_in(reference, "name") if reference.get("type") == "entity" else ""
            )
    return re.sub("[\ue200-\ue206]", "", text)


def _name_in(kind: str, *fields: str) -> str:
    """Return the display name in a piece of markup, or an empty string for a citation."""
    if not fields or not kind.endswith(("entity", "url", "link_title", "product", "video")):
        return ""
    try:
        parsed = json.loads(fields[0])
    except (ValueError, RecursionError):
        return fields[0]
    names = texts_in(parsed)  # Such as ["people", "Wren Ash", "a potter"].
    return names[:2][-1] if names else ""


def _read_claude_ai(conversation: Object) -> Iterator[Turn]:
    """Yield the turns of a Claude.ai conversation, and its title."""
    messages = objects_in(conversation.get("chat_messages"))
    abandoned = _claude_ai_abandoned(messages, text_in(conversation, "current_leaf_message_uuid"))
    template = Turn(text_in(conversation, "uuid"), "", "")
    for message in messages:
        message_id = text_in(message, "uuid")
        at = parse_timestamp(message.get("created_at") or conversation.get("created_at"))
        template = template._replace(id=message_id, at=at)
        yield from turns_of(template._replace(abandoned=message_id in abandoned), _claude_ai_pieces(message))
    if messages:
        yield from title_of(template, text_in(conversation, "name"))


def _claude_ai_abandoned(messages: list[Object], leaf: str) -> set[str]:
    """Return the ids of the messages that an edit replaced. Only newer exports link their messages."""
    parents = {text_in(message, "uuid"): text_in(message, "parent_message_uuid") for message in messages}
    roots = {parent for parent in parents.values() if parent not in parents}
    # With no links, or a broken one, a gap cannot be told from a branch.
    if len(roots) != 1 or set(parents.values()) == roots or list(parents.values()).count("") > 1:
        return set()
    times = {text_in(message, "uuid"): parse_timestamp(message.get("created_at")) for message in messages}
    return parents.keys() - branch_to(leaf, parents, times).keys()


def _claude_ai_pieces(message: Object) -> list[Piece]:
    # The `text` field may include the thinking, so it is a fallback only where there is none.
    has_thinking = any(part.get("type") == "thinking" for part in objects_in(message.get("content")))
    texts = texts_in(message.get("content")) or ([] if has_thinking else texts_in(message.get("text")))
    if message.get("sender") != "human":
        return pieces_of(ASSISTANT, texts) if message.get("sender") == "assistant" else []
    pieces = split_prompt(texts)
    for attachment in objects_in(message.get("attachments")):
        pieces += pieces_of(USER, attachment.get("extracted_content"), categories.ATTACHMENT)
    return pieces


_SPEAKERS = {"user": USER, "human": USER, "assistant": ASSISTANT, "model": ASSISTANT, "ai": ASSISTANT}


def is_message(record: Object) -> bool:
    """True for a message as chat APIs take it, with a `role` and its content."""
    return "role" in record and any(
        field in record for field in ("content", "message", "parts", "tool_calls")
    )


def _read_message_list(messages: Iterable[Object], header: Object, name: str) -> Iterator[Event]:
    """Yield the events of one list of messages. `header` has any id and title, and `name` is the file's."""
    factory = TurnFactory(name, text_in(header, "conversation_id", "session_id", "id"))
    for message in messages:
        speaker = _SPEAKERS.get(text_in(message, "role").lower())
        content = (
            message.get("content") or message.get("parts") or object_in(message.get("message")).get("content")
        )
        factory.at = parse_timestamp(message.get("timestamp") or message.get("created_at")) or factory.at
        if speaker == USER:
            yield from factory.turns(split_prompt(content, OPENAI_TEXT_PARTS))
        elif speaker:
            yield from factory.turns(pieces_of(speaker, texts_in(content, OPENAI_TEXT_PARTS)))
            if message.get("tool_calls") or any(
                part.get("type") == "tool_use" for part in objects_in(content)
            ):
                yield Action(factory.thread)
    yield from factory.title(text_in(header, "title"))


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
    return is_message(record) or (not is_from_a_log and _layout_of(record) is not None)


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


def elements_of(stream: IO[bytes], name: str) -> Iterator[Object]:
    """Yield the objects of a JSON document that is a list."""
    events = _parse(stream, name)
    next(events)
    yield from _elements(events)


def read_records(records: Iterable[Object], name: str, known: dict[str, Any]) -> Iterator[Event]:
    """Yield the events of a list whose elements are conversations, or the messages of one."""
    for are_messages, group in groupby(filter(None, records), key=is_message):
        if are_messages:
            yield from _read_message_list(group, {}, name)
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
    return "sessionId" in fields and not any(map(is_message, _messages_in(fields)))


def _gemini_chat(messages: Iterable[Object], header: Object, known: dict[str, Any]) -> Iterator[Event]:
    """Yield the events of a chat that an older Gemini CLI saved as one JSON document."""
    known = known | {"thread": text_in(header, "sessionId"), "subagent": header.get("kind") == "subagent"}
    return (event for message in messages for event in gemini_cli.events_of(message, known))


# The first that matches reads the conversation.
_LAYOUTS = (
    _Layout(lambda fields: "mapping" in fields, lambda fields, name, known: _read_chatgpt(fields)),
    _Layout(lambda fields: "chat_messages" in fields, lambda fields, name, known: _read_claude_ai(fields)),
    _Layout(_is_gemini_chat, lambda fields, name, known: _gemini_chat(_messages_in(fields), fields, known)),
    _Layout(lambda fields: bool(object_in(fields.get("info")) and _messages_in(fields)), _opencode_export),
    _Layout(
        lambda fields: isinstance(fields.get("messages"), list),
        lambda fields, name, known: _read_message_list(_messages_in(fields), fields, name),
    ),
)
