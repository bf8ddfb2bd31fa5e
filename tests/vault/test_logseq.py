import pytest

from memex.storage.schema import format_2
from tests.vault.files import paths, text, write

LINKS = [
    "kiln/shelves",
    "Why raku?",
    "Glaze: tenmoku",
    "Iron glaze",
    "Black",
    "Mar 2nd, 2026",
    "Mon, 02.03.2026",
]
GRAPH = {
    "pages/Index.md": "".join(f"- [[{link}]]\n" for link in LINKS),
    "pages/Kiln___Shelves.md": "- Cordierite",
    "pages/Why raku%3F.md": "- Speed",
    "pages/glaze.md": "title:: Glaze: tenmoku\nalias:: [[Iron glaze]], Black\ntags:: high fire, #iron",
    "journals/2026_03_02.md": "- Fired\n  title:: A block's own",
    "logseq/config.edn": ';; :journal/page-title-format "yyyy"\n{:journal/page-title-format "E, dd.MM.yyyy"}',
    "logseq/bak/pages/Index.md": "- An old copy",
}


def backlinks(kb, note):
    return [link.path for link in kb.vaults.explore(note).backlinks]


def test_links_reach_pages_by_their_names(attach):
    kb = attach(GRAPH)
    assert [link.resolved_path for link in kb.vaults.explore("Index").outlinks] == [
        "pages/Kiln___Shelves.md",
        "pages/Why raku%3F.md",
        *["pages/glaze.md"] * 3,
        *["journals/2026_03_02.md"] * 2,
    ]
    [lint] = kb.vaults.lint()
    assert (lint.broken_links, lint.orphans) == ([], [])
    glaze = kb.vaults.explore("iron glaze").note
    assert (glaze.title, glaze.tags) == ("Glaze: tenmoku", ["high fire", "iron"])
    assert kb.vaults.explore("Kiln/Shelves").note.title == "Kiln/Shelves"
    assert backlinks(kb, "Mar 2nd, 2026") == ["pages/Index.md"]


def test_links_follow_a_name_that_comes_or_goes(attach, root):
    kb = attach({"Index.md": "[[Ash]]", "glaze.md": "- Green"})
    for page, linking in (("alias:: Ash\n", ["Index.md"]), ("alias:: Celadon\n", [])):
        write(root, {"glaze.md": page})
        assert backlinks(kb, "glaze") == linking


def test_a_rename_rewrites_a_link_by_page_name(attach, root):
    kb = attach(GRAPH)
    kb.vaults.rename("Kiln/Shelves", "Kiln___Racks")
    kb.vaults.rename("glaze", "tenmoku")
    assert text(root, "pages/Index.md") == GRAPH["pages/Index.md"].replace("kiln/shelves", "Kiln/Racks")
    assert kb.vaults.lint()[0].broken_links == []


def test_a_title_property_is_the_title_and_no_target(attach, tmp_path):
    kb = attach({"a/z17.md": "---\ntitle: Firing plan\n---\n# Notes\nFriday", "b.md": "[[Firing plan]]"})
    assert (
        kb.search("firing friday").results[0].title
        == kb.vaults.explore("firing plan").note.title
        == "Firing plan"
    )
    assert paths(kb, "z17") == ["a/z17.md"]
    assert [link.link for link in kb.vaults.lint()[0].broken_links] == ["Firing plan"]
    kb.export(tmp_path / "out", format="markdown")
    assert "Friday" in text(tmp_path / "out", "a/z17.md")


@pytest.mark.parametrize("title", ["{{title}}", '"<% tp.file.title %>"', "", "x" * 5000], ids=len)
def test_an_unusable_title_leaves_the_files_name(attach, title):
    assert attach({"Plan.md": f"---\ntitle: {title}\n---\n"}).vaults.explore("Plan").note.title == "Plan"


def test_what_is_left_out_is_counted_and_named(cli, root):
    write(root, GRAPH | {"a.txt": "x", "b.org": "x", **{f"assets/{number}.pdf": "x" for number in range(6)}})
    assert cli("vault", "add", root, "--async").splitlines()[1:5] == [
        "Left out 8 files, as only .md is indexed; memex ingest reads documents:",
        "  1 .org: b.org",
        f"  6 .pdf: {', '.join(f'assets/{number}.pdf' for number in range(5))} and 1 more (see --json)",
        "  1 .txt: a.txt",
    ]


def test_notes_that_format_1_indexed_get_their_titles_and_names(attach):
    kb = attach(GRAPH)
    with kb._context.db.write() as tx:
        tx.run("DELETE FROM note_links WHERE ordinal < 0")
        tx.run("UPDATE revisions SET title = 'its file'")
        format_2._mark_notes_to_read_again(tx)
    assert kb.vaults.lint()[0].broken_links == []
    assert kb.vaults.explore("Black").note.title == "Glaze: tenmoku"
