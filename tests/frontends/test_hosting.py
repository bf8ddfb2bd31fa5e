"""One editor's server working for `memex search` and for other editors' servers, all as real processes."""

import json
import os
import pickle
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from memex.api import hosting
from memex.api.support import project_folder
from memex.domain import settings
from memex.frontends.cli.common import Session
from memex.frontends.mcp import relay
from tests.frontends.mcp_client import connect
from tests.helpers import MEMEX, found
from tests.hooks.editor import repository

# Its last line of errors names the heavy modules that the command loaded.
TELLING = """
import sys
from memex.__main__ import main
from memex.api import hosting
hosting.SEARCH_SECONDS = 100
try:
    main()
finally:
    print(*sorted({"apsw", "pydantic"} & set(sys.modules)), file=sys.stderr)
"""
GREETING = {"protocolVersion": "2025-06-18", "clientInfo": {"name": "test", "version": "1"}}
needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="it stops a process")


class Editor:
    def __init__(self, *flags, cwd=None, **variables):
        self.process = subprocess.Popen(
            [*MEMEX, "mcp", *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=cwd,
            env=os.environ | variables,
        )
        self.send(id=0, method="initialize", params=GREETING | {"capabilities": {"elicitation": {}}})

    def greet(self):
        assert self.receive()["result"]["serverInfo"]["name"] == "memex"
        self.send(method="notifications/initialized")
        return self

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def begin(self, tool, id=1, **arguments):
        self.send(id=id, method="tools/call", params={"name": tool, "arguments": arguments})

    def __call__(self, tool, **arguments):
        self.begin(tool, **arguments)
        result = self.receive()["result"]
        assert not result["isError"], result
        return result["structuredContent"]

    def has_the_engine(self):
        if not (maps := Path(f"/proc/{self.process.pid}/maps")).exists():
            pytest.skip("this system does not show what a process has loaded")
        return "apsw" in maps.read_text()

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def editor(plain_kb):
    """Starts `memex mcp`."""
    with ExitStack() as running:

        def start(*flags, greet=True, **options):
            started = Editor(*flags, **options)
            running.callback(lambda: started.process.stdout.closed or started.kill())
            return started.greet() if greet else started

        yield start


@pytest.fixture
def served(cli, monkeypatch):
    """Like `cli`, but it fails if the command opens a knowledge base by itself."""

    def call(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(hosting, "SEARCH_SECONDS", 100)
            patch.delattr(Session, "memex")
            return cli(*arguments, **options)

    return call


def test_a_search_through_a_server_is_the_same(plain_kb, editor, cli, served, tmp_path, monkeypatch):
    plain_kb.store("The kiln fires on Monday", at="2026-03-02", tags=["kiln"], metadata={"cone": 6})
    plain_kb.store("The kiln cools for a day\nand a night", at="2026-03-04T23:30:00Z", folder="shed")
    project = repository(tmp_path / "project")
    for name, text in (("docs/memory/rule.md", "Wear gloves at the kiln"), ("notes/Glaze.md", "Kiln glaze")):
        (project / name).parent.mkdir(parents=True)
        (project / name).write_text(text)
    (project / "memex.toml").write_text("limit = 3\n")
    host = editor()
    monkeypatch.chdir(project)
    command = [sys.executable, "-c", TELLING, "search", "wheel"]
    plain_kb.store("The wheel is new")
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert ("The wheel is new" in done.stdout, done.stderr.splitlines()[-1]) == (True, "")

    assert "Kiln glaze" in served("search", "glaze", "--vault", "notes")
    assert "Wear gloves" in served("search", "gloves")
    searches = [
        ("glaze", "--vault", "notes"),
        ("kiln",),
        ("kiln", "--json", "--tag", "kiln"),
        ("gloves",),
        ("kiln", "-k", "1", "--folder", "shed"),
        ("zebra",),
    ]
    through = [served("search", *search) for search in searches]
    assert {entry.channel for entry in plain_kb.recent_queries()} == {"cli"}
    assert len(plain_kb.recent_queries()) == 3 + len(searches)
    assert "unknown mode" in cli("search", "kiln", "--mode", "loud", code=1)

    host.kill()
    alone = [cli("search", *search) for search in searches]
    for result in (through[2], alone[2]):
        result["results"][0]["score"] = round(result["results"][0]["score"], 2)  # It fades by the second.
    assert through == alone


@pytest.mark.parametrize(
    ("name", "value"), [("TZ", "Asia/Tokyo"), ("MEMEX_KB", "other"), ("MEMEX_DISABLE_SEMANTIC", "1")]
)
def test_only_processes_that_agree_meet(monkeypatch, name, value):
    before = hosting.host_folder(settings.load())
    monkeypatch.setenv("MEMEX_LIMIT", "3")
    assert hosting.host_folder(settings.load()) == before
    monkeypatch.setenv(name, value)
    assert hosting.host_folder(settings.load()) != before


@pytest.mark.parametrize("name", ["GROQ_API_KEY", "ANTHROPIC_BASE_URL", "CLAUDE_CONFIG_DIR", "CODEX_HOME"])
def test_another_login_or_address_counts_as_other_keys(monkeypatch, name):
    def keys():
        return hosting.unpack(hosting.introduce(settings.load()))["keys"]

    before = keys()
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", "kiln")
    assert keys() == before
    monkeypatch.setenv(name, "another")
    assert keys() != before


def test_another_version_does_not_meet(monkeypatch):
    before = hosting.host_folder(settings.load())
    monkeypatch.setattr(hosting, "VERSION", "0")
    assert hosting.host_folder(settings.load()) != before


@pytest.mark.parametrize("named", [os.getcwd, settings.load, Path.cwd, ExitStack])
def test_a_message_can_name_only_records(named):
    with pytest.raises(pickle.UnpicklingError):
        hosting.unpack(pickle.dumps(named))


def test_a_later_server_keeps_its_project_and_takes_over(plain_kb, editor, tmp_path):
    host = editor(cwd=repository(tmp_path / "kiln"))
    guest = editor(cwd=repository(tmp_path / "wheel"))
    stored = guest("remember", statement="The wheel turns left")
    assert plain_kb.describe(stored["uri"]).folder == project_folder(tmp_path / "wheel")
    assert not guest.has_the_engine()
    assert hosting.host_folder(settings.load()).stat().st_mode & 0o077 == 0

    # The host dies while the user is being asked. Their answer to its question must approve nothing.
    guest.begin("promote", uri=stored["uri"], to="user")
    stale = guest.receive()
    host.kill()
    question = guest.receive()
    assert question["params"] == stale["params"]
    guest.send(id=stale["id"], result={"action": "decline"})
    guest.send(id=question["id"], result={"action": "accept", "content": {"approve": True}})
    assert guest.receive()["result"]["isError"] is False
    assert plain_kb.describe(stored["uri"]).trust == "user"
    guest.process.communicate()
    assert guest.process.returncode == 0


@pytest.mark.long
def test_a_call_that_is_repeated_for_the_next_host_counts_once(plain_kb, editor):
    server = editor("--tools", "core,graph")

    def repeats_after(*messages):
        for message in messages:
            server.send(**message)
            assert not (result := server.receive()["result"])["isError"], result
        [record] = plain_kb.ls() or plain_kb.facts()
        return [event.action for event in plain_kb.history(record.uri).events].count("observe")

    calls = {"remember": {"statement": "It fires"}, "memex_store": {"kb": "default", "content": "It cools"}}
    for tool, arguments in calls.items():
        call = {"id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        assert repeats_after(retry := json.loads(relay._as_retry(call)), retry) == 0
        assert repeats_after(call) == 1
        assert repeats_after(json.loads(relay._as_retry(call))) == 2  # Its first try never arrived.


@pytest.mark.long
def test_of_four_that_start_together_one_works_and_no_call_is_lost(plain_kb, editor):
    editors = [started.greet() for started in [editor(greet=False) for _ in range(4)]]
    for turn in range(3):
        for running in editors:
            running("status")
        [host] = [running for running in editors if running.has_the_engine()]
        editors.remove(host)
        for number, guest in enumerate(editors):
            for call in range(5):
                guest.begin("ingest", id=call, content=f"Firing {turn} of shelf {number} has cone {call}")
        host.process.communicate() if turn == 1 else host.kill()
        for guest in editors:
            replies = [guest.receive() for _ in range(5)]
            assert {(reply["id"], reply["result"]["isError"]) for reply in replies} == {
                (call, False) for call in range(5)
            }
    assert len(plain_kb.ls()) == 5 * (3 + 2 + 1)


@pytest.mark.long
@needs_signals
def test_a_stopped_host_holds_up_nobody_and_does_nothing_late(plain_kb, editor, cli):
    host, guest = editor(), editor()
    kept = guest("remember", statement="The kiln fires on Monday")
    host.process.send_signal(signal.SIGSTOP)
    os.waitpid(host.process.pid, os.WUNTRACED)
    assert "Monday" in cli("search", "kiln")
    guest("forget", uri=kept["uri"], reason="It moved")
    plain_kb.restore(kept["uri"])
    host.process.send_signal(signal.SIGCONT)
    host("status")
    host.process.communicate()
    assert len(plain_kb.recent_queries()) == 1
    assert found(plain_kb, "kiln") == ["The kiln fires on Monday"]


@pytest.mark.long
def test_a_guest_with_other_keys_calls_a_provider_by_itself(plain_kb, editor, chat_server, monkeypatch):
    editor()
    guest = editor(OPENAI_API_KEY="made-up")
    guest("status")
    assert not guest.has_the_engine()
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    monkeypatch.setattr(hosting, "SEARCH_SECONDS", 100)
    assert hosting.ask_to_search(settings.load(), "kiln", {})
    assert hosting.ask_to_search(settings.load(), "kiln", {"web": True}) is None
    plain_kb.use_llm(chat_server.llm)
    guest("status")
    assert guest.has_the_engine()
    assert hosting.ask_to_search(settings.load(), "kiln", {}) is None


@pytest.mark.long
def test_a_servers_warnings_about_a_search_reach_the_command(plain_kb, editor, tmp_path):
    editor()
    errors = []
    for name, variables in (("first", {}), ("second", {"MEMEX_THREADS": "3"})):
        (tmp_path / name).mkdir()
        (tmp_path / name / "Bad.md").write_bytes(b"\0\1\2" * 50)
        command = [sys.executable, "-c", TELLING, "search", "kiln", "--vault", tmp_path / name]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables, check=True)
        errors.append(done.stderr.replace(str(tmp_path / name), "").splitlines())
    assert [lines.pop() for lines in errors] == ["", "apsw"]
    assert errors[0] == errors[1]
    assert "Bad.md" in errors[0][0]


@pytest.mark.long
@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_sdks_client_gives_roots_and_approves_across_a_takeover(plain_kb, editor, tmp_path, mode):
    host = editor()

    def approve():
        if host.process.poll() is None:
            host.kill()
        return True

    async with connect(mode, [("accept", approve)] * 2, roots=[repository(tmp_path / "wheel")]) as agent:
        stored = await agent("remember", statement="The wheel turns left")
        await agent("promote", uri=stored["uri"], to="user")
    record = plain_kb.describe(stored["uri"])
    assert (record.folder, record.trust) == (project_folder(tmp_path / "wheel"), "user")


@pytest.mark.long
def test_a_server_searches_by_meaning_what_was_just_stored(kb, monkeypatch):
    monkeypatch.setattr(hosting, "SEARCH_SECONDS", 100)
    host = Editor().greet()
    try:
        for text, question in (
            ("Our kitten eats salmon", "cat food"),
            ("The train goes at six", "rail times"),
        ):
            kb.store(text)
            result, _ = hosting.ask_to_search(settings.load(), question, {"mode": "semantic"})
            assert (result.results[0].content, result.degraded) == (text, False)
    finally:
        host.kill()
