import json
import os
import sys
from unittest.mock import Mock

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth.exceptions import RefreshError

import memex
from memex.models.providers import services
from memex.models.providers.services import PROVIDERS
from tests.helpers import files_holding, run
from tests.providers.clouds import KEY, PATHS, SAID, SCHEMA, cloud
from tests.providers.server import Reply, ScriptedServer

pytestmark = pytest.mark.usefixtures("no_model")
VARIABLES = {name: provider.key_variable for name, provider in PROVIDERS.items() if provider.key_variable}


def ask(kb, name):
    return kb._context.models.chat(name).complete("Name the person.", "Ada wrote it.", SCHEMA)


def key_sent(kb, server, name=None):
    server.script(SAID)
    ask(kb, name or server.llm)
    return server.requests[-1].headers.get("authorization")


@pytest.mark.parametrize("provider", VARIABLES)
def test_a_key_in_the_environment_goes_to_its_provider(serve, mx, monkeypatch, provider):
    server = serve(provider, stored=False)
    with pytest.raises(memex.ProviderError, match=VARIABLES[provider]) as raised:
        ask(mx.kb(), f"{provider}/m")
    assert (raised.value.permanent, server.requests) == (True, [])
    monkeypatch.setenv(VARIABLES[provider], KEY)
    assert ask(mx.kb(), f"{provider}/m") == SAID


@pytest.mark.parametrize("provider", PATHS)
def test_no_key_in_the_environment_goes_to_another_address(chat_server, mx, monkeypatch, provider):
    for variable in VARIABLES.values():
        monkeypatch.setenv(variable, KEY)
    with pytest.raises(memex.ProviderError, match="no reply was scripted"):
        ask(mx.kb(), f"{provider}/m@{chat_server.url}")
    assert KEY not in str(chat_server.requests)


def test_a_server_without_the_key_leaves_the_job_to_a_process_that_has_it(serve, mx, monkeypatch):
    serve("openai", stored=False).script({"relations": []})
    kb = mx.create_kb("work", llm="openai/m")
    kb.store("For queues in Atlas, the answer all along: Kafka.", wait=False)
    while kb._context.worker.run_one():
        pass
    [waiting] = [job for job in kb.jobs.list(status="queued") if job.error]
    assert ("memex kb key openai" in waiting.error, waiting.attempts) == (True, 0)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert not kb._context.worker.run_one()
    with memex.open() as other:
        assert other.kb("work")._context.worker.run_one()
    assert kb.jobs.get(waiting.id).status == "completed"


