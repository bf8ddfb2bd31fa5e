"""Exports and histories that belong to no editor with hooks. All are invented from their formats' readers."""

import json
from pathlib import Path

import pytest

from memex.ingest.projects import project_folder
from tests.editors.logs import mined_facts, said
from tests.hooks.editor import repository

SAMPLES = Path(__file__).with_name("samples")
RABBIT, NATS = "We decided to use RabbitMQ for the queue.", "We decided to use NATS for the queue."
QUESTION, ANSWER = "Why does the kiln test fail?", "The cooldown is 30 minutes but the test expects 45."


def chatgpt(leaf, *messages):
    mapping = {"root": {"parent": None, "message": None}}
    for name, parent, role, text in messages:
        message = {"id": name, "author": {"role": role}, "content": {"content_type": "text", "parts": [text]}}
        mapping[name] = {"parent": parent, "message": message}
    return json.dumps([{"id": "c1", "title": "The queue", "current_node": leaf, "mapping": mapping}])


def test_names_in_chatgpts_markup_survive(plain_kb):
    text = 'Ask \ue200entity\ue202["people","Wren Ash","a potter"]\ue201'
    text += " at \ue200url\ue202the studio\ue202x\ue201."
    plain_kb.journal.mine(
        chatgpt("a", ("a", "root", "assistant", text + "\ue200cite\ue202turn0search1\ue201"))
    )
    assert said(plain_kb) == [("assistant", "Ask Wren Ash at the studio.")]
    assert said(plain_kb, "title") == [("assistant", "The queue")]


def test_a_later_export_retires_what_was_edited_away(plain_kb):
    first, edited = ("u1", "root", "user", RABBIT), ("u2", "root", "user", NATS)
    plain_kb.journal.mine(chatgpt("u1", first))
    plain_kb.journal.mine(chatgpt("u2", first, edited))
    assert (said(plain_kb), mined_facts(plain_kb)) == ([("user", NATS)], [NATS])


def test_claude_ai_keeps_pasted_text_and_the_current_branch(plain_kb):
    pasted = {"file_name": "paste.txt", "extracted_content": "I prefer 40 parts of feldspar."}
    messages = [
        {"uuid": "m1", "parent_message_uuid": "0", "sender": "human", "text": "", "attachments": [pasted]},
        {"uuid": "m2", "parent_message_uuid": "m1", "sender": "assistant", "text": "Got it."},
        {"uuid": "m3", "parent_message_uuid": "m2", "sender": "human", "text": RABBIT},
        {"uuid": "m4", "parent_message_uuid": "m2", "sender": "human", "text": NATS},
    ]
    plain_kb.journal.mine(json.dumps([{"uuid": "c1", "name": "Celadon", "chat_messages": messages}]))
    assert (said(plain_kb), mined_facts(plain_kb)) == ([("assistant", "Got it."), ("user", NATS)], [NATS])
    for word, found in (("feldspar", pasted["extracted_content"]), ("celadon", "Celadon")):
        assert plain_kb.search(word).results[0].content == found


MESSAGES = [
    {"role": "system", "content": "Always answer in verse."},
    {"role": "user", "content": [{"type": "text", "text": QUESTION}]},
    {"role": "assistant", "content": "Let me look.", "tool_calls": [{"id": "1"}]},
    {"role": "tool", "content": RABBIT},
    {"role": "assistant", "content": ANSWER},
]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(MESSAGES),
        json.dumps({"model": "demo", "messages": MESSAGES}, indent=2),
        json.dumps([{"messages": MESSAGES}]),
        json.dumps({"messages": MESSAGES}) + "\n",
        "\n".join(map(json.dumps, MESSAGES)),
    ],
    ids=["list", "object", "conversations", "a conversation a line", "a message a line"],
)
def test_lists_of_roles_and_contents(plain_kb, text):
    plain_kb.journal.mine(text)
    assert (said(plain_kb), mined_facts(plain_kb)) == ([("user", QUESTION), ("assistant", ANSWER)], [])
    assert plain_kb.journal.mine(text).turns == 0


@pytest.mark.parametrize(
    ("sample", "place"),
    [("specstory.md", ".specstory/history/kiln.md"), ("aider.md", ".aider.chat.history.md")],
)
def test_markdown_histories(plain_kb, tmp_path, sample, place):
    kiln = repository(tmp_path / "kiln")
    (kiln / place).parent.mkdir(parents=True, exist_ok=True)
    (kiln / place).write_text((SAMPLES / sample).read_text())
    plain_kb.journal.mine(kiln)
    assert said(plain_kb) == [
        ("user", QUESTION),
        ("assistant", f"#### The cause\n\n{ANSWER}"),
        ("user", "Keep the cooldown at 45 from now on.\nAnd use Celsius."),
        ("assistant", "Done."),
    ]
    assert mined_facts(plain_kb) == ["Keep the cooldown at 45 from now on."]
    rows = plain_kb.ls(kind="message")
    assert {(row.folder, row.at.date().isoformat()) for row in rows} == {(project_folder(kiln), "2026-09-14")}
    assert plain_kb.journal.mine(kiln).turns == 0
