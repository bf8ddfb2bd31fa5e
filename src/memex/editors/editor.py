"""The base class of editors. Its defaults follow Claude Code's hook protocol, which most have copied."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from memex.domain.hooks import HookEvent
from memex.domain.loose_json import Object, text_in
from memex.editors import payloads
from memex.editors.events import ASSISTANT, USER, Event, Piece, Place, Transcript, Turn, turns_of
from memex.editors.prompts import split_prompt
from memex.editors.tool_calls import parse_tool_call

if TYPE_CHECKING:  # Only setup needs these, and hooks must start fast.
    from memex.editors.settings_files import Machine, Setup

Lines = Iterable[tuple[int, Object]]
"""A log's records, each with the offset of the end of its line."""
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
    """One editor's settings files, hook payloads and transcripts. A subclass overrides what it has."""

    name: str
    # Maps the editor's event names, in lower case, to Memex's kinds of event.
    events: Mapping[str, str] = COMMON_EVENTS
    # Other editors that run the hooks installed for this one, each with a key that all its payloads have.
    # A payload without the key rules that editor out, so the hook need not import its module.
    also_run_by: tuple[tuple[str, str], ...] = ()
    # Without a transcript that Memex reads, the turns come from the payloads alone.
    has_transcripts = False

    def setup(self, machine: "Machine", project: Path) -> "Setup":
        """Describe the settings files that `memex init` edits for this editor."""
        raise NotImplementedError

    def sent_payload(self, payload: Object) -> bool:
        """True if the payload's keys show that it comes from this editor."""
        return False

    def hook_event(self, kind: str, payload: Object) -> HookEvent | None:
        """Convert a payload to a `HookEvent`, or return None if Memex should ignore it."""
        directory, name = Path(text_in(payload, "cwd")).absolute(), payloads.event_name(payload).lower()
        from_subagent = name == "subagentstop"
        transcript = text_in(payload, "agent_transcript_path" if from_subagent else "transcript_path")
        # A sub-agent's prompt was written by its parent agent, not by the user.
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
            call=parse_tool_call(name, payload) if kind == "post" else None,
            transcript=payloads.resolve_path(directory, transcript) if self.has_transcripts else "",
            can_inject=True,
            compacted=payload.get("source") in ("compact", "clear"),
            ended=name == "sessionend",
            editor=self.name,
        )

    def reply(self, payload: Object, context: str) -> Object:
        """Return the hook's output that gives `context` to the model. It is empty if `context` is."""
        name = payloads.event_name(payload) or ("UserPromptSubmit" if "prompt" in payload else "PostToolUse")
        return (
            {"hookSpecificOutput": {"hookEventName": name, "additionalContext": context}} if context else {}
        )

    def history_folders(self, machine: "Machine") -> Iterable[tuple[Path, tuple[str, ...]]]:
        """List the folders of saved conversations, each with the suffixes of their files."""
        return ()

    def transcripts_in(self, database: Path, conversation: str = "") -> list[Transcript]:
        """List the conversations in this editor's database, or only the one named."""
        return []

    def open_tail(
        self, transcript: Path, max_bytes: int, skip: int
    ) -> tuple[AbstractContextManager[IO[bytes]], int]:
        """Open a live transcript, and return it with the offset of its last `max_bytes`, at least `skip`."""
        start = max(transcript.stat().st_size - max_bytes, skip)
        return transcript.open("rb"), start

    def wrote_record(self, record: Object) -> bool:
        """True if this record shows that the log was written by this editor."""
        return False

    def read_log(self, lines_from: LinesFrom, start: int, known: dict[str, Any]) -> Iterator[Event | Place]:
        """Yield the events after the offset `start`, with checkpoints between them.

        `known` is the reader's state from the last checkpoint, or empty, and is updated in place. A log that
        was rewritten is read from its start, and `known["before"]` then holds the earlier state.
        """
        return iter(())


def line_at(lines_from: LinesFrom, offset: int) -> Object:
    """Return the record that starts at `offset`, or an empty one."""
    return next((line for _, line in lines_from(offset)), {})


def record_turn_count(known: dict[str, Any], record_id: str, count: int) -> None:
    """Remember how many turns a record gave, for an editor that rewinds by deleting records."""
    if count and record_id:
        counts = [*known.get("turn_counts", {}).items(), (record_id, count)]
        known["turn_counts"] = dict(counts[-_MAX_RECORDS_DELETED:])


def deleted_turns(template: Turn, counts: Mapping[str, int], present: Container[str]) -> Iterator[Turn]:
    """Yield an abandoned turn for each counted turn whose record is gone. Only the ids are real."""
    for name, count in counts.items():
        if name not in present:
            pieces = [Piece(ASSISTANT, "Deleted")] * count
            yield from turns_of(template._replace(id=name, abandoned=True), pieces)


def count_unknown(known: dict[str, Any], record_type: object) -> None:
    """Count a record that a reader skips because it does not know its type. `doctor` reports these."""
    name = "".join(char for char in str(record_type)[:40] if char.isascii() and char.isprintable())
    counts = known.get("unknown", {})
    if name in counts or len(counts) < _MAX_UNKNOWN_TYPES:
        known["unknown"] = counts | {name: counts.get(name, 0) + 1}
