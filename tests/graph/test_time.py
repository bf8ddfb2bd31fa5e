"""What is true now, what was true then, and why."""

from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import memex
from memex.domain.names import new_id
from tests.helpers import files_holding, found, holding

PAYMENTS, SEARCH = "Dana is on the payments team", "Dana moved to the search team"
CAREER = [(PAYMENTS, "2026-01-10"), (SEARCH, "2026-03-01")]


def test_other_words_strengthen_one_edge_and_search_and_the_graph_find_it(kb):
    kb.store("Alice works on Project Atlas")
    kb.store("Alice is working on the Atlas project")
    [edge] = kb.graph.relations()
    assert (edge.type, edge.weight, len(edge.evidence)) == ("works_on", 0.75, 2)
    kb.store("Project Atlas uses Kafka")
    assert "Alice" in found(kb, "who works on Atlas?")[0]
    since = edge.valid_at.date()
    assert kb.graph.traverse("Alice").as_text().splitlines()[:3] == [
        "Context from knowledge graph:",
        "Alice (person, seed): Alice works on Project Atlas",
        f"  - works_on Project Atlas [weight: 0.75, since {since}]",
    ]
    assert "Kafka (tool, 2 hops)" in kb.graph.traverse("Alice").as_text()


def test_a_repeated_store_strengthens_but_an_import_or_a_second_run_of_a_job_does_not(plain_kb):
    text = "Alice works on Project Atlas"
    job = plain_kb.store(text).job
    plain_kb.import_records([{"text": text}])
    with plain_kb._context.db.write() as tx:
        tx.update("jobs", job, status="queued", due_at=0)
    assert plain_kb.jobs.wait(job).attempts == 2
    assert [edge.weight for edge in plain_kb.graph.relations()] == [0.5]
    assert plain_kb.jobs.get(plain_kb.store(text).job).result["relations_strengthened"] == 1
    assert [edge.weight for edge in plain_kb.graph.relations()] == [0.75]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("fixture", ["kb", "plain_kb"])
def test_the_later_team_comes_first_whichever_was_stored_first(request, fixture, order):
    kb = request.getfixturevalue(fixture)
    uris = {text: kb.store(text, at=at).uri for text, at in CAREER[::order]}
    hits = kb.search("Which team is Dana on?").results
    assert [(hit.content, hit.outdated) for hit in hits] == [(SEARCH, False), (PAYMENTS, True)]
    [then] = kb.search("Which team is Dana on?", as_of="2026-02-01").results
    assert (then.content, then.outdated) == (PAYMENTS, False)
    [ended] = kb.graph.relations(as_of="2026-02-01")
    assert (str(ended.invalid_at.date()), ended.ended_by) == ("2026-03-01", uris[SEARCH])
    assert "another value" in ended.ended_because


@pytest.mark.parametrize("fixture", ["kb", "plain_kb"])
def test_a_memory_that_is_partly_outdated_yields_only_on_what_has_ended(request, fixture):
    kb = request.getfixturevalue(fixture)
    both, moved = "Wren manages Tamsin. Wren lives in Ghent.", "Wren moved to Porto"
    kb.store(both, at="2024-01-01")
    kb.store(moved, at="2025-01-01")
    assert found(kb, "where does Wren live") == [moved, both]
    assert found(kb, "whom does Wren manage")[0] == both
    assert found(kb, "did Wren live in Ghent")[0] == both


def test_a_successor_that_shares_no_word_with_the_question_is_still_first(plain_kb):
    for text, at in [
        ("Wren lives in Ghent", "2024-01-01"),
        ("Wren moved to Oslo", "2025-01-01"),
        ("Wren relocated to Porto", "2026-01-01"),
    ]:
        plain_kb.store(text, at=at)
    assert found(plain_kb, "lives Ghent")[0] == "Wren relocated to Porto"


def test_facts_that_can_both_be_true_both_stay(plain_kb):
    for text in (
        "Billing uses Redis",
        "Billing uses Kafka",
        "Billing is owned by the platform team",
        "Billing now uses Vault",
    ):
        plain_kb.store(text)
    assert holding(plain_kb) == {
        "Billing uses Redis",
        "Billing uses Kafka",
        "Billing uses Vault",
        "platform team owns Billing",
    }


