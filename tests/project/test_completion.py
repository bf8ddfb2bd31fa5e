"""Tab, pressed in real shells. `make test-shells` provides zsh and fish."""

import os
import sys
from pathlib import Path

import pytest

from tests.helpers import wait_until
from tests.project.tmux import terminal

pytestmark = pytest.mark.shells

SHELLS = Path(__file__).parents[2] / ".cache" / "shells" / "bin"
COMPLETED = {
    "memex conso": "memex consolidate",
    "memex kb cre": "memex kb create",
    "memex search tides --graph-s": "memex search tides --graph-scorer",
    "memex search tides --mode sem": "memex search tides --mode semantic",
    "memex --kb lant": "memex --kb lanternfish",
    "memex config set half": "memex config set half_life_days",
    "memex ingest tide": "memex ingest tide-tables.md",
}


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_installed_completion(shell, no_model, mx, monkeypatch):
    mx.create_kb("lanternfish")
    Path("tide-tables.md").touch()
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), str(SHELLS), os.defpath]))
    (Path.home() / ".zshrc").touch()  # Or zsh would begin with its questionnaire.
    with terminal(shell) as screen:

        def last_line():
            return screen.text().rstrip().rpartition("\n")[2]

        screen.press(f"memex --install-completion && exec {shell}", "Enter")
        wait_until(lambda: "take effect" in screen.text())
        screen.press("echo ready-$status$BASH_SUBSHELL", "Enter")
        wait_until(lambda: "ready-0" in screen.text())
        for typed, whole in COMPLETED.items():
            screen.press("C-u", typed, "Tab")
            wait_until(lambda whole=whole: whole in last_line())
