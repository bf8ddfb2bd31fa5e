import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import memex
from memex.curation.conflicts import link_all
from memex.curation.evidence import clauses_of
from memex.domain.names import Actor
from tests.helpers import run, sql
from tests.providers.server import error

OLD, NEW = "The mascot was designed by Pip.", "The mascot was designed by Bramble."


def verdict(kb, statement, **options):
    return kb.review.factcheck(statement, **options).verdict


def replaced(kb, **newer):
    return kb.store(OLD, at="2024-01-01").uri, kb.store(NEW, at="2024-06-01", **newer).uri


@given(
    st.text("ab AB'1.,:;-?\n東", max_size=30),
    st.lists(st.sampled_from(["is", "not", "the", "of", "and", "'s", "Ada", "uses", "was", "by"])),
)
def test_any_text_splits_into_clauses_that_keep_its_words(noise, words):
    sentence = f"{' '.join(words)} {noise}"
    assert set(" ".join(clauses_of(sentence)).replace(",", " ").split()) >= set(words) - {"and"}


CASES = [
    ("Billing uses Redis for sessions.", "billing uses redis", "verified"),
    ("Billing uses Redis.", "Billing does not use Redis", "contradicted"),
    ("Billing doesn't use Redis.", "Billing uses Redis", "contradicted"),
    ("Billing doesn't use Redis.", "Billing does not use Redis", "verified"),
    ("Billing uses Redis.", "Billing uses Kafka", "uncertain"),
    ("The project uses PostgreSQL.", "The project uses MySQL", "contradicted"),
    ("The project uses PostgreSQL.", "The project uses Postgres", "verified"),
    ("We deploy on Debian, not Alpine.", "We deploy on Alpine", "contradicted"),
    ("Billing uses Redis and Search uses Kafka.", "Billing uses Kafka", "uncertain"),
    ("Billing uses Redis and Kafka.", "Billing uses Kafka", "verified"),
    ("Ada manages Bram.", "Bram manages Ada", "uncertain"),
    ("Ada's sister lives in Ghent.", "Ada lives in Ghent", "uncertain"),
    ("Ada lived in Ghent.", "Ada lives in Ghent", "uncertain"),
    ("Ada lives in Ghent.", "Ada lives in Porto", "contradicted"),
    ("Ada lives in Ghent.", "Ada does not live in Porto", "uncertain"),
    ("Ada works for Umber Labs.", "Ada works at Umber Labs", "verified"),
    ("Ada founded Umber Labs.", "Umber Labs was founded by Ada", "verified"),
    ("Ada is the treasurer of Heron.", "Heron's treasurer is Bram", "contradicted"),
    ("The timeout is 30s.", "The timeout is 30 seconds", "verified"),
    ("The API listens on port 8080.", "The API listens on port 9090", "contradicted"),
    (
        "The rate limit is 100 requests per minute.",
        "The rate limit is 500 requests per minute",
        "contradicted",
    ),
    ("The hall is affiliated to Umber Labs.", "The hall is affiliated with Umber Labs", "verified"),
    ("The rate is 1.5 percent.", "The rate is 15 percent", "contradicted"),
    ("The deadline moved to April 10.", "The deadline is March 3", "contradicted"),
    ("The release moved to April 10.", "The release is on April 10", "verified"),
    ("The standup moved to Thursday.", "The standup is on Tuesday", "contradicted"),
    ("The default branch was renamed to main.", "The default branch is trunk", "contradicted"),
    ("Maybe the deadline moved to April 10.", "The deadline is March 3", "uncertain"),
    ("Maybe Billing uses Redis.", "Billing uses Redis", "uncertain"),
    ("Does Billing use Redis?", "Billing uses Redis", "uncertain"),
    ("Billing will use Redis.", "Billing uses Redis", "uncertain"),
    ("Billing uses Redis.", "Billing uses Redis. Ada keeps bees.", "uncertain"),
    ("Billing uses Redis.", "Penguins eat krill", "no_match"),
    ("我们明天迁移数据库", "我们明天迁移数据库", "verified"),
]


WITHOUT_A_MODEL = [
    ("Billing uses Redis for sessions.", "billing uses redis", "verified"),
    ("The kiln is hot, and the wheel needs oil.", "The wheel needs oil", "verified"),
    ("The kiln is hot and needs oil.", "The kiln needs oil", "verified"),
    ("The kiln isn't hot.", "The kiln is hot", "contradicted"),
    ("The kiln is not hot on Sundays.", "The kiln is hot", "uncertain"),
    ("The offset is -5.", "The offset is 5", "uncertain"),
    ("The glaze is mixed in C++.", "The glaze is mixed in C", "uncertain"),
    ("Ada works for Umber Labs.", "Ada works at Umber Labs", "verified"),
    ("Ada lives in Ghent.", "Ada lives in Porto", "contradicted"),
    ("Maybe Billing uses Redis.", "Billing uses Redis", "uncertain"),
    ("Does Billing use Redis?", "Billing uses Redis", "uncertain"),
    ("Billing uses Redis.", "Penguins eat krill", "no_match"),
    ("我们明天迁移数据库", "我们明天迁移数据库", "verified"),
]