def test_init_and_doctor_say_to_store_a_key_that_is_only_in_the_environment(cli, mx, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    mx.kb().use_llm("openai/m")
    advice = "store the key with: memex kb key openai --kb default"
    assert advice in " ".join(cli("init", "--editor", "zed", "--json")["next"])
    assert [advice in check.detail for check in mx.kb().doctor() if check.name == "Keys"] == [True]
    mx.kb().set_key("openai", KEY)
    assert mx.kb().key_advice() == []


def test_openai_base_url_redirects_nothing(serve, mx, monkeypatch):
    serve("openai")
    with ScriptedServer() as elsewhere:
        monkeypatch.setenv("OPENAI_BASE_URL", elsewhere.url)
        assert (ask(mx.kb(), "openai/m"), elsewhere.requests) == (SAID, [])


def test_azure_stays_at_the_endpoint_that_it_was_chosen_with(chat_server, mx, monkeypatch, dead_url):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", chat_server.origin + "/")
    kb = mx.create_kb("work", llm="azure/m")
    name = f"azure/m@{kb.info().llm_config.base_url}"
    assert key_sent(kb, chat_server, name) == f"Bearer {KEY}"
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", dead_url)
    assert key_sent(kb, chat_server, name) is None


def test_a_stored_key_is_for_one_knowledge_base_provider_and_address(chat_server, mx, tmp_path):
    work = mx.create_kb("work", llm=chat_server.llm)
    assert work.set_key("openai", KEY) == chat_server.url
    assert key_sent(work, chat_server) == f"Bearer {KEY}"
    assert key_sent(work, chat_server, f"groq/m@{chat_server.url}") is None
    assert key_sent(work, chat_server, f"openai/m@{chat_server.origin}/other") is None
    assert key_sent(mx.kb(), chat_server) is None
    with memex.open(tmp_path / "elsewhere") as other:
        assert key_sent(other.create_kb("work"), chat_server) is None
    work.set_key("openai", None)
    assert key_sent(work, chat_server) is None


@pytest.mark.long
def test_a_key_is_in_one_private_file_until_its_knowledge_base_goes(chat_server, data):
    run("kb", "create", "work", "--llm", "openai/m", "--llm-url", chat_server.url)
    stored = run("kb", "key", "openai", "--kb", "work", stdin=f"{KEY}\n".encode())
    assert (stored.returncode, chat_server.url in stored.stdout) == (0, True)
    assert KEY not in str([stored, run("kb", "list", "--json"), run("config")])
    assert files_holding(data, KEY) == ["credentials.json"]
    assert os.name != "posix" or (data / "credentials.json").stat().st_mode & 0o777 == 0o600
    run("kb", "delete", "work", "--yes")
    assert files_holding(data, KEY) == []


def test_keys_follow_a_knowledge_base_through_the_trash(chat_server, mx, data):
    mx.create_kb("work", llm=chat_server.llm).set_key("openai", KEY)
    mx.delete_kb("work", trash=True)
    assert key_sent(mx.create_kb("work"), chat_server) is None
    assert key_sent(mx.restore_kb("work", new_id="old"), chat_server) == f"Bearer {KEY}"
    mx.delete_kb("old", trash=True)
    mx.delete_kb("old")
    assert files_holding(data, KEY) == []


@pytest.mark.sqlite_only("removes a file by hand")
def test_a_new_knowledge_base_inherits_no_key(chat_server, mx, data):
    with memex.open() as earlier:
        earlier.create_kb("work", llm=chat_server.llm).set_key("openai", KEY)
    (data / "kb" / "work.db").unlink()
    assert key_sent(mx.create_kb("work"), chat_server) is None


@pytest.mark.parametrize("key", ["", " ", "two words", "two\nlines", "ключ"])
def test_what_cannot_be_a_key_is_refused(mx, key):
    with pytest.raises(memex.InvalidInputError, match="one line"):
        mx.kb().set_key("openai", key)


@pytest.mark.parametrize("url", [f"http://ada:{KEY}@localhost/v1", f"http://localhost/?key={KEY}", KEY])
def test_a_url_cannot_bring_a_key_into_a_knowledge_base(mx, url):
    with pytest.raises(memex.InvalidInputError) as raised:
        mx.create_kb("work", llm="openai/m", llm_url=url)
    assert (KEY in str(raised.value), mx.list_kbs()) == (False, [])


def test_vertex_trades_a_service_account_for_a_token_once(chat_server, mx):
    private = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"client_email": "a@example.test", "private_key": private.decode()}
    kb = mx.create_kb("work", llm="vertex/m", llm_url=chat_server.origin + PATHS["vertex"])
    name = f"vertex/m@{kb.info().llm_config.base_url}"
    kb.set_key("vertex", json.dumps(account | {"token_uri": f"{chat_server.origin}/token"}, indent=2))
    chat_server.script(Reply({"error": "invalid_grant"}, 400))
    with pytest.raises(memex.ProviderError, match="no access token"):
        ask(kb, name)
    chat_server.requests.clear()
    chat_server.script(Reply({"access_token": KEY, "expires_in": 3600}), cloud("vertex"))
    assert [ask(kb, name), ask(kb, name)] == [SAID, SAID]
    assert [request.path == "/token" for request in chat_server.requests] == [True, False, False]


def test_a_running_process_sees_a_new_google_login(monkeypatch):
    lapsed = Mock(valid=False, refresh=Mock(side_effect=RefreshError("invalid_grant")))
    monkeypatch.setattr(services, "_credentials", {})
    monkeypatch.setattr("google.auth.default", Mock(side_effect=[(lapsed, "p"), (Mock(token=KEY), "p")]))
    with pytest.raises(memex.ProviderError, match="gcloud auth application-default login"):
        services.access_token(None, 1)
    assert services.access_token(None, 1) == KEY


def test_a_missing_vertex_extra_names_its_install_command(chat_server, mx, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.auth", None)
    mx.kb().set_key("vertex", "{}", base_url=chat_server.url)
    with pytest.raises(memex.ModelUnavailableError, match=r"pip install 'memex-memory\[vertex\]'"):
        ask(mx.kb(), f"vertex/m@{chat_server.url}")


@pytest.mark.parametrize("edited", ['"two\\nlines"', '"ключ"', "7"])
def test_a_key_that_an_edit_has_spoilt_is_not_sent(chat_server, mx, data, edited):
    work = mx.create_kb("work", llm=chat_server.llm)
    work.set_key("openai", KEY)
    file = data / "credentials.json"
    file.write_text(file.read_text("utf-8").replace(f'"{KEY}"', edited), "utf-8")
    with pytest.raises(memex.StorageError, match="no usable key for openai"):
        key_sent(work, chat_server)
