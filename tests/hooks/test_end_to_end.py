"""Real processes: the commands that `init` wrote, a running server, and a hook's promises."""

import json
import os
import re
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import memex
from memex.frontends.hooks import main
from memex.runtime.conversations import HookServer
from tests.frontends.mcp_client import connect
from tests.helpers import MEMEX, on_postgres, run, run_json, wait_until
from tests.hooks.editor import Session, context_in, failure, hook, repository, stored

ERROR = "Traceback:\n  File {}/fire.py, line {}\nModuleNotFoundError: No module named 'yaml'"


def installed(settings):
    """Sends a payload as the editor would: through a shell, to each hook whose matcher fits."""
    hooks = json.loads((Path.home() / settings).read_text())["hooks"]

    def send(payload):
        [group] = hooks[payload["hook_event_name"]]
        assert re.fullmatch(group.get("matcher", ""), payload.get("tool_name", ""))
        environment = {
            name: value for name, value in os.environ.items() if name not in ("MEMEX_HOME", "PATH")
        }
        command = group["hooks"][0]["command"]
        done = subprocess.run(
            command, shell=True, input=json.dumps(payload).encode(), capture_output=True, env=environment
        )
        assert (done.returncode, done.stderr) == (0, b"")
        return json.loads(done.stdout)

    return send


def in_a_process(payload):
    done = run("hook", stdin=json.dumps(payload, ensure_ascii=False).encode())
    assert done.returncode == 0
    return json.loads(done.stdout)


def test_what_claude_code_learned_reaches_gemini_cli(kiln, tmp_path, monkeypatch):
    monkeypatch.setenv("MEMEX_HOME", str(tmp_path / "my data"))
    assert run("init", "--editor", "claude-code", "--editor", "gemini-cli").returncode == 0
    day = Session(kiln, installed(".claude/settings.json"))
    assert day.event("SessionStart", source="startup") == ""
    day.prompt("We decided to use Postgres for the firing log, because SQLite locked up. Set it up.")
    day.fails("python fire.py", ERROR.format(kiln, 3))
    day.runs("ls", "fire.py")
    day.runs("pip install pyyaml", "Successfully installed pyyaml-6.0")
    day.runs("python fire.py", "fired")
    day.answer("The log is set up.")
    day.event("SessionEnd", reason="other")

    def gemini(directory, name, **fields):
        payload = {
            "session_id": f"in {directory}",
            "cwd": str(directory),
            "timestamp": "2026-09-15T09:00:00Z",
        }
        return installed(".gemini/settings.json")(payload | {"hook_event_name": name} | fields)

    question, subfolder = "Which database holds the firing log?", kiln / "src"
    subfolder.mkdir()
    failing = {"tool_name": "run_shell_command", "tool_input": {"command": "python3 src/glaze.py"}}
    failing["tool_response"] = {"llmContent": f"Output: {ERROR.format(subfolder, 9)}\nExit Code: 1"}
    recalled = gemini(subfolder, "BeforeAgent", prompt=question)["hookSpecificOutput"]
    assert recalled["hookEventName"] == "BeforeAgent"
    assert re.search(
        r"\[decision, \S+\] We decided to use Postgres .* \(memo://fact/", recalled["additionalContext"]
    )
    assert gemini(subfolder, "BeforeAgent", prompt="Write a haiku about autumn leaves") == {}
    assert "Fixed by: `pip install pyyaml`" in context_in(gemini(subfolder, "AfterTool", **failing))
    other = repository(tmp_path / "other", "git@example.com:demo/other.git")
    assert gemini(other, "BeforeAgent", prompt=question) == gemini(other, "AfterTool", **failing) == {}
    assert sorted(path.name for path in kiln.iterdir()) == [".git", "src"]
    assert failure() is None


@pytest.mark.anyio
async def test_a_running_server_recalls_by_meaning_and_leaves_nothing_behind(kb, kiln, local):
    kb.store("No deploys on Fridays")
    paraphrase, address = "can I ship at the end of the week?", local / "hooks/default/server"
    assert Session(kiln).prompt(paraphrase) == ""
    async with connect(command=(*MEMEX, "mcp", "--tools", "journal")) as agent:
        wait_until(address.exists)
        socket = Path(address.read_text())
        assert stat.S_IMODE(socket.parent.stat().st_mode) == 0o700
        talk = Session(kiln)
        assert "No deploys on Fridays" in talk.prompt(paraphrase)
        assert talk.prompt(paraphrase) == talk.prompt("Write a haiku about autumn leaves") == ""
        talk.prompt("We decided to fire the glazes at cone six.")
        talk.answer()
        wait_until(lambda: kb.facts() and not kb.status().pending_vectors)

        assert "No deploys on Fridays" in (await agent("context", query=paraphrase))["context"]
        assert (await agent("mine", transcript="Wren: I prefer tabs in Makefiles"))["memories"] == {
            "preference": 1
        }
        await agent(
            "diary_write", session_id="s1", title="Glazes", summary="Chose cone six", exchange_count=4
        )
        [diary] = (await agent("diary_list", limit=1))["diaries"]
        assert (diary["session_id"], diary["summary"], diary["exchange_count"]) == ("s1", "Chose cone six", 4)
        assert "holds no turns" in await agent.error("mine", transcript=str(talk.transcript))
    wait_until(lambda: not socket.exists())
    assert not address.exists()
    assert not kb.recent_queries()


