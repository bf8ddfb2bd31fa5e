"""Where each editor keeps its MCP servers and hooks, and in what shape."""

import os
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from memex.frontends.editors.jsonc import Syntax
from memex.frontends.hooks.payloads import CLAUDE_CODE, CODEX, CURSOR, GEMINI, VS_CODE, WINDSURF

_SECONDS = 5
_STRICT = Syntax()
_COMMENTS, _RELAXED = Syntax(comments=True), Syntax(comments=True, trailing_commas=True)


class Machine(NamedTuple):
    system: str
    home: Path
    environ: Mapping[str, str]

    @classmethod
    def this(cls) -> "Machine":
        return cls(sys.platform, Path.home(), os.environ)

    def folder(self, variable: str, default: str) -> Path:
        return Path(self.environ.get(variable) or self.home / default)

    @property
    def applications(self) -> Path:
        if self.system == "darwin":
            return self.home / "Library/Application Support"
        if self.system == "win32":
            return self.folder("APPDATA", "AppData/Roaming")
        return self.folder("XDG_CONFIG_HOME", ".config")

    @property
    def dot_config(self) -> Path:
        """For programs that use ~/.config on a Mac too."""
        return self.home / ".config" if self.system == "darwin" else self.applications


@dataclass(frozen=True)
class Servers:
    """A file that lists MCP servers under `key`."""

    path: Path
    key: str = "mcpServers"
    syntax: Syntax = _STRICT
    typed: bool = False


@dataclass(frozen=True)
class Hooks:
    """`events` gives each event's matcher, if any. `handler` is what goes beside the command."""

    path: Path
    events: Mapping[str, str]
    handler: Mapping[str, Any]
    nested: bool = False
    syntax: Syntax = _STRICT
    required: Mapping[str, Any] = field(default_factory=dict)
    timeouts: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Editor:
    """`traces` are folders that show it to be installed. `then` is what the user must still do."""

    name: str
    title: str
    traces: list[Path]
    program: str | None
    for_user: list[Servers | Hooks]
    for_project: list[Servers | Hooks]
    then: str
    powershell: bool = False

    @property
    def is_installed(self) -> bool:
        return any(path.exists() for path in self.traces) or bool(self.program and shutil.which(self.program))


def editors(machine: Machine, project: Path) -> dict[str, Editor]:
    makers = (_claude_code, _claude_desktop, _cursor, _windsurf, _vs_code, _zed, _codex, _gemini)
    return {editor.name: editor for editor in (make(machine, project) for make in makers)}


def _events(names: str, **matched: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), "") | matched


def _claude_code(machine: Machine, project: Path) -> Editor:
    folder = machine.folder("CLAUDE_CONFIG_DIR", ".claude")
    state = machine.folder("CLAUDE_CONFIG_DIR", "") / ".claude.json"
    tools = "Bash|PowerShell|Edit|MultiEdit|Write"
    events = _events(
        "SessionStart UserPromptSubmit PreCompact Stop SubagentStop SessionEnd",
        PostToolUse=tools,
        PostToolUseFailure=tools,
    )
    # A command names a path on this machine, so a project gets it in the file that is not committed.
    user, local = (
        Hooks(path, events, {"type": "command", "timeout": _SECONDS}, nested=True)
        for path in (folder / "settings.json", project / ".claude/settings.local.json")
    )
    return Editor(
        CLAUDE_CODE,
        "Claude Code",
        [folder, state],
        "claude",
        [Servers(state, typed=True), user],
        [Servers(project / ".mcp.json", typed=True), local],
        "start a new session",
    )


def _claude_desktop(machine: Machine, _project: Path) -> Editor:
    packages = machine.folder("LOCALAPPDATA", "AppData/Local") / "Packages"
    packaged = [path / "LocalCache/Roaming/Claude" for path in sorted(packages.glob("Claude_*"))]
    folders = packaged if packaged and machine.system == "win32" else [machine.applications / "Claude"]
    files: list[Servers | Hooks] = [Servers(folder / "claude_desktop_config.json") for folder in folders]
    return Editor(
        "claude-desktop", "Claude Desktop", folders, None, files, [], "quit it fully and open it again"
    )


