"""Claude Desktop, which has MCP servers and no hooks."""

from pathlib import Path

from memex.editors.base import Editor
from memex.editors.settings_files import Machine, Servers, SettingsFile, Setup

_FILE = "claude_desktop_config.json"


class ClaudeDesktop(Editor):
    name = "claude-desktop"
    title = "Claude Desktop"

    def setup(self, machine: Machine, project: Path) -> Setup:
        usual = machine.applications / "Claude" / _FILE
        packages = []
        if machine.system == "win32":
            packages = sorted((machine.folder("LOCALAPPDATA", "AppData/Local") / "Packages").glob("Claude_*"))
        # A Windows package's copy hides the usual file, so edit a copy that exists, but never create one.
        copies = [package / "LocalCache/Roaming/Claude" / _FILE for package in packages]
        paths = dict.fromkeys(copy if copy.exists() else usual for copy in copies or [usual])
        # Named "memex", it would replace Claude Code's server in the Code tab, and not know the project.
        files: list[SettingsFile] = [Servers(path, name="memex-chat") for path in paths]
        next_step = (
            "if it is running, it may undo this: quit it fully, run memex init again, and then open it"
        )
        return Setup(self.name, self.title, [usual.parent, *packages], None, files, [], next_step)


EDITOR = ClaudeDesktop()
