"""Joining, the passphrase, files that go wrong, devices that come and go, and limits."""

import errno
import shutil
import sys
from pathlib import Path

import pytest

import memex
from memex.sync import encryption, sending
from tests.sync.devices import PASSPHRASE, decrypted, settle, snapshot


def newest_file(directory):
    return max(directory.rglob("*.sync"), key=lambda path: path.name)


def test_files_show_no_text_and_no_key_travels(pair, monkeypatch):
    laptop, desk = pair
    laptop.kb.set_key("openai", "sk-zanzibar")
    laptop.kb.store("The shed is green", folder="harbour")
    monkeypatch.delenv("MEMEX_SYNC_PASSPHRASE")
    settle(laptop, desk)
    assert desk.texts() == ["The shed is green"]
    raw = b"".join(snapshot(laptop.directory).values())
    assert not [word for word in (b"shed", b"harbour", b"laptop") if word in raw]
    assert "zanzibar" not in decrypted(laptop.directory)
    assert PASSPHRASE not in (desk.home / ".memex" / "credentials.json").read_text()


def test_a_wrong_passphrase_changes_nothing(pair, device):
    stranger, before = device("stranger"), snapshot(pair[0].directory)
    for each in (stranger, pair[0]):
        with pytest.raises(memex.NotAllowedError, match="not the passphrase"):
            each.join(passphrase="wrong")
    assert snapshot(pair[0].directory) == before
    assert stranger.kb.status().sync is None
    assert not (stranger.home / ".memex" / "credentials.json").exists()
    assert pair[0].sync().status.stuck == []


def test_a_new_directory_asks_for_a_passphrase_and_a_failed_join_keeps_the_old(pair, tmp_path, monkeypatch):
    laptop, desk = pair
    monkeypatch.delenv("MEMEX_SYNC_PASSPHRASE")
    with pytest.raises(memex.StorageError, match="cannot make"):
        laptop.kb.sync.run(tmp_path / ("long" * 70), passphrase="another")
    laptop.kb.store("The shed is green")
    settle(laptop, desk)
    assert desk.texts() == ["The shed is green"]
    laptop.kb.sync.run(tmp_path / "new", passphrase=lambda is_new: "another")
    with pytest.raises(memex.NotAllowedError):
        desk.kb.sync.run(tmp_path / "new", passphrase=PASSPHRASE)


def test_a_mistyped_passphrase_is_put_right_and_none_is_taken_unchecked(device, tmp_path, monkeypatch):
    laptop, desk = device("laptop"), device("desk", tmp_path / "apart")
    desk.kb.store("The shed is green")
    laptop.join()
    mistyped = desk.join(passphrase="sevn seals").status.devices[0].id
    monkeypatch.delenv("MEMEX_SYNC_PASSPHRASE")
    shutil.copytree(laptop.directory, desk.directory, dirs_exist_ok=True)
    desk.join(passphrase=lambda is_new: PASSPHRASE)
    shutil.copytree(desk.directory, laptop.directory, dirs_exist_ok=True)
    synced = laptop.sync(retire=mistyped)
    assert (synced.received, synced.status.stuck) == (1, [])
    for file in laptop.directory.rglob("*.sync"):
        file.write_bytes(b"")
    with pytest.raises(memex.InvalidInputError, match="not downloaded"):
        device("attic").join(passphrase="anything")


def test_two_knowledge_bases_cannot_share_a_directory(device):
    laptop = device("laptop")
    laptop.join()
    with pytest.raises(memex.InvalidInputError, match="its own directory"):
        laptop.mx.create_kb("work").sync.run(laptop.directory)


def test_a_newer_file_is_read_after_an_upgrade(pair, monkeypatch):
    laptop, desk = pair
    laptop.kb.store("The shed is green")
    laptop.sync()
    with monkeypatch.context() as older:
        older.setattr(encryption, "FORMAT", encryption.FORMAT - 1)
        assert "upgrade" in desk.sync().status.stuck[0]
    assert desk.sync().received == 1


