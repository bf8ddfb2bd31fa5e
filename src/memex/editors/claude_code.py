"""Claude Code. Its log only ever grows."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memex.domain import categories
from memex.domain.hooks import HookEvent
from memex.domain.loose_json import Object, object_in, objects_in, text_in
from memex.editors.editor import MAX_PROMPTS_REWOUND, Editor, LinesFrom, count_unknown, line_at
from memex.editors.events import (
    ASSISTANT,
    PENDING,
    SUBAGENT,
    USER,
    Action,
    Event,
    Piece,
    Place,
    Todo,
    Turn,
    commit_in,
    listed_todos,
    moment,
    spoken,
    texts_in,
    title_of,
    todos_of,
    turns_of,
)
from memex.editors.prompts import question_and_reply, split_prompt
from memex.text.words import word_set

if TYPE_CHECKING:  # Hooks load this module, and set nothing up.
    from memex.editors.settings_files import Machine, Setup

_TITLE_FIELDS = {"summary": "summary", "ai-title": "aiTitle", "custom-title": "customTitle"}
_RECORD_TYPES = word_set(
    """
    user assistant attachment system progress queue-operation last-prompt tag file-history-snapshot
    attribution-snapshot content-replacement pr-link worktree-state agent-name agent-color agent-setting
    mode permission-mode summary ai-title custom-title
    """
)
# The ids of the sub-agents that compact a conversation, and that guess the next prompt.
_HOUSEKEEPERS = ("acompact", "aprompt_suggestion")
_REFUSED = ("The user doesn't want to ", "Permission for this tool use was denied")
_MAX_WAITING = 50


class ClaudeCode(Editor):
    name = "claude-code"
    guests = (("cursor", "cursor_version"), ("copilot-cli", "timestamp"), ("vscode", "timestamp"))
    has_transcripts = True

    def setup(self, machine: "Machine", project: Path) -> "Setup":
        from memex.editors.settings_files import TIMEOUT_SECONDS, Hooks, Servers, Setup, hook_events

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

    def hook_event(self, kind: str, payload: Object) -> HookEvent | None:
        event = super().hook_event(kind, payload)
        if event and event.call and event.call.failed is None:
            # A command that fails has an event of its own, but one in the background has yet to end.
            has_ended = not object_in(payload.get("tool_response")).get("backgroundTaskId")
            has_ended &= not object_in(payload.get("tool_input")).get("run_in_background")
            return event._replace(call=event.call._replace(exited_ok=has_ended))
        return event

    def histories(self, machine: "Machine") -> Iterable[tuple[Path, tuple[str, ...]]]:
        return [(machine.folder("CLAUDE_CONFIG_DIR", ".claude") / "projects", (".jsonl", ".zst"))]

    def wrote(self, record: Object) -> bool:
        return "message" in record and "payload" not in record and "role" not in record

    def read_log(self, lines_from: LinesFrom, start: int, known: dict[str, Any]) -> Iterator[Event | Place]:
        return _Reader(lines_from, known).read(start)


EDITOR = ClaudeCode()


class _Reader:
    """Reads a log on from `known`. That holds ids and offsets, and no text, since it is saved unredacted."""

    def __init__(self, lines_from: LinesFrom, known: dict[str, Any]) -> None:
        self._lines_from, self._known = lines_from, known
        self._seen: set[str] = set(known.get("last_ids", ()))

    def read(self, start: int) -> Iterator[Event | Place]:
        known = self._known
        for end, line in self._lines_from(start):
            known["directory"] = text_in(line, "cwd") or known.get("directory", "")
            known["thread"] = text_in(line, "sessionId") or known.get("thread", "")
            known["branch"] = text_in(line, "gitBranch") or known.get("branch", "")
            if line and text_in(line, "type") not in _RECORD_TYPES:
                count_unknown(known, line.get("type"))
            if _is_housekeeping(line):
                known["is_housekeeping"] = True
            turns = list(self._turns(line))
            if _is_typed_prompt(line, turns):
                yield from self._rewound_by(line, start)
            yield from self._queued(line, start)
            yield from turns
            yield from self._work(line)
            yield from self._titles(line, start)
            yield Place(end, known)
            start = end

    def _blank(self, line: Object) -> Turn:
        thread, directory = self._known["thread"], text_in(line, "cwd") or self._known["directory"]
        at, branch = moment(line.get("timestamp")), text_in(line, "gitBranch")
        return Turn(thread, "", "", text_in(line, "uuid"), at, directory, branch=branch)

    def _turns(self, line: Object) -> Iterable[Turn]:
        return turns_of(self._blank(line), pieces) if (pieces := _pieces(line)) else ()

    def _work(self, line: Object) -> Iterator[Event]:
        if todos := _todos(line):
            yield todos_of(self._blank(line), todos)
        if action := _action(line, self._known["thread"]):
            yield action

    def _rewound_by(self, prompt: Object, start: int) -> Iterator[Turn]:
        """Yield what a prompt takes back: an earlier prompt with the same parent, and all that followed it.

        Parallel tool calls fork the tree too, so only two prompts count.
        """
        parent, own_id = text_in(prompt, "parentUuid") or self._known["thread"], text_in(prompt, "uuid")
        prompts = self._known.get("prompts", [])
        place = next((place for place, earlier in enumerate(prompts) if earlier[0] == parent), None)
        if place is not None and prompts[place][1] != own_id:
            branch, turns = {prompts[place][1]}, list[Turn]()
            for end, line in self._lines_from(prompts[place][2]):
                if end > start:
                    break
                if branch & {text_in(line, "uuid"), text_in(line, "parentUuid", "logicalParentUuid")}:
                    branch.add(text_in(line, "uuid") or prompts[place][1])
                    turns += self._turns(line)
            # Two prompts without a parent are rivals only in a log that links its lines.
            if text_in(prompt, "parentUuid") or len(branch) > 1:
                yield from (turn._replace(abandoned=True) for turn in turns)
            prompts = prompts[:place]
        if own_id and (place is None or place == len(prompts)):
            self._known["prompts"] = [*prompts, [parent, own_id, start]][-MAX_PROMPTS_REWOUND:]

    def _queued(self, line: Object, start: int) -> Iterator[Turn]:
        """Yield a prompt that was typed while the agent worked, in versions that log it only as queued."""
        known, kind, operation = self._known, line.get("type"), line.get("operation")
        waiting, taken = known.get("queued", []), known.get("taken_from_queue", [])
        if kind == "attachment":
            known |= {"logs_attachments": True, "taken_from_queue": []}
        elif kind == "queue-operation" and not known.get("logs_attachments"):
            if operation == "enqueue":
                known["queued"] = [*waiting, start][-_MAX_WAITING:]
            else:  # A prompt that is dequeued gets a line of its own.
                known["queued"] = [] if operation == "popAll" else waiting[1:]
                known["taken_from_queue"] = taken + waiting[:1] if operation == "remove" else taken
        elif kind == "assistant" and taken:
            known["taken_from_queue"] = []
            for queued in (line_at(self._lines_from, offset) for offset in taken):
                blank = self._blank(line | queued)._replace(id="")
                yield from turns_of(blank, split_prompt(queued.get("content")))

    def _titles(self, line: Object, start: int) -> Iterator[Turn]:
        """Yield a title once the line that it names has been seen. Many name another conversation's."""
        known, own_id = self._known, text_in(line, "uuid")
        waiting = known.get("titles", {})
        if own_id:
            self._seen.add(own_id)
            known["last_ids"] = [*known.get("last_ids", ())[-4:], own_id]
            known["at"] = text_in(line, "timestamp")
        if text_in(line, "type") in _TITLE_FIELDS:
            if known.get("is_named") and line["type"] != "custom-title":
                return
            known["is_named"] = line["type"] == "custom-title"
            waiting = dict([*waiting.items(), (text_in(line, "leafUuid"), start)][-_MAX_WAITING:])
        due = [leaf for leaf in waiting if leaf in self._seen or (self._seen and not leaf)]
        known["titles"] = {leaf: offset for leaf, offset in waiting.items() if leaf not in due}
        for leaf in due:
            titled = line if waiting[leaf] == start else line_at(self._lines_from, waiting[leaf])
            blank = self._blank({"timestamp": known.get("at")})
            yield from title_of(blank, text_in(titled, *_TITLE_FIELDS.values()))


