"""What was erased is in no file that Memex keeps, and nothing brings it back."""

import json
import shutil

import pytest

import memex
from memex.runtime import backups
from memex.runtime.instance import run_backup_process
from tests.helpers import files_holding, found, sql
from tests.released import sample

pytestmark = pytest.mark.usefixtures("no_model")

SECRET = "We decided to merge with Zorblax"
erasers = pytest.mark.parametrize(
    "erase",
    [lambda kb, uri: kb.forget(uri, redact=True), memex.KnowledgeBase.delete],
    ids=["redact", "delete"],
)


def send(origin, target, **options):
    return target.import_records(origin.export("sent.jsonl").path, **options)


def mine(kb, tmp_path, name, *turns, day=1):
    """A Claude Code transcript with ids of its own."""
    lines = [
        {
            "type": (role := ("user", "assistant")[number % 2]),
            "uuid": f"{name}-{number}",
            "parentUuid": f"{name}-{number - 1}" if number else None,
            "sessionId": name,
            "timestamp": f"2026-03-0{day}T10:00:0{number}Z",
            "message": {"role": role, "content": text},
        }
        for number, text in enumerate(turns)
    ]
    (path := tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    kb.journal.mine(path)


def turn_with(kb, word):
    return next(source.uri for source in kb.ls(kind="message") if word in source.preview)


@erasers
def test_it_leaves_every_backup_and_the_trash_and_the_rest_stays(mx, data, local, erase):
    for _ in range(2):
        mx.kb().store("Lunch is at noon")
        uri = mx.kb().store(SECRET).uri
        mx.kb().search("zorblax")
        by_hand = mx.kb().backup()
        if mx.kb()._context.db.file:
            backups.take(mx.kb()._context)
        if not mx.list_trash():
            mx.delete_kb("default", trash=True)
    shutil.copy(by_hand, local / "backups" / "renamed")
    assert len(files_holding(data, "zorblax")) >= 4
    erase(mx.kb(), uri)
    assert files_holding(data, "zorblax") == []
    assert sql(by_hand, "SELECT text FROM passages") == [("Lunch is at noon",)]
    assert found(mx.restore_kb("default", new_id="old"), "lunch") == ["Lunch is at noon"]


def test_the_backups_of_another_knowledge_base_are_its_own(mx):
    uri = mx.kb().store(SECRET).uri
    send(mx.kb(), other := mx.create_kb("other"))
    backup = other.backup()
    mx.kb().delete(uri)
    assert sql(backup, "SELECT text FROM passages") == [(SECRET,)]


@pytest.mark.sqlite_only("is about the files")
def test_it_leaves_the_copies_of_an_older_format(data):
    shutil.unpack_archive(sample.HERE / "format-1" / "folder.zip", data)
    (data / "portrait.json").unlink()
    (data / "backups").mkdir(exist_ok=True)
    shutil.copy(data / "kb" / "default.db", by_hand := data / "backups" / "default-20260101T000000.000000.db")
    with memex.open() as mx:
        mx.kb().delete(mx.kb().search("東京", mode="keyword").results[0].uri)
    assert (files_holding(data, "painted in two scripts"), by_hand.exists()) == ([], True)


def test_a_removed_vault_leaves_no_search_that_quoted_it(plain_kb, data, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    (notes / "Deal.md").write_text(SECRET)
    plain_kb.vaults.add(notes)
    assert found(plain_kb, "zorblax")
    plain_kb.backup()
    (notes / "Deal.md").unlink()
    assert not found(plain_kb, "zorblax")
    plain_kb.vaults.remove(notes)
    assert files_holding(data, "zorblax") == []


@pytest.mark.parametrize("leaving", ["file", "file of a large vault", "vault"])
def test_a_note_that_has_gone_leaves_no_text(plain_kb, data, tmp_path, monkeypatch, leaving):
    (notes := tmp_path / "notes").mkdir()
    (notes / "Deal.md").write_text(SECRET)
    (notes / "Lunch.md").write_text("Lunch is at noon")
    plain_kb.vaults.add(notes)
    plain_kb.backup()
    if leaving == "file of a large vault":
        monkeypatch.setattr(backups, "MAX_BYTES_AT_ONCE", 0)
    if leaving == "vault":
        plain_kb.vaults.remove(notes)
    else:
        (notes / "Deal.md").unlink()
        assert found(plain_kb, "lunch") == ["Lunch is at noon"]
    if leaving == "file of a large vault":
        run_backup_process("default")
    assert files_holding(data, "zorblax") == []


@erasers
@pytest.mark.parametrize("day", [1, 2], ids=["times kept", "times new"])
def test_a_fork_does_not_keep_or_bring_back_a_turn(plain_kb, data, tmp_path, erase, day):
    mine(plain_kb, tmp_path, "first", SECRET, "Noted.")
    uri = turn_with(plain_kb, "Zorblax")
    mine(plain_kb, tmp_path, "early-fork", SECRET, "Noted.", day=day)
    erase(plain_kb, uri)
    mine(plain_kb, tmp_path, "late-fork", SECRET, "Noted.", "Lunch is at noon", day=day)
    assert files_holding(data, "zorblax") == []
    assert turn_with(plain_kb, "Lunch")


def test_erasing_a_conversation_spares_everyday_words_elsewhere(plain_kb, data, tmp_path):
    mine(plain_kb, tmp_path, "other", "Run the tests", "All pass.")
    mine(plain_kb, tmp_path, "secret", SECRET, "OK.", SECRET + ".", "OK.", "Run the tests", day=2)
    plain_kb.forget("secret", redact=True)
    mine(plain_kb, tmp_path, "later", "Run the tests", "OK.", day=3)
    said = sorted(source.preview for source in plain_kb.ls(kind="message"))
    assert said == ["All pass.", "OK.", "Run the tests", "Run the tests"]
    assert files_holding(data, "zorblax") == []


def test_a_fork_does_not_bring_back_a_fact(plain_kb, tmp_path):
    mine(plain_kb, tmp_path, "first", SECRET)
    [fact] = plain_kb.facts()
    plain_kb.forget(fact.uri, redact=True)
    mine(plain_kb, tmp_path, "fork", SECRET)
    assert plain_kb.facts() == []


@erasers
@pytest.mark.parametrize("same_ids", [True, False], ids=["copied", "stored twice"])
def test_an_erasure_travels_in_both_directions(mx, data, erase, same_ids):
    here, there, third = mx.kb(), mx.create_kb("there"), mx.create_kb("third")
    for kb in (there, here) if not same_ids else (here,):
        erased = [kb.store(SECRET).uri, kb.remember("Zorblax pays in May", valid_from="2026-01-01").uri]
    here.store("Lunch is at noon")
    send(here, there)
    send(there, third)
    there.remember("Zorblax is a client", evidence=there.search("merge").results[0].uri)
    there.backup()
    for uri in erased:
        erase(here, uri)

    assert (send(there, here).added, here.facts(), len(here.ls())) == (0, [], 1)
    assert "erased 3" in send(here, there).warning
    send(there, third)
    assert files_holding(data, "zorblax") == []
    for kb in (here, there, third):
        assert (found(kb, "lunch"), {check.state for check in kb.doctor()}) == (["Lunch is at noon"], {"ok"})
    assert send(here, there).warning is None


@erasers
def test_what_was_stored_anew_after_an_erasure_stays(mx, erase):
    here, there = mx.kb(), mx.create_kb("there")
    uri = here.store(SECRET).uri
    send(here, there)
    erase(here, uri)
    again = here.store(SECRET).uri
    for origin, target in ((here, there), (there, here), (here, here)):
        send(origin, target)
        assert [hit.uri for hit in target.search("Zorblax").results] == [again]


def test_an_agents_import_erases_nothing_and_passes_no_erasure_on(mx):
    here, there, third = mx.kb(), mx.create_kb("there"), mx.create_kb("third")
    uri = here.store(SECRET).uri
    for kb in (there, third):
        send(here, kb)
    here.delete(uri)
    send(here, there, trust="agent")
    send(there, third)
    assert found(there, "Zorblax") == found(third, "Zorblax") == [SECRET]
