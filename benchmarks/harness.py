"""What the benchmarks on public sets share: their arguments, and scratch knowledge bases."""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import memex
from benchmarks.model_cache import cached_models
from benchmarks.sets import Sets


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    made.add_argument("data", type=Path, help="the folder of sets")
    made.add_argument("--model", default="granite-small-r2")
    made.add_argument(
        "--cache",
        type=Path,
        default=Path(".cache/bench"),
        help="where vectors and scores are kept between runs",
    )
    return made


@contextmanager
def sets_of(options: argparse.Namespace, db: str | None = None) -> Iterator[Sets]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        cached_models(options.cache / "vectors.db"),
        memex.open(db or scratch) as mx,
    ):
        yield Sets(mx, options.data, options.model)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """As markdown, ready for the docs."""
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row), "|")
    print(flush=True)


def print_ratios(rows: Sequence[tuple[str, str, float, float]]) -> None:
    """Each row has a measure, its unit, our figure and the other. Times come in seconds."""

    def shown(figure: float, unit: str) -> str:
        figure *= 1000 if unit == "ms" else 1
        return f"{figure:,.{int(figure < 100)}f} {unit}"

    print_table(
        ("Measure", "Memex", "The other", "Ratio"),
        [
            (name, shown(ours, unit), shown(other, unit), f"{ours / other:.2f}")
            for name, unit, ours, other in rows
        ],
    )
