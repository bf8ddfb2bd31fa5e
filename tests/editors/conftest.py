import pytest

pytest.register_assert_rewrite("tests.editors.story")

from tests.editors.stand_in import StandInModel  # noqa: E402
from tests.editors.story import make_project  # noqa: E402


@pytest.fixture(autouse=True)
def patient(scratch, monkeypatch):
    """A loaded machine must not make a hook give up."""
    monkeypatch.setenv("MEMEX_HOOK_DEADLINE_MS", "60000")


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path / "kiln")


@pytest.fixture
def model():
    with StandInModel() as server:
        yield server
