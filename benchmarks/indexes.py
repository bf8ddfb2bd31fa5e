"""The vector indexes side by side: python -m benchmarks.indexes DATA

Each is built from the stored vectors by the first search after the setting changes.
"""

import os
import shutil
import statistics
from collections.abc import Sequence
from pathlib import Path

import memex
from benchmarks import harness, large
from benchmarks.exhaustive import Exhaustive, top_ten
from benchmarks.processes import MEMEX, run, scratch_home, seconds

_INDEXES = ("built-in", "sqlite-vec", "chroma")
_FILTERS = ({}, {"folder": large.FOLDERS[-1]})


def _answers(kb: memex.KnowledgeBase, questions: Sequence[str]) -> tuple[list[set[str]], list[float]]:
    """The hits by meaning alone, and the median time under each filter."""
    hits: list[set[str]] = []

    def ask(question: str, filters: dict[str, str]) -> None:
        hits.append(top_ten(kb, question, mode="semantic", **filters))

    return hits, [statistics.median(seconds(ask, each, own) for each in questions) for own in _FILTERS]


def _row(name: str, folder: Path, questions: Sequence[str], right: Sequence[set[str]]) -> list[object]:
    os.environ["MEMEX_VECTOR_INDEX"] = name
    before = _megabytes(folder)
    with memex.open(folder) as mx:
        building = seconds(mx.kb().search, "Is the index built yet?")
        hits, times = _answers(mx.kb(), questions)
    shared = sum(len(ours & theirs) for ours, theirs in zip(hits, right, strict=True))
    one_shot = min(seconds(run, MEMEX, "search", each, "--db", folder) for each in questions[:3])
    return [
        name,
        f"{building:.1f} s",
        *(f"{1000 * each:.0f} ms" for each in times),
        f"{one_shot:.1f} s",
        shared / sum(map(len, right)),
        f"{_megabytes(folder) - before:.0f} MB",
    ]


def _megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--questions", type=int, default=40)
    options = parser.parse_args()
    questions = large.questions(options.data, options.questions)
    built = large.folders(options.data, options.model, options.cache, [options.size])[options.size]
    with scratch_home() as home:
        folder = shutil.copytree(built, home / "data")
        with memex.open(folder) as mx, Exhaustive(folder).in_place_of_the_indexes():
            right, _ = _answers(mx.kb(), questions)
        harness.print_table(
            ("Index", "First search", "Search p50", "In a small folder", "One-shot", "Top ten", "More disk"),
            [_row(name, folder, questions, right) for name in _INDEXES],
        )


if __name__ == "__main__":
    main()
