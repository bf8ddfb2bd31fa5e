import os
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from memex import InvalidInputError
from tests.vault.files import write

RAKU = "Raku is fired fast. The pots come out hot. Sawdust blackens the clay. Wear gloves."
FILES = {"rota.md": "The kiln is fired on Tuesdays.", "old.md": "The host is pelican.", "a/raku.md": RAKU}


@pytest.fixture
def root(plain_kb):
    write(Path("d"), FILES)
    plain_kb.ingest_folder("d")
    return Path("d").resolve()


def live(kb):
    """The address of each current file, by its path from the working directory."""
    start = f"{Path.cwd().resolve().as_uri()}/"
    return {source.source_uri.removeprefix(start): source.uri for source in kb.ls(limit=100)}


def test_a_deleted_file_is_retired_until_it_comes_back(plain_kb, root, cli):
    address, before = live(plain_kb)["d/old.md"], datetime.now(UTC)
    (root / "old.md").unlink()
    assert f"Retired 1 missing file; undo with: memex facts restore URI\n  d/old.md  {address}" in cli(
        "ingest", "d"
    )
    assert not plain_kb.search("pelican").results
    assert plain_kb.search("pelican", as_of=before).results
    assert plain_kb.describe(address).retired_at > before
    assert plain_kb.ingest_folder(root).retired == {}
    for ingest in (lambda: plain_kb.ingest_folder(root), lambda: plain_kb.ingest(root / "old.md")):
        write(root, FILES)
        ingest()
        assert live(plain_kb)["d/old.md"] == address
        (root / "old.md").unlink()
        assert plain_kb.ingest_folder(root).retired == {str(root / "old.md"): address}
    cli("facts", "restore", address)
    report = plain_kb.ingest_folder(root)
    assert (report.retired, report.warning, live(plain_kb)["d/old.md"]) == ({}, None, address)


def test_what_a_retired_file_stated_ends(plain_kb, root):
    write(root, {"team.md": "Wren works at Acme."})
    plain_kb.ingest_folder(root, kind="note")
    assert len(plain_kb.facts()) == 1
    (root / "team.md").unlink()
    plain_kb.ingest_folder(root, kind="note")
    assert plain_kb.facts() == []


def test_a_renamed_file_keeps_its_record(plain_kb, root):
    before = live(plain_kb)
    write(root, {"b/fast.md": RAKU.replace("Wear gloves", "Wear a mask")})
    shutil.rmtree(root / "a")
    (root / "old.md").rename(root / "b/hosts.md")
    report = plain_kb.ingest_folder(root)
    assert (report.added, report.retired, len(report.renamed)) == (0, {}, 2)
    moved = {"d/b/fast.md": before.pop("d/a/raku.md"), "d/b/hosts.md": before.pop("d/old.md")}
    assert live(plain_kb) == before | moved
    described = [plain_kb.describe(address) for address in moved.values()]
    assert [(source.folder, source.title) for source in described] == [("b", "fast"), ("b", "hosts")]
    assert plain_kb.history(moved["d/b/fast.md"]).revisions[0].content == RAKU
    write(root, {"old.md": "Another file of that name."})
    assert plain_kb.ingest_folder(root).added == 1
    assert plain_kb.search("pelican").results


def test_notes_from_one_template_are_not_renames(plain_kb, root):
    template = "Check the kiln log. Sweep the studio floor. Order what is low.\n"
    write(root, {"monday.md": template + "Rain."})
    plain_kb.ingest_folder(root)
    (root / "monday.md").unlink()
    write(root, {"tuesday.md": template + "Sun.", "friday.md": template + "Fog."})
    report = plain_kb.ingest_folder(root)
    assert (report.added, report.renamed, len(report.retired)) == (2, {}, 1)


def test_a_renamed_folder_is_followed_and_one_shared_file_is_not(plain_kb, root):
    before = live(plain_kb)
    root.rename("e")
    write(Path("other"), {"old.md": FILES["old.md"]})
    assert plain_kb.ingest_folder("other").added == 1
    write(Path("e"), {"rota.md": "Fridays."})
    assert len(plain_kb.ingest_folder("e").renamed) == 3
    assert live(plain_kb).items() > {(f"e{path[1:]}", address) for path, address in before.items()}


