import os
import shutil

import pytest

import memex
from memex.domain import limits
from tests.helpers import found, holding, start_python
from tests.vault.files import paths, snapshot, write


def test_indexing_never_changes_a_note(plain_kb, root):
    write(root, {"A.md": "---\r\ntags: ops\r\n---\r\n[[B]]", "B.md": b"\xff\xfe\x00", "c/d.png": "x"})
    before, stamps = snapshot(root), [file.stat().st_mtime_ns for file in (root, *root.rglob("*"))]
    plain_kb.vaults.add(root)
    plain_kb.vaults.lint()
    plain_kb.vaults.remove(root)
    assert snapshot(root) == before
    assert [file.stat().st_mtime_ns for file in (root, *root.rglob("*"))] == stamps
    assert (plain_kb.stats().total_passages, plain_kb.graph.entities(), plain_kb.vaults.list()) == (0, [], [])


def test_broken_properties_are_named_and_everything_is_indexed(attach):
    kb = attach(
        {
            "Bad.md": "---\ntitle: Plan: phase two\n---\nquartz",
            "Year.md": "---\ntitle: 2024\ntags: ops\naliases: [no, 12:30]\n---\nquartz #in/box",
        }
    )
    result = kb.vaults.search(keywords=["quartz"])
    assert sorted(note.path for note in result.notes) == ["Bad.md", "Year.md"]
    assert result.warning.startswith("Bad.md: its properties are not valid YAML at line 2")
    note = kb.vaults.explore("year").note
    assert (note.title, note.aliases, note.tags) == ("2024", ["no", "12:30"], ["ops", "in/box"])
    assert [hit.source_uri for hit in kb.search("quartz", tags=["OPS", "in"]).results] == ["Year.md"]


def test_similar_file_names_stay_apart(attach):
    names = ["road map.md", "road-map.md", "road_map.md"]
    kb = attach(dict.fromkeys(names, "The quartz milestones"))
    assert sorted(paths(kb, "quartz")) == names
    assert sorted(hit.source_uri for hit in kb.search("quartz").results) == names


def test_every_call_catches_up(attach, root):
    kb = attach({"A.md": "quartz #old", "B.md": "basalt"})
    address, status = kb.search("quartz").results[0].uri, (root / "A.md").stat()
    write(root, {"A.md": "marble #new"})
    os.utime(root / "A.md", ns=(status.st_atime_ns, status.st_mtime_ns))
    (root / "B.md").unlink()
    assert (found(kb, "quartz"), found(kb, "basalt")) == ([], [])
    assert (kb.read(address).content, kb.describe(address).tags) == ("marble #new", ["new"])
    assert len(kb.history(address).revisions) == 1


def test_a_missing_folder_is_no_mass_deletion_and_can_move(attach, root):
    kb = attach({"A.md": "quartz", "B.md": "basalt"})
    address, vault_id = kb.search("quartz").results[0].uri, kb.vaults.list()[0].id
    elsewhere = root.rename(root.with_name("elsewhere"))
    with pytest.raises(memex.NotFoundError, match="is missing"):
        kb.vaults.search("quartz")
    assert "is missing" in kb.search("quartz").reason
    assert [(vault.missing, vault.notes) for vault in kb.vaults.list()] == [(True, 2)]
    moved = kb.vaults.add(elsewhere)
    assert (moved.id, moved.moved_from) == (vault_id, str(root))
    (hit,) = kb.search("quartz").results
    assert (hit.uri, hit.metadata) == (address, {"vault": str(elsewhere)})


def test_an_unmounted_drive_is_no_mass_deletion(attach, root):
    kb = attach({f"{number}.md": "quartz" for number in range(20)})
    shutil.rmtree(root)
    root.mkdir()
    with pytest.raises(memex.NotFoundError, match="suddenly empty"):
        kb.vaults.search("quartz")
    assert kb.vaults.list()[0].notes == 20


