"""A throwaway PostgreSQL on a loopback port, with a password, run by an unprivileged user."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

PROGRAM = Path(__file__).parents[2] / ".cache" / "postgres"
# Durability costs time, and only the tests that are about it need it.
CARELESS = {"fsync": "off", "full_page_writes": "off", "wal_level": "minimal", "max_wal_senders": 0}
_MEMORY = Path("/dev/shm")


class Throwaway:
    def __init__(self, folder, settings):
        self.password, self._folder, self._data = secrets.token_hex(12), folder, folder / "data"
        self._user = {}
        if hasattr(os, "geteuid") and os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            import pwd

            nobody = pwd.getpwnam("nobody")
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        self._program = self._within_reach(PROGRAM)
        with socket.socket() as reserved:
            reserved.bind(("127.0.0.1", 0))
            self.port = reserved.getsockname()[1]
        self.url = f"postgresql://memex:{self.password}@127.0.0.1:{self.port}/postgres"
        (folder / "password").write_text(self.password)
        (folder / "password").chmod(0o644)
        # A collation that is not byte order, as most servers have, and a quick login.
        options = (
            "-U memex -A scram-sha-256 -E UTF8 --locale=C --locale-provider=icu --icu-locale=en --no-sync"
        )
        self._run("initdb", *options.split(), "-c", "scram_iterations=1", f"--pwfile={folder / 'password'}")
        place = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""}
        with (self._data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in (place | settings).items())

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log", self._folder / "log")

    def stop(self, mode="immediate"):
        """An immediate stop is a crash: nothing is written, and the next start recovers from the log."""
        if (self._data / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--wait", "--mode", mode)

    def _run(self, name, *arguments):
        command = [self._program / "bin" / name, "-D", self._data, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, cwd=self._folder, env={}, **self._user)
        assert done.returncode == 0, done.stdout + done.stderr

    def _within_reach(self, program):
        """A checkout in root's home is closed to other users, so they get a copy of the program."""
        assert (program / "bin" / "initdb").exists(), "PostgreSQL is not installed; run: make test-postgres"
        if subprocess.run(["test", "-x", program / "bin" / "initdb"], cwd="/", **self._user).returncode == 0:
            return program
        return shutil.copytree(program, self._folder / "program", symlinks=True)


@contextmanager
def running(**settings):
    in_memory = (
        settings.get("fsync") == "off" and _MEMORY.is_dir() and shutil.disk_usage(_MEMORY).free > 2**32
    )
    with tempfile.TemporaryDirectory(prefix="memex-postgres-", dir=_MEMORY if in_memory else None) as folder:
        server = Throwaway(Path(folder), settings)
        try:
            server.start()
            yield server
        finally:
            server.stop()


@contextmanager
def given_or_throwaway(**settings):
    """The URL of a server on which databases may be made and dropped."""
    if url := os.environ.get("POSTGRES_URL"):
        yield url
        return
    with running(**settings) as server:
        yield server.url
