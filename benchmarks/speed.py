"""Speed beside other local memories, on a LoCoMo conversation: python -m benchmarks.speed DATA

Every model really runs: nothing comes from the cache of vectors.
"""

import statistics
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import memex
from benchmarks import harness
from benchmarks.peers.environment import Environment, prepare
from benchmarks.peers.locomo import as_turn
from benchmarks.peers.store import scratch_store
from benchmarks.processes import MEMEX, McpServer, medians, run, scratch_home, seconds
from benchmarks.sets import Sets

_PEERS_MODEL = "minilm"

Records = Sequence[dict[str, Any]]


class Pace(NamedTuple):
    turns_a_second: float
    search_seconds: float


def _our_pace(mx: memex.Memex, kb_id: str, model: str, records: Records, questions: Sequence[str]) -> Pace:
    """The model is loaded beforehand, as the peer's is."""
    mx.pull_model(model)
    kb = mx.create_kb(kb_id, model=model)
    importing = seconds(kb.import_records, records)
    if kb.status().pending_vectors:
        sys.exit("The import left passages without vectors")
    return Pace(len(records) / importing, statistics.median(seconds(kb.search, each) for each in questions))


def _peers_pace(peer: Environment, records: Records, questions: Sequence[str]) -> Pace:
    with scratch_store(peer) as store:
        report = store.run(list(map(as_turn, records)), questions)
    searches = [each["seconds"] for each in report["searches"]]
    return Pace(len(records) / report["import_seconds"], statistics.median(searches))


def _one_shots(peer: Environment, data: Path, records: Records, questions: Sequence[str]) -> dict[str, float]:
    with scratch_store(peer) as store:
        store.run(list(map(as_turn, records)))
        return medians(
            len(questions),
            {
                "ours": lambda n: seconds(run, MEMEX, "search", questions[n], "--db", data, "--kb", "own-0"),
                "theirs": lambda n: seconds(store.command, "search", questions[n]),
            },
        )


def _mcp_start(data: Path) -> float:
    started = time.perf_counter()
    with closing(McpServer(data)) as server:
        server.ask("tools/list", {})
        return time.perf_counter() - started


def _starts(data: Path, rounds: int) -> dict[str, float]:
    # Without the interpreter's ending, which the server's time does not hold either.
    importing = "import os, mcp.server.mcpserver; os._exit(0)"
    sdk = [sys.executable, "-c", importing]
    return medians(rounds, {"ours": lambda _: _mcp_start(data), "theirs": lambda _: seconds(run, *sdk)})


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="of importing and searching")
    parser.add_argument("--starts", type=int, default=11, help="of each whole process")
    options = parser.parse_args()
    mem0, palace = (prepare(peer, options.cache) for peer in ("mem0ai", "mempalace"))
    with scratch_home() as home, memex.open(data := home / "data") as mx:
        sets = Sets(mx, options.data, options.model)
        mx.kb()  # A server starts on a knowledge base that exists.
        records = sets.records(sets.conversations[0])
        questions = [each.text for each in sets.questions(sets.conversations[0])]
        rounds = [
            (
                _our_pace(mx, f"own-{number}", options.model, records, questions),
                _peers_pace(mem0, records, questions),
                _our_pace(mx, f"same-{number}", _PEERS_MODEL, records, questions),
            )
            for number in range(options.rounds)
        ]
        own, theirs, same = (
            Pace(*map(statistics.median, zip(*paces, strict=True))) for paces in zip(*rounds, strict=True)
        )
        shots = _one_shots(palace, data, records, questions[: options.starts])
        starts = _starts(data, options.starts)
    harness.print_ratios(
        [
            ("Warm search, against mem0ai", "ms", own.search_seconds, theirs.search_seconds),
            (f"The same on {_PEERS_MODEL}", "ms", same.search_seconds, theirs.search_seconds),
            ("Import, against mem0ai", "turns/s", own.turns_a_second, theirs.turns_a_second),
            (f"The same on {_PEERS_MODEL}", "turns/s", same.turns_a_second, theirs.turns_a_second),
            ("One-shot search, against mempalace", "ms", *shots.values()),
            ("MCP start to tool list, against importing the SDK's server", "ms", *starts.values()),
        ]
    )


if __name__ == "__main__":
    main()
