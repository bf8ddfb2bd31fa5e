"""Claude Desktop, which has MCP servers and no hooks."""

from pathlib import Path

from memex.editors.editor import Editor
from memex.editors.settings_files import Machine, Servers, SettingsFile, Setup


class ClaudeDesktop(Editor):
    name = "claude-desktop"

    def setup(self, machine: Machine, project: Path) -> Setup:
        packages = machine.folder("LOCALAPPDATA", "AppData/Local") / "Packages"
        packaged = [path / "LocalCache/Roaming/Claude" for path in sorted(packages.glob("Claude_*"))]
        folders = packaged if packaged and machine.system == "win32" else [machine.applications / "Claude"]
        files: list[SettingsFile] = [Servers(folder / "claude_desktop_config.json") for folder in folders]
        return Setup(self.name, "Claude Desktop", folders, None, files, [], "quit it fully and open it again")


EDITOR = ClaudeDesktop()
