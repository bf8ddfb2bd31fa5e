"""How upkeep's processor time grows with the number of memories: python -m benchmarks.upkeep_cost

A tenth of the memories reword another. Their vectors are random but for that, since embedding 100,000 texts
would take far longer than what is measured.
"""

import argparse
import random
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

import memex
from benchmarks import harness
from benchmarks.processes import processor_seconds
from benchmarks.year import invented_name
from memex.domain.names import digest

_TEMPLATES = (
    "The export of {a} is checked by {b} every week",
    "The build {n} of {a} is green",
    "The queue of {a} is drained into {b} after {n} seconds",
)
_WIDTH = 64


def _records(count: int) -> Iterator[dict[str, str]]:
    rng, text = random.Random(count), ""
    names = [invented_name(rng) for _ in range(count // 10)]
    for number in range(count):
        values = {"a": rng.choice(names), "b": rng.choice(names), "n": number}
        text = (
            f"Note: {text.replace('The', 'the')}"
            if number % 10 == 9
            else rng.choice(_TEMPLATES).format(**values)
        )
        yield {"text": text}


def _embed(texts: Sequence[str], /, *, query: bool) -> list[np.ndarray]:
    seeds = (int(digest(text.lower().removeprefix("note: ")), 16) for text in texts)
    return [np.random.default_rng(seed).normal(size=_WIDTH) for seed in seeds]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--size", type=int, default=10_000, help="of the smaller; the larger is ten times it")
    size = parser.parse_args().size
    memex.register_embedder("random", _embed)
    rows = []
    with tempfile.TemporaryDirectory() as scratch, memex.open(scratch) as mx:
        for count in (size, 10 * size):
            kb = mx.create_kb(f"n{count}", model="custom/random")
            importing = processor_seconds(partial(kb.import_records, _records(count), trust="agent"))
            consolidating = processor_seconds(kb.upkeep.consolidate)
            pruning = processor_seconds(kb.upkeep.prune)
            stats = kb.stats()
            rows.append(
                [count, stats.total_entities, stats.total_archived, importing, consolidating, pruning]
            )
    rows.append(
        ["Ratio", "", "", *(large / small for small, large in zip(rows[0][3:], rows[1][3:], strict=True))]
    )
    harness.print_table(
        ["Memories", "Entities", "Merged", "Import (s)", "Consolidate (s)", "Prune (s)"], rows
    )


if __name__ == "__main__":
    main()
