"""What the recording of Copilot CLI does not show, and VS Code, whose transcript has the same records."""

from pathlib import Path

import pytest

from tests.editors.logs import append, mined_facts, said
from tests.hooks.editor import hook, stored

RABBIT, NATS = "We decided to use RabbitMQ for the queue.", "We decided to use NATS for the queue."


def records(*events):
    begun = ("session.start", {"sessionId": "s1"})
    return [
        {"id": f"e{number}", "timestamp": "2026-09-14T09:00:00Z", "type": kind, "data": data}
        for number, (kind, data) in enumerate([begun, *events])
    ]


def test_vs_codes_reply_comes_from_its_transcript(plain_kb):
    log = append(
        records(("user.message", {"content": NATS}), ("assistant.message", {"content": "Wiring it."}))
    )
    common = {"session_id": "s1", "transcript_path": str(log), "timestamp": "2026-09-14T09:00:00Z"}
    hook(common | {"hook_event_name": "UserPromptSubmit", "prompt": NATS}, "--agent", "vscode")
    hook(common | {"hook_event_name": "Stop"}, "--agent", "vscode")
    assert said(plain_kb) == [("user", NATS), ("assistant", "Wiring it.")]


def test_only_what_the_user_sent_answered_or_gave_as_a_reason_is_theirs(plain_kb):
    asked = {"toolCallId": "c1", "toolName": "ask_user", "arguments": {"question": "Which?"}}
    answered = {"toolCallId": "c1", "success": True, "result": {"content": f"User responded: {NATS}"}}
    log = records(
        ("user.message", {"content": RABBIT, "source": "skill-queues"}),
        ("user.message", {"content": RABBIT, "isAutopilotContinuation": True}),
        ("user.message", {"content": RABBIT, "parentToolCallId": "c0"}),
        ("tool.execution_start", asked),
        ("tool.execution_complete", answered),
        ("permission.completed", {"result": {"kind": "denied-interactively-by-user", "feedback": "Use uv"}}),
    )
    plain_kb.journal.mine(append(log))
    assert [text for speaker, text in said(plain_kb) if speaker == "user"] == [NATS, "Use uv"]
    assert mined_facts(plain_kb) == [NATS]


@pytest.mark.parametrize(
    ("editor", "variable", "file"),
    [
        ("copilot-cli", "COPILOT_HOME", "mcp-config.json"),
        ("gemini-cli", "GEMINI_CLI_HOME", ".gemini/settings.json"),
    ],
)
def test_init_writes_where_a_variable_has_moved_the_editors_home(cli, monkeypatch, editor, variable, file):
    monkeypatch.setenv(variable, str(moved := Path("moved").absolute()))
    cli("init", "--editor", editor)
    assert "memex" in (moved / file).read_text()


def test_turns_that_a_rewind_cut_from_the_log_are_not_current(plain_kb):
    log = records(("user.message", {"content": "Hello"}), ("user.message", {"content": RABBIT}))
    plain_kb.journal.mine(append(log))
    Path("log.jsonl").unlink()
    plain_kb.journal.mine(append([*log[:2], log[2] | {"id": "e3", "data": {"content": NATS}}]))
    assert (said(plain_kb), mined_facts(plain_kb)) == ([("user", "Hello"), ("user", NATS)], [NATS])


@pytest.mark.parametrize(
    ("output", "is_background", "is_fixed"),
    [
        ("Command produced no output", False, True),
        ("Command exited with code 2", False, False),
        ("", True, False),
    ],
)
def test_in_vs_code_a_command_that_ends_without_a_code_has_succeeded(
    no_model, output, is_background, is_fixed
):
    def runs(command, output, **fields):
        call = {
            "tool_name": "run_in_terminal",
            "tool_input": {"command": command, **fields},
            "tool_response": output,
        }
        hook({"hook_event_name": "PostToolUse", "session_id": "s1", **call}, "--agent", "vscode")

    runs("make", "kiln too cold\n\nCommand exited with code 2")
    runs("./warm.sh", "")
    runs("make", output, isBackground=is_background)
    assert ("`make` failed with: kiln too cold\nFixed by: `./warm.sh`" in stored()) == is_fixed


def test_remove_reaches_an_editor_that_is_not_found(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    cli("init", "--project", "--editor", "vscode", "--editor", "copilot-cli")
    cli("init", "--project", "--remove")
    assert [path for path in Path.cwd().rglob("*.json") if "memex" in path.read_text()] == []
