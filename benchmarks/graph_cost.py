"""What the graph adds to an import, and how that grows: python -m benchmarks.graph_cost DATA

The time of the extraction jobs (rules, resolution and replay) is set against the rest of the same import,
with the default model. Growth is measured without a model, on generated statements about invented names.
"""

import argparse
import json
import os
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import memex
from memex.jobs.worker import Worker

STATEMENTS = Path(__file__).parent.parent / "tests" / "graph" / "statements.jsonl"
PATTERNS = (
    "{} works on {}",
    "{} uses {} and Kafka",
    "{} is owned by {}",
    "{} moved to {}",
    "{} now depends on {}",
)
BATCH, ROUNDS = 1000, 5


@contextmanager
def extraction_timer() -> Iterator[list[float]]:
    """The public API does not time jobs, so this wraps the worker."""
    seconds, run = [0.0], Worker._run

    def timed(worker, job, progress):
        start = time.perf_counter()
        try:
            return run(worker, job, progress)
        finally:
            seconds[0] += (time.perf_counter() - start) * (job.kind == "extract")

    Worker._run = timed
    try:
        yield seconds
    finally:
        Worker._run = run


def added_share(records: list[dict]) -> float:
    with tempfile.TemporaryDirectory() as scratch, memex.open(scratch) as mx:
        mx.kb().store("This loads the model, so that loading is not counted.")
        with extraction_timer() as extracting:
            start = time.perf_counter()
            mx.kb().import_records(records)
            total = time.perf_counter() - start
    return extracting[0] / (total - extracting[0])


def invented_statements() -> Iterator[dict]:
    """Each names one new entity and one known one."""
    source, names = random.Random(0), ["Atlas"]
    while True:
        known = source.choice(names)
        names.append(
            "".join(source.choice("bdfgklmnprstvz") + source.choice("aeiou") for _ in range(4)).title()
        )
        yield {"text": source.choice(PATTERNS).format(*source.sample([names[-1], known], 2))}


def cost_at_sizes(sizes: list[int]) -> list[float]:
    """Seconds a record in graphs of these numbers of entities. They take turns, to meet the same noise."""
    with tempfile.TemporaryDirectory() as scratch, memex.open(scratch) as mx:
        graphs = [(mx.create_kb(f"size{size}"), invented_statements(), []) for size in sizes]
        for size, (kb, statements, _) in zip(sizes, graphs, strict=True):
            kb.import_records(islice(statements, size - BATCH * ROUNDS // 2))
        for _ in range(ROUNDS):
            for kb, statements, costs in graphs:
                with extraction_timer() as extracting:
                    kb.import_records(islice(statements, BATCH))
                costs.append(extracting[0] / BATCH)
        return [statistics.mean(costs) for *_, costs in graphs]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data

    def records(file: Path, *fields: str, most: int | None = None) -> list[dict]:
        rows = map(json.loads, file.read_text("utf-8").splitlines()[:most])
        return [{name: row[name] for name in ("text", *fields)} for row in rows]

    for name, sample in {
        "developer statements": records(STATEMENTS),
        "updates statements": records(data / "updates" / "records.jsonl", "at"),
        "WebNLG texts": records(data / "webnlg" / "triples.jsonl"),
        "LoCoMo turns": records(data / "locomo" / "26" / "records.jsonl", "speaker", "thread", "at"),
        "2Wiki passages": records(data / "2wiki" / "records.jsonl", "title", most=400),
    }.items():
        print(f"{f'Added to an import of {name}':50}{added_share(sample):.0%}")
    os.environ["MEMEX_DISABLE_SEMANTIC"] = "1"
    small, large = cost_at_sizes([5000, 50_000])
    print(
        f"{'Cost a record at 50,000 entities, against 5,000':50}{large / small:.2f} ({large * 1000:.2f} ms)"
    )


if __name__ == "__main__":
    main()
