"""A request with its outcome: how it is kept, found, told and resumed."""

import pytest

from memex.domain.errors import InvalidInputError
from memex.domain.records import compact_json
from memex.storage.conversations import recall
from memex.text.tokens import count_tokens
from tests.frontends.mcp_client import connect
from tests.helpers import files_holding, found

REQUEST = "The thermocouple reading drifts in long firings, can you fix the calibration?"
ANSWER = "Fixed the thermocouple drift: calibration now subtracts the cold junction offset on every sample."
NARRATION = "Now let me open the calibration module:"
FOLLOW_UP = "the thermocouple calibration still drifts near the cold junction"


def on_branch(talk, name):
    (talk.directory / ".git/HEAD").write_text(f"ref: refs/heads/{name}\n")
    talk.branch = name
    return talk


@pytest.fixture
def fixed(session, kiln):
    """A finished conversation, with a changed file, a commit and a to-do that is left open."""
    talk = on_branch(session(), "fix/thermocouple-drift")
    talk.prompt(REQUEST)
    talk.works(
        "Edit", narration=NARRATION, file_path=str(kiln / "src/sensor.py"), old_string="a", new_string="b"
    )
    todos = [("Subtract the offset", "completed"), ("Recalibrate the wood kiln", "pending")]
    talk.works("TodoWrite", todos=[{"content": text, "status": state} for text, state in todos])
    talk.works(
        "Bash", "[fix/thermocouple-drift 1a2b3c4] Fix drift\n 1 file changed", command="git commit -am x"
    )
    talk.answer(ANSWER)
    return talk


def chat(talk, request, answer="Done, and the tests of that module all pass again now."):
    talk.prompt(request)
    talk.answer(answer)
    return talk


def items(block):
    return [line for line in block.split("\n") if line.startswith("- [")]


def test_narration_is_read_in_its_thread_but_is_no_hit(fixed, plain_kb):
    assert NARRATION not in found(plain_kb, "calibration module")
    [narration] = plain_kb.search("calibration module", category="narration").results
    assert plain_kb.read(narration.uri).neighbours[0].preview == REQUEST
    [answer] = plain_kb.ls(category="answer")
    assert NARRATION not in [turn.preview for turn in plain_kb.journal.turns_around(answer.uri)]


def test_an_answer_is_found_with_its_request_branch_and_files(fixed, plain_kb):
    hit = plain_kb.search("cold junction offset").results[0]
    assert (hit.content, hit.request, hit.files) == (ANSWER, REQUEST, ["src/sensor.py"])
    assert (hit.branch, hit.conversation, hit.category) == ("fix/thermocouple-drift", fixed.id, "answer")


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"file": "sensor.py"}, {REQUEST, ANSWER}),
        ({"file": "src/sensor.py", "speaker": "User"}, {REQUEST}),
        ({"file": "ensor.py"}, set()),
        ({"branch": "fix/thermocouple-drift", "category": "answer"}, {ANSWER}),
        ({"branch": "main", "speaker": "user"}, {"Is the thermocouple in stock?"}),
    ],
)
def test_filters(fixed, session, plain_kb, filters, expected):
    chat(on_branch(session(), "main"), "Is the thermocouple in stock?")
    assert set(found(plain_kb, "thermocouple", **filters)) == expected


def test_filters_take_names_as_people_type_them(fixed, session, plain_kb, kiln):
    chat(on_branch(session(), "main"), "Is the thermocouple in stock?")
    [diary] = plain_kb.ls(kind="diary", conversation=fixed.id)
    spellings = {
        "file": [
            "Sensor.PY",
            "./src/sensor.py",
            "src\\sensor.py",
            "src/",
            str(kiln / "src"),
            "C:\\kiln\\src\\sensor.py",
        ],
        "branch": ["Fix/Thermocouple-Drift", "refs/heads/fix/thermocouple-drift"],
        "conversation": [fixed.id.upper(), diary.uri],
    }
    for name, values in spellings.items():
        for value in values:
            assert set(found(plain_kb, "thermocouple", speaker="user", **{name: value})) == {REQUEST}, value
    assert found(plain_kb, "cold junction", speaker="Agent", category="answer") == [ANSWER]
    assert [own.id for own in plain_kb.journal.conversations(file=str(kiln / "src"))] == [fixed.id]


def test_a_file_is_not_confused_with_one_of_its_name_elsewhere(fixed, plain_kb, kiln):
    for other in ("vendor/src/sensor.py", str(kiln / "vendor/src/sensor.py"), str(kiln / "sensor.py")):
        assert plain_kb.ls(file=other) == []


