"""What Memex asks of an editor. The defaults follow Claude Code's hook protocol, which most have copied."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from memex.domain.hooks import HookEvent
from memex.domain.loose_json import Object, text_in
from memex.editors import payloads
from memex.editors.events import ASSISTANT, USER, Event, Piece, Place, Transcript, Turn, turns_of
from memex.editors.prompts import split_prompt
from memex.editors.tool_calls import call_in

if TYPE_CHECKING:  # Hooks load this module, and set nothing up.
    from memex.editors.settings_files import Machine, Setup

Lines = Iterable[tuple[int, Object]]
"""A log's records, each with the offset past its line."""
LinesFrom = Callable[[int], Lines]

# How many prompts back a rewind is followed.
MAX_PROMPTS_REWOUND = 100
_MAX_RECORDS_DELETED = 500
_MAX_UNKNOWN_TYPES = 20

COMMON_EVENTS = {
    "sessionstart": "start",
    "userpromptsubmit": "prompt",
    "posttooluse": "post",
    "posttoolusefailure": "post",
    "precompact": "compact",
    "postcompact": "compact",
    "stop": "stop",
    "subagentstop": "stop",
    "sessionend": "stop",
}


class Editor:
    name: str
    # Memex's kind of event for each of the editor's own, in lower case.
    events: Mapping[str, str] = COMMON_EVENTS
    # The editors that also run the hooks installed for this one. Each has a key that all its payloads hold,
    # so that a hook need not load its module to rule it out.
    guests: tuple[tuple[str, str], ...] = ()
    # Without a transcript that Memex reads, the turns come from the payloads alone.
    has_transcripts = False

    def setup(self, machine: "Machine", project: Path) -> "Setup":
        """Describe its settings files."""
        raise NotImplementedError

    def sent(self, payload: Object) -> bool:
        """True if the payload's keys show that it comes from this editor."""
        return False

    def hook_event(self, kind: str, payload: Object) -> HookEvent | None:
        """Translate a payload. None if Memex has no use for it."""
        directory, name = Path(text_in(payload, "cwd")).absolute(), payloads.event_name(payload).lower()
        from_subagent = name == "subagentstop"
        transcript = text_in(payload, "agent_transcript_path" if from_subagent else "transcript_path")
        # A sub-agent's prompt is its parent's words.
        pieces = [] if payload.get("agent_id") else split_prompt(text_in(payload, "prompt"))
        return HookEvent(
            kind,
            directory,
            conversation=text_in(payload, "session_id", "sessionId")[: payloads.MAX_ID_LENGTH],
            prompt="\n\n".join(
                piece.text for piece in pieces if piece.speaker == USER and not piece.category
            ),
            pieces=tuple(pieces),
            answer="" if from_subagent else text_in(payload, "last_assistant_message").strip(),
            call=call_in(name, payload) if kind == "post" else None,
            transcript=payloads.path_in(directory, transcript) if self.has_transcripts else "",
            can_inject=True,
            compacted=payload.get("source") in ("compact", "clear"),
            ended=name == "sessionend",
            editor=self.name,
        )

    def reply(self, payload: Object, context: str) -> Object:
        """Return the answer that puts `context`, if there is any, before the model."""
        name = payloads.event_name(payload) or ("UserPromptSubmit" if "prompt" in payload else "PostToolUse")
        return (
            {"hookSpecificOutput": {"hookEventName": name, "additionalContext": context}} if context else {}
        )

    def histories(self, machine: "Machine") -> Iterable[tuple[Path, tuple[str, ...]]]:
        """List the folders in which it keeps conversations, each with the suffixes of their files."""
        return ()

    def transcripts_in(self, database: Path, conversation: str = "") -> list[Transcript]:
        """List the conversations in a database, or the one named, for an editor that keeps them so."""
        return []

    def open_end(
        self, transcript: Path, max_bytes: int, skip: int
    ) -> tuple[AbstractContextManager[IO[bytes]], int]:
        """Open a live transcript, and return it with the offset at which about `max_bytes` are left."""
        start = max(transcript.stat().st_size - max_bytes, skip)
        return transcript.open("rb"), start

    def wrote(self, record: Object) -> bool:
        """True if this line of a log shows the log to be this editor's."""
        return False

    def read_log(self, lines_from: LinesFrom, start: int, known: dict[str, Any]) -> Iterator[Event | Place]:
        """Yield the events after the offset `start`. `known` is what the last `Place` carried, or empty.

        A log that was rewritten is read from its start, and `known["before"]` is then what was known of it.
        """
        return iter(())


def line_at(lines_from: LinesFrom, offset: int) -> Object:
    return next((line for _, line in lines_from(offset)), {})


def note_turns(known: dict[str, Any], record_id: str, count: int) -> None:
    """Note how many turns a record gave, for an editor that rewinds by deleting records."""
    if count and record_id:
        counts = [*known.get("turn_counts", {}).items(), (record_id, count)]
        known["turn_counts"] = dict(counts[-_MAX_RECORDS_DELETED:])


def deleted_turns(blank: Turn, counts: Mapping[str, int], present: Container[str]) -> Iterator[Turn]:
    """Yield as abandoned the turns of the noted records that are gone. Only their ids count."""
    for name, count in counts.items():
        if name not in present:
            pieces = [Piece(ASSISTANT, "Deleted")] * count
            yield from turns_of(blank._replace(id=name, abandoned=True), pieces)


def count_unknown(known: dict[str, Any], record_type: object) -> None:
    """Count a record that a reader skips because it does not know its type. `doctor` reports these."""
    name = "".join(char for char in str(record_type)[:40] if char.isascii() and char.isprintable())
    counts = known.get("unknown", {})
    if name in counts or len(counts) < _MAX_UNKNOWN_TYPES:
        known["unknown"] = counts | {name: counts.get(name, 0) + 1}
