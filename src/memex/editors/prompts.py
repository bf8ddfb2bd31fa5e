"""Separating what the user typed from what an editor adds to a prompt."""

import json
from collections.abc import Iterable
from re import DOTALL, MULTILINE, Match
from typing import Any

from memex.domain import categories
from memex.domain.untrusted import objects_in, storable, text_in
from memex.editors.events import ASSISTANT, USER, Piece, texts_in
from memex.text.patterns import Lazy

# The editor's notice of a sub-agent's work. Its text continues after the tag, to the paragraph's end.
_NOTICE_TAGS = ("task-notification", "agent-notification")
# Elements that hold an editor's context, a tool's output or another agent's words. They are dropped.
_INJECTED_TAG = Lazy(
    r"(?:task|agent|subagent|system|agent.message.board).notification|(?:teammate|cross-session|agent)-message"
    r"|system.reminder|command-message|local-command-\w+|bash-(?:input|stdout|stderr)|user_shell_command"
    r"|ide_\w+|user-prompt-submit-hook|hook_prompt|(?:environment|session|hook|codex_internal)_context"
    r"|user_instructions|turn_aborted|codex_delegation|memex-memory"
)
# Elements that hold the user's own words.
_TYPED_TAGS = ("command-name", "command-args", "user_query")
_REPLIES_TAG = "send_user_message_question_reply"
# It also matches code blocks and spans, so that a tag quoted in code is skipped.
_OPENING_TAG = Lazy(
    r"^[ \t]*```.*?(?:^[ \t]*```|\Z)|`[^`\n]{1,200}`"
    r"|<(?P<tag>[A-Za-z][\w:-]{0,60})(?:\s[^<>]{0,2000})?(?<!/)>",
    DOTALL | MULTILINE,
)
_PRIVATE_TAG = Lazy(r"(?i)<(/?)private[ >]", needs="private")
_IGNORED_PREFIXES = (
    "[Request interrupted by user",
    "# AGENTS.md instructions",
    "Another Claude session sent a message",
)
_PLAN_PREFIXES = ("Implement the following plan:", "PLEASE IMPLEMENT THIS PLAN:")
_AFTER_A_PLAN = "\nIf you need specific details from before exiting plan mode"
_CONTEXT_PREFIXES = ("# Context from my IDE setup:", "# Files mentioned by the user:")
_REQUEST_HEADING = Lazy(r"(?m)^## My request(?: for Codex)?:")
_FILES_BEGIN, _FILES_END = "--- Content from referenced files ---", "--- End of content ---"
_COMMAND = Lazy(r"/[A-Za-z][\w:.-]*(?:\s+|\Z)")


def split_prompt(content: Any, part_types: Iterable[str] = ("text",)) -> list[Piece]:
    """Split a message in the user's role, given as a string or a list of parts, into the pieces to keep.

    Those are the user's words, a plan that the agent wrote, and attachments. Text in an unknown tag counts as
    an attachment, since it may be the editor's or markup that the user typed.
    """
    pieces = [piece for text in texts_in(content, part_types) for piece in _split_text(text)]
    if any(piece.speaker != USER for piece in pieces):
        return pieces
    typed, attached = (
        "\n\n".join(piece.text for piece in pieces if piece.category == category)
        for category in ("", categories.ATTACHMENT)
    )
    if not without_command(typed):
        typed = ""
    return [
        piece for piece in (Piece(USER, typed), Piece(USER, attached, categories.ATTACHMENT)) if piece.text
    ]


def without_command(typed: str) -> str:
    """Return a prompt without its leading slash command. A path such as /etc/hosts is not a command."""
    command = _COMMAND.re.match(typed) if typed.startswith("/") else None
    return typed[command.end() :] if command else typed


def question_and_reply(question: str, reply: Any) -> list[Piece]:
    """Return the agent's question and the user's reply to it, which is a string or a list of choices."""
    chosen = ", ".join(filter(None, (text.strip() for text in texts_in(reply))))
    pieces = [Piece(ASSISTANT, storable(question).strip()), Piece(USER, chosen)]
    return [piece for piece in pieces if piece.text] if chosen else []


