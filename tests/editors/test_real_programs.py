"""Gemini CLI, Codex, OpenCode and Copilot CLI themselves, set up by `memex init`, on a stand-in model."""

import json
from pathlib import Path

import pytest

from tests.editors import story
from tests.editors.logs import mined_facts, said
from tests.editors.programs import PROGRAMS, Codex
from tests.editors.stand_in import Step

pytestmark = pytest.mark.editors
each_program = pytest.mark.parametrize("kind", PROGRAMS, ids=lambda kind: kind.name)


@pytest.fixture
def start(model, project, cli, monkeypatch):
    """Returns a function that sets an editor up as a user would, and returns it."""
    monkeypatch.chdir(project)
    cli("config", "set", "disable_semantic", "true")  # Codex passes no variable on to the server.

    def set_up(kind):
        program = kind(model, project)
        cli("init", "--editor", kind.name)
        return program

    return set_up


@each_program
def test_a_conversation_with_errors_a_retry_a_compaction_and_resumes(kind, start, plain_kb, cli):
    cli("remember", story.RULE)
    first, retried, last = story.play(start(kind))
    cli("status")  # Stores what is still spooled, if the editor ended its server too soon.

    story.check_turns(plain_kb, kind.name)
    story.check_calls(plain_kb)
    assert first[-1].count(story.RULE) == 1
    assert "Summarise" in retried[0]
    assert [request.count("Fixed by") for request in retried[:3]] == [0, 1, 1]
    assert story.RULE in last[0]
    assert cli("mine", "--all", "--json")["turns"] == 0
    assert "unknown types" not in cli("doctor")


def test_a_decision_in_one_editor_reaches_the_next_and_each_can_search(start, cli):
    choices = ("NATS for events", "Postgres for the log", "Caddy as the proxy", "Celsius in reports")
    decisions = [f"We decided to use {choice}." for choice in choices]
    cli("store", "The glaze supplier is Ash and Daughters.", "--folder", "archive")
    programs = [start(kind) for kind in PROGRAMS]
    for place, program in enumerate(programs):
        first, second = program.talk(decisions[place], program.searches("glaze supplier"), Step("Noted."))
        assert [decision for decision in decisions[:place] if decision not in first] == []
        assert ("Ash and Daughters" in first, "Ash and Daughters" in second) == (False, True)
    assert decisions[-1] in programs[0].talk("Hello", Step("Hello."))[0]


def test_what_codex_shows_its_reviewer_is_not_mined(start, plain_kb, cli):
    codex = start(Codex)
    codex.permissions = ("--approve-for-me",)
    call = {
        "cmd": "touch ../kiln.lock",
        "sandbox_permissions": "require_escalated",
        "justification": story.RULE,
    }
    verdict = {"outcome": "deny", "risk_level": "high", "rationale": "It is outside the project."}
    asking = Step("", "exec", f"text(await tools.exec_command({json.dumps(call)}))")
    codex.talk("Lock the kiln", asking, Step(json.dumps(verdict)), Step("It was refused."))
    cli("mine", "--all")

    assert len(list(Path.home().glob(".codex/sessions/**/*.jsonl"))) == 2
    assert said(plain_kb) == [("user", "Lock the kiln"), ("assistant", "It was refused.")]
    assert mined_facts(plain_kb) == []
