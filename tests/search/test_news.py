"""A remark that tells of a change goes above the one that it changes, and ends nothing."""

import pytest

from memex.graph.rules.bearing import bearing
from memex.search.query import analyse
from memex.storage.passages import Entry
from memex.text.terms import words

LIMIT, RAISED = "the upload limit is 20 files a day", "upped the upload limit to 50 after the complaints"
QUESTION = "what is the upload limit?"


def entry(text, at, **others):
    terms = " ".join(word.term for word in words(text))
    fields = dict.fromkeys(Entry._fields) | {"folder": "", "trust": 1, "length": len(text.split())}
    return Entry(**fields | {"text": text, "at": at, "terms": terms} | others)


def bears(earlier, later, question, **others):
    return bool(bearing(entry(later, 2, **others), entry(earlier, 1), analyse(question, 0).every_term))


@pytest.mark.parametrize(
    ("earlier", "later", "question"),
    [
        (LIMIT, RAISED, QUESTION),
        ("choir is at 7", "from now on choir is at 8", "when is choir?"),
        ("The picnic is in Elm Park.", "Scratch that. The picnic is at the lake.", "where is the picnic?"),
        ("The essay is due Monday.", "the essay got extended to next Friday", "when is the essay due?"),
        ("We lint with Flint.", "we ditched flint in favour of Sable", "what do we lint with?"),
        ("Wren is the host.", "Tern is the host, not Wren.", "who is the host?"),
        ("Our plumber is Mr Reed.", "We have a new plumber, Ms Vale.", "who is our plumber?"),
        ("I take 5mg of zorvin", "the nurse upped my zorvin to 10mg", "how much zorvin do I take?"),
        ("I live in Ghent.", "just moved to oslo", "where do I live?"),
        ("Wren works for Flint.", "wren got laid off", "who does Wren work for?"),
        ("Wren is dating Tern.", "Wren and Tern broke up.", "who is Wren dating?"),
        ("Choir starts at 6pm.", "choir got moved to 7pm", "when does choir start?"),
        ("The page size is 80.", "trimmed the page size to 40", "what is the page size?"),
        ("Tracing is enabled.", "turned tracing off", "is tracing enabled?"),
        ("We lint with Flint.", "flint was replaced by Sable", "what do we lint with?"),
        ("I play chess on Sundays.", "I don't play chess anymore, no time", "do I play chess?"),
    ],
)
def test_a_change_is_told_in_many_ways(earlier, later, question):
    assert bears(earlier, later, question)


@pytest.mark.parametrize(
    ("earlier", "later", "question"),
    [
        (LIMIT, "bumped the download limit to 50", QUESTION),
        (LIMIT, "moved the upload limit docs to the wiki", QUESTION),
        (LIMIT, "bumped the upload limit to 50 in staging", QUESTION),
        (LIMIT, "we haven't bumped the upload limit to 50", QUESTION),
        (LIMIT, "maybe they bumped the upload limit to 50", QUESTION),
        (LIMIT, "have we bumped the upload limit to 50?", QUESTION),
        (LIMIT, "the upload limit now also counts folders", QUESTION),
        ("Wren lives in Ghent.", "Wren is in Oslo now.", "where does Wren live?"),
        (LIMIT, "the upload limit is annoying now", QUESTION),
        (LIMIT, "pushed 2 commits to the upload limit", QUESTION),
        ("My van is a Bedford.", "moved my van to the garage", "what is my van?"),
        ("I smoke a pipe.", "My uncle quit smoking.", "do I smoke?"),
        ("The shop lints with Flint.", "The blog dropped Flint.", "what does the shop lint with?"),
        ("The shop lints with Flint.", "dropped Flint from the blog", "what does the shop lint with?"),
        ("I ride a Vespa.", "replaced the mirror on the Vespa", "what do I ride?"),
        ("I ride a Vespa.", "left the Vespa at the station", "what do I ride?"),
        ("I live in Ghent.", "my aunt moved to oslo", "where do I live?"),
        ("I live in Ghent.", "we moved to Sable last week", "where do I live?"),
        ("I work at Flint.", "started at flint in 2019", "where do I work?"),
        ("Wren lives in Ghent.", "just moved to oslo", "where does Wren live?"),
        ("Wren is dating Tern.", "Pip and Tern broke up.", "who is Wren dating?"),
        ("Choir starts at 6pm.", "choir went up to 12 euros", "when does choir start?"),
        ("Logs are kept for 7 days.", "Backups are now kept for 9 days.", "how long are logs kept?"),
        ("Heron is our billing platform.", "Heron now supports refunds.", "what is Heron?"),
    ],
)
def test_news_of_something_else_or_of_nothing_done_has_no_bearing(earlier, later, question):
    assert not bears(earlier, later, question)


