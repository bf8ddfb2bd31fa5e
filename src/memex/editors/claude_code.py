"""Claude Code. Its log only ever grows."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from memex.domain import categories
from memex.domain.loose_json import Object, object_in, objects_in, text_in
from memex.editors.editor import Editor, Lines, LinesFrom
from memex.editors.events import (
    ASSISTANT,
    PENDING,
    SUBAGENT,
    USER,
    Action,
    Event,
    Place,
    Todo,
    Todos,
    Turn,
    commit_in,
    moment,
    prose,
)
from memex.editors.settings_files import (
    TIMEOUT_SECONDS,
    Hooks,
    Machine,
    Servers,
    Setup,
    hook_events,
)

_NOT_A_TURN = ("isMeta", "isApiErrorMessage")


class ClaudeCode(Editor):
    name = "claude-code"
    guests = ("cursor", "vscode")
    has_transcripts = True

    def setup(self, machine: Machine, project: Path) -> Setup:
        home = machine.folder("CLAUDE_CONFIG_DIR", ".claude")
        state = machine.folder("CLAUDE_CONFIG_DIR", "") / ".claude.json"
        tools = "Bash|PowerShell|Edit|MultiEdit|Write"
        events = hook_events(
            "SessionStart UserPromptSubmit PreCompact Stop SubagentStop SessionEnd",
            PostToolUse=tools,
            PostToolUseFailure=tools,
        )
        # A command names a path on this machine, so a project gets it in the file that is not committed.
        user, local = (
            Hooks(path, events, {"type": "command", "timeout": TIMEOUT_SECONDS}, nested=True)
            for path in (home / "settings.json", project / ".claude/settings.local.json")
        )
        return Setup(
            self.name,
            "Claude Code",
            [home, state],
            "claude",
            [Servers(state, typed=True), user],
            [Servers(project / ".mcp.json", typed=True), local],
            "start a new session",
        )

    def histories(self, machine: Machine) -> Iterable[tuple[Path, tuple[str, ...]]]:
        return [(machine.folder("CLAUDE_CONFIG_DIR", ".claude") / "projects", (".jsonl", ".zst"))]

    def wrote(self, record: Object) -> bool:
        return "message" in record and "payload" not in record

    def read_log(self, lines_from: LinesFrom, start: int, known: dict[str, Any]) -> Iterator[Event | Place]:
        return _read(lines_from(start), known)


EDITOR = ClaudeCode()


def _read(lines: Lines, known: dict[str, Any]) -> Iterator[Event | Place]:
    for offset, line in lines:
        # The first directory names the project, wherever the agent wanders later.
        known["directory"] = known.get("directory") or text_in(line, "cwd")
        known["thread"] = text_in(line, "sessionId") or known.get("thread", "")
        speaker, content, category = _record(line) or (*_words(line), "")
        text, todos = prose(content) if speaker else "", _todos(line)
        if text or todos:
            thread, directory, branch = known["thread"], known["directory"], text_in(line, "gitBranch")
            at = moment(line.get("timestamp"))
            if speaker and text:
                yield Turn(
                    thread, speaker, text, text_in(line, "uuid"), at, directory, False, branch, category
                )
            if todos:
                yield Todos(thread, todos, at, directory, branch)
        if action := _action(line, known["thread"]):
            yield action
        yield Place(offset, known)


def _record(line: Object) -> tuple[str, Any, str] | None:
    """Return the speaker, content and category of a summary or an approved plan, which the agent wrote."""
    if line.get("isSidechain"):
        return None
    if line.get("isCompactSummary"):
        return ASSISTANT, object_in(line.get("message")).get("content"), categories.SUMMARY
    plan = text_in(line, "planContent") or text_in(object_in(line.get("toolUseResult")), "plan")
    return (ASSISTANT, plan, categories.PLAN) if plan else None


def _action(line: Object, thread: str) -> Action | None:
    """Return a call as it is made, and again with its effect once it has succeeded."""
    result = object_in(line.get("toolUseResult"))
    if (path := text_in(result, "filePath", "notebook_path")) and "plan" not in result:
        return Action(thread, files=(path,))
    if commit := commit_in(text_in(result, "stdout")):
        return Action(thread, commit=commit)
    return Action(thread) if _tool_uses(line) and not line.get("isSidechain") else None


def _todos(line: Object) -> tuple[Todo, ...]:
    if line.get("isSidechain"):
        return ()
    if task := object_in(object_in(line.get("toolUseResult")).get("task")):
        subject = text_in(task, "subject")
        return (Todo(subject, text_in(task, "status") or PENDING, text_in(task, "id")),) if subject else ()
    for call in _tool_uses(line):
        given = object_in(call.get("input"))
        if call.get("name") == "TodoWrite":
            listed = objects_in(given.get("todos"))
            return tuple(Todo(text_in(item, "content"), text_in(item, "status")) for item in listed)
        if call.get("name") == "TaskUpdate" and (key := text_in(given, "taskId")):
            return (Todo(text_in(given, "subject"), text_in(given, "status"), key),)
    return ()


def _tool_uses(line: Object) -> list[Object]:
    parts = objects_in(object_in(line.get("message")).get("content"))
    return [part for part in parts if part.get("type") == "tool_use"]


def _words(line: Object) -> tuple[str | None, Any]:
    kind, message = line.get("type"), object_in(line.get("message"))
    if any(line.get(flag) for flag in _NOT_A_TURN) or message.get("model") == "<synthetic>":
        return None, None
    if kind == "assistant":
        return SUBAGENT if line.get("isSidechain") else ASSISTANT, message.get("content")
    if line.get("isSidechain"):  # Its "user" is the parent agent.
        return None, None
    attached = object_in(line.get("attachment"))
    if attached.get("type") == "queued_command" and attached.get("commandMode", "prompt") == "prompt":
        return USER, attached.get("prompt")
    return USER if kind == "user" else None, message.get("content")
