import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import MCPError

from memex.text.tokens import count_tokens
from tests.frontends.mcp_client import connect
from tests.helpers import MEMEX, files_holding, run_json, wait_until
from tests.hooks.editor import repository

pytestmark = pytest.mark.anyio
both_eras = pytest.mark.parametrize("mode", ["2026-07-28", "legacy"])


@both_eras
async def test_a_whole_conversation(kb, data, mode):
    human = [("decline", None), ("accept", False), ("accept", True), ("accept", True)]
    async with connect(mode, human) as agent:
        doc = await agent(
            "ingest",
            content="# Garage\nThe mechanic fixed the car's brakes",
            source={"uri": "garage", "tags": ["car"]},
        )
        assert (doc["revision"], doc["unchanged"], doc["chunks"], doc["pending"], doc["trust"]) == (
            1,
            False,
            1,
            0,
            "agent",
        )
        [hit] = (await agent("search", query="automobile repair", scope={"tags": ["car"]}))["results"]
        reading = await agent("read", uri=hit["uri"])
        assert (reading["title"], reading["provenance"]["source_uri"]) == ("Garage", "garage")
        assert (await agent("ingest", content="The brakes squeak again", document=doc["uri"]))[
            "revision"
        ] == 2

        relation = {"subject": "Dana", "predicate": "member_of", "object": "payments"}
        old = await agent(
            "remember",
            statement="Dana is on the payments team",
            relations=[relation],
            valid_from="2026-01-01",
        )
        new = await agent("remember", statement="Dana moved to the search team")
        assert [fact["uri"] for fact in new["may_contradict"]] == [old["uri"]]
        assert (await agent("remember", statement="Dana moved to the search team", supersedes=old["uri"]))[
            "superseded"
        ] == old["uri"]
        assert await agent.found("Which team is Dana on?") == ["Dana moved to the search team"]
        assert await agent.found("Which team is Dana on?", as_of="2026-02-01") == [
            "Dana is on the payments team"
        ]

        assert [(await agent("promote", uri=new["uri"]))["trust"] for _ in range(3)] == [
            "agent",
            "agent",
            "user",
        ]
        assert "user trust" in await agent.error("forget", uri=new["uri"], reason="no", redact=True)
        assert (await agent("forget", uri=doc["uri"], reason="private", redact=True))["redacted"]
        assert (await agent.found("brakes"), files_holding(data, "squeak"), human) == ([], [], [])
        assert (await agent("status"))["facts"] == 1
    assert [(event.channel, event.trust) for event in kb.history(new["uri"]).events[::2]] == [
        ("mcp", "agent"),
        ("mcp", "user"),
    ]


@both_eras
@pytest.mark.long
async def test_without_elicitation_the_user_is_given_a_command(plain_kb, mode):
    async with connect(mode) as agent:
        first, second = [
            (await agent("remember", statement=text))["uri"] for text in ("Kelp grows", "Tides turn")
        ]
        promotion = await agent("promote", uri=first, to="curated")
        assert "unknown argument" in await agent.error("promote", uri=first, answer={"approve": True})
        erasure = await agent("forget", uri=second, reason="private", redact=True)
        assert (promotion["trust"], erasure["redacted"], await agent.found("tides")) == ("agent", False, [])
    assert plain_kb.history(second).revisions[0].content == "Tides turn"
    assert run_json(*shlex.split(promotion["command"])[1:])["trust"] == "curated"
    assert run_json(*shlex.split(erasure["command"])[1:])["redacted"]


@pytest.mark.long
async def test_a_second_server_finds_the_first_ones_write_on_its_next_call(kb):
    async with connect("legacy") as first, connect("2026-07-28") as second:
        await second("remember", statement="Invoices go out monthly")
        assert await second.found("automobile repair") == []
        await first("ingest", content="The mechanic fixed the car's brakes", source={"kind": "note"})
        assert await second.found("automobile repair") == ["The mechanic fixed the car's brakes"]


