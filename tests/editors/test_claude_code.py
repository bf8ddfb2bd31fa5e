import json
from pathlib import Path

import pytest

from memex.editors.transcripts.logs import last_events
from tests.editors.logs import append, mined_facts, said
from tests.hooks.editor import hook

RABBIT, NATS = "We decided to use RabbitMQ for the queue.", "We decided to use NATS for the queue."


def line(name, parent, content, **fields):
    """Ids that begin with `a` are the assistant's."""
    kind = "assistant" if name.startswith("a") else "user"
    header = {"type": kind, "uuid": name, "parentUuid": parent, "sessionId": "s1"}
    return header | {"timestamp": "2026-09-14T09:00:00Z", "message": {"content": content}} | fields


def result(name, parent, text, **fields):
    return line(name, parent, [{"type": "tool_result", "content": text, "is_error": True}], **fields)


OPENING = [line("u0", None, "Help with the queue"), line("a0", "u0", "Which one?")]


@pytest.mark.parametrize("mined_between", [False, True])
def test_a_rewound_branch_is_not_current(plain_kb, mined_between):
    log = append(
        [*OPENING, line("u1", "a0", RABBIT), line("a1", "u1", "Wiring it."), line("u2", "a1", "Go on")]
    )
    if mined_between:
        plain_kb.journal.mine(log)
        assert mined_facts(plain_kb) == [RABBIT]
    append([line("u3", "a0", NATS)])
    for given in (log, log.read_text()):
        plain_kb.journal.mine(given)
        assert [text for _, text in said(plain_kb)] == ["Help with the queue", "Which one?", NATS]
        assert mined_facts(plain_kb) == [NATS]
    live = [turn.text for turn in last_events("claude-code", str(log), 10**6) if not turn.abandoned]
    assert live == ["Help with the queue", "Which one?", NATS]


def test_an_edited_first_prompt_is_not_current(plain_kb):
    plain_kb.journal.mine(append([*OPENING, line("u1", None, NATS)]))
    assert said(plain_kb) == [("user", NATS)]


def test_parallel_calls_and_unlinked_lines_take_nothing_back(plain_kb):
    calls = [result("r1", "a0", "One"), result("r2", "a0", "Two"), line("u1", "a0", NATS)]
    plain_kb.journal.mine(append([*OPENING, *calls]))
    unlinked = [line(name, None, name, sessionId="s2") for name in ("u5", "a5", "u6")]
    plain_kb.journal.mine(append(unlinked, "other.jsonl"))
    assert len(said(plain_kb)) == 6


def test_a_prompt_that_is_rewound_and_sent_again_stands(plain_kb):
    log = append(OPENING)
    payload = {"session_id": "s1", "transcript_path": str(log.absolute())}
    for name in ("u1", "u2"):
        hook(payload | {"hook_event_name": "UserPromptSubmit", "prompt": NATS})
        append([line(name, "a0", NATS)])
        hook(payload | {"hook_event_name": "Stop"})
        assert (said(plain_kb).count(("user", NATS)), mined_facts(plain_kb)) == (1, [NATS])


def test_rewinding_a_repeat_leaves_the_first(plain_kb):
    log = append([line("u0", None, "yes"), line("a0", "u0", "Sure?"), line("u1", "a0", "yes")])
    payload = {"session_id": "s1", "transcript_path": str(log.absolute())}
    hook(payload | {"hook_event_name": "UserPromptSubmit", "prompt": "yes"})
    hook(payload | {"hook_event_name": "Stop"})
    assert said(plain_kb).count(("user", "yes")) == 2
    append([line("u2", "a0", "no")])
    hook(payload | {"hook_event_name": "Stop"})
    assert [text for _, text in said(plain_kb)] == ["yes", "Sure?", "no"]


def test_answers_and_refusals_are_the_users_but_a_tools_output_is_not(plain_kb):
    refusal = (
        "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\n"
    )
    answers = {"answers": {"We decided to lint. With what?": "Biome"}}
    records = [
        result("r1", None, "User has answered", toolUseResult=answers),
        result("r2", "r1", f"{refusal}Never push to main."),
        result("r3", "r2", f"Exit code 1\n{refusal}Never test.", toolUseResult=json.dumps(answers)),
    ]
    plain_kb.journal.mine(append(records))
    assert [text for speaker, text in said(plain_kb) if speaker == "user"] == ["Biome", "Never push to main."]


