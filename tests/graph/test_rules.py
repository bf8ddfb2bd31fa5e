"""The statements in the files here are model-labelled. See docs/benchmarks.md."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.statements import share_right
from memex.domain.times import rfc3339
from memex.language import agent_turns, parser, recognizers
from memex.language.predicates import USER
from memex.text.dates import parse_time, take_date

SUNDAY = parse_time("at", "2024-03-10T12:00Z")


def triples(assertions):
    return [(each.subject.name, each.predicate, each.object.name) for each in assertions]


def read(text):
    return triples(parser.read_statements(text, SUNDAY).assertions)


@pytest.mark.parametrize("name", ["statements.jsonl", "more_statements.jsonl", "held_out_statements.jsonl"])
def test_most_statements_come_out_exactly_right(name):
    assert share_right(Path(__file__).with_name(name)) >= 0.85


def test_a_role_describes_and_a_participle_relates():
    found = parser.read_statements("Alice is a senior engineer working on Project Atlas", SUNDAY)
    assert triples(found.assertions) == [("Alice", "works_on", "Project Atlas")]
    assert [(thing.type, thing.description) for thing in found.things] == [("person", "senior engineer")]


def test_joined_verbs_share_their_subject():
    assert read("Project Atlas uses Kafka and targets Q3 completion") == [
        ("Project Atlas", "uses", "Kafka"),
        ("Project Atlas", "targets", "Q3 completion"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Atlas does not use Kafka",
        "Atlas never used Kafka",
        "Nobody works on Atlas",
        "Does Atlas use Kafka",
        "Atlas uses Kafka?",
        "- [ ] Atlas uses Kafka",
        "## Plan\n1. Atlas moves to Kafka\n2. Dana takes over Atlas",
        "Options considered:\n- Atlas uses Kafka",
        "Proposal: Omar owns Atlas",
        "Make sure Atlas uses Kafka",
        "When Redis is down, Atlas uses Postgres",
        "The old wiki wrongly says that Omar owns Atlas",
        "Atlas uses everything except Redis",
        "Redis calls failed",
        "Consider using APIs for this",
        "Avoid calling Stripe directly",
        "I wish Atlas used Kafka",
        "Atlas should use Kafka",
        "Atlas uses Kafka or Pulsar",
        "Atlas uses Kafka, I think",
        "If Atlas uses Kafka, tell me",
        "Dana is moving to the search team next week",
        "```\nAtlas uses Kafka\n```",
    ],
)
def test_negations_questions_and_wishes_assert_nothing(text):
    assert read(text) == []


def test_decisions_and_preferences_are_concepts_marked_as_such():
    [direct, about] = parser.read_statements(
        "We decided to use Postgres for billing because it is dull", SUNDAY
    ).assertions
    assert triples([direct, about]) == [
        ("user", "decided", "Postgres"),
        ("Decision to use Postgres for billing", "about", "Postgres"),
    ]
    assert (about.subject.type, about.subject.description) == ("concept", "decision")
    assert read("We decided not to use Mongo") == [("user", "decided", "Decision not to use Mongo")]
    assert read("Preference: small commits") == [("user", "prefers", "Preference for small commits")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "$ make build\nerror: linker `cc` not found",
            [("make build", "failed_with", "error: linker `cc` not found")],
        ),
        (
            "Ran `pytest -q`\nTraceback (most recent call last):\nKeyError: 'a'\nValueError: bad port",
            [("pytest -q", "failed_with", "ValueError: bad port")],
        ),
        (
            "npm ci failed with EACCES: permission denied",
            [("npm ci", "failed_with", "EACCES: permission denied")],
        ),
        (
            "commit 9fceb02d0ae598e9\nAuthor: Wren Otter <wren@example.com>\n\n    Fix tides\n\n"
            " src/tide.py | 3 +-",
            [("Wren Otter", "committed", "commit 9fceb02"), ("commit 9fceb02", "modified", "src/tide.py")],
        ),
        ("[main 4be91c0] Tidy README.md", [("commit 4be91c0", "modified", "README.md")]),
        (
            "Set timeout to 30 in config/app.yaml",
            [("Set timeout to 30 in config/app.yaml", "modified", "config/app.yaml")],
        ),
        (
            "pip install -U httpx 'rich>=13' -r dev.txt",
            [("api", "depends_on", "httpx"), ("api", "depends_on", "rich")],
        ),
        ("npm i -D @acme/lint@2 in Atlas", [("Atlas", "depends_on", "@acme/lint")]),
        ("Installed ripgrep", [("api", "depends_on", "ripgrep")]),
        ("Don't pip install leftpad", []),
        ("pip install leftpad\nERROR: No matching distribution", []),
        ("The error budget is fine, and we are committed to it", []),
    ],
)
def test_signals_of_development(text, expected):
    assert triples(recognizers.find_work_traces(text, "work/api")[0].assertions) == expected


@pytest.mark.parametrize(
    ("phrase", "day"),
    [
        ("yesterday", "2024-03-09"),
        ("3 days ago", "2024-03-07"),
        ("two weeks ago", "2024-02-25"),
        ("last Sunday", "2024-03-03"),
        ("on Friday", "2024-03-08"),
        ("since November", "2023-11-01"),
        ("last March", "2023-03-01"),
    ],
)
def test_relative_dates_resolve_against_the_time_of_writing(phrase, day):
    assert rfc3339(take_date(f"It began {phrase}.", SUNDAY).at)[:10] == day


def test_mentions_are_names_not_capitals():
    text = (
        "Yesterday we met Wren Otter at the University of Elsewhere. Running `make ship` calls load_config"
        " on Node 18 each Monday."
    )
    assert {thing.name for thing in recognizers.find_mentions(text, code=False, known=[])} == {
        "Wren Otter",
        "University of Elsewhere",
        "make ship",
        "load_config",
        "Node 18",
    }


WORDS = """
    Dana 's the a of and , ( ) is was has to not now uses moved from by which who used be team `x` 80 2024 :
    it we decided left as or in his Oslo prefers called
""".split()  # noqa: SIM905


@given(
    st.lists(st.lists(st.sampled_from(WORDS), max_size=12).map(" ".join), min_size=40, max_size=40), st.text()
)
def test_no_text_breaks_the_rules(jumbles, anything):
    for text in (*jumbles, anything):
        found = [
            *parser.read_statements(text, SUNDAY).assertions,
            *recognizers.find_work_traces(text, "")[0].assertions,
            *recognizers.find_dated_events(text, USER, SUNDAY),
            *agent_turns.statements_in(agent_turns.written_lines(text, True), "", by_user=True),
        ]
        assert all(
            each.subject.name.strip() and each.predicate and each.object.name.strip() for each in found
        )


def test_a_turkish_capital_in_an_idiom_or_a_date_breaks_nothing():
    assert parser.read_statements("Atlas uses Kafka. İnstead of that, soup SİX days ago.", 0).assertions
