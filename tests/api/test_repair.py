"""A damaged file has a way out. Pages are really overwritten, and nothing is faked."""

import random
import shutil

import pytest

import memex
from memex.runtime import backups
from tests.helpers import files_holding, found, sql, start_python
from tests.released import sample

pytestmark = [pytest.mark.usefixtures("no_model"), pytest.mark.sqlite_only("damages a file")]

PAGE = 4096
TEXTS = [f"Parcel {number} goes to dock{number} by the evening boat" for number in range(120)]
MANUAL = "\n\n".join(
    f"Step {number}: oil the winch, and check rope{number} for wear." for number in range(400)
)


@pytest.fixture
def file(data):
    with memex.open() as mx:
        kb = mx.kb()
        kb.import_records(({"text": text, "folder": "projects/port"} for text in TEXTS), wait=False)
        kb.ingest(MANUAL, uri="manual", folder="projects/port", wait=False)
        kb.remember("Atlas uses Kafka", folder="projects/port", wait=False)
    return data / "kb" / "default.db"


def back_up():
    with memex.open() as mx:
        return backups.take(mx.kb()._context)


def pages_of(file, table, kind="leaf"):
    query = f"SELECT pageno FROM dbstat WHERE name = '{table}' AND pagetype = '{kind}' ORDER BY path"
    return [number for (number,) in sql(file, query)]


def overwrite(file, *pages, data=bytes(PAGE)):
    with file.open("rb+") as stream:
        for number in pages:
            stream.seek((number - 1) * PAGE)
            stream.write(data)


def repair():
    """Returns what the repair said. It fails unless the damage was reported before, and is gone after."""
    with memex.open() as mx:
        [problem] = [check for check in mx.doctor() if check.state != "ok"]
        assert "doctor --repair" in problem.detail
        [repaired] = [check for check in mx.doctor(repair=True) if check.state != "ok"]
        assert (repaired.state, {check.state for check in mx.doctor()}) == ("repaired", {"ok"})
    return repaired.detail


def parcels():
    with memex.open() as mx:
        kb = mx.kb()
        listed = [source for source in kb.ls(limit=1000, folder="projects/port") if source.kind == "episode"]
        assert len(kb.search("parcel", limit=1000, max_tokens=10**6, mode="keyword").results) == len(listed)
        return sorted(kb.read(source.uri).content for source in listed)


@pytest.mark.parametrize(
    ("table", "kind"),
    [
        ("revisions", "leaf"),
        ("revisions", "internal"),
        ("passages", "leaf"),
        ("sources", "leaf"),
        ("facts", "leaf"),
        ("identities", "leaf"),
        ("properties", "leaf"),
        ("counters", "leaf"),
        ("sources_by_folder", "leaf"),
        ("sqlite_schema", "internal"),
    ],
)
def test_one_lost_page_loses_no_text_even_without_a_backup(file, table, kind):
    overwrite(file, pages_of(file, table, kind)[0])
    before = file.read_bytes()
    assert "known to be lost: 0" in repair()
    assert parcels() == sorted(TEXTS)
    [kept] = file.parent.glob("backups/*@damaged-*")
    assert kept.read_bytes() == before
    with memex.open() as mx:
        assert found(mx.kb(), "Kafka", folder="projects/port") == ["Atlas uses Kafka"]
        again = mx.kb().import_records({"text": text, "folder": "projects/port"} for text in TEXTS)
        assert (again.added, mx.kb().store("A new note").unchanged) == (0, False)


def test_damage_within_a_long_text_is_noticed(file):
    overwrite(file, pages_of(file, "revisions", "overflow")[-1], data=bytes(4) + b"x" * (PAGE - 4))
    repair()
    with memex.open() as mx:
        assert mx.kb().history("manual").revisions[0].content == MANUAL


def test_what_is_lost_twice_over_is_counted(file):
    overwrite(file, pages_of(file, "revisions")[0], pages_of(file, "passages")[0])
    said, lost = repair(), len(TEXTS) - len(parcels())
    assert lost > 0
    assert f"known to be lost: {lost};" in said


