"""The turns that a hook saw while it was not to capture. Only hashes are noted, and they outlast a fork.

This covers what no settings file shows, such as MEMEX_HOOKS=off in one agent's environment.
"""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from memex.domain import line_files
from memex.domain.hooks import is_agent
from memex.domain.loose_json import Object
from memex.domain.names import digest
from memex.editors.events import Turn
from memex.hooks import exclusions
from memex.hooks.exclusions import SECOND, Span

# An editor logs a prompt within this long of telling its hook.
MAX_LOGGING_DELAY = 5 * SECOND
# A text this long is not said twice by chance, so it matches even with another time.
MIN_DISTINCT_LENGTH = 40


class BarredTurns:
    """The hashes of the turns that hooks saw while capture was off, so that mining skips them too.

    This covers what no settings file shows, such as MEMEX_HOOKS=off in one agent's environment, and it still
    holds when the conversation is forked. The notes are spread over files by hash, so a look-up reads few.
    """

    def __init__(self) -> None:
        self._cache: dict[Path, dict[str, list[Object]]] = {}

    def add(self, turns: Iterable[Turn]) -> None:
        """Bar turns of a transcript."""
        for turn in turns:
            self._note(turn.text, id=turn.id and digest(turn.id), at=turn.at)

    def add_prompt(self, thread: str, prompt: str) -> None:
        """Bar a prompt that is not in the transcript yet."""
        self._note(prompt, thread=digest(thread), heard=exclusions.now())

    def has(self, turn: Turn) -> bool:
        """True if the turn is barred."""
        return any(
            _is_the_prompt(note, turn) if "heard" in note else _is_the_turn(note, turn)
            for note in self._notes(turn.text)
        )

    def exempt(self, thread: str, span: Span) -> None:
        """Exempt a conversation from a span, because its own environment or project overrides config.toml."""
        if not self.is_exempt(thread, span):
            self._note(f"\0{thread} {span.rule} {span.start}")

    def is_exempt(self, thread: str, span: Span) -> bool:
        return bool(self._notes(f"\0{thread} {span.rule} {span.start}"))

    def _note(self, text: str, **details: object) -> None:
        key, path = _key_and_file(text)
        line_files.append(path, {"key": key, **details})
        self._cache.pop(path, None)

    def _notes(self, text: str) -> list[Object]:
        key, path = _key_and_file(text)
        if path not in self._cache:
            self._cache[path] = defaultdict(list)
            for note in line_files.read(path):
                self._cache[path][str(note.get("key"))].append(note)
        return self._cache[path].get(key, [])


def _key_and_file(text: str) -> tuple[str, Path]:
    """Return a text's hash, which ignores white space, and the file for notes with that hash."""
    key = digest("".join(text.split()))
    return key, exclusions.folder() / f"turns-{key[:2]}.jsonl"


def _is_the_turn(note: Object, turn: Turn) -> bool:
    """True if a note is of this turn. A fork may have given the turn another id or time."""
    if turn.id and note.get("id"):
        if note["id"] == digest(turn.id):
            return True
    elif len(turn.text) >= MIN_DISTINCT_LENGTH or turn.at is None:
        return True
    # An agent may well say "Done." twice within a second.
    is_time_distinctive = not is_agent(turn.speaker) or bool((turn.at or 0) % SECOND)
    return is_time_distinctive and turn.at is not None and turn.at == note.get("at")


def _is_the_prompt(note: Object, turn: Turn) -> bool:
    """True if a note, made when a hook saw a prompt, is of this turn."""
    if is_agent(turn.speaker):
        return False
    if turn.at is None:
        return True
    delay = turn.at - int(note["heard"])
    return delay <= MAX_LOGGING_DELAY and (
        note["thread"] == digest(turn.thread) or -delay <= MAX_LOGGING_DELAY
    )
