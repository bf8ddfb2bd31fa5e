"""A seeded year of an agent's memory, with and without monthly upkeep: python -m benchmarks.year

All is written at agent trust, so nothing is safe from prune. The texts are made from templates and invented
names. Of what matters, a third are decisions, corrections and fixes, a third are plain and are read again
later, and a third are plain and never used. Without --model, search and upkeep go by words alone.
"""

import argparse
import os
import random
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from unittest.mock import patch

import memex
from benchmarks import harness
from memex.domain import times, upkeep

_DAYS = 365
_SILENT_YEARS = (0, 1, 3)
_PARTS = "parser scheduler cache uploader indexer gateway exporter mailer renderer importer".split()  # noqa: SIM905
_TOPICS = "retries logging timeouts pagination locking encoding sorting caching quotas alerts".split()  # noqa: SIM905
# Each is a text and the question that it answers.
_SALIENT = (
    ("We decided to move {a} onto {b} because of {topic}.", "Where did we decide to move {a}?"),
    (
        "Correction: the {part} of {a} talks to {b}, whatever the wiki says.",
        "What does {a}'s {part} talk to?",
    ),
    ("The {a} crash in the {part} was fixed by pinning {b}.", "How was the {a} crash fixed?"),
    ("{a} prefers {b} for {topic}.", "What does {a} prefer for {topic}?"),
)
_PLAIN = (
    ("The signing key for {a} is held by {b}.", "Who holds the signing key for {a}?"),
    ("{a} listens on port {n}.", "Which port does {a} listen on?"),
    ("The contract with {a} ends in week {n}.", "When does the contract with {a} end?"),
    ("Runbooks for {topic} in {a} are kept in the {b} drive.", "Where are the runbooks for {a}?"),
    ("{a} drops requests above {n} kilobytes in its {part}.", "Above what size does {a} drop requests?"),
    ("On-call questions about {a} go to {b}.", "Who takes on-call questions about {a}?"),
)
_ROUTINE = (
    "Build {n} of {a} took {m} s",
    "Ran the {part} tests: {n} passed in {m} s",
    "Commit {hash}: tidy {topic} in the {part}",
    "Commit {hash}: bump {a} to 1.{m}",
    "Deployed {a} revision {n} to staging",
    "Opened src/{part}/{topic}.py to look at {topic}",
    "Coverage of {a} is {m} percent",
    "Looking into the {topic} of {a} now, starting with the {part}",
)
_REPEATED = (
    "The {part} linter is run before every commit",
    "Note: the {part} linter gets run before each commit.",
    "The {part} linter is run before each commit",
)
_WITHOUT = {
    "nothing": {},
    "time": {"_idle_days": lambda *_: 0.0},
    "interference": {"MAX_INTERFERENCE": 0.0},
    "maturation": {"MATURATION": dict.fromkeys(upkeep.MATURATION, 1.0)},
    "gating: dopamine": {"FULL_DOPAMINE": 1.0},
    "gating: sedation": {"MAX_SEDATION": 0.0},
}


@dataclass
class Day:
    written: list[dict[str, str]] = field(default_factory=list)
    read: list[str] = field(default_factory=list)


