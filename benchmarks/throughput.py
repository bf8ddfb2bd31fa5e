"""Mining, import and search against an earlier Memex: python -m benchmarks.throughput DATA CHECKOUT

CHECKOUT is a folder with that version's source. The two take turns, each in a process of its own, and every
model really runs.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import memex
from benchmarks import harness, workloads
from benchmarks.conversations import Conversations, conversation_of
from benchmarks.workloads import Figures


def _write_transcripts(data: Conversations, folder: Path, step: int) -> None:
    spoken = {conversation_of(exchange["id"]) for exchange in data.exchanges}
    for name in spoken.intersection(list(data.events)[::step]):
        lines = (json.dumps(event) + "\n" for event in data.events[name])
        (folder / f"{name}.jsonl").write_text("".join(lines), "utf-8")


def _compare(
    versions: list[dict[str, str]], rounds: int, workload: str, folder: Path, model: str
) -> list[tuple[str, str, float, float]]:
    """Return a row for each of a workload's figures, with each version's median."""

    def run(version: dict[str, str]) -> Figures:
        command = [sys.executable, workloads.__file__, workload, str(folder), model]
        return json.loads(subprocess.check_output(command, env=os.environ | version))

    taken = list(zip(*([run(version) for version in versions] for _ in range(rounds)), strict=True))
    return [
        (f"{name}, {model}", "ms", *(statistics.median(figures[name] for figures in own) for own in taken))
        for name in taken[0][0]
    ]


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--only", choices=("mine", "import"))
    parser.add_argument("--rounds", type=int, default=3, help="of importing and searching")
    parser.add_argument("--step", type=int, default=1, help="mine one in so many conversations")
    options = parser.parse_args()
    if not (earlier := options.checkout.resolve() / "src").is_dir():
        parser.error(f"{options.checkout} has no folder src")
    versions = [
        {"PYTHONPATH": str(Path(memex.__file__).parents[1])},
        # It builds its models itself, since how they are built is part of what is measured.
        {"PYTHONPATH": str(earlier), "MEMEX_MODELS": str(options.cache.resolve() / "earlier-models")},
    ]
    rows = []
    if options.only != "import":
        with tempfile.TemporaryDirectory() as scratch:
            _write_transcripts(Conversations(options.data / "replay"), Path(scratch), options.step)
            rows += _compare(versions, 1, "mine", Path(scratch), options.model)
    if options.only != "mine":
        conversation = min(options.data.glob("locomo/*/records.jsonl")).parent
        for model in (options.model, "minilm"):
            rows += _compare(versions, options.rounds, "import", conversation, model)
    harness.print_ratios(rows)


if __name__ == "__main__":
    main()
