"""The logs of Claude Code and Codex, which only ever grow."""

from collections.abc import Iterable, Iterator
from typing import Any

from memex.domain import categories
from memex.domain.loose_json import Object, object_in, objects_in, text_in
from memex.ingest.transcripts.turns import (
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

_NOT_A_TURN = ("isMeta", "isApiErrorMessage")
_CODEX_SPEAKERS = {"user_message": USER, "UserMessage": USER, "agent_message": ASSISTANT}
_CODEX_SPEAKERS |= {"AgentMessage": ASSISTANT}

Lines = Iterable[tuple[int, Object]]


def claude_code(lines: Lines, known: dict[str, Any]) -> Iterator[Event | Place]:
    for offset, line in lines:
        # The first directory names the project, wherever the agent wanders later.
        known["directory"] = known.get("directory") or text_in(line, "cwd")
        known["thread"] = text_in(line, "sessionId") or known.get("thread", "")
        speaker, content, category = _claude_code_record(line) or (*_claude_code_words(line), "")
        text, todos = prose(content) if speaker else "", _claude_code_todos(line)
        if text or todos:
            thread, directory, branch = known["thread"], known["directory"], text_in(line, "gitBranch")
            at = moment(line.get("timestamp"))
            if speaker and text:
                yield Turn(
                    thread, speaker, text, text_in(line, "uuid"), at, directory, False, branch, category
                )
            if todos:
                yield Todos(thread, todos, at, directory, branch)
        if action := _claude_code_action(line, known["thread"]):
            yield action
        yield Place(offset, known)


def _claude_code_record(line: Object) -> tuple[str, Any, str] | None:
    """Return the speaker, content and category of a summary or an approved plan, which the agent wrote."""
    if line.get("isSidechain"):
        return None
    if line.get("isCompactSummary"):
        return ASSISTANT, object_in(line.get("message")).get("content"), categories.SUMMARY
    plan = text_in(line, "planContent") or text_in(object_in(line.get("toolUseResult")), "plan")
    return (ASSISTANT, plan, categories.PLAN) if plan else None


def _claude_code_action(line: Object, thread: str) -> Action | None:
    """Return a call as it is made, and again with its effect once it has succeeded."""
    result = object_in(line.get("toolUseResult"))
    if (path := text_in(result, "filePath", "notebook_path")) and "plan" not in result:
        return Action(thread, files=(path,))
    if commit := commit_in(text_in(result, "stdout")):
        return Action(thread, commit=commit)
    return Action(thread) if _tool_uses(line) and not line.get("isSidechain") else None


def _claude_code_todos(line: Object) -> tuple[Todo, ...]:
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


def _claude_code_words(line: Object) -> tuple[str | None, Any]:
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


def codex(lines: Lines, known: dict[str, Any]) -> Iterator[Turn | Place]:
    """A message is logged twice, as the user and as the model saw it. The latter only stands in."""
    stand_ins: list[Turn] = []
    offset = 0
    for offset, line in lines:
        payload, kind = object_in(line.get("payload")), line.get("type")
        if kind == "session_meta" and not known.get("directory"):
            known |= {"thread": text_in(payload, "id"), "directory": text_in(payload, "cwd")}
        speaker, content = "", None
        if kind == "event_msg":
            item = object_in(payload.get("item")) if payload.get("type") == "item_completed" else payload
            speaker = _CODEX_SPEAKERS.get(text_in(item, "type"), "")
            content = item.get("message") or item.get("content")
            if speaker:
                known["has_events"] = True
        elif kind == "response_item" and payload.get("type") == "message" and not known.get("has_events"):
            speaker, content = text_in(payload, "role"), payload.get("content")
        if speaker in (USER, ASSISTANT) and (text := prose(content, ("text", "input_text", "output_text"))):
            at = moment(line.get("timestamp"))
            turn = Turn(known.get("thread", ""), speaker, text, "", at, known.get("directory", ""))
            if known.get("has_events"):
                stand_ins.clear()
                yield turn
            else:
                stand_ins.append(turn)
        # An event follows its twin closely, so a few stand-ins in a row show that none will come.
        while len(stand_ins) > 8:
            yield stand_ins.pop(0)
        if not stand_ins:
            yield Place(offset, known)
    if stand_ins:
        yield from stand_ins
        yield Place(offset, known)
