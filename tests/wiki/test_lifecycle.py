"""A wiki's folder through destroy, the trash, export and other machines."""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import memex
from memex.wiki.lifecycle import merge
from tests.helpers import files_holding, found
from tests.wiki.agents import snapshot

OTHER = getattr(os, "geteuid", int)() + 1000


def test_destroy_erases_everything(mx, wiki, manual, data):
    wiki.login("key-of-the-studio")
    mx.wikis.destroy("STUDIO")
    assert (mx.wikis.list(), mx.list_kb_ids()) == ([], [])
    assert files_holding(data, "firing limit") == files_holding(data, "key-of-the-studio") == []
    mx.kb()
    with pytest.raises(memex.NotFoundError, match="not a wiki"):
        mx.wikis.destroy("default")


def test_kept_data_stays_and_only_its_owner_takes_it_over(mx, wiki, pages, manual, data):
    waiting = wiki.upload("clay.txt", b"Stoneware matures.")
    wiki.configure(runner="claude", instructions="Be brief.")
    wiki.login("key-of-the-studio")
    before = snapshot(pages)
    mx.wikis.destroy("studio", keep_data=True)
    assert (snapshot(pages), mx.wikis.list(), files_holding(data, "key-of-the-studio")) == (before, [], [])
    mx.create_kb("studio")
    mx.delete_kb("studio")
    with pytest.raises(memex.InvalidInputError, match="is taken"):
        mx.wikis.create("studio", owner=OTHER)
    info = mx.wikis.create("studio").info()
    assert (snapshot(pages), info.pages, info.pending, info.instructions) == (
        before,
        1,
        [waiting],
        "Be brief.",
    )
    assert found(mx.kb("studio"), "stoneware")


def test_the_trash_keeps_a_wiki_with_its_owner_apart_from_its_successor(mx, wiki, pages, manual, data, local):
    mx.wikis.chown("studio", OTHER)
    before = snapshot(pages)
    mx.delete_kb("studio", trash=True)
    successor = mx.wikis.create("studio")
    successor.upload("private.md", b"Nightjar plans.")
    assert (successor.info().pages, successor.info().owner) == (0, None)
    old = mx.restore_kb("studio", new_id="old")
    assert (snapshot(local / "wikis/old/wiki"), old.wiki.info().owner) == (before, OTHER)
    assert (found(old, "nightjar"), len(found(old, "firing limit"))) == ([], 2)
    assert old.wiki.revert(1).status == "reverted"

    mx.delete_kb("old", trash=True)
    (local / "wikis/old").mkdir()
    with pytest.raises(memex.InvalidInputError, match="--as NEW_ID"):
        mx.restore_kb("old")
    mx.delete_kb("old")
    assert files_holding(data, "firing limit") == []


def test_a_new_owner_gets_no_credentials(mx, wiki, data):
    wiki.login("key-of-the-provider")
    wiki.configure(runner="claude")
    wiki.login("key-of-claude")
    assert mx.wikis.chown("studio", OTHER).owner == OTHER
    assert files_holding(data, "key-of-") == []


def test_a_machine_without_the_files_leaves_its_jobs_and_pages_alone(mx, wiki, manual, local, tmp_path):
    wiki.lint(wait=False)
    mx.close()
    (local / "wikis").rename(tmp_path / "elsewhere")
    with memex.open() as there:
        kb = there.kb("studio")
        kb.jobs.run()
        assert (kb.wiki.job(2).status, len(found(kb, "firing limit")), there.wikis.list()) == (
            "queued",
            2,
            [],
        )
        with pytest.raises(memex.NotFoundError, match="on the machine that has them"):
            kb.wiki.lint()
    assert not (local / "wikis").exists()


@pytest.mark.sqlite_only("copies a data folder")
def test_it_follows_a_copied_data_folder_and_an_export_is_no_wiki(mx, wiki, manual, data, tmp_path):
    mx.kb("studio").export("studio.jsonl")
    imported = mx.create_kb("imported")
    imported.import_records("studio.jsonl")
    assert (len(found(imported, "firing limit")), [each.id for each in mx.wikis.list()]) == (2, ["studio"])
    mx.close()
    shutil.copytree(data, tmp_path / "copy")
    with memex.open(tmp_path / "copy") as copy:
        assert [Path(vault.path) for vault in copy.kb("studio").vaults.list()] == [
            tmp_path / "copy/wikis/studio/wiki"
        ]


@given(st.lists(st.sampled_from(["keep", "ours", "theirs"]), min_size=1, max_size=12))
def test_edits_to_different_lines_merge(fates):
    def edited(*sides):
        return "".join(f"{number} {fate * (fate in sides)}\n" for number, fate in enumerate(fates))

    assert merge(edited(), edited("ours"), edited("theirs")) == edited("ours", "theirs")
