"""Cursor: its settings and hook payloads. Turns come from the payloads, not from a transcript."""

import os
from pathlib import Path

from memex.domain.hooks import HookEvent
from memex.domain.untrusted import Object, text_in
from memex.editors.base import COMMON_EVENTS, Editor, event_name
from memex.editors.settings_files import (
    TIMEOUT_SECONDS,
    Hooks,
    Machine,
    Servers,
    SettingsFile,
    Setup,
    hook_events,
)


class Cursor(Editor):
    name = "cursor"
    title = "Cursor"
    mcp_names = ("cursor",)
    rule_files = (".cursor/rules/*.mdc", ".cursor/rules/*.md", ".cursorrules", "AGENTS.md")
    events = COMMON_EVENTS | {
        "beforesubmitprompt": "prompt",
        "afterfileedit": "post",
        "afteragentresponse": "stop",
    }

    def setup(self, machine: Machine, project: Path) -> Setup:
        events = hook_events(
            "sessionStart beforeSubmitPrompt postToolUse postToolUseFailure afterFileEdit afterAgentResponse"
            " preCompact stop"
        )

        def files(folder: Path) -> list[SettingsFile]:
            hooks = Hooks(
                folder / "hooks.json", events, {"timeout": TIMEOUT_SECONDS}, required={"version": 1}
            )
            return [Servers(folder / "mcp.json", typed=True), hooks]

        home = machine.home / ".cursor"
        user, local = files(home), files(project / ".cursor")
        return Setup(self.name, self.title, [home], "cursor", user, local, "restart it", powershell=True)

    def sent_payload(self, payload: Object) -> bool:
        return "cursor_version" in payload

    def hook_event(self, kind: str, payload: Object) -> HookEvent | None:
        common = {
            "cwd": _workspace(payload) or payload.get("cwd"),
            "session_id": text_in(payload, "conversation_id", "session_id"),
            "last_assistant_message": text_in(payload, "text", "last_assistant_message"),
        }
        event = super().hook_event(kind, payload | common)
        ignores_output = kind == "prompt" or event_name(payload) == "afterFileEdit"
        return event and event._replace(can_inject=not ignores_output, can_hold=True)

    def reply(self, payload: Object, context: str) -> Object:
        if self.events.get(event_name(payload).lower(), "prompt" if "prompt" in payload else "") == "prompt":
            return {"continue": True}
        return {"additional_context": context} if context else {}


def _workspace(payload: Object) -> str:
    """Return the first workspace root. `cwd` is no use, since a user's hooks run in Cursor's own folder."""
    roots = payload.get("workspace_roots")
    root = text_in({"root": roots[0]}, "root") if isinstance(roots, list) and roots else ""
    return root[1:] if os.name == "nt" and root[2:3] == ":" else root  # As in /c:/work.


EDITOR = Cursor()
