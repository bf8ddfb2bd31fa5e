"""VS Code's Copilot agent. No payload carries its reply, so that comes from its transcript."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memex.domain.loose_json import Object
from memex.editors import copilot_cli
from memex.editors.editor import Editor, LinesFrom
from memex.editors.events import Event, Place
from memex.editors.settings_files import (
    RELAXED,
    TIMEOUT_SECONDS,
    Hooks,
    Machine,
    Servers,
    SettingsFile,
    Setup,
    hook_events,
)


class VsCode(Editor):
    name = "vscode"
    guests = ("copilot-cli",)
    has_transcripts = True

    def setup(self, machine: Machine, project: Path) -> Setup:
        profile = machine.applications / "Code/User"
        events = hook_events("SessionStart UserPromptSubmit PostToolUse PreCompact Stop")
        handler = {"type": "command", "timeout": TIMEOUT_SECONDS}

        def files(servers: Path, hooks: Path) -> list[SettingsFile]:
            return [
                Servers(servers / "mcp.json", "servers", RELAXED, typed=True),
                Hooks(hooks / "hooks/memex.json", events, handler, syntax=RELAXED),
            ]

        user, local = (
            files(profile, machine.home / ".copilot"),
            files(project / ".vscode", project / ".github"),
        )
        then = "reload the window, and trust the memex server when asked"
        return Setup(self.name, "VS Code", [profile], "code", user, local, then, powershell=True)

    def sent(self, payload: Object) -> bool:
        return "timestamp" in payload and not copilot_cli.EDITOR.sent(payload)

    def read_log(self, lines_from: LinesFrom, start: int, known: dict[str, Any]) -> Iterator[Event | Place]:
        return copilot_cli.EDITOR.read_log(lines_from, start, known)


EDITOR = VsCode()
