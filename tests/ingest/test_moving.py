"""Moving a folder, and what stays within a project."""

import io
from pathlib import Path

import pytest

import memex
from memex.ingest.projects import project_folder
from tests.hooks.editor import Session, repository

ALPHA, BETA = "projects/example.com/wren/alpha", "projects/example.com/wren/beta"
OLD_PORT, NEW_PORT = "The API listens on port 8080", "The API now listens on port 3000"
OLD_TEAM, NEW_TEAM = "Dana is on the payments team", "Dana moved to the search team"


def holding(kb, folder):
    return {fact.statement for fact in kb.facts(folder=folder or "/")}


@pytest.mark.parametrize(
    ("earlier", "later", "ends_port", "ends_team"),
    [
        (ALPHA, ALPHA, True, True),
        (f"{ALPHA}/docs", ALPHA, True, True),
        (ALPHA, BETA, False, False),
        ("", ALPHA, False, False),
        (ALPHA, "", False, True),
        ("work", "hobby", False, True),
    ],
)
def test_how_far_a_statement_reaches(plain_kb, earlier, later, ends_port, ends_team):
    for text in (OLD_PORT, OLD_TEAM):
        plain_kb.remember(text, folder=earlier, valid_from="2026-01-01")
    for text in (NEW_PORT, NEW_TEAM):
        plain_kb.store(text, folder=later)
    left = holding(plain_kb, earlier)
    assert (OLD_PORT not in left, OLD_TEAM not in left) == (ends_port, ends_team)


@pytest.mark.parametrize(("old", "new"), [(OLD_PORT, NEW_PORT), (OLD_TEAM, NEW_TEAM)])
def test_a_fact_that_several_hold_ends_only_where_that_is_said(plain_kb, old, new):
    for folder in ("", ALPHA, BETA):
        plain_kb.remember(old, folder=folder)
    plain_kb.remember(new, folder=ALPHA)
    assert [old in holding(plain_kb, folder) for folder in ("", ALPHA, BETA)] == [True, False, True]


def test_a_relation_that_format_1_let_projects_share_ends_in_one_alone(plain_kb, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("memex.graph.timeline.may_end", lambda *_: True)
        earlier_release.setattr("memex.graph.timeline.share_a_project", lambda *_: True)
        for folder in (ALPHA, BETA):
            plain_kb.remember(OLD_TEAM, folder=folder)
    plain_kb.remember(NEW_TEAM, folder=ALPHA)
    assert [OLD_TEAM in holding(plain_kb, folder) for folder in (ALPHA, BETA)] == [False, True]


def test_another_project_s_fact_is_not_superseded(plain_kb):
    old = plain_kb.remember(OLD_PORT, folder=ALPHA)
    with pytest.raises(memex.InvalidInputError, match=ALPHA):
        plain_kb.remember(NEW_PORT, folder=BETA, supersedes=old.uri)
    assert OLD_PORT in holding(plain_kb, ALPHA)
    assert not holding(plain_kb, BETA)


def fill(kb, folder):
    Path("docs").mkdir(exist_ok=True)
    Path("docs/glaze.md").write_text("# Glaze\nCone six")
    kb.ingest_folder(".", folder=folder)
    records = [
        {"text": "Dated", "at": "2026-01-02"},
        {"text": "Undated"},
        {"text": "Gone"},
        {"text": "Erased"},
    ]
    kb.import_records(records, folder=folder)
    kb.journal.mine("Wren: We decided to use Valkey for the queue.\nHeron: Agreed", folder=folder)


def test_a_moved_folder_keeps_its_addresses_and_identities(plain_kb):
    fill(plain_kb, "old")
    plain_kb.store("A neighbour", folder="older")
    by_text = {source.preview: source.uri for source in plain_kb.ls()}
    plain_kb.forget(by_text["Gone"])
    plain_kb.forget(by_text["Erased"], redact=True)
    before, folders = {source.uri for source in plain_kb.ls()}, plain_kb.folders()
    assert plain_kb.move_folder("old", "new", dry_run=True).facts == 1
    assert plain_kb.folders() == folders
    plain_kb.move_folder("old", "between")
    plain_kb.move_folder("between", "work/new")
    fill(plain_kb, "work/new")
    fill(plain_kb, "old")
    assert {source.uri for source in plain_kb.ls()} == before
    assert plain_kb.folders() == {"work/new": folders["old"], "work/new/docs": 1, "older": 1}
    assert plain_kb.search("Valkey", folder="work").results
    assert plain_kb.store("Undated", folder="work/new").unchanged
    assert plain_kb.store("Undated", folder="old").folder == "old"


def test_merging_keeps_one_of_each_and_lets_the_statements_meet(plain_kb):
    for folder in (ALPHA, BETA):
        plain_kb.store("Fire slowly", folder=folder)
        plain_kb.remember("Glazes need cone six", folder=folder)
    plain_kb.remember(OLD_PORT, folder=ALPHA, valid_from="2026-01-01")
    plain_kb.remember(NEW_PORT, folder=BETA)
    assert plain_kb.move_folder(ALPHA, BETA).duplicates == 2
    assert [source.preview for source in plain_kb.ls()] == ["Fire slowly"]
    stated = [fact.statement for fact in plain_kb.facts()]
    assert stated.count("Glazes need cone six") == 1
    assert (OLD_PORT in stated, NEW_PORT in stated) == (False, True)


def test_the_root_moves_alone_and_a_folder_can_move_up(plain_kb):
    for folder in ("", "a/a", "a/a/a"):
        plain_kb.store("The same", folder=folder)
    plain_kb.move_folder("/", "b")
    assert plain_kb.move_folder("a/a", "a").duplicates == 0
    assert plain_kb.folders() == {"b": 1, "a": 1, "a/a": 1}


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [("a", "a/", "same"), ("a", "a/b", "itself"), ("b", "c", "nothing"), ("a", "..", "write")],
)
def test_a_bad_move_is_refused(plain_kb, old, new, why):
    plain_kb.store("Here", folder="a")
    with pytest.raises(memex.MemexError, match=why):
        plain_kb.move_folder(old, new)


