"""Zed, which has MCP servers and no hooks."""

from pathlib import Path

from memex.editors.editor import Editor
from memex.editors.settings_files import RELAXED, Machine, Servers, Setup


class Zed(Editor):
    name = "zed"

    def setup(self, machine: Machine, project: Path) -> Setup:
        home = machine.dot_config / ("Zed" if machine.system == "win32" else "zed")
        user, local = (
            Servers(folder / "settings.json", "context_servers", RELAXED)
            for folder in (home, project / ".zed")
        )
        return Setup(self.name, "Zed", [home], "zed", [user], [local], "open a new agent thread")


EDITOR = Zed()