def test_what_is_skipped(attach, root, tmp_path):
    write(tmp_path, {"outside/Secret.md": "quartz"})
    (root / "Leak.md").symlink_to(tmp_path / "outside/Secret.md")
    (root / "leaks").symlink_to(tmp_path / "outside")
    (root / "loop").symlink_to(root)
    (root / "Inside.md").symlink_to("Kept.md")
    os.mkfifo(root / "Pipe.md")
    skipped = [".obsidian/A.md", ".trash/A.md", "private/A.md", "x.draft.md", "sub/Local.md", "a.txt"]
    rules = {".memexignore": "private/\r\n*.draft.md\r\n", "sub/.memexignore": "Local.md\n!y.draft.md"}
    kb = attach(dict.fromkeys([*skipped, "Kept.md", "sub/y.draft.md"], "quartz") | rules)
    assert sorted(paths(kb, "quartz")) == ["Inside.md", "Kept.md", "sub/y.draft.md"]
    write(root, {".memexignore": "*\n!private/\n!A.md"})
    assert paths(kb, "quartz") == ["private/A.md"]


def test_a_folder_that_cannot_be_listed_keeps_its_notes(attach, root):
    kb = attach({"sub/A.md": "quartz"})
    write(root, {"sub/.memexignore": b"\x81\x81", "sub/New.md": "quartz"})
    result = kb.vaults.search(keywords=["quartz"])
    assert [note.path for note in result.notes] == ["sub/A.md"]
    assert "sub/.memexignore" in result.warning


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_notes_as_people_save_them(attach, encoding, line_end):
    text = "---\ntags: [café]\n---\n# Crème\n\nSee [[B]]\n"
    kb = attach({"A.MD": text.replace("\n", line_end).encode(encoding), "B.md": ""})
    explored = kb.vaults.explore("A")
    assert (explored.note.content, explored.note.tags) == (text, ["café"])
    assert [link.resolved_path for link in explored.outlinks] == ["B.md"]


def test_what_cannot_be_read_is_named_and_the_rest_go_on(attach, root, monkeypatch):
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", 4096)
    bad = {
        "Legacy.md": "quartz Привет, мир".encode("cp1251"),
        "Blob.md": bytes(range(256)),
        "Huge.md": "quartz " * 999,
    }
    kb = attach(bad | {"Empty note.md": "", "Good.md": "quartz [[Legacy]]"})
    assert [warning.split()[0] for warning in kb.vaults.list()[0].warnings] == [
        "Blob.md",
        "Huge.md",
        "Legacy.md:",
    ]
    assert (paths(kb, "quartz"), paths(kb, "empty note")) == (["Good.md"], ["Empty note.md"])
    with pytest.raises(memex.InvalidInputError, match="save it as UTF-8"):
        kb.vaults.explore("Legacy")
    write(root, {"Legacy.md": "quartz café", "Good.md": b"quartz \x81 [[Legacy]]"})
    assert paths(kb, "quartz") == ["Legacy.md"]


def test_links_follow_the_files_that_come_and_go(attach, root):
    kb = attach({"Hub.md": "[[Plan]] ![[pic.png]] [[Hub#Top]] [[Plan]]", "pic.png": "", "Lone.md": ""})

    def backlinks(note):
        return [link.path for link in kb.vaults.explore(note).backlinks]

    assert [link.resolved_path for link in kb.vaults.explore("Hub").outlinks] == [None, "pic.png", "Hub.md"]
    assert [(each.source, each.link) for each in kb.vaults.lint()[0].broken_links] == [("Hub.md", "Plan")]
    write(root, {"a/Plan.md": "one", "b/Plan.md": "two"})
    assert kb.vaults.explore("Hub").outlinks[0].resolved_paths == ["a/Plan.md", "b/Plan.md"]
    (report,) = kb.vaults.lint()
    assert (report.ambiguous_titles, report.orphans) == ({"Plan": ["a/Plan.md", "b/Plan.md"]}, ["Lone.md"])
    with pytest.raises(memex.InvalidInputError, match=r"ambiguous.*a/Plan\.md, b/Plan\.md"):
        kb.vaults.explore("plan")
    (root / "b/Plan.md").rename(root / "Plan.md")
    assert (backlinks("Plan.md"), backlinks("a/Plan"), backlinks("Hub")) == (["Hub.md"], [], [])
    (root / "Plan.md").unlink()
    assert backlinks("plan") == ["Hub.md"]


