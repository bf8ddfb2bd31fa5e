"""Claude.ai's export."""

from collections.abc import Iterator

from memex.domain import categories
from memex.domain.loose_json import Object, objects_in, text_in
from memex.editors.events import (
    ASSISTANT,
    USER,
    Piece,
    Turn,
    parse_timestamp,
    pieces_of,
    texts_in,
    title_of,
    turns_of,
)
from memex.editors.prompts import split_prompt
from memex.editors.transcripts.trees import branch_to


def read(conversation: Object) -> Iterator[Turn]:
    """Yield the turns of a Claude.ai conversation, and its title."""
    messages = objects_in(conversation.get("chat_messages"))
    abandoned = _abandoned(messages, text_in(conversation, "current_leaf_message_uuid"))
    template = Turn(text_in(conversation, "uuid"), "", "")
    for message in messages:
        message_id = text_in(message, "uuid")
        at = parse_timestamp(message.get("created_at") or conversation.get("created_at"))
        template = template._replace(id=message_id, at=at)
        yield from turns_of(template._replace(abandoned=message_id in abandoned), _pieces(message))
    if messages:
        yield from title_of(template, text_in(conversation, "name"))


def _abandoned(messages: list[Object], leaf: str) -> set[str]:
    """Return the ids of the messages that an edit replaced. Only newer exports link their messages."""
    parents = {text_in(message, "uuid"): text_in(message, "parent_message_uuid") for message in messages}
    roots = {parent for parent in parents.values() if parent not in parents}
    # With no links, or a broken one, a gap cannot be told from a branch.
    if len(roots) != 1 or set(parents.values()) == roots or list(parents.values()).count("") > 1:
        return set()
    times = {text_in(message, "uuid"): parse_timestamp(message.get("created_at")) for message in messages}
    return parents.keys() - branch_to(leaf, parents, times).keys()


def _pieces(message: Object) -> list[Piece]:
    # The `text` field may include the thinking, so it is a fallback only where there is none.
    has_thinking = any(part.get("type") == "thinking" for part in objects_in(message.get("content")))
    texts = texts_in(message.get("content")) or ([] if has_thinking else texts_in(message.get("text")))
    if message.get("sender") != "human":
        return pieces_of(ASSISTANT, texts) if message.get("sender") == "assistant" else []
    pieces = split_prompt(texts)
    for attachment in objects_in(message.get("attachments")):
        pieces += pieces_of(USER, attachment.get("extracted_content"), categories.ATTACHMENT)
    return pieces
