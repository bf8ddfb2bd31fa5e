"""Memex as whole processes, on a scratch home."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

MEMEX = str(Path(sys.executable).with_name("memex"))

_GREETING = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "benchmark", "version": "1"},
}


@contextmanager
def scratch_home() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("CLAUDE_CONFIG_DIR", None)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
        os.environ["MEMEX_HOME"] = f"{folder}/memex"
        yield Path(folder)


def seconds(action: Callable[..., object], *arguments: Any, **options: Any) -> float:
    started = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - started


def processor_seconds(action: Callable[..., object], *arguments: Any) -> float:
    started = time.process_time()
    action(*arguments)
    return time.process_time() - started


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True)


def medians(rounds: int, timers: Mapping[Any, Callable[[int], float]]) -> dict[Any, float]:
    """The timers take turns, so that a busy moment slows them all. Each is given the round's number."""
    taken = [{name: timer(number) for name, timer in timers.items()} for number in range(rounds)]
    return {name: statistics.median(each[name] for each in taken) for name in timers}


class McpServer:
    """`memex mcp`, spoken to without the SDK, whose client would take its own share of the time."""

    def __init__(self, data_folder: Path) -> None:
        command = [MEMEX, "mcp", "--db", str(data_folder)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.ask("initialize", _GREETING)
        self._send(method="notifications/initialized")

    def ask(self, method: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
        self._send(id=1, method=method, params=parameters)
        reply = json.loads(self._process.stdout.readline())
        if "error" in reply or reply["result"].get("isError"):
            sys.exit(f"{method} failed: {reply}")
        return reply["result"]

    def megabytes(self) -> tuple[float, float] | None:
        """Private and resident memory, on Linux. Private leaves out the pages of mapped files."""
        if not (file := Path(f"/proc/{self._process.pid}/status")).exists():
            return None
        status = dict(line.split(":", 1) for line in file.read_text().splitlines())
        private, resident = (int(status[name].split()[0]) * 1024 / 1e6 for name in ("RssAnon", "VmRSS"))
        return private, resident

    def shared_megabytes(self) -> tuple[float, float]:
        """PSS and RSS, on Linux. PSS divides a page among the processes that share it, and RSS does not."""
        lines = Path(f"/proc/{self._process.pid}/smaps_rollup").read_text().splitlines()
        sizes = {line.split(":")[0]: int(line.split()[1]) * 1024 / 1e6 for line in lines[1:]}
        return sizes["Pss"], sizes["Rss"]

    def processor_seconds(self) -> float:
        """Its processor time so far, on Linux. The clock's id is as `clock_getcpuclockid` makes it."""
        return time.clock_gettime(~self._process.pid << 3 | 2)

    def close(self) -> None:
        self._process.communicate()

    def _send(self, **message: Any) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self._process.stdin, flush=True)