def _split_text(text: str) -> list[Piece]:
    """Split one text of a prompt, dropping the notices, context and files that the editor added."""
    text = text.strip()
    if text.startswith(_IGNORED_PREFIXES):
        return []
    if text.startswith(_PLAN_PREFIXES):
        plan = text.partition(":")[2].partition(_AFTER_A_PLAN)[0].strip()
        return [Piece(ASSISTANT, plan, categories.PLAN)] if plan else []
    if text.startswith(_CONTEXT_PREFIXES):
        text = _REQUEST_HEADING.re.split(text)[-1] if _REQUEST_HEADING.re.search(text) else ""
    if _FILES_BEGIN in text:
        before, _, files = text.partition(_FILES_BEGIN)
        text = before + (files.rpartition(_FILES_END)[2] if _FILES_END in files else "")
    typed, others = _extract_elements(text) if "<" in text else (text, [])
    return [Piece(USER, typed.strip()), *others] if typed.strip() else others


def _extract_elements(text: str) -> tuple[str, list[Piece]]:
    """Return the text outside the editor's XML elements, and the pieces found inside them."""
    typed: list[str] = []
    others: list[Piece] = []
    unclosed: set[str] = set()
    private_from, private_to = _private_range(text)
    kept_to = position = 0
    while opening := _OPENING_TAG.re.search(text, position):
        tag, position = opening["tag"], opening.end()
        if not tag or tag in unclosed:
            continue
        is_injected = bool(_INJECTED_TAG.re.fullmatch(tag))
        line_so_far = text[max(kept_to, opening.start() - 80) : opening.start()].rpartition("\n")[2]
        if line_so_far.strip() and not is_injected and tag not in _TYPED_TAGS:
            continue  # Markup within a sentence.
        if not (closing := _find_closing_tag(text, opening)):
            unclosed.add(tag)
            continue
        inner, end = text[position : closing[0]], closing[1]
        contains_private_range = opening.start() < private_from and private_to <= closing[0]
        if (
            opening.start() < private_to
            and private_from < end
            and not (contains_private_range or is_injected)
        ):
            continue  # Removing it would remove one end of a private span, and expose the rest.
        typed.append(text[kept_to : opening.start()])
        if tag in _TYPED_TAGS:
            typed = [piece if piece.strip() else "" for piece in typed]
            typed.append(f"{inner.strip()} ")
        elif tag == _REPLIES_TAG:
            others += _parse_replies(inner)
        elif not is_injected and inner.strip():
            others.append(Piece(USER, text[opening.start() : end], categories.ATTACHMENT))
        if tag in _NOTICE_TAGS:
            paragraph = text[end:].partition("\n\n")[0]
            end += len(paragraph.partition("\n<")[0])
        kept_to = position = end
    return "".join([*typed, text[kept_to:]]), others


def _private_range(text: str) -> tuple[int, int]:
    """Return the range from the first <private> tag to the last, or (0, 0).

    It extends to the text's start or end if a span was opened in an earlier turn, or is closed in a later
    one.
    """
    if not (_PRIVATE_TAG.search(text) and (tags := list(_PRIVATE_TAG.re.finditer(text)))):
        return 0, 0
    return 0 if tags[0][1] else tags[0].start(), tags[-1].end() if tags[-1][1] else len(text)


def _find_closing_tag(text: str, opening: Match[str]) -> tuple[int, int] | None:
    """Return the span of an element's closing tag, or None if it has none.

    An editor's element that opens the text and was truncated is taken to close at the text's end.
    """
    tag, depth = opening["tag"], 1
    for found in Lazy(rf"<(/?){tag}(?:\s[^<>]{{0,2000}})?(?<!/)>").re.finditer(text, opening.end()):
        depth += -1 if found[1] else 1
        if not depth:
            return found.span()
    is_a_wrapper = ("-" in tag or "_" in tag) and not text[: opening.start()].strip()
    return (len(text), len(text)) if is_a_wrapper else None


def _parse_replies(text: str) -> list[Piece]:
    """Return the questions and answers in this JSON. If it is not JSON, keep it as an attachment."""
    try:
        replies = json.loads(text)
    except (ValueError, RecursionError):
        return [Piece(USER, text.strip(), categories.ATTACHMENT)]
    return [
        piece
        for reply in objects_in(replies if isinstance(replies, list) else [replies])
        for piece in question_and_reply(text_in(reply, "question"), reply.get("answer"))
    ]
