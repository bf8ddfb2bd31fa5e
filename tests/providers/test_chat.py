import json
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest

import memex
from tests.providers.clouds import KEY, PATHS, SAID, SCHEMA, cloud
from tests.providers.server import Reply, ScriptedServer, completion, error


def ask(models, name, schema=SCHEMA):
    return models.chat(name).complete("Name the person.", "Ada wrote it.", schema)


def quota(name):
    return {"violations": [{"quotaId": name}]}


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
        (error(429, code="billing_not_active"), "429", True, None),
        (error(429, details=[quota("RequestsPerMinute"), {"retryDelay": "36.5s"}]), "429", False, 36.5),
        (error(429, details=[quota("RequestsPerDayPerProject"), {"retryDelay": "36s"}]), "429", False, 3600),
        (error(401, f"IP not authorized for ...{KEY[-4:]}"), "401: IP not authorized for [key];", True, None),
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
        ("openai", completion(SAID, "error"), "did not finish"),
        ("gemini", completion(None, "content_filter: PROHIBITED_CONTENT"), "refused"),
        (
            "anthropic",
            {"content": [{"type": "text", "text": SAID}], "stop_reason": "schema_enforcement_failed"},
            "did not finish its reply ('schema_enforcement_failed')",
        ),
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


def test_openai_is_told_to_keep_no_log_whatever_it_answers(serve, models):
    server = serve("openai")
    server.script(error(400, "Unknown parameter: 'store'"))
    failure(models, "openai/m")
    assert [request.body["store"] for request in server.requests] == [False]


@pytest.mark.parametrize("complaint", ["Extra inputs are not permitted: store", "Bad request"])
def test_another_server_is_told_so_unless_it_knows_no_such_field(chat_server, models, complaint):
    chat_server.script(lambda request: error(422, complaint) if "store" in request.body else SAID)
    assert ask(models, chat_server.llm) == SAID
    first, last = (request.body for request in chat_server.requests)
    assert first == last | {"store": False}


def test_a_cut_off_reply_gets_more_room_once_and_is_never_asked_for_unchanged(serve, models):
    server, cut_off = serve("openai"), Reply(completion("", "length"))
    server.script(cut_off)
    assert failure(models, "openai/m").permanent
    server.script(cut_off, SAID)
    assert [ask(models, "openai/m"), ask(models, "openai/m")] == [SAID, SAID]
    asked = [
        (sent.body["max_completion_tokens"], sent.body.get("reasoning_effort")) for sent in server.requests
    ]
    assert asked == [(8192, None), (32_000, "low"), (8192, None), (32_000, "low"), (32_000, "low")]


def test_a_model_that_has_no_more_room_is_reported_as_cut_off(serve, models):
    serve("anthropic").script(
        Reply({"content": [], "stop_reason": "max_tokens"}), error(400, "max_tokens > 8192")
    )
    assert "cut off" in str(failure(models, "anthropic/m"))


@pytest.mark.parametrize(("provider", "calls"), [("groq", 1), ("openai", 2)])
def test_a_plan_of_8000_tokens_a_minute_is_enough(chat_server, models, provider, calls):
    def free_plan(request):
        if request.body.get("max_tokens", request.body.get("max_completion_tokens", 0)) > 7000:
            return error(413, "Request too large for model `m` on tokens per minute (TPM): Limit 8000")
        return SAID

    chat_server.script(free_plan)
    assert (ask(models, f"{provider}/m@{chat_server.url}"), len(chat_server.requests)) == (SAID, calls)


@pytest.mark.parametrize(
    ("name", "temperature"),
    [("gemini/gemini-2.5-pro", 0), ("gemini/gemini-3.1-pro", None), ("vertex/gemini-flash-latest", None)],
)
def test_gemini_keeps_its_own_temperature_from_version_3(serve, models, name, temperature):
    server = serve(name.partition("/")[0])
    ask(models, name)
    assert server.requests[-1].body.get("temperature") == temperature


def test_a_reply_in_blocks_is_read_without_its_reasoning(chat_server, models):
    blocks = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]},
        {"type": "text", "text": SAID},
    ]
    chat_server.script(Reply(completion(blocks)))
    assert ask(models, chat_server.llm) == SAID


def test_an_anthropic_key_for_several_workspaces_is_told_which(serve, models, monkeypatch):
    server, unnamed = serve("anthropic"), error(400, "anthropic-workspace-id is required for this key")
    server.script(unnamed, cloud("anthropic"))
    assert "memex config set anthropic_workspace ID" in str(failure(models, "anthropic/m"))
    monkeypatch.setenv("MEMEX_ANTHROPIC_WORKSPACE", "wrkspc_01")
    with memex.open() as mx:
        assert ask(mx.kb()._context.models, "anthropic/m") == SAID
    assert [sent.headers.get("anthropic-workspace-id") for sent in server.requests] == [None, "wrkspc_01"]


def test_an_ollama_model_that_must_think_or_ignores_the_format_still_answers(chat_server, models):
    def answer(request):
        is_told = json.dumps(SCHEMA) in request.body["messages"][0]["content"]
        content = SAID if is_told and request.body["think"] == "low" else ""
        return Reply({"message": {"content": content}, "done": True, "done_reason": "stop"})

    chat_server.script(answer)
    assert [ask(models, f"ollama/gpt-oss:cloud@{chat_server.url}") for _ in range(2)] == [SAID, SAID]
    assert [request.body["think"] for request in chat_server.requests] == [False, "low", "low"]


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
