"""GitHub Copilot CLI: its settings, hook payloads and log. VS Code's agent writes the same kind of log."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from memex.domain import categories
from memex.domain.hooks import HookEvent
from memex.domain.untrusted import Object, object_in, objects_in, text_in
from memex.editors.base import (
    COMMON_EVENTS,
    Editor,
    LinesFrom,
    count_unknown,
    deleted_turns,
    event_name,
    line_at,
    record_turn_count,
)
from memex.editors.events import (
    ASSISTANT,
    SUBAGENT,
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
    TIMEOUT_SECONDS,
    Hooks,
    Machine,
    Servers,
    SettingsFile,
    Setup,
    hook_events,
)
from memex.text.words import word_set

_LOG = "events.jsonl"
_MESSAGE_TYPES = ("user.message", "assistant.message")
# Known families of record types, by the name before the dot. No message is among them.
_IGNORED_FAMILIES = word_set(
    """
    abort assistant external_tool hook human_response mcp model permission session skill subagent system tool
    tool_search
    """
)
_EDITING_TOOLS = word_set("create edit create_file replace_string_in_file insert_edit_into_file")
_REPLY_PREFIXES = ("User selected: ", "User responded: ")
_MAX_OPEN_CALLS = 50
_MAX_LAG_SECONDS = 0.5


class CopilotCli(Editor):
    name = "copilot-cli"
    title = "Copilot CLI"
    mcp_names = ("github-copilot",)
    rule_files = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "GEMINI.md")
    follows_rule_imports = True
    also_run_by = (("vscode", "timestamp"),)
    has_transcripts = True

    def setup(self, machine: Machine, project: Path) -> Setup:
        events = hook_events(
            "SessionStart UserPromptSubmit PostToolUse PostToolUseFailure PreCompact Stop SessionEnd"
        )
        handler = {"type": "command", "timeout": TIMEOUT_SECONDS}

        def files(servers: Path) -> list[SettingsFile]:
            hooks = Hooks(servers.parent / "hooks/memex-cli.json", events, handler, required={"version": 1})
            return [Servers(servers, typed=True), hooks]

        home = _home(machine)
        user, local = files(home / "mcp-config.json"), files(project / ".github/mcp.json")
        install_markers = [home / "config.json", home / "session-state"]  # VS Code uses the folder too.
        return Setup(
            self.name,
            self.title,
            install_markers,
            "copilot",
            user,
            local,
            "start a new session",
            powershell=True,
        )

    def sent_payload(self, payload: Object) -> bool:
        is_its_log = Path(text_in(payload, "transcript_path") or _LOG).name == _LOG
        return "timestamp" in payload and is_its_log and event_name(payload).lower() in COMMON_EVENTS

    def hook_event(self, kind: str, payload: Object) -> HookEvent | None:
        if kind != "post" and payload.get("agent_id"):  # A sub-agent's turns are in its parent's log.
            return None
        log = _home(Machine.this()) / "session-state" / Path(text_in(payload, "session_id")).name / _LOG
        if kind == "stop":
            _wait_until_written(log, parse_timestamp(payload.get("timestamp")) or 0)
        output = text_in(object_in(payload.get("tool_result")), "text_result_for_llm")
        before, _, status = output.rstrip().rpartition("\n")
        if status.startswith("<") and " with exit code " in status:
            output = f"{before}\nExit code {status.rpartition(' ')[2].rstrip('>')}"
        event = super().hook_event(kind, {"transcript_path": str(log), "tool_response": output} | payload)
        # The brief goes with a prompt: the start hook races the prompt's, and none follows a compaction.
        return event and event._replace(briefs_on_prompt=True)

    def reply(self, payload: Object, context: str) -> Object:
        """Return the context in two forms, since the payload may be from Copilot CLI or from VS Code.

        Copilot CLI reads the top level, and VS Code the nested form.
        """
        return {"additionalContext": context, **super().reply(payload, context)} if context else {}

    def history_folders(self, machine: Machine) -> Iterable[tuple[Path, tuple[str, ...]]]:
        return [(_home(machine) / "session-state", (".jsonl",))]

    def wrote_record(self, record: Object) -> bool:
        return record.get("type") in ("session.start", *_MESSAGE_TYPES) and "data" in record

    def read_log(
        self, lines_from: LinesFrom, start: int, known: dict[str, Any]
    ) -> Iterator[Event | Checkpoint]:
        before = known.get("before", {})
        if counts := before.get("turn_counts"):  # A rewind truncates the log.
            present = {text_in(line, "id") for _, line in lines_from(0)}
            yield from deleted_turns(_template({}, before), counts, present)
        for end, line in lines_from(start):
            events = list(_events(line, known, start, lines_from))
            record_turn_count(known, text_in(line, "id"), sum(isinstance(event, Turn) for event in events))
            yield from events
            yield Checkpoint(end, known)
            start = end


EDITOR = CopilotCli()


def _home(machine: Machine) -> Path:
    return machine.folder("COPILOT_HOME", ".copilot")


def _wait_until_written(log: Path, event_at: int) -> None:
    """Wait briefly for the log to reach the time of an event.

    The log lags behind the hooks, and it is the only source of the agent's reply.
    """
    until = time.monotonic() + _MAX_LAG_SECONDS
    while event_at and time.monotonic() < until:
        if log.exists() and log.stat().st_mtime_ns // 1000 >= event_at:
            return
        time.sleep(0.02)


def _template(line: Object, known: dict[str, Any]) -> Turn:
    """Return a turn with this record's id, time and place, and no speaker or text yet."""
    thread, directory, branch = (known.get(name, "") for name in ("thread", "directory", "branch"))
    return Turn(
        thread, "", "", text_in(line, "id"), parse_timestamp(line.get("timestamp")), directory, branch=branch
    )


