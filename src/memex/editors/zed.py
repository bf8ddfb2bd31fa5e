"""Zed, which has MCP servers and no hooks."""

from pathlib import Path

from memex.editors.base import Editor
from memex.editors.settings_files import RELAXED, Machine, Servers, SettingsFile, Setup


class Zed(Editor):
    name = "zed"
    title = "Zed"
    mcp_names = ("zed",)
    rule_files = (
        *(".rules", ".cursorrules", ".windsurfrules", ".clinerules", ".github/copilot-instructions.md"),
        *("AGENT.md", "AGENTS.md", "CLAUDE.md", "GEMINI.md"),
    )
    loads_one_rule_file = True

    def setup(self, machine: Machine, project: Path) -> Setup:
        usual = machine.dot_config / ("Zed" if machine.system == "win32" else "zed")
        flatpaks = [app / "config/zed" for app in sorted((machine.home / ".var/app").glob("dev.zed.Zed*"))]
        homes = [usual, *flatpaks] if usual.exists() else flatpaks or [usual]
        next_step = "open a new agent thread; it reads a project's own settings once you trust the project"
        # No program is looked for: on Linux, zed may be the daemon of ZFS.
        install_markers = [usual, *(flatpak.parent for flatpak in flatpaks)]
        return Setup(
            self.name,
            self.title,
            install_markers,
            None,
            _settings_in(homes),
            _settings_in([project / ".zed"]),
            next_step,
        )


def _settings_in(folders: list[Path]) -> list[SettingsFile]:
    return [Servers(folder / "settings.json", "context_servers", RELAXED) for folder in folders]


EDITOR = Zed()
