"""A remark that tells of a change goes above the one that it changes, and ends nothing."""

import pytest

from memex.graph.rules import news
from memex.search.query import analyse
from memex.storage.passages import Entry

LIMIT, RAISED = "the upload limit is 20 files a day", "upped the upload limit to 50 after the complaints"
QUESTION = "what is the upload limit?"


def entry(text, at, **others):
    fields = dict.fromkeys(Entry._fields) | {"folder": "", "trust": 1, "length": len(text.split())}
    return Entry(**fields | {"text": text, "at": at} | others)


def bears(earlier, later, question, **others):
    return bool(news.bearing(entry(later, 2, **others), entry(earlier, 1), analyse(question, 0).every_term))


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
    ],
)
def test_news_of_something_else_or_of_nothing_done_has_no_bearing(earlier, later, question):
    assert not bears(earlier, later, question)


def test_news_keeps_to_its_folder_trust_and_speaker():
    assert not bears(LIMIT, RAISED, QUESTION, trust=0)
    assert not news.bearing(entry(RAISED, 2, folder="blog"), entry(LIMIT, 1, folder="shop"), ["limit"])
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
