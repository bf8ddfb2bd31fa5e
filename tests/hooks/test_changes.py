import pytest

import memex
from tests.hooks.editor import Session, facts, repository

CELERY, RQ = "use celery for the background jobs", "celery is overkill. drop it, switch to rq"
QUESTION = "add a background job for digests"


@pytest.fixture
def session(kiln, kb):
    """With models, since the judge runs as a job. Here `say` runs it, where an editor's server would."""
    return lambda directory=kiln: Session(directory)


def say(talk, text, answer="Done."):
    talk.prompt(text)
    talk.answer(answer)
    with memex.open() as mx:
        mx.kb().jobs.run()
    return talk


def lines(block):
    return [line for line in block.split("\n") if line.startswith("- ")]


@pytest.mark.parametrize(
    ("old", "new", "prompt"),
    [
        (CELERY, RQ, QUESTION),
        ("lets use reqwest for http", "replace reqwest with ureq", "add an http timeout"),
        ("kiln tokens expire after 24 hours", "make token expiry 2 hours, 24 is too long", "kiln tokens?"),
        ("lets use 3 retries for glaze uploads", "bump glaze upload retries to 5", "glaze upload retries?"),
    ],
)
def test_a_change_comes_before_what_it_changed(session, old, new, prompt):
    say(session(), old)
    say(session(), new)
    first, *others = lines(session().prompt(prompt))
    assert new in first
    assert all("may have changed since" in line for line in others if old in line)
    assert old not in session().event("SessionStart", source="startup")


@pytest.mark.parametrize(
    "later",
    [
        "should we use rq instead of celery?",
        "use threads instead of celery for the thumbnails",
        "use a thread instead of celery here",
        "celery is too slow, make it faster",
        "drop celery logs older than a week",
        "call the helper instead of duplicating the background jobs",
    ],
)
def test_other_talk_of_a_choice_does_not_change_it(session, later):
    say(session(), CELERY)
    say(session(), later)
    assert "[decision, 20" in next(line for line in lines(session().prompt(QUESTION)) if CELERY in line)


def test_a_change_stays_in_its_project_and_its_sentence(session, tmp_path):
    say(session(), f"{CELERY}. never push directly to trunk")
    say(session(repository(tmp_path / "other")), RQ)
    assert "changed" not in session().prompt(QUESTION)
    say(session(), RQ)
    assert "never push" in session().event("SessionStart", source="startup")
    assert RQ in facts()


def test_the_last_change_counts_until_it_is_forgotten(session, kb):
    say(session(), CELERY, "Celery now runs the background jobs.")
    say(session(), RQ)
    last = say(session(), "replace rq with huey")
    given = session().prompt(QUESTION)
    assert "huey" in lines(given)[0]
    assert all("changed" in line for line in lines(given) if "now runs" in line)
    assert last.prompt(QUESTION) == ""
    kb.forget(next(each.uri for each in kb.ls(kind="message") if "huey" in each.preview))
    assert RQ in lines(session().prompt(QUESTION))[0]


def test_what_was_pasted_into_prompts_changes_nothing(session, kb):
    for seconds in (30, 60):
        say(session(), f"why does this fail?\n\n> The request timeout is {seconds} seconds.")
    assert kb.review.changes() == []
    for seconds in (30, 60):
        say(session(), f"The request timeout is {seconds} seconds.")
    assert "60 seconds" in kb.review.changes()[0].later_statement


def test_a_prompt_about_some_it_changes_nothing_with_which_it_shares_no_word(session, kb):
    say(session(), "We decided to ship on Mondays")
    say(session(), "Good, load it on Friday")
    assert kb.review.changes() == []
