"""Tab, pressed in real shells. `make test-shells` provides zsh and fish."""

import os
import subprocess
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
    (Path.home() / ".cache/fish/generated_completions").mkdir(parents=True)  # Or fish reads all manuals.
    subprocess.run([shell, "-c", "memex --install-completion && exit"], check=True)
    with terminal(shell) as screen:
        wait_until(screen.text)
        for typed, whole in COMPLETED.items():
            screen.press("C-u", typed, "Tab")
            screen.wait_for(whole)
