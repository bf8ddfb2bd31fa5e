"""One server in steady use. Its memory, journal, descriptors and threads must level off."""

import asyncio
import itertools
import os
import random
import re
import subprocess
import time
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

import memex
from stress.trial import (
    MEMEX,
    Figures,
    command,
    hook_payload,
    processor_seconds,
    require,
    require_whole,
    scratch_home,
)
from stress.words import sentence

# The share of one core that the server, the hooks and this process may use together.
_LOAD = 0.15
_LIVE_MEMORIES = 200
_MIB = 2**20
# Until then the caches and the journal are still filling.
_SHORTEST_JUDGED = 900


class Sample(NamedTuple):
    memory_mib: float
    journal_mib: float
    descriptors: int
    threads: int


# How far the last third's peak may lie above the middle third's. The first third is the warm-up.
_ALLOWED_RISE = Sample(memory_mib=16, journal_mib=2, descriptors=6, threads=4)


def run(seconds: float) -> Figures:
    with scratch_home() as data:
        command("model", "pull")
        with subprocess.Popen([*MEMEX, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
            try:
                url = re.search(r"http://[\d.:]+", server.stdout.readline())[0]
                user = _User(url, (data / "serve.token").read_text().strip())
                samples = _use(user, server.pid, data, seconds)
            finally:
                server.terminate()
        require(server.returncode == 0, f"the server exited with {server.returncode}")
        with memex.open() as mx:
            require_whole(mx.kb(), user.acknowledged.items())
    figures: Figures = {"minutes": round(seconds / 60, 1), "rounds": user.rounds, "requests": user.requests}
    if seconds < _SHORTEST_JUDGED:
        return figures
    peaks = [Sample(*map(max, zip(*third, strict=True))) for third in samples]
    for name, allowed, *thirds in zip(Sample._fields, _ALLOWED_RISE, *peaks, strict=True):
        figures[f"{name}, peak of each third"] = thirds
        require(thirds[2] - thirds[1] <= allowed, f"{name} keeps rising: {thirds}; all figures: {peaks}")
    return figures


def _use(user: "_User", pid: int, data: Path, seconds: float) -> list[list[Sample]]:
    began, spent_before = time.monotonic(), _processor_seconds(pid)
    thirds: list[list[Sample]] = [[], [], []]
    while (passed := time.monotonic() - began) < seconds:
        user.work()
        thirds[int(3 * passed / seconds)].append(_sample(pid, data))
        due = began + min((_processor_seconds(pid) - spent_before) / _LOAD, seconds)
        time.sleep(max(0, due - time.monotonic()))
    return thirds


class _User:
    """Agents and a person. They forget old memories as they store new ones."""

    def __init__(self, url: str, token: str) -> None:
        self._url, self._headers = url, {"Authorization": f"Bearer {token}"}
        self._http = httpx2.Client(base_url=url, headers=self._headers, trust_env=False, timeout=120)
        self._chance, self._live, self._fact = random.Random(0), deque[str](), None
        self._pages = itertools.cycle(("", "search?q=Kafka", "facts", "entities", "graph", "status"))
        self.acknowledged: dict[str, str] = {}
        self.rounds = self.requests = 0

    def work(self) -> None:
        self.rounds += 1
        for _ in range(3):
            text = self._sentence()
            uri = self._call("documents", content=text, kind="note")["uri"]
            self.acknowledged[uri] = text
            self._live.append(uri)
            self._call("search", query=self._sentence())
        while len(self._live) > _LIVE_MEMORIES:
            self._call("forget", uri=self._live.popleft())
        statement = f"Billing listens on port {self.rounds}"
        self._fact = self._call("facts", statement=statement, supersedes=self._fact)["uri"]
        self.acknowledged[self._fact] = statement
        self._http.get(f"/ui/kb/default/{next(self._pages)}").raise_for_status()
        asyncio.run(self._agent_session())
        self.requests += 2
        command(
            "hook", stdin=hook_payload(f"talk-{self.rounds // 20}", f"We decided that {self._sentence()}")
        )
        if self.rounds % 25 == 1:
            for operation in ("consolidate", "decay", "prune"):
                self._call(operation)

    async def _agent_session(self) -> None:
        async with (
            httpx2.AsyncClient(headers=self._headers, trust_env=False, timeout=120) as http,
            Client(streamable_http_client(f"{self._url}/mcp", http_client=http)) as agent,
        ):
            result = await agent.call_tool("search", {"query": self._sentence()})
        require(not result.is_error, f"an MCP search failed: {result.content}")

    def _sentence(self) -> str:
        return sentence(self._chance, f"r{self.requests}")

    def _call(self, route: str, **body: object) -> Any:
        self.requests += 1
        response = self._http.post(f"/api/v1/kb/default/{route}", json=body)
        require(response.is_success, f"{route} failed: {response.text}")
        return response.json()


def _sample(pid: int, data: Path) -> Sample:
    process = Path(f"/proc/{pid}")
    resident = int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    journals = sum(path.stat().st_size for path in data.rglob("*-wal"))
    descriptors, threads = (len(list((process / name).iterdir())) for name in ("fd", "task"))
    return Sample(round(resident / _MIB, 1), round(journals / _MIB, 1), descriptors, threads)


def _processor_seconds(pid: int) -> float:
    return sum(os.times()[:4]) + processor_seconds(pid)
