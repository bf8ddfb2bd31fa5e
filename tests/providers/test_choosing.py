import os
import subprocess
import sys

import pytest

import memex
from memex.models import catalog
from memex.models.providers import keys, services
from tests.helpers import MEMEX, run, run_json
from tests.providers.clouds import vector
from tests.providers.server import Reply


@pytest.fixture
def running_ollama(chat_server, monkeypatch):
    def answer(request):
        if request.path == "/api/tags":
            return Reply({"models": [{"name": "nomic-embed-text:latest"}]})
        return Reply({"embeddings": [vector(text) for text in request.body["input"]]})

    chat_server.script(answer)
    monkeypatch.setenv("OLLAMA_HOST", chat_server.origin.removeprefix("http://"))
    return chat_server


@pytest.mark.parametrize(
    ("given", "kept", "provider"),
    [
        ("local/minilm", "minilm", "local"),
        ("local/intfloat/e5-small-v2", "intfloat/e5-small-v2", "local"),
        ("local/openai/clip", "local/openai/clip", "local"),
        ("sentence-transformers/all-MiniLM-L6-v2", "minilm", "local"),
        ("st/minilm", "st/sentence-transformers/all-MiniLM-L6-v2", "st"),
        ("Ollama/hf.co/a/b:Q4", "ollama/hf.co/a/b:Q4", "ollama"),
        ("openai/m@https://api.openai.com/v1/", "openai/m", "openai"),
        ("vertex/gecko@003@http://LOCALHOST:1/p/", "vertex/gecko@003@http://localhost:1/p", "vertex"),
        ("custom/mine", "custom/mine", "custom"),
    ],
)
def test_a_model_has_one_name(given, kept, provider):
    assert catalog.embedder_name(given) == catalog.embedder_name(kept) == kept
    assert catalog.model_config(kept).provider == provider
    assert catalog.is_local(kept) == (provider in ("local", "st"))


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":9000", "http://127.0.0.1:9000"),
        ("[::1]", "http://[::1]:11434"),
        ("https://box.test/ollama/", "https://box.test/ollama"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert services.url_of("ollama") == url


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("", "/openai/v1"),
        ("/openai/", "/openai/v1"),
        ("/openai/v1/", "/openai/v1"),
        ("/openai/deployments/mine/chat/completions?api-version=2024-10-21", "/openai/v1"),
        ("/openai/responses?api-version=2025-04-01-preview", "/openai/v1"),
        ("/api/projects/studio", "/openai/v1"),
        ("/gateway/openai/deployments/mine", "/gateway/openai/v1"),
        ("/gateway", "/gateway"),
    ],
)
def test_every_address_in_azures_portal_leads_to_its_v1_api(given, kept):
    assert services.url_of("azure", f"https://studio.example{given}") == f"https://studio.example{kept}"


@pytest.mark.parametrize(
    ("location", "host"),
    [
        ("global", "aiplatform.googleapis.com"),
        ("us-east1", "us-east1-aiplatform.googleapis.com"),
        ("eu", "aiplatform.eu.rep.googleapis.com"),
        ("us", "aiplatform.us.rep.googleapis.com"),
    ],
)
def test_each_location_of_vertex_has_its_host_and_the_default_credentials(monkeypatch, location, host):
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", location)
    monkeypatch.setattr(services, "access_token", lambda *_: "token")
    remote = services.parse("vertex/m")
    assert remote.url == f"https://{host}/v1/projects/p/locations/{location}"
    assert keys.find_key(remote, None, 1) == "token"


def test_embeddinggemma_runs_in_ollama_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert catalog.embedder_name("embeddinggemma") == "ollama/embeddinggemma"
    monkeypatch.setattr(catalog, "is_installed", lambda _: True)
    assert catalog.embedder_name("embeddinggemma") == "st/google/embeddinggemma-300m"


@pytest.mark.parametrize(
    ("choice", "words"),
    [
        ({"llm": "llama3.2"}, "provider/model"),
        ({"llm": "openai/"}, "missing or malformed"),
        ({"llm": "azure/m"}, "AZURE_OPENAI_ENDPOINT"),
        ({"llm_url": "http://localhost"}, "needs an LLM"),
        ({"model": "anthropic/m"}, "only be the LLM"),
        ({"model": "minilm", "model_url": "http://localhost"}, "needs a provider's model"),
    ],
)
def test_a_wrong_choice_makes_nothing(mx, choice, words):
    with pytest.raises(memex.InvalidInputError, match=words):
        mx.create_kb("work", **choice)
    assert mx.list_kbs() == []


@pytest.mark.long
def test_the_llm_is_set_shown_and_cleared(chat_server):
    made = run_json("kb", "create", "default", "--llm", "openai/m", "--llm-url", chat_server.url)
    assert made["llm_config"] == {"provider": "openai", "model": "m", "base_url": chat_server.url}
    assert made["embed_config"] == {"provider": "local", "model": "granite-small-r2"}
    assert run("kb", "llm", "ollama/llama3.2").stdout == run("kb", "llm").stdout == "ollama/llama3.2\n"
    assert "llm_config" not in run_json("kb", "llm", "--clear")
    assert chat_server.requests == []


@pytest.mark.long
def test_model_use_takes_a_provider(running_ollama):
    run_json("store", "The cache lives in Redis", "--async")
    status = run_json("model", "use", "ollama/nomic-embed-text", "--wait")
    assert (status["model_state"], status["pending_vectors"]) == ("ready", 0)
    assert "*  ollama/nomic-embed-text" in run("model", "ls").stdout
    assert run("model", "pull").stdout == "ollama/nomic-embed-text is ready\n"


def test_without_a_terminal_ollama_is_only_mentioned(running_ollama, mx):
    [hint] = run("kb", "create", "work").stderr.splitlines()
    assert "memex kb llm ollama/llama3.2 --kb work" in hint
    assert mx.kb("work").info().llm_config is None
    running_ollama.script(Reply(b"something else"))
    assert run("kb", "create", "home").stderr == ""


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_on_a_terminal_ollama_is_offered(running_ollama, mx):
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"y\ny\n")
    subprocess.run([*MEMEX, "kb", "create", "work"], stdin=terminal, stderr=terminal, timeout=60, check=True)
    shown = os.read(keyboard, 4096)
    os.close(keyboard)
    os.close(terminal)
    info = mx.kb("work").info()
    assert (info.llm_config.model, info.model) == ("llama3.2", "ollama/nomic-embed-text")
    assert b"ollama pull llama3.2" in shown
