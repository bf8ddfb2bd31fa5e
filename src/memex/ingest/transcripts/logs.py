"""The logs of Claude Code and Codex, which only ever grow."""

from collections.abc import Iterable, Iterator
from typing import Any

from memex.domain.loose_json import Object, object_in, text_in
from memex.ingest.transcripts.turns import ASSISTANT, SUBAGENT, USER, Place, Turn, moment, prose

_NOT_A_TURN = ("isMeta", "isCompactSummary", "isApiErrorMessage")
_CODEX_SPEAKERS = {"user_message": USER, "UserMessage": USER, "agent_message": ASSISTANT}
_CODEX_SPEAKERS |= {"AgentMessage": ASSISTANT}

Lines = Iterable[tuple[int, Object]]


def claude_code(lines: Lines, known: dict[str, Any]) -> Iterator[Turn | Place]:
    for offset, line in lines:
        # The first directory names the project, wherever the agent wanders later.
        known["directory"] = known.get("directory") or text_in(line, "cwd")
        known["thread"] = text_in(line, "sessionId") or known.get("thread", "")
        speaker, content = _claude_code_words(line)
        if speaker and (text := prose(content)):
            at = moment(line.get("timestamp"))
            yield Turn(known["thread"], speaker, text, text_in(line, "uuid"), at, known["directory"])
        yield Place(offset, known)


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