def test_the_words_after_a_slash_command_are_mined(plain_kb):
    command = "<command-name>/plan</command-name>\n<command-args>Never force-push to main.</command-args>"
    plain_kb.journal.mine(append([line("u1", None, command)]))
    assert said(plain_kb) == [("user", "/plan Never force-push to main.")]
    assert mined_facts(plain_kb) == ["Never force-push to main."]


def test_other_agents_and_unknown_wrappers_give_no_facts(plain_kb):
    wrapped = f"<glaze-note>{RABBIT}</glaze-note>"
    records = [
        line("u1", None, f'<teammate-message teammate_id="qa">{NATS}</teammate-message>'),
        line("u2", "u1", NATS, origin={"kind": "peer"}),
        line("u3", "u2", wrapped),
    ]
    plain_kb.journal.mine(append(records))
    assert (said(plain_kb), said(plain_kb, "attachment"), mined_facts(plain_kb)) == (
        [],
        [("user", wrapped)],
        [],
    )
    assert [hit.content for hit in plain_kb.search("RabbitMQ").results] == [wrapped]


def test_a_compactors_scratch_work_is_passed_over_without_complaint(plain_kb):
    scratch = line("a1", None, "<analysis>In order</analysis>", isSidechain=True, agentId="acompact-1a2b")
    mined = plain_kb.journal.mine(append([scratch]))
    assert (mined.turns, mined.skipped) == (0, [])


def test_a_prompt_that_is_logged_only_as_queued_is_kept(plain_kb):
    def queue(operation, content=None):
        return {"type": "queue-operation", "operation": operation, "content": content}

    log = append([*OPENING, queue("enqueue", "Use Celsius"), queue("enqueue", "And then stop")])
    plain_kb.journal.mine(log)
    append([queue("remove"), line("a1", "a0", "Right."), queue("dequeue"), line("u1", "a1", "And then stop")])
    plain_kb.journal.mine(log)
    assert [text for _, text in said(plain_kb)][2:] == ["Use Celsius", "Right.", "And then stop"]


def test_a_title_is_kept_only_by_its_own_conversation(plain_kb):
    titles = [
        {"type": "summary", "summary": title, "leafUuid": leaf}
        for title, leaf in (("Queue", "a0"), ("Glaze", "x"))
    ]
    log = append([*titles, *OPENING])
    plain_kb.journal.mine(log)
    assert said(plain_kb, "title") == [("assistant", "Queue")]
    append([{"type": "custom-title", "customTitle": "My queue"}, {"type": "ai-title", "aiTitle": "Queues"}])
    plain_kb.journal.mine(log)
    assert said(plain_kb, "title") == [("assistant", "My queue")]


def test_doctor_reports_records_of_unknown_types(plain_kb):
    log = append([*OPENING, {"type": "hologram"}, {"type": "progress"}])
    plain_kb.journal.mine(log)
    plain_kb.journal.mine(append([{"type": "hologram"}]))
    [check] = [check for check in plain_kb.doctor() if check.name == "Transcripts"]
    assert (check.state, check.detail.split(": ")[1].split(";")[0]) == ("note", "2 'hologram' of claude-code")


@pytest.mark.parametrize(
    ("prompt", "request_kept", "attachments"),
    [
        (f"/plan {NATS}", [f"/plan {NATS}"], []),
        (f"/etc/queue.conf is new. {NATS}", [f"/etc/queue.conf is new. {NATS}"], []),
        (f"<pasted_log>{RABBIT}</pasted_log>\n{NATS}", [NATS], [f"<pasted_log>{RABBIT}</pasted_log>"]),
        (f'<teammate-message teammate_id="a">{RABBIT}</teammate-message>\n{NATS}', [NATS], []),
    ],
)
def test_the_prompt_hook_keeps_what_the_transcript_would(plain_kb, prompt, request_kept, attachments):
    hook({"hook_event_name": "UserPromptSubmit", "session_id": "s1", "prompt": prompt})
    hook({"hook_event_name": "Stop", "session_id": "s1"})
    for _ in range(2):
        assert [text for _, text in said(plain_kb)] == request_kept
        assert [text for _, text in said(plain_kb, "attachment")] == attachments
        assert mined_facts(plain_kb) == [NATS]
        plain_kb.journal.mine(append([line("u1", None, prompt, cwd=str(Path.cwd()))]))
