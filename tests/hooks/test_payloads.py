import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memex.editors import catalog
from memex.ingest.projects import project_folder
from tests.hooks.editor import SAMPLES, context_in, failure, hook, stored

QUESTION, ANSWER = "Why does the kiln test fail?", "The cooldown is 30 minutes but the test expects 45."
ERROR = "`pytest -q` failed with: 1 failed: assert 30 == 45"
CHANGE = "kiln/config.py: `COOLDOWN = 30` to `COOLDOWN = 45`"
KNOWN = "The kiln test needs a warm sensor"

# What each sample stores, where it stores anything.
STORES = {
    "claude-code": {"UserPromptSubmit": [QUESTION], "PostToolUseFailure": [ERROR], "Stop": [ANSWER]},
    "codex": {"UserPromptSubmit": [QUESTION], "PostToolUse": [ERROR], "Stop": [ANSWER]},
    "gemini-cli": {"BeforeAgent": [QUESTION], "AfterTool": [ERROR], "AfterAgent": [QUESTION, ANSWER]},
    "vscode": {"UserPromptSubmit": [QUESTION], "PostToolUse": ["Changed kiln/config.py"]},
    "cursor": {
        "beforeSubmitPrompt": [QUESTION],
        "postToolUseFailure": [ERROR],
        "afterFileEdit": [f"Changed {CHANGE}"],
        "afterAgentResponse": [ANSWER],
    },
    "windsurf": {
        "pre_user_prompt": [QUESTION],
        "post_write_code": [f"Changed {CHANGE}"],
        "post_cascade_response": [ANSWER],
    },
}
INJECTS = ("SessionStart", "SessionStart.compact", "sessionStart", "UserPromptSubmit", "BeforeAgent")
PATHS = sorted(SAMPLES.glob("hooks/*/*.json"))


def sample(name, kiln):
    return json.loads(
        (SAMPLES / f"hooks/{name}.json").read_text().replace("/home/demo/kiln", kiln.as_posix())
    )


@pytest.mark.parametrize("path", PATHS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_each_sample(path, plain_kb, kiln, monkeypatch):
    agent, name = path.parent.name, path.stem
    payload = sample(f"{agent}/{name}", kiln)
    if agent == "windsurf":  # It runs hooks in the workspace, and names none.
        monkeypatch.chdir(kiln)
    plain_kb.remember(KNOWN, folder=project_folder(kiln))
    reply = hook(payload, "--agent", agent)

    assert catalog.sender_of(payload, None).name == agent
    if agent in ("cursor", "vscode"):  # They also run Claude Code's hooks.
        assert catalog.sender_of(payload, "claude-code").name == agent
    assert stored(kind=["message", "episode"], folder=project_folder(kiln)) == STORES[agent].get(name, [])
    assert failure() is None
    if name not in INJECTS or (agent, name) == ("gemini-cli", "SessionStart"):
        assert reply == ({"continue": True} if name == "beforeSubmitPrompt" else {})
        return
    block = context_in(reply)
    assert KNOWN in block
    nested = {"hookSpecificOutput": {"hookEventName": payload["hook_event_name"], "additionalContext": block}}
    assert reply == ({"additional_context": block} if agent == "cursor" else nested)


def test_cursor_is_given_a_prompts_recall_after_its_next_tool_call(plain_kb, kiln):
    plain_kb.store(KNOWN)
    assert hook(sample("cursor/beforeSubmitPrompt", kiln)) == {"continue": True}
    assert KNOWN in hook(sample("cursor/postToolUse", kiln))["additional_context"]
    assert hook(sample("cursor/postToolUse", kiln)) == {}


def test_an_event_that_arrives_twice_counts_once(plain_kb, kiln):
    plain_kb.store(KNOWN)
    asked = sample("vscode/UserPromptSubmit", kiln)
    as_documented = {
        "sessionId": asked.pop("session_id"),
        "hookEventName": asked.pop("hook_event_name"),
        **asked,
    }
    assert KNOWN in context_in(hook(as_documented, "--agent", "vscode"))
    assert hook(sample("vscode/UserPromptSubmit", kiln), "--agent", "claude-code") == {}
    assert stored(kind="message") == [QUESTION]


def test_a_subagents_transcript_is_mined(no_model, kiln):
    transcript = str(SAMPLES / "transcripts/claude-code-subagent.jsonl")
    hook(sample("claude-code/SubagentStop", kiln) | {"agent_transcript_path": transcript})
    assert stored(kind="message") == ["It is set in kiln/config.py."]


def test_a_codex_patch_is_an_edit(no_model, kiln):
    patch = "*** Begin Patch\n*** Update File: ci.yaml\n@@\n-retries: 1\n+retries: 3\n*** End Patch"
    call = {"tool_name": "apply_patch", "tool_input": {"command": patch}, "tool_response": "Done"}
    hook(sample("codex/PostToolUse", kiln) | call)
    assert stored() == ["Changed ci.yaml: `retries: 1` to `retries: 3`"]


_ANY = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["command", "error", "edits", "files"]), inner)
    ),
    max_leaves=4,
)


@given(st.sampled_from(PATHS), st.data())
def test_a_field_of_another_type_is_taken_as_absent(path, data):
    payload = json.loads(path.read_text())
    field = data.draw(
        st.sampled_from([name for name in payload if not name.endswith(("event_name", "action_name"))])
    )
    payload[field] = data.draw(_ANY)
    assert catalog.event_of(catalog.get_editor(path.parent.name), payload, "").kind
