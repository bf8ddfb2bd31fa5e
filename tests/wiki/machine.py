"""A machine with unprivileged users, who are only numbers: no account is made. It takes root."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from pathlib import Path

import memex
from tests.helpers import wait_until

DAEMON, ALICE, BOB = 61000, 61001, 61002
SYSTEM_PYTHON = "/usr/bin/python3"

_REQUESTS = """
import http.client, json, socket, sys
replies = []
for method, path, body in json.load(sys.stdin):
    connection = http.client.HTTPConnection("localhost")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect(sys.argv[1])
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    if path == "/mcp":
        headers |= session if body["method"] != "initialize" else {}
    connection.request(method, path, None if body is None else json.dumps(body), headers)
    reply = connection.getresponse()
    if reply.getheader("mcp-session-id"):
        session = {"mcp-session-id": reply.getheader("mcp-session-id")}
    replies.append([reply.status, reply.read().decode(errors="replace")])
print(json.dumps(replies))
"""


class Machine:
    def __init__(self, root):
        self.root, self.programs, self.socket = root, root / "bin", root / "run" / "memex.sock"
        self.programs.mkdir()
        (self.programs / "bwrap").symlink_to(shutil.which("bwrap", path=os.defpath))
        for uid in (DAEMON, ALICE, BOB):
            self.home(uid).mkdir(mode=0o700)
            os.chown(self.home(uid), uid, uid)
        self.socket.parent.mkdir()
        os.chown(self.socket.parent, DAEMON, DAEMON)
        prefix = self._readable(Path(sys.base_prefix), "python", "site-packages", "test", "config-*", "share")
        libraries = self._readable(Path(sysconfig.get_path("purelib")), "libraries")
        source = self._readable(Path(memex.__file__).parents[1], "source")
        self._python = prefix / Path(sys.executable).resolve().relative_to(Path(sys.base_prefix).resolve())
        self._environment = {
            "PATH": str(self.programs),
            "PYTHONHOME": str(prefix),
            "PYTHONPATH": f"{source}:{libraries}",
            "LD_LIBRARY_PATH": str(prefix / "lib"),
            "MEMEX_DISABLE_SEMANTIC": "1",
        }

    def home(self, uid):
        return self.root / f"home-{uid}"

    def write(self, uid, name, data):
        (file := self.home(uid) / name).write_bytes(data)
        os.chown(file, uid, uid)
        return file

    def memex(self, uid, *arguments, stdin="", code=0, **variables):
        """Its JSON, or its error line."""
        command = [self._python, "-m", "memex", *map(str, arguments), "--json"]
        done = subprocess.run(
            command, input=stdin, capture_output=True, text=True, **self._as(uid, variables)
        )
        assert done.returncode == code, done.stderr
        return done.stderr if code else json.loads(done.stdout)

    def start(self, uid, *arguments):
        command = [self._python, "-m", "memex", *arguments]
        return subprocess.Popen(command, stdout=subprocess.PIPE, **self._as(uid))

    def requests(self, uid, *requests):
        """The status and body of each (method, path, JSON), sent to the daemon by this user."""
        command, sent = [SYSTEM_PYTHON, "-I", "-c", _REQUESTS, self.socket], json.dumps(requests)
        done = subprocess.run(
            command, input=sent, capture_output=True, text=True, **self._as(uid) | {"env": {}}
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    @contextmanager
    def daemon(self):
        with self.start(DAEMON, "serve", "--socket", self.socket, "--tools", "core,graph,wiki") as process:
            try:
                assert b"Serving at unix:" in process.stdout.readline()
                yield
            finally:
                process.terminate()
        wait_until(lambda: not self.socket.exists())

    def _as(self, uid, variables=None):
        home = self.home(uid) if uid else self.root
        environment = self._environment | {"HOME": str(home)} | (variables or {})
        return {"user": uid, "group": uid, "extra_groups": [], "cwd": home, "env": environment}

    def _readable(self, folder, name, *left_out):
        """The folder, or a copy of it if it lies where other users cannot go."""
        if all(each.stat().st_mode & 0o001 for each in (folder, *folder.parents)):
            return folder
        ignored = shutil.ignore_patterns("*.pyc.*", *left_out)  # Another run may be compiling.
        return shutil.copytree(folder, self.root / name, symlinks=True, ignore=ignored)
