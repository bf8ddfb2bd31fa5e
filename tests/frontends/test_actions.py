"""Acting on records as both UIs do, and undoing it."""

from dataclasses import replace

import pytest

from memex.api.knowledge_base import context_of
from memex.domain import times
from memex.domain.errors import InvalidInputError, NotAllowedError
from memex.domain.reports import Grant
from memex.frontends import actions
from memex.frontends.actions import Step
from memex.storage import verdicts
from memex.storage.operations import audit
from memex.storage.records import passages

OWNER = Grant(trust="user")
KILN, GLAZE = "projects/kiln", "projects/glaze"
TALK = "## User\nWe decided to use stoneware for all mugs.\n\n## Assistant\nNoted, stoneware it is.\n"


def act(kb, *step, grant=OWNER):
    outcome = actions.perform(kb, grant, [Step(*step)])
    assert not outcome.failed
    return outcome.undo


def undo(kb, steps, grant=OWNER):
    assert not actions.perform(kb, grant, steps).failed


def state(kb):
    """All that a reader can see of what holds."""
    return (
        sorted((s.uri, s.preview, s.folder, s.trust, s.at, s.pinned, s.muted) for s in kb.ls()),
        sorted((f.statement, f.folder, f.trust, f.pinned, f.muted) for f in kb.facts()),
        [hit.content for hit in kb.search("payments kiln", mode="keyword").results],
    )


def doubt(kb, earlier, later, whole=True):
    """Store the verdict that the judge would."""
    statement = kb.read(earlier).content
    with context_of(kb).db.write() as tx:
        key, later_key = (passages.keys_of_owner(tx, uri.rpartition("/")[2])[0] for uri in (earlier, later))
        row = {"judge": verdicts.MODEL, "at": times.now(), "outcome": verdicts.MAY_REPLACE, "confidence": 0.6}
        row |= {"whole": whole, "statement": statement}
        verdicts.add(tx, [row | {"key": key, "later_key": later_key}])


@pytest.mark.parametrize("kind", ["memory", "fact"])
@pytest.mark.parametrize(
    "step",
    [
        ("correct", "Wren is on the search team"),
        ("forget",),
        ("pin",),
        ("promote",),
        ("move", GLAZE),
        ("move", ""),
    ],
)
def test_an_action_changes_a_record_and_its_undoing_puts_it_back(plain_kb, kind, step):
    write = plain_kb.store if kind == "memory" else plain_kb.remember
    uri = write("Wren is on the payments team", folder=KILN, trust="agent").uri
    plain_kb.mute(uri)
    before = state(plain_kb)
    steps = act(plain_kb, step[0], uri, *step[1:])
    assert state(plain_kb) != before
    undo(plain_kb, steps)
    assert state(plain_kb)[:2] == before[:2]
    assert [hit.content for hit in plain_kb.search("payments", mode="keyword").results] == before[2]
    assert {check.state for check in plain_kb.doctor()} <= {"ok", "note"}


def test_a_corrected_fact_keeps_its_place(plain_kb):
    old = plain_kb.remember("Fire at cone 6", folder=KILN, category="preference", pin=True).uri
    new = plain_kb.correct(old, "Fire at cone 8")
    assert (new.statement, new.folder, new.category, new.pinned) == (
        "Fire at cone 8",
        KILN,
        "preference",
        True,
    )
    assert plain_kb.describe(old).superseded_by == new.uri
    with pytest.raises(NotAllowedError):
        plain_kb.correct(new.uri, "Fire at cone 1", trust="agent")


def test_acting_on_a_relation_reaches_the_memory_that_states_it(plain_kb):
    uri = plain_kb.store("Wren is on the payments team").uri
    [relation] = plain_kb.facts()
    steps = act(plain_kb, "forget", relation.uri)
    assert (bool(plain_kb.describe(uri).forgotten), plain_kb.facts()) == (True, [])
    undo(plain_kb, steps)
    assert [fact.statement for fact in plain_kb.facts()] == [relation.statement]


def test_a_turn_takes_its_exchange_and_facts_along_and_comes_back_with_them(plain_kb):
    plain_kb.journal.mine(TALK, folder=KILN)
    [request] = plain_kb.ls(category="request")
    before = state(plain_kb)
    plain_kb.move(request.uri, GLAZE)
    assert {record.folder for record in (*plain_kb.ls(kind="message"), *plain_kb.facts())} == {GLAZE}
    assert plain_kb.journal.mine(TALK, folder=KILN).turns == 0
    plain_kb.move(request.uri, KILN)
    assert plain_kb.forget(request.uri).also
    plain_kb.restore(request.uri)
    assert state(plain_kb) == before


def test_a_diary_moves_its_whole_conversation(plain_kb):
    plain_kb.journal.mine(TALK * 2, folder=KILN)
    plain_kb.move(plain_kb.journal.conversations()[0].uri, GLAZE)
    assert list(plain_kb.folders()) == [GLAZE]


def test_a_move_onto_a_copy_is_refused_whole(plain_kb):
    uri, _ = (plain_kb.store("Fire at cone 6", folder=folder).uri for folder in (KILN, GLAZE))
    with pytest.raises(InvalidInputError, match="has this already"):
        plain_kb.move(uri, GLAZE)
    assert plain_kb.folders() == {GLAZE: 1, KILN: 1}


