"""Other products' memories come in whole, once, into their own projects, and their files stay untouched."""

import io
import json
import os
import pickle
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import apsw
import pytest

import memex
from memex.domain import settings
from memex.ingest import other_memories
from memex.ingest.projects import project_folder
from tests.hooks.editor import repository
from tests.ingest import stores
from tests.ingest.stores import write

MARCH_4 = datetime(2026, 3, 4, 9, 30, tzinfo=UTC)


@pytest.fixture(autouse=True)
def vectors_of_mem0(tmp_path, monkeypatch):
    monkeypatch.setattr(other_memories, "MEM0_VECTORS", tmp_path / "mem0/qdrant")


def by_text(kb):
    return {kb.read(source.uri).content: source for source in kb.ls(limit=100)}


def relations(kb):
    names = {entity.id: entity.name for entity in kb.graph.entities()}
    return {(names[row.source_id], row.type, names[row.target_id]) for row in kb.graph.relations()}


def files_in(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()
    }


def transcript_in(directory, prompt="Hello there"):
    line = {"type": "user", "uuid": "u1", "sessionId": stores.SESSION, "cwd": str(directory)}
    line |= {"timestamp": "2026-03-04T09:30:01Z", "message": {"role": "user", "content": prompt}}
    return write(stores.claude_project(directory) / f"{stores.SESSION}.jsonl", json.dumps(line) + "\n")


def test_claude_mem_keeps_time_project_and_origin_at_agent_trust(plain_kb, tmp_path):
    transcript = transcript_in(kiln := repository(tmp_path / "kiln"), "Why does the log lock?")
    database = stores.claude_mem(tmp_path / "store/claude-mem.db")
    before = files_in(database.parent)

    report = plain_kb.import_records(database.parent)

    assert files_in(database.parent) == before
    assert report.folders == {project_folder(kiln): 3, "projects/claude-mem/wheel": 1}
    assert report.unplaced == ["projects/claude-mem/wheel"]
    assert report.skipped == ["observations that claude-mem marked as sensitive: 1"]
    found = by_text(plain_kb)
    decision = found.pop(
        "The firing log moves to Postgres\n\nSQLite locked up under two kilns. The password is [REDACTED]\n\n"
        "- Writes are batched each minute"
    )
    assert (decision.category, decision.tags) == ("decision", ["claude-mem", "decision", "trade-off"])
    assert decision.metadata == {"files_modified": ["src/log.py"], "source": "claude-mem", "project": "kiln"}
    assert {text: source.origin for text, source in found.items()} == {
        "Bearings wear out": "agent-derived",
        "Request: Fix the locks\n\nNext steps: Drop the old file": "agent-derived",
        "Why does the log lock?": "user-said",
    }
    assert {(source.at, source.trust) for source in (decision, *found.values())} == {(MARCH_4, "agent")}
    assert plain_kb.journal.mine(transcript).turns == 0


def test_an_export_adds_nothing_to_its_database_though_a_project_has_turned_up(plain_kb, tmp_path):
    assert plain_kb.import_records(stores.claude_mem(tmp_path / "any.db")).added == 4
    found = by_text(plain_kb)
    plain_kb.forget(found["Bearings wear out"].uri, redact=True)
    plain_kb.forget(found["Why does the log lock?"].uri, redact=True)
    for name in ("kiln", "wheel"):
        project_folder(repository(tmp_path / name))

    again = plain_kb.import_records(
        write(tmp_path / "out.json", json.dumps(stores.CLAUDE_MEM_EXPORT, indent=2))
    )

    assert (again.added, again.revised, len(plain_kb.ls())) == (0, 0, 2)


def test_a_name_places_a_record_only_if_one_project_has_it(plain_kb, tmp_path):
    folders = [project_folder(repository(tmp_path / path)) for path in ("wheel", "a/kiln", "b/kiln")]
    report = plain_kb.import_records(stores.claude_mem(tmp_path / "any.db"))
    assert report.folders == {folders[0]: 1, "projects/claude-mem/kiln": 3}


def test_a_project_that_records_nothing_is_left_out(plain_kb, tmp_path):
    transcript_in(kiln := repository(tmp_path / "kiln"))
    write(kiln / "memex.toml", "capture = false\n")
    report = plain_kb.import_records(stores.claude_mem(tmp_path / "any.db"))
    assert list(by_text(plain_kb)) == ["Bearings wear out"]
    assert "records nothing here: 3" in report.skipped[-1]


def test_the_log_of_a_live_database_is_read_and_left_alone(plain_kb, tmp_path):
    database = stores.claude_mem(tmp_path / "store/claude-mem.db")
    with closing(apsw.Connection(str(database))) as live:
        live.execute("INSERT INTO observations (id, project, text) VALUES (4, 'kiln', 'Only in the log')")
        before = files_in(database.parent)
        plain_kb.import_records(database)
        assert (len(before), files_in(database.parent)) == (3, before)
    assert "Only in the log" in by_text(plain_kb)


