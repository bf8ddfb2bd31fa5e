"""Gemini CLI as a language model."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from memex.domain.loose_json import Object, object_in, text_in
from memex.models.agents.call import AgentFailedError, Answer, Call, total

# A workspace's settings beat the user's.
_SETTINGS = {
    "hooksConfig": {"enabled": False},
    # Google refuses the empty list that Gemini CLI sends without any tool. This one only sets a label.
    "tools": {"core": ["update_topic", "UpdateTopicTool"], "discoveryCommand": ""},
    "general": {"topicUpdateNarration": True},
    "skills": {"enabled": False},
    "experimental": {"enableAgents": False},
    "context": {"includeDirectoryTree": False},
    "ide": {"enabled": False},
}


def ask(call: Call, text: str) -> Answer:
    """Ask Gemini CLI for one reply, without its tools. `text` must be JSON, so that `@` can be escaped."""
    (call.folder / ".gemini").mkdir()
    (call.folder / ".gemini/settings.json").write_text(json.dumps(_SETTINGS), "utf-8")
    variables = {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_SYSTEM_MD": str(call.instructions)}
    # After an error it leaves the whole request in the temporary folder.
    variables |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(call.folder))
    arguments = ["--output-format", "json", "--approval-mode", "default", "--extensions", "none"]
    # Without a model, it would make one more call to choose one.
    arguments += ["--allowed-mcp-server-names", "memex-allows-none", "--model", call.model or "flash"]
    try:
        ended = call.run(arguments, text.replace("@", "\\u0040"), variables)  # It attaches any @file.
    finally:
        _remove_transcripts(call.folder)
    result = _last_object(ended.output) or _last_object(ended.errors)
    if ended.code or "response" not in result:
        raise AgentFailedError(text_in(object_in(result.get("error")), "message") or ended.errors)
    models = object_in(object_in(result.get("stats")).get("models")).values()
    tokens = sum(total(object_in(object_in(model).get("tokens")), "total") for model in models)
    return Answer(text_in(result, "response"), tokens)


def _last_object(printed: str) -> Object:
    """Return the last JSON object in the output. It spans several lines, and may follow warnings."""
    return object_in(printed[f"\n{printed}".rfind("\n{") :].strip())


def _remove_transcripts(folder: Path) -> None:
    """Delete the chats that Gemini CLI saved for this folder. It has no setting to save none."""
    home = Path(os.environ.get("GEMINI_CLI_HOME") or Path.home())
    for marker in home.glob(".gemini/tmp/*/.project_root"):
        with suppress(OSError, ValueError):
            if folder.samefile(marker.read_text("utf-8").strip()):
                shutil.rmtree(marker.parent / "chats")
