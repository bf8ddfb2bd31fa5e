"""Whole JSON documents: the exports of ChatGPT and Claude.ai, and Gemini CLI's older chats."""

from collections.abc import Iterator
from typing import Any

from memex.domain.loose_json import Object, object_in, objects_in, text_in
from memex.editors import gemini_cli
from memex.editors.events import ASSISTANT, USER, Turn, moment, prose
from memex.editors.transcripts.streams import JsonWalk

_CLAUDE_SPEAKERS = {"human": USER, "assistant": ASSISTANT}


def read(walk: JsonWalk, known: dict[str, Any]) -> Iterator[Turn]:
    if walk.peek() == "[":
        for conversation in walk.items():
            yield from conversation_turns(object_in(conversation))
        return
    fields: Object = {}
    for name in walk.names():
        if name == "messages" and "sessionId" in fields and walk.peek() == "[":
            known["thread"] = text_in(fields, "sessionId")
            for message in walk.items():
                yield from gemini_cli.turns_of(object_in(message), known)
        else:
            fields[name] = walk.value()
    for message in objects_in(fields.get("messages")) if "sessionId" in fields else ():
        yield from gemini_cli.turns_of(message, known | {"thread": text_in(fields, "sessionId")})
    yield from conversation_turns(fields)


def conversation_turns(conversation: Object) -> Iterator[Turn]:
    return _chatgpt(conversation) if "mapping" in conversation else _claude_ai(conversation)


def _claude_ai(conversation: Object) -> Iterator[Turn]:
    for message in objects_in(conversation.get("chat_messages")):
        speaker = _CLAUDE_SPEAKERS.get(text_in(message, "sender"))
        text = prose(message.get("content") or message.get("text"))
        if speaker and (text := text or ("" if _has_thinking(message) else prose(message.get("text")))):
            at = moment(message.get("created_at") or conversation.get("created_at"))
            yield Turn(text_in(conversation, "uuid"), speaker, text, text_in(message, "uuid"), at)


def _has_thinking(message: Object) -> bool:
    """The flat text of such a message may repeat it."""
    return any(part.get("type") == "thinking" for part in objects_in(message.get("content")))


def _chatgpt(conversation: Object) -> Iterator[Turn]:
    thread, at = text_in(conversation, "conversation_id", "id"), moment(conversation.get("create_time"))
    for message in _current_branch(conversation):
        speaker, content = object_in(message.get("author")).get("role"), object_in(message.get("content"))
        details, at = object_in(message.get("metadata")), moment(message.get("create_time")) or at
        hidden = details.get("is_visually_hidden_from_conversation")
        if speaker not in (USER, ASSISTANT) or hidden or (message.get("recipient") or "all") != "all":
            continue
        if content.get("content_type", "text") in ("text", "multimodal_text"):
            text = prose(content.get("parts"), ("text", "audio_transcription"))
            for citation in objects_in(details.get("content_references")):
                text = text.replace(text_in(citation, "matched_text").strip(), "")
            if text.strip():
                yield Turn(thread, speaker, text.strip(), text_in(message, "id"), at)


def _current_branch(conversation: Object) -> list[Object]:
    """Walks up from the leaf: the children of a node include edits that were abandoned."""
    nodes = {name: object_in(node) for name, node in object_in(conversation.get("mapping")).items()}
    name = text_in(conversation, "current_node")
    if name not in nodes:
        parents = {text_in(node, "parent") for node in nodes.values()}
        name = max(
            [each for each in nodes if each not in parents] or nodes,
            key=lambda each: moment(object_in(nodes[each].get("message")).get("create_time")) or 0,
            default="",
        )
    branch = []
    while node := nodes.pop(name, None):  # Popping ends a cycle.
        branch.append(object_in(node.get("message")))
        name = text_in(node, "parent")
    return branch[::-1]
