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

# The group is watched for no longer, since a dead process stays in it until the system has collected it.
_SECONDS_TO_DIE = 0.2
# Its input closes when the worker ends in any way, even by SIGKILL.
_WATCHDOG = 'read _; kill -s KILL -- "-$0"'


class Ended(NamedTuple):
    code: int
    output: str
    errors: str


def run(command: Sequence[str], given: str, cwd: Path, environment: Mapping[str, str], seconds: int) -> Ended:
    """Run a command to its end, or raise `subprocess.TimeoutExpired`.

    Its streams are files: a pipe would stay open for as long as any descendant lived.
    """
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        stdin.write(given.encode())
        stdin.seek(0)
        process = subprocess.Popen(
            command, stdin=stdin, stdout=out, stderr=err, cwd=cwd, env=environment, start_new_session=True
        )
        with _ended_afterwards(process):
            code = process.wait(seconds)
        return Ended(code, _end_of(out), _end_of(err))


@contextmanager
def _ended_afterwards(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    if sys.platform == "win32":
        try:
            yield
        finally:
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
            process.wait()
        return
    watchdog = None
    try:
        command, nowhere = ["/bin/sh", "-c", _WATCHDOG, str(process.pid)], subprocess.DEVNULL
        watchdog = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, env={}, start_new_session=True
        )
        yield
    finally:
        deadline = time.monotonic() + _SECONDS_TO_DIE
        with suppress(ProcessLookupError, PermissionError):
            while time.monotonic() < deadline:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                time.sleep(0.01)
        if watchdog:
            watchdog.kill()
            watchdog.communicate()


def _end_of(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - limits.DOCUMENT_BYTES))
    return file.read().decode(errors="replace")
