"""The command line, HTTP, MCP and the web UI."""

import os
import sys
from pathlib import Path

import pytest

from tests.frontends.http.serving import serving
from tests.frontends.web_client import page_at, texts, web_client
from tests.helpers import files_holding, wait_until
from tests.wiki.agents import MANUAL, call, calls, finish, page, source_in, writes_a_page

WIKI = "/api/v1/wikis/studio"


@pytest.mark.wiki_processes
@pytest.mark.filterwarnings("ignore:subprocess .* is still running")
def test_the_commands(cli, chat_server, programs, monkeypatch):
    Path("notes").mkdir()
    Path("notes/kiln.md").write_bytes(MANUAL)
    assert "memex wiki list" in cli("wiki", "status", "studio", code=1)
    assert "Created studio" in cli("wiki", "create", "studio", "--name", "Pottery")
    assert "no runner" in cli("wiki", "ingest", "studio", "notes", "--async", code=1)
    monkeypatch.setenv(
        "VISUAL", f"{sys.executable} -S -c \"import sys; open(sys.argv[1], 'w').write('Be brief.')\""
    )
    info = cli("wiki", "config", "studio", "--model", chat_server.llm, "--edit", "--json")
    assert (info["runner"], info["instructions"], len(info["pending"])) == ("builtin", "Be brief.", 1)

    chat_server.script(writes_a_page)
    assert "memex wiki apply studio 2" in cli("wiki", "ingest", "studio", "--review")
    assert "+++ b/concepts/kiln.md\n@@ -0,0 +1,5 @@\n+# Kiln" in cli("wiki", "diff", "studio", 2)
    assert "Applied" in cli("wiki", "apply", "studio", 2)
    assert "Created [[concepts/kiln]]" in cli("wiki", "logs", "studio", "--tail", 1)
    assert (
        "concepts/kiln.md" in cli("search", "matters", "--kb", "studio", "--json")["results"][0]["source_uri"]
    )

    chat_server.script(calls(finish("It matters \x1b[31m[[kiln]].")))
    assert cli("wiki", "query", "studio", "Does it?", "--async", "--json")["number"] == 3
    wait_until(lambda: cli("wiki", "status", "studio", 3, "--json")["status"] == "completed")
    assert cli("wiki", "status", "studio", 3).startswith("It matters \ufffd[31m[[kiln]].")
    assert "failed" in cli("wiki", "status", "studio")
    assert "Reverted" in cli("wiki", "revert", "studio", 2)
    assert "no job 9" in cli("wiki", "diff", "studio", 9, code=1)
    assert "changed no page" in cli("wiki", "lint", "studio")
    assert "Pottery" in cli("wiki", "list")
    kept = cli("wiki", "destroy", "studio", "--keep-data", "--yes", "--json")["kept"]
    assert [path.read_bytes() for path in Path(kept, "wiki/raw").iterdir()] == [MANUAL]


