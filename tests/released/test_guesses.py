"""What format 1's rules had ended is judged again.

`format-1/guesses.zip` is what that release made of the three pairs below. It hid "Billing uses Postgres".
"""

import shutil

import pytest

import memex
from tests.helpers import sql
from tests.released.sample import HERE

pytestmark = pytest.mark.sqlite_only("is about the files")


def test_a_true_fact_comes_back_unmarked_and_real_changes_are_marked(data):
    shutil.unpack_archive(HERE / "format-1/guesses.zip", data)
    with memex.open() as mx:
        kb = mx.kb()
        first = kb.search("Postgres").results[0]
        assert (first.content, first.changed_by) == ("Billing uses Postgres", None)
        kb.jobs.run()
        assert {(change.statement, change.later_statement) for change in kb.review.changes()} == {
            ("Wren lives in Berlin", "Wren moved to Lisbon"),
            ("We lint with flake8.", "We replaced flake8 with ruff."),
        }
        assert "Billing now uses less memory" in [hit.content for hit in kb.search("Billing").results]


def test_plain_memories_are_judged_though_the_rules_saw_no_change_among_them(data):
    shutil.unpack_archive(HERE / "format-1/guesses.zip", data)
    only_memories = (
        "DELETE FROM claims; DELETE FROM relations; DELETE FROM evidence; DELETE FROM facts;"
        " DELETE FROM passages WHERE fact_id IS NOT NULL;"
        " INSERT INTO passage_index (passage_index) VALUES ('rebuild')"
    )
    sql(data / "kb/default.db", only_memories)
    with memex.open() as mx:
        mx.kb().jobs.run()
        assert "We replaced flake8 with ruff." in [
            change.later_statement for change in mx.kb().review.changes()
        ]
