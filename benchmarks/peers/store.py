"""A peer's store in a scratch home, reached by running the peer's driver."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks.peers.drivers.protocol import Job, Report, Turn
from benchmarks.peers.environment import Environment
from memex.text.words import STOP_WORDS

_DRIVERS = Path(__file__).parent / "drivers"
# Nothing else is passed on, so a peer sees none of the user's keys or settings.
_INHERITED = ("PATH", "LANG", "SYSTEMROOT")
_SCRATCH = ("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP")
_QUIET = {
    "ANONYMIZED_TELEMETRY": "False",
    "MEM0_TELEMETRY": "False",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "DO_NOT_TRACK": "1",
}


class Store:
    def __init__(self, environment: Environment, home: Path) -> None:
        self._environment, self._home = environment, home

    def run(self, turns: Sequence[Turn] = (), queries: Sequence[str] = (), limit: int = 10) -> Report:
        """Add the turns and then search, in one new process. What was added stays for later runs."""
        peer, report = self._environment.peer, self._home / "report.json"
        job = Job(
            data=str(self._home / "data"),
            minilm=str(self._environment.minilm),
            stop_words=sorted(STOP_WORDS),
            turns=list(turns),
            queries=list(queries),
            limit=limit,
            report=str(report),
        )
        self._start([_DRIVERS / f"{peer}_driver.py"], json.dumps(job))
        return json.loads(report.read_text("utf-8"))

    def command(self, *arguments: str) -> None:
        """Run MemPalace's own command line on this store."""
        self._start(["-m", self._environment.peer, "--palace", self._home / "data", *arguments], "")

    def _start(self, arguments: Sequence[str | Path], given: str) -> None:
        done = subprocess.run(
            [self._environment.python, *arguments],
            input=given,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            cwd=self._home,
            env=self._variables(),
        )
        if done.returncode:
            peer = self._environment.peer
            raise RuntimeError(f"{peer} ended with status {done.returncode}:\n{done.stdout[-3000:]}")

    def _variables(self) -> dict[str, str]:
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        return inherited | dict.fromkeys(_SCRATCH, str(self._home)) | _QUIET


@contextmanager
def scratch_store(environment: Environment) -> Iterator[Store]:
    with tempfile.TemporaryDirectory() as home:
        yield Store(environment, Path(home))
