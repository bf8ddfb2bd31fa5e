import json
import math
import shlex
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memex import InvalidInputError, StorageError
from memex.domain import settings
from memex.domain.version import VERSION
from memex.editors import catalog
from memex.editors.base import PROBE
from memex.editors.settings_files import Machine, Syntax
from memex.editors.setup import installer
from memex.editors.setup.installer import Launch
from memex.editors.setup.jsonc import Document
from memex.frontends.hooks.main import Run
from tests.helpers import run, run_json
from tests.providers.server import Reply

LAUNCH = Launch(["/opt/my tools/memex"], {})
RELAXED = Syntax(comments=True, trailing_commas=True)
THEIRS = {
    ".claude/settings.json": json.dumps(
        {
            "permissions": {"allow": ["Bash(ls)"]},
            "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]},
        },
        indent=4,
    ),
    ".claude.json": '{"mcpServers": {"other": {"command": "x"}}, "note": "Привет \\u2713"}',
    ".cursor/hooks.json": '{\r\n\t"version": 1,\r\n\t"hooks": {\r\n'
    '\t\t"stop": [{"command": "memex hook stop"}]\r\n\t}\r\n}\r\n',
    ".gemini/settings.json": '\ufeff{\n  // Mine\n  "theme": "dusk" // too\n}\n',
    ".config/zed/settings.json": '// Zed\n{\n  "url": "http://x/*y*/",\n  "context_servers": {\n'
    "    /* none */\n  },\n}\n",
    ".config/Code/User/mcp.json": '{\n  "servers": {\n    "a": {"command": "a"}, // first\n  },\n}',
    ".codex/config.toml": '# Mine\nmodel = "demo"\n\n[mcp_servers.other] # theirs\ncommand = "x"',
}


def init(using=LAUNCH, system="linux", project=False):
    machine = Machine(system, Path.home(), {})
    changes = [
        change
        for editor in catalog.setups(machine, Path.cwd()).values()
        for change in installer.plan(
            editor, editor.for_project if project else editor.for_user, using, system == "win32"
        )
    ]
    for change in changes:
        installer.apply(change, Path.home().parent / "backups")
    return [change for change in changes if change.before != change.after]


