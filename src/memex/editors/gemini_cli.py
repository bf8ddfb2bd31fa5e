"""Gemini CLI: its settings, hook payloads and log, in which later lines replace or undo earlier ones."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from memex.domain import categories
from memex.domain.hooks import HookEvent
from memex.domain.untrusted import Object, object_in, objects_in, text_in
from memex.editors import base
from memex.editors.base import COMMON_EVENTS, Editor, LinesFrom, count_unknown, find_records
from memex.editors.events import (
    ASSISTANT,
    SUBAGENT,
    USER,
    Action,
    Checkpoint,
    Event,
    Piece,
    Turn,
    commit_in,
    parse_timestamp,
    parse_todos,
    pieces_of,
    texts_in,
    todos_of,
    turns_of,
)
from memex.editors.prompts import question_and_reply, split_prompt
from memex.editors.settings_files import (
    COMMENTS,
    TIMEOUT_SECONDS,
    Hooks,
    Machine,
    Servers,
    SettingsFile,
    Setup,
    hook_events,
)

_RECORD_TYPES = ("", "user", "gemini", "info", "error", "warning", "$set", "$patch", "$rewindTo")
_SUMMARY_PREFIXES = ("<state_snapshot>", "<scratchpad>")
# What the model is made to answer to a compaction's summary.
_ACKNOWLEDGEMENT = "Got it. Thanks for the additional context!"
# How the messages begin that Gemini CLI itself sends in the user's role.
_INJECTED_PREFIXES = (
    "Here is the user's editor context",
    "Here is a summary of changes in the user's editor context",
    "I ran the following shell command",
    "System: Potential loop detected",
    "System: Please continue",
    "[System: ",
)
_PLAN_REJECTED = "Plan rejected. User feedback: "


class GeminiCli(Editor):
    name = "gemini-cli"
    title = "Gemini CLI"
    mcp_names = ("gemini-cli",)
    rule_files = ("GEMINI.md",)
    follows_rule_imports = True
    events = COMMON_EVENTS | {
        "beforeagent": "prompt",
        "aftertool": "post",
        "precompress": "compact",
        "afteragent": "stop",
    }
    has_transcripts = True

    def setup(self, machine: Machine, project: Path) -> Setup:
        events = hook_events(
            "SessionStart BeforeAgent AfterAgent SessionEnd",
            PreCompress="manual",
            AfterTool="run_shell_command|write_file|replace",
        )

        def files(folder: Path) -> list[SettingsFile]:
            path, handler = folder / "settings.json", {"type": "command", "timeout": TIMEOUT_SECONDS * 1000}
            return [
                Servers(path, syntax=COMMENTS),
                Hooks(path, events, handler, nested=True, syntax=COMMENTS),
            ]

        home = _home(machine)
        user, local = files(home), files(project / ".gemini")
        next_step = "start a new session in a folder that it trusts; in any other it starts no MCP server"
        return Setup(self.name, self.title, [home], "gemini", user, local, next_step, powershell=True)

    def sent_payload(self, payload: Object) -> bool:
        name = base.event_name(payload)
        starts_or_ends = name == "SessionEnd" or (name == "SessionStart" and payload.get("source") != "new")
        return name.startswith(("Before", "After", "PreCompress")) or (
            starts_or_ends and "timestamp" in payload
        )

    def hook_event(self, kind: str, payload: Object) -> HookEvent | None:
        if kind == "compact" and payload.get("trigger") == "auto":
            return None
        transcript = text_in(payload, "transcript_path")
        if kind == "post":
            payload = payload | {"tool_response": _unwrap_response(object_in(payload.get("tool_response")))}
        elif kind == "stop" and os.path.isfile(transcript):  # noqa: PTH113 (Path may raise)
            # The payload joins all of the turn's messages, so take them one by one from the transcript.
            payload = payload | {"prompt": "", "prompt_response": ""}
        event = super().hook_event(kind, payload | {"last_assistant_message": payload.get("prompt_response")})
        # The brief goes with a prompt: context from the start hook makes a resumed chat drop its prompt.
        return event and event._replace(
            briefs_on_prompt=True,
            compacted_at=_compacted_at(transcript) if kind == "prompt" else 0,
        )

    def user_rule_files(self, machine: Machine) -> Iterable[Path]:
        return [_home(machine) / "GEMINI.md"]

    def history_folders(self, machine: Machine) -> Iterable[tuple[Path, tuple[str, ...]]]:
        return [(chats, (".jsonl", ".json")) for chats in sorted(_home(machine).glob("tmp/*/chats"))]

    def wrote_record(self, record: Object) -> bool:
        return "projectHash" in record or "$set" in record or ("sessionId" in record and "type" not in record)

    def read_log(
        self, lines_from: LinesFrom, start: int, known: dict[str, Any]
    ) -> Iterator[Event | Checkpoint]:
        return _read(lines_from, start, known)


EDITOR = GeminiCli()


def _home(machine: Machine) -> Path:
    return machine.folder("GEMINI_CLI_HOME", "") / ".gemini"


def _unwrap_response(response: Object) -> Object:
    """Return a tool's response with its output out of the wrapper that marks it as untrusted."""
    output = text_in(response, "llmContent").strip()
    inner = output.removeprefix("<untrusted_context>").removesuffix("</untrusted_context>").strip()
    # The exit code is left out when it is 0. A cancelled or background command has no "Output:" first.
    succeeded = inner.startswith("Output: ") and "\nExit Code: " not in inner and "\nSignal: " not in inner
    unwrapped = response | {"llmContent": inner}
    if succeeded and "error" not in response:
        unwrapped["exit_code"] = 0
    return unwrapped


