"""VS Code's Copilot agent. No payload carries its reply, so that comes from its transcript."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memex.domain.hooks import HookEvent
from memex.domain.loose_json import Object, object_in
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

_STILL_RUNNING = ("timed out", "terminal ID", "terminal with ID")


class VsCode(Editor):
    name = "vscode"
    guests = (("copilot-cli", "timestamp"),)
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

    def hook_event(self, kind: str, payload: Object) -> HookEvent | None:
        event = super().hook_event(kind, payload)
        if event and (call := event.call) and call.name == "run_in_terminal" and call.failed is None:
            # Its terminal names an exit code unless that is 0, or the command is still running.
            given = object_in(payload.get("tool_input"))
            is_running = given.get("isBackground") or given.get("mode") == "async"
            has_ended = not is_running and not any(sign in call.output for sign in _STILL_RUNNING)
            return event._replace(call=call._replace(exited_ok=has_ended))
        return event

    def read_log(self, lines_from: LinesFrom, start: int, known: dict[str, Any]) -> Iterator[Event | Place]:
        return copilot_cli.EDITOR.read_log(lines_from, start, known)


EDITOR = VsCode()