def test_devices_that_join_before_they_see_each_other_need_no_passphrase_later(device, tmp_path, monkeypatch):
    laptop, desk = device("laptop"), device("desk", tmp_path / "apart")
    desk.kb.store("The shed is green")
    laptop.join(), desk.join()
    monkeypatch.delenv("MEMEX_SYNC_PASSPHRASE")
    shutil.copytree(desk.directory, laptop.directory, dirs_exist_ok=True)
    assert laptop.sync().received == 1


@pytest.mark.parametrize(
    ("spoil", "told"),
    [
        (lambda data: data[: len(data) // 2], "half copied"),
        (lambda data: b"", "cut off"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "damaged"),
        (lambda data: data[:11] + bytes([99]) + data[12:], "from a newer Memex"),
    ],
)
def test_a_bad_file_blocks_nothing_and_is_tried_again(pair, spoil, told):
    laptop, desk = pair
    laptop.kb.pin(uri := laptop.kb.store("The shed is green").uri)
    laptop.sync()
    file = newest_file(laptop.directory)
    whole = file.read_bytes()
    laptop.kb.mute(uri)
    laptop.kb.store("The ferry leaves at nine")
    laptop.sync()
    file.write_bytes(spoil(whole))
    [problem] = desk.sync().status.stuck
    assert told in problem
    assert file.stem in problem
    assert (desk.texts(), file.read_bytes()) == (["The ferry leaves at nine"], spoil(whole))
    file.with_stem(f"{file.stem} (conflicted copy 2026-03-02)").write_bytes(whole)
    assert desk.sync().status.stuck == []
    assert desk.kb.describe(uri).muted


def test_a_device_writes_its_lost_or_damaged_files_again(pair):
    laptop, desk = pair
    for text, lose in [
        ("The shed is green", Path.unlink),
        ("The gate is red", lambda file: file.write_text("?")),
    ]:
        laptop.kb.store(text)
        laptop.sync()
        lose(newest_file(laptop.directory))
    settle(laptop, desk)
    assert (desk.texts(), desk.kb.status().sync.stuck) == (laptop.texts(), [])


def test_a_drive_that_is_not_there_is_not_written_to(pair, tmp_path):
    laptop, _ = pair
    laptop.directory.rename(tmp_path / "elsewhere")
    laptop.kb.store("The shed is green")
    with pytest.raises(memex.NotFoundError, match="is not there"):
        laptop.sync()
    laptop.directory.mkdir()
    with pytest.raises(memex.NotFoundError, match="mount its drive"):
        laptop.sync()
    assert (snapshot(laptop.directory), len(laptop.kb.status().sync.stuck)) == ({}, 1)
    moved = laptop.kb.sync.run(tmp_path / "elsewhere")
    assert (moved.sent, moved.is_new_device, moved.status.stuck, len(moved.status.devices)) == (
        1,
        False,
        [],
        2,
    )


def test_what_a_full_drive_refused_still_waits(pair, monkeypatch):
    laptop, desk = pair
    laptop.kb.store("The shed is green")

    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("memex.storage.durable.write", refuse)
        with pytest.raises(memex.StorageError, match="No space"):
            laptop.sync()
    assert laptop.kb.status().sync.unsent == 1
    assert (laptop.sync().sent, desk.sync().received, desk.kb.status().sync.stuck) == (1, 1, [])


def test_the_directory_stays_near_the_size_of_the_memory(pair, monkeypatch):
    monkeypatch.setattr(sending, "MAX_SMALL_FILES", 4)
    laptop, desk = pair
    uri = laptop.kb.store("The shed is green").uri
    for number in range(14):
        laptop.kb.store(f"Ferry {number} has left")
        laptop.kb.pin(uri, undo=bool(number % 2))
        laptop.sync()
    assert len(snapshot(laptop.directory)) <= 6
    assert decrypted(laptop.directory).count('"content": "Ferry') == 14
    desk.sync()
    assert desk.export() == laptop.export()


def test_what_both_had_before_they_joined_is_sent_once(device, tmp_path):
    laptop, desk = device("laptop"), device("desk")
    uri = laptop.kb.store("The shed is green").uri
    desk.kb.import_records(laptop.kb.export(tmp_path / "all.jsonl").path)
    desk.kb.pin(uri)
    laptop.join(), desk.join()
    settle(laptop, desk)
    assert laptop.kb.describe(uri).pinned
    assert decrypted(laptop.directory).count('"content": "The shed') == 1


@pytest.mark.sqlite_only("copies a data folder")
def test_a_copy_is_a_new_device_and_a_restored_one_takes_over_from_its_original(
    device, tmp_path, monkeypatch
):
    laptop = device("laptop")
    laptop.kb.store("The shed is green")
    laptop.join()
    monkeypatch.delenv("MEMEX_SYNC_PASSPHRASE")
    laptop.close()
    shutil.copytree(laptop.home, tmp_path / "copy")
    for name in ("copied-db", "saved-db"):
        shutil.copytree(laptop.db, tmp_path / name)
    laptop, copy = device("laptop", db=laptop.db), device("copy", db=str(tmp_path / "copied-db"))
    laptop.kb.store("The gate is red"), copy.kb.store("The buoy is yellow")
    assert (copy.sync().is_new_device, laptop.sync().is_new_device) == (True, False)
    settle(laptop, copy)
    assert len(copy.texts()) == 3

    laptop.close()
    shutil.rmtree(laptop.db)
    (tmp_path / "saved-db").rename(laptop.db)
    laptop = device("laptop", db=laptop.db)
    laptop.kb.store("The rope is blue")
    assert laptop.sync().is_new_device
    settle(laptop, copy)
    assert laptop.export() == copy.export()
    assert (len(copy.texts()), len(copy.kb.status().sync.devices), len(list(copy.directory.iterdir()))) == (
        4,
        2,
        2,
    )


def test_a_lost_device_is_retired_and_loses_nothing_if_it_returns(pair, device):
    laptop, desk = pair
    secret = desk.kb.store("The gate code is zanzibar").uri
    desk.kb.store("The shed is green")
    settle(laptop, desk)
    laptop.kb.delete(secret)
    laptop.sync()
    assert "zanzibar" in decrypted(laptop.directory)
    for name, told in [("attic", "no device is"), ("laptop", "that is this device")]:
        with pytest.raises(memex.InvalidInputError, match=told):
            laptop.sync(retire=name)
    assert [left.name for left in laptop.sync(retire="desk").status.devices] == ["laptop"]
    assert "zanzibar" not in decrypted(laptop.directory)
    newcomer = device("newcomer")
    newcomer.join()
    assert newcomer.texts() == ["The shed is green"]
    desk.kb.store("The buoy is yellow")
    assert desk.sync().is_new_device
    settle(laptop, desk)
    assert laptop.texts() == desk.texts() == ["The buoy is yellow", "The shed is green"]


def test_retiring_writes_again_what_a_lost_device_left_no_file_of(pair, device):
    laptop, desk = pair
    desk.kb.update(desk.kb.store("The shed is red").uri, "The shed is green")
    settle(laptop, desk)
    shutil.rmtree(desk.directory / f"memex-{desk.kb.status().sync.devices[0].id}")
    laptop.sync(retire="desk")
    newcomer = device("newcomer")
    newcomer.join()
    assert newcomer.export() == laptop.export()


@pytest.mark.sqlite_only("moves a data folder")
def test_erasures_still_reach_the_files_of_a_data_folder_that_moved(device, tmp_path):
    laptop = device("laptop")
    uri = laptop.kb.store("The gate code is zanzibar").uri
    laptop.join()
    laptop.close()
    laptop = device("laptop", db=str(Path(laptop.db).rename(tmp_path / "moved")))
    laptop.kb.delete(uri)
    assert not laptop.sync().is_new_device
    assert "zanzibar" not in decrypted(laptop.directory)


def test_the_folders_hold_even_if_the_first_sync_is_interrupted(device, monkeypatch):
    laptop = device("laptop")
    laptop.kb.store("The gate code is zanzibar")
    with monkeypatch.context() as patch:
        patch.setattr("memex.sync.exchange.Exchange.check_identity", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            laptop.join(folders=["work"])
    assert laptop.sync().sent == 0


def test_folders_limit_what_is_sent_and_received(device):
    home, work = device("home"), device("work")
    moved = home.kb.store("Sonar uses Docker", folder="private").uri
    home.kb.store("Kiln uses Redis", folder="work/kiln")
    work.kb.store("Zanzibar uses Kafka", folder="workshop")
    work.kb.graph.alias("Zanzibar", "Zanzibar Prime")
    work.kb.store("Atlas uses Kafka", folder="work")
    home.join(), work.join(folders=["work"])
    settle(home, work)
    assert "zanzibar" not in decrypted(home.directory).lower()
    assert work.texts() == ["Atlas uses Kafka", "Kiln uses Redis", "Zanzibar uses Kafka"]
    home.kb.move(moved, "work")
    settle(home, work)
    assert "Sonar uses Docker" in work.texts()
    home.kb.store("The shed is green")
    settle(home, work)
    work.sync(folders=[])
    settle(home, work)
    assert work.export() == home.export()


def test_leaving_keeps_the_records_and_drops_the_key(pair):
    laptop, desk = pair
    desk.kb.store("The shed is green")
    settle(laptop, desk)
    laptop.kb.sync.leave()
    assert (laptop.texts(), laptop.kb.status().sync) == (["The shed is green"], None)
    assert "sync" not in (laptop.home / ".memex" / "credentials.json").read_text().replace(laptop.db, "")
    with pytest.raises(memex.InvalidInputError, match="syncs nowhere"):
        laptop.sync()


def test_bad_places_and_a_missing_passphrase_are_refused(device, tmp_path, monkeypatch):
    laptop = device("laptop")
    (tmp_path / "file").touch()
    for place, told in [
        ("", "name the"),
        (tmp_path / "file", "is a file"),
        (tmp_path / "no" / "way", "not there"),
    ]:
        with pytest.raises(memex.InvalidInputError, match=told):
            laptop.kb.sync.run(place)
    with pytest.raises(memex.InvalidInputError, match="own data"):
        laptop.kb.sync.run(laptop.home)
    monkeypatch.delenv("MEMEX_SYNC_PASSPHRASE")
    with pytest.raises(memex.InvalidInputError, match="MEMEX_SYNC_PASSPHRASE"):
        laptop.join()
    assert not laptop.directory.exists()


def test_a_passphrase_is_the_same_however_its_accents_are_composed(device):
    keys = [encryption.Keys.from_passphrase(spelt) for spelt in ("caf\u00e9 pier", "cafe\u0301 pier")]
    assert keys[0].is_same_as(keys[1])


def test_what_a_repair_lost_comes_back_and_is_not_taken_for_a_removal(pair):
    laptop, desk = pair
    uri = laptop.kb.store("The shed is green", tags=["paint"]).uri
    laptop.kb.store("The gate is red")
    settle(laptop, desk)
    with (
        laptop.kb._context.db.write() as tx
    ):  # A repair makes the tables anew, from the rows that it can read.
        tx.set_triggers([])
        tx.run("DELETE FROM source_tags")
    assert laptop.sync().is_new_device
    settle(laptop, desk)
    assert [each.kb.describe(uri).tags for each in pair] == [["paint"], ["paint"]]
    assert decrypted(laptop.directory).count('"content": "The shed') == 1
