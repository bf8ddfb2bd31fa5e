"""Descriptions of the files in which an editor lists its MCP servers and hooks."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

TIMEOUT_SECONDS = 5


class Syntax(NamedTuple):
    """What an editor accepts beyond strict JSON."""

    comments: bool = False
    trailing_commas: bool = False


STRICT, COMMENTS, RELAXED = Syntax(), Syntax(comments=True), Syntax(comments=True, trailing_commas=True)


class Machine(NamedTuple):
    """The operating system, home folder and environment, which decide where an editor's files are."""

    system: str
    home: Path
    environ: Mapping[str, str]

    @classmethod
    def this(cls) -> "Machine":
        return cls(sys.platform, Path.home(), os.environ)

    def folder(self, variable: str, default: str) -> Path:
        """Return the folder that `variable` names, or else `default` under the home folder."""
        return Path(self.environ.get(variable) or self.home / default)

    @property
    def applications(self) -> Path:
        """The system's usual folder for the settings of applications."""
        if self.system == "darwin":
            return self.home / "Library/Application Support"
        if self.system == "win32":
            return self.folder("APPDATA", "AppData/Roaming")
        return self.folder("XDG_CONFIG_HOME", ".config")

    @property
    def dot_config(self) -> Path:
        """The settings folder of programs that use ~/.config on a Mac too."""
        return self.home / ".config" if self.system == "darwin" else self.applications


class Servers(NamedTuple):
    """A file that lists MCP servers under `key`. Memex's entry is called `name`.

    A `typed` entry has `"type": "stdio"`. `passed_on` names variables for the entry's `env_vars`, without
    which the editor would withhold them. A `joined` entry has the program and its arguments in one list,
    `command`, and its variables in `environment`.
    """

    path: Path
    key: str = "mcpServers"
    syntax: Syntax = STRICT
    typed: bool = False
    name: str = "memex"
    passed_on: tuple[str, ...] = ()
    joined: bool = False


class Hooks(NamedTuple):
    """A file that lists hooks.

    `events` maps each event to its matcher, if any. `handler` holds the fields that go beside the command,
    and `timeouts` overrides its timeout by event. A `nested` file wraps each handler in a list of its own, as
    Claude Code does. `required` holds top-level fields that the editor needs.
    """

    path: Path
    events: Mapping[str, str]
    handler: Mapping[str, Any]
    nested: bool = False
    syntax: Syntax = STRICT
    required: Mapping[str, Any] = {}
    timeouts: Mapping[str, int] = {}


class Plugin(NamedTuple):
    """A script that runs the hook, written wholly by Memex from `template` and the hook's command."""

    path: Path
    template: Path


SettingsFile = Servers | Hooks | Plugin


class Setup(NamedTuple):
    """An editor's settings files on one machine.

    The editor is installed if one of `install_markers` exists, or `program` is on the PATH. `next_step` is
    what the user must still do after `init`. `powershell` is true if it runs hooks in PowerShell on Windows.
    """

    name: str
    title: str
    install_markers: list[Path]
    program: str | None
    for_user: list[SettingsFile]
    for_project: list[SettingsFile]
    next_step: str
    powershell: bool = False

    @property
    def is_installed(self) -> bool:
        import shutil

        return any(path.exists() for path in self.install_markers) or bool(
            self.program and shutil.which(self.program)
        )


def hook_events(names: str, **matched: str) -> dict[str, str]:
    """Return the events in `names`, with no matcher, and those in `matched` with theirs."""
    return dict.fromkeys(names.split(), "") | matched
