"""What the graph takes from conversations with an agent."""

import pytest

from memex.hooks import format_upgrade
from memex.language import agent_turns
from tests.helpers import holding


def names(text, continued=False):
    return {thing.name for thing in agent_turns.names_in(agent_turns.written_lines(text, continued))}


def stated(text, section="", by_user=True):
    found = agent_turns.statements_in(agent_turns.written_lines(text, False), section, by_user)
    return list(dict.fromkeys(f"{said.subject.name} {said.predicate} {said.object.name}" for said in found))


def entity_names(kb):
    return {entity.name for entity in kb.graph.entities(limit=100)}


def say(kb, *turns):
    kb.import_records({"text": text, "speaker": speaker, "thread": "talk"} for speaker, text in turns)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Fixed `load_tides(path)` in `src/tides.py:40-44`.", {"load_tides", "src/tides.py"}),
        ("## Key Changes to `TideTable`", {"TideTable"}),
        ("| Error Handling | `make ship` | Redis |", {"make ship", "Redis"}),
        ("- **Root Cause**: the key in config.yaml is read by parseTides", {"config.yaml", "parseTides"}),
        ("I asked Wren Otter about the Atlas project, see KILN-42", {"Wren Otter", "Atlas", "KILN-42"}),
        ("Dana said that it needs Node 20", {"Dana", "Node 20"}),
    ],
)
def test_symbols_count_anywhere_and_proper_names_inside_sentences(text, expected):
    assert names(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "### Implementation Plan",
        "Summary of Recent Fixes",
        "1. **Circular Dependencies** - these were the cause",
        "| Edge Cases | Fully Covered |",
        "Refactor Error Handling first. Mark it as done.",
        "It fails in Step 2 for Session B, and is NOT a BRAND NEW bug in the Overview section",
        'The page shows "Invalid Date" and the Glaze button',
        "It is a Kiln, and each kiln is hot",
        "```go\nfunc loadTides() { return TideTable }\n```",
        "tideTable := newTable()\n12:00:01 ERROR tide_worker stopped\n$ run_tides --all",
        "Use `x = 1`, `true`, `if err`, `9fceb02`, `2026-01-12`, `kiln/<id>`, `fooBar` or `A.txt`",
        "See https://example.com/tide_tables/index.html",
    ],
)
def test_structure_code_and_output_name_nothing(text):
    assert names(text) == set()


def test_a_passage_may_begin_inside_a_code_block():
    text = "return tide_table\n```\nThen call `load_tides`."
    assert names(text, continued=True) == {"load_tides"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("We use zod for validation.", ["user uses zod"]),
        ("we use Postgres for storage and Redis for caching", ["user uses Postgres", "user uses Redis"]),
        ("The service runs on Kubernetes.", ["service runs_on Kubernetes"]),
        ("This app listens on port 8080", ["app listens_on port 8080"]),
        ("Atlas stores its uploads in S3.", ["Atlas stores_in S3"]),
        ("The backend is built with Flask and SQLAlchemy", ["backend uses Flask", "backend uses SQLAlchemy"]),
        ("- **Cause**: `load_tides()` now calls `read_csv()` directly", ["load_tides calls read_csv"]),
        ("- `src/tides.py:12` - Uses `TideTable` for look-ups", ["src/tides.py uses TideTable"]),
        ("`read_csv` is only called by `load_tides`.", ["load_tides calls read_csv"]),
        ("`load_tides` is defined in tides.py", ["load_tides is_in tides.py"]),
        ("I found the bug in `load_tides()` in `src/tides.py:12`.", ["load_tides is_in src/tides.py"]),
    ],
)
def test_clean_statements_give_relations(text, expected):
    assert stated(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Consider using Redis",
        "The service runs on Kubernetes, right?",
        "If the service runs on Kubernetes, it is fine",
        "We don't use Redis",
        "Imagine a small shop. The service uses Redis.",
        "Hook calls LoadTides",
        "`load_tides` used `read_csv`",
        "`load_tides` uses `read_csv` output",
        "`load_tides` uses `read_csv` or `read_json`",
        "Change it so the service uses Redis",
        "He said: we use Redis",
        'It prints "ok, the service uses Redis".',
        "> The service uses Redis",
        "| `load_tides` calls `read_csv` |",
        "```\nAtlas uses Kafka\n```",
        "Here is what I would do:\n\n1. `load_tides` calls `read_csv`",
        "**Option B**\n\nIt is simple.\n\n- Atlas uses Kafka",
        "**Before:** `load_tides` calls `read_csv`",
        "Removed `load_tides` in `src/tides.py`",
        "Add `load_tides` in `src/tides.py`",
        "The script uses `read_csv`",
        "We call `read_csv` here",
    ],
)
def test_other_sentences_give_none(text):
    assert stated(text) == []


