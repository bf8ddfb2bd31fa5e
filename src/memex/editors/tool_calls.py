"""Each agent's way of reporting a tool call, as one `ToolCall`."""

from typing import Any

from memex.domain.hooks import ToolCall
from memex.domain.loose_json import Object, object_in, objects_in, storable, text_in

_EDITING = ("edit", "write", "replace", "patch", "create_file", "createfile")
_EXIT_LINES = ("exit code", "process exited with code", "command exited with code")
# What Gemini CLI and Codex put around a command's own output.
_FRAME_LINES = (
    "command: ",
    "directory: ",
    "error: (none)",
    "signal: ",
    "background pids: ",
    "process group pgid: ",
    "wall time: ",
    "chunk id: ",
    "original token count: ",
)
_LABELS = ("output:", "stdout:", "stderr:")
_PATCHED = ("*** Update File: ", "*** Add File: ", "*** Delete File: ")


def call_in(event: str, fields: Object) -> ToolCall | None:
    """None for a call that was interrupted, or that only reads."""
    name = text_in(fields, "tool_name") or "Edit"
    given = object_in(fields.get("tool_input")) or fields
    response = fields.get("tool_response", fields.get("tool_output"))
    if fields.get("is_interrupt") or object_in(response).get("interrupted") or "memex" in name.lower():
        return None
    output, failed = _outcome(response, text_in(fields, "error", "error_message"))
    failed = True if event.endswith("failure") else failed
    command = _command(given)
    if command.startswith("*** Begin Patch") or name == "apply_patch":
        return _patch(name, command or text_in(given, "input", "patch", "patchText"), failed)
    if command:
        # The status of `pytest | tail` or `make; echo done` is that of its last part alone.
        is_masked = failed is False and any(sign in command.strip() for sign in "|;\n")
        return ToolCall(name, command, output, None if is_masked else failed, exited_ok=failed is False)
    listed = given.get("files")
    paths = [text_in(given, "file_path", "filePath", "path"), *(listed if isinstance(listed, list) else ())]
    if not any(word in name.lower() for word in _EDITING):
        return None
    edits = objects_in(given.get("edits")) or [given]
    return ToolCall(
        name,
        failed=failed,
        paths=tuple(storable(path) for path in paths if path and isinstance(path, str)),
        before="\n".join(text_in(edit, "old_string", "oldString", "old_str") for edit in edits),
        after="\n".join(
            text_in(edit, "new_string", "newString", "new_str", "content", "file_text") for edit in edits
        ),
    )


def _command(given: Object) -> str:
    words = given.get("command")
    if isinstance(words, list):  # As in ["bash", "-lc", "make"].
        words = [storable(str(word)) for word in words]
        return str(words[2]) if len(words) == 3 and words[1] in ("-c", "-lc") else " ".join(words)
    return text_in(given, "command", "cmd", "command_line")


def _outcome(response: Any, error: str) -> tuple[str, bool | None]:
    """The output, and whether it failed as far as an exit code or an error says."""
    parts = object_in(response)
    facts = parts | object_in(parts.get("metadata"))
    codes = [facts[name] for name in ("exitCode", "exit_code", "returncode") if type(facts.get(name)) is int]
    texts = [text_in(parts, "llmContent", "stdout", "output", "content"), text_in(parts, "stderr"), error]
    if problem := text_in(parts, "error") or text_in(object_in(parts.get("error")), "message"):
        texts.append(problem)
    if isinstance(response, str) and not any(texts[:2]) and not codes:
        texts.append(storable(response))
    lines, has_own_code = [], bool(codes)  # A program may print such a line too.
    for line in "\n".join(filter(None, texts)).split("\n"):
        folded = line[:40].lower()
        if folded.startswith(_EXIT_LINES):
            number = folded.rstrip(". \r").rpartition(" ")[2].lstrip("-")
            if number.isdecimal() and not has_own_code:
                codes.append(int(number))
        elif not folded.startswith(_FRAME_LINES):
            said = line.partition(":")[2].removeprefix(" ") if folded.startswith(_LABELS) else line
            if said != "(empty)":
                lines.append(said)
    return "\n".join(lines), any(codes) if codes else True if problem or error else None


def _patch(name: str, patch: str, failed: bool | None) -> ToolCall:
    lines = patch.split("\n")
    paths = tuple(line.partition(": ")[2].strip() for line in lines if line.startswith(_PATCHED))
    before, after = ("\n".join(line[1:] for line in lines if line.startswith(sign)) for sign in "-+")
    return ToolCall(name, failed=failed, paths=paths, before=before, after=after)