def test_the_start_of_an_id_names_one_conversation(plain_kb):
    threads = ("7f3a1-glaze", "7f3a2-kiln", "7f3a2-kiln-door")
    plain_kb.import_records({"speaker": "user", "text": thread, "thread": thread} for thread in threads)
    assert [turn.thread for turn in plain_kb.ls(conversation="7f3a1")] == ["7f3a1-glaze"]
    assert [turn.thread for turn in plain_kb.ls(conversation="7f3a2-kiln")] == ["7f3a2-kiln"]
    with pytest.raises(InvalidInputError, match="several conversations begin with '7f3a'"):
        plain_kb.ls(conversation="7f3a")


def test_a_files_history_has_no_narration_and_a_diary_is_listed_by_its_goal(fixed, plain_kb, cli):
    listed = cli("ls", "--file", "sensor.py")
    assert ("answer" in listed, "request" in listed, NARRATION in listed) == (True, True, False)
    assert NARRATION in cli("ls", "--conversation", fixed.id)
    assert [diary.preview for diary in plain_kb.ls(kind="diary")] == [REQUEST]


@pytest.mark.anyio
async def test_a_default_answer_of_turns_stays_within_a_thousand_tokens(plain_kb):
    said = "The glaze of shelf {0} (cone 6, 1,222 degrees) ran; see kiln/{0}/log.txt, lines 10-20. "
    plain_kb.import_records(
        {"speaker": "user", "text": said.format(n) * 5, "thread": f"t{n}"} for n in range(12)
    )
    async with connect() as agent:
        usual = await agent("search", query="glaze")
        assert len(usual["results"]) >= 5
        assert count_tokens(compact_json(usual)) <= 1000
        assert len((await agent("search", query="glaze", limit=10))["results"]) == 10


