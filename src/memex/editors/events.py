"""The events that every reader of transcripts yields."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

from memex.domain.errors import InvalidInputError
from memex.domain.loose_json import storable, text_in
from memex.text.patterns import Lazy, without_colours

USER, ASSISTANT, SUBAGENT = "user", "assistant", "subagent"
PENDING, IN_PROGRESS, COMPLETED, DELETED = "pending", "in_progress", "completed", "deleted"

# What an editor adds to a prompt, in the user's name.
_INJECTED_TAGS = (
    "system-reminder|command-name|command-message|command-args|local-command-\\w+|task-notification"
    "|bash-input|bash-stdout|bash-stderr|ide_\\w+|user-prompt-submit-hook|environment_context"
    "|user_instructions|turn_aborted|session_context|hook_context"
)
_INJECTED = Lazy(rf"<({_INJECTED_TAGS})>(?:(?!<\1>).)*?</\1>|\A\s*<(?:{_INJECTED_TAGS})>.*", re.DOTALL)
_COMMITTED = Lazy(
    r"(?m)^\[[^\]\n]{1,100} ([0-9a-f]{7,40})\] .*\n(?: \w+: .*\n)* \d+ files? changed", needs=" changed"
)
_NOT_SAID = ("[Request interrupted by user", "# AGENTS.md instructions")


class Turn(NamedTuple):
    """One message. `id` is the transcript's own, if it has one.

    An `abandoned` turn was said and then taken back. `category` is empty for plain speech, and else one of
    `categories.SUMMARY`, `PLAN` or `ATTACHMENT`: text that is kept, but is nobody's own statement.
    """

    thread: str
    speaker: str
    text: str
    id: str = ""
    at: int | None = None
    directory: str = ""
    abandoned: bool = False
    branch: str = ""
    category: str = ""


class Action(NamedTuple):
    """A tool call by the agent, with the files that it changed and the commit that it made, if any."""

    thread: str
    files: tuple[str, ...] = ()
    commit: str = ""


class Todo(NamedTuple):
    """An item of the agent's to-do list. Items with a `key` are changed singly; empty fields then stay."""

    text: str
    state: str
    key: str = ""


class Todos(NamedTuple):
    """The agent's whole to-do list, or with keys, changes to it."""

    thread: str
    items: tuple[Todo, ...]
    at: int | None = None
    directory: str = ""
    branch: str = ""


class Place(NamedTuple):
    """All before `offset` has been yielded. `known` is what a reader needs in order to go on from there."""

    offset: int
    known: dict[str, Any]


Event = Turn | Action | Todos


def commit_in(output: str) -> str:
    """Return the hash that `git commit` reports in this output, or an empty string."""
    match = _COMMITTED.search(output)
    return match[1] if match else ""


def prose(content: Any, types: Collection[str] = ("text",)) -> str:
    """The words in a string, a part or a list of parts. A part without a type counts as text."""
    texts = []
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, str):
            texts.append(storable(part))
        elif isinstance(part, dict) and not part.get("thought"):
            kind = text_in(part, "type", "content_type").lower() or "text"
            texts.append(text_in(part, "text") if kind in types else "")
    typed = (without_colours(text) for text in texts if not text.lstrip().startswith(_NOT_SAID))
    said = ((_INJECTED.re.sub("", text) if "<" in text else text).strip() for text in typed)
    return "\n\n".join(filter(None, said))


def moment(value: Any) -> int | None:
    from memex.text.dates import parse_time

    try:
        return parse_time("the time", value)
    except InvalidInputError:
        return None
