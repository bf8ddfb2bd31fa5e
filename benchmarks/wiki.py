"""How the time that a wiki's job adds around its model calls grows: python -m benchmarks.wiki

The model is a function that answers at once, so all that is timed is Memex's own work: searching, staging,
checking, applying, the index, the log, and indexing the result. Nothing is embedded.
"""

import argparse
import json
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import memex
from benchmarks import harness
from benchmarks.year import invented_name
from memex.api.wiki import Wiki
from memex.domain.vaults import WikiJob
from memex.models.kb_models import KbModels

_ROUNDS = 5


class _Model:
    calls: tuple[dict[str, str], ...] = ()

    def complete(self, *_: object) -> str:
        return json.dumps({"calls": self.calls})


def _fill(wiki: Wiki, count: int) -> None:
    """Pages of about 1 KB, in a ring of related pages."""
    rng, source = random.Random(count), wiki.upload("seed.md", b"What the first pages rest on.")
    root, names = wiki.info().path, [invented_name(rng) for _ in range(count)]
    for number, name in enumerate(names):
        claims = (
            f"{name} hands its queue to {rng.choice(names)} on day {day} [[{source}]]." for day in range(10)
        )
        related = "".join(f"- [[page-{(number + step) % count}]]\n" for step in (-1, 1))
        file = Path(root, f"wiki/topic-{number % 20}/page-{number}.md")
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"# {name} {number}\n\n" + "\n".join(claims) + f"\n\n## Related\n\n{related}")


def _jobs(wiki: Wiki, model: _Model) -> dict[str, Callable[[int], WikiJob]]:
    def ingest(number: int) -> WikiJob:
        source = wiki.upload(f"note-{number}.md", f"The queue of day {number} is handed on.".encode())
        text = f"# New {number}\n\nIt is handed on [[{source}]].\n\n## Related\n\n- [[page-{number}]]\n"
        model.calls = (
            {"tool": "search", "text": "queue"},
            {"tool": "grep", "text": "day 3"},
            {"tool": "write", "path": f"wiki/new/new-{number}.md", "text": text},
            {"tool": "finish"},
        )
        return wiki.ingest(uploaded=[source])

    def query(number: int) -> WikiJob:
        model.calls = ({"tool": "search", "text": "queue"}, {"tool": "finish", "text": "See [[page-1]]."})
        return wiki.query(f"Who gets the queue on day {number}?", save=True)

    def lint(_: int) -> WikiJob:
        model.calls = ({"tool": "finish"},)
        return wiki.lint()

    return {"Ingest": ingest, "Query with save": query, "Lint": lint}


def _seconds(job: Callable[[int], WikiJob], number: int) -> float:
    start = time.process_time()
    done = job(number)
    assert done.status == "completed", done.error
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--size", type=int, default=200, help="of the smaller; the larger is ten times it")
    size, model = parser.parse_args().size, _Model()
    os.environ["MEMEX_DISABLE_SEMANTIC"] = "1"
    with (
        tempfile.TemporaryDirectory() as scratch,
        memex.open(scratch) as mx,
        patch.object(KbModels, "chat", return_value=model),
    ):
        both = []
        for count in (size, 10 * size):
            wiki = mx.wikis.create(f"n{count}")
            wiki.configure(model="ollama/never-called")
            _fill(wiki, count)
            both.append(_jobs(wiki, model))
            both[-1]["Lint"](0)  # The first indexing is the vault's cost, not a job's.
        rows = []
        for kind in both[0]:
            rounds = [[_seconds(jobs[kind], number) for jobs in both] for number in range(_ROUNDS)]
            small, large = map(statistics.median, zip(*rounds, strict=True))
            rows.append([kind, small, large, large / small])
    harness.print_table(["Job", f"{size:,} pages (s)", f"{10 * size:,} pages (s)", "Ratio"], rows)


if __name__ == "__main__":
    main()
