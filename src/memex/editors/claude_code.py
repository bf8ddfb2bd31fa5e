"""Claude Code: its settings, hook payloads and log. The log is only ever appended to."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memex.domain import categories
from memex.domain.hooks import HookEvent
from memex.domain.untrusted import Object, object_in, objects_in, text_in
from memex.editors.base import MAX_PROMPTS_REWOUND, Editor, LinesFrom, count_unknown, line_at
from memex.editors.events import (
    ASSISTANT,
    PENDING,
    SUBAGENT,
    USER,
    Action,
    Checkpoint,
    Event,
    Piece,
    Todo,
    Turn,
    commit_in,
    parse_timestamp,
    parse_todos,
    pieces_of,
    texts_in,
    title_of,
    todos_of,
    turns_of,
)
from memex.editors.prompts import question_and_reply, split_prompt
from memex.text.words import word_set

if TYPE_CHECKING:  # Only setup needs these, and hooks must start fast.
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
_INTERNAL_AGENTS = ("acompact", "aprompt_suggestion")
_REFUSAL_PREFIXES = ("The user doesn't want to ", "Permission for this tool use was denied")
_MAX_PENDING = 50


class ClaudeCode(Editor):
    name = "claude-code"
    title = "Claude Code"
    mcp_names = ("claude-code",)
    rule_files = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", ".claude/rules/*.md")
    follows_rule_imports = True
    also_run_by = (("cursor", "cursor_version"), ("copilot-cli", "timestamp"), ("vscode", "timestamp"))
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
            self.title,
            [home, state],
            "claude",
            [Servers(state, typed=True), user],
            [Servers(project / ".mcp.json", typed=True), local],
            "start a new session",
        )

    def hook_event(self, kind: str, payload: Object) -> HookEvent | None:
        event = super().hook_event(kind, payload)
        if event and event.call and event.call.failed is None:
            # Failures come as another event, so this command succeeded, unless it is still running.
            has_ended = not object_in(payload.get("tool_response")).get("backgroundTaskId")
            has_ended &= not object_in(payload.get("tool_input")).get("run_in_background")
            return event._replace(call=event.call._replace(exited_ok=has_ended))
        return event

    def user_rule_files(self, machine: "Machine") -> Iterable[Path]:
        return [machine.folder("CLAUDE_CONFIG_DIR", ".claude") / name for name in ("CLAUDE.md", "rules")]

    def history_folders(self, machine: "Machine") -> Iterable[tuple[Path, tuple[str, ...]]]:
        return [(machine.folder("CLAUDE_CONFIG_DIR", ".claude") / "projects", (".jsonl", ".zst"))]

    def wrote_record(self, record: Object) -> bool:
        return "message" in record and "payload" not in record and "role" not in record

    def read_log(
        self, lines_from: LinesFrom, start: int, known: dict[str, Any]
    ) -> Iterator[Event | Checkpoint]:
        return _Reader(lines_from, known).read(start)


EDITOR = ClaudeCode()


class _Reader:
    """Reads a log, resuming from the state in `known`.

    The state holds ids and offsets but no text, since it is saved without redaction.
    """

    def __init__(self, lines_from: LinesFrom, known: dict[str, Any]) -> None:
        self._lines_from, self._known = lines_from, known
        self._seen: set[str] = set(known.get("last_ids", ()))

    def read(self, start: int) -> Iterator[Event | Checkpoint]:
        known = self._known
        for end, line in self._lines_from(start):
            known["directory"] = text_in(line, "cwd") or known.get("directory", "")
            known["thread"] = text_in(line, "sessionId") or known.get("thread", "")
            known["branch"] = text_in(line, "gitBranch") or known.get("branch", "")
            if line and text_in(line, "type") not in _RECORD_TYPES:
                count_unknown(known, line.get("type"))
            if _is_internal_agent(line):
                known["is_housekeeping"] = True
            turns = list(self._turns(line))
            if _is_typed_prompt(line, turns):
                yield from self._rewound_turns(line, start)
            yield from self._queued_turns(line, start)
            yield from turns
            yield from self._todos_and_action(line)
            yield from self._titles(line, start)
            yield Checkpoint(end, known)
            start = end

    def _template(self, line: Object) -> Turn:
        """Return a turn with this record's id, time and place, and no speaker or text yet."""
        thread, directory = self._known["thread"], text_in(line, "cwd") or self._known["directory"]
        at, branch = parse_timestamp(line.get("timestamp")), text_in(line, "gitBranch")
        return Turn(thread, "", "", text_in(line, "uuid"), at, directory, branch=branch)

    def _turns(self, line: Object) -> Iterable[Turn]:
        return turns_of(self._template(line), pieces) if (pieces := _pieces(line)) else ()

    def _todos_and_action(self, line: Object) -> Iterator[Event]:
        if todos := _todos(line):
            yield todos_of(self._template(line), todos)
        if action := _action(line, self._known["thread"]):
            yield action

    def _rewound_turns(self, prompt: Object, start: int) -> Iterator[Turn]:
        """Yield as abandoned the turns that a prompt undoes, and remember the prompt.

        Records form a tree. A prompt with the same parent as an earlier prompt is a rewind, which undoes that
        prompt and its descendants. Parallel tool calls fork the tree too, so only forks between prompts
        count.
        """
        parent, record_id = text_in(prompt, "parentUuid") or self._known["thread"], text_in(prompt, "uuid")
        prompts = self._known.get("prompts", [])
        index = next((index for index, earlier in enumerate(prompts) if earlier[0] == parent), None)
        if index is not None and prompts[index][1] != record_id:
            branch, turns = {prompts[index][1]}, list[Turn]()
            for end, line in self._lines_from(prompts[index][2]):
                if end > start:
                    break
                if branch & {text_in(line, "uuid"), text_in(line, "parentUuid", "logicalParentUuid")}:
                    branch.add(text_in(line, "uuid") or prompts[index][1])
                    turns += self._turns(line)
            # Two prompts without a parent are a rewind only if this log links its records.
            if text_in(prompt, "parentUuid") or len(branch) > 1:
                yield from (turn._replace(abandoned=True) for turn in turns)
            prompts = prompts[:index]
        if record_id and (index is None or index == len(prompts)):
            self._known["prompts"] = [*prompts, [parent, record_id, start]][-MAX_PROMPTS_REWOUND:]

    def _queued_turns(self, line: Object, start: int) -> Iterator[Turn]:
        """Yield a prompt that was typed while the agent worked, in versions that log it only as queued."""
        known, kind, operation = self._known, line.get("type"), line.get("operation")
        waiting, taken = known.get("queued", []), known.get("taken_from_queue", [])
        if kind == "attachment":
            known |= {"logs_attachments": True, "taken_from_queue": []}
        elif kind == "queue-operation" and not known.get("logs_attachments"):
            if operation == "enqueue":
                known["queued"] = [*waiting, start][-_MAX_PENDING:]
            else:  # A prompt that is dequeued gets a line of its own.
                known["queued"] = [] if operation == "popAll" else waiting[1:]
                known["taken_from_queue"] = taken + waiting[:1] if operation == "remove" else taken
        elif kind == "assistant" and taken:
            known["taken_from_queue"] = []
            for queued in (line_at(self._lines_from, offset) for offset in taken):
                template = self._template(line | queued)._replace(id="")
                yield from turns_of(template, split_prompt(queued.get("content")))

    def _titles(self, line: Object, start: int) -> Iterator[Turn]:
        """Yield each title once the record that it refers to has been seen.

        Many titles refer to a record of another conversation, and are never yielded.
        """
        known, record_id = self._known, text_in(line, "uuid")
        pending = known.get("titles", {})
        if record_id:
            self._seen.add(record_id)
            known["last_ids"] = [*known.get("last_ids", ())[-4:], record_id]
            known["at"] = text_in(line, "timestamp")
        if text_in(line, "type") in _TITLE_FIELDS:
            if known.get("is_named") and line["type"] != "custom-title":
                return
            known["is_named"] = line["type"] == "custom-title"
            pending = dict([*pending.items(), (text_in(line, "leafUuid"), start)][-_MAX_PENDING:])
        ready = [leaf for leaf in pending if leaf in self._seen or (self._seen and not leaf)]
        known["titles"] = {leaf: offset for leaf, offset in pending.items() if leaf not in ready}
        for leaf in ready:
            record = line if pending[leaf] == start else line_at(self._lines_from, pending[leaf])
            template = self._template({"timestamp": known.get("at")})
            yield from title_of(template, text_in(record, *_TITLE_FIELDS.values()))


