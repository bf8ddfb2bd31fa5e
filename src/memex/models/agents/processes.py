"""Running a program so that none of its processes outlives its job, or the job's worker."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from memex.domain import limits

# How long to keep killing a process group. It may never empty, since zombies stay in it until reaped.
_KILL_SECONDS = 0.2
# A shell that kills the group when its input closes, as it does when this process ends, even by SIGKILL.
_WATCHDOG = 'read _; kill -s KILL -- "-$0"'


class Ended(NamedTuple):
    code: int
    output: str
    errors: str


def run(
    command: Sequence[str], input_text: str, cwd: Path, environment: Mapping[str, str], seconds: int
) -> Ended:
    """Run a command and kill whatever it leaves running. Raise `subprocess.TimeoutExpired` after `seconds`.

    Its streams are files, since a pipe would stay open for as long as any descendant lived.
    """
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        stdin.write(input_text.encode())
        stdin.seek(0)
        process = subprocess.Popen(
            command, stdin=stdin, stdout=out, stderr=err, cwd=cwd, env=environment, start_new_session=True
        )
        with _killed_afterwards(process):
            code = process.wait(seconds)
        return Ended(code, _read_tail(out), _read_tail(err))


@contextmanager
def _killed_afterwards(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    """Kill a process and its descendants when the block ends, or on POSIX, when this process dies."""
    if sys.platform == "win32":
        try:
            yield
        finally:
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
            process.wait()
        return
    watchdog = None
    try:
        command, devnull = ["/bin/sh", "-c", _WATCHDOG, str(process.pid)], subprocess.DEVNULL
        watchdog = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=devnull, stderr=devnull, env={}, start_new_session=True
        )
        yield
    finally:
        deadline = time.monotonic() + _KILL_SECONDS
        with suppress(ProcessLookupError, PermissionError):
            while time.monotonic() < deadline:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                time.sleep(0.01)
        if watchdog:
            watchdog.kill()
            watchdog.communicate()


def _read_tail(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - limits.DOCUMENT_BYTES))
    return file.read().decode(errors="replace")
