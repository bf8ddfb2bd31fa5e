import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from memex.domain import limits
from tests.frontends.http.serving import KB
from tests.helpers import found, wait_until


def test_a_knowledge_base_from_making_to_the_trash(call, mx):
    made = call("POST", "/api/v1/kb", {"id": "work", "description": "The day job"}, 201)
    assert made == call("GET", "/api/v1/kb/work")
    assert (made["name"], made["embed_config"]["provider"]) == ("work", "local")
    assert "already exists" in call.error(409, "POST", "/api/v1/kb", {"id": "WORK"})
    assert call("GET", "/api/v1/kb") == {"knowledge_bases": [made]}

    job = call("POST", "/api/v1/kb/work/store", {"content": "Project Atlas uses Kafka"})
    assert (job["status"], job["result"]["relations_created"]) == ("completed", 1)
    assert call("GET", f"/api/v1/jobs/{job['id']}") == job
    assert job in call("GET", "/api/v1/jobs", kb="work")["jobs"]
    assert "nothing to retry" in call.error(400, "POST", f"/api/v1/jobs/{job['id']}/retry")
    assert call("GET", "/api/v1/stats")["total_relations"] == 1
    assert call("GET", "/api/v1/kb/work/stats")["sources_by_trust"] == {"agent": 1}
    assert call("GET", "/api/v1/kb/work/status")["entities"] == 2

    assert "memex kb restore work" in call("DELETE", "/api/v1/kb/work")["message"]
    assert "in the trash" in call.error(404, "GET", "/api/v1/kb/work")
    assert found(mx.restore_kb("work"), "Kafka") == ["Project Atlas uses Kafka"]


def test_the_worker_finishes_queued_jobs_of_every_knowledge_base(call, mx):
    untouched = mx.create_kb("work")
    left_over = untouched.store("Billing uses Redis", wait=False).job
    queued = call("POST", f"{KB}/episodes", {"content": "Project Atlas uses Kafka"}, 202)
    assert call("GET", f"{KB}/search", q="kafka")["results"]
    wait_until(lambda: untouched.jobs.get(left_over).status == "completed")
    wait_until(lambda: call("GET", f"/api/v1/jobs/{queued['id']}")["status"] == "completed")


def test_the_graph(call):
    memory = {"content": "Alice works on Project Atlas. Project Atlas uses Kafka.", "at": "2025-01-15"}
    call("POST", f"{KB}/store", memory | {"metadata": {"room": 4}})
    assert call("POST", f"{KB}/store", memory)["status"] == "completed"
    [episode] = call("GET", f"{KB}/episodes")["episodes"]
    assert (episode["content"], episode["source"]) == (memory["content"], "http")
    assert call("GET", f"{KB}/episodes/{episode['id']}") == episode

    [alice] = call("GET", f"{KB}/entities", name="alice")["entities"]
    assert call("GET", f"{KB}/entities/{alice['id']}") == alice
    [relation] = call("GET", f"{KB}/relations", entity_id=alice["id"])["relations"]
    assert call("GET", f"{KB}/relations/{relation['id']}") == relation
    assert len(call("GET", f"{KB}/communities")["communities"]) == 1
    assert call("GET", f"{KB}/explore", entity="Alice")["neighbours"][0]["relation"] == relation

    def around_alice(**options):
        return call("GET", f"{KB}/graph/traverse", entity_id=alice["id"], **options)

    assert [node["name"] for node in around_alice()["nodes"]] == ["Alice", "Project Atlas", "Kafka"]
    assert len(around_alice(edge_types="works_on")["edges"]) == 1
    assert around_alice(at="2024-01-01")["edges"] == []
    assert "  - works_on Project Atlas" in around_alice(format="text")["text"]
    hits = call("POST", f"{KB}/search", {"query": "Alice", "granularity": "all", "max_hops": 2})["results"]
    assert "entity" in {hit["type"] for hit in hits}

    assert call("DELETE", f"{KB}/relations/{relation['id']}")["deleted"]
    assert call("GET", f"{KB}/relations/{relation['id']}")["invalid_at"]
    call("DELETE", f"{KB}/entities/{alice['id']}")
    assert call("GET", f"{KB}/entities", name="alice") == {"entities": []}
    call("DELETE", f"{KB}/episodes/{episode['id']}")
    assert "forgotten" in call.error(404, "GET", f"{KB}/episodes/{episode['id']}")

    said = {"content": "The deploy day was wrong", "topic": "deploys", "correction": "We deploy on Tuesdays"}
    feedback = call("POST", f"{KB}/feedback", said, 201)
    assert call("GET", f"{KB}/feedback", q="deploy day", topic="deploys") == {"feedback": [feedback]}
    assert call("GET", f"{KB}/feedback/stats")["topic_counts"] == {"deploys": 1}