@pytest.mark.parametrize("broken", ["gone", "another version", "raises"])
def test_on_any_doubt_about_the_server_a_hook_answers_alone(plain_kb, kiln, data, monkeypatch, broken):
    from memex.hooks import socket_server

    plain_kb.store("The kiln cooldown is 45 minutes")
    if broken == "another version":
        monkeypatch.setattr(socket_server, "PROTOCOL", "0")
    folder = data / "hooks/default"
    with socket_server.listen(folder, lambda request: {"items": []} if broken != "raises" else 1 / 0):
        assert socket_server.listen(folder, dict) is None
        if broken == "gone":
            Path((folder / "server").read_text()).unlink()
        assert "45 minutes" in Session(kiln).prompt("How long is the kiln cooldown?")


def test_a_server_whose_model_is_dead_answers_by_keyword_and_status_says_so(kb, kiln, monkeypatch):
    def dead(*_):
        raise memex.ModelUnavailableError("the model is dead")

    kb.store("The kiln cooldown is 45 minutes")
    monkeypatch.setattr(type(kb._context.models), "load", dead)
    server = HookServer(lambda: kb._context)
    server.step()
    monkeypatch.setattr(main.Hook, "_open", None)  # So that only the server can answer.
    try:
        assert "45 minutes" in Session(kiln).prompt("How long is the kiln cooldown?")
        server.step()
    finally:
        server.stop()
    kb._context.worker.finish(None)
    assert "the model is dead" in kb.status().last_failure.error


def test_a_hook_imports_nothing_heavy(plain_kb, kiln):
    """And the three that the user waits for do without the engine and without dataclasses."""
    plain_kb.store("The kiln cooldown is 45 minutes")

    def importing(payload):
        command = [sys.executable, "-X", "importtime", *MEMEX[1:], "hook"]
        done = subprocess.run(command, input=json.dumps(payload), capture_output=True, text=True)
        imported.append({line.rpartition("|")[2].strip() for line in done.stderr.splitlines()})
        return json.loads(done.stdout)

    imported, talk = [], Session(kiln, importing)
    assert "45 minutes" in talk.prompt("How long is the kiln cooldown?")
    talk.runs("pytest", "4 passed")
    talk.fails("make", "error: no rule")
    talk.answer()
    heavy = {"numpy", "onnxruntime", "tokenizers", "pydantic", "click", "rich", "mcp", "httpx2"}
    assert [names & heavy for names in imported] == [set()] * 4
    driver = {"psycopg", "dataclasses", "logging"}
    slow = [names & {*driver, "memex.search.engine"} for names in imported[:3]]
    to_read = driver if on_postgres() else set()
    assert slow == [to_read, set(), to_read]
    assert "memex.ingest.writer" in imported[3]


@pytest.mark.parametrize(
    ("arguments", "given", "cause"),
    [
        ((), b'{"hook_event_name": "Stop", ', "not an editor's JSON"),
        (("post",), b"error: caf\xe9 is closed", "not UTF-8"),
        (("post",), b'{"tool_name": "Bash", "tool_inp', "not an editor's JSON"),
        (("--frob",), b"{}", "unknown argument"),
        (("stop", "--kb", "../x"), b"hello", "not a knowledge base id"),
    ],
)
def test_bad_input_exits_0_and_shows_in_status(no_model, arguments, given, cause):
    done = run("hook", *arguments, stdin=given)
    assert (done.returncode, done.stdout, done.stderr) == (0, "{}\n", "")
    assert cause in failure()


def test_a_failure_shows_only_in_the_status_of_its_own_database(no_model, tmp_path):
    (tmp_path / "other/kb").mkdir(parents=True)
    (tmp_path / "other/kb/default.db").write_text("No database at all")
    hook("Why does the kiln cool so fast?", "prompt", "--db", str(tmp_path / "other"))
    assert failure() is None
    (tmp_path / "other/kb/default.db").unlink()
    with memex.open(db=tmp_path / "work/../other") as mx:
        assert mx.kb().status().last_failure.job.startswith("hook ")