def test_a_stated_change_ends_the_old_value_and_can_be_undone(plain_kb):
    plain_kb.store("Billing listens on port 80", at="2026-01-01")
    plain_kb.store("Billing now listens on port 8080", at="2026-02-01")
    question = "Which port does Billing listen on?"
    assert [found(plain_kb, question, as_of=day)[0][-4:] for day in (None, "2026-01-15")] == ["8080", "t 80"]
    [old] = plain_kb.facts(as_of="2026-01-15")
    assert old.ended_because == "a change was stated"
    plain_kb.restore(old.uri)
    plain_kb.store("Billing listens on port 443", at="2026-01-20")
    assert "Billing listens on port 80" in holding(plain_kb)
    assert [event.action for event in plain_kb.history(old.uri).events] == ["restore"]


@pytest.mark.parametrize(
    ("before", "after", "left"),
    [
        ("Atlas stores its data in MySQL", "Atlas switched from MySQL to Postgres", {"Atlas uses Postgres"}),
        ("Atlas uses Redis and Kafka", "Atlas no longer uses Redis", {"Atlas uses Kafka"}),
        ("Atlas runs on Node 18", "Atlas runs on Node 20", {"Atlas runs on Node 20"}),
        (
            "Atlas supports Node 18",
            "Atlas supports Node 20",
            {"Atlas supports Node 18", "Atlas supports Node 20"},
        ),
        ("Wren owns Atlas and Sonar", "Heron owns Atlas", {"Heron owns Atlas", "Wren owns Sonar"}),
        ("We use Postgres", "We now use Prettier", {"user uses Postgres", "user uses Prettier"}),
        ("We use npm and Postgres", "We switched to pnpm", {"user uses Postgres", "user uses pnpm"}),
        (
            "Atlas uses Postgres",
            "Atlas now uses Redis for caching",
            {"Atlas uses Postgres", "Atlas uses Redis"},
        ),
        ("Atlas uses Foobar", "Atlas now uses Bazqux", {"Atlas uses Foobar", "Atlas uses Bazqux"}),
        ("Atlas runs on port 80", "Atlas moved to port 8080", {"Atlas listens on port 8080"}),
        ("Atlas uses Redis", "Atlas dropped Redis connections under load", {"Atlas uses Redis"}),
        (
            "Atlas uses Redis",
            "Atlas no longer uses Redis for carts. It still uses Redis for locks.",
            {"Atlas uses Redis"},
        ),
        ("Wren is on payments", "Wren transferred to Search", {"Wren member of search team"}),
        ("Wren is on the red team", "Wren joined the blue team for lunch", {"Wren member of red team"}),
        ("Wren is on the red team", "Wren left the red team a note", {"Wren member of red team"}),
        (
            "Wren joined the Rust guild",
            "Wren moved to the red team",
            {"Wren member of Rust guild", "Wren member of red team"},
        ),
        ("Wren owns Atlas", "Wren handed Atlas over to Heron", {"Heron owns Atlas"}),
        ("Wren owns Atlas", "Tern reviewed Heron's patch. He owns Atlas.", {"Wren owns Atlas"}),
        ("Wren works at Acme", "Wren left Acme", set()),
        ("Wren's editor is Vim", "Wren's editor is Helix", {"Wren has editor Helix"}),
        (
            "Wren is on the red team",
            "Wren is also on the blue team",
            {"Wren member of red team", "Wren member of blue team"},
        ),
        ("Wren lives in Ghent", "Wren lived in Oslo", {"Wren lives in Ghent"}),
        (
            "The timeout is 30 seconds",
            "The timeout was raised to 60 seconds today.",
            {"timeout is 60 seconds"},
        ),
        ("The timeout is 30", "We changed the timeout from 30 to 60 because it hung", {"timeout is 60"}),
        ("The timeout is 30", "The timeout was not raised to 60", {"timeout is 30"}),
        ("The timeout is 30", "Nobody raised the timeout to 60", {"timeout is 30"}),
        ("The timeout is 30", "The timeout was raised to 60 in staging", {"timeout is 30"}),
        ("The standup is at 9:30", "The standup moved to 10:00", {"standup is at 10:00"}),
        ("The standup is on Tuesday", "The standup moved to Thursday", set()),
    ],
)
def test_what_ends_and_what_stays(plain_kb, before, after, left):
    plain_kb.store(after, at="2026-02-01")
    plain_kb.store(before, at="2026-01-01")
    assert holding(plain_kb) == left