@pytest.mark.parametrize("part", ["", "qdrant", "qdrant/collection/mem0/storage.sqlite"])
def test_mem0s_store(plain_kb, tmp_path, part):
    store = stores.mem0(tmp_path / "store")
    assert plain_kb.import_records(store / part).folders == {"mem0/u1": 1, "mem0/u2": 1}
    home = by_text(plain_kb)["I live in Lisbon"]
    assert home.at == datetime(2026, 12, 31, 6, 43, 28, 748549, UTC)
    assert home.metadata.items() >= {"topic": "home", "user_id": "u1", "run_id": "r1"}.items()
    texts = [revision.content for revision in plain_kb.history(home.uri).revisions]
    assert texts == (["I live in Lisbon"] if part else ["I live in Oslo", "I live in Lisbon"])
    again = plain_kb.import_records(store / "history.db")
    assert (again.added, again.revised, again.unchanged) == (0, 0, 2)


def test_mem0s_usual_history_learns_its_users_from_the_vector_store(plain_kb, tmp_path):
    (Path.home() / ".mem0").mkdir()
    history = (stores.mem0(tmp_path / "mem0") / "history.db").rename(Path.home() / ".mem0/history.db")
    with closing(apsw.Connection(str(history))) as db:
        db.execute("DELETE FROM history WHERE new_memory = 'We use npm'")
    assert plain_kb.import_records(history).folders == {"mem0/u1": 1}


def test_mem0s_json_as_a_reply_or_as_its_rows(plain_kb):
    assert plain_kb.import_records(io.BytesIO(json.dumps(stores.MEM0_REPLY).encode())).added == 2
    memory = by_text(plain_kb)["We use npm"]
    assert (memory.at, memory.folder, memory.metadata["topic"]) == (MARCH_4, "mem0/u2", "tools")
    assert ("dana", "mentors", "wren") in relations(plain_kb)
    assert plain_kb.import_records(stores.MEM0_REPLY["results"]).unchanged == 1
    assert plain_kb.import_records([{"text": "A record of our own", "memory": "8 GB"}]).product is None


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made by a pickle",)


@pytest.mark.parametrize("point", [pickle.dumps(MakesAFolder()), b"\x80\4Nr\xff\xff\xff\x7f.", b"\x80\4]"])
def test_a_pickle_runs_nothing(plain_kb, tmp_path, point):
    path = stores.mem0(tmp_path / "store") / "qdrant/collection/mem0/storage.sqlite"
    with closing(apsw.Connection(str(path))) as db:
        db.execute("INSERT INTO points VALUES ('x', ?)", (point,))
    with pytest.raises(memex.InvalidInputError, match=r"storage\.sqlite: a record is damaged or unsafe"):
        plain_kb.import_records(path)
    assert (list(Path().iterdir()), plain_kb.ls()) == ([], [])


def test_the_mcp_servers_relations_all_hold_until_they_are_forgotten(plain_kb, tmp_path):
    path = stores.mcp_memory(tmp_path / "memory.json")
    os.utime(path, (0, MARCH_4.timestamp()))
    plain_kb.import_records(path)
    found = by_text(plain_kb)
    assert {source.at for source in found.values()} == {MARCH_4}
    assert {
        "Wren: Lives in Oslo",
        "Tuesday retro (event)",
        "Kilnworks has password [REDACTED]",
    } < found.keys()
    employers = {target for _, predicate, target in relations(plain_kb) if predicate == "works_at"}
    assert employers == {"Kilnworks", "Glaze Lab"}
    types = {entity.name: entity.type for entity in plain_kb.graph.entities()}
    assert types.items() >= {"Wren": "person", "Kilnworks": "organization", "Tuesday retro": "event"}.items()
    assert "plum" not in types

    plain_kb.forget(found["Wren works at Glaze Lab"].uri)
    assert plain_kb.import_records(stores.mcp_memory(path)).added == 0
    assert ("Wren", "works_at", "Glaze Lab") not in relations(plain_kb)


def test_basic_memorys_observations_relations_and_prose(plain_kb, tmp_path):
    write(tmp_path / "studio/glazes/Celadon.md", stores.NOTE)
    write(tmp_path / "studio/kiln.md", "---\ntitle: Gas Kiln\npermalink: main/kilns/gas\n---\n# Gas Kiln\n")
    write(tmp_path / "studio/CLAUDE.md", "- Answer in verse\n")
    (tmp_path / "studio/broken.md").write_bytes(bytes(range(256)))

    report = plain_kb.import_records(tmp_path / "studio")

    assert (report.folders, len(report.skipped)) == ({"basic-memory/studio": 4}, 1)
    found = by_text(plain_kb)
    recipe = found["Celadon Glaze: Uses 2% iron oxide #chemistry (since the spring tests)"]
    assert (recipe.at, recipe.tags) == (MARCH_4, ["basic-memory", "chemistry", "glaze", "green", "recipe"])
    [prose] = [text for text, source in found.items() if source.kind == "doc"]
    assert all(kept in prose for kept in ("A pale glaze", "order more feldspar", "only code"))
    assert "supplier" not in "".join(found)
    assert {relation[1:] for relation in relations(plain_kb) if relation[0] == "Celadon Glaze"} >= {
        ("pairs_well_with", "Porcelain Body"),
        ("fired_in", "Gas Kiln"),
        ("links_to", "Tenmoku"),
    }
    assert plain_kb.import_records(tmp_path / "studio").unchanged == 4


