"""Lists of `{"role", "content"}`, as chat APIs take them and many programs save them."""

from collections.abc import Iterable, Iterator

from memex.domain.loose_json import Object, object_in, objects_in, text_in
from memex.editors.events import (
    ASSISTANT,
    OPENAI_TEXT_PARTS,
    USER,
    Action,
    Event,
    parse_timestamp,
    pieces_of,
    texts_in,
)
from memex.editors.prompts import split_prompt
from memex.editors.transcripts.unnamed import TurnFactory

_SPEAKERS = {"user": USER, "human": USER, "assistant": ASSISTANT, "model": ASSISTANT, "ai": ASSISTANT}


def is_message(record: Object) -> bool:
    """True for a message as chat APIs take it, with a `role` and its content."""
    return "role" in record and any(
        field in record for field in ("content", "message", "parts", "tool_calls")
    )


def read(messages: Iterable[Object], header: Object, name: str) -> Iterator[Event]:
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
