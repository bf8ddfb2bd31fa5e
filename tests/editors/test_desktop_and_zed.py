"""The editors that have MCP servers and no hooks, on mock folders."""

import json
from pathlib import Path

from memex.editors import catalog
from memex.editors.settings_files import Machine
from memex.editors.setup import installer
from memex.editors.setup.installer import Launch

OURS = {"command": "/opt/memex", "args": ["mcp"]}
THEIRS = {"glossary": {"command": "glossary-server"}}
DESKTOP_FILE = "Claude/claude_desktop_config.json"


def setup_of(name, system):
    return catalog.setups(Machine(system, Path.home(), {}), Path.cwd())[name]


def planned(name, system="linux", launch=Launch(["/opt/memex"], {})):  # noqa: B008
    setup = setup_of(name, system)
    changes = installer.plan(setup, setup.for_user, launch, system == "win32")
    return {change.path.relative_to(Path.home()).as_posix(): json.loads(change.after) for change in changes}


def write_servers(name, servers):
    (path := Path.home() / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"mcpServers": servers}))


def test_a_packaged_desktop_gets_no_file_that_would_hide_the_users_servers():
    (Path.home() / "AppData/Local/Packages/Claude_x1").mkdir(parents=True)
    assert setup_of("claude-desktop", "win32").is_installed
    usual = f"AppData/Roaming/{DESKTOP_FILE}"
    write_servers(usual, THEIRS)
    assert planned("claude-desktop", "win32") == {usual: {"mcpServers": THEIRS | {"memex-chat": OURS}}}
    own_copy = f"AppData/Local/Packages/Claude_x1/LocalCache/Roaming/{DESKTOP_FILE}"
    write_servers(own_copy, {})
    assert list(planned("claude-desktop", "win32")) == [own_copy]


def test_desktops_entry_gives_up_the_name_of_claude_codes_and_keeps_the_users_choices():
    chosen, file = OURS | {"args": ["mcp", "--tools", "graph"]}, f".config/{DESKTOP_FILE}"
    write_servers(file, THEIRS | {"memex": chosen})
    assert planned("claude-desktop") == {file: {"mcpServers": THEIRS | {"memex-chat": chosen}}}
    assert planned("claude-desktop", launch=None) == {file: {"mcpServers": THEIRS}}


def test_zed_is_set_up_where_it_is_installed_and_zfs_is_not_taken_for_it(monkeypatch):
    Path("zed").touch(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()))
    assert not setup_of("zed", "linux").is_installed
    (Path.home() / ".var/app/dev.zed.Zed/config").mkdir(parents=True)
    flatpak = ".var/app/dev.zed.Zed/config/zed/settings.json"
    assert (setup_of("zed", "linux").is_installed, list(planned("zed"))) == (True, [flatpak])
    (Path.home() / ".config/zed").mkdir(parents=True)
    assert list(planned("zed")) == [".config/zed/settings.json", flatpak]


def test_init_says_what_would_undo_or_ignore_the_entry(cli):
    advice = " ".join(cli("init", "--editor", "claude-desktop", "--editor", "zed", "--json")["next"])
    assert ("quit it fully" in advice, "once you trust the project" in advice) == (True, True)
