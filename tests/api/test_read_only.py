from pathlib import Path

import pytest

from memex.api.memex import Memex
from memex.domain import settings
from memex.domain.errors import NotFoundError, StorageError
from tests.helpers import found, sql


@pytest.fixture
def reader(no_model):
    with Memex(settings.load(), channel="python", read_only=True) as opened:
        yield opened


def test_it_makes_nothing(reader, data):
    with pytest.raises(NotFoundError):
        reader.kb()
    with pytest.raises(StorageError, match="only for reading"):
        reader.create_kb("work")
    assert not data.exists()


def test_it_refuses_writes_and_sees_those_of_others(reader, plain_kb):
    kb, uri = reader.kb(), plain_kb.store("The cache lives in Redis").uri
    for write in (
        lambda: kb.store("More"),
        lambda: kb.forget(uri),
        lambda: kb.delete(uri),
        lambda: reader.delete_kb("default"),
        lambda: reader.delete_kb("default", trash=True),
    ):
        with pytest.raises(StorageError, match="only for reading"):
            write()
    assert found(reader.kb(), "cache") == ["The cache lives in Redis"]


def test_reads_count_no_use_and_log_no_query(reader, plain_kb, data):
    uri = plain_kb.store("Heron works on Project Sonar").uri
    kb = reader.kb()
    assert kb.read(uri).content in found(kb, "Heron", expand_communities=True)
    assert (kb.stats().total_communities, plain_kb.recent_queries()) == (0, [])
    assert sql(data / "kb/default.db", "SELECT uses FROM sources") == [(0,)]


@pytest.mark.sqlite_only("copies a file")
def test_it_reads_a_copy_that_no_writer_has_opened(reader, plain_kb, data):
    plain_kb.store("The cache lives in Redis")
    sql(data / "kb/default.db", f"VACUUM INTO '{data / 'kb/copy.db'}'")
    assert found(reader.kb("copy"), "cache") == ["The cache lives in Redis"]


def test_a_changed_vault_is_reported_and_not_indexed(reader, plain_kb):
    (note := Path("notes/Tides.md")).parent.mkdir()
    note.write_text("Spring tides are high")
    plain_kb.vaults.add("notes")
    note.write_text("Neap tides are low, always")
    result = reader.kb().search("tides")
    assert ("Spring" in result.results[0].content, "has changed" in result.reason) == (True, True)
    plain_kb.status()
    assert "Neap" in found(reader.kb(), "tides")[0]
