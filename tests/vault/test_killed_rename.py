"""Real processes, each killed just before one more of a rename's changes to the disk."""

import signal

import pytest

from tests.helpers import start_python
from tests.vault.files import snapshot, text, write

BEFORE = {"A.md": b"[[A#Top]]", "B.md": b"[[a|x]]", "sub/C.md": b"[x](../A.md)"}
AFTER = {"new/Z.md": b"[[Z#Top]]", "B.md": b"[[Z|x]]", "sub/C.md": b"[x](../new/Z.md)"}

# One interpreter forks every victim, which keeps the test quick. Each has a copy of the vault.
KILLER = """
import itertools, os, shutil, signal, sys
from memex.vault import rename

CHANGES = {"os.mkdir", "os.rename", "os.link", "os.remove", "os.rmdir", "os.chmod", "os.utime"}
template, folder, action = sys.argv[1:]

def die_at(step):
    steps = itertools.count()
    def watch(event, arguments):
        if (event in CHANGES or (event == "open" and arguments[2] & os.O_WRONLY)) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)
    sys.addaudithook(watch)

sys.dont_write_bytecode = True
import markdown_it
for step in itertools.count():
    root = shutil.copytree(template, f"{folder}/{step:03}")
    if not os.fork():
        die_at(step)
        rename.Rename(root, "A.md", "new/Z.md").apply() if action == "rename" else rename.recover(root)
        os._exit(0)
    if (status := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
        sys.exit(status)
"""

pytestmark = pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs fork and SIGKILL")


def killed_at_each_step(template, folder, action):
    killer = start_python(KILLER, template, folder, action)
    errors = killer.communicate()[1]
    assert killer.returncode == 0, errors
    return sorted(folder.iterdir())


@pytest.fixture
def victims(root, tmp_path):
    write(root, BEFORE)
    return killed_at_each_step(root, tmp_path / "killed", "rename")


def half_done(victims):
    return [
        each for each in victims if (each / "A.md").exists() and text(each, "sub/C.md") != "[x](../A.md)"
    ][-1]


def test_the_next_call_finishes_or_undoes_it(plain_kb, victims):
    outcomes = []
    for victim in victims:
        visible = {path: data for path, data in snapshot(victim).items() if not path.startswith(".")}
        assert set(visible.values()) <= {*BEFORE.values(), *AFTER.values()}
        assert len(visible) == 3
        assert plain_kb.vaults.lint(victim)[0].broken_links == []
        outcomes.append([BEFORE, AFTER].index(snapshot(victim)))
        assert not (victim / ".memex-rename").exists()
    assert outcomes == sorted(outcomes)
    assert outcomes.count(0) > 15
    assert outcomes.count(1) > 3


def test_recovery_can_be_killed_too(plain_kb, victims, tmp_path):
    twice = killed_at_each_step(half_done(victims), tmp_path / "twice", "recover")
    assert len(twice) > 5
    for victim in twice:
        plain_kb.vaults.lint(victim)
        assert snapshot(victim) == BEFORE


def test_what_is_typed_after_the_kill_is_kept(plain_kb, victims):
    victim = half_done(victims)
    write(victim, {"B.md": "[[Z|x]] and more", "new/Z.md": "made by following the link"})
    plain_kb.vaults.lint(victim)
    assert snapshot(victim) == BEFORE | {
        "B.md": b"[[a|x]] and more",
        "new/Z.md": b"made by following the link",
    }
