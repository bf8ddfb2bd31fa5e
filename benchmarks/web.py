"""Each page of the web UI, at 1,000 records and at 100,000: python -m benchmarks.web DATA

The knowledge bases are those of `benchmarks.scale`, with a share of facts, conversations and recalls added.
Pages are found by following links. Those that differ only in their parameters' values count as one.
"""

import random
import shutil
import statistics
import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, urlencode, urlsplit

from starlette.testclient import TestClient

import memex
from benchmarks import harness, large
from benchmarks.processes import medians, processor_seconds, scratch_home
from memex.api.knowledge_base import context_of
from memex.domain import settings, times
from memex.frontends.web.app import PAGES, create_app
from memex.hooks import diaries
from memex.storage.conversations import recall
from memex.storage.operations import jobs
from tests.frontends.web_client import crawl, page_at

_ROOT = "/kb/default/"
_SIZES = (1000, 100_000)
_MAX_RATIO = 3
# For every so many records there is one more fact, conversation and recall, so that lists fill two pages.
_RECORDS_TO_ONE = 10
_PAGES_ALIKE, _ROUNDS = 5, 5
# What only a form or a script asks for.
_UNLINKED = (
    "facts?as_of=2022-02-01",
    "facts?as_of=2023-06-01&holding=1",
    "folders?kind=doc",
    "entities?type=person",
    "graph.json?id=Caroline",
    "search?folder=work",
    "search?category=decision",
    "entities?name=an",
    "entities?name=caroline",
)


def _with_daily_use(built: Path, size: int, kept: Path) -> Path:
    """Return a copy of a data folder that also has facts, conversations and recalls. It is kept."""
    if not kept.exists():
        shutil.rmtree(growing := kept.with_name("growing"), ignore_errors=True)
        with memex.open(shutil.copytree(built, growing)) as mx:
            db = context_of(kb := mx.kb()).db
            for number in range(size // _RECORDS_TO_ONE):
                print(f"Adding conversation {number:,}", file=sys.stderr, end="\r")
                _add_a_conversation(kb, number)
            with db.write() as tx:  # These few go without vectors, and are not judged.
                for kind in context_of(kb).worker.kinds:
                    jobs.drop_unfinished(tx, kind)
        growing.rename(kept)
    return kept


def _add_a_conversation(kb: memex.KnowledgeBase, number: int) -> None:
    chance, db = random.Random(number), context_of(kb).db
    thread, folder = f"firing-{number}", f"projects/kiln-{chance.randrange(8)}"
    at, cone = times.now() - chance.randrange(365 * times.DAY), chance.randrange(1, 13)
    said = {"user": f"Which cone suits firing {number}?", "assistant": f"Firing {number} needs cone {cone}."}
    when = times.to_datetime(at)
    turns = [
        {"speaker": who, "text": text, "thread": thread, "at": when.isoformat()} for who, text in said.items()
    ]
    with db.write() as tx:
        kb.import_records(turns, folder=folder, wait=False)
        fact = kb.remember(said["assistant"], folder=folder, valid_from=when, category="decision", wait=False)
        given = [{"uri": fact.uri, "chance": 0.9, "why": {"words": 2.2}}]
        recall.log_recall(tx, at=at, event="prompt", thread=thread, folder=folder, items=given, tokens=40)
    diaries.update_outline(db, "hook", thread)


def _pages_of(client: TestClient, questions: list[str]) -> dict[str, list[str]]:
    """Return the URLs that links lead to, by their page, their parameters' names and their record's kind."""
    searches = [f"search?{urlencode({'q': question})}" for question in questions]
    starts = [_ROOT + start for start in ("", *searches, *_UNLINKED, f"folders?tag={large.RARE_TAG}")]
    for kind in ("episode", "message", "doc", "diary"):
        listed = page_at(client, f"{_ROOT}folders", kind=kind).select(".rows .line")
        starts += [link["href"] for link in listed[:_PAGES_ALIKE]]
    found = defaultdict(list)
    for url, page in crawl(client, *starts, alike=_PAGES_ALIKE).items():
        parts, badge = urlsplit(url), page.select_one(".heading .badge")
        name = f"/{parts.path.removeprefix(_ROOT)}?{'&'.join(parse_qs(parts.query))}".rstrip("?")
        found[f"{name} ({badge.text})" if badge and name == "/record?uri" else name].append(url)
    return found


class _Comparison(NamedTuple):
    """A page's processor time at each size, and how many times `longer` its HTML is at the larger."""

    name: str
    seconds: list[float]
    longer: float

    @property
    def ratio(self) -> float:
        return self.seconds[1] / self.seconds[0]


def _compare(name: str, clients: Sequence[TestClient], urls: Sequence[list[str]]) -> _Comparison:
    sizes = list(zip(clients, urls, strict=True))
    lengths = [statistics.mean(len(client.get(url).text) for url in own) for client, own in sizes]
    taken = medians(_ROUNDS, {n: partial(_mean_seconds, *size) for n, size in enumerate(sizes)})
    return _Comparison(name, list(taken.values()), lengths[1] / lengths[0])


def _mean_seconds(client: TestClient, urls: list[str], _round: int) -> float:
    return statistics.mean(processor_seconds(client.get, url) for url in urls)


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    questions = large.questions(options.data, 8)
    built = large.folders(options.data, options.model, options.cache, _SIZES)
    kept = (options.cache / "large" / f"{options.model}-web").absolute()
    with scratch_home(), ExitStack() as stack:
        folders = [_with_daily_use(folder, size, kept / str(size)) for size, folder in built.items()]
        clients = [stack.enter_context(TestClient(create_app(settings.load(db=str(db))))) for db in folders]
        small, big = (_pages_of(client, questions) for client in clients)
        rows = [_compare(name, clients, (small[name], big[name])) for name in small.keys() & big.keys()]
    rows.sort(key=lambda row: -row.ratio)
    harness.print_table(
        ("Page", *(f"At {size:,}" for size in _SIZES), "Ratio", "Ratio of lengths"),
        [
            (
                row.name,
                *(f"{1000 * own:.0f} ms" for own in row.seconds),
                f"{row.ratio:.1f}",
                f"{row.longer:.1f}",
            )
            for row in rows
        ],
    )
    reached = {row.name[1:].partition("?")[0] for row in rows}
    print("At one size only:", ", ".join(sorted(small.keys() ^ big.keys())) or "none")
    print("Not reached:", ", ".join(sorted(PAGES.keys() - reached)) or "none")
    if slow := [row.name for row in rows if row.ratio > _MAX_RATIO]:
        sys.exit(f"Over {_MAX_RATIO} times as slow: {', '.join(slow)}")


if __name__ == "__main__":
    main()
