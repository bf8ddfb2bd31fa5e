"""What an editor tells a hook, in no editor's own terms, and the settings that say what to do about it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from memex.domain import db_urls, setting_files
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
    # It ended with status 0. Where `failed` is None all the same, only its output can show an error.
    exited_ok: bool = False


class HookEvent(NamedTuple):
    """`kind` is one of `EVENTS`. `conversation` is empty for plain text, which is then all in `text`."""

    kind: str
    directory: Path
    conversation: str = ""
    text: str = ""
    prompt: str = ""
    answer: str = ""
    call: ToolCall | None = None
    transcript: str = ""
    can_inject: bool = False
    # What a prompt recalls can be given after the next tool call.
    can_hold: bool = False
    compacted: bool = False
    # The editor has ended the conversation.
    ended: bool = False
    # The folder of the conversation's project, once the event has been admitted.
    project: str = ""
    editor: str = ""
    # All that is to be kept of the prompt, as (speaker, text, category). `prompt` is what the user typed.
    pieces: tuple[tuple[str, str, str], ...] = ()
    # The brief comes with a prompt, unless the conversation has had it since it was last compacted.
    briefs_on_prompt: bool = False
    # When the transcript shows the last compaction to have been, for an editor that does not say.
    compacted_at: int = 0


class CaptureWish(NamedTuple):
    """`skipped` are the patterns of `skip_projects`, and `problem` is what is wrong with the file."""

    stops_capture: bool
    skipped: tuple[str, ...] = ()
    problem: str = ""


class HookSettings(NamedTuple):
    folder: Path
    kb: str
    values: Mapping[str, Any]
    origins: Mapping[str, str]

    @property
    def url(self) -> str | None:
        return self.values["db"] if db_urls.is_url(self.values["db"]) else None


def is_agent(speaker: str | None) -> bool:
    return (speaker or "").lower() in AGENT_SPEAKERS


def matches(names: Iterable[str], patterns: Iterable[str]) -> bool:
    from fnmatch import fnmatchcase

    folded = [name.lower() for name in names]
    return any(
        name == each or fnmatchcase(name, each) for each in map(str.lower, patterns) for name in folded
    )


def wish_of(path: Path) -> CaptureWish:
    """Read what one settings file says about capture. A mistake stops it, as may have been meant."""
    try:
        layer = Layer(str(path), setting_files.read_file(path))
        layer.values.pop("approved", None)
        setting_files.check_names(layer)
        values, _ = setting_files.settle(HOOK_KEYS, [layer])
    except InvalidInputError as error:
        return CaptureWish(stops_capture=True, problem=str(error))
    return CaptureWish(not (values["capture"] and values["hooks"]), values["skip_projects"])


def load(directory: Path, **flags: str | None) -> HookSettings:
    """An agent may work in a subfolder, so every `memex.toml` from there up to the repository counts."""
    files = setting_files.project_files(directory, for_hook=True)
    layers, _ = setting_files.read_layers(_KEYS, files, flags, strict=True)
    values, origins = setting_files.settle(_KEYS, layers)
    return HookSettings(setting_files.db_folder(values["db"]), check_kb_id(values["kb"]), values, origins)
