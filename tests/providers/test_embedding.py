import json

import numpy as np
import pytest

import memex
from tests.helpers import found, run_json, sql
from tests.providers.clouds import KEY, cloud, vector
from tests.providers.server import Reply, error

REDIS, CAT = "The cache lives in Redis", "A cat sat on my mat"
EMBEDDERS = [
    "openai/text-embedding-3-small",
    "azure/my-deployment",
    "gemini/gemini-embedding-001",
    "vertex/text-embedding-005",
    "vertex/gemini-embedding-001",
    "vertex/gemini-embedding-2",
]


@pytest.fixture
def remote_kb(mx, chat_server):
    chat_server.script(cloud("openai"))
    kb = mx.create_kb("default", model="openai/m", model_url=chat_server.url)
    kb.set_key("openai", KEY)
    kb.store(REDIS)
    return kb


@pytest.mark.parametrize("name", EMBEDDERS)
def test_any_amount_of_text_keeps_to_the_limits_and_in_order(serve, models, name):
    serve(name.partition("/")[0])
    count = 3 if name.startswith("vertex/gemini") else 2100
    texts = [*(f"text {n}" for n in range(count)), *["語" * 9000] * 40, ""]
    vectors = models.load(name).embed_passages(texts)
    assert vectors.shape == (len(texts), 64)
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    if "embedding-2" not in name:
        expected = np.array([vector(text) for text in texts[:count]])
        assert np.allclose(vectors[:count], expected / np.linalg.norm(expected, axis=1, keepdims=True))


@pytest.mark.parametrize(
    ("name", "for_passages", "for_queries"),
    [
        ("gemini/gemini-embedding-001", "RETRIEVAL_DOCUMENT", "RETRIEVAL_QUERY"),
        ("vertex/text-embedding-005", "RETRIEVAL_DOCUMENT", "RETRIEVAL_QUERY"),
        ("gemini/gemini-embedding-2", "title: none | text: x", "task: search result | query: x"),
        ("openai/nomic-embed-text", "search_document: x", "search_query: x"),
    ],
)
def test_a_model_is_told_its_task(serve, models, name, for_passages, for_queries):
    server = serve(name.partition("/")[0])
    embedder = models.load(name)
    embedder.embed_passages(["x"])
    embedder.embed_query("x")
    passage, query = (json.dumps(request.body) for request in server.requests[-2:])
    assert (for_passages in passage, for_queries in query) == (True, True)


def test_a_search_in_a_new_process_makes_one_call(remote_kb, chat_server):
    remote_kb.store(CAT)
    chat_server.requests.clear()
    hits = run_json("search", "cache lives in Redis", "--mode", "semantic")["results"]
    assert [hit["content"] for hit in hits] == [REDIS]
    assert len(chat_server.requests) == 1
    assert run_json("kb", "list")["knowledge_bases"][0]["embed_config"] == {
        "provider": "openai",
        "model": "m",
        "base_url": chat_server.url,
        "dim": 64,
    }


@pytest.mark.parametrize(
    "reply",
    [
        error(503),
        error(429, headers={"Retry-After": "30"}),
        error(401),
        Reply({"data": []}),
        *(
            Reply({"data": [{"index": 0, "embedding": nonsense}]})
            for nonsense in ([float("nan")] * 64, [1e308] * 64, [0] * 64, [None] * 64, "AAAA", [[1]], [], [1])
        ),
    ],
)
def test_a_failing_provider_loses_no_text(remote_kb, chat_server, reply):
    chat_server.script(reply)
    assert remote_kb.store(CAT).pending == 1
    result = remote_kb.search("cat")
    assert ([hit.content for hit in result.results], result.reason[:12]) == ([CAT], "keyword-only")
    failure = remote_kb.status().last_failure
    assert failure.error.startswith("openai/m@")
    chat_server.script(cloud("openai"))
    remote_kb.jobs.retry(failure.job)
    assert found(remote_kb, CAT, mode="semantic")[0] == CAT
    assert not remote_kb.search(CAT).degraded


def long_document(passages):
    return "\n\n".join(
        f"# Firing {number}\n\n" + f"Shelf {number} held a bowl. " * 30 for number in range(passages)
    )


def test_no_vector_is_paid_for_twice_under_a_rate_limit(remote_kb, chat_server):
    allowance, paid_for = [], []

    def limited(request):
        if len(allowance) + len(request.body["input"]) > 40:
            return error(429)
        allowance.extend(request.body["input"])
        paid_for.extend(request.body["input"])
        return cloud("openai")(request)

    chat_server.script(limited)
    assert remote_kb.store(long_document(200)).pending > 100
    for _ in range(6):
        allowance.clear()
        remote_kb.jobs.run()
    status = remote_kb.status()
    assert (status.pending_vectors, status.last_failure) == (0, None)
    assert len(paid_for) == len(set(paid_for)) == status.passages - 1


def test_a_server_that_takes_few_texts_gets_few(remote_kb, chat_server):
    too_many = error(400, "batch size is invalid, it should not be larger than 10")
    chat_server.requests.clear()
    chat_server.script(lambda sent: too_many if len(sent.body["input"]) > 10 else cloud("openai")(sent))
    assert remote_kb.store(long_document(80)).pending == 0
    assert [len(sent.body["input"]) for sent in chat_server.requests if len(sent.body["input"]) > 10] == [
        32,
        16,
    ]


def test_vectors_of_a_new_width_never_join_the_old(remote_kb, chat_server, data):
    assert found(remote_kb, REDIS, mode="semantic") == [REDIS]
    chat_server.script(cloud("openai", width=96))
    remote_kb.store(CAT)
    assert "memex model use openai/m@" in remote_kb.status().last_failure.error
    assert "96 dimensions, not 64" in remote_kb.search("redis").reason
    remote_kb.use_model(remote_kb.info().model)
    assert sql(data / "kb" / "default.db", "SELECT length(vector) / 2 FROM vectors") == [(96,), (96,)]
    assert not remote_kb.search(REDIS).degraded
    assert found(remote_kb, CAT, mode="semantic")[0] == CAT
    assert {check.state for check in remote_kb.doctor()} == {"ok"}


def test_a_model_that_does_not_work_is_not_switched_to(remote_kb, dead_url):
    before = remote_kb.info()
    with pytest.raises(memex.ProviderError, match="ollama serve"):
        remote_kb.use_model("ollama/nomic-embed-text", base_url=dead_url)
    with pytest.raises(memex.InvalidInputError, match="only be the LLM"):
        remote_kb.use_model("groq/llama")
    assert remote_kb.info() == before


def test_no_provider_embeds_while_semantic_search_is_off(remote_kb, chat_server, no_model):
    chat_server.requests.clear()
    assert run_json("store", CAT)["pending"] == 1
    assert run_json("search", "redis")["degraded"]
    assert chat_server.requests == []


def test_a_provider_is_sent_no_secret_of_the_users_own_records(remote_kb, chat_server):
    text = "Atlas uses Redis with password=kumquat7741 <private>and Zorblax</private>"
    assert remote_kb.read(remote_kb.store(text).uri).content == text
    remote_kb.search(text)
    embedded = json.dumps([request.body for request in chat_server.requests[-2:]])
    chat_server.script("{}")
    model = remote_kb._context.models.chat(chat_server.llm)
    model.complete("Read it", text, {})
    model.complete("Read it", json.dumps({"records": [text]}), {})
    asked = json.dumps([request.body for request in chat_server.requests[-2:]])
    for sent in (embedded, asked):
        assert (sent.count("Atlas uses Redis"), "kumquat" in sent, "Zorblax" in sent) == (2, False, False)