def test_what_was_true_can_become_true_again(plain_kb):
    for text in (PAYMENTS, SEARCH, PAYMENTS):
        plain_kb.store(text)
    assert len(plain_kb.graph.relations(history=True)) == 3
    assert found(plain_kb, "Which team is Dana on?") == [PAYMENTS, SEARCH]


EVENTS = [
    f"Atlas {change} {tool}"
    for change in ("uses", "now uses", "no longer uses")
    for tool in ("Redis", "Kafka")
]
EVENTS += ["Atlas runs on Node 18", "Atlas runs on Node 20", "Wren owns Atlas", "Heron owns Atlas"]


@settings(max_examples=30)
@given(st.lists(st.sampled_from(EVENTS), min_size=2, max_size=6), st.randoms(use_true_random=False))
def test_neither_arrival_order_nor_a_forgotten_statement_matters(plain_kb, texts, random):
    records = [{"text": text, "at": f"2026-01-{day:02}"} for day, text in enumerate(texts, 1)]
    in_order, shuffled = new_id(), new_id()  # Folders, which keep each run apart from the others.
    plain_kb.import_records(records, folder=in_order)
    passing = plain_kb.store(random.choice(EVENTS), at="2026-01-02T12:00", folder=shuffled)
    for record in random.sample(records, len(records)):
        plain_kb.store(**record, folder=shuffled)
    plain_kb.forget(passing.uri)
    first, second = (
        [
            (f.statement, f.valid_from, f.valid_to, f.weight)
            for f in plain_kb.facts(folder=folder, history=True)
        ]
        for folder in (in_order, shuffled)
    )
    assert first == second


def test_a_message_that_says_yesterday_dates_its_event(plain_kb):
    plain_kb.import_records([{"text": "we shipped yesterday", "speaker": "Wren", "at": "2024-03-10"}])
    [relation] = plain_kb.graph.relations()
    assert (str(relation.valid_at.date()), plain_kb.graph.entity(relation.target_id).type) == (
        "2024-03-09",
        "event",
    )


@pytest.mark.parametrize("boss", ["Priya", "Priya Nair", "Mirela", "Dr. Okafor"])
def test_working_for_a_person_ends_no_employment(plain_kb, boss):
    for text in ("Mirela leads Project Atlas", "Tobin works at Acme", f"Tobin works for {boss}"):
        plain_kb.store(text)
    assert holding(plain_kb, entity="Tobin") == {"Tobin works at Acme", f"Tobin reports to {boss}"}
    plain_kb.store("Tobin works for Bramblesoft")
    assert holding(plain_kb, entity="Tobin") == {"Tobin works at Bramblesoft", f"Tobin reports to {boss}"}


@pytest.mark.parametrize(
    ("text", "summary"),
    [
        ("I passed the exam yesterday", "user passed the exam (2024-03-09)"),
        ("We decided to ship on Mondays", "user decided to ship on Mondays"),
        ("Decision: ship on Mondays", "user decided to ship on Mondays"),
        ("Decision: release notes are optional", "user decided that release notes are optional"),
        ("We chose Redis", "user decided on Redis"),
        ("Preference: small commits", "user prefers small commits"),
    ],
)
def test_events_and_choices_read_as_sentences(plain_kb, text, summary):
    plain_kb.store(text, at="2024-03-10")
    assert holding(plain_kb, entity="user") == {summary}
    line = plain_kb.graph.traverse("user").as_text().splitlines()[2]
    assert line.replace(" on ", " ").startswith(summary.replace("user", "  -").replace(" on ", " "))


def test_two_dates_in_a_sentence_date_no_event(plain_kb):
    plain_kb.store("We shipped last week and rested yesterday")
    assert holding(plain_kb) == set()


@pytest.mark.parametrize(
    "text",
    [
        "Zoë\xa0Müller owns\xa0Atlas",
        "Zoe\u0308 Mu\u0308ller owns Atlas",
        "\x1b[32mZoë Müller owns Atlas\x1b[0m",
    ],
)
def test_pasted_text_states_what_typed_text_does(plain_kb, text):
    plain_kb.store(text)
    assert holding(plain_kb) == {"Zoë Müller owns Atlas"}


