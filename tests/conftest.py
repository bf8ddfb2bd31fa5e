"""Every test gets its own HOME, data folder and working directory. Only the model cache is shared."""

import os
import socket
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import memex

MODELS = Path(os.environ.get("MEMEX_MODELS") or Path(__file__).parent.parent / ".cache" / "models").absolute()

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("MEMEX_", "XDG_", "CLAUDE_")) or name in ("HF_HOME", "HF_TOKEN"):
            monkeypatch.delenv(name)
    (tmp_path / "home").mkdir()
    (tmp_path / "work").mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("MEMEX_MODELS", str(MODELS))
    monkeypatch.chdir(tmp_path / "work")


@pytest.fixture
def data(tmp_path):
    """The default MEMEX_HOME."""
    return tmp_path / "home" / ".memex"


@pytest.fixture
def no_model(monkeypatch):
    monkeypatch.setenv("MEMEX_DISABLE_SEMANTIC", "1")


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """For child processes: an empty model cache, and a hub that refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{reserved.getsockname()[1]}")
        monkeypatch.setenv("MEMEX_MODELS", str(tmp_path / "no-models"))
        yield


@pytest.fixture
def mx():
    with memex.open() as opened:
        yield opened


@pytest.fixture
def kb(mx):
    """With the real default model."""
    mx.pull_model()
    return mx.kb()


@pytest.fixture
def plain_kb(no_model):
    """Keyword-only, for tests that have nothing to do with meaning."""
    with memex.open() as opened:
        yield opened.kb()
