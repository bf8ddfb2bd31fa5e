"""Each signal decides an order that words alone would get wrong. None of these needs a model."""

import pytest

import memex
from memex.language import changes
from tests.helpers import found


def said(thread, *turns, at="2026-03-02", **more):
    return [{"speaker": who, "text": text, "thread": thread, "at": at, **more} for who, text in turns]


def signals_of(kb, query, content):
    [hit] = [hit for hit in kb.search(query, explain=True).results if hit.content == content]
    parts = [*(signal.contribution for signal in hit.why.channels.values()), *hit.why.adjustments.values()]
    assert sum(parts) == pytest.approx(hit.score, abs=1e-3)
    return hit.why.adjustments


QUESTION, ANSWER = "What did you name the rescued seal?", "We went with Biscuit in the end."


def test_a_reply_is_found_by_the_question_before_it(plain_kb):
    plain_kb.import_records(
        said("dock", ("Wren", QUESTION), ("Heron", ANSWER)) + said("bar", ("Tern", "Soup"))
    )
    assert set(found(plain_kb, "name of the rescued seal")) == {QUESTION, ANSWER}
    assert {"answers", "words_nearby", "thread"} <= signals_of(plain_kb, "rescued seal", ANSWER).keys()
    assert found(plain_kb, "rescued seal", mode="keyword") == [QUESTION]


def test_neighbours_are_those_of_the_thread_however_the_writes_interleave(plain_kb):
    for record in (
        *said("dock", ("Wren", QUESTION)),
        *said("bar", ("Tern", "Soup again")),
        *said("dock", ("Tern", "Stew again"), folder="elsewhere"),
        *said("dock", ("Heron", ANSWER)),
    ):
        plain_kb.import_records([record])
    assert set(found(plain_kb, "rescued seal")) == {QUESTION, ANSWER}


def test_a_revised_turn_keeps_its_place(plain_kb):
    later = [("Tern", f"Tide note {n}") for n in range(4)]
    turns = said("dock", ("Wren", QUESTION), ("Heron", "Typo"), *later)
    plain_kb.import_records(turn | {"uri": f"t{n}"} for n, turn in enumerate(turns))
    plain_kb.import_records([turns[1] | {"uri": "t1", "text": ANSWER, "at": "2026-03-03"}])
    assert "answers" in signals_of(plain_kb, "rescued seal", ANSWER)


def test_a_neighbour_that_is_filtered_out_or_forgotten_stays_out(plain_kb):
    plain_kb.import_records(
        said("dock", ("Wren", QUESTION), tags=["seals"]) + said("dock", ("Heron", ANSWER), uri="a")
    )
    assert found(plain_kb, "rescued seal", tags=["seals"]) == [QUESTION]
    plain_kb.forget("a", reason="private")
    assert found(plain_kb, "rescued seal") == [QUESTION]


def test_the_speaker_whom_the_query_names_goes_first(plain_kb):
    own, about = "I bought a kayak at the market", "Wren, I bought a kayak"
    plain_kb.import_records(said("a", ("Wren Tidewater", own)) + said("b", ("Heron", about)))
    assert found(plain_kb, "Which kayak has Wren bought?")[0] == own
    assert found(plain_kb, "Which kayak has Heron bought?")[0] == about


def test_pronouns_name_the_roles_of_a_chat(plain_kb):
    asked, offered = "Picked the red tent", "Picked the tan tent"
    plain_kb.import_records(said("a", ("user", asked)) + said("b", ("assistant", offered)))
    assert found(plain_kb, "Which tent have I picked?")[0] == asked
    assert found(plain_kb, "Which tent did you pick for me?")[0] == offered


def test_a_conversation_does_not_bury_a_better_memory(plain_kb):
    chatter = [
        ("Wren", f"Is the ferry any good on day {n}? It was a long way round by Gull Point") for n in range(6)
    ]
    plain_kb.import_records(said("dock", *chatter, ("Heron", "The timetable is somewhere")))
    plain_kb.store("The ferry timetable hangs in the shed")
    assert found(plain_kb, "ferry timetable")[0] == "The ferry timetable hangs in the shed"


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("on 9 June 2025", "mussels"),
        ("in March 2025", "kelp"),
        ("in March", "kelp"),
        ("on 2025-08-19", "crab"),
        ("in the week before September 3, 2025", "eel"),
    ],
)
def test_a_date_in_the_query_picks_what_is_from_or_about_that_time(plain_kb, when, expected):
    for text, at in [
        ("Cooked kelp for dinner", "2025-03-04"),
        ("Cooked mussels for dinner", "2025-06-09"),
        ("Cooked crab for dinner 40 days ago", "2025-09-28"),
        ("Cooked eel for dinner", "2025-08-30"),
    ]:
        plain_kb.store(text, at=at)
    assert expected in found(plain_kb, f"What was cooked for dinner {when}?")[0]


