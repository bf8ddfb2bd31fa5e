"""VS Code's Copilot agent: its settings and hook payloads. Its replies come from its transcript."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memex.domain.hooks import HookEvent
from memex.domain.untrusted import Object, object_in
from memex.editors import copilot_cli
from memex.editors.base import Editor, LinesFrom
from memex.editors.events import Checkpoint, Event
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
    title = "VS Code"
    mcp_names = ("visual studio code",)
    rule_files = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", ".claude/rules/*.md")
    also_run_by = (("copilot-cli", "timestamp"),)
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
        next_step = "reload the window, and trust the memex server when asked"
        return Setup(self.name, self.title, [profile], "code", user, local, next_step, powershell=True)

    def sent_payload(self, payload: Object) -> bool:
        return "timestamp" in payload and not copilot_cli.EDITOR.sent_payload(payload)

    def hook_event(self, kind: str, payload: Object) -> HookEvent | None:
        event = super().hook_event(kind, payload)
        if event and (call := event.call) and call.name == "run_in_terminal" and call.failed is None:
            # The output has no exit code, so the command succeeded or is still running.
            arguments = object_in(payload.get("tool_input"))
            is_running = arguments.get("isBackground") or arguments.get("mode") == "async"
            has_ended = not is_running and not any(sign in call.output for sign in _STILL_RUNNING)
            return event._replace(call=call._replace(exited_ok=has_ended))
        return event

    def read_log(
        self, lines_from: LinesFrom, start: int, known: dict[str, Any]
    ) -> Iterator[Event | Checkpoint]:
        return copilot_cli.EDITOR.read_log(lines_from, start, known)


EDITOR = VsCode()
