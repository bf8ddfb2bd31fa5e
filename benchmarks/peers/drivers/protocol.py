"""What a driver is asked and what it reports, as JSON, and the timed steps between the two."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Protocol, TypedDict


class Turn(TypedDict):
    text: str
    at: str


class Job(TypedDict):
    data: str
    minilm: str
    stop_words: list[str]
    turns: list[Turn]
    queries: list[str]
    limit: int
    report: str  # A file, because peers print to standard output or redirect it.


class Search(TypedDict):
    ids: list[str]
    seconds: float


class Report(TypedDict):
    """A model that loads on first use counts towards the first add or search, not towards the start."""

    start_seconds: float  # Importing the peer's packages and opening its store.
    import_seconds: float  # Adding all the turns.
    ids: list[str]  # The peer's own id for each turn.
    searches: list[Search]


class Driver(Protocol):
    def add(self, turn: Turn) -> str: ...

    def search(self, query: str, limit: int) -> list[str]: ...


def serve(start: Callable[[Job], Driver]) -> None:
    job: Job = json.load(sys.stdin)
    began = perf_counter()
    driver = start(job)
    started = perf_counter()
    ids = [driver.add(turn) for turn in job["turns"]]
    report = Report(
        start_seconds=started - began,
        import_seconds=perf_counter() - started,
        ids=ids,
        searches=[_timed_search(driver, query, job["limit"]) for query in job["queries"]],
    )
    Path(job["report"]).write_text(json.dumps(report), "utf-8")


def _timed_search(driver: Driver, query: str, limit: int) -> Search:
    began = perf_counter()
    ids = driver.search(query, limit)
    return Search(ids=ids, seconds=perf_counter() - began)
