"""ChatGPT's export. Each conversation is a tree, which branches wherever a message was edited or redone."""

import json
import re
from collections.abc import Iterator

from memex.domain.loose_json import Object, object_in, objects_in, text_in
from memex.editors.events import ASSISTANT, USER, Turn, moment, spoken, texts_in, title_of, turns_of
from memex.editors.prompts import split_prompt
from memex.editors.transcripts.trees import branch_to

# Private-use characters set off a citation, a link or a named thing: its kind, and then its fields.
_MARKUP = re.compile("\ue200([^\ue200\ue201]*)\ue201")


def read(conversation: Object) -> Iterator[Turn]:
    nodes = {name: object_in(node) for name, node in object_in(conversation.get("mapping")).items()}
    messages = {name: object_in(node.get("message")) for name, node in nodes.items()}
    parents = {name: text_in(node, "parent") for name, node in nodes.items()}
    times = {name: moment(message.get("create_time")) for name, message in messages.items()}
    current = branch_to(text_in(conversation, "current_node"), parents, times)
    blank = Turn(
        text_in(conversation, "conversation_id", "id"), "", "", at=moment(conversation.get("create_time"))
    )
    for name in [*sorted(nodes.keys() - current.keys()), *current]:
        turn = blank._replace(id=text_in(messages[name], "id"), at=times[name] or blank.at)
        if name in current:
            blank = turn
        yield from _turns(messages[name], turn._replace(abandoned=name not in current))
    if len(current) > 1:
        yield from title_of(blank, text_in(conversation, "title").removeprefix("New chat"))


def _turns(message: Object, blank: Turn) -> Iterator[Turn]:
    speaker, content = object_in(message.get("author")).get("role"), object_in(message.get("content"))
    details = object_in(message.get("metadata"))
    if details.get("is_visually_hidden_from_conversation") or (message.get("recipient") or "all") != "all":
        return
    if content.get("content_type", "text") not in ("text", "multimodal_text"):
        return
    texts = [
        _as_shown(text, details) for text in texts_in(content.get("parts"), ("text", "audio_transcription"))
    ]
    if speaker in (USER, ASSISTANT):
        yield from turns_of(blank, split_prompt(texts) if speaker == USER else spoken(ASSISTANT, texts))


def _as_shown(text: str, details: Object) -> str:
    """Return the text with each name in place of its markup, and without citations."""
    text = _MARKUP.sub(lambda markup: _name_in(*markup[1].split("\ue202")), text)
    for reference in objects_in(details.get("content_references")):
        if marker := text_in(reference, "matched_text").strip():
            text = text.replace(
                marker, text_in(reference, "name") if reference.get("type") == "entity" else ""
            )
    return re.sub("[\ue200-\ue206]", "", text)


def _name_in(kind: str, *fields: str) -> str:
    if not fields or not kind.endswith(("entity", "url", "link_title", "product", "video")):
        return ""
    try:
        listed = json.loads(fields[0])
    except (ValueError, RecursionError):
        return fields[0]
    names = texts_in(listed)  # Such as ["people", "Wren Ash", "a potter"].
    return names[:2][-1] if names else ""