def _pieces(line: Object) -> list[Piece]:
    """Return what was said in a record, by the user, the agent or a sub-agent."""
    kind, message = line.get("type"), object_in(line.get("message"))
    if line.get("isMeta") or line.get("isApiErrorMessage") or message.get("model") == "<synthetic>":
        return []
    if line.get("isSidechain"):  # A sub-agent. Its "user" is the parent agent, so keep only replies.
        is_reply = kind == "assistant" and not _is_internal_agent(line)
        return pieces_of(SUBAGENT, message.get("content")) if is_reply else []
    if line.get("isCompactSummary"):
        return pieces_of(ASSISTANT, message.get("content"), categories.SUMMARY)
    if kind == "assistant":
        return pieces_of(ASSISTANT, message.get("content"))
    if plan := text_in(line, "planContent") or text_in(_tool_result(line), "plan"):
        return pieces_of(ASSISTANT, plan, categories.PLAN)
    attached = object_in(line.get("attachment"))
    if object_in(line.get("origin") or attached.get("origin")).get("kind", "human") != "human":
        return []
    if attached.get("type") == "queued_command" and attached.get("commandMode", "prompt") == "prompt":
        return split_prompt(attached.get("prompt"))
    return [*_user_replies(line), *split_prompt(message.get("content"))] if kind == "user" else []