def _cursor(machine: Machine, project: Path) -> Editor:
    events = _events(
        "sessionStart beforeSubmitPrompt postToolUse postToolUseFailure afterFileEdit afterAgentResponse"
        " preCompact stop"
    )

    def files(folder: Path) -> list[Servers | Hooks]:
        hooks = Hooks(folder / "hooks.json", events, {"timeout": _SECONDS}, required={"version": 1})
        return [Servers(folder / "mcp.json", typed=True), hooks]

    home = machine.home / ".cursor"
    return Editor(
        CURSOR, "Cursor", [home], "cursor", files(home), files(project / ".cursor"), "restart it", True
    )


def _windsurf(machine: Machine, project: Path) -> Editor:
    folder, devin = machine.home / ".codeium/windsurf", machine.dot_config / "devin"
    events = _events("pre_user_prompt post_write_code post_run_command post_cascade_response")
    user, local = (
        Hooks(each / "hooks.json", events, {"show_output": False}) for each in (folder, project / ".windsurf")
    )
    # Renamed Devin Desktop, it has a second agent, with a file of its own.
    second = [Servers(devin / "config.json", syntax=_COMMENTS)] if devin.is_dir() else []
    files: list[Servers | Hooks] = [Servers(folder / "mcp_config.json"), user, *second]
    then = "restart it; its hooks cannot inject, so its agent recalls through the MCP tools"
    return Editor(WINDSURF, "Windsurf", [folder, devin], "windsurf", files, [local], then, True)


def _vs_code(machine: Machine, project: Path) -> Editor:
    profile = machine.applications / "Code/User"
    events = _events("SessionStart UserPromptSubmit PostToolUse PreCompact Stop")

    def files(servers: Path, hooks: Path) -> list[Servers | Hooks]:
        return [
            Servers(servers / "mcp.json", "servers", _RELAXED, typed=True),
            Hooks(
                hooks / "hooks/memex.json", events, {"type": "command", "timeout": _SECONDS}, syntax=_RELAXED
            ),
        ]

    user, local = files(profile, machine.home / ".copilot"), files(project / ".vscode", project / ".github")
    then = "reload the window, and trust the memex server when asked"
    return Editor(VS_CODE, "VS Code", [profile], "code", user, local, then, True)


def _zed(machine: Machine, project: Path) -> Editor:
    folder = machine.dot_config / ("Zed" if machine.system == "win32" else "zed")
    user, local = (
        Servers(each / "settings.json", "context_servers", _RELAXED) for each in (folder, project / ".zed")
    )
    return Editor("zed", "Zed", [folder], "zed", [user], [local], "open a new agent thread")


def _codex(machine: Machine, project: Path) -> Editor:
    events = _events("SessionStart UserPromptSubmit PostToolUse PreCompact Stop SessionEnd")

    def files(folder: Path) -> list[Servers | Hooks]:
        handler = {"type": "command", "timeout": _SECONDS}
        hooks = Hooks(folder / "hooks.json", events, handler, nested=True, timeouts={"SessionEnd": 3})
        return [Servers(folder / "config.toml", "mcp_servers"), hooks]

    home = machine.folder("CODEX_HOME", ".codex")
    then = "start it, run /hooks and trust the memex hooks; until then it skips them"
    return Editor(CODEX, "Codex", [home], "codex", files(home), files(project / ".codex"), then, True)


def _gemini(machine: Machine, project: Path) -> Editor:
    events = _events(
        "SessionStart BeforeAgent AfterAgent PreCompress SessionEnd",
        AfterTool="run_shell_command|write_file|replace",
    )

    def files(folder: Path) -> list[Servers | Hooks]:
        path, handler = folder / "settings.json", {"type": "command", "timeout": _SECONDS * 1000}
        return [Servers(path, syntax=_COMMENTS), Hooks(path, events, handler, nested=True, syntax=_COMMENTS)]

    home = machine.home / ".gemini"
    return Editor(
        GEMINI,
        "Gemini CLI",
        [home],
        "gemini",
        files(home),
        files(project / ".gemini"),
        "start a new session",
        True,
    )