def test_what_cannot_come_back(plain_kb):
    erased, repeated, users = (plain_kb.store(text, trust="agent").uri for text in ("Tea", "Milk", "Sugar"))
    plain_kb.forget(erased, redact=True)
    plain_kb.forget(repeated)
    plain_kb.forget(users)
    plain_kb.store("Milk")
    outcome = actions.perform(plain_kb, OWNER, [Step("restore", uri) for uri in (erased, repeated)])
    assert ("was erased" in outcome.failed[erased], "stored again" in outcome.failed[repeated]) == (
        True,
        True,
    )
    with pytest.raises(NotAllowedError):
        plain_kb.restore(users, trust="agent")


def test_neither_an_older_export_nor_a_repair_forgets_again_what_came_back(plain_kb):
    uri = plain_kb.store("Fire at cone 6").uri
    plain_kb.forget(uri)
    plain_kb.export("then.jsonl")
    plain_kb.restore(uri)
    plain_kb.import_records("then.jsonl")
    with context_of(plain_kb).db.read() as tx:
        assert (plain_kb.describe(uri).forgotten, audit.still_forgotten(tx)) == (None, set())


def test_one_failure_among_many_is_named_and_stops_no_other(plain_kb):
    uris = [plain_kb.store(text, trust=trust).uri for text, trust in (("Tea", "agent"), ("Milk", "user"))]
    outcome = actions.perform(plain_kb, Grant(), [Step("forget", uri) for uri in uris[::-1]])
    assert (outcome.done, list(outcome.failed)) == (uris[:1], uris[1:])
    undo(plain_kb, outcome.undo, Grant())
    assert len(plain_kb.ls()) == 2


@pytest.mark.parametrize(
    ("grant", "refused"),
    [
        (replace(OWNER, write=False), "forget"),
        (Grant(), "pin"),
        (Grant(), "move"),
        (Grant(), "erase"),
        (replace(OWNER, token_id="guest"), "erase"),
        (replace(OWNER, token_id="guest"), "promote"),
    ],
)
def test_a_grant_holds_every_step(plain_kb, grant, refused):
    uri = plain_kb.store("Tea", trust="agent").uri
    with pytest.raises(NotAllowedError):
        actions.perform(plain_kb, grant, [Step("correct", uri, "Milk"), Step(refused, uri)])
    assert plain_kb.read(uri).content == "Tea"
    assert refused not in actions.offered(plain_kb.describe(uri), grant)


@pytest.mark.parametrize("answer", ["keep-earlier", "keep-later", "keep-both"])
def test_a_conflict_leaves_the_inbox_with_its_answer_and_returns_with_the_undoing(plain_kb, answer):
    earlier = plain_kb.remember("Fire at cone 6").uri
    later = plain_kb.remember("Fire at cone 8", supersedes=earlier, trust="agent").uri
    [question], before = plain_kb.review.inbox(), state(plain_kb)
    assert (question.kind, [record.uri for record in question.records]) == ("conflict", [earlier, later])
    steps = act(plain_kb, answer, earlier, later)
    held = {"keep-earlier": {earlier}, "keep-later": {later}, "keep-both": {earlier, later}}[answer]
    assert (plain_kb.review.inbox(), {fact.uri for fact in plain_kb.facts()}) == ([], held)
    undo(plain_kb, steps)
    assert (plain_kb.review.inbox(), state(plain_kb)) == ([question], before)


def test_the_inbox_asks_about_memories_and_not_about_turns(plain_kb):
    turns = [{"text": f"Make it {shade}", "speaker": "user", "thread": "t"} for shade in ("red", "blue")]
    plain_kb.import_records(turns)
    doubt(plain_kb, *(turn.uri for turn in plain_kb.ls()[::-1]))
    earlier, later = (plain_kb.store(f"Glaze {shade}", folder=KILN).uri for shade in ("red", "blue"))
    doubt(plain_kb, earlier, later)
    [question] = plain_kb.review.inbox()
    assert [record.content for record in question.records] == ["Glaze red", "Glaze blue"]
    assert plain_kb.review.inbox(folder=GLAZE) == []


@pytest.mark.parametrize(("answer", "whole"), [("deny", True), ("confirm", True), ("confirm", False)])
def test_a_change_leaves_the_inbox_with_its_answer_and_returns_with_the_undoing(plain_kb, answer, whole):
    earlier, later = (plain_kb.store(text).uri for text in ("Project Kiln uses Redis", "We are done caching"))
    doubt(plain_kb, earlier, later, whole)
    questions, before = plain_kb.review.inbox(), state(plain_kb)
    steps = act(plain_kb, answer, earlier, later)
    is_holding = "Project Kiln uses Redis" in [fact.statement for fact in plain_kb.facts()]
    assert (len(questions), plain_kb.review.inbox(), is_holding) == (1, [], answer == "deny")
    undo(plain_kb, steps)
    assert (plain_kb.review.inbox(), state(plain_kb)) == (questions, before)


def test_the_commands(cli, plain_kb):
    uri = plain_kb.remember("Fire at cone 6").uri
    later = plain_kb.remember("Fire at cone 8", supersedes=uri, trust="agent").uri
    assert "An agent wants to replace" in cli("inbox")
    assert "Both hold" in cli("inbox", "keep", uri, later, "--both")
    assert "Nothing waits" in cli("inbox")
    cli("inbox", "reopen", uri, later)
    assert len(plain_kb.review.inbox()) == 1
    cli("forget", later)
    cli("restore", later)
    cli("move", later, KILN)
    cli("correct", later, "Fire at cone 9")
    assert [fact.statement for fact in plain_kb.facts(folder=KILN)] == ["Fire at cone 9"]
