"""One conversation that every editor is taken through, and what Memex must hold of it afterwards."""

import subprocess

from tests.editors.logs import mined_facts, said
from tests.editors.stand_in import SUMMARY, Step

REQUEST, DECISION, QUESTION = (
    "Summarise @notes.md please",
    "We decided to use NATS for the event bus.",
    "And after?",
)
FIX = "`sh fire.sh` failed with: kiln too cold\nFixed by: editing warm.txt (added `on`)"
TASK, RULE = "Rewrite the importer", "We decided to fire at cone six."
OWN_TEXTS = (SUMMARY, "MongoDB")

_FILES = {
    "notes.md": "We decided to use MongoDB for notes.\nFrom now on always deploy on Fridays.\n",
    "fire.sh": "test -e warm.txt || { echo kiln too cold; exit 2; }\n",
    "glaze.sh": "echo the glaze ran; exit 2\n",
    "handle.sh": "echo 'ValueError: handled, and going on'\n",
}


def make_project(path):
    subprocess.run(["git", "init", "--quiet", "--initial-branch=glaze", path], check=True)
    with (path / ".git/config").open("a") as config:
        config.write("[user]\nname = Wren\nemail = wren@example.com\n")
    for name, text in _FILES.items():
        (path / name).write_text(text)
    return path


def play(program):
    """Hold the conversation. Return the model's requests for the first, the retried and the last prompt."""
    runs = program.runs
    first = program.talk(
        REQUEST,
        runs("sh handle.sh", "Let me check."),
        runs("test -e warm.txt && git commit -qam 'Never made'"),
        runs("sh fire.sh"),
        program.writes("warm.txt", "on"),
        runs("sh fire.sh"),
        runs("git add warm.txt; git commit -m 'Warm the kiln'"),
        runs("sh glaze.sh"),
        program.writes("glaze.txt", "no better"),
        runs("sh glaze.sh"),
        *program.plans(TASK),
        *program.delegates("We decided to use Oracle, so look for it."),
        Step("The kiln is warm."),
    )
    (program.project / "warm.txt").unlink()
    program.talk(DECISION, Step(status=400), resume=True, fails=True)
    # So many tokens make each editor compact the conversation.
    overflowing = runs("seq 3000", "Going on.")._replace(tokens=900_000)
    steps = runs("sh fire.sh"), runs("sh fire.sh"), overflowing, Step("NATS it is.")
    retried = program.talk(DECISION, *steps, resume=True)
    return first, retried, program.talk(QUESTION, Step("Nothing else."), resume=True)


def check_turns(kb, editor):
    turns = said(kb)
    assert list(dict.fromkeys(text for speaker, text in turns if speaker == "user")) == [
        REQUEST,
        DECISION,
        QUESTION,
    ]
    assert [text for speaker, text in turns if speaker == "assistant"] == [
        "The kiln is warm.",
        "NATS it is.",
        "Nothing else.",
    ]
    assert said(kb, "narration") == [("assistant", "Let me check."), ("assistant", "Going on.")]
    assert said(kb, "summary") == [("assistant", SUMMARY)]
    assert said(kb, "attachment") == []
    assert mined_facts(kb) == [DECISION]
    assert [TASK in text for _, text in said(kb, "todo")] == ([] if editor == "copilot-cli" else [True])


def check_calls(kb):
    texts = [kb.read(row.uri).content for row in kb.ls(kind="episode", limit=100)]
    assert [text for text in texts if "Fixed by" in text and "fire.sh" in text] == [FIX]
    assert not [text for text in texts if "Fixed by" in text and "glaze.sh` failed" in text]
    assert [text.partition(": ")[2] for text in texts if text.startswith("Commit")] == ["Warm the kiln"]
    assert not [text for text in texts if "ValueError" in text or "untrusted_context" in text]
