import hashlib
import json
import os

import pytest

import memex
from tests.vault.files import snapshot, text, write


def test_every_link_follows_and_nothing_else_changes(attach, root):
    follow = (
        "---\nup: \"[[{0}]]\"  # why\nsee: ['[x]({0}.md)']\n---\n"
        "[[{0}]] [[{1}|our plan]] [[{0}#Risks]] ![[{0}]] [x]({0}.md) [y](<{0}.md#^id> 'Plan') [[ {0}.md ]]\n"
        "%% [[{0}]] %%\n\n| a |\n|---|\n| [[{0}\\|b]] |\n\n[id]: ./{0}.md\n"
    )
    stay = (
        "\n[[Planning]] [[other/Plan]] `[[Plan]]` Plan [x](https://example.org/Plan.md)\n```\n[[Plan]]\n```"
    )
    card = '{{"nodes": [{{"type": "file", "file":"{}.md"}}]}}'
    kb = attach(
        {
            "Plan.md": "[[Plan#Risks]] [[#Risks]]",
            "Hub.md": follow.format("Plan", "plan") + stay,
            "Board.canvas": card.format("Plan"),
            "other/Plan.md": "[[./Plan]]",
            "Planning.md": "",
        }
    )
    before, address = snapshot(root), kb.describe("Plan.md").uri
    result = kb.vaults.rename("Plan", "Roadmap")
    assert (result.new_path, result.updated_files) == ("Roadmap.md", ["Board.canvas", "Hub.md", "Roadmap.md"])
    del before["Plan.md"]
    assert snapshot(root) == before | {
        "Roadmap.md": b"[[Roadmap#Risks]] [[#Risks]]",
        "Hub.md": (follow.format("Roadmap", "Roadmap") + stay).encode(),
        "Board.canvas": card.format("Roadmap").encode(),
    }
    assert kb.describe("Roadmap.md").uri == address
    assert [link.path for link in kb.vaults.explore("Roadmap").backlinks] == ["Hub.md"]


def test_a_name_is_spelt_as_each_place_needs(attach, root):
    kb = attach({"A.md": "", "B.md": "---\nup: '[[A]]'\n---\n[[A]] [x](A.md) [x](<A.md>)"})
    kb.vaults.rename("A", "Wren's 100% (é")
    assert text(root, "B.md") == (
        "---\nup: '[[Wren''s 100% (é]]'\n---\n"
        "[[Wren's 100% (é]] [x](Wren's%20100%25%20%28é.md) [x](<Wren's 100%25 %28é.md>)"
    )


def test_a_note_keeps_its_habit_of_percent_encoding(attach, root):
    saved = "[x](%c3%a9/Zo%C3%AB%20%281%29.md) [y](Caf%C3%A9%20%282%29.md)"
    kb = attach({"é/Zoë (1).md": "", "B.md": saved})
    kb.vaults.rename("Zoë (1)", "A")
    assert text(root, "B.md").startswith("[x](%c3%a9/A.md)")
    kb.vaults.rename("A", "Zoë (1)")
    assert text(root, "B.md") == saved


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_file_keeps_its_encoding_line_ends_and_mode(attach, root, encoding):
    saved = "café\r\n[[{}]]\rmixed\n  "
    kb = attach({"A.md": "", "B.md": saved.format("A").encode(encoding)})
    (root / "B.md").chmod(0o640)
    kb.vaults.rename("A", "Z")
    assert (root / "B.md").read_bytes() == saved.format("Z").encode(encoding)
    assert (root / "B.md").stat().st_mode & 0o777 == 0o640


def test_ambiguous_links_are_skipped_and_reported(attach, root):
    kb = attach(
        {"a/Plan.md": "", "b/Plan.md": "", "Hub.md": "[[Plan|x]] [[a/Plan]]", "a/Near.md": "[[Plan]]"}
    )
    result = kb.vaults.rename("a/Plan", "Roadmap")
    assert (text(root, "Hub.md"), text(root, "a/Near.md")) == ("[[Plan|x]] [[a/Roadmap]]", "[[Roadmap]]")
    assert [(each.source, each.link) for each in result.skipped_ambiguous] == [("Hub.md", "[[Plan|x]]")]
    assert "ambiguous" in result.warning


def test_a_new_name_captures_no_link_and_loses_none(attach, root):
    kb = attach({"A.md": "", "sub/Plan.md": "", "x/B.md": "", "Hub.md": "[[Plan]] [[A]] [[B]]"})
    kb.vaults.rename("A", "Plan")
    kb.vaults.rename("B", "Plan")
    assert text(root, "Hub.md") == "[[sub/Plan]] [[Plan]] [[x/Plan]]"


def test_a_move_mends_relative_links_both_ways(attach, root):
    kb = attach(
        {"a/A.md": "![](pic.png) [[../B]] [[B]]", "a/pic.png": "", "B.md": "[x](a/A.md) [[A]] [[a/A]]"}
    )
    assert kb.vaults.rename("A", "x/y/", move=True).new_path == "x/y/A.md"
    assert text(root, "x/y/A.md") == "![](../../a/pic.png) [[../../B]] [[B]]"
    assert text(root, "B.md") == "[x](x/y/A.md) [[A]] [[x/y/A]]"


def test_only_the_case_changes(attach, root):
    attach({"plan.md": "", "B.md": "[[plan]]"}).vaults.rename("plan", "Plan.md")
    assert snapshot(root) == {"Plan.md": b"", "B.md": b"[[Plan]]"}