def _is_internal_agent(line: Object) -> bool:
    return text_in(line, "agentId").startswith(_INTERNAL_AGENTS)


def _user_replies(line: Object) -> Iterator[Piece]:
    """Yield the user's words in a tool's result: answers to questions, or the reason for a refusal."""
    for question, answer in object_in(_tool_result(line).get("answers")).items():
        yield from question_and_reply(question, answer)
    for part in _parts(line, "tool_result"):
        output = "\n".join(texts_in(part.get("content"))) if part.get("is_error") else ""
        if output.startswith(_REFUSAL_PREFIXES):
            reason = output.partition("the user said:\n")[2]
            yield from split_prompt(reason.partition("\n\nNote: The user's next message")[0])


def _is_typed_prompt(line: Object, turns: list[Turn]) -> bool:
    is_from_user = any(turn.speaker == USER or turn.category == categories.PLAN for turn in turns)
    return is_from_user and line.get("type") == "user" and not _parts(line, "tool_result")


def _action(line: Object, thread: str) -> Action | None:
    """Return an `Action` for a tool call, and another with its files or commit for a successful result."""
    result = _tool_result(line)
    if (path := text_in(result, "filePath", "notebook_path")) and "plan" not in result:
        return Action(thread, files=(path,))
    if commit := commit_in(text_in(result, "stdout")):
        return Action(thread, commit=commit)
    return Action(thread) if _parts(line, "tool_use") and not line.get("isSidechain") else None


def _todos(line: Object) -> tuple[Todo, ...]:
    """Return the to-do items that a record writes or updates."""
    if line.get("isSidechain"):
        return ()
    if task := object_in(_tool_result(line).get("task")):
        subject = text_in(task, "subject")
        return (Todo(subject, text_in(task, "status") or PENDING, text_in(task, "id")),) if subject else ()
    for call in _parts(line, "tool_use"):
        arguments = object_in(call.get("input"))
        if call.get("name") == "TodoWrite":
            return parse_todos(arguments.get("todos"), "content")
        if call.get("name") == "TaskUpdate" and (key := text_in(arguments, "taskId")):
            return (Todo(text_in(arguments, "subject"), text_in(arguments, "status"), key),)
    return ()


def _tool_result(line: Object) -> Object:
    """Return a built-in tool's result. One in a string is another tool's output, and is not trusted."""
    result = line.get("toolUseResult")
    return result if isinstance(result, dict) else {}


def _parts(line: Object, kind: str) -> list[Object]:
    """Return the parts of a record's message that have this type."""
    return [
        part for part in objects_in(object_in(line.get("message")).get("content")) if part.get("type") == kind
    ]
