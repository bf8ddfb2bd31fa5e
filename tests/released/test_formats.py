"""What each release stored opens whole. The samples are written by sample.py, and never change."""

import hashlib
import json
import shutil
import signal
from pathlib import Path

import pytest

import memex
from memex.domain import processes
from memex.storage import schema
from tests.helpers import found, holding, on_postgres, start_python
from tests.hooks.editor import hook
from tests.postgres import inspecting
from tests.released import sample

FORMATS = sorted(each.name for each in sample.HERE.glob("format-*"))
SCRIPTS = {
    "kb_1.sql": "063710d68d099d59",
    "kb_2.sql": "d77a95480a0258a6",
    "control_1.sql": "144a76b6ce5df772",
    "control_2.sql": "203ff21423fea6a1",
}

# One interpreter forks every victim, which keeps the test quick. Each gets twice as far as the last.
KILLER = """
import itertools, os, signal, sys
import memex
from memex.storage import schema
from memex.storage.schema import format_2

def dying_at(step):
    def finish(script, tx):
        steps, run = itertools.count(), tx.run
        def watched(*arguments, **parameters):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return run(*arguments, **parameters)
        tx.run = watched
        if script == "kb_2.sql":
            format_2.upgrade(tx)
    return finish

memex.open
for kills in itertools.count():
    if not os.fork():
        schema.finish = dying_at(2**kills - 1)
        memex.open().kb()
        os._exit(0)
    if (status := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
        print(kills)
        sys.exit(status)
"""


@pytest.fixture(params=FORMATS)
def released(request):
    return sample.HERE / request.param


def unpack(archive, folder):
    """Returns the portrait that the release drew."""
    shutil.unpack_archive(archive, folder)
    return json.loads((folder / "portrait.json").read_text())


def restore_dump(released, folder):
    then = unpack(released / "postgres.zip", folder)
    with inspecting.connect(on_postgres()) as connection:
        connection.execute((folder / "dump.sql").read_bytes())
    return then


@pytest.fixture
def first_format(data, tmp_path, no_model):
    """Puts format 1's sample in place, without its spool, and gives its portrait."""
    if on_postgres():
        return restore_dump(sample.HERE / "format-1", tmp_path / "unpacked")
    then = unpack(sample.HERE / "format-1/folder.zip", data)
    shutil.rmtree(data / "hooks")
    return then


def shared_with(then, now):
    """`now`, without the fields that have been added since."""
    if isinstance(then, dict) and isinstance(now, dict):
        if then.get("ended_because") and now.get("ended_because"):  # It is worded as it is read.
            now = now | {"ended_because": then["ended_because"]}
        return {key: shared_with(then.get(key), now[key]) for key in now if key in then or "://" in key}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return list(map(shared_with, then, now))
    return now


def without_flags(then):
    """Format 1 kept Memex's own flags in metadata. They have columns now."""
    for source in then["sources"].values():
        for flag in ("asks", "automatic", "changed_by", "signal", "stage"):
            source.get("metadata", {}).pop(flag, None)
    return then


def without_outline_previews(then):
    """An outline is previewed by its conversation's goal, which is compared under `conversations`."""
    for source in then["sources"].values():
        if source.get("category") == "outline":
            del source["preview"]
    return then


def assert_whole(kb, then):
    then = without_outline_previews(without_flags(then))
    assert shared_with(then, sample.portrait(kb)) == then
    assert "Did the clay arrive?" in found(kb, "has the pottery material been delivered", mode="semantic")
    assert found(kb, "東京", mode="keyword") == ["Привет, 東京: the sign is painted in two scripts"]
    assert "ERR_TOO_HOT" in found(kb, "ERR_TOO_HOT", mode="exact")[0]
    assert "10 pots" in found(kb, "limit of pots", version="1")[0]
    assert found(kb, "Which team is Wren on?")[0] == "Wren moved to the throwing team"
    assert found(kb, "When does the shop open?", as_of="2024-02-01")[0] == "The shop opens at nine"
    assert kb.status().conflicts == 1
    assert kb.import_records([{"text": "The spare key is under the mat"}]).added == 0
    assert found(kb, "spare key zebrawood wobbled", mode="keyword") == []
    [expired] = kb.upkeep.archived()
    kb.upkeep.restore(expired.uri)
    assert found(kb, "wobbled", mode="keyword") == ["The wheel wobbled today"]
    kb.graph.unmerge("Egret")
    assert "Egret uses Redis" in holding(kb)
    kb.store("Wren moved to the trimming team")
    assert found(kb, "Which team is Wren on?")[0] == "Wren moved to the trimming team"


