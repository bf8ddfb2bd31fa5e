"""What all editors share: the fields of hook payloads, reports of tool calls, and the `Editor` base class.

The defaults follow Claude Code's hook protocol, which most editors have copied.
"""

import os
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from memex.domain.hooks import HookEvent, ToolCall
from memex.domain.untrusted import Object, object_in, objects_in, storable, text_in
from memex.editors.events import (
    ASSISTANT,
    USER,
    Checkpoint,
    Event,
    Piece,
    Transcript,
    Turn,
    pieces_of,
    turns_of,
)
from memex.editors.prompts import split_prompt
from memex.text.decoding import normalise_line_ends

if TYPE_CHECKING:
    from memex.editors.settings_files import Machine, Setup

# `memex doctor` sends this event to test a hook, which loads its settings and replies with its version.
PROBE = "MemexDoctor"
MAX_ID_LENGTH = 200
_MAX_BYTES_SEARCHED = 4 * 1024 * 1024

_NAME_FIELDS = ("hook_event_name", "hookEventName", "agent_action_name")
_OTHER_FIELDS = ("session_id", "prompt", "tool_name", "transcript_path")


def event_name(payload: Object) -> str:
    return text_in(payload, *_NAME_FIELDS)


def is_payload(parsed: Object) -> bool:
    """True if this JSON object has any field that marks a hook's payload."""
    return any(field in parsed for field in (*_NAME_FIELDS, *_OTHER_FIELDS))


def looks_cut_off(text: str) -> bool:
    """True if text that is not valid JSON names a payload's fields, and so is probably a truncated one."""
    return any(f'"{field}"' in text for field in (*_NAME_FIELDS, *_OTHER_FIELDS))


def resolve_path(directory: Path, given: str) -> str:
    """Return the absolute form of a path in a payload, or an empty string for none."""
    return str(directory / Path(given).expanduser()) if given else ""


def event_from_text(kind: str, text: str) -> HookEvent:
    """Make an event of plain text that was piped to a hook."""
    text = normalise_line_ends(storable(text)).strip()
    prompt = text if kind == "prompt" else ""
    return HookEvent(
        kind, Path.cwd(), text=text, prompt=prompt, pieces=tuple(pieces_of(USER, prompt)), can_inject=True
    )


def find_records(transcript: str, text: str) -> Iterator[Object]:
    """Yield the records near a log's end that contain `text`, newest first. No other line is parsed."""
    try:
        with Path(transcript).open("rb") as stream:
            stream.seek(max(stream.seek(0, os.SEEK_END) - _MAX_BYTES_SEARCHED, 0))
            data = stream.read()
    except OSError:
        return
    end = len(data)
    while text and (found := data.rfind(text.encode(), 0, end)) >= 0:
        end, line_end = data.rfind(b"\n", 0, found) + 1, data.find(b"\n", found)
        yield object_in(data[end : line_end if line_end >= 0 else None].decode(errors="replace"))


_EDIT_TOOL_WORDS = ("edit", "write", "replace", "patch", "create_file", "createfile")
_EXIT_LINES = ("exit code", "process exited with code", "command exited with code")
# What Gemini CLI and Codex put around a command's own output.
_WRAPPER_LINES = (
    "command: ",
    "directory: ",
    "error: (none)",
    "signal: ",
    "background pids: ",
    "process group pgid: ",
    "wall time: ",
    "chunk id: ",
    "original token count: ",
)
_LABELS = ("output:", "stdout:", "stderr:")
_PATCH_HEADERS = ("*** Update File: ", "*** Add File: ", "*** Delete File: ")


def parse_tool_call(event: str, fields: Object) -> ToolCall | None:
    """Return the command or edit in a payload, or None for a call that was interrupted or only reads."""
    name = text_in(fields, "tool_name") or "Edit"
    arguments = object_in(fields.get("tool_input")) or fields
    response = fields.get("tool_response", fields.get("tool_output"))
    if fields.get("is_interrupt") or object_in(response).get("interrupted") or "memex" in name.lower():
        return None
    output, failed = _output_and_failure(response, text_in(fields, "error", "error_message"))
    if event.endswith("failure"):
        failed = True
    command = _command(arguments)
    if command.startswith("*** Begin Patch") or name == "apply_patch":
        return _parse_patch(name, command or text_in(arguments, "input", "patch", "patchText"), failed)
    if command:
        # The status of `pytest | tail` or `make; echo done` is that of its last part alone.
        is_masked = failed is False and any(sign in command.strip() for sign in "|;\n")
        return ToolCall(name, command, output, None if is_masked else failed, exited_ok=failed is False)
    files = arguments.get("files")
    paths = [text_in(arguments, "file_path", "filePath", "path"), *(files if isinstance(files, list) else ())]
    if not any(word in name.lower() for word in _EDIT_TOOL_WORDS):
        return None
    edits = objects_in(arguments.get("edits")) or [arguments]
    return ToolCall(
        name,
        failed=failed,
        paths=tuple(storable(path) for path in paths if path and isinstance(path, str)),
        before="\n".join(text_in(edit, "old_string", "oldString", "old_str") for edit in edits),
        after="\n".join(
            text_in(edit, "new_string", "newString", "new_str", "content", "file_text") for edit in edits
        ),
    )


