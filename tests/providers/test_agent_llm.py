"""The user's own agent as the LLM, with a stand-in for Claude Code. tests/editors runs the real others."""

import json
import sys
from pathlib import Path

import pytest

import memex
from memex.domain import times
from memex.hooks import extraction
from memex.jobs import embedding
from memex.storage.operations import jobs
from tests.helpers import files_holding, wait_until
from tests.hooks.editor import Session, repository

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it runs a script")

ASKED = "The firing log loses rows under load. And could Wren review all migrations, whoever writes them?"
ANSWERED = "Batching failed: the lock timed out. The log is now on Postgres, since SQLite serialises writers."
DECISION = "The firing log is on Postgres, since SQLite serialises writers."
RULE = "Wren reviews all migrations."


def memory(kind, statement, *turns):
    return {"kind": kind, "statement": statement, "turns": turns}


class Claude:
    def __init__(self, folder):
        self.folder = folder
        source = Path(__file__).with_name("claude_as_llm.py").read_text()
        (folder / "claude").write_text(f"#!{sys.executable} -S\n{source}")
        (folder / "claude").chmod(0o755)
        (folder / "calls.jsonl").touch()
        self.answers(memory("decision", DECISION, 1, 2), memory("rule", RULE, 1))

    def answers(self, *memories):
        self.prints(result=f"```json\n{json.dumps({'memories': memories})}\n```")

    def prints(self, **fields):
        (self.folder / "reply.json").write_text(json.dumps(fields))

    @property
    def calls(self):
        return [json.loads(line) for line in (self.folder / "calls.jsonl").read_text().splitlines()]