def test_a_date_in_the_text_is_when_it_became_true(plain_kb):
    plain_kb.store(PAYMENTS, at="2026-01-01")
    plain_kb.store(f"{SEARCH} last week", at="2026-03-08")
    assert holding(plain_kb, as_of="2026-03-02") == {"Dana member of search team"}


def test_one_project_does_not_end_anothers_facts(plain_kb):
    plain_kb.store("The API listens on port 80", folder="work/api")
    plain_kb.store("The API now listens on port 8080", folder="hobby/api")
    assert len(holding(plain_kb)) == 2
    assert [each.relation.summary for each in plain_kb.graph.explore("API", folder="work").neighbours] == [
        "API listens on port 80"
    ]


def test_an_agent_opens_a_conflict_with_the_user_that_each_remedy_settles(no_model, mx):
    for number, settle in enumerate(["promote", "forget", "restore"]):
        kb = mx.create_kb(f"kb{number}")
        kb.store(PAYMENTS)
        challenge = kb.store(SEARCH, trust="agent")
        [review] = kb.graph.reviews()
        assert (review.kind, len(holding(kb))) == ("conflict", 2)
        assert all(hit.conflicts and not hit.outdated for hit in kb.search("Dana team").results)
        getattr(kb, settle)(review.uris[1] if settle == "restore" else challenge.uri)
        assert (kb.graph.reviews(), len(holding(kb))) == ([], 2 if settle == "restore" else 1)


def test_a_remembered_fact_ends_with_its_relations_unless_it_says_more(plain_kb):
    old = plain_kb.remember(PAYMENTS)
    wider = plain_kb.remember(f"{PAYMENTS}. Her desk wobbles a lot.")
    new = plain_kb.remember(SEARCH)
    assert {fact.uri for fact in plain_kb.facts()} == {wider.uri, new.uri}
    assert plain_kb.describe(old.uri).superseded_by == new.uri
    assert plain_kb.restore(old.uri).valid_to is None


def test_the_callers_relations_come_first_and_end_with_their_fact(plain_kb):
    given_relation = {"subject": "Billing", "predicate": "isOwnedBy", "object": "Wren"}
    old = plain_kb.remember("Wren is the go-to bird for Billing", relations=[given_relation], about=["Tides"])
    assert (holding(plain_kb), plain_kb.graph.entity("tides").name) == ({"Wren owns Billing"}, "Tides")
    plain_kb.remember("That is nobody's job any more", supersedes=old.uri)
    assert [edge.ended_because for edge in plain_kb.graph.relations(history=True)] == ["its evidence ended"]


def test_a_relation_can_be_superseded_or_ended_by_its_address(plain_kb):
    plain_kb.store("Atlas uses Redis and Kafka")
    first, second = plain_kb.graph.relations()
    with pytest.raises(memex.NotAllowedError):
        plain_kb.forget(first.uri, trust="agent")
    assert plain_kb.remember("Out it goes", supersedes=second.uri, trust="agent").conflict == second.uri
    plain_kb.forget(first.uri)
    assert plain_kb.remember("That is history", supersedes=second.uri).superseded == second.uri
    assert (holding(plain_kb), plain_kb.graph.reviews()) == (set(), [])


def test_relations_follow_a_revision_and_an_expiry(plain_kb):
    uri = plain_kb.store("Atlas uses Redis and Kafka", at="2026-01-01").uri
    plain_kb.update(uri, "Atlas uses Kafka", at="2026-02-01")
    plain_kb.store("Atlas uses Vault", ttl="1d")
    assert holding(plain_kb, as_of="2026-01-15") == {"Atlas uses Redis", "Atlas uses Kafka"}
    assert holding(plain_kb, as_of="2999-01-01") == {"Atlas uses Kafka"}


@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
def test_erasing_a_memory_erases_the_names_that_only_it_gave(plain_kb, data, order):
    texts = [
        "Zebrawood Labs is a secretive startup that uses Kafka",
        "Atlas uses Kafka",
        "Wren works on Atlas",
    ]
    uris = {number: plain_kb.store(texts[number]).uri for number in order}
    plain_kb.graph.communities()
    plain_kb.forget(uris[0], redact=True)
    assert files_holding(data, "zebrawood") == files_holding(data, "secretive") == []
    assert holding(plain_kb) == set(texts[1:])


