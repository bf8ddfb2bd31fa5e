"""No input makes a parser crash. How their time grows is measured by `stress/growth.py`."""

import io
import json
from pathlib import Path

import pytest

from memex.curation import paraphrase
from memex.curation.evidence import clauses_of
from memex.domain import setting_files, settings, times
from memex.domain.errors import MemexError
from memex.hooks import tool_signals
from memex.ingest import other_memories, record_files
from memex.ingest.drafts import make_draft
from memex.ingest.readers.registry import InputFile, read_content
from memex.language import agent_turns, changes, decisions, parser, recognizers, tool_output
from memex.language.predicates import USER
from memex.search.query import analyse
from memex.text import blobs, chunking, dates, echoes, markdown, secrets
from memex.text.decoding import decode
from tests.fuzz import mutating
from tests.fuzz.mutating import chances, refusal_or_success
from tests.hooks.editor import SAMPLES, hook
from tests.ingest import samples as documents
from tests.ingest import stores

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


def test_any_hook_payload_is_answered_and_none_crashes(no_model, monkeypatch):
    monkeypatch.setenv("MEMEX_HOOK_DEADLINE_MS", "60000")
    failures, samples = [], sorted(SAMPLES.glob("hooks/*/*.json"))
    monkeypatch.setattr("memex.hooks.spool.record_failure", lambda _kb, _event, error: failures.append(error))
    for chance in chances(1):
        payload = json.loads(chance.choice(samples).read_text("utf-8"))
        payload = mutating.spoilt_json(chance, payload, lambda chance=chance: mutating.text(chance, "hooks"))
        with refusal_or_success(payload):
            assert isinstance(hook(json.dumps(payload)), dict)
            for error in failures:
                if not isinstance(error, MemexError):
                    raise error


def test_any_transcript_is_mined_or_refused(plain_kb):
    samples = sorted(SAMPLES.glob("transcripts/**/*.json*"))
    for chance in chances(0.5):
        sample = chance.choice(samples)
        whole = sample.read_text("utf-8")
        values = list(map(json.loads, whole.splitlines() if sample.suffix == ".jsonl" else [whole]))
        spoilt = (
            mutating.spoilt_json(chance, each, lambda c=chance: mutating.text(c, "ingest")) for each in values
        )
        data = mutating.spoilt_bytes(chance, "\n".join(map(json.dumps, spoilt)).encode())
        data = mutating.text(chance, "ingest").encode() if chance.random() < 0.15 else data
        with refusal_or_success(data):
            plain_kb.journal.mine(io.BytesIO(data), wait=False)


def test_any_file_of_records_is_read_or_refused():
    record = {"text": "Shall we ship?", "at": "4 March 2026", "tags": ["a"], "metadata": {"n": 1}, "title": 7}
    table = 'Report\ntext;at;tags;metadata\n"Ship; now";2026-03-04;a,b;"{""n"": 1}"\n'
    for chance in chances(5):
        spoilt = mutating.spoilt_json(chance, [record] * 2, lambda c=chance: mutating.text(c, "text"))
        data = mutating.spoilt_bytes(chance, chance.choice([json.dumps(spoilt), table]).encode())
        with refusal_or_success(data):
            record_files.drafts_of(record_files.parse(decode(data, "file"), "file"), "file", "", ())


@pytest.mark.parametrize("suffix", documents.FILES)
def test_any_document_is_read_or_refused(suffix):
    for chance in chances(0.15):
        data = documents.FILES[suffix]
        if parts := documents.ARCHIVES.get(suffix):
            name = chance.choice(list(parts))
            data = documents.zipped(parts | {name: mutating.spoilt_bytes(chance, parts[name].encode())})
        with refusal_or_success(data := mutating.spoilt_bytes(chance, data)):
            content = read_content(InputFile(data, "file", chance.choice([suffix, suffix, ""]), None, False))
            make_draft(content.text, "doc", title=content.title, tags=content.tags, at=content.at)
            assert chunking.split(content.text)


def test_any_other_memory_is_imported_or_refused(plain_kb):
    samples = [[stores.CLAUDE_MEM_EXPORT], stores.MCP_LINES, [stores.MEM0_REPLY]]
    for chance in chances(0.3):
        spoilt = mutating.spoilt_json(
            chance, chance.choice(samples), lambda c=chance: mutating.text(c, "text")
        )
        data = mutating.spoilt_bytes(chance, json.dumps(spoilt).encode())
        with refusal_or_success(data):
            assert not plain_kb.import_records(io.BytesIO(data)).warning


def test_any_database_of_another_memory_is_read_or_refused(tmp_path):
    made = [stores.claude_mem(tmp_path / "made.db"), *stores.mem0(tmp_path / "made").rglob("*.*")]
    databases, path = [file.read_bytes() for file in made if file.suffix != ".json"], tmp_path / "spoilt.db"
    for chance in chances(1):
        data = bytearray(chance.choice(databases))
        filled = [position for position, byte in enumerate(data) if byte]
        for position in chance.sample(filled, chance.choice([1, 3, 20])):
            data[position] = chance.randrange(256)
        path.write_bytes(data)
        with refusal_or_success(bytes(data)):
            other_memories.read_path(path, None)


def test_any_note_or_file_of_rules_is_imported_or_refused(plain_kb):
    samples = {
        "notes/glaze.md": stores.NOTE,
        "memory/MEMORY.md": stores.FEEDBACK,
        "CLAUDE.md": stores.RULES,
        ".cursor/rules/style.mdc": stores.CURSOR_RULE,
    }
    for chance in chances(0.3):
        name, lines = (name := chance.choice(list(samples))), samples[name].split("\n")
        for _ in range(3):
            lines[chance.randrange(len(lines))] += mutating.text(chance, "ingest", "text")
        data = mutating.spoilt_bytes(chance, "\n".join(lines).encode())
        stores.write(Path(name), "").write_bytes(data)
        with refusal_or_success(data):
            assert not plain_kb.import_records(name).warning


def test_any_settings_file_is_read_or_refused():
    usual = {"limit": 5, "prune_threshold": 0.1, "skip_tools": ["Read"], "web": True, "profile": "code"}
    for chance in chances(3):
        values = mutating.spoilt_json(chance, usual, lambda c=chance: mutating.disguised(c, "11"))
        lines = (
            f"{key} = {json.dumps(value)}"
            for key, value in (values if type(values) is dict else usual).items()
        )
        data = mutating.spoilt_bytes(chance, "\n".join(lines).encode())
        Path(setting_files.PROJECT_FILE).write_bytes(data)
        with refusal_or_success(data):
            settings.load()
            path = Path(setting_files.PROJECT_FILE)
            approved = setting_files.parse_file(path, setting_files.read_text(path))
            settings.combine([setting_files.Layer("file", approved)])
