"""The list of editors, and which of them sent a payload."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from memex.domain.errors import InvalidInputError
from memex.domain.hooks import HookEvent
from memex.domain.loose_json import Object
from memex.editors.editor import Editor
from memex.editors.payloads import event_name

if TYPE_CHECKING:  # Hooks load this module, and set nothing up.
    from memex.editors.settings_files import Machine, Setup

# Each has a module of that name, with an `EDITOR`. Where a payload's keys fit two, the first is taken.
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


def named(name: str) -> Editor:
    editor: Editor = import_module(f"memex.editors.{ALIASES.get(name, name).replace('-', '_')}").EDITOR
    return editor


def editors() -> Iterator[Editor]:
    return map(named, NAMES)


def setups(machine: "Machine", project: Path) -> dict[str, "Setup"]:
    return {editor.name: editor.setup(machine, project) for editor in editors()}


def sender_of(payload: Object, installed_for: str | None) -> Editor:
    """Return the editor that the hook was installed for, unless another that runs its hooks sent this.

    A hook that names no editor has only the payload's keys to go by.
    """
    if installed_for in NAMES:
        host = named(installed_for)
        guests = (named(name) for name, key in host.guests if key in payload)
        return next((guest for guest in guests if guest.sent(payload)), host)
    return next((editor for editor in editors() if editor.sent(payload)), named("claude-code"))


def event_of(editor: Editor, payload: Object, kind_given: str) -> HookEvent | None:
    """Translate a payload, or return None for an event that Memex has no use for."""
    name = event_name(payload).lower()
    if not (name or kind_given):
        raise InvalidInputError("the payload names no event")
    kind = editor.events.get(name) if name else kind_given
    return editor.hook_event(kind, payload) if kind else None
