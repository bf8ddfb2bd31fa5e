"""Work that `benchmarks.throughput` times, each in a process of its own.

It uses only the public API, so that an earlier checkout of Memex can run it too.
"""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import memex

Figures = dict[str, float]


def _timed(action: Callable[..., object], *arguments: Any, **options: Any) -> tuple[float, float]:
    """Return the seconds of an action: of the processor, and on the clock."""
    processor, clock = time.process_time(), time.perf_counter()
    action(*arguments, **options)
    return time.process_time() - processor, time.perf_counter() - clock


def _require_vectors(kb: memex.KnowledgeBase) -> None:
    if kb.status().pending_vectors:
        sys.exit("Some passages were left without vectors")


def mine(kb: memex.KnowledgeBase, folder: Path) -> Figures:
    """Mine each transcript in a folder, and run every job that follows from it."""

    def mine_all() -> None:
        for transcript in sorted(folder.iterdir()):
            kb.journal.mine(transcript, folder="projects/replay")
            kb.jobs.run()

    processor, _ = _timed(mine_all)
    _require_vectors(kb)
    return {"processor": processor}


def import_and_search(kb: memex.KnowledgeBase, folder: Path) -> Figures:
    """Import a set's records, run the jobs that the import left, and ask the set's questions."""
    records, questions = (
        [json.loads(line) for line in (folder / name).read_bytes().splitlines()]
        for name in ("records.jsonl", "questions.jsonl")
    )
    importing = _timed(kb.import_records, records)
    _require_vectors(kb)
    left = _timed(kb.jobs.run)
    searches = [_timed(kb.search, question["question"]) for question in questions]
    return {
        f"{name} {clock}": figure
        for name, figures in (
            ("import", importing),
            ("left", left),
            ("search", map(statistics.median, zip(*searches, strict=True))),
        )
        for clock, figure in zip(("processor", "clock"), figures, strict=True)
    }


def main() -> None:
    workload, folder, model = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch, memex.open(scratch) as mx:
        mx.pull_model(model)
        kb = mx.create_kb("timed", model=model)
        print(json.dumps({"mine": mine, "import": import_and_search}[workload](kb, Path(folder))))


if __name__ == "__main__":
    main()
