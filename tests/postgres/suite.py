"""The same tests on either database. With --postgres, each test gets a new database as its MEMEX_DB."""

import os
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from tests.postgres import inspecting, server

_TESTS = Path(__file__).parents[1]
# These are not about a database, so a second run would show nothing new.
_WITHOUT_A_DATABASE = (
    "text",
    "domain",
    "fuzz",
    "language",
    "editors/test_prompts.py",
    "graph/test_rules.py",
    "hooks/test_excerpts.py",
    "hooks/test_payloads.py",
    "models/test_cache.py",
    "models/test_encoders.py",
    "models/test_graphs.py",
    "models/test_in_numpy.py",
    "project/test_portability.py",
    "project/test_release.py",
    "released/test_surface.py",
    "storage/test_file_transaction.py",
    "vault/test_resolving.py",
)


class OnSqlite:
    @pytest.fixture
    def new_db(self, tmp_path):
        """Call it for a further place to keep knowledge bases, of the kind that the suite is running on."""
        numbers = count()
        return lambda: str(tmp_path / f"db-{next(numbers)}")

    @pytest.fixture
    def server_url(self):
        pytest.skip("needs PostgreSQL; run: make test-postgres")


class OnPostgres:
    def __init__(self, config):
        held = ExitStack()
        config.add_cleanup(held.close)
        if not hasattr(config, "workerinput"):  # Its workers inherit the variable.
            os.environ["POSTGRES_URL"] = held.enter_context(server.given_or_throwaway(**server.CARELESS))
        self._url = os.environ["POSTGRES_URL"]
        # Copying a database that has the extension is quicker than adding that to each.
        template = held.enter_context(inspecting.new_database(self._url))
        with inspecting.connect(template) as connection:
            connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
        self._copy = f"TEMPLATE {urlsplit(template).path[1:]} STRATEGY file_copy"

    def pytest_ignore_collect(self, collection_path):
        return any(collection_path == _TESTS / each for each in _WITHOUT_A_DATABASE) or None

    def pytest_itemcollected(self, item):
        if marker := item.get_closest_marker("sqlite_only"):
            item.add_marker(pytest.mark.skip(reason=marker.args[0]))

    @pytest.fixture
    def server_url(self):
        """A superuser's, with its password."""
        return self._url

    @pytest.fixture
    def new_db(self, monkeypatch):
        """The password goes in libpq's variable, so that `memex init` may write the URL."""
        parts = urlsplit(self._url)
        if parts.password:
            monkeypatch.setenv("PGPASSWORD", unquote(parts.password))
        bare = self._url.replace(f":{parts.password}@", "@", 1)
        with ExitStack() as made:
            yield lambda: made.enter_context(inspecting.new_database(bare, self._copy))
