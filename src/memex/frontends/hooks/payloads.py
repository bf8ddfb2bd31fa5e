"""Telling agents apart, and their events as a `HookEvent`. Only the fields named here are relied on."""

import os
from pathlib import Path

from memex.domain.errors import InvalidInputError
from memex.domain.hooks import HookEvent
from memex.domain.loose_json import Object, object_in, storable, text_in
from memex.frontends.hooks.tools import call_in

CLAUDE_CODE, CODEX, CURSOR, GEMINI = "claude-code", "codex", "cursor", "gemini-cli"
VS_CODE, WINDSURF = "vscode", "windsurf"

# In lower case, which Cursor's names share with Claude Code's.
_KINDS = {
    name: kind
    for kind, names in {
        "start": "sessionstart",
        "prompt": "userpromptsubmit beforeagent beforesubmitprompt pre_user_prompt",
        "post": "posttooluse posttoolusefailure aftertool afterfileedit post_write_code post_run_command",
        "compact": "precompact postcompact precompress",
        "stop": "stop subagentstop sessionend afteragent afteragentresponse post_cascade_response"
        " post_cascade_response_with_transcript",
    }.items()
    for name in names.split()
}
_NAME_FIELDS = ("hook_event_name", "hookEventName", "agent_action_name")
_OTHER_FIELDS = ("session_id", "prompt", "tool_name", "transcript_path")
# The agents whose transcripts Memex reads. The others' turns come from their payloads alone.
_WITH_TRANSCRIPTS = (CLAUDE_CODE, CODEX, GEMINI)


def is_payload(parsed: Object) -> bool:
    return any(field in parsed for field in (*_NAME_FIELDS, *_OTHER_FIELDS))


def looks_cut_off(text: str) -> bool:
    return any(f'"{field}"' in text for field in (*_NAME_FIELDS, *_OTHER_FIELDS))


def agent_of(payload: Object, installed_for: str | None) -> str:
    """Editors run each other's hooks, so the installed flag only breaks a tie."""
    name = text_in(payload, *_NAME_FIELDS)
    if "agent_action_name" in payload:
        return WINDSURF
    if "cursor_version" in payload:
        return CURSOR
    if name.startswith(("Before", "After", "PreCompress")):
        return GEMINI
    if "timestamp" in payload:
        starts_or_ends = name == "SessionEnd" or (name == "SessionStart" and payload.get("source") != "new")
        return GEMINI if starts_or_ends else VS_CODE
    is_rollout = Path(text_in(payload, "transcript_path")).name.startswith("rollout-")
    no_transcript = payload.get("transcript_path", "") is None
    is_codex = "turn_id" in payload or is_rollout or no_transcript or installed_for == CODEX
    return CODEX if is_codex else CLAUDE_CODE


def from_text(kind: str, text: str) -> HookEvent:
    text = storable(text).replace("\r\n", "\n").replace("\r", "\n").strip()
    return HookEvent(kind, Path.cwd(), text=text, prompt=text if kind == "prompt" else "", can_inject=True)


def from_payload(agent: str, payload: Object, named: str) -> HookEvent | None:
    """None for an event that Memex has no use for."""
    name = text_in(payload, *_NAME_FIELDS).lower()
    if not (name or named):
        raise InvalidInputError("the payload names no event")
    if not (kind := _KINDS.get(name) if name else named):
        return None
    fields = payload | object_in(payload.get("tool_info"))
    from_subagent = name == "subagentstop"
    transcript = text_in(fields, "agent_transcript_path" if from_subagent else "transcript_path")
    directory, has_transcript = _directory(fields), transcript and agent in _WITH_TRANSCRIPTS
    is_mute = agent == WINDSURF or (agent == CURSOR and (kind == "prompt" or name == "afterfileedit"))
    return HookEvent(
        kind,
        directory,
        conversation=text_in(fields, "conversation_id", "session_id", "sessionId", "trajectory_id")[:200],
        prompt=text_in(fields, "prompt", "user_prompt"),
        answer="" if from_subagent else _answer(fields),
        call=call_in(name, fields) if kind == "post" else None,
        transcript=str(directory / Path(transcript).expanduser()) if has_transcript else "",
        can_inject=not is_mute,
        can_hold=agent == CURSOR,
        compacted=fields.get("source") in ("compact", "clear"),
    )


def reply(agent: str, payload: Object, context: str) -> Object:
    """Always an object: Gemini CLI would read standard error in place of an empty reply."""
    name = text_in(payload, *_NAME_FIELDS) or ("UserPromptSubmit" if "prompt" in payload else "PostToolUse")
    if agent == CURSOR and _KINDS.get(name.lower()) == "prompt":
        return {"continue": True}
    if not context:
        return {}
    if agent == CURSOR:
        return {"additional_context": context}
    return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": context}}


def _answer(fields: Object) -> str:
    answer = text_in(fields, "last_assistant_message", "prompt_response", "text", "response")
    # Windsurf sends each step of the turn under a heading, and the last response is the answer.
    return answer.rpartition("### Planner Response")[2].strip()


def _directory(fields: Object) -> Path:
    """Cursor runs a user's hooks in its own folder, and names the workspace."""
    roots = fields.get("workspace_roots")
    named = text_in({"root": roots[0]}, "root") if isinstance(roots, list) and roots else ""
    if os.name == "nt" and named[2:3] == ":":  # As in /c:/work.
        named = named[1:]
    return Path(named or text_in(fields, "cwd")).absolute()
