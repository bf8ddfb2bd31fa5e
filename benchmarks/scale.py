"""Search from ten thousand passages to a million: python -m benchmarks.scale DATA

The knowledge bases are kept in the cache, and each run works on copies. Questions are embedded for real.
"""

import math
import shutil
import statistics
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import memex
from benchmarks import chart, harness, large
from benchmarks.exhaustive import Exhaustive, top_ten
from benchmarks.processes import MEMEX, McpServer, medians, run, scratch_home, seconds
from memex.domain import settings
from memex.models.cache import ModelCache

_FILTERS = {
    "unfiltered": {},
    "a folder of 46%": {"folder": large.FOLDERS[0]},
    "a folder of 0.5%": {"folder": large.FOLDERS[-1]},
    "a tag on 0.2%": {"tags": [large.RARE_TAG]},
    "one month": {"date_from": "2023-05-01", "date_to": "2023-05-31"},
}
_STORES, _STARTS = 31, 9

Kbs = Mapping[int, memex.KnowledgeBase]


def _latencies(kbs: Kbs, questions: Sequence[str]) -> dict[int, tuple[float, float]]:
    """The median and the 95th percentile at each size. No question is asked twice."""
    for kb in kbs.values():
        kb.search("Is the index in memory yet?")
    taken = [{size: seconds(kb.search, question) for size, kb in kbs.items()} for question in questions]
    cuts = {size: statistics.quantiles([each[size] for each in taken], n=20) for size in kbs}
    return {size: (own[9], own[18]) for size, own in cuts.items()}


def _agreement(
    kb: memex.KnowledgeBase, exhaustive: Exhaustive, questions: Sequence[str], filters: Mapping[str, object]
) -> tuple[float, float]:
    """The share of the hits that an exhaustive search also gives, and a search's median time."""
    ours: list[set[str]] = []
    taken = [seconds(lambda each: ours.append(top_ten(kb, each, **filters)), each) for each in questions]
    with exhaustive.in_place_of_the_indexes():
        right = [top_ten(kb, each, **filters) for each in questions]
    shared = sum(len(one & other) for one, other in zip(ours, right, strict=True))
    given = max(sum(map(len, ours)), sum(map(len, right)))
    return shared / given if given else math.nan, statistics.median(taken)


def _store_and_search(kb: memex.KnowledgeBase, questions: Sequence[str], number: int) -> float:
    text = f"Trial {number} of the kiln controller was signed off by the glazing team"
    return seconds(kb.store, text) + seconds(kb.search, questions[number])


def _one_shot(folder: Path, questions: Sequence[str], number: int) -> float:
    return seconds(run, MEMEX, "search", questions[number], "--db", folder)


def _memory(folder: Path, questions: Sequence[str]) -> tuple[float, float] | None:
    with closing(McpServer(folder)) as server:
        for question in questions:
            server.ask("tools/call", {"name": "search", "arguments": {"query": question}})
        server.ask("tools/call", {"name": "ingest", "arguments": {"content": "The kiln reached cone six."}})
        return server.megabytes()


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=large.SIZES)
    parser.add_argument("--questions", type=int, default=400)
    parser.add_argument("--compared", type=int, default=40, help="questions put to an exhaustive search too")
    parser.add_argument("--chart", type=Path, help="draw latency against size in this SVG file")
    options = parser.parse_args()
    questions = large.questions(options.data, options.questions)
    built, few = large.folders(options.data, options.model, options.cache, options.sizes), options.compared
    least, most = min(built), max(built)
    with scratch_home() as home, ExitStack() as stack:
        folders = {size: shutil.copytree(folder, home / str(size)) for size, folder in built.items()}
        kbs = {size: stack.enter_context(memex.open(folder)).kb() for size, folder in folders.items()}
        latencies = _latencies(kbs, questions)
        embed = ModelCache(settings.load()).load(options.model).embed_query
        plain = {}
        for size, folder in folders.items():
            exhaustive = Exhaustive(folder)
            plain[size] = statistics.median(
                seconds(exhaustive.plain_search, each, embed(each)) for each in questions[: 2 * few]
            )
        print("Comparing with an exhaustive search", file=sys.stderr)
        agreement = {
            name: _agreement(kbs[most], exhaustive, questions[number * few :][:few], filters)
            for number, (name, filters) in enumerate(_FILTERS.items())
        }
        del exhaustive
        ends = (most, least)
        stores = medians(_STORES, {size: partial(_store_and_search, kbs[size], questions) for size in ends})
        shots = medians(_STARTS, {size: partial(_one_shot, folders[size], questions) for size in ends})
        memory = _memory(folders[most], questions[:100])
    harness.print_ratios(
        [
            (f"Search p50 at {most:,}, against FTS5 and a scan", "ms", latencies[most][0], plain[most]),
            (f"Search p95 at {most:,}, against {least:,}", "ms", *(latencies[size][1] for size in ends)),
            ("One store and a search, likewise", "ms", *stores.values()),
            ("One-shot search, likewise", "ms", *shots.values()),
        ]
    )
    harness.print_table(
        ("Filter", "Top ten as an exhaustive search", "Search p50"),
        [(name, share, f"{1000 * median:.0f} ms") for name, (share, median) in agreement.items()],
    )
    lines = {
        "FTS5 and a scan, p50": plain,
        "Memex, p95": {size: own[1] for size, own in latencies.items()},
        "Memex, p50": {size: own[0] for size, own in latencies.items()},
    }
    harness.print_table(
        ("Passages", *lines),
        [(f"{n:,}", *(f"{1000 * own[n]:.0f} ms" for own in lines.values())) for n in kbs],
    )
    if memory:
        print(f"An MCP server at {most:,}: {memory[0]:.0f} MB private, {memory[1]:.0f} MB resident")
    if options.chart:
        chart.draw_latencies(options.chart, "Search time against passages stored", lines)


if __name__ == "__main__":
    main()