def _events(line: Object, known: dict[str, Any], offset: int, lines_from: LinesFrom) -> Iterator[Event]:
    """Yield the events in the record that starts at `offset`, and update `known`."""
    kind, data = text_in(line, "type"), object_in(line.get("data"))
    if line and kind not in _MESSAGE_TYPES and kind.partition(".")[0] not in _IGNORED_FAMILIES:
        count_unknown(known, kind)
    if kind in ("session.start", "session.resume", "session.context_changed"):
        context = object_in(data.get("context")) or data
        known["thread"] = text_in(data, "sessionId") or known.get("thread", "")
        known["directory"] = text_in(context, "cwd") or known.get("directory", "")
        known["branch"] = text_in(context, "branch")
    template, in_subagent = _template(line, known), bool(line.get("agentId") or data.get("parentToolCallId"))
    yield from turns_of(template, _pieces(kind, data, in_subagent))
    call, open_calls = text_in(data, "toolCallId"), known.get("calls", {})
    if kind == "assistant.message":
        yield from _tool_request_events(data, template, in_subagent)
    elif kind == "tool.execution_start":
        known["calls"] = dict([*open_calls.items(), (call, offset)][-_MAX_OPEN_CALLS:])
    elif kind == "tool.execution_complete" and call in open_calls:
        yield from _tool_result_events(
            object_in(line_at(lines_from, open_calls[call]).get("data")), data, template
        )
        known["calls"] = {name: started_at for name, started_at in open_calls.items() if name != call}


def _pieces(kind: str, data: Object, in_subagent: bool) -> list[Piece]:
    if kind == "assistant.message":
        return pieces_of(SUBAGENT if in_subagent else ASSISTANT, data.get("content"))
    if kind == "permission.completed":
        result = object_in(data.get("result"))
        return (
            split_prompt(result.get("feedback"))
            if result.get("kind") == "denied-interactively-by-user"
            else []
        )
    if in_subagent:
        return []
    if kind == "session.compaction_complete":
        return pieces_of(ASSISTANT, data.get("summaryContent"), categories.SUMMARY)
    # A skill, a schedule, autopilot and other agents also send messages in the user's role.
    is_typed = (data.get("source") or "user") == "user" and not data.get("isAutopilotContinuation")
    return split_prompt(data.get("content")) if kind == "user.message" and is_typed else []


def _tool_request_events(message: Object, template: Turn, in_subagent: bool) -> Iterator[Event]:
    for request in objects_in(message.get("toolRequests")):
        yield Action(template.thread)
        todos = objects_in(object_in(request.get("arguments")).get("todoList"))
        if request.get("name") == "manage_todo_list" and todos and not in_subagent:
            yield todos_of(template, parse_todos(todos, "title"))


def _tool_result_events(call: Object, outcome: Object, template: Turn) -> Iterator[Event]:
    """Yield what a successful tool call did: its files, its commit, or the user's answer."""
    if not outcome.get("success"):
        return
    tool, arguments = text_in(call, "toolName"), object_in(call.get("arguments"))
    output = text_in(object_in(outcome.get("result")), "content")
    files = [text_in(edit, "path") for edit in objects_in(outcome.get("fileEdits"))]
    if not files and tool in _EDITING_TOOLS:
        files = texts_in(arguments.get("path") or arguments.get("filePath"))
    commit = commit_in(output)
    if files or commit:
        yield Action(template.thread, tuple(filter(None, files)), commit)
    if tool == "ask_user" and output.startswith(_REPLY_PREFIXES):
        reply = output.partition(": ")[2].partition('\n\nTool "ask_user" succeeded.')[0]
        yield from turns_of(template, question_and_reply(text_in(arguments, "question", "message"), reply))
