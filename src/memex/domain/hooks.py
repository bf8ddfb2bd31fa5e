"""The events that editors send to hooks, in a form common to all editors, and the settings of hooks."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from memex.domain import setting_files
from memex.domain.errors import InvalidInputError
from memex.domain.names import check_kb_id
from memex.domain.setting_files import GENERAL_KEYS, HOOK_KEYS, Layer

EVENTS = ("post", "compact", "prompt", "start", "stop")
AGENT_SPEAKERS = (
    "assistant",
    "subagent",
    "agent",
    "ai",
    "bot",
    "model",
    "claude",
    "chatgpt",
    "gemini",
    "codex",
)
_KEYS = HOOK_KEYS | {name: GENERAL_KEYS[name] for name in ("db", "kb")}


class ToolCall(NamedTuple):
    """A shell command, an edit of `paths`, or another tool. `failed` is None when the editor does not say."""

    name: str
    command: str = ""
    output: str = ""
    failed: bool | None = None
    paths: tuple[str, ...] = ()
    before: str = ""
    after: str = ""
    # It exited with status 0. If `failed` is still None, only its output can show an error.
    exited_ok: bool = False


class HookEvent(NamedTuple):
    """One event from an editor.

    `kind` is one of `EVENTS`. For plain text, `conversation` is empty and all the input is in `text`.
    """

    kind: str
    directory: Path
    conversation: str = ""
    text: str = ""
    prompt: str = ""
    answer: str = ""
    call: ToolCall | None = None
    transcript: str = ""
    can_inject: bool = False
    # The editor cannot take reminders with a prompt, but can after the next tool call.
    can_hold: bool = False
    compacted: bool = False
    # The editor has ended the conversation.
    ended: bool = False
    # The folder of the conversation's project, once the event has been admitted.
    project: str = ""
    # A directory of that project, which differs from `directory` on a visit outside any repository.
    home: Path | None = None
    editor: str = ""
    # The parts of the prompt to store, as (speaker, text, category). `prompt` is what the user typed.
    pieces: tuple[tuple[str, str, str], ...] = ()
    # The brief comes with a prompt, unless the conversation has had it since it was last compacted.
    briefs_on_prompt: bool = False
    # The time of the last compaction in the transcript, for an editor that sends no such event.
    compacted_at: int = 0


class CapturePolicy(NamedTuple):
    """What one settings file says about capture.

    `skipped` has the patterns of `skip_projects`, and `problem` says what is wrong with the file.
    """

    stops_capture: bool
    skipped: tuple[str, ...] = ()
    problem: str = ""


class HookSettings(NamedTuple):
    """The settings that a hook needs. `folder` holds the knowledge bases; `origins` says who set each."""

    folder: Path
    kb: str
    values: Mapping[str, Any]
    origins: Mapping[str, str]

    @property
    def url(self) -> str | None:
        return self.values["db"] if setting_files.is_db_url(self.values["db"]) else None


def is_agent(speaker: str | None) -> bool:
    """True if the speaker is an AI agent and not a person."""
    return (speaker or "").lower() in AGENT_SPEAKERS


def matches_any(names: Iterable[str], patterns: Iterable[str]) -> bool:
    """True if any name equals or matches any glob pattern, whatever their letter case."""
    from fnmatch import fnmatchcase

    folded = [name.lower() for name in names]
    return any(
        name == pattern or fnmatchcase(name, pattern)
        for pattern in map(str.lower, patterns)
        for name in folded
    )


def read_capture_policy(path: Path) -> CapturePolicy:
    """Read what one settings file says about capture.

    A mistake in the file stops capture, since stopping it may be what the user meant.
    """
    try:
        layer = Layer(str(path), setting_files.read_file(path))
        layer.values.pop("approved", None)
        setting_files.check_names(layer)
        values, _ = setting_files.resolve_layers(HOOK_KEYS, [layer])
    except InvalidInputError as error:
        return CapturePolicy(stops_capture=True, problem=str(error))
    return CapturePolicy(not (values["capture"] and values["hooks"]), values["skip_projects"])


def load(directory: Path, **flags: str | None) -> HookSettings:
    """Load the settings for a hook that runs in `directory`."""
    files = setting_files.project_files(directory, for_hook=True)
    layers, _ = setting_files.read_layers(_KEYS, files, flags, strict=True)
    values, origins = setting_files.resolve_layers(_KEYS, layers)
    return HookSettings(setting_files.db_folder(values["db"]), check_kb_id(values["kb"]), values, origins)