def test_links_are_edges_of_the_graph(attach, root):
    kb = attach({"Atlas.md": "See [[sub/Borealis|it]] and ![[pic.png]]", "sub/Borealis.md": "x"})
    assert [node.name for node in kb.graph.traverse("Atlas").nodes] == ["Atlas", "Borealis"]
    explored = kb.graph.explore("sub/Borealis.md")
    assert (explored.entity.name, explored.note.backlinks[0].path) == ("Borealis", "Atlas.md")
    assert kb.facts() == []
    write(root, {"Atlas.md": "Nothing"})
    kb.status()
    assert holding(kb) == set()


def test_an_edited_note_keeps_what_was_decided_about_the_names_that_it_still_gives(attach, root):
    kb = attach({"Atlas.md": "See [[Borealis]], [[Northern lights]] and [[Cassini]]"})
    kb.jobs.run()
    kb.graph.alias("Atlas", "Map book")
    merged = kb.graph.merge("Northern lights", "Borealis").uri
    write(root, {"Atlas.md": "Now see only [[Borealis]] and [[Northern lights]]"})
    kb.status()
    assert {entity.name for entity in kb.graph.entities()} == {"Atlas", "Borealis"}
    assert (kb.graph.entity("Map book").name, kb.graph.entity("Northern lights").uri) == ("Atlas", merged)


def test_a_note_is_changed_only_through_its_file(attach):
    kb = attach({"A.md": "quartz"})
    for change in (kb.forget, kb.delete, lambda uri: kb.update(uri, "other")):
        with pytest.raises(memex.NotAllowedError, match="file in a vault"):
            change("A.md")


def test_a_fact_outlives_the_note_that_it_cites(attach, root):
    kb = attach({"A.md": "quartz", "B.md": ""})
    fact = kb.remember("The bench is stone", evidence="A.md")
    write(root, {"A.md": "marble"})
    assert kb.read(kb.describe(fact.uri).evidence[0]).content == "marble"
    (root / "A.md").unlink()
    assert found(kb, "bench") == ["The bench is stone"]


def test_only_the_process_that_names_a_vault_searches_it(plain_kb, root, monkeypatch):
    write(root, {"Atlas.md": "quartz [[Borealis]]"})
    plain_kb.store("a quartz memory")
    assert found(plain_kb, "quartz", vault=root) == ["quartz [[Borealis]]"]
    assert (found(plain_kb, "quartz"), holding(plain_kb)) == (["a quartz memory"], set())
    monkeypatch.setenv("MEMEX_VAULTS", os.pathsep.join([str(root), "~"]))
    with memex.open() as other:
        assert len(found(other.kb(), "quartz")) == 2
        assert other.create_kb("apart").vaults.visible() == []
    plain_kb.vaults.add(root)
    assert (len(found(plain_kb, "quartz")), holding(plain_kb)) == (2, {"Atlas links to Borealis"})


def test_processes_that_index_at_once_store_each_note_once(plain_kb, root):
    write(root, {f"{number}.md": f"quartz [[{number + 1}]]" for number in range(40)})
    code = "import sys, memex; print(len(memex.open().kb().vaults.lint(sys.argv[1])[0].broken_links))"
    for child in [start_python(code, root) for _ in range(3)]:
        assert child.communicate() == ("1\n", "")
    assert plain_kb.stats().total_passages == 40


def test_a_project_file_may_name_only_vaults_in_its_tree(no_model, root, tmp_path):
    for named, visible in (("docs", [str((tmp_path / "work/docs").resolve())]), (root.as_posix(), [])):
        write(tmp_path / "work", {"memex.toml": f'vaults = ["{named}"]'})
        with memex.open() as mx:
            assert mx.kb().vaults.visible() == visible


def test_keywords_all_match_or_lift_and_pages_are_stable(attach):
    filler = "\n\n# Next\n\n"
    notes = {f"N{number}.md": f"quartz {'stone ' * number}" for number in range(12)}
    kb = attach(notes | {"Both.md": f"quartz{filler}in C++", "C.md": "quartz in C", "Only.md": "C++"})
    assert paths(kb, "quartz", "c++") == ["Both.md"]
    assert paths(kb, '"', "quartz") == []
    assert kb.vaults.search("quartz", keywords=["C++"]).notes[0].path == "Both.md"
    for query, words in (("quartz", []), (None, ["quartz"])):
        pages = [paths(kb, *words, query=query, limit=5, page=page) for page in (1, 2, 3, 4)]
        assert [path for page in pages for path in page] == paths(kb, *words, query=query)
        assert list(map(len, pages)) == [5, 5, 4, 0]