def test_the_conversations_of_an_unknown_worktree_are_named_and_can_be_moved(cli, monkeypatch):
    kiln, talk = repository(Path.cwd() / "kiln", None), Session(Path.cwd() / "kiln-fix")
    talk.log("user", "We decided to use Typst for the invoices.")
    [(gone, folder)] = cli("mine", talk.transcript, "--json")["unplaced"].items()
    monkeypatch.chdir(kiln)
    assert f"from {folder} to {project_folder(kiln)}" in cli("folder", "move", gone)
    assert "use Typst" in cli("context", "Typst invoices")
    talk.log("user", "And the totals?")
    again = cli("mine", "-", "--json", stdin=talk.transcript.read_bytes())
    assert (again["turns"], again.get("unplaced")) == (1, None)
    assert list(cli("status", "--json")["namespaces"]) == [cli("folder").strip()]
    assert project_folder(repository(Path(gone), None)) != project_folder(kiln)


@pytest.fixture
def alpha(monkeypatch):
    path = repository(Path.cwd() / "alpha", "git@example.com:wren/alpha.git")
    (path / "docs").mkdir()
    (path / "docs/deploy.md").write_text("Deploy the kiln from the bastion host")
    monkeypatch.chdir(path)
    return path


def test_commands_write_to_the_repository_and_say_so(cli, alpha):
    for command in (("store", "The database is MySQL"), ("remember", "Fire slowly"), ("feedback", "Too hot")):
        assert cli(*command).splitlines()[0].endswith(f" in {ALPHA}")
    assert cli("ingest", ".") == f"1 added, 0 revised, 0 unchanged in {ALPHA}\n"
    assert cli("context", "which database is MySQL?", "--folder", BETA) == ""
    assert cli("store", "I prefer tabs", "--global").endswith(" for every project\n")
    cli("import", "-", stdin=b'{"text": "Imported"}')
    with memex.open() as mx:
        mx.kb().store("From Python")
        mx.kb().ingest(io.BytesIO(b"A stream"))
        assert mx.kb().folders() == {ALPHA: 3, f"{ALPHA}/docs": 1, "/": 4}
    assert "either" in cli("store", "Both", "--global", "--folder", "work", code=2)


def test_what_supersedes_a_global_fact_is_global(cli, alpha):
    old = cli("remember", "I prefer tabs", "--global", "--json")
    assert cli("remember", "I prefer spaces", "--supersedes", old["uri"]).count("for every project") == 1


def test_a_file_is_never_copied(cli, alpha, plain_kb, monkeypatch):
    plain_kb.ingest_folder(".")
    [first] = plain_kb.ls()
    assert cli("ingest", ".", "--json")["elsewhere"] == 1
    assert cli("ingest", "docs/deploy.md", "--json")["folder"] == "docs"
    cli("ingest", ".", "--move")
    assert plain_kb.folders() == {f"{ALPHA}/docs": 1}
    monkeypatch.chdir(alpha.rename(alpha.with_name("moved")))
    assert cli("ingest", "docs", "--json")["unchanged"] == 1
    cli("ingest", "docs/deploy.md", "--global")
    assert [(source.uri, source.folder) for source in plain_kb.ls()] == [(first.uri, "")]


@pytest.mark.parametrize("redact", [False, True])
def test_a_file_that_was_forgotten_outside_the_project_stays_forgotten(cli, alpha, plain_kb, redact):
    plain_kb.ingest_folder(".")
    plain_kb.forget(plain_kb.ls()[0].uri, redact=redact)
    cli("ingest", ".")
    assert plain_kb.ls() == []


def test_a_repository_that_is_ingested_from_outside_gets_its_files(cli, alpha, monkeypatch):
    monkeypatch.chdir(alpha.parent)
    assert cli("ingest", "alpha").endswith(f" in {ALPHA}\n")
    assert "folder" not in cli("store", "I prefer tabs", "--json")
