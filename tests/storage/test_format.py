import os
import stat
import sys

import pytest

import memex
from memex.storage import schema
from memex.storage.sqlite import database
from memex.text.terms import index_terms
from tests.helpers import files_holding, found, sql

FORMAT = len(schema.KNOWLEDGE_BASE)

pytestmark = [pytest.mark.usefixtures("no_model"), pytest.mark.sqlite_only("is about the file's format")]


@pytest.fixture
def large_file(data):
    """A closed knowledge base of 500 memories."""
    with memex.open() as mx:
        mx.kb().import_records({"text": f"Parcel {n} weighs little", "uri": f"p{n}"} for n in range(500))
    return data / "kb" / "default.db"


@pytest.fixture
def file(data):
    with memex.open() as mx:
        mx.kb().import_records([{"text": "The parcel weighs little", "speaker": "Wren", "thread": "post"}])
    return data / "kb" / "default.db"


def add_step(monkeypatch, step, kind="KNOWLEDGE_BASE"):
    current = getattr(database, kind)
    monkeypatch.setattr(database, kind, current._replace(steps=(*current.steps, step)))


def test_a_file_is_versioned_private_and_in_wal_mode(file, data):
    assert sql(file, "PRAGMA user_version; PRAGMA journal_mode") == [(FORMAT,), ("wal",)]
    assert (data / "control.db").exists()
    if sys.platform != "win32":
        assert [stat.S_IMODE(path.stat().st_mode) for path in (data, file)] == [0o700, 0o600]


def test_an_upgrade_backs_up_first_and_keeps_rows_with_empty_hashes(large_file, monkeypatch):
    sql(large_file, "UPDATE revisions SET content_hash = ''")
    add_step(monkeypatch, lambda tx: tx.run("ALTER TABLE sources ADD COLUMN colour TEXT"))
    with memex.open() as mx:
        assert mx.kb().status().sources == 500
    [backup] = database.upgrade_backups(large_file)
    assert sql(backup, "PRAGMA user_version; SELECT count(*) FROM sources") == [(FORMAT,), (500,)]
    assert sql(large_file, "PRAGMA user_version") == [(FORMAT + 1,)]


def test_a_failed_migration_rolls_back_and_says_so(file, monkeypatch):
    def step(tx):
        tx.run("DELETE FROM audit")
        tx.run("SELECT no_such_column FROM sources")

    add_step(monkeypatch, step)
    for _ in range(2):
        with memex.open() as mx, pytest.raises(memex.StorageError, match=r"rolled back.*no_such_column"):
            mx.kb()
        [backup] = database.upgrade_backups(file)
        backup.with_name(f"{backup.name}.partial").write_text("left by a kill")
    assert sql(file, "PRAGMA user_version; SELECT count(*) FROM audit") == [(FORMAT,), (1,)]


def test_a_step_can_make_a_table_anew_but_cannot_orphan_a_row(file, monkeypatch):
    [(definition,)] = sql(file, "SELECT sql FROM sqlite_schema WHERE name = 'sources'")
    anew = (
        f"CREATE TEMP TABLE old AS SELECT * FROM sources; DROP TABLE sources; {definition};"
        " INSERT INTO sources SELECT * FROM old"
    )
    with monkeypatch.context() as patched, memex.open() as mx:
        add_step(patched, lambda tx: tx.run(f"{anew} LIMIT 0"))
        with pytest.raises(memex.StorageError, match="rows would lose their owner"):
            mx.kb()
    add_step(monkeypatch, lambda tx: tx.run(anew))
    with memex.open() as mx:
        assert found(mx.kb(), "parcel") == ["The parcel weighs little"]
        with mx.kb()._context.db.read() as tx:
            assert (tx.value("SELECT count(*) FROM turns"), tx.value("PRAGMA foreign_keys")) == (1, 1)


def test_a_later_release_takes_the_trash_a_backup_and_the_tokens_along(file, data, monkeypatch):
    with memex.open() as mx:
        mx.kb().backup(file.with_name("copy.db"))
        mx.tokens.create("wren", kbs=["copy"])
        mx.delete_kb("default", trash=True)
    for kind in ("KNOWLEDGE_BASE", "CONTROL"):
        add_step(monkeypatch, lambda tx: tx.run("ALTER TABLE audit ADD COLUMN colour TEXT"), kind)
    with memex.open() as mx:
        for kb in (mx.restore_kb("default"), mx.kb("copy")):
            assert found(kb, "parcel") == ["The parcel weighs little"]
        assert [token.name for token in mx.tokens.list()] == ["wren"]
    for each in (file, file.with_name("copy.db"), data / "control.db"):
        steps = len(schema.CONTROL if each.name == "control.db" else schema.KNOWLEDGE_BASE) + 1
        assert (sql(each, "PRAGMA user_version"), len(database.upgrade_backups(each))) == ([(steps,)], 1)


def test_the_list_of_tables_is_what_the_scripts_leave(file):
    made = sql(file, "SELECT name FROM pragma_table_list WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
    assert sorted(schema.tables()) == sorted(name for (name,) in made)


def test_redacting_reaches_automatic_backups(file, data, monkeypatch):
    with memex.open() as mx:
        uri = mx.kb().store("The safe is behind the zebrawood panel").uri
    add_step(monkeypatch, lambda tx: None)
    with memex.open() as mx:
        mx.kb().forget(mx.kb().store("Written after the backup").uri, redact=True)
        assert len(database.upgrade_backups(file)) == 1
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


def test_an_open_process_stops_using_a_file_that_a_newer_one_upgraded(file):
    with memex.open() as mx:
        kb = mx.kb()
        sql(file, "PRAGMA user_version = 99")
        for call in (kb.store, kb.search):
            with pytest.raises(memex.StorageError, match="newer Memex"):
                call("too late")


def test_a_backup_of_a_read_only_file_leaves_no_read_only_journal(file, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root could write whatever the mode.
    with memex.open() as mx:
        assert sql(mx.kb().backup(), "SELECT count(*) FROM sources") == [(1,)]
    assert list(file.parent.iterdir()) == [file]


def test_a_copied_file_is_a_knowledge_base(file):
    file.with_name("copy.db").write_bytes(file.read_bytes())
    with memex.open() as mx:
        assert found(mx.kb("copy"), "parcel") == ["The parcel weighs little"]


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
