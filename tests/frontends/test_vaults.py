"""The `vault` commands and tool set."""

import json

import pytest

from memex.api.memex import Memex
from memex.domain import settings
from memex.frontends.cli import app
from tests.frontends.mcp_client import connect
from tests.helpers import MEMEX, wait_until
from tests.vault.files import text, write

VAULT_SERVER = (*MEMEX, "mcp", "--tools", "vault")


@pytest.fixture
def root(tmp_path):
    notes = {"Hub.md": "quartz [[Plan]] [[a/Plan]] [[Gone]] #ops", "a/Plan.md": "basalt", "b/Plan.md": ""}
    write(tmp_path / "notes", notes)
    return (tmp_path / "notes").resolve()


def test_the_commands(no_model, root, capsys):
    def cli(*arguments, code=0):
        with pytest.raises(SystemExit) as ended:
            app.run(list(map(str, arguments)))
        assert ended.value.code == code
        return "".join(capsys.readouterr())

    write(root, {"Old.md": b"caf\x81"})
    named = cli("search", "quartz", "--vault", root)
    assert ("Hub.md" in named, "Old.md" in named) == (True, True)
    assert "3 notes" in cli("vault", "add", root)
    assert "a/Plan.md or b/Plan.md" in cli("vault", "explore", "hub")
    assert "+quartz [[Plan]] [[c/Aim]]" in cli("vault", "rename", "a/Plan", "c/Aim", "--dry-run")
    renamed = json.loads(cli("--vault", root, "vault", "rename", "a/Plan", "c/Aim", "--json"))
    assert renamed["updated_files"] == ["Hub.md"]
    assert "Hub.md  Gone" in cli("vault", "lint")
    assert "0 unchanged" in cli("export", "out", "--format", "markdown")
    assert "choose one" in cli("mcp", "--tools", "core,vault", code=1)
    cli("vault", "remove", root)
    assert "No vaults" in cli("vault", "ls")


@pytest.mark.anyio
async def test_the_vault_tools(no_model, plain_kb, root, tmp_path):
    vault = str(root)
    async with connect(command=VAULT_SERVER) as agent:
        tools = (await agent.client.list_tools()).tools
        assert [tool.name for tool in tools] == ["search", "explore", "rename", "mcp_info"]
        assert "CLAUDE.md" in (await agent.client.call_tool("mcp_info", {})).content[0].text
        assert "memex vault add" in (await agent("search", query="x"))["error"]
        plain_kb.vaults.add(root)

        assert await agent("search", keywords=["quartz"]) == {vault: ["Hub.md"]}
        full = await agent("search", query="basalt", concise=False, limit=1)
        assert full.pop(vault) == [
            {"path": "a/Plan.md", "title": "Plan", "aliases": [], "tags": [], "content": "basalt"}
        ]
        assert list(full) == ["info"]
        assert (await agent("search", keywords=["quartz"], page=2))["vaults_searched"] == [vault]
        explored = await agent("explore", note_path="hub", vault=vault, concise=True)
        assert explored["note"] == {"vault": vault, "path": "Hub.md", "title": "Hub"}
        assert explored["outlinks"] == [
            {"target": "Plan", "resolved_path": "a/Plan.md", "resolved_paths": ["a/Plan.md", "b/Plan.md"]},
            {"target": "a/Plan", "resolved_path": "a/Plan.md"},
            {"target": "Gone", "resolved_path": None},
        ]
        for tool, arguments, cause in (
            ("search", {}, "keywords"),
            ("search", {"query": "x", "vault": str(tmp_path)}, f"choose from: {vault}"),
            ("explore", {"note_path": "../notes", "vault": vault}, "note not found"),
            ("explore", {"note_path": "Plan", "vault": vault}, "a/Plan.md, b/Plan.md"),
            ("rename", {"note_path": "Hub", "new_name": "a/Hub", "vault": vault}, "stays in its folder"),
        ):
            assert cause in (await agent(tool, **arguments))["error"]
        renamed = await agent("rename", note_path="a/Plan", new_name="Aim", vault=vault)
        assert (renamed["new_path"], renamed["updated_count"]) == ("a/Aim.md", 1)
        assert renamed["skipped_ambiguous"] == [{"source": "Hub.md", "link": "[[Plan]]"}]
        write(root, {"Huge.md": "marble " * 20_000})
        assert (await agent("explore", note_path="Huge", vault=vault))["note"]["truncated"]


@pytest.mark.anyio
async def test_notes_in_the_core_set(no_model, plain_kb, root):
    async with connect() as agent:
        assert "rename" not in [tool.name for tool in (await agent.client.list_tools()).tools]
        plain_kb.vaults.add(root)
        tools = (await agent.client.list_tools()).tools
        assert "rename" in [tool.name for tool in tools]
        assert sum(len(tool.model_dump_json(exclude_none=True, by_alias=True)) for tool in tools) < 9000
        hit = (await agent("search", query="basalt", scope={"vault": str(root)}))["results"][0]
        assert (hit["type"], hit["source_uri"]) == ("note", "a/Plan.md")
        assert (await agent("explore", entity=hit["uri"]))["backlinks"] == [{"path": "Hub.md"}]
        await agent("rename", note_path="a/Plan.md", new_name="Aim")
        assert "[[a/Aim]]" in text(root, "Hub.md")
        assert "file in a vault" in await agent.error("forget", uri=hit["uri"], reason="x")


@pytest.mark.anyio
@pytest.mark.long
async def test_a_search_during_the_first_index_is_answered_as_partial(offline, plain_kb, root, monkeypatch):
    """This process plays an indexer that has yet to finish; then the server has no model to embed with."""
    monkeypatch.delenv("MEMEX_DISABLE_SEMANTIC")
    async with connect(command=(*VAULT_SERVER, "--vault", str(root.parent / "notes"))) as agent:
        with plain_kb._context.vault_sync.locked(str(root)):
            write(root, {"Late.md": "quartz"})
            early = await agent("search", query="quartz")
        assert (early["partial"], "still indexing" in early["info"]) == (True, True)
        later = await agent("search", query="quartz")
        assert (sorted(later[str(root)][:2]), later["partial"]) == (["Hub.md", "Late.md"], True)
        assert "4 passages" in later["info"]


def test_a_server_finishes_in_the_background_what_a_call_had_no_time_for(no_model, root, monkeypatch):
    monkeypatch.setattr("memex.runtime.context.SERVER_VAULT_SECONDS", 0)
    with Memex(settings.load(vaults=[str(root)]), channel="mcp", serving=True) as mx:
        early = mx.kb().search("quartz")
        assert early.reason.startswith("partial: still indexing")
        assert [hit.source_uri for hit in early.results] == ["Hub.md"]
        wait_until(lambda: mx.kb().stats().sources_by_kind == {"note": 3})
