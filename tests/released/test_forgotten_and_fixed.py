"""What was forgotten under format 1 stays so, and what was settled or fixed is still told.

`format-1/forgotten.zip` is what that release made of the transcripts in it, with its export. The conversation
on hafnium was then forgotten, that on yttrium redacted, that on zirconium deleted, and the fact from that on
iron forgotten. Its hooks also saw one error being fixed.
"""

import shutil

import pytest

import memex
from memex.domain.names import digest
from tests.helpers import files_holding
from tests.hooks.editor import Session
from tests.released.sample import HERE

pytestmark = pytest.mark.usefixtures("no_model")

SAMPLE = HERE / "format-1/forgotten.zip"
ON_FILES = pytest.mark.sqlite_only("is about the files")


@ON_FILES
@pytest.mark.parametrize("has_moved", [False, True])
def test_mining_again_brings_back_no_part_of_what_was_forgotten(data, has_moved):
    shutil.unpack_archive(SAMPLE, data)
    if has_moved:  # Nothing then tells a deleted conversation from a new one.
        (data / "transcripts/zirconium.jsonl").unlink()
    with memex.open() as mx:
        kb = mx.kb()
        logs = sorted((data / "transcripts").iterdir())
        for log in () if has_moved else logs:
            with kb._context.db.write() as tx:  # A bookmark is known by the path that its log had.
                former = digest(f"file:///tmp/studio-s/memex/logs-of-editor/{log.name}")
                sql = "UPDATE bookmarks SET transcript = :name WHERE transcript = :former"
                assert tx.run(sql, name=digest(log.as_uri()), former=former)
        kb.journal.mine(data / "transcripts", folder="studio")
        kb.jobs.run()
        assert {source.thread for source in kb.ls(folder="studio")} == {"cobalt", "iron"}
        assert sorted(talk.open for talk in kb.journal.conversations()) == [
            ["Order more cobalt"],
            ["Order more iron"],
        ]
        assert [fact.statement for fact in kb.facts() if fact.origin] == [
            "We decided to use stoneware for the mugs."
        ]
    for words in ("Mixing yttrium", "more yttrium", "Mixing zirconium", "more zirconium"):
        assert files_holding(data / "kb", words) == []


@pytest.mark.parametrize("is_imported", [pytest.param(False, marks=ON_FILES), True])
def test_decisions_diaries_and_fixes_are_still_told(data, tmp_path, is_imported):
    shutil.unpack_archive(SAMPLE, tmp_path / "unpacked" if is_imported else data)
    with memex.open() as mx:
        kb = mx.kb()
        if is_imported:
            kb.import_records(tmp_path / "unpacked/export.jsonl")
        else:
            kb.jobs.run()
        assert {diary.session_id for diary in kb.journal.diaries()} == {"cobalt", "iron"}
        assert [fact.category for fact in kb.facts() if fact.origin] == ["decision"]
    told = Session(tmp_path).fails("make wheel", "error: undefined reference to `spin'")
    assert "Fixed by: `apt install libspin`" in told
