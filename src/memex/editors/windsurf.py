"""Windsurf's Cascade: its settings and hook payloads, which hold its turns. Its hooks cannot add context."""

from pathlib import Path

from memex.domain.hooks import HookEvent
from memex.domain.untrusted import Object, object_in, text_in
from memex.editors.base import Editor
from memex.editors.settings_files import COMMENTS, Hooks, Machine, Servers, SettingsFile, Setup, hook_events

_EVENTS = {
    "pre_user_prompt": "prompt",
    "post_write_code": "post",
    "post_run_command": "post",
    "post_cascade_response": "stop",
    "post_cascade_response_with_transcript": "stop",
}


class Windsurf(Editor):
    name = "windsurf"
    title = "Windsurf"
    mcp_names = ("windsurf",)
    rule_files = ("AGENTS.md",)
    events = _EVENTS

    def setup(self, machine: Machine, project: Path) -> Setup:
        home, devin = machine.home / ".codeium/windsurf", machine.dot_config / "devin"
        events = hook_events("pre_user_prompt post_write_code post_run_command post_cascade_response")
        user, local = (
            Hooks(folder / "hooks.json", events, {"show_output": False})
            for folder in (home, project / ".windsurf")
        )
        files: list[SettingsFile] = [Servers(home / "mcp_config.json"), user]
        if devin.is_dir():  # Under its new name, Devin Desktop, it has a second agent with its own file.
            files.append(Servers(devin / "config.json", syntax=COMMENTS))
        next_step = "restart it; its hooks cannot inject, so its agent recalls through the MCP tools"
        return Setup(
            self.name, self.title, [home, devin], "windsurf", files, [local], next_step, powershell=True
        )

    def sent_payload(self, payload: Object) -> bool:
        return "agent_action_name" in payload

    def hook_event(self, kind: str, payload: Object) -> HookEvent | None:
        fields = payload | object_in(payload.get("tool_info"))
        common = {
            "session_id": fields.get("trajectory_id"),
            "prompt": fields.get("user_prompt"),
            # Each step of the turn comes under a heading, and the last response is the answer.
            "last_assistant_message": text_in(fields, "response").rpartition("### Planner Response")[2],
            "tool_name": "Shell" if "command_line" in fields else "Edit",
        }
        event = super().hook_event(kind, fields | common)
        return event and event._replace(can_inject=False)


EDITOR = Windsurf()