def _command(arguments: Object) -> str:
    words = arguments.get("command")
    if isinstance(words, list):  # As in ["bash", "-lc", "make"].
        words = [storable(str(word)) for word in words]
        return str(words[2]) if len(words) == 3 and words[1] in ("-c", "-lc") else " ".join(words)
    return text_in(arguments, "command", "cmd", "command_line")


def _output_and_failure(response: Any, error: str) -> tuple[str, bool | None]:
    """Return a call's output without the editor's wrapper lines, and whether it failed, if known."""
    parts = object_in(response)
    details = parts | object_in(parts.get("metadata"))
    codes = [
        details[name] for name in ("exitCode", "exit_code", "returncode") if type(details.get(name)) is int
    ]
    texts = [text_in(parts, "llmContent", "stdout", "output", "content"), text_in(parts, "stderr"), error]
    if problem := text_in(parts, "error") or text_in(object_in(parts.get("error")), "message"):
        texts.append(problem)
    if isinstance(response, str) and not any(texts[:2]) and not codes:
        texts.append(storable(response))
    lines, has_code_field = [], bool(codes)  # A field beats a line, which any program may print.
    for line in "\n".join(filter(None, texts)).split("\n"):
        prefix = line[:40].lower()
        if prefix.startswith(_EXIT_LINES):
            number = prefix.rstrip(". \r").rpartition(" ")[2].lstrip("-")
            if number.isdecimal() and not has_code_field:
                codes.append(int(number))
        elif not prefix.startswith(_WRAPPER_LINES):
            text = line.partition(":")[2].removeprefix(" ") if prefix.startswith(_LABELS) else line
            if text != "(empty)":
                lines.append(text)
    if codes:
        return "\n".join(lines), any(codes)
    return "\n".join(lines), True if problem or error else None


def _parse_patch(name: str, patch: str, failed: bool | None) -> ToolCall:
    """Return the files that a patch changes, with the lines that it removes and adds."""
    lines = patch.split("\n")
    paths = tuple(line.partition(": ")[2].strip() for line in lines if line.startswith(_PATCH_HEADERS))
    before, after = ("\n".join(line[1:] for line in lines if line.startswith(sign)) for sign in "-+")
    return ToolCall(name, failed=failed, paths=paths, before=before, after=after)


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
    title: str
    # Maps the editor's event names, in lower case, to Memex's kinds of event.
    events: Mapping[str, str] = COMMON_EVENTS
    # Other editors that run the hooks installed for this one, each with a key that all its payloads have.
    # A payload without the key rules that editor out, so the hook need not import its module.
    also_run_by: tuple[tuple[str, str], ...] = ()
    # Without a transcript that Memex reads, the turns come from the payloads alone.
    has_transcripts = False
    # How the name that it gives to an MCP server begins, in lower case.
    mcp_names: tuple[str, ...] = ()
    # The files of rules in a project that it loads in every set-up, or only the first of them that exists.
    rule_files: tuple[str, ...] = ()
    loads_one_rule_file = False
    # Whether it also loads what those files name as `@path`.
    follows_rule_imports = False

    def user_rule_files(self, machine: "Machine") -> Iterable[Path]:
        """List the files, and folders of files, that hold the user's rules for every project."""
        return ()

    def setup(self, machine: "Machine", project: Path) -> "Setup":
        """Describe the settings files that `memex init` edits for this editor."""
        raise NotImplementedError

    def sent_payload(self, payload: Object) -> bool:
        """True if the payload's keys show that it comes from this editor."""
        return False

    def hook_event(self, kind: str, payload: Object) -> HookEvent | None:
        """Convert a payload to a `HookEvent`, or return None if Memex should ignore it."""
        directory, name = Path(text_in(payload, "cwd")).absolute(), event_name(payload).lower()
        from_subagent = name == "subagentstop"
        transcript = text_in(payload, "agent_transcript_path" if from_subagent else "transcript_path")
        # A sub-agent's prompt was written by its parent agent, not by the user.
        pieces = [] if payload.get("agent_id") else split_prompt(text_in(payload, "prompt"))
        return HookEvent(
            kind,
            directory,
            conversation=text_in(payload, "session_id", "sessionId")[:MAX_ID_LENGTH],
            prompt="\n\n".join(
                piece.text for piece in pieces if piece.speaker == USER and not piece.category
            ),
            pieces=tuple(pieces),
            answer="" if from_subagent else text_in(payload, "last_assistant_message").strip(),
            call=parse_tool_call(name, payload) if kind == "post" else None,
            transcript=resolve_path(directory, transcript) if self.has_transcripts else "",
            can_inject=True,
            compacted=payload.get("source") in ("compact", "clear"),
            ended=name == "sessionend",
            editor=self.name,
        )

    def reply(self, payload: Object, context: str) -> Object:
        """Return the hook's output that gives `context` to the model. It is empty if `context` is."""
        name = event_name(payload) or ("UserPromptSubmit" if "prompt" in payload else "PostToolUse")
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

    def read_log(
        self, lines_from: LinesFrom, start: int, known: dict[str, Any]
    ) -> Iterator[Event | Checkpoint]:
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
