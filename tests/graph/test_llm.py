"""Extraction by a language model: a scripted one on loopback, and a real, very small one."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import memex
from tests.helpers import found, holding, run_json
from tests.providers.server import Reply, error

# The rules make nothing of this.
NOTE = "For queues in Atlas, the answer all along: Kafka."
RELATION = {
    "subject": "Atlas",
    "subject_type": "project",
    "predicate": "uses",
    "object": "Kafka",
    "status": "holds",
}
REPLY = json.dumps({"relations": [RELATION]})


@pytest.fixture
def llm(plain_kb, chat_server):
    plain_kb.use_llm(chat_server.llm)
    return chat_server


@pytest.mark.parametrize(
    "reply",
    [
        REPLY,
        f"<think>Perhaps {{this}} or [that]</think>\n{REPLY}",
        f"Here you are [1]:\n```json\n{REPLY}\n```\nAnything else?",
        json.dumps([RELATION]),
        json.dumps(
            {
                "relations": [
                    None,
                    "text",
                    {"subject": 5},
                    RELATION | {"predicate": []},
                    RELATION | {"object_type": {}, "status": []},
                ]
            }
        ),
    ],
    ids=["plain", "thinking", "fenced", "bare list", "bad items"],
)
def test_json_is_accepted_as_small_models_write_it(plain_kb, llm, reply):
    llm.script(reply)
    stored = plain_kb.store(NOTE)
    assert (holding(plain_kb), stored.warning) == ({"Atlas uses Kafka"}, None)
    job = plain_kb.jobs.wait(stored.job)
    assert (job.result["relations_created"], job.result["entities_created"], job.episode_id) == (
        1,
        2,
        stored.uri[-36:],
    )


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("", "empty"),
        (REPLY[:-9], "cut off"),
        ("<think>and on and on", "empty"),
        ({"type": "object", "properties": {"relations": {}}}, "echoed the schema"),
        ({"answer": 42}, "no list"),
        (error(503), "503"),
    ],
    ids=["empty", "cut", "thinking", "schema", "other", "down"],
)
def test_a_bad_reply_fails_visibly_loses_nothing_and_can_be_retried(plain_kb, llm, reply, cause):
    llm.script(reply)
    assert cause in plain_kb.store(NOTE).warning
    for _ in range(5):
        plain_kb.jobs.run()
    [job] = plain_kb.jobs.list(status="failed")
    assert (job.attempts, len(llm.requests), found(plain_kb, "queues")) == (3, 3, [NOTE])
    llm.script(REPLY)
    plain_kb.jobs.retry(job.id)
    assert (holding(plain_kb), plain_kb.status().last_failure) == ({"Atlas uses Kafka"}, None)


def test_an_endpoint_that_never_answers_times_out(no_model, chat_server, monkeypatch):
    monkeypatch.setenv("MEMEX_PROVIDER_TIMEOUT", "1")
    chat_server.script(Reply(delay=100))
    with memex.open() as mx:
        kb = mx.create_kb("slow", llm=chat_server.llm)
        assert "relations may be incomplete" in kb.store(NOTE).warning
        assert found(kb, "queues") == [NOTE]


@pytest.mark.parametrize(
    ("note", "change"),
    [
        (NOTE, {"object": "Pulsar"}),
        (NOTE, {"object": "Kaf"}),
        (NOTE, {"subject": "user"}),
        (NOTE, {"subject": "0190a2b3-0000-7000-8000-000000000000"}),
        (NOTE, {"subject": "the"}),
        (NOTE, {"object": "Atlas"}),
        (NOTE, {"predicate": "uses; DROP TABLE"}),
        ("Atlas does not use Kafka.", {}),
        ("I wish Atlas used Kafka.", {}),
    ],
)
def test_what_the_text_does_not_bear_out_is_dropped(plain_kb, llm, note, change):
    llm.script({"relations": [RELATION | change]})
    assert (plain_kb.store(note).warning, holding(plain_kb)) == (None, set())


def test_a_model_ends_a_fact_only_where_the_text_speaks_of_change(plain_kb, llm):
    llm.script({"relations": [RELATION | {"status": "ended"}]})
    for text, left in [("Atlas uses Kafka", 1), (NOTE, 1), ("Kafka in Atlas: got rid of, at last.", 0)]:
        plain_kb.store(text)
        assert len(holding(plain_kb)) == left


def test_the_model_reads_only_what_the_rules_missed_and_imports_only_on_request(plain_kb, llm):
    llm.script(REPLY)
    plain_kb.store("Alice works on Project Atlas")
    plain_kb.ingest(f"# A document\n{NOTE}")
    plain_kb.import_records([{"text": NOTE, "uri": "unread"}])
    assert llm.requests == []
    plain_kb.import_records([{"text": f"{NOTE} DB_PASSWORD=plum-7741", "uri": "read"}], llm=True)
    [request] = llm.requests
    assert ("queues" in json.dumps(request.body), "plum" in json.dumps(request.body)) == (True, False)


@pytest.mark.parametrize("same", [True, False])
def test_a_doubtful_pair_goes_to_the_model(plain_kb, llm, same):
    llm.script({"same": same})
    plain_kb.store("Jonathan works on Atlas")
    plain_kb.store("Jonatan works on Atlas")
    assert (len(holding(plain_kb)), len(plain_kb.graph.reviews())) == ((1, 0) if same else (2, 1))


def test_while_extraction_waits_another_store_succeeds_and_a_forget_holds(plain_kb, llm):
    asked, answer = threading.Event(), threading.Event()
    llm.script(lambda _: (asked.set(), answer.wait(60), REPLY)[-1])
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(plain_kb.store, NOTE)
        assert asked.wait(60)
        run_json("store", "Wren works on Sonar")
        run_json("forget", plain_kb.search("queues").results[0].uri)
        answer.set()
    assert (slow.result().warning, holding(plain_kb)) == (None, {"Wren works on Sonar"})


def test_a_real_tiny_model_adds_nothing_that_is_not_in_the_text(plain_kb, ollama):
    plain_kb.use_llm(f"ollama/{ollama.chat_model}", base_url=ollama.url)
    notes = [NOTE, "Over lunch, talk turned to Wren and her beloved Sonar.", "Heron does not like Redis."]
    for note in notes:
        plain_kb.store(note)
    jobs = [job for job in plain_kb.jobs.list() if job.kind == "extract-llm"]
    assert (len(jobs), all(job.status == "completed" or job.error for job in jobs)) == (3, True)
    assert all(entity.name.lower() in " ".join(notes).lower() for entity in plain_kb.graph.entities())
    assert plain_kb.graph.relations("Redis") == []
    assert [found(plain_kb, note)[0] for note in notes] == notes


def test_a_model_does_not_fill_a_slot_that_a_person_filled(plain_kb, llm):
    plain_kb.store("Wren owns Billing")
    llm.script([{"subject": "Heron", "predicate": "owns", "object": "Billing", "status": "holds"}])
    plain_kb.store("Oddly enough, much grumbling from Heron about the Billing endpoint.")
    assert "Wren owns Billing" in holding(plain_kb)
