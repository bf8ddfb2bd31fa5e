from functools import partial
from pathlib import Path

import pytest

from memex.wiki import builtin
from tests.wiki.agents import MANUAL, call, calls, finish, install_claude, page


@pytest.fixture(autouse=True)
def programs(scratch, tmp_path, monkeypatch, request):
    """The only folder on the PATH, so that no real claude can be found, nor bubblewrap."""
    if "ollama" in request.fixturenames:
        request.getfixturevalue("ollama")
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("MEMEX_DISABLE_SEMANTIC", "1")
    monkeypatch.setattr(builtin, "_OUTAGE_WAITS", [0] * len(builtin._OUTAGE_WAITS))
    return tmp_path / "bin"


@pytest.fixture
def claude(programs, monkeypatch):
    """Takes the stand-in's behaviour, as Python. Ask for it before `mx`, which reads the settings."""
    monkeypatch.setenv("MEMEX_WIKI_UNSANDBOXED", "1")
    return partial(install_claude, programs)


@pytest.fixture
def wiki(mx, chat_server):
    made = mx.wikis.create("studio", name="Pottery studio")
    made.configure(model=chat_server.llm)
    return made


@pytest.fixture
def pages(wiki):
    return Path(wiki.info().path, "wiki")


@pytest.fixture
def manual(wiki, chat_server):
    """The source of job 1, which wrote concepts/kiln.md."""
    source = wiki.upload("manual.md", MANUAL)
    kiln = page("Kiln", "The firing limit is 10 pots", source)
    chat_server.script(calls(call("write", "wiki/concepts/kiln.md", kiln), finish()))
    assert wiki.ingest().status == "completed"
    return source