def _compacted_at(transcript: str) -> int:
    """Return the time of the last compaction, or 0.

    It is read from the log, since the PreCompress event fires before every request, compacting or not.
    """
    times = (
        parse_timestamp(record.get("timestamp"))
        for record in find_records(transcript, _ACKNOWLEDGEMENT)
        if _is_acknowledgement(record)
    )
    return next(times, None) or 0


class _Replay:
    """Replays a log's message ids, to find the final version of each message and whether it was undone."""

    def __init__(self) -> None:
        self.current: dict[str, int] = {}  # Messages in order, each with its last version's offset.
        self.abandoned: dict[str, int] = {}
        self.summaries: set[str] = set()
        # A compaction logs the messages that it keeps again, under new ids. Each has its original, if known.
        self.copies: dict[str, str] = {}
        self.compacting_lines: set[int] = set()
        self._last_with_text: dict[int, str] = {}
        self._is_compacting = False

    def apply(self, line: Object, offset: int) -> bool:
        """Apply one record. Return False if it undoes a message from before the replay began."""
        if "$rewindTo" in line:
            return self._rewind(text_in(line, "$rewindTo"))
        messages = _messages(line)
        if "messages" in object_in(line.get("$set")) and not any(map(_is_acknowledgement, messages)):
            self.current.clear()
        for message in messages:
            self._add(message, offset)
        removed = texts_in(object_in(line.get("$patch")).get("removeIds"))
        was_compacting = self._is_compacting
        if "$patch" in line or "$set" in line:
            self._is_compacting = False
        if self._is_compacting or self.summaries.intersection(text_in(message, "id") for message in messages):
            self.compacting_lines.add(offset)
        # Removing the last messages is a rewind. Removing others only shortens the model's context.
        if not removed or was_compacting:
            return True
        if list(self.current)[-len(removed) :] == removed:
            return self._rewind(removed[0])
        return removed[0] in self.current

    def _add(self, message: Object, offset: int) -> None:
        """Record a version of a message, and whether it is a summary or a compaction's copy."""
        message_id = text_in(message, "id")
        text_hash = hash((_speaker(message), *_pieces(message.get("content"), _speaker(message))))
        if _is_acknowledgement(message):
            self._is_compacting = True
            self.summaries.update(list(self.current)[-1:])
        elif _speaker(message) == USER and "".join(texts_in(message.get("content"))).startswith(
            _SUMMARY_PREFIXES
        ):
            self.summaries.add(message_id)
        if self._is_compacting and message_id in self.current:
            return
        if self._is_compacting and "displayContent" not in message:
            self.copies[message_id] = self._last_with_text.get(text_hash, "")
        else:
            self._is_compacting = False
            self._last_with_text[text_hash] = message_id
        self.current[message_id] = offset

    def _rewind(self, target: str) -> bool:
        """Abandon the messages from `target` on. Return False if `target` is from before the replay began."""
        knows_target = target in self.current and self.copies.get(target) != ""
        self._is_compacting = False
        while self.current:
            message_id, self.abandoned[message_id] = self.current.popitem()
            if (original := self.copies.get(message_id, "")) in self.current:
                self.abandoned[original] = self.current.pop(original)
            if message_id == target:
                break
        return knows_target


