"""No input makes a parser crash. How their time grows is measured by `stress/growth.py`."""

import pytest

from memex.curation import paraphrase
from memex.curation.evidence import clauses_of
from memex.domain import times
from memex.hooks import tool_signals
from memex.language import agent_turns, changes, decisions, parser, recognizers, tool_output
from memex.language.predicates import USER
from memex.search.query import analyse
from memex.text import blobs, chunking, dates, echoes, markdown, secrets
from tests.fuzz import mutating
from tests.fuzz.mutating import chances, refusal_or_success

NOW = 1_780_000_000 * times.SECOND
# The first and the last moment that a source can be dated.
MOMENTS = [NOW, NOW, dates.parse_time("at", "0001-01-01"), dates.parse_time("at", "9999-12-31T23:59")]


def links_lie_where_they_say(text, _):
    for link in markdown.read_markup(text).links:
        assert text[link.start : link.end] in link.text


def passages_keep_every_word(text, _):
    long = text * 12
    kept = "".join(long[chunk.start : chunk.end] for chunk in chunking.split(long))
    if list(blobs.readable_spans(long)) == [(0, len(long))]:
        assert "".join(kept.split()) == "".join(long.split())


def a_private_span_goes(text, _):
    assert "plum7741" not in secrets.redact(f"{text}\n<private>plum7741</private>\n{text}")


def a_time_can_be_shown(text, _):
    times.rfc3339(dates.parse_time("at", text[:40]) or 0)


def graph_rules(text, at):
    lines = agent_turns.written_lines(text, continued=True)
    assert all(thing.name.strip() for thing in agent_turns.names_in(lines))
    found = [
        *agent_turns.statements_in(lines, "", by_user=True),
        *parser.read_statements(text, at).assertions,
        *recognizers.find_work_traces(text, "kiln")[0].assertions,
    ]
    for each in (*found, *recognizers.find_dated_events(text, USER, at)):
        assert each.subject.name.strip()
        assert each.object.name.strip()
    recognizers.find_mentions(text, False, ())


PARSERS = {
    "queries": (analyse, "text"),
    "links": (links_lie_where_they_say, "text"),
    "passages": (passages_keep_every_word, "text"),
    "dates": (a_time_can_be_shown, "text"),
    "periods": (dates.periods_in, "text"),
    "redaction": (a_private_span_goes, "text"),
    "echoes": (lambda text, _: echoes.inert(echoes.without_echoes(text)), "text"),
    "graph rules": (graph_rules, "language", "text"),
    "takeaways": (lambda text, at: decisions.takeaways(text, "user", at), "hooks", "language"),
    "commands": (
        lambda text, _: (tool_output.modifying_commands(text), tool_signals.signals_in_text(text)),
        "hooks",
    ),
    "clauses": (
        lambda text, _: (
            [clauses_of(said) for said in changes.statements_in(text)],
            paraphrase.wording(text),
        ),
        "curation",
        "language",
    ),
}


@pytest.mark.parametrize("name", PARSERS)
def test_a_parser_takes_any_text(name):
    parse, *packages = PARSERS[name]
    for chance in chances(1):
        with refusal_or_success(text := mutating.text(chance, *packages)):
            parse(text, chance.choice(MOMENTS))


def test_any_text_can_be_stored_checked_and_searched_for(plain_kb):
    for chance in chances(0.15):
        with refusal_or_success(text := mutating.text(chance, "text", "graph", "search")):
            at = times.to_datetime(chance.choice(MOMENTS))
            assert not plain_kb.store(text, at=at, trust="agent").warning
            plain_kb.review.factcheck(text)
        if text.strip():  # No query is a syntax error.
            plain_kb.search(text, mode=chance.choice(["auto", "exact", "keyword", "graph"]), explain=True)
            plain_kb.journal.context(text)
