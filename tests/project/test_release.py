"""In a small repository whose Makefile only records what was asked of it."""

import subprocess
from pathlib import Path

import pytest
from packaging.version import Version

from scripts.release import VERSION_FILE, RefusedError, next_version, release

MAKEFILE = f"""
check dist:
\t@echo $@ $$(cat {VERSION_FILE}) >> .git/made
failing:
\t@false
untidy:
\t@touch stray
"""


def git(*arguments):
    return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture(autouse=True)
def repository(scratch, monkeypatch):
    monkeypatch.delenv("MAKEFLAGS", raising=False)
    VERSION_FILE.parent.mkdir(parents=True)
    VERSION_FILE.write_text('VERSION = "0.4.2"\n')
    Path("Makefile").write_text(MAKEFILE)
    git("init")
    git("config", "user.name", "Wren")
    git("config", "user.email", "wren@lanternfish.example")
    git("add", ".")
    git("commit", "--message", "Begin")


def test_it_bumps_checks_builds_and_tags():
    assert release("minor", ["check"]) == git("describe", "--dirty") == "v0.5.0"
    assert git("show", f"v0.5.0:{VERSION_FILE.as_posix()}") == 'VERSION = "0.5.0"'
    assert Path(".git/made").read_text() == 'check VERSION = "0.5.0"\ndist VERSION = "0.5.0"\n'


def test_the_current_version_can_be_released_once():
    assert (release("0.4.2", []), git("log", "--format=%s")) == ("v0.4.2", "Begin")
    with pytest.raises(RefusedError, match="released already"):
        release("0.4.2", [])


@pytest.mark.parametrize(("check", "left"), [("failing", ""), ("untidy", "?? stray")])
def test_a_failed_check_leaves_no_commit_and_no_tag(check, left):
    with pytest.raises(RefusedError, match="nothing was released"):
        release("patch", [check])
    assert (git("log", "--format=%s"), git("tag"), git("status", "--porcelain")) == ("Begin", "", left)


def test_a_dirty_tree_is_refused():
    Path("notes.txt").touch()
    with pytest.raises(RefusedError, match=r"notes\.txt"):
        release("patch", ["check"])
    assert not Path(".git/made").exists()


def test_versions():
    wanted = ("major", "minor", "patch", "1.0.0rc1")
    assert [next_version(Version("0.4.2"), each) for each in wanted] == [
        "1.0.0",
        "0.5.0",
        "0.4.3",
        "1.0.0rc1",
    ]
    for bad in ("", "1", "1.0", "v1.0.0", "01.0.0", "1.0.0\n", "0.4.1", "0.4.2rc1"):
        with pytest.raises(RefusedError):
            next_version(Version("0.4.2"), bad)
