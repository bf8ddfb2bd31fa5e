import pytest

import memex
from tests.helpers import found

PAYMENTS, SEARCH = "Dana is on the payments team", "Dana moved to the search team"


def statements(kb, **options):
    return [fact.statement for fact in kb.facts(**options)]


def test_a_superseded_fact_ends_where_the_new_one_begins(plain_kb):
    old = plain_kb.remember(PAYMENTS, valid_from="2026-01-01")
    new = plain_kb.remember(SEARCH, valid_from="2026-03-01", supersedes=old.uri)
    assert (new.superseded, new.may_contradict) == (old.uri, [])
    assert found(plain_kb, "Which team is Dana on?") == statements(plain_kb) == [SEARCH]
    assert found(plain_kb, "Which team is Dana on?", as_of="2026-02-01") == [PAYMENTS]
    assert statements(plain_kb, as_of="2026-03-01T00:00:00Z") == [SEARCH]
    assert statements(plain_kb, as_of="2025-01-01") == []
    assert statements(plain_kb, history=True) == [SEARCH, PAYMENTS]
    ended = plain_kb.describe(old.uri)
    assert (ended.superseded_by, ended.valid_to) == (new.uri, plain_kb.describe(new.uri).valid_from)


def test_a_repeat_strengthens_and_can_add_the_supersession(plain_kb):
    old = plain_kb.remember(PAYMENTS)
    first = plain_kb.remember(SEARCH)
    assert [(fact.uri, fact.superseded_by) for fact in first.may_contradict] == [(old.uri, first.uri)]
    again = plain_kb.remember(f" {SEARCH}.", supersedes=old.uri)
    assert (again.uri, again.unchanged, again.superseded) == (first.uri, True, old.uri)
    assert [fact.weight for fact in plain_kb.facts()] == [0.75]


def test_what_was_superseded_can_become_true_again(plain_kb):
    old = plain_kb.remember(PAYMENTS)
    new = plain_kb.remember(SEARCH, supersedes=old.uri)
    with pytest.raises(memex.InvalidInputError, match=f"already superseded by {new.uri}"):
        plain_kb.remember("Dana left", supersedes=old.uri)
    assert plain_kb.remember(PAYMENTS, supersedes=new.uri).uri != old.uri
    assert statements(plain_kb) == [PAYMENTS]


def test_validity_bounds_what_is_current(plain_kb):
    plain_kb.remember("The freeze is over", valid_to="2020-01-01")
    plain_kb.remember("The freeze is coming", valid_from="2999-01-01")
    result = plain_kb.search("freeze")
    assert (result.results, "ended" in result.reason) == ([], True)
    assert found(plain_kb, "freeze", as_of="2019-01-01") == ["The freeze is over"]
    assert found(plain_kb, "freeze", as_of="3000-01-01") == ["The freeze is coming"]


def test_a_fact_that_ends_before_it_begins_is_rejected(plain_kb):
    with pytest.raises(memex.InvalidInputError, match="before it begins"):
        plain_kb.remember("Backwards", valid_from="2026-02-01", valid_to="2026-01-01")


def test_a_bad_reference_stores_nothing(plain_kb):
    with pytest.raises(memex.NotFoundError):
        plain_kb.remember(SEARCH, supersedes="memo://fact/0190a2b3-0000-7000-8000-000000000000")
    assert plain_kb.facts(history=True) == []


def test_lower_trust_opens_a_conflict_that_search_shows_and_promotion_settles(plain_kb):
    held = plain_kb.remember(PAYMENTS)
    challenge = plain_kb.remember(SEARCH, supersedes=held.uri, trust="agent")
    assert (challenge.superseded, challenge.conflict, plain_kb.status().conflicts) == (None, held.uri, 1)
    shown = {hit.uri: hit.conflicts for hit in plain_kb.search("Dana team").results}
    assert shown == {held.uri: [challenge.uri], challenge.uri: [held.uri]}
    assert plain_kb.promote(challenge.uri).trust == "user"
    assert (statements(plain_kb), plain_kb.status().conflicts) == ([SEARCH], 0)