@pytest.mark.parametrize(("fixture", "cases"), [("kb", CASES), ("plain_kb", WITHOUT_A_MODEL)])
def test_verdicts(request, fixture, cases):
    kb = request.getfixturevalue(fixture)
    kb.import_records({"text": stored, "folder": f"f{n}"} for n, (stored, _, _) in enumerate(cases))
    got = [(stored, claim, verdict(kb, claim, folder=f"f{n}")) for n, (stored, claim, _) in enumerate(cases)]
    assert [case for case in got if case not in cases] == []


def test_a_replaced_statement_shows_its_successor_and_held_before(kb):
    old, new = replaced(kb)
    checked = kb.review.factcheck(OLD)
    assert checked.verdict == "contradicted"
    assert [(each.uri, each.outdated) for each in checked.supporting + checked.contradicting] == [
        (old, True),
        (new, False),
    ]
    assert verdict(kb, NEW) == verdict(kb, OLD, as_of="2024-03-01") == "verified"


def test_less_trust_and_other_projects_replace_nothing(kb):
    replaced(kb, trust="agent")
    assert (verdict(kb, OLD), verdict(kb, NEW)) == ("verified", "contradicted")
    kb.store("The default branch is main.", folder="a")
    kb.store("The default branch is trunk.", folder="b")
    assert verdict(kb, "The default branch is main") == "verified"


def test_what_has_ended_does_not_verify(kb):
    first = kb.remember("Lunch is catered by the deli").uri
    second = kb.remember("Everyone brings a packed lunch", supersedes=first).uri
    assert [each.uri for each in kb.review.factcheck("Lunch is catered by the deli").contradicting] == [
        second
    ]
    kb.store("Billing uses MySQL.", at="2024-01-01")
    moved = kb.store("Billing switched from MySQL to Postgres.", at="2024-02-01").uri
    assert [each.uri for each in kb.review.factcheck("Billing uses MySQL").contradicting] == [moved]
    kb.remember("The gate is locked", valid_from="2020-01-01", valid_to="2021-01-01")
    assert verdict(kb, "The gate is locked") == "contradicted"
    kb.ingest("The upload limit is 10 MB.", uri="limits")
    kb.ingest("The upload limit is 50 MB.", uri="limits")
    assert verdict(kb, "The upload limit is 10 MB") == "contradicted"
    kb.forget("limits")
    assert verdict(kb, "The upload limit is 50 MB") != "verified"


def test_contradictions_are_linked_both_ways_until_they_end(kb, data):
    old, new = replaced(kb, trust="agent")
    kb.import_records({"text": f"Billing uses {tool}."} for tool in ("Redis", "Kafka"))
    db, actor = kb._context.db, Actor("test", 1)

    def links():
        return set(sql(data / "kb/default.db", "SELECT origin, target FROM links WHERE type = 'contradicts'"))

    assert (link_all(db, actor, True), links()) == (1, set())
    assert (link_all(db, actor, False), links()) == (1, {(old, new), (new, old)})
    assert link_all(db, actor, False) == 0
    assert {hit.uri: hit.conflicts for hit in kb.search("mascot").results} == {old: [new], new: [old]}
    kb.update(old, "The mascot is a sock puppet.")
    assert kb.review.compact(kinds="conflict").items == []
    assert (link_all(db, actor, False), links(), kb.status().conflicts) == (0, set(), 0)


def test_the_llm_judges_but_only_from_current_records(kb, chat_server):
    replaced(kb)
    kb.store("Ada cannot stand coriander.")
    kb.use_llm(chat_server.llm)
    reply = {
        "verdict": "verified",
        "confidence": 0.9,
        "reason": "Same.",
        "supporting": [1, 77],
        "contradicting": [],
    }
    chat_server.script(f"<think>hm</think>{json.dumps(reply)}")
    checked = kb.review.factcheck("Ada hates coriander")
    assert (checked.verdict, checked.judge, len(checked.supporting)) == ("verified", "llm", 1)
    assert kb.review.factcheck("Ada hates coriander", llm=False).judge == "rules"
    for bad in (reply, "", {"verdict": "sure"}, error(500)):
        chat_server.script(bad)
        checked = kb.review.factcheck(OLD)
        assert (checked.verdict, checked.judge) == ("contradicted", "rules")
        assert "without the LLM" in checked.warning


def test_bad_statements_are_refused(plain_kb):
    for bad in ("", "?!", "x" * 20_000, "Ada is here. " * 13):
        with pytest.raises(memex.InvalidInputError):
            plain_kb.review.factcheck(bad)


def test_the_command(kb):
    replaced(kb)
    shown = run("factcheck", OLD).stdout
    assert shown.startswith("Contradicted")
    assert f"{OLD} (outdated)" in shown
    assert NEW in shown


def test_a_boss_does_not_contradict_an_employer(plain_kb):
    for text in ("Tobin works for Bramblesoft", "Tobin works for Priya"):
        plain_kb.store(text)
    assert plain_kb.review.factcheck("Tobin works for Bramblesoft").verdict == "verified"
    assert plain_kb.review.compact(kinds="conflict").items == []