def _read(lines_from: LinesFrom, start: int, known: dict[str, Any]) -> Iterator[Event | Checkpoint]:
    """Yield a log's events in two passes, ids and then text, so that only one line's text is in memory.

    If a line undoes something before `start`, the log is read again from its beginning.
    """
    replay, end, first = _Replay(), start, known.get("skip", start)
    for end, line in lines_from(start):
        if not replay.apply(line, end) and start > first:
            yield from _read(lines_from, first, known | {"unknown": {}})
            return
    for offset, line in lines_from(start):
        if offset > end:
            break
        known["thread"] = text_in(line, "sessionId") or known.get("thread", "")
        known["subagent"] = known.get("subagent") or line.get("kind") == "subagent"
        if (kind := _record_type(line)) not in _RECORD_TYPES:
            count_unknown(known, kind)
        for message in _messages(line):
            message_id = text_in(message, "id")
            if (
                replay.current.get(message_id, replay.abandoned.get(message_id)) == offset
                and message_id not in replay.copies
            ):
                yield from events_of(
                    message, known, message_id not in replay.current, message_id in replay.summaries
                )
        if offset not in replay.compacting_lines:  # Resuming there would treat the copies as new.
            yield Checkpoint(offset, known)


def events_of(
    message: Object, known: dict[str, Any], abandoned: bool = False, is_summary: bool = False
) -> Iterator[Event]:
    """Yield the turns and tool calls of one message."""
    at, speaker = parse_timestamp(message.get("timestamp")), _speaker(message)
    template = Turn(
        known.get("thread", ""), "", "", text_in(message, "id"), at, known.get("directory", ""), abandoned
    )
    if known.get("subagent"):  # Its "user" is the parent agent.
        yield from turns_of(
            template, pieces_of(SUBAGENT, message.get("content")) if speaker == ASSISTANT else []
        )
    elif is_summary:
        yield from turns_of(template, pieces_of(ASSISTANT, _summary(message), categories.SUMMARY))
    else:
        sent = _pieces(message.get("content"), speaker)
        shown = _pieces(message.get("displayContent"), speaker) if message.get("displayContent") else sent
        if shown != sent:  # Undo a custom command's expansion, which the prompt hook stored as typed.
            yield from turns_of(template._replace(id=f"{template.id}-sent", abandoned=True), sent)
        yield from turns_of(template, shown)
    for call in objects_in(message.get("toolCalls")):
        yield from _call_events(call, template._replace(id=text_in(call, "id")), bool(known.get("subagent")))


def _call_events(call: Object, template: Turn, in_subagent: bool) -> Iterator[Event]:
    """Yield a tool call's action, to-do list, and any answer or feedback from the user."""
    name, arguments = text_in(call, "name"), object_in(call.get("args"))
    responses = (
        object_in(part.get("functionResponse")).get("response") for part in objects_in(call.get("result"))
    )
    output = "\n".join(text_in(object_in(response), "output") for response in responses)
    if not template.abandoned:
        has_edited = name in ("write_file", "replace") and call.get("status") == "success"
        files = tuple(texts_in(arguments.get("file_path"))) if has_edited else ()
        yield Action(template.thread, files, commit_in(output.replace("Output: ", "", 1)))
        if name == "write_todos" and not in_subagent:
            yield todos_of(template, parse_todos(arguments.get("todos"), "description"))
    if name == "ask_user":
        answers = object_in(object_in(output).get("answers"))
        questions = enumerate(objects_in(arguments.get("questions")))
        pairs = (
            question_and_reply(text_in(asked, "question"), answers.get(str(index)))
            for index, asked in questions
        )
        yield from turns_of(template, [piece for pair in pairs for piece in pair])
    elif name == "exit_plan_mode" and output.startswith(_PLAN_REJECTED):
        feedback = output.removeprefix(_PLAN_REJECTED).partition("\n\nThe plan is stored at: ")[0]
        yield from turns_of(template, split_prompt(feedback))


def _speaker(message: Object) -> str:
    return {"user": USER, "gemini": ASSISTANT}.get(text_in(message, "type"), "")


def _pieces(content: Any, speaker: str) -> list[Piece]:
    if speaker != USER:
        return pieces_of(speaker, content) if speaker else []
    text = "".join(texts_in(content))  # A prompt is cut into parts at each file that it names.
    return [] if text.startswith(_INJECTED_PREFIXES) or text == "Please continue." else split_prompt(text)


def _summary(message: Object) -> str:
    """Return a compaction's summary, without the model's scratch work before it."""
    text = "".join(texts_in(message.get("content")))
    return text.rpartition("<state_snapshot>")[2].partition("</state_snapshot>")[0]


def _is_acknowledgement(message: Object) -> bool:
    """True for the fixed reply that follows a compaction's summary."""
    return _speaker(message) == ASSISTANT and texts_in(message.get("content")) == [_ACKNOWLEDGEMENT]


def _record_type(line: Object) -> str:
    return text_in(line, "type") or next((name for name in line if name.startswith("$")), "")


def _messages(line: Object) -> list[Object]:
    """Return the messages in a record, which is one message or a list of them."""
    listed = objects_in(object_in(line.get("$set")).get("messages") or line.get("messages"))
    return [message for message in (*listed, line) if text_in(message, "id")]