def test_a_file_that_moved_between_two_given_folders_is_followed(plain_kb, root, cli):
    address = live(plain_kb)["d/a/raku.md"]
    write(root, {"a/stays.md": "Stays.", "b/raku.md": RAKU})
    (root / "a/raku.md").unlink()
    report = cli("ingest", "d/a", "d/b", "--json")
    assert (report.get("retired"), live(plain_kb)["d/b/raku.md"]) == (None, address)


def test_a_forgotten_file_stays_forgotten_under_a_new_name(plain_kb, root):
    plain_kb.forget(live(plain_kb)["d/old.md"])
    (root / "old.md").rename(root / "new.md")
    assert plain_kb.ingest_folder(root).added == 0
    assert not plain_kb.search("pelican").results


def test_a_narrower_run_retires_nothing(plain_kb, root, cli):
    before = live(plain_kb)
    (root / "old.md").unlink()
    write(Path("d2"), {"x.md": "Beside it."})
    for arguments in (["d/a"], ["d/rota.md", "d/a/raku.md"], ["d2"], ["d", "--folder", "copy"]):
        assert "Retired" not in cli("ingest", *arguments)
    assert plain_kb.ingest_folder(root, trust="agent").retired == {}
    write(root, {"old.md": b"\0\1\2" * 9, ".memexignore": "a/"})
    assert plain_kb.ingest_folder(root).retired == {}
    shutil.rmtree(root)
    root.mkdir()
    with pytest.raises(InvalidInputError, match="no readable files"):
        plain_kb.ingest_folder(root)
    assert {source.uri for source in plain_kb.ls()} >= set(before.values())


def test_an_unmounted_drive_inside_the_folder_is_kept(plain_kb, root, monkeypatch):
    write(root, {"usb/x.md": "On a drive.", **{f"many/{number}.md": f"Pot {number}" for number in range(20)}})
    with monkeypatch.context() as mounted:
        mounted.setattr(
            os.path, "ismount", lambda path, real=os.path.ismount: path.name == "usb" or real(path)
        )
        plain_kb.ingest_folder(root)
    for file in (*root.glob("usb/*"), *root.glob("many/*"), root / "a/raku.md"):
        file.unlink()
    report = plain_kb.ingest_folder(root)
    assert list(report.retired) == [str(root / "a/raku.md")]
    assert "kept 21 missing" in report.warning


def test_another_machines_files_are_kept(plain_kb, root, cli):
    plain_kb.export("all.jsonl")
    cli("kb", "create", "laptop")
    cli("import", "all.jsonl", "--kb", "laptop")
    (root / "old.md").unlink()
    assert "retired" not in cli("ingest", "d", "--kb", "laptop", "--json")
    (root / "rota.md").unlink()
    assert list(cli("ingest", "d", "--kb", "laptop", "--json")["retired"]) == [str(root / "rota.md")]


def test_an_earlier_version_keeps_a_page_that_a_later_one_dropped(plain_kb):
    write(Path("docs"), FILES)
    plain_kb.ingest_folder("docs", library="kiln", version="1")
    Path("docs/old.md").unlink()
    plain_kb.ingest_folder("docs", library="kiln", version="2")
    assert [bool(plain_kb.search("pelican", version=version).results) for version in "12"] == [True, False]


@pytest.mark.parametrize("heading", ["", "# Log\n"])
@pytest.mark.parametrize("day", [2, 9])
def test_a_renamed_daily_note_takes_its_new_date(plain_kb, heading, day):
    write(Path("d"), {"2025-03-04.md": f"{heading}Fired the kiln"})
    plain_kb.ingest_folder("d")
    Path("d/2025-03-04.md").rename(f"d/2025-03-0{day}.md")
    plain_kb.ingest_folder("d")
    assert [source.at.day for source in plain_kb.ls()] == [day]
    assert plain_kb.search("kiln").results
