"""Every test gets its own HOME, data folder and working directory. Only the model cache is shared."""

import io
import json
import os
import socket
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import memex
from memex.domain.setting_files import db_folder
from memex.frontends.cli import app
from tests.fast import OnlyFast
from tests.postgres import suite
from tests.providers import real_ollama
from tests.providers.server import ScriptedServer

MODELS = Path(os.environ.get("MEMEX_MODELS") or Path(__file__).parent.parent / ".cache" / "models").absolute()
_OURS = ("MEMEX_", "XDG_", "CLAUDE_", "CODEX_", "COPILOT_", "OPENCODE_", "APPDATA", "LOCALAPPDATA")
_OTHER_MEMORIES = ("MEM0_", "BASIC_MEMORY_", "MEMORY_FILE_PATH", "npm_config_cache")
_PROVIDERS = ("OLLAMA_", "OPENAI_", "AZURE_", "GEMINI_", "GOOGLE_", "GROQ_", "ANTHROPIC_", "TAVILY_", "DDGS_")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=1000)
settings.load_profile("seeded")


def set_zone(name):
    os.environ["TZ"] = name
    if hasattr(time, "tzset"):
        time.tzset()


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="run the engine's tests on PostgreSQL")
    parser.addoption("--fast", action="store_true", help="leave out tests that need a model or a process")


def pytest_configure(config):
    set_zone("UTC")
    config.pluginmanager.register(suite.OnPostgres(config) if config.option.postgres else suite.OnSqlite())
    if config.option.fast:
        config.pluginmanager.register(OnlyFast(MODELS))


def pytest_itemcollected(item):
    if "ollama" in item.fixturenames:
        item.add_marker("ollama")


@pytest.fixture(scope="session")
def dead_url():
    """A loopback address that refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch, dead_url, new_db):
    for name in list(os.environ):
        if name.startswith(_OURS + _PROVIDERS + _OTHER_MEMORIES) or name in ("HF_HOME", "HF_TOKEN"):
            monkeypatch.delenv(name)
    (tmp_path / "home").mkdir()
    (tmp_path / "work").mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("MEMEX_MODELS", str(MODELS))
    monkeypatch.setenv("LANGUAGE", "en")  # Or `init` would choose the model by this machine's locale.
    monkeypatch.setenv("OLLAMA_HOST", dead_url)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Or every child compiles Memex anew.
    monkeypatch.chdir(tmp_path / "work")
    if "://" in (db := new_db()):
        monkeypatch.setenv("MEMEX_DB", db)


@pytest.fixture
def data(tmp_path):
    """The default MEMEX_HOME."""
    return tmp_path / "home" / ".memex"


@pytest.fixture
def local():
    """The folder of the hooks' spool and of backups. On SQLite it is `data`."""
    return db_folder(os.environ.get("MEMEX_DB", ""))


@pytest.fixture
def zone():
    """Sets the local zone, as in `zone("Asia/Tokyo")`. Every other test runs in UTC."""
    if not hasattr(time, "tzset"):
        pytest.skip("this system cannot change a process's zone")
    yield set_zone
    set_zone("UTC")


@pytest.fixture
def no_model(monkeypatch):
    monkeypatch.setenv("MEMEX_DISABLE_SEMANTIC", "1")


@pytest.fixture
def offline(monkeypatch, tmp_path, dead_url):
    """For child processes: an empty model cache, and a hub that refuses connections."""
    monkeypatch.setenv("HF_ENDPOINT", dead_url)
    monkeypatch.setenv("MEMEX_MODELS", str(tmp_path / "no-models"))


@pytest.fixture
def chat_server():
    """An OpenAI-compatible server: `kb.use_llm(chat_server.llm)`, then `chat_server.script(reply, ...)`."""
    with ScriptedServer() as server:
        yield server


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    """A real Ollama, with `url`, `chat_model` and `embed_model`. A test that uses it is marked `ollama`."""
    with real_ollama.running(tmp_path_factory.mktemp("ollama")) as server:
        yield server


@pytest.fixture
def mx():
    with memex.open() as opened:
        yield opened


@pytest.fixture
def kb(mx):
    """With the real default models."""
    mx.pull_model()
    mx.pull_model("judge")
    return mx.kb()


@pytest.fixture
def plain_kb(no_model):
    """Keyword-only, for tests that have nothing to do with meaning."""
    with memex.open() as opened:
        yield opened.kb()


@pytest.fixture
def cli(capsys, no_model, monkeypatch):
    """In this process, which is many times faster. It returns standard output, or the error line."""

    def call(*arguments, code=0, stdin=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as ended:
            app.run(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert ended.value.code == code, err
        if code == 1:
            assert (out.strip(), len(err.rpartition("[y/N]:")[2].strip().splitlines())) == ("", 1)
        return err if code else json.loads(out) if "--json" in arguments else out

    return call


@pytest.fixture
def anyio_backend():
    return "asyncio"
