import pytest
import yaml

import memex
from tests.vault.files import snapshot, text, write


def properties(root, path):
    return yaml.safe_load(text(root, path).split("---\n")[1])


@pytest.fixture
def filled(plain_kb):
    memory = plain_kb.store("Wren works on Atlas", folder="work", tags=["big news"], at="2026-03-01")
    plain_kb.remember("Atlas uses Redis", evidence=memory.uri)
    plain_kb.ingest("---\ntags: [own]  # mine\n---\nText", title='../a: "b"\n[c]', uri="one")
    plain_kb.ingest("Other", title='../a: "b"\n[c]', uri="two")
    plain_kb.ingest("x = '```[[no]]'", kind="code", title="x.py")
    return plain_kb


def test_an_export_is_a_vault_with_provenance_and_no_broken_link(filled, root):
    filled.export(root, format="markdown")
    memory = properties(root, "work/2026-03-01 Wren works on Atlas.md")
    assert filled.read(memory["memex"]).content == "Wren works on Atlas"
    assert (memory["trust"], memory["at"][:10], memory["tags"]) == ("user", "2026-03-01", ["big-news"])
    assert sorted(memory["entities"]) == ["[[Entities/Atlas|Atlas]]", "[[Entities/Wren|Wren]]"]
    assert "- uses [[Entities/Redis|Redis]]" in text(root, "Entities/Atlas.md")
    assert properties(root, "Facts/Atlas uses Redis.md")["evidence"][0].startswith("[[work/2026-03-01 Wren")
    assert properties(root, "a b c.md")["title"] == '../a: "b"\n[c]'
    assert "tags: [own]  # mine\n" in text(root, "a b c.md")
    assert len(list(root.glob("a b c*.md"))) == 2
    (report,) = filled.vaults.lint(root)
    assert ([each.link for each in report.broken_links], report.warnings) == ([], [])


def test_ingesting_it_again_adds_nothing(filled, root):
    written, before = filled.export(root, format="markdown").written, filled.stats().total_revisions
    assert filled.ingest_folder(root).unchanged == written
    assert filled.ingest(root / "Entities/Atlas.md").unchanged
    assert filled.stats().total_revisions == before
    write(root, {"Entities/Atlas.md": text(root, "Entities/Atlas.md") + "My own remark"})
    assert filled.ingest_folder(root).added == 1


def test_it_overwrites_and_removes_only_what_it_wrote(filled, root):
    write(root, {"Entities/Wren.md": "mine"})
    assert filled.export(root, format="markdown").kept == ["Entities/Wren.md"]
    write(root, {"Entities/Atlas.md": "edited"})
    filled.forget("two")
    again = filled.export(root, format="markdown")
    assert (sorted(again.kept), again.written, again.removed) == (
        ["Entities/Atlas.md", "Entities/Wren.md"],
        0,
        1,
    )
    assert (text(root, "Entities/Wren.md"), text(root, "Entities/Atlas.md")) == ("mine", "edited")


def test_exporting_into_an_attached_vault_does_not_feed_on_itself(filled, root):
    write(root, {"Mine.md": "[[Atlas]]", "a/b/Atlas.md": ""})
    filled.vaults.add(root)
    filled.export(root / "Memex", format="markdown")
    first = snapshot(root).keys()
    filled.export(root / "Memex", format="markdown")
    assert snapshot(root).keys() == first
    assert filled.vaults.explore("Mine").outlinks[0].resolved_path == "a/b/Atlas.md"


def test_ingesting_a_vault_keeps_its_folders_and_tags(plain_kb, root):
    write(root, {"a/b/Note.md": "---\ntags: [ops]\n---\nText #in/box", ".obsidian/x.md": "x"})
    plain_kb.ingest_folder(root, tags=["given"])
    assert [(each.folder, each.tags) for each in plain_kb.ls()] == [("a/b", ["given", "in/box", "ops"])]
    with pytest.raises(memex.InvalidInputError, match="markdown"):
        plain_kb.export(root, format="docx")


@pytest.mark.parametrize(
    ("own", "status"),
    [
        ("tags: [clay]  # why\nstatus: draft\n", "draft"),
        ('{"status": "draft", "cone": 6}\n', "draft"),
        ("  status: draft\n", "draft"),
        ("status: draft\nmemex: memo://source/old\n", "draft"),
        ("", None),
        ("status: [broken\n", None),
    ],
)
def test_a_note_has_one_block_of_properties(plain_kb, root, own, status):
    address = plain_kb.ingest(f"---\n{own}---\nFire on Friday.\n", title="Plan").uri
    plain_kb.export(root, format="markdown")
    found, note = properties(root, "Plan.md"), (root / "Plan.md").read_text()
    assert (found["memex"], found["kind"], found.get("status")) == (address, "doc", status)
    assert note.splitlines().count("---") == 2
    assert all(kept in note for kept in ("# why", "[broken") if kept in own)
    assert plain_kb.ingest_folder(root).added == 0