def test_input_that_never_ends_is_given_up_on(no_model):
    with subprocess.Popen([*MEMEX, "hook"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert (child.stdout.read(), child.wait()) == (b"{}\n", 0)
    assert "gave up" in failure()


def test_work_that_holds_the_interpreter_is_given_up_on(no_model, monkeypatch):
    monkeypatch.setenv("MEMEX_HOOK_DEADLINE_MS", "100")
    code = (
        "import re; from memex.frontends.hooks import main\n"
        "main.Hook.run = lambda _: re.match('(a+)+b', 'a' * 99)\n"
        "main.run(['prompt'])"
    )
    done = subprocess.run([sys.executable, "-c", code], input=b"hello", capture_output=True, timeout=60)
    assert (done.returncode, done.stdout) == (0, b'{"memories": []}\n')
    assert "gave up" in failure()


def test_a_locked_database_loses_nothing(plain_kb, kiln, monkeypatch):
    plain_kb.store("The kiln cooldown is 45 minutes")
    monkeypatch.delenv("MEMEX_HOOK_DEADLINE_MS")
    with plain_kb._context.db.write():
        talk = Session(kiln, in_a_process)
        assert "45 minutes" in talk.prompt("We decided to double the kiln cooldown.")
        talk.fails("make", "error: no rule for glaze")
        talk.answer()
        state = run_json("status")
        assert state["spooled"] == 3
        assert "locked" in state["last_failure"]["error"]
    assert {"We decided to double the kiln cooldown.", "`make` failed with: error: no rule for glaze"} < {
        *stored()
    }
    assert plain_kb.status().spooled == 0


@pytest.mark.sqlite_only("damages a file")
def test_a_damaged_database_loses_nothing(no_model, kiln, data):
    (data / "kb").mkdir(parents=True)
    (data / "kb/default.db").write_bytes(b"not a database" * 100)
    talk = Session(kiln)
    assert talk.prompt("We decided to double the kiln cooldown.") == talk.answer() == ""
    (data / "kb/default.db").unlink()
    assert "not a Memex database" in failure()
    assert "We decided to double the kiln cooldown." in stored()


def test_capture_waits_on_no_model(offline, kiln):
    talk = Session(kiln, in_a_process)
    talk.prompt("We decided to double the kiln cooldown.")
    talk.answer()
    assert "double" in Session(kiln).prompt("What about the kiln cooldown?")
    with memex.open() as mx:
        assert {job.attempts for job in mx.kb().jobs.list() if job.kind == "embed"} == {0}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_input_as_windows_writes_it(no_model, monkeypatch, tmp_path, encoding):
    (tmp_path / "input").write_bytes("Zoë: One\r\nand two\r\nIda: Three\r\n".encode(encoding))
    with (tmp_path / "input").open("rb", buffering=0) as given, monkeypatch.context() as patch:
        patch.setattr(main.os, "read", lambda _, size: given.read(size))
        text = main._standard_input()
    hook(text, "stop")
    assert stored(kind="message") == ["One\nand two", "Three"]


def test_events_of_format_1_are_stored_and_newer_ones_wait(plain_kb, local):
    signal = {"tag": "commit", "text": "Committed: Tidy", "uri": None, "stage": "", "error": ""}
    turns = {"thread": "t", "mine": True, "turns": [["user", "Hello"]], "text": "", "transcript": ""}
    (spool := local / "hooks/default/spool").mkdir(parents=True)
    for name, event in {
        "1-a.signal": {"format": 1, "signal": signal},
        "2-a.transcript": {"format": 1, **turns, "skip": 0, "diary": False},
        "3-a.signal": {"format": 99},
    }.items():
        (spool / name).write_text(json.dumps(event | {"folder": "", "at": 1_790_000_000_000_000}))
    assert (sorted(stored()), failure()) == (["Committed: Tidy", "Hello"], None)
    assert [path.name for path in spool.iterdir()] == ["3-a.signal"]


def test_plain_text_in_any_locale(no_model, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    assert run("hook", "post", stdin="error: permission denied in Привет ✓ 東京".encode()).stdout == "{}\n"
    [memory] = run_json("hook", "prompt", stdin=b"why was permission denied?")["memories"]
    assert (memory["type"], memory["content"]) == ("episode", "error: permission denied in Привет ✓ 東京")
    assert memory["score"] > 0
    assert run_json("--kb", "default", "hook", "prompt", stdin=b"autumn leaves") == {"memories": []}


@pytest.mark.skipif(sys.platform == "win32", reason="it needs ulimit")
def test_an_event_for_which_there_is_no_room_shows_in_status(plain_kb):
    plain_kb.store("The kiln is hot")
    without_room = ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh", *MEMEX, "hook", "stop"]
    assert (
        subprocess.run(without_room, input=b"Wren: We ship on Mondays", capture_output=True).returncode == 0
    )
    assert "no room on the disk" in failure()
