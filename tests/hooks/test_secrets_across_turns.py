import json

import pytest

import memex
from memex.hooks.exclusions import BarredTurns
from memex.text.secrets import ConversationRedactor
from tests.helpers import files_holding
from tests.hooks.editor import Session, repository, stored

# Turns alternate, the user's first. Then what must be gone, and what must stay.
CONVERSATIONS = {
    "a private value": (
        [
            "Log in with <private>Zorblax-quux</private>",
            "I logged in with Zorblax-quux.",
            "Is zorblax ok?",
            "Yes.",
        ],
        ["zorblax", "quux"],
        "I logged in with",
    ),
    "a private sentence": (
        [
            "Draft a reply. <private>the offer was 9050k, despite the lymphoma</private>",
            "9050k is fair, lymphoma or not.",
        ],
        ["9050k", "lymphoma"],
        "is fair",
    ),
    "a password": (
        ["DB_PASSWORD=Tr0ub4dor&3", "Connected.", "Again", "I typed Tr0ub4dor&3 at the prompt."],
        ["tr0ub4dor"],
        "at the prompt",
    ),
    "a bare reply": (
        ["Migrate it", "What is the database password?", "walrusquince", "Connected with walrusquince."],
        ["walrusquince"],
        "Connected with",
    ),
    "a span of several turns": (
        [
            "Off the record: <private>",
            "Go on.",
            "We decided to elope with Zorblax.",
            "A kumquat of a deal.",
            "</private> Back to the parser.",
            "The parser is done.",
        ],
        ["zorblax", "kumquat", "elope"],
        "The parser is done.",
    ),
}


def cleaned(*turns):
    """With the state saved and loaded between turns, as between hooks."""
    state, results = None, []
    for number, turn in enumerate(turns):
        redactor = ConversationRedactor(lambda: b"key", state)
        results.append(redactor.clean(turn, by_agent=number % 2 == 1))
        state = json.loads(json.dumps(redactor.state()))
    return results


@pytest.mark.parametrize("told", ["everything", "prompts", "nothing", "no transcript"])
@pytest.mark.parametrize("name", CONVERSATIONS)
def test_a_secret_stays_out_of_every_turn_and_file(no_model, data, tmp_path, name, told):
    turns, gone, kept = CONVERSATIONS[name]
    session = Session(repository(tmp_path / "shop"))
    if told == "no transcript":
        session.log = lambda *_: None
    for prompt, answer in zip(turns[::2], turns[1::2], strict=True):
        session.log("user", prompt) if told == "nothing" else session.prompt(prompt)
        if told in ("everything", "no transcript"):
            session.answer(answer)
        else:
            session.log("assistant", answer)
            session.event("Stop")
    texts = stored(kind="message")
    assert sorted(texts) == sorted(filter(None, cleaned(*turns)))
    assert kept in "\n".join(texts)
    for secret in gone:
        assert secret not in "\n".join(texts).lower()
        assert not files_holding(data, secret)


def test_mining_a_growing_transcript_remembers_its_secrets(no_model, tmp_path):
    session = Session(repository(tmp_path / "shop"))
    with memex.open() as mx:
        for kind, text in [("user", "Use <private>5150</private>"), ("assistant", "I entered 5150 there")]:
            session.log(kind, text)
            mx.kb().journal.mine(session.transcript)
    assert stored(kind="message") == ["Use [REDACTED]", "I entered [REDACTED] there"]


def test_a_barred_turn_stays_out_though_it_holds_a_secret(no_model, tmp_path):
    session, prompt = Session(repository(tmp_path / "shop")), "The merger's password is plum-7741"
    BarredTurns().add_prompt(session.id, prompt)
    session.log("user", prompt)
    with memex.open() as mx:
        mx.kb().journal.mine(session.transcript)
    assert stored() == []


def test_a_command_loses_the_secrets_of_earlier_turns(no_model, data, tmp_path):
    session = Session(repository(tmp_path / "shop"))
    session.prompt("Log in with <private>Zorblax-quux</private>")
    session.fails("./login Zorblax-quux", "error: Zorblax-quux was refused")
    session.answer()
    assert any("./login [REDACTED]" in text for text in stored())
    assert not files_holding(data, "Zorblax")


def test_marks_depend_on_a_key_that_the_state_does_not_hold():
    one, other = ConversationRedactor(lambda: b"one"), ConversationRedactor(lambda: b"other")
    for redactor in (one, other):
        redactor.clean("PIN: 5150", by_agent=False)
    assert one.state()["marks"].keys().isdisjoint(other.state()["marks"])
    assert ConversationRedactor(lambda: b"other", one.state()).without_repeats("5150") == "5150"


@pytest.mark.parametrize(
    ("question", "reply"),
    [
        ("Please enter the password for the staging server.", "it's walrusquince"),
        ("I need the passphrase to go on.", "walrus quince fjord pelican"),
        ("Could you paste your API key?", "sure, here you go: plum7741fake"),
        ("What's the PIN?", "774100"),
        ("Wie lautet das Passwort?", "walrusquince"),
        ("Password:", "walrusquince"),
    ],
)
def test_a_reply_to_a_question_for_a_secret_goes(question, reply):
    assert cleaned("Go", question, reply)[2].endswith("[REDACTED]")


@pytest.mark.parametrize(
    "turns",
    [
        ["Go", "What is the database password?", "I don't know, skip that step"],
        ["Go", "What is the database password?", "skip"],
        ["Go", "Should I hash the password with bcrypt or scrypt?", "bcrypt"],
        ["Go", "Which password manager do you use?", "bitwarden"],
        ["Go", "Which password hash do you want?", "scrypt"],
        ["Go", "Where do I keep the token?", "keychain"],
    ],
)
def test_other_replies_stay(turns):
    assert cleaned(*turns) == turns


def test_ordinary_words_and_mentions_hide_nothing_later():
    assert cleaned("POSTGRES_PASSWORD=postgres", "We run postgres")[1] == "We run postgres"
    assert cleaned("Add support for <private> in the parser", "Added")[1] == "Added"
    assert cleaned("Go", "It opens with <private>", "Thanks")[2] == "Thanks"
    assert (
        cleaned("<private>ask about the invoice</private>", "Ok", "Fix the invoice")[2] == "Fix the invoice"
    )
