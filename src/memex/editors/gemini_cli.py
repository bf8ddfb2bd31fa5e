"""Gemini CLI. Its chats are logs in which later lines replace or take back earlier ones."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from memex.domain import categories
from memex.domain.hooks import HookEvent
from memex.domain.loose_json import Object, object_in, objects_in, text_in
from memex.editors import payloads
from memex.editors.editor import COMMON_EVENTS, Editor, LinesFrom, count_unknown
from memex.editors.events import (
    ASSISTANT,
    SUBAGENT,
    USER,
    Action,
    Event,
    Piece,
    Place,
    Turn,
    commit_in,
    listed_todos,
    moment,
    spoken,
    texts_in,
    todos_of,
    turns_of,
)
from memex.editors.payloads import records_with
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
_SUMMARY_LEADS = ("<state_snapshot>", "<scratchpad>")
# What the model is made to answer to a compaction's summary.
_ACKNOWLEDGEMENT = "Got it. Thanks for the additional context!"
# How the messages begin that Gemini CLI itself sends in the user's role.
_EDITORS_OWN = (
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
        then = "start a new session in a folder that it trusts; in any other it starts no MCP server"
        return Setup(self.name, "Gemini CLI", [home], "gemini", user, local, then, powershell=True)

    def sent(self, payload: Object) -> bool:
        name = payloads.event_name(payload)
        starts_or_ends = name == "SessionEnd" or (name == "SessionStart" and payload.get("source") != "new")
        return name.startswith(("Before", "After", "PreCompress")) or (
            starts_or_ends and "timestamp" in payload
        )

    def hook_event(self, kind: str, payload: Object) -> HookEvent | None:
        if kind == "compact" and payload.get("trigger") == "auto":
            return None
        transcript = text_in(payload, "transcript_path")
        if kind == "post":
            payload = payload | {"tool_response": _without_frame(object_in(payload.get("tool_response")))}
        elif kind == "stop" and Path(transcript).is_file():
            # The response here joins all the turn's messages, which the transcript has singly.
            payload = payload | {"prompt": "", "prompt_response": ""}
        event = super().hook_event(kind, payload | {"last_assistant_message": payload.get("prompt_response")})
        # Context from the start is put before the prompt, and a resumed conversation then drops that prompt.
        return event and event._replace(
            briefs_on_prompt=True,
            compacted_at=_compacted_at(transcript) if kind == "prompt" else 0,
        )

    def histories(self, machine: Machine) -> Iterable[tuple[Path, tuple[str, ...]]]:
        return [(chats, (".jsonl", ".json")) for chats in sorted(_home(machine).glob("tmp/*/chats"))]

    def wrote(self, record: Object) -> bool:
        return "projectHash" in record or "$set" in record or ("sessionId" in record and "type" not in record)

    def read_log(self, lines_from: LinesFrom, start: int, known: dict[str, Any]) -> Iterator[Event | Place]:
        return _read(lines_from, start, known)


EDITOR = GeminiCli()


def _home(machine: Machine) -> Path:
    return machine.folder("GEMINI_CLI_HOME", "") / ".gemini"


def _without_frame(response: Object) -> Object:
    """Return a tool's response with its output out of the wrapper that marks it as untrusted."""
    output = text_in(response, "llmContent").strip()
    inner = output.removeprefix("<untrusted_context>").removesuffix("</untrusted_context>").strip()
    # The exit code is left out when it is 0. A cancelled or background command has no "Output:" first.
    ended_well = inner.startswith("Output: ") and "\nExit Code: " not in inner and "\nSignal: " not in inner
    return (
        response
        | {"llmContent": inner}
        | ({"exit_code": 0} if ended_well and "error" not in response else {})
    )


def _compacted_at(transcript: str) -> int:
    """Return the time of the last compaction. PreCompress is no sign of one: it precedes every request."""
    times = (
        moment(record.get("timestamp"))
        for record in records_with(transcript, _ACKNOWLEDGEMENT)
        if _acknowledges(record)
    )
    return next(times, None) or 0


class _Replay:
    """Follows a log's ids alone, to learn which version of each message counts, and as what."""

    def __init__(self) -> None:
        self.standing: dict[str, int] = {}  # Each message in order, with the line of its last version.
        self.abandoned: dict[str, int] = {}
        self.summaries: set[str] = set()
        # A compaction logs the messages that it keeps again, under new ids. Each has its original, if known.
        self.copies: dict[str, str] = {}
        self.compacting_lines: set[int] = set()
        self._last_with_text: dict[int, str] = {}
        self._is_compacting = False

    def follow(self, line: Object, offset: int) -> bool:
        """Return False if the line takes back something that came before the replay began."""
        if "$rewindTo" in line:
            return self._rewind(text_in(line, "$rewindTo"))
        messages = _messages(line)
        if "messages" in object_in(line.get("$set")) and not any(map(_acknowledges, messages)):
            self.standing.clear()
        for message in messages:
            self._add(message, offset)
        removed = texts_in(object_in(line.get("$patch")).get("removeIds"))
        was_compacting = self._is_compacting
        if "$patch" in line or "$set" in line:
            self._is_compacting = False
        if self._is_compacting or self.summaries.intersection(text_in(message, "id") for message in messages):
            self.compacting_lines.add(offset)
        # Removing the last messages takes them back. Removing others only shortens the model's context.
        if not removed or was_compacting:
            return True
        if list(self.standing)[-len(removed) :] == removed:
            return self._rewind(removed[0])
        return removed[0] in self.standing

    def _add(self, message: Object, offset: int) -> None:
        name = text_in(message, "id")
        words = hash((_speaker(message), *_pieces(message.get("content"), _speaker(message))))
        if _acknowledges(message):
            self._is_compacting = True
            self.summaries.update(list(self.standing)[-1:])
        elif _speaker(message) == USER and "".join(texts_in(message.get("content"))).startswith(
            _SUMMARY_LEADS
        ):
            self.summaries.add(name)
        if self._is_compacting and name in self.standing:
            return
        if self._is_compacting and "displayContent" not in message:
            self.copies[name] = self._last_with_text.get(words, "")
        else:
            self._is_compacting = False
            self._last_with_text[words] = name
        self.standing[name] = offset

    def _rewind(self, target: str) -> bool:
        knows_target = target in self.standing and self.copies.get(target) != ""
        self._is_compacting = False
        while self.standing:
            name, self.abandoned[name] = self.standing.popitem()
            if (original := self.copies.get(name, "")) in self.standing:
                self.abandoned[original] = self.standing.pop(original)
            if name == target:
                break
        return knows_target


