"""ChatGPT's export. Each conversation is a tree, which branches wherever a message was edited or redone."""

import json
import re
from collections.abc import Iterator

from memex.domain.loose_json import Object, object_in, objects_in, text_in
from memex.editors.events import (
    ASSISTANT,
    USER,
    Turn,
    parse_timestamp,
    pieces_of,
    texts_in,
    title_of,
    turns_of,
)
from memex.editors.prompts import split_prompt
from memex.editors.transcripts.trees import branch_to

# Private-use characters set off a citation, a link or a named thing: its kind, and then its fields.
_MARKUP = re.compile("\ue200([^\ue200\ue201]*)\ue201")


def read(conversation: Object) -> Iterator[Turn]:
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
        yield from _turns(messages[node_id], turn._replace(abandoned=node_id not in current))
    if len(current) > 1:
        yield from title_of(template, text_in(conversation, "title").removeprefix("New chat"))


def _turns(message: Object, template: Turn) -> Iterator[Turn]:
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