@pytest.mark.wiki_processes
@pytest.mark.anyio
async def test_the_routes_and_the_tools(mx, chat_server, data):
    with serving(tool_sets=("wiki",)) as server:
        local = server.caller()
        assert local("POST", "/api/v1/wikis", {"id": "studio"}, 201)["pages"] == 0
        local.error(409, "POST", "/api/v1/wikis", {"id": "Studio"})
        assert "base URL" in local.error(400, "PUT", f"{WIKI}/config", {"model": chat_server.llm})
        mx.kb("studio").wiki.configure(model=chat_server.llm)
        local("POST", f"{WIKI}/credentials", {"key": "key-of-the-studio"})
        chat_server.script(writes_a_page)
        source = local.post(f"{WIKI}/files?filename=kiln.html", content=b"<p>Hot</p>").json()["path"]
        local.error(404, "POST", f"{WIKI}/jobs", {"kind": "ingest", "sources": ["../.claude.md"]})
        job = local("POST", f"{WIKI}/jobs", {"kind": "ingest", "sources": [source]}, wait=True)
        assert (job["status"], job["pages"]) == ("completed", ["concepts/kiln.md"])
        assert chat_server.requests[0].headers["authorization"] == "Bearer key-of-the-studio"
        assert local("GET", f"{WIKI}/jobs")["jobs"] == [local("GET", f"{WIKI}/jobs/1")] == [job]
        assert source in [file["path"] for file in local("GET", f"{WIKI}/files")["files"]]
        sent = local.get(f"{WIKI}/files/{source}")
        assert (sent.content, sent.headers["content-type"]) == (b"<p>Hot</p>", "application/octet-stream")
        local.error(404, "GET", f"{WIKI}/files/%2e%2e/.claude.md")
        assert len(local("GET", f"{WIKI}/logs")["entries"]) == 1
        server.caller(server.token(write=True)).error(403, "POST", f"{WIKI}/jobs/1/revert")

        async with server.agent() as agent:
            listed = [tool.name for tool in (await agent.client.list_tools()).tools]
            assert listed == ["wiki_ingest", "wiki_query", "wiki_lint"]
            job = await agent(
                "wiki_ingest", wiki="studio", filename="env.md", content="DB_PASSWORD=plum-7741"
            )
            assert (job["pages"], files_holding(data, "plum-7741")) == (["concepts/env.md"], [])
            chat_server.script(calls(finish("Yes [[kiln]].")))
            assert (
                "answers/hot.md"
                in (await agent("wiki_query", wiki="studio", question="Hot?", save=True))["pages"]
            )
            assert (await agent("wiki_lint", wiki="studio"))["findings"][0]["kind"] == "orphan"
            assert "there is no wiki" in await agent.error("wiki_lint", wiki="absent")
            chat_server.script("nonsense")
            assert "not JSON" in await agent.error("wiki_query", wiki="studio", question="Hot?")

            tokens = [
                server.caller(server.token(kbs, write=True, trust="user")) for kbs in (None, ["studio"])
            ]
            mx.wikis.chown("studio", getattr(os, "geteuid", int)() + 1)
            assert "another user's" in await agent.error("wiki_lint", wiki="studio")
        for caller in (local, *tokens):
            for path in (WIKI, "/api/v1/kb/studio/export", "/ui/kb/studio/"):
                assert caller.get(path).status_code == 403
            assert caller.delete("/api/v1/kb/studio").status_code == 403
            for path in ("/api/v1/wikis", "/api/v1/kb", "/api/v1/jobs", "/metrics", "/ui/"):
                assert "studio" not in caller.get(path, follow_redirects=True).text

        local("POST", "/api/v1/wikis", {"id": "spare"}, 201)
        assert "trash" in local("DELETE", "/api/v1/wikis/spare")["message"]


def test_a_failed_job_is_not_blamed_for_other_pending_work(cli, mx):
    wiki = mx.wikis.create("studio")
    assert "no runner" in wiki.ingest(uploaded=[wiki.upload("manual.txt", MANUAL)]).error
    said = cli("jobs", "run", "--kb", "studio", code=1)
    assert ("still pending" in said, "no runner" in said) == (True, False)


def test_a_jobs_diff_in_the_web_ui(mx, wiki, manual, chat_server):
    def corrects(request):
        kiln = page("Kiln", "The firing limit is 50 pots <script>", source_in(request))
        return calls(call("write", "concepts/kiln.md", kiln), finish("<img src=x> Corrected."))

    chat_server.script(corrects)
    wiki.ingest(uploaded=[wiki.upload("manual.md", b"50")], review=True)
    mx.kb()
    with web_client() as client:
        assert texts(page_at(client, "/kb/studio/wiki"), "td a") == ["2. Ingest", "1. Ingest"]
        shown = page_at(client, "/kb/studio/wiki-job", number=2)
        assert (texts(shown, "del")[0], texts(shown, "ins")[0]) == ("10", "50")
        assert texts(shown, ".notice code")[0].startswith("memex wiki apply studio 2")
        assert not shown.select("main script, main img")
        assert "Wiki" in texts(shown, "nav a")
        assert "Wiki" not in texts(page_at(client, "/kb/default/"), "nav a")
        page_at(client, "/kb/default/wiki", 404)
        mx.wikis.create("new")
        assert texts(page_at(client, "/kb/new/wiki"), ".empty p")
