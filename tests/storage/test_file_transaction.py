import shutil

import pytest

from memex.domain.errors import InvalidInputError
from memex.storage.file_transaction import FileEdit, FileTransaction
from tests.vault.files import snapshot, write

BEFORE = {"edited.md": b"old", "gone/removed.md": b"removed"}
AFTER = {"edited.md": b"new", "new/created.md": b"created"}
EDITS = [FileEdit(path, BEFORE.get(path), AFTER.get(path)) for path in BEFORE | AFTER]


class Flagged(FileTransaction):
    """It commits by making a file beside the journal."""

    operation, place = "change", "folder"

    def __init__(self, folder):
        super().__init__(folder / "files", folder / "journal")
        self.flag = folder / "committed"

    def is_committed(self, plan):
        return self.flag.exists()

    def conflict(self, path):
        return InvalidInputError(f"{path} changed")


@pytest.fixture
def transaction(tmp_path):
    write(tmp_path / "live/files", BEFORE)
    return Flagged(tmp_path / "live")


@pytest.fixture
def crashed(transaction, tmp_path):
    """What a process leaves behind if it dies just before it commits."""
    transaction.run(EDITS, {}, lambda _: shutil.copytree(tmp_path / "live", tmp_path / "crashed"))
    return Flagged(tmp_path / "crashed")


def test_files_are_edited_created_and_removed(transaction):
    transaction.run(EDITS, {}, lambda _: transaction.flag.touch())
    assert snapshot(transaction.root) == AFTER
    assert not (transaction.root / "gone").exists()
    assert not transaction.journal.exists()


@pytest.mark.parametrize("path", BEFORE | AFTER)
def test_a_file_that_is_not_as_expected_stops_it(transaction, path):
    write(transaction.root, {path: b"typed"})
    with pytest.raises(InvalidInputError, match=f"{path} changed"):
        transaction.run(EDITS, {}, lambda _: transaction.flag.touch())
    assert snapshot(transaction.root) == BEFORE | {path: b"typed"}


def test_a_crash_before_the_commit_is_undone(crashed):
    assert (crashed.recover(), crashed.recover()) == ("undone", None)
    assert snapshot(crashed.root) == BEFORE
    assert not (crashed.root / "new").exists()


def test_a_crash_after_the_commit_keeps_the_edits(crashed):
    crashed.flag.touch()
    assert (crashed.recover(), snapshot(crashed.root)) == ("finished", AFTER)


@pytest.mark.parametrize("path", BEFORE | AFTER)
def test_what_is_typed_after_a_crash_is_kept(crashed, path):
    write(crashed.root, {path: b"typed"})
    crashed.recover()
    assert snapshot(crashed.root) == BEFORE | {path: b"typed"}
