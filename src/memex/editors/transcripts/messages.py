"""Reads a program's list of messages, in the shapes of OpenAI, Anthropic, Gemini and LangChain."""

from collections.abc import Iterable, Mapping
from typing import Any

from memex.domain import limits
from memex.domain.errors import InvalidInputError
from memex.domain.untrusted import storable
from memex.editors.events import ASSISTANT, OPENAI_TEXT_PARTS, USER, Turn
from memex.text.dates import parse_time
from memex.text.echoes import without_echoes

# None stands for what neither side said: instructions, and the results of tools.
_SPEAKERS: dict[str, str | None] = {
    **dict.fromkeys(("user", "human"), USER),
    **dict.fromkeys(("assistant", "ai", "model"), ASSISTANT),
    **dict.fromkeys(("system", "developer", "tool", "function")),
}
_SHAPE = 'write it like {"role": "user", "content": "Hello"}'


def read_turns(messages: object, thread: str = "") -> list[Turn]:
    """Return the words of the user and the assistant, from one message or several.

    Memex's own blocks are removed from them. Raises `InvalidInputError` for what is no message.
    """
    is_one = isinstance(messages, str | Mapping) or _role(messages) is not None or _is_pair(messages)
    listed = [messages] if is_one else messages
    if not isinstance(listed, Iterable) or isinstance(listed, bytes) or hasattr(listed, "model_dump"):
        raise InvalidInputError(f"the messages must be a list, not {type(messages).__name__}")
    turns = []
    for number, message in enumerate(listed, 1):
        try:
            turns.append(_read_turn(_unwrapped(message), thread))
        except InvalidInputError as error:
            raise InvalidInputError(f"message {number}: {error}") from None
    return [turn for turn in turns if turn and turn.text]


def _field(item: object, name: str) -> Any:
    """Return a key of a dict, or the same attribute of an SDK's object."""
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)


def _role(message: object) -> Any:
    return _field(message, "role") or _field(message, "type")


def _is_pair(message: object) -> bool:
    return isinstance(message, tuple) and len(message) == 2 and str(message[0]).lower() in _SPEAKERS


def _unwrapped(message: object) -> object:
    """Turn LangChain's shorthands and saved forms into a message with a role and content."""
    if isinstance(message, str):
        return {"role": USER, "content": message}
    if isinstance(message, tuple | list) and len(message) == 2:
        return {"role": message[0], "content": message[1]}
    if isinstance(message, Mapping) and "content" not in message:
        inner = message.get("data") or message.get("kwargs")
        if isinstance(inner, Mapping) and "content" in inner:
            return {"type": message.get("type"), **inner}
    return message


def _read_turn(message: object, thread: str) -> Turn | None:
    if not isinstance(role := _role(message), str):
        raise InvalidInputError(f"this {type(message).__name__} has no role; {_SHAPE}")
    role = role.strip().lower().removesuffix("messagechunk")
    if role not in _SPEAKERS and (_field(message, "role") or role == "message"):
        raise InvalidInputError(f"unknown role {role[:40]!r}; choose from {', '.join(_SPEAKERS)}")
    # Any other type is a step of the agent's, such as a call, its output or reasoning.
    if not (speaker := _SPEAKERS.get(role)):
        return None
    content = _field(message, "content") or _field(message, "parts")
    if speaker == USER and isinstance(message, Mapping) and not {"content", "parts"} & message.keys():
        raise InvalidInputError(f"it has no content; {_SHAPE}")
    blocks = content if isinstance(content, list | tuple) else [content]
    text = "\n\n".join(filter(None, map(_text_of, blocks)))
    limits.check_size("its text", len(text), limits.DOCUMENT_BYTES)
    return Turn(
        thread,
        speaker,
        without_echoes(storable(text)),
        id=limits.check_label("its turn_id", _field(message, "turn_id")) or "",
        at=parse_time("its time", _field(message, "at")),
    )


def _text_of(block: object) -> str:
    """Return the words in a block of content. Images, files, thoughts, calls and their results have none."""
    if isinstance(block, int | float | bytes):
        raise InvalidInputError(f"its content must be text or a list of blocks, not {type(block).__name__}")
    if isinstance(block, str):
        return block.strip()
    # LangChain also gives the type "text" to an attached file, which has a `source_type`.
    is_spoken = (_field(block, "type") or "text") in OPENAI_TEXT_PARTS and not _field(block, "source_type")
    text = _field(block, "text")
    return text.strip() if is_spoken and isinstance(text, str) and not _field(block, "thought") else ""
