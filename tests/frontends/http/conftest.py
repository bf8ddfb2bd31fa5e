import pytest

from tests.frontends.http.serving import serving


@pytest.fixture
def server(no_model):
    with serving(tool_sets=("core", "graph", "journal")) as running:
        yield running


@pytest.fixture
def call(server):
    """The owner, with the token in serve.token."""
    return server.caller()
