"""How many labelled statements the rules get exactly right: python -m benchmarks.statements FILE

Each line has `text`, the relations that it `holds` true, and perhaps those that it `ends`. A statement is
right if the rules find all of these and no others. It measures the rules alone, without a database.
"""

import json
import sys
from pathlib import Path

from memex.domain import times
from memex.language import parser
from memex.language.entity_names import key_of
from memex.language.predicates import normal_form

Triple = tuple[str, str, str]


def normal(subject: str, wording: str, target: str) -> Triple:
    predicate, inverted = normal_form(wording)
    return (
        (key_of(target), predicate, key_of(subject))
        if inverted
        else (key_of(subject), predicate, key_of(target))
    )


def is_right(row: dict) -> bool:
    holds, ends = set(), set()
    for each in parser.read_statements(row["text"], times.now()).assertions:
        if each.predicate != "about":  # It only ties a decision's concept to the thing chosen.
            (ends if each.mode == "deny" else holds).add(
                normal(each.subject.name, each.predicate, each.object.name)
            )
    should_end = {normal(*triple) for triple in row.get("ends", ())}
    # "Left Acme" ends whichever tie there was, so an ending may name further predicates for the same pair.
    ends_right = should_end <= ends and {triple[::2] for triple in ends} == {
        triple[::2] for triple in should_end
    }
    return ends_right and holds == {normal(*triple) for triple in row["holds"]}


def share_right(file: Path) -> float:
    rows = list(map(json.loads, file.read_text("utf-8").splitlines()))
    return sum(map(is_right, rows)) / len(rows)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(f"{name:45}{share_right(Path(name)):.3f}")
