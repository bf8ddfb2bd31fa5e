import stat
import sys

import pytest

import memex
from memex.storage.sqlite import migrations
from memex.text.terms import index_terms
from tests.helpers import files_holding, found, sql

pytestmark = [pytest.mark.usefixtures("no_model"), pytest.mark.sqlite_only("is about the file's format")]


@pytest.fixture
def file(data):
    """A closed knowledge base of 500 memories."""
    with memex.open() as mx:
        mx.kb().import_records({"text": f"Parcel {n} weighs little", "uri": f"p{n}"} for n in range(500))
    return data / "kb" / "default.db"


def add_step(monkeypatch, step):
    current = migrations.KNOWLEDGE_BASE
    monkeypatch.setattr(migrations, "KNOWLEDGE_BASE", current._replace(steps=(*current.steps, step)))


def test_a_file_is_versioned_private_and_in_wal_mode(file, data):
    assert sql(file, "PRAGMA user_version; PRAGMA journal_mode") == [(1,), ("wal",)]
    assert (data / "control.db").exists()
    if sys.platform != "win32":
        assert [stat.S_IMODE(path.stat().st_mode) for path in (data, file)] == [0o700, 0o600]


def test_an_upgrade_backs_up_first_and_keeps_rows_with_empty_hashes(file, monkeypatch):
    sql(file, "UPDATE revisions SET content_hash = ''")
    add_step(monkeypatch, lambda tx: tx.run("ALTER TABLE sources ADD COLUMN colour TEXT"))
    with memex.open() as mx:
        assert mx.kb().status().sources == 500
    [backup] = migrations.backups_of(file)
    assert sql(backup, "PRAGMA user_version; SELECT count(*) FROM sources") == [(1,), (500,)]
    assert sql(file, "PRAGMA user_version") == [(2,)]


def test_a_failed_migration_rolls_back_and_says_so(file, monkeypatch):
    def step(tx):
        tx.run("DELETE FROM audit")
        tx.run("SELECT no_such_column FROM sources")

    add_step(monkeypatch, step)
    with memex.open() as mx, pytest.raises(memex.StorageError, match=r"rolled back.*no_such_column"):
        mx.kb()
    assert sql(file, "PRAGMA user_version; SELECT count(*) FROM audit") == [(1,), (500,)]


def test_redacting_reaches_automatic_backups(file, data, monkeypatch):
    with memex.open() as mx:
        uri = mx.kb().store("The safe is behind the zebrawood panel").uri
    add_step(monkeypatch, lambda tx: None)
    with memex.open() as mx:
        mx.kb().forget(mx.kb().store("Written after the backup").uri, redact=True)
        assert len(migrations.backups_of(file)) == 1
        mx.kb().forget(uri, redact=True)
    assert files_holding(data, "zebrawood") == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [("PRAGMA user_version = 99", "newer Memex"), ("PRAGMA application_id = 7", "not a Memex")],
)
def test_a_newer_or_foreign_file_is_refused_untouched(file, change, cause):
    sql(file, f"{change}; PRAGMA journal_mode = delete")
    before = file.read_bytes()
    with memex.open() as mx, pytest.raises(memex.StorageError, match=cause):
        mx.kb()
    assert file.read_bytes() == before


def test_a_file_that_is_no_database_is_refused(file):
    file.write_text("my shopping list\n" * 100)
    with memex.open() as mx, pytest.raises(memex.StorageError, match="not a Memex database"):
        mx.kb()
    assert file.read_text().startswith("my shopping list")


def test_an_open_process_stops_writing_to_a_file_that_a_newer_one_upgraded(file):
    with memex.open() as mx:
        kb = mx.kb()
        sql(file, "PRAGMA user_version = 2")
        with pytest.raises(memex.StorageError, match="newer Memex"):
            kb.store("too late")


def test_a_copied_file_is_a_knowledge_base(file):
    file.with_name("copy.db").write_bytes(file.read_bytes())
    with memex.open() as mx:
        assert found(mx.kb("copy"), "parcel 77")[0] == "Parcel 77 weighs little"


def test_the_index_keeps_every_term_whole(plain_kb):
    text = "won't C++ C# a_b a.b a-b a/b a::b a@b --flag .env"
    plain_kb.store(text)
    with plain_kb._context.db.write() as tx:
        tx.run("CREATE VIRTUAL TABLE temp.vocabulary USING fts5vocab(main, passage_index, row)")
        assert set(tx.column("SELECT term FROM vocabulary")) == set(index_terms(text)[0].split())


def test_no_sqlite_extension_or_system_sqlite_is_needed(monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlite3", None)
    with memex.open() as mx:
        mx.kb().store("The cache lives in Redis")
        assert found(mx.kb(), "redis") == ["The cache lives in Redis"]
        with mx.kb()._context.db.read() as tx, pytest.raises(Exception, match="not authorized"):
            tx.value("SELECT load_extension('anything')")
