"""What a sync costs as the memory grows: python -m benchmarks.sync DATA

Two devices share a directory. The second begins as a copy of the first. No model runs.
"""

import os
import shutil
import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import count, cycle
from pathlib import Path

import memex
from benchmarks import harness, large
from benchmarks.processes import scratch_home, seconds

_NEW_RECORDS, _ROUNDS = 10, 41


def _records(texts: Sequence[str]) -> Iterator[dict[str, str]]:
    return ({"text": f"{text} ({number})"} for number, text in zip(count(), cycle(texts)))


def _files(directory: Path) -> dict[Path, int]:
    return {file: file.stat().st_size for file in directory.rglob("*.sync")}


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--sizes", type=int, nargs=2, default=(1000, 100_000))
    options = parser.parse_args()
    records = _records(large.questions(options.data, 1000))
    with scratch_home() as home, ExitStack() as stack:
        os.environ |= {"MEMEX_DISABLE_SEMANTIC": "1", "MEMEX_SYNC_PASSPHRASE": "a benchmark"}
        pairs, taken = {}, {size: list[float]() for size in options.sizes}
        for size in options.sizes:
            first, second, shared = (home / f"{name}-{size}" for name in ("first", "second", "shared"))
            with memex.open(first) as mx:
                storing = seconds(mx.kb().import_records, (next(records) for _ in range(size)))
                joining = seconds(mx.kb().sync.run, shared)
                stored = mx.kb().stats().db_size_bytes
            share = sum(_files(shared).values()) / stored
            print(
                f"{size:,} records: the first sync takes {joining / storing:.1f} times their import,", end=" "
            )
            print(f"and the directory {share:.2f} of the database")
            shutil.copytree(first, second)
            pairs[size] = [stack.enter_context(memex.open(folder)).kb() for folder in (first, second)]
            for kb in reversed(pairs[size]):
                kb.sync.run()
        for _ in range(_ROUNDS):
            for size, (sender, receiver) in pairs.items():
                sender.import_records(next(records) for _ in range(_NEW_RECORDS))
                taken[size].append(seconds(sender.sync.run) + seconds(receiver.sync.run))
        small, big = options.sizes
        for name, average in (("median", statistics.median), ("mean", statistics.mean)):
            ratio = average(taken[big]) / average(taken[small])
            print(f"Syncing {_NEW_RECORDS} records, {big:,} against {small:,}, {name}: {ratio:.2f}")
        before = _files(shared)
        for kb in pairs[big]:
            kb.sync.run()
        print(f"Files written by a sync with nothing to do: {len(_files(shared).keys() - before.keys())}")


if __name__ == "__main__":
    main()
