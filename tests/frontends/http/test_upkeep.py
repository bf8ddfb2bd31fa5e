import json
import time

from memex.domain import times
from tests.frontends.http.serving import KB, serving
from tests.helpers import found, wait_until


def a_day_passes(monkeypatch):
    monkeypatch.setattr(times, "now", lambda: time.time_ns() // 1000 + times.DAY)


def test_factcheck_compact_and_submit(call):
    for text in ("Project Atlas uses Kafka", "Alice works on Project Atlas", "Bruno leads Project Atlas"):
        call("POST", f"{KB}/store", {"content": text})
    assert call("POST", f"{KB}/factcheck", {"statement": "Project Atlas uses Kafka"})["verdict"] == "verified"
    assert "missing_page" in {problem["kind"] for problem in call("GET", f"{KB}/lint")["problems"]}
    [item] = call("POST", f"{KB}/compact")["items"]
    page = "\n".join(f"{record['content']} [{record['number']}]." for record in item["payload"]["records"])
    assert call("POST", f"{KB}/submit", {"item_id": item["id"], "content": page})["action"] == "created"
    assert [each["trust"] for each in call("GET", f"{KB}/pages")["pages"]] == ["agent"]


def test_decay_prune_and_consolidate(call, monkeypatch):
    call("POST", f"{KB}/store", {"content": "the lift is out of order", "ttl": "1h"})
    a_day_passes(monkeypatch)
    assert call("POST", f"{KB}/decay", {"dry_run": True})["dry_run"]
    assert not call("POST", f"{KB}/decay")["dry_run"]
    assert call("GET", "/api/v1/stats")["last_decay_run"]
    assert call("POST", f"{KB}/consolidate", threshold=0.5)["threshold"] == 0.5
    assert "unknown parameter 'delete'" in call.error(400, "POST", f"{KB}/prune", {"delete": True})
    assert call("POST", f"{KB}/prune", {"threshold": 0.1}, dry_run=True)["pruned"] == 1
    assert [call("POST", f"{KB}/prune")["pruned"] for _ in range(2)] == [1, 0]


def test_upkeep_runs_on_its_schedule(no_model, mx, monkeypatch):
    kb = mx.create_kb("work")
    kb.store("the lift is out of order", ttl="1h", trust="agent")
    a_day_passes(monkeypatch)
    monkeypatch.setenv("MEMEX_UPKEEP_HOURS", "24")
    with serving():
        wait_until(kb.upkeep.archived)


def test_export_and_import(server, call, mx):
    uri = mx.kb().store("Project Atlas uses Kafka ✓", trust="curated").uri
    export = call.get(f"{KB}/export").content
    person = server.caller(server.token(write=True, trust="user"))
    for caller, trust in ((call, "agent"), (person, "user")):
        copy = mx.create_kb(trust)
        answers = [caller.post(f"/api/v1/kb/{trust}/import", content=export).json() for _ in range(2)]
        assert [answer["added"] for answer in answers] == [1, 0]
        assert found(copy, "Kafka") == ["Project Atlas uses Kafka ✓"]
        assert copy.describe(uri).trust == trust

    as_json = {"Content-Type": "application/json"}
    for content, headers in (
        ("text,tags\nLunch is at noon,food", {}),
        (json.dumps([{"text": "Tea"}]), as_json),
    ):
        assert call.post(f"{KB}/import?folder=day", content=content, headers=headers).json()["added"] == 1
    for content in (b"", b"/etc/hostname", b"\xff\x00", export[: len(export) // 2]):
        assert call.post(f"{KB}/import", content=content).status_code == 400
    assert "not a form" in call.post(f"{KB}/import", files={"file": export}).json()["error"]


def test_no_token_can_attach_a_folder_by_importing_it(server, call, mx, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    (notes / "Plan.md").write_text("Ship in May.")
    mx.kb().vaults.add(notes)
    copy, trusted = mx.create_kb("copy"), server.caller(server.token(write=True, trust="curated"))
    response = trusted.post("/api/v1/kb/copy/import", content=call.get(f"{KB}/export").content)
    assert (response.status_code, "holds a vault" in response.json()["error"]) == (403, True)
    assert copy.vaults.list() == []


def test_a_tokens_scope_holds_in_the_web_ui(server, call, mx):
    mx.create_kb("nightjar").store("Project Nightjar uses Kafka")
    mx.create_kb("work").store("Billing uses Redis")
    assert "nightjar" in call.get("/", follow_redirects=True).text
    browser = server.caller()
    browser.auth = ("anyone", server.token(["work"]))
    page = browser.get("/", follow_redirects=True)
    assert (page.url.path, "Billing" in page.text, "nightjar" in page.text) == ("/ui/kb/work/", True, False)
    for path in ("", "search?q=kafka", "graph.json", "jobs", "queries"):
        refusal = browser.get(f"/ui/kb/NIGHTJAR/{path}")
        assert (refusal.status_code, "Kafka" in refusal.text) == (403, False)
    assert "nightjar" not in browser.get("/ui/nowhere").text
    assert call.get("/ui/", auth=("anyone", "wrong")).headers["www-authenticate"].startswith("Basic")