@pytest.mark.parametrize("harm", ["pages", "emptied", "cut short", "noise"])
def test_a_backup_fills_in_but_revives_nothing(file, data, harm):
    back_up()
    with memex.open() as mx:
        kb = mx.kb()
        first, second, third = (kb.search(f"dock{number}").results[0].uri for number in range(3))
        kb.delete(first)
        kb.forget(second, redact=True)
        kb.forget(third)
        kb.store("Written after the backup")
    if harm == "pages":
        overwrite(
            file, *(pages_of(file, table)[0] for table in ("sources", "revisions", "passages", "audit"))
        )
    else:
        whole = file.read_bytes()
        spoilt = {
            "emptied": b"",
            "cut short": whole[: len(whole) // 2],
            "noise": random.Random(1).randbytes(9999),
        }
        file.write_bytes(spoilt[harm])
    assert "filled in from the backup" in repair()
    assert parcels() == sorted(TEXTS[3:])
    assert files_holding(data, "dock1 ") == files_holding(data, "dock0 ") == []
    with memex.open() as mx:
        assert harm != "pages" or found(mx.kb(), "written") == ["Written after the backup"]


def test_commits_that_are_only_in_the_log_are_saved(file):
    page = pages_of(file, "passages")[0]
    code = "import memex, os; memex.open().kb().store('Said just before the crash', wait=False); os._exit(0)"
    assert start_python(code).communicate() == ("", "")
    overwrite(file, page)
    with memex.open() as mx:
        mx.doctor(repair=True)
        assert found(mx.kb(), "crash") == ["Said just before the crash"]


def test_a_damaged_file_says_so_and_its_handles_outlive_the_repair(file, data):
    overwrite(file, pages_of(file, "revisions")[0])
    with memex.open() as mx, memex.open() as other:
        kb = mx.kb()
        uri = other.kb().store("The code is zebrafish").uri
        with pytest.raises(memex.StorageError, match="doctor --repair"):
            kb.export("all.jsonl")
        assert "is damaged" in other.kb().store("Still kept").warning
        for refused in (lambda: kb.delete(uri), lambda: backups.take(kb._context)):
            with pytest.raises(memex.StorageError, match="doctor --repair"):
                refused()
        kb.doctor(repair=True)
        assert other.kb().store("Stored after the repair").warning is None
        assert (len(found(kb, "kept")), len(found(kb, "repair"))) == (1, 1)
        kb.delete(uri)
        assert files_holding(data, "zebrafish") == []


def test_the_backup_of_a_deleted_knowledge_base_is_not_taken_for_the_new_ones(file):
    with memex.open() as mx:
        mx.kb().backup()
        mx.delete_kb("default")
        mx.kb().store("A fresh start")
    file.write_bytes(b"")
    assert "all that it held is lost" in repair()
    assert parcels() == []


def test_a_damaged_file_of_the_last_release_is_upgraded_too(data):
    shutil.unpack_archive(sample.HERE / "format-1" / "folder.zip", data)
    shutil.rmtree(data / "hooks")
    file = data / "kb" / "default.db"
    overwrite(file, 1)
    with memex.open() as mx:
        assert mx.doctor(repair=True)[0].state == "repaired"
        assert found(mx.kb(), "Which team is Wren on?")[0] == "Wren moved to the throwing team"


@pytest.mark.parametrize("harm", ["first page", "noise", "emptied"])
def test_a_damaged_control_database_is_reported_and_repaired(data, harm):
    with memex.open() as mx:
        mx.tokens.create("kept", kbs=[mx.kb().id])
        mx.tokens.revoke(mx.tokens.create("revoked", kbs=None).id)
    if harm == "first page":
        overwrite(data / "control.db", 1)
    else:
        (data / "control.db").write_bytes(b"garbled" * 999 if harm == "noise" else b"")
    repair()
    with memex.open() as mx:
        saved = [(token.name, token.kbs) for token in mx.tokens.list()]
        assert saved == ([("kept", ["default"])] if harm == "first page" else [])
        assert mx.create_kb("work").id == "work"


def test_the_commands_lead_from_the_damage_to_the_repair(file, cli):
    file.write_bytes(b"")
    assert "doctor --repair" in cli("search", "parcel", code=1)
    assert "the file was empty" in cli("doctor", "--repair")
    assert "Backups" in cli("doctor")
