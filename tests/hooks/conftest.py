import pytest

from tests.hooks.editor import Session, repository


@pytest.fixture(autouse=True)
def patient(scratch, monkeypatch):
    """A loaded machine must not make a hook give up. The tests of the deadline set their own."""
    monkeypatch.setenv("MEMEX_HOOK_DEADLINE_MS", "60000")


@pytest.fixture
def kiln(tmp_path):
    return repository(tmp_path / "kiln", "git@example.com:demo/kiln.git")


@pytest.fixture
def session(kiln, no_model):
    """Makes a new Claude Code conversation, by default in the kiln repository."""
    return lambda directory=kiln: Session(directory)
