import os

import pytest

import memex
from tests.helpers import files_holding, found, on_postgres, run, run_json, start_python

pytestmark = pytest.mark.usefixtures("no_model")


def test_a_trashed_knowledge_base_comes_back_whole(mx):
    kb = mx.create_kb("Work", description="The day job")
    kb.store("The cache lives in Redis")
    before = kb.info()
    mx.delete_kb("work", trash=True)
    assert run_json("kb", "list") == {"knowledge_bases": [], "trash": ["Work"]}
    with pytest.raises(memex.NotFoundError, match="memex kb restore work"):
        mx.kb("work")
    assert run("kb", "restore", "work").stdout == "Restored Work\n"
    assert (mx.kb("work").info(), found(mx.kb("work"), "redis")) == (before, ["The cache lives in Redis"])
    with pytest.raises(memex.NotFoundError, match="in the trash"):
        mx.restore_kb("work")


@pytest.mark.sqlite_only("follows files")
def test_its_backups_go_with_it_and_its_file_stays_private(mx, data):
    mx.create_kb("Work")
    (data / "kb" / "backups").mkdir()
    (data / "kb" / "backups" / "Work.db@format-1").touch()
    mx.delete_kb("work", trash=True)
    assert [path.name for path in (data / "kb").rglob("*")] == ["backups"]
    mx.restore_kb("work")
    assert (data / "kb" / "backups" / "Work.db@format-1").exists()
    assert os.name != "posix" or (data / "kb" / "Work.db").stat().st_mode & 0o777 == 0o600


def test_neither_trashing_nor_restoring_overwrites(mx):
    for text in ("old kelp", "new kelp"):
        mx.kb().store(text)
        mx.delete_kb("default", trash=True)
    assert found(mx.restore_kb("default"), "kelp") == ["new kelp"]
    with pytest.raises(memex.InvalidInputError, match="--as NEW_ID"):
        mx.restore_kb("default")
    assert found(mx.restore_kb("default", new_id="older"), "kelp") == ["old kelp"]


def test_only_erasing_reaches_into_the_trash(mx, data):
    mx.create_kb("work").store("kelp forest")
    mx.delete_kb("work", trash=True)
    with pytest.raises(memex.NotFoundError):
        mx.delete_kb("work", trash=True)
    assert files_holding(data, "kelp") == ["work.db"]
    assert run("kb", "delete", "work", stdin=b"y\n").returncode == 0
    assert (files_holding(data, "kelp"), mx.list_trash()) == ([], [])


@pytest.mark.skipif(os.name != "posix", reason="Windows refuses to remove a file that is open")
def test_every_write_that_another_process_was_promised_is_kept(mx):
    mx.create_kb("work")
    writer = start_python("""
import itertools, memex, time
kb = memex.open().kb("work")
for n in itertools.count():
    try:
        kb.store(f"note {n}")
    except memex.NotFoundError:
        break
    print(n, flush=True)
    time.sleep(0.005)
""")
    first = [writer.stdout.readline() for _ in range(20)]
    mx.delete_kb("work", trash=True)
    if on_postgres():  # A restored schema is the same one, so a writer that missed the gap would go on.
        writer.wait()
    restored = mx.restore_kb("work")
    restored.store("afterwards")
    promised = len(first + writer.stdout.readlines())
    assert writer.communicate()[1] == ""
    assert restored.status().sources - promised in (1, 2)  # The last may have committed without a promise.
    assert restored._context.db.damage() == []