def assert_rest_is_there(mx, tmp_path):
    kb = mx.kb()
    kb.vaults.add(notes := sample.write_notes(tmp_path / "notes"))
    assert [link.path for link in kb.vaults.explore("Firing", vault=notes).backlinks] == ["Glazes.md"]
    kb.jobs.run()
    assert found(kb, "furniture to assemble", mode="semantic")[0] == "The new shelves came flat-packed"
    assert [check for check in kb.doctor() if check.state == "problem"] == []
    assert [token.name for token in mx.tokens.list()] == ["till"]
    assert found(mx.restore_kb("old"), "teapots") == ["Order 41 was six teapots"]


@pytest.mark.sqlite_only("is about the files")
def test_a_released_data_folder_opens_whole(released, data, tmp_path):
    then = unpack(released / "folder.zip", data)
    (spool := data / "hooks").rename(tmp_path / "hooks")  # The portrait was drawn before the hook ran.
    with memex.open() as mx:
        mx.pull_model()
        assert_whole(mx.kb(), then)
        shutil.copytree(tmp_path / "hooks", spool, dirs_exist_ok=True)
        assert "stoneware" in found(mx.kb(), "stoneware mugs", mode="keyword")[0]
        assert_rest_is_there(mx, tmp_path)
        wiki = mx.wikis.get("studio")
        assert Path(wiki.info().path).is_relative_to(data)
        assert any("firing limit is 10" in text for text in found(mx.kb("studio"), "firing limit"))
        wiki.revert(1)
        assert wiki.info().pages == 0


@pytest.mark.postgres
def test_a_released_postgresql_database_opens_whole(released, server_url, tmp_path):
    then = restore_dump(released, tmp_path / "unpacked")
    with memex.open() as mx:
        mx.pull_model()
        assert_whole(mx.kb(), then)
        assert_rest_is_there(mx, tmp_path)


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs fork and SIGKILL")
@pytest.mark.long
def test_two_processes_that_are_killed_again_and_again_as_they_migrate_lose_nothing(first_format, data):
    killers = [start_python(KILLER) for _ in range(2)]
    kills, errors = zip(*(killer.communicate() for killer in killers), strict=True)
    assert (errors, max(map(int, kills)) > 2) == (("", ""), True)
    with memex.open() as mx:
        then = without_outline_previews(without_flags(first_format))
        assert shared_with(then, sample.portrait(mx.kb())) == then
        assert [check for check in mx.kb().doctor() if check.state == "problem"] == []
    assert list(data.rglob("*.partial*")) == []


def test_a_hook_leaves_a_migration_to_a_process_that_has_no_deadline(first_format, data, monkeypatch):
    started = []
    monkeypatch.setattr(processes, "start_detached", lambda *words, db: started.append((*words[2:], db)))
    for _ in range(2):  # The first was in time, so the second finds nothing to do.
        hook("When does the shop open?", "prompt")
    assert started == [("status", "--kb", "default", on_postgres() or str(data))]


def test_a_released_export_imports_whole(released, kb, tmp_path):
    kb.import_records(released / "export.jsonl")
    assert_whole(kb, unpack(released / "folder.zip", tmp_path / "unpacked"))


@pytest.mark.parametrize(
    "archive", sorted(sample.HERE.glob("format-*/sync.zip")), ids=lambda path: path.parent.name
)
def test_a_released_sync_directory_is_received_whole(archive, kb, tmp_path):
    then = without_outline_previews(unpack(archive, tmp_path / "synced"))
    assert kb.sync.run(tmp_path / "synced", passphrase=sample.PASSPHRASE).status.stuck == []
    now = sample.portrait(kb)
    for part in ("sources", "texts"):  # The graph has other addresses on each device.
        for uri, described in then[part].items():
            assert "/fact/" in uri or shared_with(described, now[part][uri]) == described
    assert (kb.status().conflicts, found(kb, "shop", as_of="2024-02-01")[0]) == (1, "The shop opens at nine")
    assert kb.graph.entity("Egret").name == "Heron"
    assert kb.values.get(("users", "Tamsin B."), "order").value == {"mugs": 6}


def test_every_format_has_a_sample_and_its_script_is_as_released():
    assert [f"format-{number}" for number, _ in enumerate(schema.KNOWLEDGE_BASE, 1)] == FORMATS
    scripts = {name: schema.text_of(name).encode() for name in (*schema.KNOWLEDGE_BASE, *schema.CONTROL)}
    assert {name: hashlib.sha256(text).hexdigest()[:16] for name, text in scripts.items()} == SCRIPTS