def test_a_correction_ranks_above_what_it_corrects(kb):
    kb.store("Deploys go out with make release")
    feedback = kb.feedback.record(
        "You said that deploys go out with make release", correction="Run make ship instead", topic="deploys"
    )
    assert kb.search("how do deploys go out with make release").results[0].uri == feedback.uri
    assert kb.feedback.search("deploys", topic="deploys") == [feedback]
    assert (kb.feedback.search("deploys", topic="other"), kb.feedback.topics()) == ([], {"deploys": 1})


def test_a_correction_asserts_itself_and_not_the_mistake(plain_kb):
    plain_kb.store("Atlas uses Redis")
    plain_kb.feedback.record("Atlas uses Redis is wrong", correction="Atlas uses Valkey")
    assert holding(plain_kb) == {"Atlas uses Valkey"}


def test_a_correction_ends_the_very_value_that_it_quotes(plain_kb):
    plain_kb.store("Atlas uses Foobar and Kafka")
    plain_kb.feedback.record("You said that Atlas uses Foobar", correction="Atlas uses Bazqux")
    assert holding(plain_kb) == {"Atlas uses Kafka", "Atlas uses Bazqux"}


def test_recent_news_overrules_a_note_of_the_same_day_and_old_history_does_not(plain_kb):
    plain_kb.remember(PAYMENTS)
    plain_kb.remember(f"{SEARCH} yesterday")
    plain_kb.remember("Dana joined the growth team in 2019")
    assert holding(plain_kb) == {"Dana member of search team"}


def test_a_change_within_one_note(plain_kb):
    plain_kb.store(f"{PAYMENTS}. {SEARCH}.")
    assert holding(plain_kb) == {"Dana member of search team"}


def test_an_edit_elsewhere_in_a_note_does_not_revive_its_statement(plain_kb):
    uri, _ = [plain_kb.store(text, at=at).uri for text, at in CAREER]
    plain_kb.update(uri, f"{PAYMENTS}. Her desk is by the window.")
    assert holding(plain_kb) == {"Dana member of search team"}


def test_the_same_statement_in_two_projects_ends_in_one(plain_kb):
    for folder in ("shop", "cli"):
        plain_kb.remember("We use Redis", folder=folder)
    plain_kb.remember("We no longer use Redis", folder="cli")
    hits = (plain_kb.search("redis", folder=folder).results for folder in ("shop", "cli"))
    assert [[(hit.content, hit.outdated) for hit in own] for own in hits] == [
        [("We use Redis", False)],
        [("We no longer use Redis", False), ("We use Redis", True)],
    ]


def test_a_value_for_one_setting_ends_only_that_setting_s(plain_kb):
    for value in ("30 seconds in staging", "60 seconds in production", "90 seconds in production"):
        plain_kb.store(f"The timeout of Otter is {value}")
    assert [hit.content for hit in plain_kb.search("Otter timeout").results if hit.outdated] == [
        "The timeout of Otter is 60 seconds in production"
    ]


def test_a_long_chain_of_successors_does_not_crowd_out_what_was_asked_for(plain_kb):
    first = "Billing listens on port 4172"
    later = [f"Billing now listens on port {8000 + day}" for day in range(2, 15)]
    plain_kb.import_records(
        {"text": text, "at": f"2026-01-{day:02}"} for day, text in enumerate([first, *later], 1)
    )
    assert found(plain_kb, "4172") == [later[-1], first]


@pytest.mark.parametrize(
    ("earlier", "later", "ends"),
    [
        ("Odile manages Tamsin.", "Tamsin reports to Wren.", True),
        ("James reports to Maria.", "Sarah now manages James.", True),
        ("Maria manages James.", "James reports to Maria.", False),
        ("James reports to Maria.", "Sarah also manages James.", False),
        ("Maria manages the infra team.", "The infra team reports to Sarah.", False),
    ],
)
def test_managing_a_person_and_being_reported_to_end_each_other(plain_kb, earlier, later, ends):
    plain_kb.store(earlier, at="2026-01-05")
    plain_kb.store(later, at="2026-03-02")
    assert {hit.content: hit.outdated for hit in plain_kb.search(earlier).results}[earlier] == ends