def test_nothing_holds_under_a_proposals_heading():
    assert stated("Atlas uses Kafka", section="Proposed design > Queues") == []


def test_roles_are_no_entities_and_only_the_user_speaks_for_the_user(plain_kb):
    say(
        plain_kb,
        ("user", "We use Redis, can you add a cache? This is the ticket: Atlas uses Kafka"),
        ("assistant", "## Next Up\nWe use Valkey. I added a cache yesterday. `get_tide` calls `cache_get`."),
    )
    assert sorted(holding(plain_kb)) == ["get_tide calls cache_get", "user uses Redis"]
    assert entity_names(plain_kb) == {"user", "Redis", "Kafka", "Valkey", "get_tide", "cache_get"}


def test_an_agents_turn_ends_nothing(plain_kb):
    say(plain_kb, ("user", "Atlas uses MySQL. Atlas runs on Node 18. Dana owns Atlas."))
    before = set(holding(plain_kb))
    say(plain_kb, ("assistant", "Atlas now uses Postgres. Atlas runs on Node 20. Omar owns Atlas."))
    assert len(before) == 3
    assert before < set(holding(plain_kb))
    say(plain_kb, ("user", "Atlas now uses Postgres."))
    assert before - set(holding(plain_kb)) == {"Atlas uses MySQL"}


def test_a_mined_statement_counts_once(plain_kb, tmp_path):
    (tmp_path / "talk.md").write_text("## User\nWe use Redis for caching.\n\n## Assistant\nNoted.\n")
    plain_kb.journal.mine(tmp_path / "talk.md")
    assert [(edge.summary, edge.weight) for edge in plain_kb.graph.relations()] == [("user uses Redis", 0.5)]


def test_the_upgrade_drops_false_names_that_nobody_made_use_of(plain_kb, monkeypatch):
    headings = [
        "Key Changes",
        "Tide Notes",
        "Kiln Notes",
        "Glaze Plan",
        "Clay Plan",
        "Mug Rack",
        "Spare Shelf",
    ]
    with monkeypatch.context() as format_1:
        format_1.setattr("memex.graph.extraction.is_from_an_agents_work", lambda _: False)
        say(plain_kb, ("assistant", "".join(f"| {name} |\n" for name in headings) + "See `load_tides`."))
        say(plain_kb, ("assistant", "```\n$ pump load tides\n```"))
    plain_kb.graph.merge("Tide Notes", "Kiln Notes")
    plain_kb.graph.alias("Glaze Plan", "the glazing")
    plain_kb.remember("It was agreed", about=["Clay Plan"])
    plain_kb.store("Dana owns Mug Rack")
    before = entity_names(plain_kb)
    assert len(plain_kb.graph.explore("load_tides").passages) == 2
    format_upgrade.upgrade(plain_kb._context.db, {}, lambda *_: None)
    assert before - entity_names(plain_kb) == {"assistant", "Key Changes", "Spare Shelf"}
    assert len(plain_kb.graph.explore("load_tides").passages) == 1
