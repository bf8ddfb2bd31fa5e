"""The command in processes of its own: through git and rclone, and in the background."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.helpers import MEMEX, run, run_json, wait_until
from tests.hooks.editor import Session, repository
from tests.sync.devices import PASSPHRASE, decrypted, snapshot
from tests.sync.test_projects import git

RCLONE = shutil.which("rclone") or Path(__file__).parents[2] / ".cache" / "rclone" / "bin" / "rclone"
pytestmark = [pytest.mark.carriers, pytest.mark.usefixtures("no_model")]


class Machine:
    def __init__(self, home):
        self.home, self.directory = home, home / "Shared Files"
        home.mkdir()
        self.environment = os.environ | {"HOME": str(home)}

    def __call__(self, *arguments):
        return run_json(*arguments, env=self.environment)

    def join(self, directory=None):
        asked = self.environment | {"MEMEX_SYNC_PASSPHRASE": PASSPHRASE}
        return run_json("sync", directory or self.directory, env=asked)

    def texts(self):
        return sorted(source["preview"] for source in self("ls")["sources"])


@pytest.fixture
def machines(tmp_path):
    return Machine(tmp_path / "laptop"), Machine(tmp_path / "desk")


def through_git(machines, tmp_path, _stack):
    git(tmp_path, "init", "--bare", "--initial-branch=main", "hub.git")
    git(tmp_path, "clone", "hub.git", "first")
    git(tmp_path / "first", "commit", "--allow-empty", "-m", "Start")
    git(tmp_path / "first", "push", "origin", "HEAD:main")
    for machine in machines:
        git(tmp_path, "clone", "--config", "core.autocrlf=true", "hub.git", machine.directory)

    def carry(machine):
        for command in ("add --all", "commit --allow-empty -m Sync", "pull --rebase", "push"):
            git(machine.directory, *command.split())

    return carry


def through_rclone(machines, tmp_path, stack):
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        address = reserved.getsockname()
    for folder in (tmp_path / "cloud", *(machine.directory for machine in machines)):
        folder.mkdir()
        (folder / "README").touch()  # rclone takes an empty side for a drive that is not mounted.
    serve = [RCLONE, "serve", "webdav", tmp_path / "cloud", "--addr", "{}:{}".format(*address)]
    stack.callback(stack.enter_context(subprocess.Popen(serve, stderr=subprocess.DEVNULL)).kill)

    def is_listening():
        with socket.socket() as probe:
            return not probe.connect_ex(address)

    def carry(machine, *options):
        remote = ":webdav,url='http://{}:{}':".format(*address)
        command = [RCLONE, "bisync", machine.directory, remote, "--force", "--compare", "size", *options]
        done = subprocess.run(command, env=machine.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    wait_until(is_listening)
    for machine in machines:
        carry(machine, "--resync")
    return carry


@pytest.mark.parametrize("carrier", [through_git, through_rclone])
def test_a_real_carrier(machines, tmp_path, carrier):
    laptop, desk = machines
    with ExitStack() as stack:
        carry = carrier(machines, tmp_path, stack)

        def exchange(*syncing):
            for machine in syncing:
                carry(machine)
                assert machine("sync")["status"]["stuck"] == []
                carry(machine)

        secret = laptop("store", "The gate code is zanzibar")["uri"]
        desk("store", "The shed is green")
        laptop.join(), desk.join()
        exchange(laptop, desk)
        desk("delete", secret)
        exchange(desk, laptop)
        carry(desk)
    assert laptop.texts() == desk.texts() == ["The shed is green"]
    assert "zanzibar" not in decrypted(desk.directory)
    before = snapshot(desk.directory)
    assert desk("sync")["sent"] == 0
    assert snapshot(desk.directory) == before


def test_the_end_of_a_conversation_and_a_server_sync_by_themselves(machines, tmp_path):
    laptop, desk = machines
    laptop.join(), desk.join(laptop.directory)

    def send(payload):
        return json.loads(run("hook", stdin=json.dumps(payload).encode(), env=laptop.environment).stdout)

    day = Session(repository(tmp_path / "kiln"), send)
    day.prompt("We decided to use Postgres for the firing log.")
    day.answer("The log is set up.")
    day.event("SessionEnd", reason="other")
    wait_until(lambda: len(list(laptop.directory.rglob("*.sync"))) > 1 and "Postgres" in read_so_far(laptop))
    os.utime(desk.home / ".memex" / "hooks" / "default" / "sync", (0, 0))  # Or it would wait half a minute.
    with subprocess.Popen([*MEMEX, "mcp"], stdin=subprocess.PIPE, env=desk.environment) as server:
        wait_until(lambda: "Postgres" in str(desk.texts()))
        server.stdin.close()
    assert [device["is_this"] for device in desk("status")["sync"]["devices"]] == [True, False]


def read_so_far(machine):
    try:
        return decrypted(machine.directory)
    except ValueError:  # A file was replaced meanwhile.
        return ""
