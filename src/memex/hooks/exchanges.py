"""Groups a conversation's events into exchanges: a request, the work that followed, and its answer."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path, PurePosixPath

from memex.domain import categories, times
from memex.domain.filesystem import repository_root
from memex.domain.hooks import is_agent
from memex.editors.events import (
    ASSISTANT,
    COMPLETED,
    DELETED,
    IN_PROGRESS,
    PENDING,
    USER,
    Action,
    Event,
    Todo,
    Todos,
    Turn,
)
from memex.ingest.drafts import Draft, make_draft
from memex.storage import sources, takeaways
from memex.storage.database import Transaction
from memex.storage.sources import SourceRow
from memex.text.secrets import redact

# An agent's longer turn reports something, whatever follows it.
MAX_NARRATION = 600
MAX_TODOS, MAX_TODO_LENGTH = 100, 300

_TODO_MARKS = {PENDING: " ", IN_PROGRESS: "~", COMPLETED: "x"}
_TODO_STATES = {mark: state for state, mark in _TODO_MARKS.items()}
_TODO_LINE = re.compile(r"(?m)^- \[(.)\] (?:#(\S+) )?(.*)")


def may_be_narration(event: Event) -> bool:
    """True for a short turn of an agent's, which is narration if a tool call follows it."""
    return (
        isinstance(event, Turn)
        and not event.category
        and is_agent(event.speaker)
        and len(event.text) < MAX_NARRATION
    )


def with_categories(events: Sequence[Event]) -> list[Event]:
    """Return the events with each plain turn marked as a request, an answer or narration.

    Paths are made relative to the project in which the last turn was said.
    """
    marked: list[Event] = []
    directory = ""
    for event, following in pairwise([*events, None]):
        assert event
        if isinstance(event, Action):
            event = event._replace(files=_project_paths(event.files, directory))
        else:
            directory = event.directory or directory
        if isinstance(event, Turn) and not event.category:
            event = event._replace(category=_category(event, following))
        marked.append(event)
    return marked


def _category(turn: Turn, following: Event | None) -> str:
    if not is_agent(turn.speaker):
        return categories.REQUEST if turn.speaker.lower() == USER else ""
    is_work_next = isinstance(following, Action | Todos) and following.thread == turn.thread
    return categories.NARRATION if is_work_next and may_be_narration(turn) else categories.ANSWER


def _project_paths(paths: Iterable[str], directory: str) -> tuple[str, ...]:
    """Return the paths from the repository's root, without an editor's own files, such as its plans."""
    start = Path(directory.replace("\\", "/"))
    root = repository_root(start) or start
    kept = []
    for path in (PurePosixPath(start.as_posix(), path.replace("\\", "/")) for path in paths):
        if directory and path.is_relative_to(root.as_posix()):
            kept.append(path.relative_to(root.as_posix()).as_posix())
        elif not any(part.startswith(".") for part in path.parts[:-1]):
            kept.append(path.as_posix())
    return tuple(redact(path, guess=False)[:500] for path in kept)


def link(
    tx: Transaction, steps: Iterable[tuple[Draft, SourceRow] | Action | None], exchange_id: str | None
) -> str | None:
    """Assign each stored turn, changed file and commit to its exchange. Return the id of the last, open one.

    An exchange has the id of its first turn. None among the `steps` ends the open exchange.
    """
    opener = sources.get(tx, exchange_id) if exchange_id else None
    for step in steps:
        if step is None:
            opener = None
        elif isinstance(step, Action):
            if opener and not opener.redacted and opener.thread == step.thread[:200]:
                sources.add_files(tx, opener.id, step.files)
                if step.commit:
                    sources.change(tx, opener.id, commit_hash=step.commit)
        elif step[0].category not in (categories.TODO, categories.TITLE, categories.SUMMARY):
            draft, source = step
            is_typed = not is_agent(draft.speaker) and draft.category != categories.ATTACHMENT
            if is_typed or not opener or opener.thread != source.thread:
                opener = source
            # A turn from a hook has no branch until the transcript gives it one.
            branch = source.branch or (None if source.redacted else draft.branch)
            if (source.exchange_id, source.branch) != (opener.id, branch):
                sources.change(tx, source.id, exchange_id=opener.id, branch=branch)
    return opener.id if opener else None


def as_turn(todos: Todos) -> Turn:
    """Return an empty turn with the time and place of a change to a to-do list, for routing it."""
    return Turn(todos.thread, ASSISTANT, "", at=todos.at, directory=todos.directory, branch=todos.branch)


class TodoLists:
    """Follows the agents' to-do lists through a batch. A conversation has one, revised as it changes."""

    def __init__(self) -> None:
        self._lists: dict[str, tuple[Todos, str]] = {}

    def apply(self, tx: Transaction, change: Todos, folder: str) -> None:
        """Update a conversation's list. Items with keys change the list; items without replace it."""
        items = change.items
        if any(item.key for item in items):
            by_key = {item.key: item for item in self._current(tx, change.thread) if item.key}
            for item in items:
                old = by_key.get(item.key, item)
                by_key[item.key] = Todo(item.text or old.text, item.state or old.state, item.key)
            items = tuple(by_key.values())
        kept = tuple(item for item in items if item.text.strip() and item.state != DELETED)
        self._lists[change.thread] = (change._replace(items=kept[-MAX_TODOS:]), folder)

    def drafts(self) -> list[Draft]:
        """Return a draft of each list that changed."""
        return [
            replace(
                make_draft(
                    "\n".join(["To-do list", *map(_todo_line, todos.items)]),
                    "message",
                    folder=folder,
                    at=times.to_datetime(todos.at),
                    speaker=ASSISTANT,
                    thread=thread[:200],
                    uri=f"todo:{thread[:200]}",
                    branch=todos.branch[:200] or None,
                ),
                category=categories.TODO,
            )
            for thread, (todos, folder) in self._lists.items()
        ]

    def _current(self, tx: Transaction, thread: str) -> Sequence[Todo]:
        if thread in self._lists:
            return self._lists[thread][0].items
        stored = takeaways.latest_with_uri(tx, f"todo:{thread[:200]}")
        lines = _TODO_LINE.findall(sources.content(tx, stored.revision_id)) if stored else []
        return [Todo(text, _TODO_STATES.get(mark, PENDING), key) for mark, key, text in lines]


def _todo_line(item: Todo) -> str:
    key = f"#{''.join(item.key.split())} " if item.key else ""
    text = " ".join(redact(item.text).split())[:MAX_TODO_LENGTH]
    return f"- [{_TODO_MARKS.get(item.state, ' ')}] {key}{text}"
