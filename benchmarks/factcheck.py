"""Factcheck without an LLM, on replaced statements and on ones that can hold together.

    python -m benchmarks.factcheck DATA

DATA/updates has 765 statements, each with a later replacement. The controls in tests/curation are
model-labelled pairs: the older statement of each is stored in January, and the newer in June. The rules
were developed on pairs.jsonl and the updates, and never on held_out_pairs.jsonl.
"""

import sys
import time
from pathlib import Path

import memex
from benchmarks import harness
from benchmarks.sets import read_lines

CONTROLS = sorted((Path(__file__).parent.parent / "tests" / "curation").glob("*pairs.jsonl"))


def records_of(pairs: list[dict]) -> list[dict]:
    return [
        {"uri": f"{age}{number}", "text": pair[age], "at": at}
        for age, at in (("old", "2024-01-15"), ("new", "2024-06-15"))
        for number, pair in enumerate(pairs)
    ]


def in_conflict(kb: memex.KnowledgeBase) -> set[str]:
    return {uri for each in kb.review.lint() if each.kind == "contradiction" for uri in each.uris}


def on_updates(kb: memex.KnowledgeBase, records: list[dict], errors: bool) -> dict[str, float]:
    current, replaced = ([each for each in records if each["uri"].startswith(age)] for age in ("new", "old"))
    started = time.process_time()
    checked = {each["uri"]: kb.review.factcheck(each["text"]) for each in (*current, *replaced)}
    seconds = (time.process_time() - started) / len(checked)
    for uri, each in checked.items() if errors else ():
        if (each.verdict == "verified") != uri.startswith("new"):
            print(uri, each.verdict, each.statement, [other.content for other in each.contradicting])

    def shows_successor(uri: str) -> bool:
        successor = uri.replace("old", "new")
        return any(each.source_uri == successor and not each.outdated for each in checked[uri].contradicting)

    then = [kb.review.factcheck(each["text"], as_of="2024-03-01").verdict for each in replaced]
    return {
        "current, verified": share(checked[each["uri"]].verdict == "verified" for each in current),
        "replaced, verified": share(checked[each["uri"]].verdict == "verified" for each in replaced),
        "replaced, contradicted by its successor": share(
            checked[each["uri"]].verdict == "contradicted" and shows_successor(each["uri"])
            for each in replaced
        ),
        "replaced, verified as of March 2024": share(verdict == "verified" for verdict in then),
        "processor seconds a check": seconds,
    }


def on_controls(kb: memex.KnowledgeBase, pairs: list[dict], errors: bool) -> dict[str, float]:
    conflicting, right = in_conflict(kb), {True: [], False: []}
    for number, pair in enumerate(pairs):
        verified = kb.review.factcheck(pair["old"]).verdict == "verified"
        stands = verified and kb.describe(f"old{number}").uri not in conflicting
        right[pair["both_hold"]].append(stands if pair["both_hold"] else not verified)
        if errors and not right[pair["both_hold"]][-1]:
            print(pair)
    return {
        f"{len(right[True])} that both hold, the older verified and no conflict": share(right[True]),
        f"{len(right[False])} that do not, the older not verified": share(right[False]),
    }


def share(outcomes) -> float:
    listed = list(outcomes)
    return sum(listed) / len(listed)


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--every", type=int, default=1, help="check only every nth pair of the updates")
    parser.add_argument("--errors", action="store_true", help="print each wrong verdict")
    parser.add_argument("--check", action="store_true", help="fail if a target is missed")
    options = parser.parse_args()
    with harness.sets_of(options) as sets:
        asked = [each for each in sets.records("updates") if int(each["uri"][3:]) % options.every == 0]
        figures = {"updates": on_updates(sets.kb("updates"), asked, options.errors)}
        for file in CONTROLS:
            pairs = read_lines(file)
            figures[file.stem] = on_controls(sets.kb(file.stem, records_of(pairs)), pairs, options.errors)
    rows = [(name, measure, figure) for name, own in figures.items() for measure, figure in own.items()]
    harness.print_table(("Set", "Measure", "Figure"), rows)
    floored = [
        figure for _, measure, figure in rows if measure == "current, verified" or "both hold" in measure
    ]
    if options.check and (min(floored) < 0.9 or figures["updates"]["replaced, verified"] > 0.1):
        sys.exit("A target was missed")


if __name__ == "__main__":
    main()
