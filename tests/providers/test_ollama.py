import json

import pytest

import memex
from tests.helpers import found, run

CAR = "The mechanic fixed the car's brakes"


def test_a_reply_fits_the_schema(ollama, models):
    schema = {
        "type": "object",
        "properties": {"kind": {"enum": ["person", "tool"]}},
        "required": ["kind"],
        "additionalProperties": False,
    }
    for name in (f"ollama/{ollama.chat_model}@{ollama.url}", f"openai/{ollama.chat_model}@{ollama.url}/v1"):
        reply = models.chat(name).complete("Say what kind of thing this is, as JSON.", "Alice", schema)
        assert json.loads(reply) in ({"kind": "person"}, {"kind": "tool"})


@pytest.mark.parametrize(("provider", "path"), [("ollama", ""), ("openai", "/v1")])
def test_its_vectors_find_by_meaning(ollama, mx, provider, path):
    kb = mx.create_kb("work", model=f"{provider}/{ollama.embed_model}", model_url=ollama.url + path)
    for text in (CAR, "Invoices go out monthly", "word " * 2000):
        assert kb.store(text).pending == 0
    assert found(kb, "automobile repair") == [CAR]
    assert found(kb, "volcanoes of Iceland") == []
    assert kb.info().embed_config.dim == 384


def test_a_missing_model_says_how_to_get_it(ollama, mx):
    with pytest.raises(memex.ProviderError, match="ollama pull absent") as raised:
        mx.kb().use_model("ollama/absent", base_url=ollama.url)
    assert raised.value.permanent


def test_it_is_found_where_ollama_host_says(ollama, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", ollama.url)
    assert "Ollama is running" in run("kb", "create", "work").stderr