def test_news_keeps_to_its_folder_trust_and_speaker():
    assert not bears(LIMIT, RAISED, QUESTION, trust=0)
    assert not bearing(entry(RAISED, 2, folder="blog"), entry(LIMIT, 1, folder="shop"), ["limit"])
    assert bears("I smoke a pipe.", "I quit smoking.", "do I smoke?")
    assert not bears("I smoke a pipe.", "I quit smoking.", "do I smoke?", speaker="Tern")


def test_the_latest_news_is_first_unless_the_past_is_asked_for(plain_kb):
    def found(query, **options):
        return [hit.content for hit in plain_kb.search(query, **options).results]

    again = "ugh, cut the upload limit to 30 because the disk filled up over the weekend"
    for text, at in ((RAISED, "2026-02-01"), (again, "2026-03-01"), (LIMIT, "2026-01-01")):
        plain_kb.store(text, at=at)
    assert found(QUESTION) == [again, RAISED, LIMIT]
    assert not any(hit.outdated for hit in plain_kb.search(QUESTION).results)
    assert found(QUESTION, as_of="2026-02-15")[0] == RAISED
    assert found("what was the upload limit?")[0] == LIMIT


def test_a_factcheck_does_not_verify_what_later_news_puts_in_doubt(plain_kb):
    plain_kb.store(LIMIT, at="2026-01-01")
    plain_kb.store(RAISED, at="2026-02-01")
    checked = plain_kb.review.factcheck(LIMIT)
    assert (checked.verdict, [each.content for each in checked.related]) == ("uncertain", [RAISED])
    assert plain_kb.review.factcheck(LIMIT, as_of="2026-01-15").verdict == "verified"


@pytest.mark.parametrize(
    ("earlier", "later", "verdict"),
    [
        ("I live in Ghent.", "just moved to oslo", "uncertain"),
        ("Choir starts at 6pm.", "choir got moved to 7pm", "uncertain"),
        ("Heron uses Redis for caching.", "Heron now uses Kafka for events.", "verified"),
        ("The deploy takes 20 minutes.", "cancelled the deploy, tests were red", "verified"),
    ],
)
def test_after_any_verb_a_new_value_casts_doubt_but_a_further_one_does_not(plain_kb, earlier, later, verdict):
    plain_kb.store(earlier, at="2026-01-01")
    plain_kb.store(later, at="2026-02-01")
    assert plain_kb.review.factcheck(earlier).verdict == verdict


def test_a_move_is_found_though_it_shares_no_word_with_the_question(plain_kb):
    plain_kb.store("I live in Ghent.", at="2026-01-01")
    plain_kb.store("just moved to oslo", at="2026-02-01")
    plain_kb.store("moved the sofa to the window", at="2026-03-01")
    hits = plain_kb.search("where do I live?").results
    assert [hit.content for hit in hits] == ["just moved to oslo", "I live in Ghent."]


@pytest.mark.parametrize(("goal", "verdict"), [("Sable", "verified"), ("New York", "contradicted")])
def test_our_move_ends_a_home_only_if_it_is_to_a_place(plain_kb, goal, verdict):
    plain_kb.store("I live in Ghent.", at="2026-01-01")
    plain_kb.store(f"We moved to {goal}.", at="2026-02-01")
    assert plain_kb.review.factcheck("I live in Ghent.").verdict == verdict
