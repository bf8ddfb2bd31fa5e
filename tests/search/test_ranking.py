import pytest

import memex
from memex.text.tokens import count_tokens
from tests.helpers import found

MEMORIES = [
    "No deploys on Fridays",
    "The cache lives in Redis",
    "The mechanic fixed the car's brakes",
    "Standup is at the usual time in the blue room",
    "Invoices go out on the first of the month",
    "Heron prefers tabs over spaces",
    "The staging database resets every night",
    "Otter is allergic to peanuts",
    "We chose PostgreSQL for its range queries",
    "The best laptop for the new hire arrives next week",
]
UNRELATED = [
    "What is the best time to visit Paris?",
    "How do volcanoes form?",
    "Who won the 1998 World Cup?",
    "lentil soup recipe",
]


def fill(kb):
    kb.import_records({"text": text, "uri": str(number)} for number, text in enumerate(MEMORIES))
    return kb


def test_meaning_finds_what_shares_no_word(kb):
    fill(kb)
    assert found(kb, "automobile repair")[0] == MEMORIES[2]
    assert found(kb, "can I ship at the end of the week?", mode="vector")[0] == MEMORIES[0]
    assert found(kb, "who cannot eat nuts?")[0] == MEMORIES[7]
    assert found(kb, "automobile repair", mode="keyword") == []


@pytest.mark.parametrize("fixture", ["kb", "plain_kb"])
def test_an_unrelated_query_finds_nothing_and_says_why(request, fixture):
    kb = fill(request.getfixturevalue(fixture))
    for query in UNRELATED:
        result = kb.search(query)
        assert (result.results, "relevant" in result.reason, bool(result.hint)) == ([], True, True), query


def test_a_clear_answer_is_not_padded_to_the_limit(kb):
    assert found(fill(kb), "Where does the cache live?") == [MEMORIES[1]]


def test_an_empty_knowledge_base_says_so(kb):
    result = kb.search("anything")
    assert (result.reason, result.degraded) == ("the knowledge base is empty", False)


def test_being_returned_does_not_raise_a_hit(kb):
    fill(kb)
    scores = [[hit.score for hit in kb.search("database", profile="blend").results] for _ in range(4)]
    assert scores[0] == pytest.approx(scores[-1], abs=1e-4)


def test_several_queries_each_get_their_best(kb):
    assert set(found(fill(kb), ["redis cache", "peanut allergy"], limit=2)) == {MEMORIES[1], MEMORIES[7]}


def test_profiles_weigh_time_and_use(plain_kb):
    old = plain_kb.store("Backup policy", at="2020-01-01")
    new = plain_kb.store("The backup policy gained an offsite copy")
    twin = plain_kb.store("Backup policy", at="2020-01-02")

    def order(profile):
        return [hit.uri for hit in plain_kb.search("backup policy", profile=profile).results]

    assert order("default") == order("code") == [twin.uri, old.uri, new.uri]
    assert order("recency")[0] == new.uri
    plain_kb.read(old.uri)
    assert order("blend").index(old.uri) < order("blend").index(twin.uri)


def test_rrf_is_the_plain_sum(kb):
    assert fill(kb).search("redis cache", profile="rrf").results[0].score == pytest.approx(3 / 61, abs=1e-5)


def test_a_profile_can_be_overridden_in_settings(no_model, data):
    data.mkdir()
    (data / "config.toml").write_text('profile = "strict"\n[profiles.strict]\ngap = 0.99')
    with memex.open() as mx:
        mx.kb().import_records([{"text": "kelp"}, {"text": "kelp and other weeds"}])
        assert (len(found(mx.kb(), "kelp")), len(found(mx.kb(), "kelp", profile="default"))) == (1, 2)


def test_a_budget_says_what_it_left_out(plain_kb):
    plain_kb.import_records({"text": f"Kelp report {n}. " + "It grew again. " * 40} for n in range(20))
    whole = plain_kb.search("kelp report")
    fitted = plain_kb.search("kelp report", max_tokens=500)
    kept = len(fitted.results)
    assert 0 < kept < 10
    assert sum(count_tokens(hit.content) for hit in fitted.results) <= 500
    assert (fitted.truncated, fitted.omitted[0], f"{10 - kept} more" in fitted.hint) == (
        True,
        whole.results[kept].uri,
        True,
    )
    [cut] = plain_kb.search("kelp report", max_tokens=30).results
    assert (count_tokens(cut.content) <= 30, cut.content[-1]) == (True, "…")


def test_an_explanation_adds_up(kb):
    result = fill(kb).search("PostgreSQL range queries", explain=True)
    hit = result.results[0]
    assert set(hit.why.channels) == {"keyword", "exact", "semantic", "graph"}
    parts = [*(signal.contribution for signal in hit.why.channels.values()), *hit.why.adjustments.values()]
    assert sum(parts) == pytest.approx(hit.score, abs=1e-4)
    assert (hit.why.channels["keyword"].rank, hit.why.channels["exact"].terms) == (1, ["postgresql"])
    assert [channel.candidates for channel in result.explanation.channels] == [1, 1, 10, 0, 1]
    assert sum(result.explanation.cutoff.values()) + len(result.results) == 10


def test_explain_says_why_a_record_is_not_there(kb):
    fill(kb)
    second = kb.store("Redis is the cache for sessions too").uri
    kb.forget("5", reason="changed her mind")

    def verdict(uri, **options):
        return kb.explain("the cache lives in redis", uri, **options).explanation.verdict

    assert "hit 1" in verdict("1")
    assert "below the limit" in verdict(second, limit=1)
    assert "relevance floor" in verdict("7")
    assert "No channel" in verdict("7", mode="keyword")
    assert "folder filter" in verdict("1", folder="elsewhere")
    assert "changed her mind" in verdict("5")
    hidden = kb.explain("the cache lives in redis", folder="elsewhere")
    assert (hidden.explanation.excluded, "filter (folder)" in hidden.reason) == ({"folder": 2}, True)


@pytest.mark.parametrize(("size", "kept"), [("2", ["third", "second"]), ("0", [])])
def test_the_query_log_is_bounded_and_can_be_switched_off(no_model, monkeypatch, size, kept):
    monkeypatch.setenv("MEMEX_QUERY_LOG", size)
    with memex.open() as mx:
        for query in ("first", "second", "third"):
            mx.kb().search(query)
        assert [entry.query for entry in mx.kb().recent_queries()] == kept