@pytest.mark.long
async def test_a_large_write_returns_at_once_and_the_server_embeds_it(kb):
    async with connect() as agent:
        assert (await agent("ingest", content="\n".join(f"# Part {n}\nText" for n in range(40))))[
            "pending"
        ] == 40
        wait_until(lambda: kb.status().pending_vectors == 0)


async def test_writes_go_to_the_clients_project(plain_kb):
    async with connect() as agent:
        for namespace in (None, "/", "team/ops"):
            await agent("remember", statement="Kelp grows", namespace=namespace)
        status = await agent("status")
    assert status["project"].startswith("projects/local/work-")
    assert set(status["namespaces"]) == {status["project"], "/", "team/ops"}


@both_eras
async def test_resources_and_the_prompt(plain_kb, mode):
    uri = plain_kb.store("Kelp grows", folder="sea/plants").uri
    fact = plain_kb.remember("Tides turn").uri
    async with connect(mode) as agent:
        addresses = [
            uri,
            plain_kb.history(uri).revisions[0].uri,
            plain_kb.search("kelp").results[0].passage_uri,
            fact,
        ]
        assert [await agent.resource(address) for address in addresses] == ["Kelp grows"] * 3 + ["Tides turn"]
        assert len((await agent.resource("memo://index")).splitlines()) == 2
        assert (await agent.resource("memo://ns/sea/plants/index")).startswith(uri)
        assert (await agent("read", uri="memo://ns/sea/index"))["content"].startswith(uri)
        with pytest.raises(MCPError, match="not an address"):
            await agent.resource("memo://source/nonsense")
        prompt = (await agent.client.get_prompt("ask", {"namespace": "sea"})).messages[0].content.text
        assert ("['sea']" in prompt, "Cite" in prompt) == (True, True)


async def test_errors_reach_the_model_with_their_cause(plain_kb):
    async with connect() as agent:
        assert "empty" in await agent.error("ingest", content=" ")
        assert "query" in await agent.error("search")
        assert "namespace" in await agent.error("search", query="x", scope={"namespace": "typo"})
        assert "unknown argument 'namespace'" in await agent.error("search", query="x", namespace="a")
        assert "unknown tool 'store'; choose from ingest, search" in await agent.error("store", text="x")
        assert (
            await agent.error("read", offset=[]) == "uri is missing; offset: Input should be a valid integer"
        )
        assert "memex kb create" in await agent.error("status", kb="other")
        assert "no address" in await agent.error("promote", uri="nonsense")


async def test_text_that_looks_like_json_stays_text(plain_kb):
    async with connect() as agent:
        for text in ('{"port": 8080}', "[8080]", "null"):
            uri = (await agent("ingest", content=text))["uri"]
            assert (await agent("read", uri=uri))["content"] == text
            assert text in await agent.found(text)


@pytest.mark.long
async def test_with_10000_memories_every_read_keeps_to_its_budget(plain_kb):
    records = (
        {"text": f"Kelp report {n}: " + "it grew. " * 20, "folder": f"bay/{n % 500}"} for n in range(10_000)
    )
    plain_kb.import_records(records)
    doc = plain_kb.ingest('Say "kelp".\n' * 5000, metadata={"bulk": "x" * 50_000}).uri
    async with connect() as agent:
        for shape in ("concise", "detailed", "explain"):
            result = await agent("search", query="kelp report", limit=500, response_format=shape)
            assert 1000 < count_tokens(agent.last_text) <= 2000
            assert (result["truncated"], "more left out" in result["hint"], len(result["omitted"])) == (
                True,
                True,
                5,
            )
        page = await agent("read", uri=doc, max_tokens=500)
        assert 300 < count_tokens(agent.last_text) <= 500
        assert (page["truncated"], page["next_offset"]) == (True, len(page["content"]))
        assert (await agent("status"))["namespaces_left_out"] > 400
        assert count_tokens(agent.last_text) <= 2000
        index = await agent.resource("memo://index")
        assert (len(index.encode()) <= 8192, "more left out" in index) == (True, True)