def test_forgetting_the_challenger_settles_a_conflict_too(plain_kb):
    held = plain_kb.remember(PAYMENTS, trust="curated")
    plain_kb.forget(plain_kb.remember(SEARCH, supersedes=held.uri).uri)
    assert [(fact.statement, fact.conflicts) for fact in plain_kb.facts()] == [(PAYMENTS, [])]


def test_promote_and_demote_go_only_their_own_way(plain_kb):
    uri = plain_kb.store("A memory").uri
    with pytest.raises(memex.InvalidInputError, match="cannot promote"):
        plain_kb.promote(uri, "agent")
    assert plain_kb.demote(uri).trust == "agent"
    assert plain_kb.history(uri).events[-1].action == "demote to agent"


def test_a_fact_and_the_memory_that_it_repeats_are_one_hit_and_end_together(plain_kb):
    plain_kb.import_records([{"text": PAYMENTS + ".", "uri": "note-1"}])
    fact = plain_kb.remember(PAYMENTS)
    assert [(hit.uri, hit.source_uri) for hit in plain_kb.search("Dana team").results] == [
        (fact.uri, "note-1")
    ]
    plain_kb.remember(SEARCH, supersedes=fact.uri)
    assert found(plain_kb, "Dana team") == [SEARCH]


def test_a_fact_can_supersede_a_memory(plain_kb):
    memory = plain_kb.store(PAYMENTS, at="2026-01-01")
    plain_kb.remember(SEARCH, supersedes=memory.uri, valid_from="2026-03-01")
    assert found(plain_kb, "Dana team") == [SEARCH]
    assert found(plain_kb, "Dana team", as_of="2026-02-01") == [PAYMENTS]


@pytest.mark.parametrize("filters", [{}, {"kind": "doc"}])
def test_a_fact_votes_for_its_evidence(plain_kb, filters):
    doc = plain_kb.ingest("# Minutes\nCoffee was served.\n## Outcome\nOption B won by a mile.")
    passage = plain_kb.search("option B").results[0].passage_uri
    plain_kb.remember("We adopted Kafka for messaging", evidence=passage)
    [hit] = [
        hit
        for hit in plain_kb.search("Kafka messaging", explain=True, **filters).results
        if hit.uri == doc.uri
    ]
    assert (hit.passage_uri, list(hit.why.channels)) == (passage, ["facts"])


def test_statements_that_differ_in_case_are_two_facts(plain_kb):
    assert plain_kb.remember("It takes 5 Mb").uri != plain_kb.remember("It takes 5 MB").uri


def test_an_older_fact_cannot_supersede_a_newer_one(plain_kb):
    old = plain_kb.remember("Eighty it is", valid_from="2026-01-01")
    new = plain_kb.remember("Ninety it is", valid_from="2026-02-01", supersedes=old.uri)
    with pytest.raises(memex.InvalidInputError, match="begins later"):
        plain_kb.remember("Eighty it is", valid_from="2026-01-01", supersedes=new.uri)
    assert statements(plain_kb) == ["Ninety it is"]


def test_a_supersession_can_be_undone(plain_kb):
    old = plain_kb.remember(PAYMENTS)
    plain_kb.forget(plain_kb.remember(SEARCH, supersedes=old.uri).uri)
    assert statements(plain_kb) == []
    assert plain_kb.restore(old.uri).valid_to is None
    assert [relation.summary for relation in plain_kb.graph.relations()] == ["Dana member of payments team"]


def test_a_fact_from_a_day_to_the_same_day_holds_on_that_day(plain_kb):
    plain_kb.remember("The office is closed", valid_from="2026-02-01", valid_to="2026-02-01")
    assert [len(plain_kb.facts(as_of=at)) for at in ("2026-02-01T12:00Z", "2026-02-02")] == [1, 0]
