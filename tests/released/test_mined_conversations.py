"""What format 1 mined gains exchanges, diaries and today's judgement, and loses no text.

`format-1/mined.zip` is what that release made of the transcript in it. Capture was paused for one exchange.
"""

import shutil

import pytest

import memex
from memex.domain.names import digest
from tests.helpers import files_holding
from tests.hooks.editor import Session, repository
from tests.released.sample import HERE

pytestmark = pytest.mark.sqlite_only("is about the files")


@pytest.fixture
def upgraded(data, no_model):
    shutil.unpack_archive(HERE / "format-1/mined.zip", data)
    with memex.open() as mx:
        mx.kb().jobs.run()
        yield mx.kb()


def test_only_good_statements_are_injected_and_all_are_kept(upgraded, tmp_path):
    assert {fact.statement: fact.category for fact in upgraded.facts() if fact.origin} == {
        "We decided to use stoneware for the mugs.": "decision",
        "I like Option C. Do the handles that way.": None,
    }
    talk = Session(repository(tmp_path / "kiln", "git@example.com:demo/kiln.git"))
    brief = talk.event("SessionStart", source="startup")
    assert "[decision, 2026-03-02] We decided to use stoneware" in brief
    assert "Outcome: The mug handles are now pulled" in brief
    assert "[preference" not in brief
    assert "[fact" not in talk.prompt("Do I like option C?")


def test_mining_again_adds_files_and_plans_but_nothing_from_a_pause(upgraded, data):
    transcript = data / "talk.jsonl"
    with upgraded._context.db.write() as tx:  # Its bookmark is known by the path that it had.
        tx.run("UPDATE bookmarks SET transcript = :name", name=digest(transcript.as_uri()))
    for _ in range(2):
        upgraded.journal.mine(transcript, folder="projects/example.com/demo/kiln")
    [conversation] = upgraded.journal.conversations()
    assert (conversation.files, conversation.branch) == (["mugs.py", "handles.py"], "mugs")
    assert (conversation.exchanges, conversation.open) == (2, ["Order more stoneware"])
    assert files_holding(data / "kb", "zirconium") == []
