"""Sync together with the trash, deleting a knowledge base, pruning and consolidating."""

import pytest

from memex import InvalidInputError, StorageError
from tests.sync.devices import decrypted, settle

pytestmark = pytest.mark.long
SECRET = "The gate code is zanzibar"


def test_one_that_is_restored_under_another_id_goes_on_as_the_same_device(pair):
    laptop, desk = pair
    secret = laptop.kb.store(SECRET).uri
    settle(laptop, desk)
    laptop.mx.delete_kb("default", trash=True)
    desk.kb.delete(secret)
    desk.sync()
    assert laptop.texts() == []
    restored = laptop.mx.restore_kb("default", new_id="old")
    assert restored.status().sync.last_run_at  # Without it, nothing syncs in the background.
    synced = restored.sync.run()
    assert (synced.erased, synced.is_new_device) == (1, False)
    assert "zanzibar" not in decrypted(desk.directory)


def test_one_that_is_restored_does_not_merge_with_its_successor(pair, caplog):
    laptop, _ = pair
    laptop.mx.delete_kb("default", trash=True)
    laptop.join()
    restored = laptop.mx.restore_kb("default", new_id="old")
    assert "old no longer syncs, since default now uses" in caplog.text
    with pytest.raises(InvalidInputError, match="syncs nowhere"):
        restored.sync.run()


def test_deleting_a_knowledge_base_says_what_is_left(pair, cli, monkeypatch):
    laptop, desk = pair
    laptop.kb.store(SECRET)
    settle(laptop, desk)
    device = laptop.kb.status().sync.devices[0].id
    monkeypatch.setattr("memex.frontends.cli.sync.note", (notes := []).append)
    cli("kb", "delete", "default", "--yes", "--db", laptop.db)
    assert notes[0].endswith(f"memex sync --retire {device}")
    desk.sync()
    assert desk.texts() == [SECRET]


@pytest.mark.parametrize("change", ["restore", "edit"])
def test_pruning_does_not_erase_what_another_device_has_taken_back(pair, change):
    laptop, desk = pair
    kept, _ = (laptop.kb.store(text, trust="agent").uri for text in ("The shed is green", SECRET))
    settle(laptop, desk)
    laptop.kb.upkeep.prune(1.0)
    if change == "restore":
        settle(laptop, desk)
        desk.kb.restore(kept)
    else:
        desk.kb.update(kept, "The shed is green now")
    desk.sync()
    assert laptop.kb.upkeep.prune(0.0, delete=True).deleted == 1
    settle(laptop, desk)
    assert [source.uri for source in desk.kb.ls()] == [source.uri for source in laptop.kb.ls()] == [kept]
    assert "zanzibar" not in decrypted(desk.directory)


def test_pruning_erases_nothing_while_the_directory_is_away(pair):
    laptop, _ = pair
    laptop.kb.store(SECRET, trust="agent")
    laptop.kb.upkeep.prune(1.0)
    laptop.directory.rename(laptop.directory.with_name("unplugged"))
    with pytest.raises(StorageError, match="nothing was erased"):
        laptop.kb.upkeep.prune(delete=True)
    assert len(laptop.kb.upkeep.archived()) == 1


def test_two_devices_that_consolidate_at_once_keep_one_copy(pair):
    for device, text in zip(pair, ("The kiln fires on Fridays.", "the kiln fires on Fridays"), strict=True):
        device.kb.store(text)
    settle(*pair)
    assert [device.kb.upkeep.consolidate().merged for device in pair] == [1, 1]
    settle(*pair)
    assert len(pair[0].texts()) == 1
    assert pair[0].export() == pair[1].export()