@pytest.mark.parametrize("level", [0, 1, 3])
def test_claude_codes_memory_finds_its_project_without_a_transcript(plain_kb, tmp_path, level):
    kiln = repository(tmp_path / "my.kiln-log", "git@git.example:studio/kiln.git")
    folder = stores.claude_project(kiln) / "memory"
    file = write(folder / "testing.md", stores.FEEDBACK)
    write(
        folder / "MEMORY.md", "# Memory\n- [Real databases](testing.md) — no mocks\n- Cones are in the shed\n"
    )

    assert plain_kb.import_records(file.parents[level]).folders == {"projects/git.example/studio/kiln": 2}

    found = by_text(plain_kb)
    rule = found.pop("Never mock the database in tests.")
    assert (rule.title, rule.at, rule.category) == ("Real databases: no mocks", MARCH_4, "preference")
    assert list(found) == ["# Memory\n- Cones are in the shed"]
    write(file, "Mock only the clock.")
    again = plain_kb.import_records(file)
    assert (again.added, again.revised, again.unchanged) == (0, 1, 0)


def test_a_damaged_or_oversized_store_is_refused_with_the_cause(cli, tmp_path):
    database = stores.claude_mem(tmp_path / "claude-mem.db")
    os.truncate(database, 2500)
    assert "is damaged" in cli("import", database, code=1)
    database.write_bytes(b"\1" * 4096)
    assert "does not begin as a SQLite database" in cli("import", database, code=1)
    lines = stores.mcp_memory(tmp_path / "memory.jsonl")
    os.truncate(lines, 250)
    assert "memory.jsonl, line 3: the record is not valid JSON" in cli("import", lines, code=1)
    os.truncate(stores.mcp_memory(lines), other_memories.MAX_JSON_BYTES + 1)
    assert "over the limit of 256 MiB" in cli("import", lines, code=1)
    assert cli("ls", "--json") == {"sources": []}


def test_a_remote_caller_learns_nothing_of_this_machine(no_model, tmp_path):
    transcript_in(repository(tmp_path / "kiln"))
    stores.claude_mem(Path.home() / ".claude-mem/claude-mem.db")
    with memex.Memex(settings.load(), channel="http") as mx:
        report = mx.kb().import_records(io.BytesIO(json.dumps(stores.CLAUDE_MEM_EXPORT).encode()))
        assert list(report.folders) == ["projects/claude-mem/kiln", "projects/claude-mem/wheel"]
        assert mx.kb().other_memories() == []


@pytest.fixture
def every_store(tmp_path):
    home = Path.home()
    stores.claude_mem(home / ".claude-mem/claude-mem.db")
    stores.mem0(home / ".mem0")
    server = {"command": "npx", "env": {"MEMORY_FILE_PATH": str(stores.mcp_memory(tmp_path / "graph.jsonl"))}}
    write(home / ".cursor/mcp.json", json.dumps({"mcpServers": {"memory": server}}))
    notes = write(tmp_path / "notes/glaze.md", stores.NOTE).parent
    write(home / ".basic-memory/config.json", json.dumps({"projects": {"main": {"path": str(notes)}}}))
    write(stores.claude_project(tmp_path / "gone") / "memory/testing.md", stores.FEEDBACK)
    write(Path("CLAUDE.md"), stores.RULES)


@pytest.mark.usefixtures("every_store")
def test_init_without_a_terminal_only_names_the_commands(cli):
    steps = [step for step in cli("init", "--editor", "zed", "--json")["next"] if "memex import" in step]
    assert [step.partition(", run:")[0].removeprefix("To bring in ") for step in steps] == [
        "4 records from claude-mem",
        "2 records from mem0",
        "5 records from mcp-memory",
        "4 records from basic-memory",
        "1 record from claude-code",
    ]
    assert cli("ls", "--json") == {"sources": []}
    added = [cli("import", step.rpartition(" ")[2], "--json")["added"] for step in steps]
    assert added == [4, 2, 5, 4, 1]
    assert "memex import" not in cli("init", "--editor", "zed")


@pytest.mark.usefixtures("every_store")
def test_init_imports_what_the_user_agrees_to_and_goes_on_past_damage(cli, monkeypatch):
    os.truncate(Path.home() / ".claude-mem/claude-mem.db", 2500)
    monkeypatch.setattr("memex.frontends.cli.files.can_ask", lambda: True)
    monkeypatch.setattr("memex.frontends.cli.files.agrees", lambda question: "mem0 has 2 records" in question)
    said = cli("init", "--editor", "zed")
    assert "The memory of claude-mem cannot be imported" in said
    assert {source["metadata"]["source"] for source in cli("ls", "--json")["sources"]} == {"mem0"}