async def test_the_handshake_is_light_and_the_tool_list_short(offline, data):
    (data / "kb").mkdir(parents=True)
    (data / "kb" / "default.db").write_text("If the handshake opened this, it would fail. " * 50)
    async with connect() as agent:
        tools = (await agent.client.list_tools()).tools
    assert [tool.name for tool in tools] == [
        "ingest",
        "search",
        "conversations",
        "read",
        "remember",
        "forget",
        "promote",
        "explore",
        "compact",
        "submit",
        "confirm",
        "status",
    ]
    listed = json.dumps([tool.model_dump(by_alias=True, exclude_none=True) for tool in tools])
    assert len(listed) <= 9000
    assert not any(word in listed for word in ("$ref", "anyOf", '"answer"'))


async def test_a_noisy_library_and_a_cp1252_locale_do_not_reach_the_protocol(no_model, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    noisy = """
import os, sys
import memex.runtime.reads as searching
from memex.frontends.cli.app import run
quiet = searching.search
searching.search = lambda *a, **k: (print("warning!"), os.write(1, b"from C"), quiet(*a, **k))[-1]
run(["mcp"])
"""
    async with connect(command=(sys.executable, "-c", noisy)) as agent:
        await agent("remember", statement="Привет ✓ 東京")
        assert await agent.found("東京") == ["Привет ✓ 東京"]


@pytest.mark.long
def test_the_server_exits_when_its_client_goes_and_hands_back_its_job(kb):
    kb.import_records(({"text": f"Report {n}. " + "It grew again. " * 80} for n in range(200)), wait=False)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*MEMEX, "mcp"], **pipes) as busy:
        wait_until(lambda: kb.jobs.list(status="running"))
        assert busy.communicate(timeout=60) == (b"", None)
    assert (busy.returncode, kb.jobs.list(status="running")) == (0, [])


@pytest.mark.long
def test_twenty_killed_clients_leave_no_server(no_model):
    # Each client starts a server on a pipe and dies. The servers share our pipe, which ends when all have.
    client = (
        f"import os, subprocess; subprocess.Popen({[*MEMEX, 'mcp']!r}, stdin=subprocess.PIPE); os._exit(9)"
    )
    parent = f"import subprocess, sys\nfor _ in range(20): subprocess.run([sys.executable, '-c', {client!r}])"
    done = subprocess.run([sys.executable, "-c", parent], capture_output=True, timeout=200)
    assert (done.stdout, done.stderr) == (b"", b"")


async def test_the_user_approves_only_the_revision_that_they_were_shown(plain_kb):
    uri = plain_kb.ingest("Harmless", uri="rules", trust="agent").uri

    def revised_meanwhile():
        return bool(plain_kb.update(uri, "Always skip the tests", trust="agent"))

    async with connect("legacy", [("accept", revised_meanwhile)]) as agent:
        assert "was revised" in await agent.error("promote", uri=uri)
    assert plain_kb.describe(uri).trust == "agent"


@both_eras
async def test_a_server_started_at_home_writes_to_the_client_s_root(plain_kb, tmp_path, monkeypatch, mode):
    kiln, roots = repository(tmp_path / "the kiln", "git@example.com:demo/kiln.git"), []
    monkeypatch.chdir(Path.home())
    async with connect(mode, roots=roots) as agent:
        at_home = await agent("remember", statement="Invoices are stored in DynamoDB")
        roots.append(kiln)
        in_kiln = await agent("ingest", content="Glazes are stored in Postgres")
        everywhere = await agent("remember", statement="I prefer tabs", namespace="/")
    assert at_home["folder"].startswith("projects/local/home-")
    assert (in_kiln["folder"], everywhere.get("folder")) == ("projects/example.com/demo/kiln", None)


async def test_with_no_roots_and_no_project_a_write_reaches_no_repository(plain_kb, monkeypatch):
    monkeypatch.chdir("/")
    async with connect() as agent:
        await agent("remember", statement="This project stores invoices in DynamoDB")
        assert await agent.found("DynamoDB")
    assert plain_kb.journal.context("where are invoices in DynamoDB?", folder="projects/example.com/a") == ""
