"""What ten times the input costs, in processor time: python -m benchmarks.growth DATA

A transcript is the replay's conversations, told as one. The statements are all about one subject, and are
imported in the order of their dates and in the opposite one. Every job that follows is in the time.
"""

import json
import random
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain, count, islice
from pathlib import Path

import memex
from benchmarks import harness
from benchmarks.conversations import PROJECT, Conversations
from benchmarks.processes import processor_seconds

Work = Callable[[memex.KnowledgeBase], object]
"""Writes to an empty knowledge base."""

_FIRST_DAY = datetime(2020, 1, 1, tzinfo=UTC)
_WORDINGS = {
    "changes of one value": "Wren Okafor lives in {}.",
    "values that all hold": "Wren Okafor knows {}.",
    "repeats of one relation": "Wren Okafor works at Larkspur Labs. That came up at {}.",
}


def _transcript(data: Conversations, scratch: Path, tenths: int, events: int) -> list[Work]:
    """Return the mining of ten tenths of the events, in transcripts of so many tenths each.

    Both sizes thus read the same text, in which some parts have far more to embed than others.
    """
    told, last = [], None
    for event in islice(chain(*data.events.values()), 10 * events):
        # A second beginning would be read as a rewind of all that came before.
        told.append(event | {"sessionId": "one", "parentUuid": event.get("parentUuid") or last})
        last = event.get("uuid", last)
    files = []
    for start in range(0, len(told), tenths * events):
        files.append(scratch / f"{tenths}-{start}.jsonl")
        lines = (json.dumps(event) + "\n" for event in told[start : start + tenths * events])
        files[-1].write_text("".join(lines), "utf-8")
    return [lambda kb, file=file: kb.journal.mine(file, folder=PROJECT) for file in files]


def _statements(wording: str, step: int, size: int) -> list[Work]:
    chance = random.Random(size)
    names = (
        "".join(chance.choice("bdklmnprstv") + chance.choice("aeiou") for _ in range(4)) for _ in count()
    )
    records = [
        {"text": wording.format(name.title()), "at": (_FIRST_DAY + timedelta(hours=hour + 0.5)).isoformat()}
        for hour, name in enumerate(islice(names, size))
    ]
    return [lambda kb: kb.import_records(records[::step])]


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--events", type=int, default=300, help="in the smaller transcript")
    parser.add_argument("--statements", type=int, default=60, help="in the smaller import")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, memex.open(Path(scratch, "data")) as mx:
        numbers = count()

        def mean_seconds(works: list[Work]) -> float:
            total = 0.0
            for work in works:
                kb = mx.create_kb(f"timed-{next(numbers)}", model=options.model)
                total += processor_seconds(work, kb) + processor_seconds(kb.jobs.run)
            return total / len(works)

        transcript = partial(_transcript, Conversations(options.data / "replay"), Path(scratch))
        sizes = {"The transcript": (transcript(10, options.events), transcript(1, options.events))}
        for name, wording in _WORDINGS.items():
            for order, step in (("oldest", 1), ("newest", -1)):
                sizes[f"The {name}, {order} first"] = tuple(
                    _statements(wording, step, times * options.statements) for times in (10, 1)
                )
        mean_seconds(transcript(1, options.events)[:1] + _statements("Pip lives in {}.", 1, 5))  # Warms up.
        rows = [(name, *map(mean_seconds, works)) for name, works in sizes.items()]
    harness.print_table(
        ("Ten times", "Seconds", "Seconds for a tenth", "Ratio"),
        [(name, large, small, large / small) for name, large, small in rows],
    )


if __name__ == "__main__":
    main()