def write(name, text):
    (path := Path.home() / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def read(name):
    return Document((Path.home() / name).read_bytes().decode(), RELAXED, name).get([])


def test_twice_in_and_once_out_leaves_every_byte(tmp_path):
    paths = {write(name, text): text for name, text in THEIRS.items()}
    init()
    assert init() == []
    assert sorted(path.read_bytes().decode() for path in (tmp_path / "backups").iterdir()) == sorted(
        THEIRS.values()
    )
    assert read(".claude/settings.json")["permissions"] == {"allow": ["Bash(ls)"]}
    assert (
        len(read(".claude/settings.json")["hooks"]["Stop"])
        == len(read(".cursor/hooks.json")["hooks"]["stop"])
        == 2
    )
    init(None)
    assert {path: path.read_bytes().decode() for path in paths} == paths
    assert not [
        path for path in Path.home().rglob("*.*") if path.is_file() and "my tools" in path.read_text()
    ]


def test_each_editor_gets_its_own_shape_and_unit():
    init()
    server, hook = {"command": LAUNCH.program[0], "args": ["mcp"]}, "'/opt/my tools/memex' hook --agent "

    def nested(agent, timeout):
        return [{"hooks": [{"command": hook + agent, "type": "command", "timeout": timeout}]}]

    assert read(".claude/settings.json")["hooks"]["Stop"] == nested("claude-code", 5)
    assert read(".gemini/settings.json")["hooks"]["BeforeAgent"] == nested("gemini-cli", 5000)
    assert read(".codex/hooks.json")["hooks"]["SessionEnd"] == nested("codex", 3)
    assert read(".copilot/hooks/memex.json")["hooks"]["Stop"] == nested("vscode", 5)[0]["hooks"]
    assert read(".cursor/hooks.json")["version"] == 1
    assert read(".cursor/hooks.json")["hooks"]["stop"] == [{"command": hook + "cursor", "timeout": 5}]
    assert read(".codeium/windsurf/hooks.json")["hooks"]["pre_user_prompt"] == [
        {"command": hook + "windsurf", "show_output": False}
    ]
    assert read(".config/Code/User/mcp.json") == {"servers": {"memex": {"type": "stdio", **server}}}
    assert read(".config/zed/settings.json") == {"context_servers": {"memex": server}}
    of_codex = tomllib.loads((Path.home() / ".codex/config.toml").read_text())["mcp_servers"]["memex"]
    assert ("OLLAMA_HOST" in of_codex.pop("env_vars"), of_codex) == (True, server)


@pytest.mark.parametrize(
    ("system", "folder", "zed"),
    [
        ("darwin", "Library/Application Support", ".config/zed"),
        ("win32", "AppData/Roaming", "AppData/Roaming/Zed"),
    ],
)
def test_the_paths_of_other_systems(system, folder, zed):
    written = {change.path.relative_to(Path.home()).as_posix() for change in init(system=system)}
    assert {
        f"{folder}/Claude/claude_desktop_config.json",
        f"{folder}/Code/User/mcp.json",
        f"{zed}/settings.json",
    } < written


def test_windows_commands_and_packaged_apps():
    write("AppData/Local/Packages/Claude_x1/LocalCache/Roaming/Claude/claude_desktop_config.json", "")
    program = Launch([r"C:\Users\Wren Ash\memex.exe"], {"kb": "work"})
    assert any("Claude_x1" in str(change.path) for change in init(program, "win32"))
    line = '"C:/Users/Wren Ash/memex.exe" hook --agent {} --kb work'
    assert read(".claude/settings.json")["hooks"]["Stop"][0]["hooks"][0]["command"] == line.format(
        "claude-code"
    )
    assert read(".gemini/settings.json")["hooks"]["AfterAgent"][0]["hooks"][0][
        "command"
    ] == "& " + line.format("gemini-cli")
    assert init(program, "win32") == []


def test_a_moved_program_is_followed_and_the_users_choices_stay():
    entry = {"command": "memex", "args": ["mcp", "--tools", "graph"], "env": {"A": "b"}, "disabled": False}
    write(".cursor/mcp.json", json.dumps({"mcpServers": {"memex": entry}}))
    init(Launch(["/old/memex"], {"kb": "old"}))
    init()
    assert read(".cursor/mcp.json")["mcpServers"]["memex"] == entry | {
        "type": "stdio",
        "command": LAUNCH.program[0],
    }
    assert not [path for path in Path.home().rglob("*.*") if path.is_file() and "old" in path.read_text()]


def test_a_link_stays_a_link_and_a_mode_stays():
    real = write("dotfiles/claude.json", "{}")
    real.chmod(0o640)
    (link := Path.home() / ".claude.json").symlink_to(real)
    init()
    assert link.is_symlink()
    assert "memex" in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (".claude/settings.json", "{\n// mine\n}", "line 2.*comment"),
        (".gemini/settings.json", '{"a": 1,}', "trailing comma"),
        (".cursor/mcp.json", '{"a": 1 "b": 2}', "comma"),
        (".cursor/mcp.json", "[]", "should hold an object"),
        (".cursor/hooks.json", '{"hooks": {"stop": "x"}}', "hooks.stop should be a list"),
        (".cursor/mcp.json", '{"mcpServers": {"memex": {"url": "x"}}}', "another MCP server"),
        (".codex/config.toml", "model = ", "not valid TOML"),
    ],
)
def test_a_file_that_cannot_be_understood_stops_everything(name, text, cause):
    path = write(name, text)
    with pytest.raises(InvalidInputError, match=cause):
        init()
    assert [each for each in Path.home().rglob("*") if each.is_file()] == [path]
    assert path.read_text() == text


