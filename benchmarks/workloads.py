"""Work that `benchmarks.throughput` times, each in a process of its own.

It uses only the public API, so that an earlier version of Memex can run it too.
"""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import memex

Figures = dict[str, float]
"""Seconds, by the name of what took them."""

_CLOCKS = {"processor": time.process_time, "clock": time.perf_counter}


def _now() -> list[float]:
    return [read() for read in _CLOCKS.values()]


def _median_between(name: str, moments: Sequence[Sequence[float]]) -> Figures:
    """Return the median time from each moment to the next, on each clock."""
    return {
        f"{name} ({clock})": statistics.median(end - start for start, end in pairwise(readings))
        for clock, readings in zip(_CLOCKS, zip(*moments, strict=True), strict=True)
    }


def mine(kb: memex.KnowledgeBase, folder: Path) -> Figures:
    """Mine each transcript in a folder, and run every job that follows from it."""
    start = _now()
    for transcript in sorted(folder.iterdir()):
        kb.journal.mine(transcript, folder="projects/replay")
        kb.jobs.run()
    return _median_between("Mining", [start, _now()])


def import_and_search(kb: memex.KnowledgeBase, folder: Path) -> Figures:
    """Import a set's records, and ask its questions. An import goes on after its last vector, to judge."""
    records, questions = (
        [json.loads(line) for line in (folder / name).read_bytes().splitlines()]
        for name in ("records.jsonl", "questions.jsonl")
    )
    embedded = []

    def progress(stage: str, done: int, total: int) -> None:
        if stage == "Embedding" and done == total:
            embedded.append(_now())

    start = _now()
    kb.import_records(records, progress=progress)
    kb.jobs.run()
    moments = [_now()]
    for question in questions:
        kb.search(question["question"])
        moments.append(_now())
    return (
        _median_between("Import", [start, moments[0]])
        | _median_between("Import, to its last vector", [start, embedded[0]])
        | _median_between("Warm search", moments)
    )


def main() -> None:
    workload, folder, model = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch, memex.open(scratch) as mx:
        warming = mx.create_kb("warming", model=model)  # So that the models are downloaded and loaded.
        for town in ("Oslo", "Lima"):
            warming.store(f"Wren lives in {town}.")
        kb = mx.create_kb("timed", model=model)
        figures = {"mine": mine, "import": import_and_search}[workload](kb, Path(folder))
        if kb.status().pending_vectors:
            sys.exit("Some passages were left without vectors")
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