def _read(lines_from: LinesFrom, start: int, known: dict[str, Any]) -> Iterator[Event | Place]:
    """Replay the ids in one pass and yield the text in a second, so that memory holds no more than a line."""
    replay, end, first = _Replay(), start, known.get("skip", start)
    for end, line in lines_from(start):
        if not replay.follow(line, end) and start > first:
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
            name = text_in(message, "id")
            if replay.standing.get(name, replay.abandoned.get(name)) == offset and name not in replay.copies:
                yield from events_of(message, known, name not in replay.standing, name in replay.summaries)
        if offset not in replay.compacting_lines:  # Reading on from there would take the copies for new.
            yield Place(offset, known)


def events_of(
    message: Object, known: dict[str, Any], abandoned: bool = False, is_summary: bool = False
) -> Iterator[Event]:
    at, speaker = moment(message.get("timestamp")), _speaker(message)
    blank = Turn(
        known.get("thread", ""), "", "", text_in(message, "id"), at, known.get("directory", ""), abandoned
    )
    if known.get("subagent"):  # Its "user" is the parent agent.
        yield from turns_of(blank, spoken(SUBAGENT, message.get("content")) if speaker == ASSISTANT else [])
    elif is_summary:
        yield from turns_of(blank, spoken(ASSISTANT, _summary(message), categories.SUMMARY))
    else:
        sent = _pieces(message.get("content"), speaker)
        shown = _pieces(message.get("displayContent"), speaker) if message.get("displayContent") else sent
        if shown != sent:  # A custom command's template, which the prompt hook was told as if it were typed.
            yield from turns_of(blank._replace(id=f"{blank.id}-sent", abandoned=True), sent)
        yield from turns_of(blank, shown)
    for call in objects_in(message.get("toolCalls")):
        yield from _call_events(call, blank._replace(id=text_in(call, "id")), bool(known.get("subagent")))


def _call_events(call: Object, blank: Turn, in_subagent: bool) -> Iterator[Event]:
    name, given = text_in(call, "name"), object_in(call.get("args"))
    responses = (
        object_in(part.get("functionResponse")).get("response") for part in objects_in(call.get("result"))
    )
    output = "\n".join(text_in(object_in(response), "output") for response in responses)
    if not blank.abandoned:
        has_edited = name in ("write_file", "replace") and call.get("status") == "success"
        files = tuple(texts_in(given.get("file_path"))) if has_edited else ()
        yield Action(blank.thread, files, commit_in(output.replace("Output: ", "", 1)))
        if name == "write_todos" and not in_subagent:
            yield todos_of(blank, listed_todos(given.get("todos"), "description"))
    if name == "ask_user":
        answers = object_in(object_in(output).get("answers"))
        questions = enumerate(objects_in(given.get("questions")))
        pairs = (
            question_and_reply(text_in(asked, "question"), answers.get(str(place)))
            for place, asked in questions
        )
        yield from turns_of(blank, [piece for pair in pairs for piece in pair])
    elif name == "exit_plan_mode" and output.startswith(_PLAN_REJECTED):
        feedback = output.removeprefix(_PLAN_REJECTED).partition("\n\nThe plan is stored at: ")[0]
        yield from turns_of(blank, split_prompt(feedback))


def _speaker(message: Object) -> str:
    return {"user": USER, "gemini": ASSISTANT}.get(text_in(message, "type"), "")


def _pieces(content: Any, speaker: str) -> list[Piece]:
    if speaker != USER:
        return spoken(speaker, content) if speaker else []
    text = "".join(texts_in(content))  # A prompt is cut into parts at each file that it names.
    return [] if text.startswith(_EDITORS_OWN) or text == "Please continue." else split_prompt(text)


def _summary(message: Object) -> str:
    """Return the snapshot, without the scratch work before it."""
    text = "".join(texts_in(message.get("content")))
    return text.rpartition("<state_snapshot>")[2].partition("</state_snapshot>")[0]


def _acknowledges(message: Object) -> bool:
    return _speaker(message) == ASSISTANT and texts_in(message.get("content")) == [_ACKNOWLEDGEMENT]


def _record_type(line: Object) -> str:
    return text_in(line, "type") or next((name for name in line if name.startswith("$")), "")


def _messages(line: Object) -> list[Object]:
    listed = objects_in(object_in(line.get("$set")).get("messages") or line.get("messages"))
    return [message for message in (*listed, line) if text_in(message, "id")]