def test_a_dated_record_is_found_among_many_better_matches(plain_kb):
    plain_kb.import_records({"text": f"Tide report {n}", "at": "2025-01-05"} for n in range(100, 250))
    plain_kb.store("Another tide report came", at="2024-07-04")
    assert found(plain_kb, "tide report of 4 July 2024")[0] == "Another tide report came"


def test_a_question_that_is_only_a_date_lists_that_time(plain_kb):
    plain_kb.store("Repainted the lighthouse", at="2025-06-09T10:00:00Z")
    plain_kb.store("Mended the nets", at="2025-05-01")
    assert found(plain_kb, "What happened yesterday?", as_of="2025-06-10") == ["Repainted the lighthouse"]
    assert found(plain_kb, "Which volcano erupted yesterday?", as_of="2025-06-10") == []


PAGES = {
    "Salt Harbour (film)": "A drama about fishing, directed by Odile Marsh.",
    "Odile Marsh": "She grew up on Gull Island and studied painting.",
    **{f"Director {n}": f"The director of this film was born and raised in town {n}." for n in range(8)},
}


def test_a_title_leads_to_the_page_that_shares_no_word_with_the_query(plain_kb):
    plain_kb.import_records({"title": title, "text": text} for title, text in PAGES.items())
    query = "Where was the director of the film Salt Harbour raised?"
    assert found(plain_kb, query)[:2] == list(PAGES.values())[:2]
    assert "title" in signals_of(plain_kb, query, PAGES["Salt Harbour (film)"])
    assert "linked" in signals_of(plain_kb, query, PAGES["Odile Marsh"])


def test_shared_names_lead_along_a_chain_of_four(plain_kb):
    def chain(boat, builder, partner, town):
        return [
            f"The ketch {boat} came from the yard of {builder}",
            f"A long marriage joins {builder} to {partner}",
            f"The birthplace of {partner} is {town}",
            f"The patron bird of {town} is a secret",
        ]

    wanted = chain("Sea Thimble", "Odile Marsh", "Piet Sandbar", "Gull Point")
    others = [
        chain(*(f"{word} {kind}" for kind in ("Dory", "Reed", "Cove", "Bay")))
        for word in ("Ash", "Elm", "Oak")
    ]
    plain_kb.import_records({"text": text} for texts in (wanted, *others) for text in texts)
    query = "the patron bird of the birthplace of the partner in marriage of whose yard made Sea Thimble"
    assert set(wanted) <= set(found(plain_kb, query, limit=5))
    assert "bridged" in signals_of(plain_kb, query, wanted[1])


def test_a_question_that_one_record_answers_leads_nowhere(plain_kb):
    plain_kb.import_records(
        [{"text": "The ketch is moored at Gull Point"}, {"text": "It rains at Gull Point"}]
    )
    assert found(plain_kb, "Where is the ketch moored?") == ["The ketch is moored at Gull Point"]
    plain_kb.import_records({"text": f"The {thing} belongs to Odile Marsh"} for thing in ("ketch", "piano"))
    assert "piano" not in " ".join(found(plain_kb, "Where is the ketch moored?"))


OLD, NEW = "The club mascot resembles an eel", "The club mascot resembles a large purple octopus"


def test_what_may_have_changed_a_hit_goes_first_unless_the_past_is_asked_for(kb, monkeypatch):
    monkeypatch.setattr(changes, "SURE", 1.0)
    kb.store(NEW, at="2025-06-01")
    kb.store(OLD, at="2025-01-01")
    hits = kb.search("club mascot").results
    assert [(hit.content, hit.outdated, hit.possibly_changed) for hit in hits] == [
        (NEW, False, False),
        (OLD, False, True),
    ]
    assert "later" in signals_of(kb, "club mascot eel", NEW)
    assert (
        found(kb, "the previous club mascot eel")[0] == found(kb, "club mascot", as_of="2025-03-01")[0] == OLD
    )


def test_what_is_outdated_keeps_its_score_when_the_past_is_asked_for(kb, monkeypatch):
    monkeypatch.setattr(changes, "SURE", 0.45)
    kb.store(OLD, at="2025-01-01")
    kb.store(NEW, at="2025-06-01")
    assert "outdated" in signals_of(kb, "Is the club mascot an eel?", OLD)
    assert "outdated" not in signals_of(kb, "Was the club mascot ever an eel?", OLD)
    hits = kb.search("Was the club mascot ever an eel?").results
    assert [(hit.content, hit.outdated) for hit in hits] == [(NEW, False), (OLD, True)]


def test_a_later_statement_of_lower_trust_gains_nothing(plain_kb):
    plain_kb.store(OLD, at="2025-01-01")
    plain_kb.store(NEW, at="2025-06-01", trust="agent")
    assert found(plain_kb, "club mascot") == [OLD, NEW]


def test_a_profile_switches_a_group_of_signals_off(no_model, data):
    data.mkdir()
    (data / "config.toml").write_text("[profiles.plain]\nconversation = 0")
    with memex.open() as mx:
        mx.kb().import_records(said("dock", ("Wren", QUESTION), ("Heron", ANSWER)))
        assert found(mx.kb(), "rescued seal", profile="plain") == [QUESTION]