@pytest.mark.anyio
async def test_an_agent_in_another_project_is_told_where_conversations_are(fixed, tmp_path, monkeypatch):
    (tmp_path / "studio/.git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "studio")
    async with connect() as agent:
        assert "namespace /" in (await agent("conversations"))["hint"]
        [last] = (await agent("conversations", namespace="/"))["conversations"]
        assert (last["id"], last["folder"].endswith("kiln")) == (fixed.id, True)


def test_work_that_goes_on_is_given_the_exchange_whole(fixed, session):
    [item] = items(on_branch(session(), "fix/thermocouple-drift").prompt(FOLLOW_UP))
    assert all(part in item for part in ("The thermocouple reading drifts", ANSWER, "Changed: sensor.py"))
    assert NARRATION not in item


def test_a_request_that_is_made_again_gets_no_old_answer(session):
    chat(
        on_branch(session(), "glaze-list"), "can you address the PR comment?", "The PR is safe to merge. " * 3
    )
    for subject in ("celadon recipes", "shelf inventory", "invoice totals"):
        chat(on_branch(session(), subject.replace(" ", "-")), f"Sort the {subject} by name")
    assert on_branch(session(), "door-sensor").prompt("can you address the PR comment?") == ""


def test_the_brief_resumes_this_branch_before_newer_work(fixed, session):
    chat(on_branch(session(), "main"), "Sort the celadon recipes by name")
    first, second = items(
        on_branch(session(), "fix/thermocouple-drift").event("SessionStart", source="startup")
    )
    for part in (REQUEST, ANSWER, "Files: sensor.py", "Commit: 1a2b3c4", "Open: Recalibrate the wood kiln"):
        assert part in first
    assert "Subtract the offset" not in first
    assert "celadon" in second


def test_mined_statements_never_push_out_what_a_person_pinned(fixed, session, plain_kb, cli):
    cli("remember", "--pin", "--global", "Never open the kiln above 200 degrees")
    for number in range(12):
        chat(
            session(),
            f"We decided to use glaze G{number} for every bowl of the series S{number}, as it is matte.",
        )
    brief = session().event("SessionStart", source="startup")
    assert "Never open the kiln" in items(brief)[0]
    assert "remember tool" in brief
    assert count_tokens(brief) <= 600


@pytest.mark.parametrize("category", ["narration", "outline"])
def test_what_no_hook_gives_cannot_be_pinned(fixed, plain_kb, category):
    with pytest.raises(InvalidInputError, match="pin a request or an answer"):
        plain_kb.pin(plain_kb.ls(category=category)[0].uri)


def test_a_deliberate_memory_outranks_the_turns_on_its_subject(session, plain_kb):
    for number in range(5):
        chat(session(), f"Why does the glaze cache expire? Look at the glaze cache of shelf {number}.")
    fact = plain_kb.remember(
        "The glaze cache will expire hourly, because suppliers change their recipes often"
    )
    assert plain_kb.search("Why does the glaze cache expire?").results[0].uri == fact.uri


def test_the_users_standing_instruction_is_not_buried_by_long_replies(plain_kb):
    rule = "Always give cone numbers when I ask about a firing."
    reply = "A firing schedule depends on the clay. " + "Plan the firing with a slow first hour. " * 30
    turns = [("user", rule), *(("assistant", f"{number}. {reply}") for number in range(12))]
    plain_kb.import_records({"speaker": who, "text": text, "thread": "help"} for who, text in turns)
    assert rule in found(plain_kb, "How should I do my firing?", limit=3)


def test_recalls_list_each_prompt_with_what_it_was_given(fixed, session, plain_kb, cli, data):
    talk = session()
    block = talk.prompt(FOLLOW_UP)
    talk.answer()
    [recall] = plain_kb.journal.recalls(conversation=talk.id)
    assert (recall.prompt, recall.tokens) == (FOLLOW_UP, count_tokens(block))
    assert recall.items[0].uri in block
    listed = cli("recalls")
    assert all(part in listed for part in (talk.id, FOLLOW_UP, "Fixed the thermocouple", "tokens"))
    plain_kb.forget(plain_kb.ls(conversation=talk.id, category="request")[0].uri, redact=True)
    assert plain_kb.journal.recalls(conversation=talk.id)[0].prompt is None
    assert files_holding(data, "still drifts") == []


def test_the_log_of_recalls_is_bounded_and_holds_no_uncaptured_prompt(fixed, session, plain_kb, monkeypatch):
    monkeypatch.setattr(recall, "MAX_ENTRIES", 2)
    monkeypatch.setenv("MEMEX_ON_PROMPT", "inject")
    for _ in range(3):
        session().prompt(FOLLOW_UP)
    assert [recall.prompt for recall in plain_kb.journal.recalls()] == [None, None]


def test_a_muted_record_is_searched_but_not_injected(fixed, session, plain_kb, cli):
    uri = plain_kb.search("cold junction offset").results[0].uri
    cli("mute", uri)
    assert "(muted)" in cli("ls", "--category", "answer")
    assert session().prompt(FOLLOW_UP) == ""
    brief = session().event("SessionStart", source="startup")
    assert ("cold junction" in brief, "drifts in long firings" in brief) == (False, False)
    assert ANSWER in found(plain_kb, "cold junction offset")
    cli("mute", "--undo", uri)
    assert uri in session().prompt(FOLLOW_UP)


def test_explain_prints_why_a_hook_would_speak(fixed, kiln, cli, monkeypatch):
    monkeypatch.chdir(kiln)
    explained = cli("explain", "--hook", FOLLOW_UP)
    assert all(part in explained for part in ("likely to help", "is needed · given", "shares rare words"))
    assert 'Asked: "The thermocouple reading drifts' in explained


@pytest.mark.parametrize(
    ("prompt", "is_given"),
    [("The kilns vent through the north flue", False), ("The kilns vent through the north flue?", True)],
)
def test_a_fact_is_no_news_to_a_prompt_that_states_it(plain_kb, prompt, is_given):
    plain_kb.remember("The kilns vent through the north flue")
    assert [weighed.given for weighed in plain_kb.journal.explain(prompt)] == [is_given]
    assert bool(plain_kb.journal.context(prompt)) == is_given


@pytest.mark.anyio
async def test_an_agent_asks_what_was_done_what_is_left_and_what_its_rules_are(fixed, kiln, monkeypatch):
    monkeypatch.chdir(kiln)
    async with connect() as agent:
        [last] = (await agent("conversations"))["conversations"]
        assert (last["outcome"], last["open"]) == (ANSWER, ["Recalibrate the wood kiln"])
        await agent("remember", statement="Log every firing in Celsius", category="preference")
        assert await agent.found(None, scope={"category": "preference"}) == ["Log every firing in Celsius"]
        [hit] = (await agent("search", scope={"file": "sensor.py", "category": "answer"}))["results"]
        assert REQUEST in str(await agent("read", uri=hit["uri"]))
