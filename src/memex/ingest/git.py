"""Asks git about a working tree, without trusting the repository."""

import os
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

# Only plumbing is run, with every way closed in which a repository's config could start a program.
_SETTINGS = ("core.fsmonitor=false", "core.quotePath=false", "protocol.allow=never")
_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}


class NoAnswerError(Exception):
    """Git is missing or has failed, or the time is up."""


class Git:
    """Runs git in a working tree, until a deadline."""

    def __init__(self, top: Path, seconds: float) -> None:
        self.top, self._deadline = top, time.monotonic() + seconds

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def output(self, *arguments: str) -> str:
        return b"".join(self.lines(*arguments)).decode(errors="replace")

    def lines(self, *arguments: str, given: Sequence[str] = ()) -> Iterator[bytes]:
        """Yield the output as it comes. `given` are the lines of its input."""
        if not (program := shutil.which("git")) or self.seconds_left <= 0:
            raise NoAnswerError
        settings = [part for setting in _SETTINGS for part in ("-c", setting)]
        command = [program, "--no-pager", "-C", str(self.top), "--work-tree=.", *settings, *arguments]
        # Inside one of git's own hooks, GIT_DIR and its like would point at another repository.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        with tempfile.TemporaryFile() as stdin:
            stdin.write("".join(f"{line}\n" for line in given).encode())
            stdin.seek(0)
            with subprocess.Popen(
                command,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=inherited | _ENVIRONMENT,
            ) as process:
                timer = threading.Timer(self.seconds_left, process.kill)
                timer.daemon = True
                timer.start()
                try:
                    yield from process.stdout or ()
                    status = process.wait()
                finally:
                    timer.cancel()
                    process.kill()
        if status and (self.seconds_left <= 0 or (status, arguments[0]) != (1, "grep")):  # 1: no match.
            raise NoAnswerError
