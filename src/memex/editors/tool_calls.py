"""Converting each editor's report of a tool call to a `ToolCall`."""

from typing import Any

from memex.domain.hooks import ToolCall
from memex.domain.loose_json import Object, object_in, objects_in, storable, text_in

_EDIT_TOOL_WORDS = ("edit", "write", "replace", "patch", "create_file", "createfile")
_EXIT_LINES = ("exit code", "process exited with code", "command exited with code")
# What Gemini CLI and Codex put around a command's own output.
_WRAPPER_LINES = (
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
_PATCH_HEADERS = ("*** Update File: ", "*** Add File: ", "*** Delete File: ")


def parse_tool_call(event: str, fields: Object) -> ToolCall | None:
    """Return the command or edit in a payload, or None for a call that was interrupted or only reads."""
    name = text_in(fields, "tool_name") or "Edit"
    arguments = object_in(fields.get("tool_input")) or fields
    response = fields.get("tool_response", fields.get("tool_output"))
    if fields.get("is_interrupt") or object_in(response).get("interrupted") or "memex" in name.lower():
        return None
    output, failed = _output_and_failure(response, text_in(fields, "error", "error_message"))
    if event.endswith("failure"):
        failed = True
    command = _command(arguments)
    if command.startswith("*** Begin Patch") or name == "apply_patch":
        return _parse_patch(name, command or text_in(arguments, "input", "patch", "patchText"), failed)
    if command:
        # The status of `pytest | tail` or `make; echo done` is that of its last part alone.
        is_masked = failed is False and any(sign in command.strip() for sign in "|;\n")
        return ToolCall(name, command, output, None if is_masked else failed, exited_ok=failed is False)
    files = arguments.get("files")
    paths = [text_in(arguments, "file_path", "filePath", "path"), *(files if isinstance(files, list) else ())]
    if not any(word in name.lower() for word in _EDIT_TOOL_WORDS):
        return None
    edits = objects_in(arguments.get("edits")) or [arguments]
    return ToolCall(
        name,
        failed=failed,
        paths=tuple(storable(path) for path in paths if path and isinstance(path, str)),
        before="\n".join(text_in(edit, "old_string", "oldString", "old_str") for edit in edits),
        after="\n".join(
            text_in(edit, "new_string", "newString", "new_str", "content", "file_text") for edit in edits
        ),
    )


def _command(arguments: Object) -> str:
    words = arguments.get("command")
    if isinstance(words, list):  # As in ["bash", "-lc", "make"].
        words = [storable(str(word)) for word in words]
        return str(words[2]) if len(words) == 3 and words[1] in ("-c", "-lc") else " ".join(words)
    return text_in(arguments, "command", "cmd", "command_line")


def _output_and_failure(response: Any, error: str) -> tuple[str, bool | None]:
    """Return a call's output without the editor's wrapper lines, and whether it failed, if known."""
    parts = object_in(response)
    details = parts | object_in(parts.get("metadata"))
    codes = [
        details[name] for name in ("exitCode", "exit_code", "returncode") if type(details.get(name)) is int
    ]
    texts = [text_in(parts, "llmContent", "stdout", "output", "content"), text_in(parts, "stderr"), error]
    if problem := text_in(parts, "error") or text_in(object_in(parts.get("error")), "message"):
        texts.append(problem)
    if isinstance(response, str) and not any(texts[:2]) and not codes:
        texts.append(storable(response))
    lines, has_code_field = [], bool(codes)  # A field beats a line, which any program may print.
    for line in "\n".join(filter(None, texts)).split("\n"):
        prefix = line[:40].lower()
        if prefix.startswith(_EXIT_LINES):
            number = prefix.rstrip(". \r").rpartition(" ")[2].lstrip("-")
            if number.isdecimal() and not has_code_field:
                codes.append(int(number))
        elif not prefix.startswith(_WRAPPER_LINES):
            text = line.partition(":")[2].removeprefix(" ") if prefix.startswith(_LABELS) else line
            if text != "(empty)":
                lines.append(text)
    if codes:
        return "\n".join(lines), any(codes)
    return "\n".join(lines), True if problem or error else None


def _parse_patch(name: str, patch: str, failed: bool | None) -> ToolCall:
    """Return the files that a patch changes, with the lines that it removes and adds."""
    lines = patch.split("\n")
    paths = tuple(line.partition(": ")[2].strip() for line in lines if line.startswith(_PATCH_HEADERS))
    before, after = ("\n".join(line[1:] for line in lines if line.startswith(sign)) for sign in "-+")
    return ToolCall(name, failed=failed, paths=paths, before=before, after=after)
