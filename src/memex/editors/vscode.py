"""VS Code's Copilot agent."""

from pathlib import Path

from memex.domain.loose_json import Object
from memex.editors.editor import Editor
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
        return "timestamp" in payload


EDITOR = VsCode()
