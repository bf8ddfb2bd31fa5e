"""A conversation that two devices have both read is one conversation."""

import json

import pytest

from tests.hooks.editor import Session, repository
from tests.sync.devices import settle

SAID = [
    ("user", "We decided to use Postgres for the firing log."),
    ("assistant", "The log is set up."),
    ("user", "Which index does the glaze table need?"),
    ("assistant", "One on the cone number."),
]


def mine(device, count):
    lines = [
        {"type": role, "uuid": f"turn-{n}", "sessionId": "kiln", "timestamp": f"2026-03-02T09:0{n}:00Z"}
        | {"message": {"role": role, "content": [{"type": "text", "text": text}]}}
        for n, (role, text) in enumerate(SAID[:count])
    ]
    (transcript := device.home / "kiln.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    device.kb.journal.mine(transcript, folder="projects/kiln")


def told(device):
    journal = device.kb.journal
    [conversation], diary = journal.conversations(), journal.diary("kiln")
    [answer] = [turn for turn in device.kb.ls(kind="message") if turn.preview == SAID[-1][1]]
    reminder = journal.context("index for the glaze table", folder="projects/kiln")
    return (
        (conversation.exchanges, conversation.outcome, diary.summary, diary.content.count("Postgres")),
        [turn.preview for turn in journal.turns_around(answer.uri)],
        [hit.request for hit in device.kb.search("cone number").results],
        reminder.count("cone number"),
    )


@pytest.mark.parametrize("read_there", [3, 4])
def test_a_transcript_that_was_mined_twice_is_told_once(pair, read_there):
    laptop, desk = pair
    mine(laptop, 4)
    alone = told(laptop)
    mine(desk, read_there)
    settle(laptop, desk)
    assert told(laptop) == told(desk) == alone


def test_mining_on_another_device_does_not_bring_back_a_forgotten_turn(pair):
    laptop, desk = pair
    mine(laptop, 2)
    laptop.kb.forget(next(turn.uri for turn in laptop.kb.ls(kind="message") if turn.preview == SAID[0][1]))
    mine(desk, 2)
    settle(laptop, desk)
    for device in pair:
        assert (device.texts(kind="message"), device.kb.facts()) == ([SAID[1][1]], [])


def test_a_fix_is_not_hidden_by_the_same_error_on_another_device(pair, monkeypatch):
    laptop, desk = pair
    failure = ("python fire.py", "ModuleNotFoundError: No module named 'glaze'")

    def session(device):
        monkeypatch.setenv("MEMEX_DB", device.db)
        device.kb.status()
        return Session(
            repository(device.home / str(len(list(device.home.iterdir()))), "git@example.com:kiln")
        )

    fixing = session(laptop)
    fixing.fails(*failure), fixing.runs("pip install glaze"), fixing.runs(failure[0])
    laptop.sync()
    session(desk).fails(*failure)
    settle(laptop, desk)
    assert "pip install glaze" in session(desk).fails(*failure)
