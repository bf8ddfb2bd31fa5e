"""Memex as a user gets it: built, and installed outside the checkout with the newest libraries allowed.

`make test-install` provides the Pythons. The git URL gives the last commit, and the wheel the working tree.
Both go on the oldest and the newest Python that Memex runs on. Delete `.cache/python-newest` for a later one.
"""

import signal
import subprocess
import sys
import tarfile
import zipfile
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest

from memex.frontends.web.app import PAGES
from tests.frontends.http.serving import bearer
from tests.frontends.mcp_client import connect
from tests.helpers import announced
from tests.project.tmux import terminal

pytestmark = [pytest.mark.install, pytest.mark.anyio]

ROOT = Path(__file__).parents[2]
UV = (sys.executable, "-m", "uv")


def output(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return done.stdout


def tracked(*paths):
    listed = output("git", "-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard", *paths)
    return {name for name in listed.splitlines() if (ROOT / name).exists()}


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """The wheel is built from the sdist, so it also shows that the sdist is whole."""
    output(*UV, "build", ROOT, "--out-dir", folder := tmp_path_factory.mktemp("dist"))
    return {kind: next(folder.glob(f"*.{kind}")) for kind in ("whl", "tar.gz")}


@pytest.fixture(
    scope="module",
    params=[(python, way) for python in ("oldest", "newest") for way in ("wheel", "git")],
    ids="-".join,
)
def program(request, dist, tmp_path_factory):
    (python, way), venv = request.param, tmp_path_factory.mktemp("venv")
    output(*UV, "venv", venv, "--python", ROOT / ".cache" / f"python-{python}" / "bin" / "python")
    what = dist["whl"] if way == "wheel" else f"git+{ROOT.as_uri()}"
    output(*UV, "pip", "install", what, "--python", venv / "bin" / "python", "--upgrade")
    return str(venv / "bin" / "memex")


def test_the_wheel_holds_the_package_and_nothing_else(dist):
    with zipfile.ZipFile(dist["whl"]) as wheel:
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert names == {name.removeprefix("src/") for name in tracked("src")}


def test_the_sdist_holds_the_source_and_the_manual(dist):
    with tarfile.open(dist["tar.gz"]) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    expected = tracked(
        "src", "docs", "examples", "README.md", "CHANGELOG.md", "LICENSE", "pyproject.toml", ".gitignore"
    )
    assert names == expected | {"PKG-INFO"}


async def test_the_demo_the_mcp_server_and_both_uis(program, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("PYTHONWARNINGS", "error::DeprecationWarning:memex")
    demo = subprocess.run([program, "demo", "--keep", "tour"], capture_output=True, text=True, timeout=900)
    assert (demo.returncode, demo.stderr, "1. No deploys on Fridays" in demo.stdout) == (0, "", True)
    monkeypatch.setenv("MEMEX_DB", "tour")
    monkeypatch.setenv("MEMEX_KB", "demo")

    async with connect(command=(program, "mcp", "--tools", "core,graph,journal,wiki")) as agent:
        await agent("remember", statement="The mechanic fixed the car's brakes")
        assert await agent.found("automobile repair") == ["The mechanic fixed the car's brakes"]

    with serving(program, "ui") as ui:
        for page in PAGES.keys() - {"record", "entity", "conversation", "graph.json", "wiki", "wiki-job"}:
            assert ui.get(f"/kb/demo/{page}").status_code == 200
        assert "Fridays" in ui.get("/kb/demo/search", params={"q": "shipping before the weekend"}).text
        assert ui.get("/static/graph.js").status_code == 200

    with serving(program, "serve") as api:
        assert api.get("/openapi.json").status_code == 200
        assert api.get("/api/v1/kb/demo/communities").json()["communities"]

    with terminal(program, "tui") as screen:
        screen.wait_for("Provenance")
        screen.press("/", "Which team is Wren on?", "Enter")
        screen.wait_for("Why it scores")
        screen.press("q")
        screen.wait_for("exit 0")


@contextmanager
def serving(*command):
    with subprocess.Popen([*command, "--port", "0", "--json"], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = announced(server)["url"]
            with httpx2.Client(base_url=url, headers=bearer(), trust_env=False, timeout=120) as client:
                yield client
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0
