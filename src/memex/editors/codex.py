"""Codex. Its log, a rollout, only ever grows."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from memex.domain.loose_json import Object, object_in, text_in
from memex.editors.editor import Editor, Lines, LinesFrom
from memex.editors.events import (
    ASSISTANT,
    USER,
    Event,
    Place,
    Turn,
    moment,
    prose,
)
from memex.editors.settings_files import (
    TIMEOUT_SECONDS,
    Hooks,
    Machine,
    Servers,
    SettingsFile,
    Setup,
    hook_events,
)

_SPEAKERS = {"user_message": USER, "UserMessage": USER, "agent_message": ASSISTANT, "AgentMessage": ASSISTANT}
# Codex starts a server with almost no variables. These say where models are, and how to reach them.
_PASSED_ON = (
    "OLLAMA_HOST",
    "HF_HOME",
    "XDG_CACHE_HOME",
    "HTTPS_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
)


class Codex(Editor):
    name = "codex"
    has_transcripts = True

    def setup(self, machine: Machine, project: Path) -> Setup:
        events = hook_events("SessionStart UserPromptSubmit PostToolUse PreCompact Stop SessionEnd")

        def files(folder: Path) -> list[SettingsFile]:
            handler = {"type": "command", "timeout": TIMEOUT_SECONDS}
            hooks = Hooks(folder / "hooks.json", events, handler, nested=True, timeouts={"SessionEnd": 3})
            return [Servers(folder / "config.toml", "mcp_servers", passed_on=_PASSED_ON), hooks]

        home = machine.folder("CODEX_HOME", ".codex")
        user, local = files(home), files(project / ".codex")
        then = "start it, run /hooks and trust the memex hooks; until then it skips them"
        return Setup(self.name, "Codex", [home], "codex", user, local, then, powershell=True)

    def sent(self, payload: Object) -> bool:
        is_rollout = Path(text_in(payload, "transcript_path")).name.startswith("rollout-")
        return "turn_id" in payload or is_rollout or payload.get("transcript_path", "") is None

    def histories(self, machine: Machine) -> Iterable[tuple[Path, tuple[str, ...]]]:
        home = machine.folder("CODEX_HOME", ".codex")
        return [(home / name, (".jsonl", ".zst")) for name in ("sessions", "archived_sessions")]

    def wrote(self, record: Object) -> bool:
        return "payload" in record and "type" in record

    def read_log(self, lines_from: LinesFrom, start: int, known: dict[str, Any]) -> Iterator[Event | Place]:
        return _read(lines_from(start), known)


EDITOR = Codex()


def _read(lines: Lines, known: dict[str, Any]) -> Iterator[Turn | Place]:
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
            speaker = _SPEAKERS.get(text_in(item, "type"), "")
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
