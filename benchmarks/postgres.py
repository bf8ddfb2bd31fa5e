"""PostgreSQL beside SQLite: python -m benchmarks.postgres DATA

It starts a throwaway server, or makes a database on the one at POSTGRES_URL. It fails if a retrieval
measure differs by more than 0.01, or if search takes over three times as long on ten times the passages.
"""

import os
import shutil
import statistics
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from unittest.mock import patch

import apsw

import memex
from benchmarks import harness, large, retrieval
from memex.storage import schema
from tests.postgres import inspecting, server

_MOST_DIFFERENCE, _MOST_GROWTH = 0.01, 3
SERVER = {"shared_buffers": "1GB", "maintenance_work_mem": "512MB", "max_wal_size": "4GB"}
_SQLITE, _HNSW, _SIGNS = "SQLite", "PostgreSQL", "PostgreSQL, built-in index"
_FILTERS = {
    "None": {},
    "A folder of 46%": {"folder": large.FOLDERS[0]},
    "A folder of 0.5%": {"folder": large.FOLDERS[-1]},
}

Kbs = Mapping[tuple[str, int], memex.KnowledgeBase]
Clock = Callable[[], float]


def _quality(options: Namespace, url: str) -> list[str]:
    """Returns the measures that differ too much."""
    figures = []
    for db in (None, url):
        with harness.sets_of(options, db) as sets:
            figures.append(retrieval.Bench(sets, fitted_on=()).measure(options.sets, "default"))
    rows = [(name, ours, figures[1][name], figures[1][name] - ours) for name, ours in figures[0].items()]
    harness.print_table(("Measure", _SQLITE, _HNSW, "Difference"), rows)
    return [name for name, *_, difference in rows if abs(difference) > _MOST_DIFFERENCE]


def load(file: Path, kb: memex.KnowledgeBase) -> None:
    """Table by table, since an import would embed every passage again."""
    print(f"Loading {kb.id}", file=sys.stderr)
    context = kb._context
    with closing(apsw.Connection(str(file))) as source, context.db.write() as tx:
        tx.script(f"TRUNCATE {', '.join(schema.tables())} CASCADE")
        for table in schema.tables():
            with tx.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in source.execute(f"SELECT * FROM {table}"):
                    copy.write_row(row)
    context.db.scrub()  # It vacuums and analyses, as a server soon would.


def processor_time(url: str) -> Clock:
    """Of this process and its connections' backends. It needs Linux, and the server on this machine."""
    with inspecting.connect(url) as connection:
        sql = "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
        sql += " AND application_name = 'memex'"
        files = [Path(f"/proc/{pid}/schedstat") for (pid,) in connection.execute(sql)]
    return lambda: time.process_time() + sum(int(file.read_text().split()[0]) for file in files) / 1e9


def _ask(
    clock: Clock, kbs: Kbs, questions: Sequence[str], filters: Mapping[str, str]
) -> tuple[dict[tuple[str, int], list[float]], dict[tuple[str, int], set[tuple[str, str]]]]:
    """Each question goes to all in turn. Returns their times in milliseconds, and their hits."""
    times, hits = {name: [] for name in kbs}, {name: set() for name in kbs}
    for question in questions:
        for name, kb in kbs.items():
            start = clock()
            found = kb.search(question, limit=10, **filters).results
            times[name].append(1000 * (clock() - start))
            hits[name].update((question, hit.uri) for hit in found)
    return times, hits


def _speed(clock: Clock, kbs: Kbs, questions: Sequence[str], small: int, big: int) -> list[str]:
    """Returns the percentiles that grow too much."""
    few = len(questions) // 10
    _ask(clock, kbs, questions[:few], {})  # Models load, and statements are prepared.
    asked = {"None": _ask(clock, kbs, questions[few:], {})}
    cuts = {name: statistics.quantiles(own, n=20) for name, own in asked["None"][0].items()}
    rows = [
        (f"{db}, {label}", cuts[db, small][cut], cuts[db, big][cut])
        for db in (_SQLITE, _HNSW, _SIGNS)
        for label, cut in (("p50", 9), ("p95", 18))
    ]
    harness.print_table(
        ("Search", f"{small:,} passages", f"{big:,}", "Growth"),
        [(name, f"{first:.0f} ms", f"{last:.0f} ms", f"{last / first:.2f}") for name, first, last in rows],
    )
    pair = {(db, big): kbs[db, big] for db in (_SQLITE, _HNSW)}
    asked |= {name: _ask(clock, pair, questions[: 2 * few], each) for name, each in _FILTERS.items() if each}
    harness.print_table(
        (f"Filter, at {big:,}", f"{_SQLITE} p50", f"{_HNSW} p50", "SQLite's hits that it also gives"),
        [
            (
                name,
                *(f"{statistics.median(times[each]):.0f} ms" for each in pair),
                len(hits[_SQLITE, big] & hits[_HNSW, big]) / len(hits[_SQLITE, big]),
            )
            for name, (times, hits) in asked.items()
        ],
    )
    return [name for name, first, last in rows if name.startswith(_HNSW) and last > _MOST_GROWTH * first]


def _scale(options: Namespace, url: str) -> list[str]:
    built = large.folders(options.data, options.model, options.cache, options.sizes)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        shared = stack.enter_context(memex.open(url))
        with patch.dict(os.environ, MEMEX_VECTOR_INDEX="built-in"):
            by_signs = stack.enter_context(memex.open(url))
        kbs = {}
        for size, folder in built.items():
            copy = shutil.copytree(folder, Path(scratch, str(size)))
            load(copy / "kb" / "default.db", shared.create_kb(kb_id := f"large-{size}"))
            context = shared.kb(kb_id)._context
            context.db.extend_hnsw(context.settings.hnsw_m, context.settings.hnsw_ef_construction)
            context.db.scrub()
            kbs[_SQLITE, size] = stack.enter_context(memex.open(copy)).kb()
            kbs[_HNSW, size], kbs[_SIGNS, size] = shared.kb(kb_id), by_signs.kb(kb_id)
        clock = processor_time(url) if options.processor_time else time.perf_counter
        return _speed(clock, kbs, large.questions(options.data, options.questions), *sorted(built))


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--sets", nargs="*", choices=retrieval.SETS, default=retrieval.SETS)
    parser.add_argument("--sizes", type=int, nargs=2, default=(10_000, 100_000))
    parser.add_argument("--questions", type=int, default=240, help="for the timings; 0 leaves them out")
    parser.add_argument(
        "--processor-time", action="store_true", help="in place of elapsed, on a busy machine"
    )
    options = parser.parse_args()
    with server.given_or_throwaway(**SERVER) as given, inspecting.new_database(given) as url:
        missed = _quality(options, url) if options.sets else []
        missed += _scale(options, url) if options.questions else []
    if missed:
        sys.exit(f"Out of bounds: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
