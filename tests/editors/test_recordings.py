"""Replays what the real editors sent and logged, so that the default suite needs none of them."""

import json
from pathlib import Path

import pytest

from memex.ingest.projects import project_folder
from tests.editors import story
from tests.editors.logs import append, insert
from tests.editors.programs import PROGRAMS
from tests.editors.recording import DATABASE, ROOT, SAMPLES
from tests.hooks.editor import context_in, failure, hook

each_editor = pytest.mark.parametrize("editor", [kind.name for kind in PROGRAMS])


def replay(editor, root):
    """Write the logs as the editor did, and yield each payload in its place."""
    text = (SAMPLES / f"{editor}.recording").read_text().replace(ROOT, root.as_posix())
    for line in map(json.loads, text.splitlines()):
        if "payload" in line:
            yield line["payload"]
        elif "log" in line:
            Path(line["log"]).parent.mkdir(parents=True, exist_ok=True)
            append([line["record"]], line["log"])
        else:
            insert(root / DATABASE, line["table"], *line["row"])


@each_editor
def test_hooks_hear_the_conversation(editor, plain_kb, project, tmp_path):
    plain_kb.remember(story.RULE, folder=project_folder(project))
    given = [context_in(hook(payload, "--agent", editor)) for payload in replay(editor, tmp_path)]

    story.check_turns(plain_kb, editor)
    story.check_calls(plain_kb)
    assert sum("Fixed by" in context for context in given) == 1
    assert sum(story.RULE in context for context in given) == 2  # At first, and after the compaction.
    assert plain_kb.journal.mine().turns == 0
    assert failure() is None


@each_editor
def test_mining_alone_finds_the_same_turns(editor, mx, plain_kb, project, tmp_path):
    list(replay(editor, tmp_path))
    plain_kb.journal.mine()

    story.check_turns(plain_kb, editor)
    assert "Transcripts" not in str(mx.doctor())