def _pieces(line: Object) -> list[Piece]:
    kind, message = line.get("type"), object_in(line.get("message"))
    if line.get("isMeta") or line.get("isApiErrorMessage") or message.get("model") == "<synthetic>":
        return []
    if line.get("isSidechain"):  # Its "user" is the parent agent, and a compactor's work is scratch.
        is_reply = kind == "assistant" and not _is_housekeeping(line)
        return spoken(SUBAGENT, message.get("content")) if is_reply else []
    if line.get("isCompactSummary"):
        return spoken(ASSISTANT, message.get("content"), categories.SUMMARY)
    if kind == "assistant":
        return spoken(ASSISTANT, message.get("content"))
    if plan := text_in(line, "planContent") or text_in(_result(line), "plan"):
        return spoken(ASSISTANT, plan, categories.PLAN)
    attached = object_in(line.get("attachment"))
    if object_in(line.get("origin") or attached.get("origin")).get("kind", "human") != "human":
        return []
    if attached.get("type") == "queued_command" and attached.get("commandMode", "prompt") == "prompt":
        return split_prompt(attached.get("prompt"))
    return [*_replies(line), *split_prompt(message.get("content"))] if kind == "user" else []


def _is_housekeeping(line: Object) -> bool:
    return text_in(line, "agentId").startswith(_HOUSEKEEPERS)


