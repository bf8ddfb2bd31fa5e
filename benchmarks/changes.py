"""Whether a change wins over what it changed: python -m benchmarks.changes FILE...

Each line has an `earlier` and a `later` memory, perhaps their `speakers`, and a `question` that the earlier
answers. If `changed`, the later should come first and the earlier should not be verified. Otherwise both
hold, and the earlier should stay first and verified. The labels are a model's.
"""

import json
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import memex

BYSTANDERS = (
    "The coffee machine on floor two leaks.",
    "Remember to water the ferns.",
    "We use Terraform for infrastructure.",
    "Nora is on the design team.",
    "The invoice export fails on leap days.",
    "My passport expires in 2031.",
    "Grandma's soup needs two leeks.",
    "the linter is slow on generated files",
    "Quarterly planning is in the big hall.",
    "I read a novel about lighthouses.",
    "Otto moved to the data team.",
    "The printer now needs a badge.",
)
DATES = {"earlier": "2025-02-02", "later": "2025-05-04"}


class Outcome(NamedTuple):
    changed: bool
    right_first: bool
    verified: bool


def records_of(row: dict) -> Iterator[dict]:
    for position, text in enumerate(BYSTANDERS):
        yield {"text": text, "at": f"2025-{1 + position % 9:02}-15"}
    for position, (name, at) in enumerate(DATES.items()):
        message = {"speaker": row["speakers"][position], "thread": name} if "speakers" in row else {}
        yield {"text": row[name], "at": at, "uri": name, **message}


def outcome_of(kb: memex.KnowledgeBase, row: dict) -> Outcome:
    first = [hit.source_uri for hit in kb.search(row["question"], limit=5).results[:1]]
    statement = re.sub(r"^I\b(?!')", row.get("speakers", ["I"])[0], row["earlier"])
    verdict = kb.review.factcheck(statement).verdict
    return Outcome(row["changed"], first == ["later" if row["changed"] else "earlier"], verdict == "verified")


def outcomes_of(file: Path) -> Iterator[Outcome]:
    with tempfile.TemporaryDirectory() as home, memex.open(home) as mx:
        for number, row in enumerate(map(json.loads, file.read_text("utf-8").splitlines())):
            mx.create_kb(name := f"scenario-{number}")
            mx.kb(name).import_records(records_of(row))
            yield outcome_of(mx.kb(name), row)


def report(file: Path) -> None:
    outcomes = list(outcomes_of(file))
    changes = [each for each in outcomes if each.changed]
    holding = [each for each in outcomes if not each.changed]
    print(file)
    for label, counted in {
        "changed: the later is first": [each.right_first for each in changes],
        "changed: the earlier is still verified": [each.verified for each in changes],
        "both hold: the right one is first": [each.right_first for each in holding],
        "both hold: the earlier is verified": [each.verified for each in holding],
    }.items():
        print(f"  {label:42}{sum(counted):4} of {len(counted)}")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        report(Path(name))
