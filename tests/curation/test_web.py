"""Both providers are stand-ins on loopback."""

import pytest

import memex
from tests.helpers import run
from tests.providers.server import Reply

RESULTS = [
    {"title": f"Krill {n}", "url": f"https://example.org/{n}", "content": "Penguins eat krill."}
    for n in range(9)
]
HTML = b'<div class="body"><h2>Krill</h2><a href="https://example.org/krill">Penguins eat krill.</a></div>'


@pytest.fixture
def tavily(monkeypatch, chat_server, no_model):
    monkeypatch.setenv("MEMEX_WEB_PROVIDER", "tavily")
    monkeypatch.setenv("MEMEX_TAVILY_URL", chat_server.origin)
    monkeypatch.setenv("TAVILY_API_KEY", "test-key")
    chat_server.script(Reply({"results": RESULTS}))
    return chat_server


def test_only_when_asked_and_the_memory_has_nothing(tavily, plain_kb):
    plain_kb.store("Billing uses Redis.")
    assert plain_kb.search("penguins").results == []
    assert len(plain_kb.search("Redis", web=True).results) == 1
    assert tavily.requests == []
    hits = plain_kb.search("penguins DB_PASSWORD=plum-7741", web=True).results
    assert [hit.type for hit in hits] == ["web"] * 5
    [request] = tavily.requests
    assert request.headers["authorization"] == "Bearer test-key"
    assert "plum" not in request.body["query"]
    assert "[from the web" in plain_kb.journal.context("penguins", web=True)
    checked = plain_kb.review.factcheck("Penguins eat krill", web=True)
    assert (checked.verdict, len(checked.web)) == ("no_match", 5)
    assert len(plain_kb.ls()) == 1


def test_a_failure_leaves_the_local_results_and_a_warning(tavily, monkeypatch):
    monkeypatch.setenv("MEMEX_WEB", "on")
    monkeypatch.setenv("MEMEX_WEB_MIN_RESULTS", "2")
    with memex.open() as mx:
        mx.kb().store("Billing uses Redis.")
        for reply, cause in [
            (Reply({}, 401), "refused the key"),
            (Reply({}, 432), "limit"),
            (Reply(b"<p>"), "no results"),
        ]:
            tavily.script(reply)
            result = mx.kb().search("Redis")
            assert len(result.results) == 1
            assert cause in result.warning
        monkeypatch.delenv("TAVILY_API_KEY")
        assert "TAVILY_API_KEY" in mx.kb().review.factcheck("Billing uses Redis").warning


def test_the_command_labels_them_and_a_hook_never_asks(tavily, monkeypatch):
    assert "From the web, not stored" in run("search", "penguins", "--web").stdout
    monkeypatch.setenv("MEMEX_WEB", "on")
    prompt = b'{"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "What do penguins eat?"}'
    assert run("hook", stdin=prompt).returncode == 0
    assert len(tavily.requests) == 1


def test_duckduckgo_through_the_real_library(chat_server, plain_kb, monkeypatch):
    from ddgs.engines import ENGINES

    monkeypatch.setattr(ENGINES["text"]["duckduckgo"], "search_url", chat_server.origin)
    chat_server.script(Reply(HTML), Reply(b"", 500))
    [hit] = plain_kb.search("penguins", web=True).results
    assert (hit.uri, hit.content) == ("https://example.org/krill", "Penguins eat krill.")
    assert "DuckDuckGo" in plain_kb.search("penguins", web=True).warning
    monkeypatch.setattr("memex.models.web.is_installed", lambda _: False)
    assert "memex-memory[web]" in plain_kb.search("penguins", web=True).warning
