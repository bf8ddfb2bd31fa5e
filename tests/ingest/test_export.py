import hashlib
import io
import json

import pytest

import memex
from memex.storage.operations import transfer
from tests.helpers import found, run, run_json, sql

QUERIES = ["Which team is Wren on?", "rescued seal", "deploy guide", "tide tables", "Billing port"]


@pytest.fixture
def mx(no_model):
    with memex.open() as opened:
        yield opened


@pytest.fixture
def full(mx, tmp_path):
    """Something of every sort."""
    kb = mx.kb()
    kb.store("Wren is on the payments team", at="2025-01-01", tags=["People"])
    kb.store("Wren moved to the search team\u2028for good", at="2025-06-01", trust="curated")
    guide = kb.ingest("# Deploy guide\n\nPush the button", uri="guide", folder="ops", at="2025-02-01")
    kb.ingest("# Deploy guide\n\nPull the lever", uri="guide", folder="ops", at="2025-03-01")
    old = kb.remember("Billing listens on port 80", evidence=guide.uri, valid_from="2025-01-01")
    kb.remember("Billing listens on port 8080", supersedes=old.uri, valid_from="2025-04-01")
    kb.import_records(
        {"speaker": who, "text": text, "thread": "dock"}
        for who, text in [("Wren", "What is the rescued seal called?"), ("Heron", "Biscuit")]
    )
    kb.forget(kb.store("The spare key is under the buoy").uri, reason="moved", redact=True)
    kb.store("Atlas uses Kafka. Sonar uses Redis.")
    kb.graph.merge("Sonar", "Atlas")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "Tides.md").write_text("The tide tables are kept in [[Shed]]")
    (tmp_path / "notes" / "Shed.md").write_text("Behind the dock")
    kb.vaults.add(tmp_path / "notes")
    return kb


@pytest.fixture
def file(full, tmp_path):
    full.export(tmp_path / "all.jsonl")
    return tmp_path / "all.jsonl"


def exported(kb, tmp_path):
    kb.export(tmp_path / "again.jsonl")
    return (tmp_path / "again.jsonl").read_bytes()


def hits(kb, **options):
    return [
        [(hit.uri, hit.content, round(hit.score, 3)) for hit in kb.search(query, **options).results]
        for query in QUERIES
    ]


def is_sound(kb):
    return {check.state for check in kb.doctor()} == {"ok"}


@pytest.mark.sqlite_only("lists a file's tables")
def test_every_table_is_exported_or_knowingly_left_out(full, data):
    names = sql(data / "kb" / "default.db", "SELECT name FROM pragma_table_list WHERE type = 'table'")
    assert {name for (name,) in names if not name.startswith("sqlite")} == {
        *transfer.EXPORTED,
        *transfer.NOT_EXPORTED,
    }


def test_an_import_into_an_empty_store_restores_everything(mx, full, file, tmp_path):
    copy = mx.create_kb("copy")
    assert copy.import_records(file).added == 11
    assert exported(copy, tmp_path) == file.read_bytes()
    assert all(hits(full))
    assert (hits(copy), hits(copy, as_of="2025-02-15")) == (hits(full), hits(full, as_of="2025-02-15"))
    assert copy.history("guide") == full.history("guide")
    again = copy.import_records(file)
    assert (again.added, again.revised, again.unchanged) == (0, 0, 11)
    assert exported(copy, tmp_path) == file.read_bytes()
    copy.import_records([{"speaker": "Tern", "text": "A new conversation"}])
    assert is_sound(copy)


def test_a_merge_adds_only_what_is_new_and_joins_the_graphs(mx, full, file):
    other = mx.create_kb("other")
    twin = other.store("Wren is on the payments team", at="2025-01-01")
    other.ingest("# Deploy guide\n\nPush the button", uri="guide", folder="ops", at="2025-02-01")
    other.remember("Billing listens on port 80", valid_from="2025-01-01")
    other.import_records([{"speaker": "Tern", "text": "Soup again", "thread": "bar"}])
    report = other.import_records(file)
    assert (report.added, report.revised, report.unchanged) == (8, 1, 2)
    teams = other.search(QUERIES[0]).results
    assert [(hit.uri, hit.outdated) for hit in teams[:2]] == [(hits(full)[0][0][0], False), (twin.uri, True)]
    assert "lever" in other.read("guide").content
    assert [fact.statement for fact in other.facts() if "Billing" in fact.statement] == [
        "Billing listens on port 8080"
    ]
    assert found(other, "rescued seal") == found(full, "rescued seal")
    [wren] = full.graph.entities(name="Wren")
    assert len(other.graph.entities(name="Wren")) == 1
    assert "Wren" in other.read(wren.uri).content
    assert is_sound(other)


def test_what_was_forgotten_here_is_not_brought_back(full, file):
    full.forget("guide", redact=True)
    assert full.import_records(file).added == 0
    assert found(full, "deploy guide") == []


def test_relations_that_were_still_to_be_extracted_are_extracted_after_the_import(mx, tmp_path):
    mx.kb().store("Atlas uses Kafka", wait=False)
    copy = mx.create_kb("copy")
    copy.import_records(io.BytesIO(exported(mx.kb(), tmp_path)))
    assert [each.type for each in copy.graph.relations()] == ["uses"]


def test_a_file_saved_again_by_another_program_still_imports(mx, file, tmp_path):
    lines = [json.dumps(dict(reversed(json.loads(line).items()))) for line in file.read_bytes().splitlines()]
    (tmp_path / "resaved").write_bytes("\r\n\r\n".join(lines).encode("utf-16"))
    assert mx.create_kb("copy").import_records(tmp_path / "resaved").added == 11


