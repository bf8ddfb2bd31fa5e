"""Precision and recall of related entity pairs on WebNLG: python -m benchmarks.relations DATA

Each text of DATA/webnlg/triples.jsonl is imported as a memory, with no LLM. A pair that the graph relates
on that text's evidence is right if one of its triples relates the same two things, in either direction.
"""

import argparse
import json
import os
import re
import sys
import tempfile
import unicodedata
from contextlib import suppress
from pathlib import Path

from dateutil import parser as date_parser

import memex

FLOORS = {"precision": 0.80, "recall": 0.35}


def spellings(name: str) -> set[str]:
    """The forms in which a name counts as the same: the labels are database keys, and the texts are prose."""
    name = name.replace("_", " ").replace("−", "-").replace("&", "and").strip('" ')
    if number := re.fullmatch(r"\$?(-?\d[\d,]*(?:\.\d+)?)(?: \(?[a-z][\w /]*\)?)?", name):
        return {str(float(number[1].replace(",", "")))}
    if re.search(r"\d\D.*\d{4}|\d{4}-\d\d-", name):
        with suppress(ValueError, OverflowError):
            return {date_parser.parse(name).date().isoformat()}
    bare = re.sub(r" \(.*\)", "", name)  # "Twilight (band)", and "Gdynia" for "Gdynia, Poland".
    plain = (
        unicodedata.normalize("NFKD", form).casefold().removeprefix("the ")
        for form in (bare, bare.split(",")[0])
    )
    return {re.sub(r"[^a-z0-9]", "", form) for form in plain}


def same_pair(found: frozenset[str], labelled: frozenset[str]) -> bool:
    a, b, c, d = map(spellings, (min(found), max(found), min(labelled), max(labelled)))
    return bool((a & c and b & d) or (a & d and b & c))


def measure(rows: list[dict], show_errors: bool) -> dict[str, float]:
    right = found_total = recalled = labelled_total = 0
    with tempfile.TemporaryDirectory() as scratch, memex.open(scratch) as mx:
        kb = mx.kb()
        kb.import_records({"text": row["text"], "uri": str(number)} for number, row in enumerate(rows))
        for number, row in enumerate(rows):
            facts = kb.facts(source=str(number), history=True)
            found = {
                frozenset((each["subject"], each["object"])) for fact in facts for each in fact.relations
            }
            labelled = {frozenset((subject, target)) for subject, _, target in row["triples"]}
            wrong = [pair for pair in found if not any(same_pair(pair, other) for other in labelled)]
            right, found_total = right + len(found) - len(wrong), found_total + len(found)
            recalled += sum(any(same_pair(pair, other) for pair in found) for other in labelled)
            labelled_total += len(labelled)
            if wrong and show_errors:
                print(row["text"], *map(sorted, wrong), sep="\n    ")
    return {"precision": right / found_total, "recall": recalled / labelled_total}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--lines", choices=["all", "even", "odd"], default="all", help="develop on the even ones"
    )
    parser.add_argument("--errors", action="store_true", help="print each wrong pair")
    parser.add_argument("--check", action="store_true", help="fail if a figure is under its floor")
    options = parser.parse_args()
    os.environ["MEMEX_DISABLE_SEMANTIC"] = "1"
    rows = [
        json.loads(line)
        for line in (options.data / "webnlg" / "triples.jsonl").read_text("utf-8").splitlines()
    ]
    figures = measure({"all": rows, "even": rows[::2], "odd": rows[1::2]}[options.lines], options.errors)
    for name, figure in figures.items():
        print(f"{f'WebNLG pairs, {options.lines} lines: {name}':45}{figure:.3f}")
    if options.check and (low := [name for name, figure in figures.items() if figure < FLOORS[name]]):
        sys.exit(f"Under the floor: {', '.join(low)}")


if __name__ == "__main__":
    main()
