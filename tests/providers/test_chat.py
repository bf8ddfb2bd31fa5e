import json
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest

import memex
from tests.providers.clouds import KEY, PATHS, SAID, SCHEMA
from tests.providers.server import Reply, ScriptedServer, completion, error


def ask(models, name, schema=SCHEMA):
    return models.chat(name).complete("Name the person.", "Ada wrote it.", schema)


def failure(models, name):
    with pytest.raises(memex.ProviderError) as raised:
        ask(models, name)
    assert len(str(raised.value).splitlines()) == 1
    assert KEY[:8] not in "".join(traceback.format_exception(raised.value))
    return raised.value


@pytest.mark.parametrize("provider", PATHS)
def test_every_provider_answers_and_is_told_the_schema(serve, models, provider):
    server = serve(provider)
    assert ask(models, f"{provider}/some-model") == SAID
    assert "additionalProperties" in json.dumps(server.requests[-1].body)
    server.requests.clear()
    ask(models, f"{provider}/some-model")
    assert len(server.requests) == 1  # What it rejected is not asked for again.


@pytest.mark.parametrize("provider", PATHS)
def test_failures_say_whether_and_when_to_try_again(serve, models, provider):
    server = serve(provider)
    for reply, words, permanent, retry_after in [
        (error(401, f"Incorrect key {KEY[:10]}***"), f"memex kb key {provider}", True, None),
        (error(403, f"{KEY} may not\nuse \x1b[2Jthis"), "[key] may not use [2Jthis", True, None),
        (error(404, "no such model"), "no such model", True, None),
        (error(429, headers={"Retry-After": "17"}), "429", False, 17),
        (error(429, headers={"Retry-After-Ms": "1500", "Retry-After": "2"}), "429", False, 1.5),
        (error(429, headers={"Retry-After": "nan"}), "429", False, None),
        (error(429, headers={"Retry-After": formatdate(time.time() + 10**6)}), "429", False, 3600),
        (error(429, code="insufficient_quota"), "429", True, None),
        (error(400, code="json_validate_failed"), "400", False, None),
        (error(529, "Overloaded"), "Overloaded", False, None),
        (Reply([{"error": {"message": "Try later"}}], 503), "Try later", False, None),
        (Reply(b"<html>Bad</html>", 502), "Bad Gateway", False, None),
        (Reply({"error": "the runner died"}), "the runner died", False, None),
        (Reply(b"<html>Welcome</html>"), "JSON", False, None),
        (Reply({"choices": [], "content": 7}), "unexpected shape", False, None),
    ]:
        server.script(reply)
        server.requests.clear()
        raised = failure(models, f"{provider}/some-model")
        assert words in str(raised)
        assert (raised.permanent, raised.retry_after, len(server.requests)) == (permanent, retry_after, 1)


@pytest.mark.parametrize(
    ("provider", "body", "words"),
    [
        ("openai", completion('{"na', "length"), "cut off"),
        ("openai", completion(None, refusal="No."), "refused"),
        ("openai", completion(" "), "empty"),
        ("anthropic", {"content": [], "stop_reason": "max_tokens"}, "cut off"),
        ("anthropic", {"content": [], "stop_reason": "refusal"}, "refused"),
        ("ollama", {"message": {"content": "{"}, "done": True, "done_reason": "length"}, "cut off"),
    ],
)
def test_an_unfinished_reply_is_a_failure(chat_server, models, provider, body, words):
    chat_server.script(Reply(body))
    assert words in str(failure(models, f"{provider}/m@{chat_server.origin}"))


def test_a_server_without_json_modes_is_asked_in_words(chat_server, models):
    unsupported = error(400, "response_format is not supported")
    chat_server.script(lambda request: unsupported if "response_format" in request.body else SAID)
    assert ask(models, chat_server.llm) == SAID
    modes = [request.body.get("response_format", {}).get("type") for request in chat_server.requests]
    assert modes == ["json_schema", "json_object", None]
    assert json.dumps(SCHEMA) in chat_server.requests[-1].body["messages"][0]["content"]


def test_only_a_closed_schema_is_sent_as_strict(serve, models):
    server = serve("openai")
    for schema in (SCHEMA, SCHEMA | {"properties": {"name": {"type": "object"}}}):
        ask(models, "openai/m", schema)
    assert [sent.body["response_format"]["json_schema"]["strict"] for sent in server.requests] == [
        True,
        False,
    ]


def test_ollama_gets_a_window_that_holds_the_text(chat_server, models):
    chat_server.script(Reply({"message": {"content": SAID}, "done": True}))
    models.chat(f"ollama/m@{chat_server.url}").complete("Name the person.", "word " * 10_000, SCHEMA)
    [sent] = chat_server.requests
    assert (sent.path, sent.body["format"], sent.body["options"]["num_ctx"]) == ("/api/chat", SCHEMA, 32_768)


@pytest.mark.parametrize("provider", [*PATHS, "ollama"])
def test_a_provider_that_is_down_may_come_back(models, dead_url, provider):
    raised = failure(models, f"{provider}/m@{dead_url}")
    assert ("cannot be reached" in str(raised), raised.permanent) == (True, False)


@pytest.mark.parametrize(
    "reply", [Reply(delay=600), Reply(b" " * 6000, drip=0.1)], ids=["silent", "dripping"]
)
def test_an_endpoint_that_never_finishes_times_out(chat_server, monkeypatch, reply):
    monkeypatch.setenv("MEMEX_PROVIDER_TIMEOUT", "1")
    chat_server.script(reply)
    with memex.open() as mx:
        raised = failure(mx.kb()._context.models, chat_server.llm)
    assert ("did not answer within 1 s" in str(raised), raised.permanent) == (True, False)


def test_parallel_calls_are_capped(chat_server, monkeypatch):
    monkeypatch.setenv("MEMEX_PROVIDER_CALLS", "2")
    chat_server.script(Reply(completion(SAID), delay=0.2))
    with memex.open() as mx, ThreadPoolExecutor(8) as pool:
        models = mx.kb()._context.models
        assert list(pool.map(lambda _: ask(models, chat_server.llm), range(8))) == [SAID] * 8
    assert chat_server.most_at_once == 2


def test_neither_a_redirect_nor_a_proxy_leads_a_local_call_elsewhere(chat_server, models, monkeypatch):
    with ScriptedServer() as elsewhere:
        monkeypatch.setenv("HTTP_PROXY", elsewhere.origin)
        chat_server.script(Reply(status=307, headers={"Location": elsewhere.url}))
        assert "307" in str(failure(models, chat_server.llm))
        assert elsewhere.requests == []
