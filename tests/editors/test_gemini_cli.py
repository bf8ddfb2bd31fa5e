"""What the recording of Gemini CLI does not show. The records are modelled on its source."""

import json
from pathlib import Path

import pytest

from memex.ingest.projects import project_folder
from tests.editors.logs import append, mined_facts, said
from tests.hooks.editor import context_in, hook

RABBIT, NATS = "We decided to use RabbitMQ for the queue.", "We decided to use NATS for the queue."
HEADER = {"sessionId": "s1", "projectHash": "0", "kind": "main"}


def message(name, text, **fields):
    """Ids that begin with `a` are the assistant's."""
    kind = "gemini" if name.startswith("a") else "user"
    return {"id": name, "type": kind, "timestamp": "2026-09-14T09:00:00Z", "content": text} | fields


def sends(name, **fields):
    payload = {
        "hook_event_name": name,
        "session_id": "s1",
        "transcript_path": str(Path("log.jsonl").absolute()),
    }
    return context_in(hook(payload | fields, "--agent", "gemini-cli"))


@pytest.mark.parametrize("taking_back", [{"$rewindTo": "u1"}, {"$patch": {"removeIds": ["u1", "a1"]}}])
def test_a_rewind_reaches_turns_that_were_mined_before(plain_kb, taking_back):
    log = append([HEADER, message("u0", "Hello"), message("u1", RABBIT), message("a1", "Wiring it.")])
    plain_kb.journal.mine(log)
    plain_kb.journal.mine(append([taking_back, message("u2", NATS)]))
    assert (said(plain_kb), mined_facts(plain_kb)) == ([("user", "Hello"), ("user", NATS)], [NATS])


def test_what_a_person_forgot_stays_out_when_it_is_said_again(plain_kb):
    sends("BeforeAgent", prompt=NATS)
    sends("AfterAgent")
    [turn] = plain_kb.ls(kind="message")
    plain_kb.forget(turn.uri)
    append([HEADER, message("u1", NATS), {"$rewindTo": "u1"}, message("u2", NATS)])
    sends("AfterAgent")
    assert (said(plain_kb), mined_facts(plain_kb)) == ([], [])


def test_a_custom_commands_template_gives_way_to_what_was_typed(plain_kb):
    sends("BeforeAgent", prompt=RABBIT)
    append([HEADER, message("u1", RABBIT, displayContent="/review the queue")])
    sends("AfterAgent")
    assert (said(plain_kb), mined_facts(plain_kb)) == ([("user", "/review the queue")], [])


def test_answers_and_the_reason_for_rejecting_a_plan_are_the_users(plain_kb):
    def call(name, arguments, output):
        result = [{"functionResponse": {"response": {"output": output}}}]
        return {"id": name, "name": name, "args": arguments, "result": result}

    calls = [
        call("ask_user", {"questions": [{"question": "Which?"}]}, json.dumps({"answers": {"0": NATS}})),
        call(
            "exit_plan_mode", {}, "Plan rejected. User feedback: Too slow\n\nThe plan is stored at: plan.md"
        ),
        call("read_file", {}, f"Plan rejected. User feedback: {RABBIT}"),
    ]
    plain_kb.journal.mine(append([HEADER, message("a1", "", toolCalls=calls)]))
    assert [text for speaker, text in said(plain_kb) if speaker == "user"] == [NATS, "Too slow"]


def test_the_brief_follows_the_first_prompt_and_an_automatic_precompress_does_not_repeat_it(plain_kb):
    plain_kb.remember(NATS, folder=project_folder(Path.cwd()))
    assert sends("SessionStart", source="startup") == ""
    assert NATS in sends("BeforeAgent", prompt="Hello")
    sends("PreCompress", trigger="auto")
    assert sends("BeforeAgent", prompt="Hello again") == ""
    sends("PreCompress", trigger="manual")
    assert NATS in sends("BeforeAgent", prompt="/review")