def test_documents_and_facts(call):
    guide = {"uri": "guide", "folder": "work/api", "tags": ["ops"]}
    call("POST", f"{KB}/documents", guide | {"content": "# Guide\n\nRetry twice."}, 201)
    revised = call("POST", f"{KB}/documents", guide | {"content": "# Guide\n\nRetry thrice ✓"}, 201)
    assert (revised["revision"], revised["trust"]) == (2, "agent")
    assert call("GET", f"{KB}/read", uri=revised["uri"])["content"].endswith("thrice ✓")
    history = call("GET", f"{KB}/history", uri="guide")
    assert (len(history["revisions"]), history["events"][0]["channel"]) == (2, "http")
    assert [each["title"] for each in call("GET", f"{KB}/documents", tags="ops")["documents"]] == ["Guide"]
    assert not call("GET", f"{KB}/search", q="retry", folder=["hobby", "home"])["results"]
    assert call("GET", f"{KB}/search", q="retry", folder=["hobby", "work"], explain=True)["results"][0]["why"]

    old = call("POST", f"{KB}/facts", {"statement": "The limit is 10", "valid_from": "2025-01-01"}, 201)
    new = {"statement": "The limit is 50", "valid_from": "2025-06-01", "supersedes": old["uri"]}
    assert call("POST", f"{KB}/facts", new, 201)["superseded"] == old["uri"]
    for at, limit in (("2025-03-01", 10), ("2025-07-01", 50)):
        assert [fact["statement"] for fact in call("GET", f"{KB}/facts", at=at)["facts"]] == [
            f"The limit is {limit}"
        ]
    assert call("GET", f"{KB}/folders") == {"folders": {"/": 1, "work/api": 1}}
    call("POST", f"{KB}/forget", {"uri": "guide", "reason": "outdated"})
    assert call("GET", f"{KB}/read", uri=revised["uri"])["provenance"]["forgotten"]["reason"] == "outdated"


def test_conversations(call, plain_kb):
    talk = {"transcript": "User: We decided to use Kafka for the billing queue.\nAssistant: Noted."}
    assert call("POST", f"{KB}/mine", talk)["turns"] == 2
    assert call("POST", f"{KB}/mine", talk)["turns"] == 0
    assert (
        "Kafka"
        in call("POST", f"{KB}/context", {"query": "Which billing queue did we decide on?"})["context"]
    )
    diary = call("POST", f"{KB}/diaries", {"session_id": "talks/1", "summary": "Chose a queue"}, 201)
    assert call("GET", f"{KB}/diaries")["diaries"][0] == diary
    assert call("GET", f"{KB}/diaries/talks/1") == diary
    mined = call("GET", f"{KB}/conversations")["conversations"][1]
    assert mined["goal"] == "We decided to use Kafka for the billing queue."
    [said] = call("GET", f"{KB}/search?q=Kafka&conversation={mined['id']}&category=request")["results"]
    assert said["type"] == "message"
    [fact] = call("GET", f"{KB}/facts?category=decision")["facts"]
    assert "user trust" in call("POST", f"{KB}/pin", {"uri": fact["uri"]}, 403)["error"]
    plain_kb.mute(fact["uri"])
    assert "Kafka" not in call("POST", f"{KB}/context", {"query": "Which billing queue?"})["context"]
    assert call("GET", f"{KB}/recalls") == {"recalls": []}