_VALUES = st.recursive(
    st.integers() | st.text('a"/*\\é', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=6,
)


@given(
    st.dictionaries(st.sampled_from("abc"), _VALUES),
    st.sampled_from([None, 2, "\t"]),
    _VALUES,
    st.sampled_from("abc"),
)
def test_edits_agree_with_plain_json(before, indent, value, name):
    document = Document(text := json.dumps(before, indent=indent), Syntax(), "test")
    document.set(["x", "y", 0], value)
    assert json.loads(document.text) == before | {"x": {"y": [value]}}
    document.remove(["x", "y", 0])
    assert document.text == text
    document.remove([name])
    assert json.loads(document.text) == {key: item for key, item in before.items() if key != name}


def test_a_named_vault_is_given_to_the_server_alone():
    init(Launch.of(settings.load(vaults=["notes"])))
    assert read(".cursor/mcp.json")["mcpServers"]["memex"]["env"]["MEMEX_VAULTS"] == str(Path.cwd() / "notes")
    assert "notes" not in read(".cursor/hooks.json")["hooks"]["stop"][0]["command"]


def test_removing_from_a_file_with_mixed_line_ends_takes_nothing_else():
    document = Document('{\r\n "a": 1, // mine\n "memex": 2,\n "b": 3\n}', RELAXED, "test")
    document.remove(["memex"])
    assert document.text == '{\r\n "a": 1, // mine\n "b": 3\n}'


def test_a_file_that_cannot_be_replaced_is_named_and_stays(monkeypatch):
    path, replace = write(".claude.json", "{}"), Path.replace

    def held_open(draft, target):
        if target == path:
            raise PermissionError(13, "Access is denied")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", held_open)
    with pytest.raises(StorageError, match=r"claude\.json \(Access is denied\); close its editor"):
        init()
    assert (list(Path.home().iterdir()), path.read_text()) == ([path], "{}")


def test_the_command_is_lasting(monkeypatch, tmp_path):
    [program] = Launch.of(settings.load()).program
    assert Path(program).is_absolute()
    assert shlex.split(Launch([program], {}).hook("codex", False, False))[0] == program
    monkeypatch.setattr(installer.shutil, "which", lambda *_, **__: None)
    assert Launch.of(settings.load()).program == [sys.executable, "-P", "-m", "memex"]
    monkeypatch.setattr(sys, "executable", str(tmp_path / ".cache/uv/archive-v0/x/bin/python"))
    with pytest.raises(InvalidInputError, match="for good"):
        Launch.of(settings.load())


@pytest.mark.long
def test_init_and_doctor(no_model, data, monkeypatch):
    monkeypatch.setenv("PATH", "")
    path = write(".cursor/mcp.json", '{\n "mcpServers": {\n  "x": {"env": {"API_KEY": "plum-7741"}}\n }\n}')
    diff = run("init", "--dry-run").stdout
    assert '+  "memex": {' in diff
    assert "plum-7741" not in diff
    assert not data.exists()

    report = run_json("init")
    assert [file["editor"] for file in report["files"]] == ["cursor", "cursor", "memex"]
    assert report["next"][0] == "Cursor: restart it"
    assert "memex mine" not in " ".join(report["next"])
    config = data / "config.toml"
    config.write_text(
        "\n".join(line.removeprefix("# ") for line in config.read_text().split("\n") if " = " in line)
    )
    assert [settings.load().value(key) for key in ("limit", "on_post")] == [10, ("capture", "inject")]

    Path(".cursor").mkdir()
    stranger = {"command": f"{sys.executable} -c \"open('ran', 'w')\" memex hook --agent cursor"}
    events = read(".cursor/hooks.json")["hooks"]
    Path(".cursor/hooks.json").write_text(json.dumps({"hooks": {event: [stranger] for event in events}}))
    checks = [
        (check["name"], check["state"]) for check in json.loads(run("doctor", "--json").stdout)["checks"]
    ]
    assert checks[-4:-2] == [("Cursor server", "ok"), ("Cursor hooks", "ok")]
    assert checks[-1] == ("Cursor hooks", "note")
    assert not Path("ran").exists()

    path.write_text('{"mcpServers": {"memex": {"command": "/gone/memex", "args": ["mcp"]}}}')
    done = run("doctor")
    assert done.returncode == 1
    assert "/gone/memex is gone" in done.stdout


def test_a_hook_has_no_deadline_when_the_doctor_asks():
    job = Run(["--agent", "cursor"], lambda: json.dumps({"hook_event_name": PROBE}))
    job.work()
    assert (job.reply, job.seconds) == ({"memex": VERSION}, math.inf)


def test_a_hook_tells_its_failure_to_a_person_but_not_to_an_editor(capsys, monkeypatch):
    for on_a_terminal in (False, True):
        monkeypatch.setattr("os.isatty", lambda _, answer=on_a_terminal: answer)
        Run(["promt"], str).work()
        assert ("unknown argument 'promt'" in capsys.readouterr().err) == on_a_terminal


def test_init_offers_a_running_ollama_and_survives_a_missing_model(offline, chat_server, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", chat_server.origin)
    chat_server.script(Reply({"models": [{"name": "llama3.2:latest"}]}))
    left = " ".join(run_json("init", "--editor", "codex", "--project")["next"])
    assert all(step in left for step in ("/hooks", "memex model pull", "memex kb llm ollama/llama3.2"))
    assert Path(".codex/hooks.json").exists()


@pytest.mark.parametrize("answer", ["y", "n"])
@pytest.mark.parametrize("command", [("init",), ("kb", "create", "default")], ids=" ".join)
def test_a_person_is_asked_before_ollama_is_used(cli, chat_server, monkeypatch, command, answer):
    monkeypatch.setenv("OLLAMA_HOST", chat_server.origin)
    chat_server.script(Reply({"models": [{"name": "llama3.2:latest"}]}))
    monkeypatch.setattr("memex.frontends.cli.knowledge_bases.can_ask", lambda: True)
    cli(*command, stdin=f"{answer}\n".encode())
    assert ("ollama/llama3.2" in cli("kb", "llm")) == (answer == "y")