def make_year(seed: int, mattering: int, routine: int) -> tuple[list[Day], dict[str, str]]:
    """The days, and the question for the uri of each memory that matters."""
    rng, days, questions, names = random.Random(seed), [Day() for _ in range(_DAYS)], {}, []

    def filled(*templates: str, a: str) -> Iterator[str]:
        values = {"a": a, "b": invented_name(rng), "n": rng.randrange(10, 9000), "m": rng.randrange(1, 99)}
        values |= {"part": rng.choice(_PARTS), "topic": rng.choice(_TOPICS), "hash": rng.randbytes(4).hex()}
        return (template.format(**values) for template in templates)

    for number in range(mattering):
        day, uri, sort = rng.randrange(_DAYS), f"matters/{number}", number % 3
        names.append(invented_name(rng))
        text, questions[uri] = filled(*rng.choice(_PLAIN if sort else _SALIENT), a=names[-1])
        days[day].written.append({"text": text, "uri": uri})
        for later in (day + rng.randrange(1, 120) for _ in range(rng.randint(1, 3) * (sort == 1))):
            if later < _DAYS:
                days[later].read.append(uri)
    # Routine names the same things as what matters does, and so competes with it in search.
    busy, written = rng.sample(names, max(len(names) // 5, 1)), 0
    while written < routine:
        day, template = days[rng.randrange(_DAYS)], rng.choice((*_ROUTINE, None))
        for _ in range(rng.choice((1, 1, 2, 4, 8, 16))):
            [text] = filled(template or rng.choice(_REPEATED), a=rng.choice(busy))
            day.written.append({"text": text, "uri": f"routine/{(written := written + 1)}"})
    return days, questions


def invented_name(rng: random.Random) -> str:
    return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(4)).title()


def live_uris(kb: memex.KnowledgeBase) -> dict[str, str]:
    """The address of each, by its uri."""
    found: dict[str, str] = {}
    while page := kb.ls(limit=1000, offset=len(found)):
        found |= {source.source_uri or "": source.uri for source in page}
    return found


def recall(kb: memex.KnowledgeBase, questions: dict[str, str]) -> tuple[float, float]:
    """At 1 and at 10."""
    found = {uri: [hit.source_uri for hit in kb.search(text).results] for uri, text in questions.items()}
    first, among = (sum(uri in hits[:k] for uri, hits in found.items()) / len(found) for k in (1, 10))
    return first, among


def live_through(days: list[Day], kb: memex.KnowledgeBase, clock: list[int], upkeep: bool) -> None:
    for number, day in enumerate(days):
        clock[0] += times.DAY
        if day.written:
            kb.import_records(day.written, trust="agent")
        for uri in day.read:
            kb.read(uri)
        if upkeep and (_DAYS - 1 - number) % 30 == 0:
            kb.upkeep.run()


def contributions(kb: memex.KnowledgeBase, clock: list[int]) -> list[list[object]]:
    """What one prune would leave of a year without upkeep, at its end and after years of silence."""
    uris = {address: uri for uri, address in live_uris(kb).items()}
    mattering = sum(uri.startswith("matters/") for uri in uris.values())
    rows = []
    for name, replaced in _WITHOUT.items():
        row: list[object] = [name]
        for silence in (years * _DAYS * times.DAY for years in _SILENT_YEARS):
            with ExitStack() as stack:
                for attribute, stand_in in replaced.items():
                    stack.enter_context(patch.object(upkeep, attribute, stand_in))
                clock[0] += silence
                gone = [uris[each.uri] for each in kb.upkeep.prune(dry_run=True).archived if each.uri in uris]
                clock[0] -= silence
            row += [len(gone) / len(uris), 1 - sum(uri.startswith("matters/") for uri in gone) / mattering]
        rows.append(row)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--mattering", type=int, default=300)
    parser.add_argument("--routine", type=int, default=6000)
    parser.add_argument("--model", help="an embedding model, such as potion")
    options = parser.parse_args()
    os.environ["MEMEX_DISABLE_SEMANTIC"] = "0" if options.model else "1"
    days, questions = make_year(options.seed, options.mattering, options.routine)
    start, clock, rows = times.now(), [0], []
    with tempfile.TemporaryDirectory() as scratch, memex.open(scratch) as mx:  # noqa: SIM117
        with patch.object(times, "now", lambda: clock[0]):
            for name in ("monthly", "none"):
                clock[0], kb = start, mx.create_kb(name, model=options.model)
                live_through(days, kb, clock, upkeep=name == "monthly")
                live = live_uris(kb)
                ablations = contributions(kb, clock) if name == "none" else []
                kept = len(live.keys() & questions.keys()) / len(questions)
                rows.append([name, len(live), kept, *recall(kb, questions)])
    harness.print_table(["Upkeep", "Live records", "Kept of what matters", "Recall@1", "Recall@10"], rows)
    columns = [f"{what}, +{years} y" for years in _SILENT_YEARS for what in ("Removed", "Kept")]
    harness.print_table(["Without", *columns], ablations)


if __name__ == "__main__":
    main()
