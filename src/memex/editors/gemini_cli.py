"""Gemini CLI. Its chats are logs in which later lines replace or take back earlier ones."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from memex.domain.hooks import HookEvent
from memex.domain.loose_json import Object, object_in, objects_in, text_in
from memex.editors import payloads
from memex.editors.editor import COMMON_EVENTS, Editor, LinesFrom
from memex.editors.events import ASSISTANT, USER, Event, Place, Turn, moment, prose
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

_SPEAKERS = {"user": USER, "gemini": ASSISTANT}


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
            "SessionStart BeforeAgent AfterAgent PreCompress SessionEnd",
            AfterTool="run_shell_command|write_file|replace",
        )

        def files(folder: Path) -> list[SettingsFile]:
            path, handler = folder / "settings.json", {"type": "command", "timeout": TIMEOUT_SECONDS * 1000}
            return [
                Servers(path, syntax=COMMENTS),
                Hooks(path, events, handler, nested=True, syntax=COMMENTS),
            ]

        home = machine.home / ".gemini"
        user, local = files(home), files(project / ".gemini")
        then = "start a new session"
        return Setup(self.name, "Gemini CLI", [home], "gemini", user, local, then, powershell=True)

    def sent(self, payload: Object) -> bool:
        name = payloads.event_name(payload)
        starts_or_ends = name == "SessionEnd" or (name == "SessionStart" and payload.get("source") != "new")
        return name.startswith(("Before", "After", "PreCompress")) or (
            starts_or_ends and "timestamp" in payload
        )

    def hook_event(self, kind: str, payload: Object) -> HookEvent | None:
        return super().hook_event(kind, payload | {"last_assistant_message": payload.get("prompt_response")})

    def histories(self, machine: Machine) -> Iterable[tuple[Path, tuple[str, ...]]]:
        return [(chats, (".jsonl", ".json")) for chats in sorted(machine.home.glob(".gemini/tmp/*/chats"))]

    def wrote(self, record: Object) -> bool:
        return "projectHash" in record or "$set" in record or ("sessionId" in record and "type" not in record)

    def read_log(self, lines_from: LinesFrom, start: int, known: dict[str, Any]) -> Iterator[Event | Place]:
        return _read(lines_from, start, known)


EDITOR = GeminiCli()


def _read(lines_from: LinesFrom, start: int, known: dict[str, Any]) -> Iterator[Turn | Place]:
    """One pass replays ids alone, and a second yields the text, so that memory holds no more than a line."""
    standing: dict[str, int] = {}  # Each message in order, with the line of its last version.
    abandoned: dict[str, int] = {}
    end = start
    for end, line in lines_from(start):
        if "$rewindTo" in line:
            target = text_in(line, "$rewindTo")
            if (
                start > known.get("skip", start) and target not in standing
            ):  # It takes back what an earlier run read.
                yield from _read(lines_from, known["skip"], known)
                return
            while standing:
                taken_back, abandoned[taken_back] = standing.popitem()
                if taken_back == target:
                    break
        elif "messages" in object_in(line.get("$set")):
            standing.clear()
        standing |= {text_in(message, "id"): end for message in _messages(line)}
    for offset, line in lines_from(start):
        if offset > end:
            break
        known["thread"] = text_in(line, "sessionId") or known.get("thread", "")
        known["subagent"] = known.get("subagent") or line.get("kind") == "subagent"
        for message in _messages(line):
            name = text_in(message, "id")
            if standing.get(name, abandoned.get(name)) == offset:
                yield from turns_of(message, known, abandoned=name not in standing)
        yield Place(offset, known)


def turns_of(message: Object, known: dict[str, Any], abandoned: bool = False) -> Iterator[Turn]:
    speaker = _SPEAKERS.get(text_in(message, "type"))
    # Where a prompt names files, its content holds them whole, and what was typed is kept beside it.
    text = prose(message.get("displayContent")) or prose(message.get("content"))
    if speaker and text and not (known.get("subagent") and speaker == USER):
        at, directory = moment(message.get("timestamp")), known.get("directory", "")
        yield Turn(known.get("thread", ""), speaker, text, text_in(message, "id"), at, directory, abandoned)


def _messages(line: Object) -> list[Object]:
    listed = objects_in(object_in(line.get("$set")).get("messages") or line.get("messages"))
    return [message for message in (*listed, line) if text_in(message, "id")]