def _replies(line: Object) -> Iterator[Piece]:
    """Yield the user's words in a tool's result: answers to questions, or the reason for a refusal."""
    for question, answer in object_in(_result(line).get("answers")).items():
        yield from question_and_reply(question, answer)
    for part in _parts(line, "tool_result"):
        output = "\n".join(texts_in(part.get("content"))) if part.get("is_error") else ""
        if output.startswith(_REFUSED):
            reason = output.partition("the user said:\n")[2]
            yield from split_prompt(reason.partition("\n\nNote: The user's next message")[0])


def _is_typed_prompt(line: Object, turns: list[Turn]) -> bool:
    is_the_users = any(turn.speaker == USER or turn.category == categories.PLAN for turn in turns)
    return is_the_users and line.get("type") == "user" and not _parts(line, "tool_result")


def _action(line: Object, thread: str) -> Action | None:
    """Return a call as it is made, and again with its effect once it has succeeded."""
    result = _result(line)
    if (path := text_in(result, "filePath", "notebook_path")) and "plan" not in result:
        return Action(thread, files=(path,))
    if commit := commit_in(text_in(result, "stdout")):
        return Action(thread, commit=commit)
    return Action(thread) if _parts(line, "tool_use") and not line.get("isSidechain") else None


def _todos(line: Object) -> tuple[Todo, ...]:
    if line.get("isSidechain"):
        return ()
    if task := object_in(_result(line).get("task")):
        subject = text_in(task, "subject")
        return (Todo(subject, text_in(task, "status") or PENDING, text_in(task, "id")),) if subject else ()
    for call in _parts(line, "tool_use"):
        given = object_in(call.get("input"))
        if call.get("name") == "TodoWrite":
            return listed_todos(given.get("todos"), "content")
        if call.get("name") == "TaskUpdate" and (key := text_in(given, "taskId")):
            return (Todo(text_in(given, "subject"), text_in(given, "status"), key),)
    return ()


def _result(line: Object) -> Object:
    """Return a built-in tool's result. JSON in a string is some other tool's output, and is not believed."""
    result = line.get("toolUseResult")
    return result if isinstance(result, dict) else {}


def _parts(line: Object, kind: str) -> list[Object]:
    return [
        part for part in objects_in(object_in(line.get("message")).get("content")) if part.get("type") == kind
    ]
