"""The events that transcript readers yield, and helpers that build them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Any, NamedTuple

from memex.domain import categories
from memex.domain.errors import InvalidInputError
from memex.domain.untrusted import objects_in, storable, text_in
from memex.text.patterns import Lazy, without_colours

USER, ASSISTANT, SUBAGENT = "user", "assistant", "subagent"
PENDING, IN_PROGRESS, COMPLETED, DELETED = "pending", "in_progress", "completed", "deleted"
# The types of the parts that hold text, in a message of OpenAI's APIs.
OPENAI_TEXT_PARTS = ("text", "input_text", "output_text")

_COMMITTED = Lazy(
    r"(?m)^\[[^\]\n]{1,100} ([0-9a-f]{7,40})\] .*\n(?: \w+: .*\n)* \d+ files? changed", needs=" changed"
)
_STATES = {"not-started": PENDING, "in-progress": IN_PROGRESS, "blocked": PENDING, "cancelled": DELETED}


class Turn(NamedTuple):
    """One message. `id` is the one in the transcript, if it has one.

    An `abandoned` turn was later undone by a rewind or an edit. `category` is empty for ordinary speech.
    Otherwise it is `categories.CHAT`, or else `SUMMARY`, `PLAN`, `TITLE` or `ATTACHMENT`, whose text is
    stored but not taken as anyone's statement. It may be stored already under `former_id`.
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
    former_id: str = ""


class Piece(NamedTuple):
    """Part of a record, with who said it. One message may hold typed words and an attachment."""

    speaker: str
    text: str
    category: str = ""


class Action(NamedTuple):
    """A tool call by the agent, with the files that it changed and the commit that it made, if any."""

    thread: str
    files: tuple[str, ...] = ()
    commit: str = ""


class Todo(NamedTuple):
    """An item of the agent's to-do list. One with a `key` updates that item's fields that are not empty."""

    text: str
    state: str
    key: str = ""


class Todos(NamedTuple):
    """The agent's whole to-do list, or updates to it if the items have keys."""

    thread: str
    items: tuple[Todo, ...]
    at: int | None = None
    directory: str = ""
    branch: str = ""


class Checkpoint(NamedTuple):
    """A checkpoint in a log: all before `offset` has been yielded, and `known` is the reader's state."""

    offset: int
    known: dict[str, Any]


class Transcript(NamedTuple):
    """A file of one or more conversations. If it has a `path`, reading can resume where it last ended.

    `members` has the names of those who speak in it by their ids, if another file lists them.
    """

    name: str
    size: int
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    path: Path | None = None
    directory: str = ""
    members: Mapping[str, str] | None = None


Event = Turn | Action | Todos


def commit_in(output: str) -> str:
    """Return the hash that `git commit` reports in this output, or an empty string."""
    match = _COMMITTED.search(output)
    return match[1] if match else ""


def texts_in(content: Any, part_types: Iterable[str] = ("text",)) -> list[str]:
    """Return the texts in a string, a part or a list of parts. A part without a type counts as text."""
    texts = []
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, str):
            texts.append(storable(part))
        elif isinstance(part, dict) and not part.get("thought"):
            kind = text_in(part, "type", "content_type").lower() or "text"
            texts.append(text_in(part, "text") if kind in part_types else "")
    return [without_colours(text) for text in texts if text]


def pieces_of(speaker: str, content: Any, category: str = "") -> list[Piece]:
    """Return the text of `content` as one piece, or none if it is blank."""
    text = "\n\n".join(filter(None, (text.strip() for text in texts_in(content))))
    return [Piece(speaker, text, category)] if text else []


def turns_of(template: Turn, pieces: Iterable[Piece]) -> Iterator[Turn]:
    """Yield a turn for each piece of one record. `template` gives the id, time, thread and directory."""
    for number, (speaker, text, category) in enumerate(pieces):
        turn_id = f"{template.id}#{number}" if template.id and number else template.id
        yield template._replace(speaker=speaker, text=text, id=turn_id, category=category)


def title_of(template: Turn, title: str) -> Iterator[Turn]:
    """Yield a conversation's title as a turn, if it has one. Its id is fixed, so a later title revises it."""
    return turns_of(
        template._replace(id=f"title-{template.thread}"), pieces_of(ASSISTANT, title, categories.TITLE)
    )


def parse_todos(items: Any, text_field: str) -> tuple[Todo, ...]:
    """Convert a tool's list of to-do items, whose text is in `text_field`."""
    states = ((item, text_in(item, "status")) for item in objects_in(items))
    return tuple(Todo(text_in(item, text_field), _STATES.get(state, state)) for item, state in states)


def todos_of(template: Turn, items: tuple[Todo, ...]) -> Todos:
    return Todos(template.thread, items, template.at, template.directory, template.branch)


def parse_timestamp(value: Any) -> int | None:
    """Return a time in microseconds, or None if there is none that can be read."""
    from memex.text.dates import parse_time

    try:
        return parse_time("the time", value)
    except InvalidInputError:
        return None