def test_a_dry_run_lists_the_edits(attach, root):
    kb = attach({"A.md": "", "B.md": "one\n[[A]]\n"})
    before, result = snapshot(root), kb.vaults.rename("A", "Z", dry_run=True)
    assert result.diff.endswith("--- a/B.md\n+++ b/B.md\n@@ -2 +2 @@\n-[[A]]\n+[[Z]]")
    assert snapshot(root) == before


def test_ignored_notes_are_left_alone_and_counted(attach, root):
    result = attach({"A.md": "", "own/B.md": "[[A]]", ".memexignore": "own/"}).vaults.rename("A", "Z")
    assert text(root, "own/B.md") == "[[A]]"
    assert result.warning == "ignored notes that still link to the old name: 1"


def test_refusals_come_before_any_edit(attach, root):
    (root / "Alias.md").symlink_to("Real.md")
    (root / "out").symlink_to(root.parent)
    files = {"A.md": "", "B.md": "---\nup: [[A]]\n---\n", "Cafe\u0301.md": "", "Old.md": b"\xe9 [[A]]"}
    kb = attach(files | {"Real.md": "", ".memexignore": "own/"})
    before = snapshot(root)
    for name, cause in {
        **dict.fromkeys(["B", "b.md", "Caf\u00e9"], "already exists"),
        **dict.fromkeys(
            ["a#b", "a|b", "a:b", "[a]", "a\\b", "a\nb", ".a", "a.", "NUL", "é" * 200], "be a name"
        ),
        **dict.fromkeys(["../A", "x/../../A", ".obsidian/A", "out/A", "B.md/A"], "folder|be a name"),
        "A": "that name already",
        " ": "empty",
        "own/A": "memexignore",
        "@home": "break the markup",
        "Zoë": "Old.md links to it but is not UTF-8",
    }.items():
        with pytest.raises(memex.InvalidInputError, match=cause):
            kb.vaults.rename("A", name, move=True)
    with pytest.raises(memex.InvalidInputError, match="stays in its folder"):
        kb.vaults.rename("A", "sub/A")
    with pytest.raises(memex.InvalidInputError, match="symbolic link"):
        kb.vaults.rename("Real", "Z")
    assert snapshot(root) == before


@pytest.mark.parametrize(("locked", "mode"), [("sub/C.md", 0o444), ("sub", 0o555), ("A.md", 0o444)])
def test_a_read_only_file_changes_nothing(attach, root, locked, mode):
    kb = attach({"A.md": "", "B.md": "[[A]]", "sub/C.md": "[[A]]"})
    before = snapshot(root)
    (root / locked).chmod(mode)
    with pytest.raises(memex.NotAllowedError, match=f"{locked} is read-only"):
        kb.vaults.rename("A", "Z")
    assert snapshot(root) == before


@pytest.mark.parametrize("path", ["B.md", "C.md", "Quiet.md", "Z.md"])
@pytest.mark.parametrize("swaps_before", [1, 2, 3])
def test_an_edit_meanwhile_survives_and_nothing_else_changes(attach, root, monkeypatch, path, swaps_before):
    kb = attach({"A.md": "", "B.md": "[[A]]", "C.md": "[[a]]", "Quiet.md": ""})
    before, calls, replace = snapshot(root), [], os.replace

    def replace_beside_an_editor(source, target):
        calls.append(target)
        if len(calls) == swaps_before:
            with (root / path).open("a") as file:
                file.write(" typed [[A]]")
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_beside_an_editor)
    with pytest.raises(memex.InvalidInputError, match=f"{path} changed during the rename"):
        kb.vaults.rename("A", "Z")
    assert snapshot(root) == before | {path: before.get(path, b"") + b" typed [[A]]"}


def test_a_disk_that_fills_changes_nothing(attach, root, monkeypatch):
    kb = attach({"A.md": "", "B.md": "[[A]]"})
    before = snapshot(root)

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "rename", full)
    with pytest.raises(memex.StorageError, match=r"No space left.*undone"):
        kb.vaults.rename("A", "new/Z", move=True)
    assert (snapshot(root), (root / "new").exists()) == (before, False)


def leave_a_journal(root, path, format=1):
    """As the first release writes it, after one file's link has been rewritten."""
    before, after = (hashlib.sha256(data).hexdigest() for data in (b"[[A]]", b"[[Z]]"))
    step = {"path": path, "before": before, "after": after, "originals": {"Z": "A"}}
    plan = {"format": format, "old": "A.md", "new": "Z.md", "new_folders": [], "steps": [step]}
    write(root, {".memex-rename/plan.json": json.dumps(plan), ".memex-rename/0.old": "[[A]]", path: "[[Z]]"})


def test_a_journal_of_format_1_is_undone(attach, root):
    kb = attach({"A.md": ""})
    leave_a_journal(root, "B.md")
    kb.vaults.lint()
    assert snapshot(root) == {"A.md": b"", "B.md": b"[[A]]"}


@pytest.mark.parametrize(
    ("path", "format", "cause"), [("../outside.md", 1, "not the journal of a rename"), ("B.md", 2, "newer")]
)
def test_a_journal_that_points_outside_or_is_newer_is_not_obeyed(attach, root, path, format, cause):
    kb = attach({"A.md": ""})
    leave_a_journal(root, path, format)
    with pytest.raises(memex.StorageError, match=cause):
        kb.vaults.lint()
    assert text(root, path) == "[[Z]]"
