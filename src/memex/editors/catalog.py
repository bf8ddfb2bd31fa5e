"""The list of supported editors, and finding which of them sent a hook's payload."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from memex.domain.errors import InvalidInputError
from memex.domain.hooks import HookEvent
from memex.domain.untrusted import Object
from memex.editors.base import Editor, event_name

if TYPE_CHECKING:  # Only setup needs these, and hooks must start fast.
    from memex.editors.settings_files import Machine, Setup

# Each has a module of that name, with an `EDITOR`. If a payload could be from two, the first wins.
NAMES = (
    "claude-code",
    "claude-desktop",
    "cursor",
    "windsurf",
    "copilot-cli",
    "gemini-cli",
    "vscode",
    "zed",
    "codex",
    "opencode",
)
ALIASES = {
    "claude": "claude-code",
    "gemini": "gemini-cli",
    "vs-code": "vscode",
    "code": "vscode",
    "copilot": "copilot-cli",
}


def get_editor(name: str) -> Editor:
    """Return the editor with this name or alias. Its module is imported only now, to keep hooks fast."""
    editor: Editor = import_module(f"memex.editors.{ALIASES.get(name, name).replace('-', '_')}").EDITOR
    return editor


def editors() -> Iterator[Editor]:
    return map(get_editor, NAMES)


def setups(machine: "Machine", project: Path) -> dict[str, "Setup"]:
    """Return each editor's settings files on this machine, by the editor's name."""
    return {editor.name: editor.setup(machine, project) for editor in editors()}


def mcp_client(name: str) -> str | None:
    """Return the name of the editor that calls itself so to an MCP server, or None if it is unknown."""
    return next((editor.name for editor in editors() if name.lower().startswith(editor.mcp_names)), None)


def sender_of(payload: Object, installed_for: str | None) -> Editor:
    """Return the editor that sent a payload.

    That is the one the hook was installed for, unless the payload is from another editor that runs the same
    hooks. For a hook that names no editor, the payload's keys decide.
    """
    if installed_for in NAMES:
        host = get_editor(installed_for)
        others = (get_editor(name) for name, key in host.also_run_by if key in payload)
        return next((editor for editor in others if editor.sent_payload(payload)), host)
    return next((editor for editor in editors() if editor.sent_payload(payload)), get_editor("claude-code"))


def event_of(editor: Editor, payload: Object, kind_given: str) -> HookEvent | None:
    """Convert a payload to a `HookEvent`, or return None for an event that Memex ignores.

    `kind_given` is the kind to assume if the payload names no event.
    """
    name = event_name(payload).lower()
    if not (name or kind_given):
        raise InvalidInputError("the payload names no event")
    kind = editor.events.get(name) if name else kind_given
    return editor.hook_event(kind, payload) if kind else None