def test_vaults(server, call, plain_kb, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    (notes / "Plan.md").write_text("Ship the lighthouse in May.")
    (notes / "Log.md").write_text("See [[Plan]] and [[Nowhere]].")
    path = plain_kb.vaults.add(notes).path
    assert [vault["path"] for vault in call("GET", f"{KB}/vaults")["vaults"]] == [path]
    assert call("GET", f"{KB}/vaults/search", q="lighthouse", vault=path)["notes"][0]["path"] == "Plan.md"
    assert call("GET", f"{KB}/vaults/explore", note_path=f"{path}/Plan.md")["backlinks"] == [
        {"path": "Log.md"}
    ]
    assert len(call("GET", f"{KB}/vaults/lint")["vaults"][0]["broken_links"]) == 1

    renaming = {"note_path": "Plan", "new_name": "Roadmap"}
    trusted = server.caller(server.token(write=True, trust="curated"))
    assert "cannot change files" in trusted.error(403, "POST", f"{KB}/vaults/rename", renaming)
    call.error(400, "POST", f"{KB}/vaults/rename", renaming | {"new_name": "../Roadmap"})
    call("POST", f"{KB}/vaults/rename", renaming)
    assert (notes / "Log.md").read_text().startswith("See [[Roadmap]]")


def test_no_path_or_url_that_a_caller_names_is_touched(call, plain_kb, tmp_path, monkeypatch, dead_url):
    (tmp_path / "notes").mkdir()
    plain_kb.vaults.add(tmp_path / "notes")
    (private := tmp_path / "off-limits").mkdir()
    (private / "Diary.md").write_text("The lighthouse key is under the mat")
    folder, file, touched = str(private), str(private / "Diary.md"), []

    def watching(function):
        def watched(path, *rest, **named):
            touched.extend([path] * ("off-limits" in str(path)))
            return function(path, *rest, **named)

        return watched

    for owner, name in ((os, "stat"), (os, "lstat"), (os, "scandir"), (os, "open"), (Path, "open")):
        monkeypatch.setattr(owner, name, watching(getattr(owner, name)))

    for route in ("search", "vaults/search"):
        assert "unknown vault" in call.error(404, "GET", f"{KB}/{route}", q="lighthouse", vault=folder)
    call.error(404, "GET", f"{KB}/vaults/explore", note_path=file)
    call.error(404, "GET", f"{KB}/explore", entity=file)
    call.error(404, "GET", f"{KB}/read", uri=file)
    call("POST", f"{KB}/documents", {"content": file, "uri": (private / "Diary.md").as_uri()}, 201)
    turn = {"type": "user", "cwd": folder, "sessionId": "s", "uuid": "u", "timestamp": "2025-01-01T00:00:00Z"}
    turn["message"] = {"role": "user", "content": "Hello there"}
    assert call("POST", f"{KB}/mine", {"transcript": json.dumps(turn)})["turns"] == 1
    for choice in (
        {"embed_model": folder},
        {"embed_provider": "local", "embed_model": folder},
        {"embed_provider": "st", "embed_model": folder},
        {"embed_model": "stranger/model"},
        {"embed_provider": "openai", "embed_model": f"m@{dead_url}"},
        {"llm_provider": f"openai/m@{dead_url}", "llm_model": "v1"},
        {"llm_model": folder},
        {"llm_provider": "openai", "llm_model": "m", "llm_url": dead_url},
        {"id": "../off-limits/made"},
    ):
        call.error(400, "POST", "/api/v1/kb", {"id": "new"} | choice)
    assert touched == []
    assert not found(plain_kb, "lighthouse")


def test_bad_input_gets_its_cause_and_changes_nothing(call):
    for status, cause, method, path, body in (
        (400, "content is missing", "POST", f"{KB}/store", {}),
        (400, "the body is missing", "POST", f"{KB}/store", None),
        (400, "the text is empty", "POST", f"{KB}/store", {"content": " "}),
        (400, "content: Input should be a valid string", "POST", f"{KB}/store", {"content": 4}),
        (400, "limit of 1 MiB", "POST", f"{KB}/store", {"content": "a" * (limits.MIB + 1)}),
        (400, "unknown parameter 'trust'", "POST", f"{KB}/store", {"content": "a", "trust": "user"}),
        (400, "unknown parameter 'folders'", "GET", f"{KB}/search?q=a&folders=work", None),
        (400, "mode: Input should be 'auto', 'hybrid'", "GET", f"{KB}/search?q=a&mode=psychic", None),
        (
            400,
            "top_k: Input should be less than or equal to 1000",
            "GET",
            f"{KB}/search?q=a&top_k=1001",
            None,
        ),
        (400, "soonish", "GET", f"{KB}/facts?at=soonish", None),
        (400, "not a knowledge base id", "GET", "/api/v1/kb/-x", None),
        (404, "memex kb create absent", "POST", "/api/v1/kb/absent/store", {"content": "a"}),
        (404, "there is no job", "GET", "/api/v1/jobs/1", None),
        (404, "there is no route /api/v2", "GET", "/api/v2", None),
        (405, "does not take PUT, only GET, POST", "PUT", f"{KB}/facts", None),
    ):
        assert cause in call.error(status, method, path, body)
    as_json = {"Content-Type": "application/json"}
    for status, cause, content, headers in (
        (400, "not valid JSON", b'{"content": ', as_json),
        (400, "unicode", rb'{"content": "\ud800"}', as_json),
        (400, "body", b"[" * 100_000, as_json),
        (400, "body", b'{"content": "\xff"}', as_json),
        (415, "Content-Type: application/json", b'{"content": "a"}', {"Content-Type": "text/plain"}),
    ):
        response = call.post(f"{KB}/store", content=content, headers=headers)
        assert (response.status_code, cause in response.json()["error"]) == (status, True), response.text
    assert call("GET", f"{KB}/status")["sources"] == 0


def test_writes_that_wait_for_the_lock_hold_up_no_search(call, plain_kb):
    plain_kb.store("The cache lives in Redis")
    with ThreadPoolExecutor(4) as clients:
        with plain_kb._context.db.write():
            writes = [
                clients.submit(call, "POST", f"{KB}/store", {"content": f"Build {n}"}) for n in range(4)
            ]
            assert all(call("GET", f"{KB}/search", q="redis")["results"] for _ in range(3))
            assert not any(write.done() for write in writes)
        assert {write.result()["status"] for write in writes} == {"completed"}


def test_metrics_name_routes_and_never_what_a_caller_typed(call):
    call("POST", f"{KB}/store", {"content": "Project Atlas uses Kafka"})
    call.get("/made-up-path")
    text = call.get("/metrics").text
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert samples["memex_http_requests_total", "POST", "/api/v1/kb/{kb}/store", "200"] == 1
    assert samples["memex_relations", "default"] == 1
    assert "made-up" not in text


def test_every_route_is_in_the_manual(call):
    manual = (Path(__file__).parents[3] / "docs" / "http.md").read_text("utf-8")
    for path, methods in call("GET", "/openapi.json")["paths"].items():
        short = path.removeprefix("/api/v1/kb/{kb}").removeprefix("/api/v1/wikis") or path
        for method in methods:
            assert f"`{method.upper()} {short}`" in manual


def test_store_says_what_it_replaced(call):
    earlier = call("POST", f"{KB}/store", {"content": "Wren lives in Ghent", "at": "2024-01-01"})
    [change] = call("POST", f"{KB}/store", {"content": "Wren lives in Oslo"})["changes"]
    assert change["uri"] == f"memo://source/{earlier['episode_id']}"