def signed(lines):
    rows = "".join(f"{line}\n" for line in lines[1:-1])
    return f"{lines[0]}\n{rows}{json.dumps({'sha256': hashlib.sha256(rows.encode()).hexdigest()})}\n"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text[: len(text) // 2], "cut off"),
        (lambda text: text[: text.rindex("\n", 0, -1) + 1], "last line is missing"),
        (lambda text: text.partition("\n")[2], "does not begin"),
        (lambda text: text.replace("lever", "level"), "has been changed"),
        (lambda text: text + text, "follows the end"),
        (lambda text: text.replace('export": ', 'export": 9'), "newer Memex"),
        (lambda text: signed(text.replace('"trust": 2', '"trust": 7').split("\n")[:-1]), "trust"),
        (lambda text: signed(text.replace('"kind"', '"kind) --"').split("\n")[:-1]), "no row of 'sources'"),
        (lambda _: '{"memories": [], "version": 3}', 'no "text"'),
    ],
)
def test_a_cut_off_or_foreign_file_is_refused_and_changes_nothing(mx, file, tmp_path, data, spoil, cause):
    file.write_text(spoil(file.read_text("utf-8")), "utf-8")
    copy = mx.create_kb("copy")
    before = exported(copy, tmp_path)
    with pytest.raises(memex.InvalidInputError, match=cause):
        copy.import_records(file)
    assert (exported(copy, tmp_path), list(data.glob("import-*"))) == (before, [])


def test_an_agent_s_import_has_agent_trust_and_brings_no_vault(mx, file, tmp_path):
    with pytest.raises(memex.NotAllowedError, match="a vault"):
        mx.create_kb("refusing").import_records(file, trust="agent")
    plain, copy = mx.create_kb("plain"), mx.create_kb("copy")
    plain.store("Atlas uses Kafka", trust="curated")
    copy.import_records(io.BytesIO(exported(plain, tmp_path)), trust="agent")
    assert [
        hit.trust for hit in copy.search("Atlas", granularity="all").results if hit.trust != "agent"
    ] == []
    assert found(copy, "Kafka") == ["Atlas uses Kafka"]


def test_an_export_overwrites_only_an_export(full, file, tmp_path):
    full.export(file)
    (tmp_path / "mine.txt").write_text("My own words")
    for target, cause in [
        ("mine.txt", "no Memex export"),
        ("notes", "is a folder"),
        ("no/such", "cannot write"),
    ]:
        with pytest.raises(memex.InvalidInputError, match=cause):
            full.export(tmp_path / target)
    assert (tmp_path / "mine.txt").read_text() == "My own words"


@pytest.mark.long
def test_the_commands_move_a_knowledge_base_and_a_backup_opens_as_one(full, local, tmp_path):
    assert "rows" in run("export", tmp_path / "out.jsonl").stdout
    piped = (tmp_path / "out.jsonl").read_bytes()
    assert run_json("import", "-", "--db", tmp_path / "elsewhere", stdin=piped)["added"] == 11
    with full._context.db.write():  # A writer does not hold a backup up.
        run_json("backup", tmp_path / "elsewhere" / "kb" / "restored.db")
    with memex.open(tmp_path / "elsewhere") as files:
        assert (hits(files.kb("restored")), is_sound(files.kb("restored"))) == (hits(full), True)
        assert files.kb().export(tmp_path / "back.jsonl").written
    assert (tmp_path / "back.jsonl").read_bytes() == piped
    assert full.backup().parent == local / "backups"
    with pytest.raises(memex.InvalidInputError, match="overwrites nothing"):
        full.backup(tmp_path / "out.jsonl")


@pytest.mark.parametrize("form", ["jsonl", "markdown"])
def test_a_filtered_export_holds_nothing_of_the_rest(mx, tmp_path, form):
    kb = mx.kb()
    kb.store("Atlas uses Kafka", folder="projects/atlas", tags=["queue"])
    kb.store("Kafka is a zanzibar tool. Sonar uses Kafka.", folder="projects/sonar", tags=["zanzibar"])
    kb.forget(kb.store("Atlas is codenamed zanzibar", folder="projects/atlas").uri)
    kb.export(target := tmp_path / "out", format=form, folder="projects/atlas")
    text = "".join(file.read_text() for file in ([target] if target.is_file() else target.rglob("*.md")))
    assert "Atlas uses Kafka" in text
    assert "zanzibar" not in text.lower()
    assert "sonar" not in text.lower()


def test_a_filtered_export_brings_history_evidence_and_relations(mx, full, tmp_path):
    other = mx.create_kb("other")
    source = full.store("Kiln uses Redis", folder="ops/kiln", tags=["Cache"])
    fact = full.remember("Kiln listens on port 81", folder="ops", evidence=source.uri)
    full.remember("Kiln listens on port 82", folder="ops", supersedes=fact.uri)
    full.export(tmp_path / "ops.jsonl", folder="ops")
    assert other.import_records(tmp_path / "ops.jsonl").added == 4
    assert other.ls() == full.ls(folder="ops")
    assert other.facts(history=True)[:2] == full.facts(history=True, folder="ops")[:2]
    assert len(other.history("guide").revisions) == 2
    assert "Redis" in str(other.graph.relations("Kiln"))
    assert full.import_records(tmp_path / "ops.jsonl").added == 0


def test_later_turns_of_an_imported_conversation_follow_the_earlier(mx, tmp_path):
    here, there = mx.kb(), mx.create_kb("there")
    here.store("Unrelated")
    for text in ("What is the seal called?", "Biscuit"):
        there.import_records([{"speaker": "Wren", "text": text, "thread": "dock"}])
        here.import_records(there.export(tmp_path / "there.jsonl").path)
    [first, *_] = here.ls(kind="message")
    assert len(here.journal.turns_around(first.uri)) == len(there.journal.turns_around(first.uri)) > 0