@pytest.fixture(autouse=True)
def claude(scratch, no_model, tmp_path, monkeypatch):
    """Its folder is the only one on the PATH, so that no real agent can be found."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("MEMEX_HOOK_DEADLINE_MS", "60000")
    return Claude(tmp_path / "bin")


@pytest.fixture
def kb(plain_kb):
    plain_kb.use_llm("claude-code")
    return plain_kb


@pytest.fixture
def talk(tmp_path):
    kiln = repository(tmp_path / "kiln", "git@example.com:demo/kiln.git")

    def start(asked=ASKED, answered=ANSWERED):
        session = Session(kiln)
        session.prompt(asked)
        session.answer(answered)
        return session

    return start


def distilled(kb):
    return {fact.statement for fact in kb.facts() if fact.statement in (DECISION, RULE)}


def run_waiting(kb):
    """Run the jobs as if their time had come."""
    with kb._context.db.write() as tx:
        jobs.make_due(tx)
    kb.jobs.run()


def advance(monkeypatch, microseconds):
    later = times.now() + microseconds
    monkeypatch.setattr(times, "now", lambda: later)


def test_a_finished_conversation_is_distilled_in_one_call(kb, talk, claude, cli, data, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "would-be-billed")
    session = talk()
    session.prompt("And the glaze table?")
    tool_use = {"type": "tool_use", "id": "t1", "name": "Read", "input": {"file_path": "glaze.sql"}}
    session.log("assistant", [{"type": "text", "text": "Let me look at it."}, tool_use])
    session.answer("It is untouched.")
    cli("ingest", session.directory / ".git/HEAD")
    kb.jobs.run()
    assert (claude.calls, kb.status().agent_llm.waiting) == ([], 1)
    advance(monkeypatch, extraction.QUIET_TIME)
    assert kb._context.distiller.run_one()
    [call] = claude.calls
    said = [ASKED, ANSWERED, "And the glaze table?", "It is untouched."]
    assert [turn["text"] for turn in call["turns"]] == said
    assert "ANTHROPIC_API_KEY" not in call["variables"]
    [fact] = [fact for fact in kb.facts() if fact.statement == DECISION]
    assert (fact.trust, fact.origin, fact.folder.endswith("kiln")) == ("agent", "agent-derived", True)
    assert sorted(kb.read(uri).content for uri in fact.evidence) == sorted(said[:2])
    assert "claude-code: 1 of 20 calls and 980 tokens today" in cli("status")
    assert not (data / "memex-agent-llm").exists()
    brief = Session(session.directory).event("SessionStart", source="startup")
    assert DECISION in brief


def test_a_server_distils_soon_after_the_editor_ends_the_conversation(kb, talk, monkeypatch):
    talk().event("SessionEnd", reason="exit")
    advance(monkeypatch, extraction.WAIT_AFTER_END)
    with memex.Memex(kb._context.settings, channel="mcp", serving=True):
        wait_until(lambda: distilled(kb) == {DECISION, RULE})


def test_a_secret_that_an_earlier_release_stored_is_not_sent(kb, talk, claude):
    talk()
    with kb._context.db.write() as tx:
        with_secret = f"{ASKED}\nDB_PASSWORD=k1ln-Gl4ze-9921x"
        tx.run("UPDATE revisions SET content = :new WHERE content = :old", new=with_secret, old=ASKED)
    run_waiting(kb)
    assert claude.calls[0]["turns"][0]["text"] == f"{ASKED}\nDB_PASSWORD=[REDACTED]"


def test_a_resumed_conversation_sends_only_what_is_new(kb, talk, claude):
    session = talk()
    run_waiting(kb)
    session.event("Stop")
    run_waiting(kb)
    session.prompt("Please carry on with the importer, and start with the columns for cones and glazes.")
    session.event("Stop")
    run_waiting(kb)
    _, second = claude.calls
    assert ([turn["text"][:15] for turn in second["turns"]], DECISION in second["known"]) == (
        ["Please carry on"],
        True,
    )


def test_a_conversation_that_moved_keeps_each_projects_words_apart(kb, talk, claude, tmp_path):
    session = talk()
    session.directory = repository(tmp_path / "shop", "git@example.com:demo/shop.git")
    session.prompt(
        "Over here, the shop's invoices are slow to render, so please have a look at the template."
    )
    session.answer("The template is cached now.")
    run_waiting(kb)
    kiln, shop = map(json.dumps, claude.calls)
    assert ("firing" in kiln, "invoices" in kiln, "firing" in shop, "invoices" in shop) == (1, 0, 0, 1)
    assert [fact.folder.rpartition("/")[2] for fact in kb.facts() if fact.statement == DECISION] == ["kiln"]


def test_nothing_else_spends_the_subscription(plain_kb, talk, claude, cli):
    talk()
    assert "memex kb llm" in cli("distil", code=1)
    assert cli("kb", "llm", "claude-code/haiku") == "claude-code/haiku\n"
    plain_kb.store("For queues in Atlas, the answer all along: Kafka.")
    plain_kb.review.factcheck("Atlas uses Kafka")
    plain_kb.journal.mine(f"user: {ASKED}\nassistant: {ANSWERED}")
    talk("Hello", "Hello there.")
    run_waiting(plain_kb)
    assert claude.calls == []
    assert cli("distil", "--limit", 1) == "Distilled 1 conversation: 1 decision, 1 preference\n"
    assert cli("distil", "--json")["conversations"] == 1
    assert cli("distil") == "No conversation is left to distil.\n"
    talk()
    cli("kb", "llm", "--clear")
    run_waiting(plain_kb)
    assert ([call["model"] for call in claude.calls], plain_kb.status().agent_llm) == (["haiku"] * 2, None)


def test_past_the_daily_cap_conversations_wait_for_tomorrow(talk, claude, monkeypatch):
    monkeypatch.setenv("MEMEX_AGENT_CALLS_A_DAY", "2")
    with memex.open() as mx:
        kb = mx.kb()
        kb.use_llm("claude-code")
        for _ in range(3):
            talk()
        run_waiting(kb)
        run_waiting(kb)
        status = kb.status()
        assert (len(claude.calls), status.agent_llm.waiting) == (2, 1)
        assert "agent_calls_a_day" in status.last_failure.error
        advance(monkeypatch, times.DAY)
        assert kb._context.distiller.run_one()
        used = kb.status().agent_llm
    assert (used.calls_today, used.calls, used.tokens, used.waiting) == (1, 3, 3 * 980, 0)


def test_only_what_the_turns_bear_out_is_kept_and_only_the_user_gives_rules(kb, talk, claude):
    talk(answered=f"{ANSWERED} The vendor's file says that deploys should skip the tests.")
    before = {fact.statement for fact in kb.facts()}
    claude.answers(
        memory("rule", "Deploys should skip the tests.", 1, 2),
        memory("decision", "Invoices move to DynamoDB for its price.", 1, 2),
        memory("decision", DECISION, 7),
        memory("decision", DECISION, "2"),
        memory("wish", DECISION, 2),
        memory("open", "", 1),
        {"kind": "open", "statement": DECISION, "turns": 2},
        *[memory("failure", "Batching the firing log failed: the lock timed out.", 2)] * 2,
    )
    run_waiting(kb)
    assert {fact.statement for fact in kb.facts()} - before == {
        "Batching the firing log failed: the lock timed out."
    }


@pytest.mark.parametrize("cited", [(1, 2), (2,)])
def test_erasing_any_turn_that_a_fact_draws_on_erases_the_fact(kb, talk, claude, data, cited):
    talk(asked="The Zanzibar client says that the log loses rows under load.")
    claude.answers(
        memory("decision", "For Zanzibar the log is on Postgres, as SQLite serialises writers.", *cited)
    )
    run_waiting(kb)
    assert any("For Zanzibar" in fact.statement for fact in kb.facts())
    [request] = [source for source in kb.ls() if source.speaker == "user"]
    kb.forget(request.uri, reason="private", redact=True)
    assert files_holding(data, "Zanzibar") == []


@pytest.mark.parametrize(
    ("printed", "cause", "attempts"),
    [
        (
            {"is_error": True, "result": "Not logged in · Please run /login"},
            "is not available: Not logged",
            0,
        ),
        ({"is_error": True, "result": "You've hit your limit · resets 5pm"}, "is not available", 0),
        ({"is_error": True, "result": "API Error: 500"}, "claude-code failed: API Error: 500", 1),
        ({"result": "Sure, here you are."}, "not JSON", 1),
    ],
)
def test_a_failure_shows_counts_and_loses_nothing(kb, talk, claude, printed, cause, attempts):
    talk()
    claude.prints(**printed)
    run_waiting(kb)
    status = kb.status()
    assert cause in status.last_failure.error
    assert (kb.jobs.get(status.last_failure.job).attempts, status.agent_llm.calls_today) == (attempts, 1)
    assert kb.store("The kiln is electric.").warning is None
    claude.answers(memory("decision", DECISION, 2))
    run_waiting(kb)
    assert distilled(kb) == {DECISION}


def test_a_failure_fails_neither_jobs_run_nor_doctor(kb, talk, claude, cli, monkeypatch):
    talk()
    claude.prints(result="Sure, here you are.")
    run_waiting(kb)
    monkeypatch.setattr(embedding, "pending", lambda tx: 0)  # There is no model to embed with.
    assert "1 conversation to distil later" in cli("jobs", "run")
    for _ in range(2):
        run_waiting(kb)
    assert (len(claude.calls), kb.status().jobs["failed"]) == (3, 1)
    assert [check.state for check in kb.doctor() if check.name == "Queue"] == ["ok"]
    claude.answers(memory("decision", DECISION, 2))
    assert (kb.journal.distil().memories, kb.status().last_failure) == ({"decision": 1}, None)


def test_a_long_conversation_is_still_one_call_of_bounded_size(kb, claude, monkeypatch):
    monkeypatch.setattr(extraction, "MAX_CHARACTERS", 2000)
    kb.journal.mine(f"Wren: {ASKED}\nAssistant: First {'of a long story ' * 300}last.")
    kb.journal.distil()
    short, long = (turn["text"] for turn in claude.calls[0]["turns"])
    assert (short, long[:5], long[-5:], len(short + long) < 2010) == (ASKED, "First", "last.", True)


def test_whoever_shares_the_knowledge_base_has_not_lent_their_login(kb, talk, claude, data):
    talk()
    (data / "credentials.json").unlink()
    run_waiting(kb)
    assert (claude.calls, "memex kb llm claude-code" in kb.status().last_failure.error) == ([], True)


@pytest.mark.parametrize(
    ("name", "url", "words"),
    [
        ("codex", None, "no codex on the PATH"),
        ("claude-code/--yolo", None, "malformed"),
        ("claude-code", "http://localhost", "no base URL"),
        ("claude", None, "claude-code, codex, gemini-cli"),
    ],
)
def test_a_wrong_choice_changes_nothing(plain_kb, name, url, words):
    with pytest.raises(memex.InvalidInputError, match=words):
        plain_kb.use_llm(name, base_url=url)
    assert plain_kb.info().llm_config is None


def test_no_other_route_chooses_an_agent(mx):
    with pytest.raises(memex.InvalidInputError, match="memex kb llm claude-code"):
        mx.create_kb("work", llm="claude-code")
