"""Lists of `{"role", "content"}`, as chat APIs take them and many programs save them."""

from collections.abc import Iterable, Iterator

from memex.domain.loose_json import Object, object_in, objects_in, text_in
from memex.editors.events import ASSISTANT, OPENAI_TEXT_PARTS, USER, Action, Event, moment, spoken, texts_in
from memex.editors.prompts import split_prompt
from memex.editors.transcripts.unnamed import UnnamedConversation

_SPEAKERS = {"user": USER, "human": USER, "assistant": ASSISTANT, "model": ASSISTANT, "ai": ASSISTANT}


def is_message(record: Object) -> bool:
    return "role" in record and any(
        field in record for field in ("content", "message", "parts", "tool_calls")
    )


def read(messages: Iterable[Object], about: Object, name: str) -> Iterator[Event]:
    """Yield one conversation. `about` holds its id and title, if it has them; `name` is its file's."""
    talk = UnnamedConversation(name, text_in(about, "conversation_id", "session_id", "id"))
    for message in messages:
        speaker = _SPEAKERS.get(text_in(message, "role").lower())
        content = (
            message.get("content") or message.get("parts") or object_in(message.get("message")).get("content")
        )
        talk.at = moment(message.get("timestamp") or message.get("created_at")) or talk.at
        if speaker == USER:
            yield from talk.turns(split_prompt(content, OPENAI_TEXT_PARTS))
        elif speaker:
            yield from talk.turns(spoken(speaker, texts_in(content, OPENAI_TEXT_PARTS)))
            if message.get("tool_calls") or any(
                part.get("type") == "tool_use" for part in objects_in(content)
            ):
                yield Action(talk.thread)
    yield from talk.title(text_in(about, "title"))
