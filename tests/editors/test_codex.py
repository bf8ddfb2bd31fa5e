"""What the recording of Codex does not show. The records are modelled on its source."""

import json

import pytest

from memex.ingest.projects import project_folder
from tests.editors.logs import append, mined_facts, said
from tests.hooks.editor import hook, repository, stored

RABBIT, NATS = "We decided to use RabbitMQ for the queue.", "We decided to use NATS for the queue."


def record(kind, **payload):
    return {"timestamp": "2026-09-14T09:00:00Z", "type": kind, "payload": payload}


def header(**fields):
    return record("session_meta", id="s1", history_mode="paginated", **fields)


def item(kind, text):
    done = {"type": kind, "content": [{"type": "text", "text": text}], "text": text}
    return record("event_msg", type="item_completed", item=done)


@pytest.mark.parametrize("mined_between", [False, True])
def test_turns_that_were_rolled_back_are_not_current(plain_kb, mined_between):
    log = append(
        [
            header(),
            item("UserMessage", "Hello"),
            item("UserMessage", RABBIT),
            item("AgentMessage", "Wiring it."),
        ]
    )
    if mined_between:
        plain_kb.journal.mine(log)
    append([record("event_msg", type="thread_rolled_back", num_turns=1), item("UserMessage", NATS)])
    plain_kb.journal.mine(log)
    assert (said(plain_kb), mined_facts(plain_kb)) == ([("user", "Hello"), ("user", NATS)], [NATS])


@pytest.mark.parametrize(
    ("parent", "kept"),
    [
        ({"other": "guardian"}, []),
        ("review", []),
        ({"thread_spawn": {"depth": 1}}, [("subagent", "Found it.")]),
    ],
)
def test_another_agents_prompt_is_not_the_users(plain_kb, parent, kept):
    log = append(
        [header(source={"subagent": parent}), item("UserMessage", RABBIT), item("AgentMessage", "Found it.")]
    )
    plain_kb.journal.mine(log)
    assert [(row.speaker, plain_kb.read(row.uri).content) for row in plain_kb.ls(kind="message")] == kept


def test_an_answer_to_its_question_and_an_approved_plan_are_kept(plain_kb):
    asked = json.dumps({"questions": [{"id": "queue", "question": "Which queue?"}]})
    answered = json.dumps({"answers": {"queue": {"answers": [NATS]}}})
    records = [
        header(),
        record(
            "response_item", type="function_call", name="request_user_input", call_id="c1", arguments=asked
        ),
        record("response_item", type="function_call_output", call_id="c1", output=answered),
        item("Plan", "Add a consumer."),
        item("UserMessage", "Implement the plan."),
    ]
    plain_kb.journal.mine(append(records))
    assert mined_facts(plain_kb) == [NATS]
    assert said(plain_kb, "plan") == [("assistant", "Add a consumer.")]


def test_each_turn_goes_to_the_project_that_it_was_said_in(plain_kb, tmp_path):
    kiln, glaze = (
        repository(tmp_path / name, f"git@example.com:demo/{name}.git") for name in ("kiln", "glaze")
    )
    moved = record("turn_context", cwd=str(glaze))
    plain_kb.journal.mine(
        append([header(cwd=str(kiln)), item("UserMessage", RABBIT), moved, item("UserMessage", NATS)])
    )
    assert [stored(kind="message", folder=project_folder(path)) for path in (kiln, glaze)] == [
        [RABBIT],
        [NATS],
    ]


def test_a_selection_in_the_ide_is_not_heard_by_the_hook(plain_kb, tmp_path):
    context = f"# Context from my IDE setup:\n\n## Active selection of the file:\n{RABBIT}"
    prompt = f"{context}\n## My request for Codex:\nWhy?"
    asked = {
        "hook_event_name": "UserPromptSubmit",
        "session_id": "s1",
        "cwd": str(tmp_path),
        "prompt": prompt,
    }
    hook(asked, "--agent", "codex")
    assert (stored(kind="message"), mined_facts(plain_kb)) == (["Why?"], [])


@pytest.mark.parametrize("editor", ["codex", "windsurf"])
def test_without_an_exit_code_nothing_is_called_a_fix_or_a_commit(no_model, editor):
    def runs(command, output):
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_response": output}
        payloads = {
            "codex": {"hook_event_name": "PostToolUse", "session_id": "s1", **call},
            "windsurf": {"agent_action_name": "post_run_command", "tool_info": {"command_line": command}},
        }
        hook(payloads[editor], "--agent", editor)

    runs("make", "ValueError: the kiln is cold")
    runs("./warm.sh", "")
    runs("make", "the kiln is still cold")
    runs("git commit -m 'Ship the payment fix'", "the hook says no")
    assert [text for text in stored() if "Fixed by" in text or "Committed" in text] == []
