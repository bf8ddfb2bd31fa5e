"""What HTTP costs under load: python -m benchmarks.http_load DATA

32 clients on loopback, each with a token, send LoCoMo questions to `memex serve`; every tenth request stores
a memory. In turn with them the Python API does the same work on a copy, from one thread and from one a core,
and the better of those two is the baseline. It fails on an error, a lost write or a ratio under 0.7.
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from threading import local
from typing import NamedTuple

import memex
from benchmarks import harness
from benchmarks.model_cache import cached_models
from benchmarks.sets import Sets

_CLIENTS = 32
_ONE_WRITE_IN = 10
_LEAST_RATIO = 0.7


class Request(NamedTuple):
    is_write: bool
    text: str


class Clients:
    """A connection for each thread."""

    def __init__(self, port: int, secret: str, kb_id: str) -> None:
        self._port, self._kb_id, self._own = port, kb_id, local()
        self._headers = {"Authorization": f"Bearer {secret}", "Content-Type": "application/json"}

    def send(self, request: Request) -> None:
        route, field = ("store", "content") if request.is_write else ("search", "query")
        json.loads(self._ask("POST", f"/api/v1/kb/{self._kb_id}/{route}", {field: request.text}))

    def server_seconds(self) -> float:
        """Its processor time, where the platform tells."""
        metrics = self._ask("GET", "/metrics", None, HTTPConnection("127.0.0.1", self._port))
        found = re.search(r"(?m)^process_cpu_seconds_total (\S+)", metrics)
        return float(found[1]) if found else 0

    def _ask(self, method: str, path: str, body: object, connection: HTTPConnection | None = None) -> str:
        if not hasattr(self._own, "connection"):
            self._own.connection = HTTPConnection("127.0.0.1", self._port, timeout=120)
        connection = connection or self._own.connection
        connection.request(method, path, body and json.dumps(body).encode(), self._headers)
        response = connection.getresponse()
        text = response.read().decode()
        if response.status != 200:
            sys.exit(f"{method} {path} got {response.status}: {text}")
        return text


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--requests", type=int, default=160, help="in each round")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MEMEX_HOME"] = scratch
        served, direct = Path(scratch, "served"), Path(scratch, "direct")
        with cached_models(options.cache / "vectors.db"), memex.open(served) as mx:
            sets = Sets(mx, options.data, options.model)
            kb_id = sets.kb(sets.conversations[-1]).id
            questions = [each.text for each in sets.questions(sets.conversations[-1])]
            secret = mx.tokens.create("load", kbs=None, write=True).secret or ""
        shutil.copytree(served, direct)
        rounds = [_requests(questions, n * options.requests, options.requests) for n in range(options.rounds)]
        with _server(served) as port, memex.open(direct) as mx:
            ratio = _compare(mx.kb(kb_id), Clients(port, secret, kb_id), rounds)
        with memex.open(served) as mx:
            sent = [request.text for requests in rounds for request in requests if request.is_write]
            kb = mx.kb(kb_id)
            lost = sum(text not in _texts(kb, text) for text in sent)
            pending = kb.status().pending_vectors
    print(f"Errors: 0. Writes: {len(sent)}, lost: {lost}, without a vector: {pending}. Ratio: {ratio:.2f}")
    sys.exit(bool(lost or pending or ratio < _LEAST_RATIO))


def _compare(kb: memex.KnowledgeBase, clients: Clients, rounds: list[list[Request]]) -> float:
    def directly(mark: str, request: Request) -> object:
        return kb.store(mark + request.text, trust="agent") if request.is_write else kb.search(request.text)

    cores = os.cpu_count() or 1
    # The mark keeps the second way's writes from being repeats of the first's.
    ways = {
        "Python, 1 thread": (partial(directly, ""), 1, time.process_time),
        f"Python, {cores} threads": (partial(directly, "Again: "), cores, time.process_time),
        f"HTTP, {_CLIENTS} clients": (clients.send, _CLIENTS, clients.server_seconds),
    }
    seconds, processor, waits = defaultdict(float), defaultdict(float), defaultdict(list)
    for send, threads, _ in ways.values():
        _run(send, threads, [Request(False, "Load the model")] * 4)
    for number, requests in enumerate(rounds):
        for name in list(ways)[:: -1 if number % 2 else 1]:
            send, threads, clock = ways[name]
            used, started = clock(), time.perf_counter()
            searches = _run(send, threads, requests)
            seconds[name] += time.perf_counter() - started
            processor[name] += 1000 * (clock() - used) / len(requests) / len(rounds)
            waits[name] += searches
    rates = {name: len(waits[name]) / seconds[name] for name in ways}
    harness.print_table(
        ("", "Searches a second", "Processor ms a request", "Search ms, median", "Search ms, 99%"),
        [
            (name, *(f"{figure:.1f}" for figure in figures))
            for name in ways
            for cuts in [statistics.quantiles(waits[name], n=100)]
            for figures in [(rates[name], processor[name], cuts[49], cuts[98])]
        ],
    )
    *baselines, over_http = rates.values()
    return over_http / max(baselines)


def _run(send: Callable[[Request], object], threads: int, requests: list[Request]) -> list[float]:
    """The milliseconds that each search took."""

    def timed(request: Request) -> float:
        started = time.perf_counter()
        send(request)
        return 1000 * (time.perf_counter() - started)

    with ThreadPoolExecutor(threads) as pool:
        took = list(pool.map(timed, requests))
    return [ms for ms, request in zip(took, requests, strict=True) if not request.is_write]


def _requests(questions: list[str], start: int, count: int) -> list[Request]:
    return [
        Request(False, questions[number % len(questions)])
        if number % _ONE_WRITE_IN
        else Request(True, f"Parcel PX-{number:05} reached the harbour office and was signed for")
        for number in range(start, start + count)
    ]


def _texts(kb: memex.KnowledgeBase, text: str) -> list[str]:
    return [hit.content for hit in kb.search(text.split()[1], mode="exact").results]


@contextmanager
def _server(folder: Path) -> Iterator[int]:
    command = [sys.executable, "-m", "memex", "serve", "--db", folder, "--port", "0", "--rate-limit", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield int(re.findall(r":(\d+);", process.stdout.readline())[0])
        finally:
            process.terminate()


if __name__ == "__main__":
    main()
