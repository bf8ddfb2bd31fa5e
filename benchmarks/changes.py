"""Whether a change wins over what it changed: python -m benchmarks.changes DATA [PART...]

A scenario has an `earlier` and a `later` memory, perhaps their `speakers`, and a `question` that the earlier
answers. If `changed`, the later should come first and the earlier should not be verified. Otherwise both
hold, and the earlier should stay first and unmarked. The scenarios are model-written and model-labelled.
"""

import re
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import memex
from benchmarks import harness
from benchmarks.conversations import Conversations
from benchmarks.folds import parts
from benchmarks.sets import Sets, read_lines
from memex.curation import changes as curation_changes
from memex.curation.candidates import Finder
from memex.language import changes
from memex.storage import verdicts

SCENARIOS = Path(__file__).parent.parent / "tests" / "search" / "unseen_changes.jsonl"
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
OTHER_MEMORIES = 5000

Figures = dict[str, object]


class Outcome(NamedTuple):
    changed: bool
    right_first: bool
    verified: bool
    given_alone: bool
    outdated: bool
    hidden: bool
    compared: bool


def dated(texts: Sequence[str]) -> Iterator[dict]:
    return ({"text": text, "at": f"2025-{1 + number % 9:02}-15"} for number, text in enumerate(texts))


def records_of(row: dict, number: int) -> Iterator[dict]:
    for position, (side, at) in enumerate(DATES.items()):
        message = (
            {"speaker": row["speakers"][position], "thread": f"{side}{number}"} if "speakers" in row else {}
        )
        yield {"text": row[side], "at": at, "uri": f"{side}{number}", **message}


def store(kb: memex.KnowledgeBase, records: Sequence[dict]) -> set[tuple[str | None, str | None]]:
    """Import records, and return the uris of each earlier and later one that the judge was shown."""
    compared, find = set(), Finder.pairs

    def noting(*arguments: Any) -> list:
        pairs = find(*arguments)
        compared.update((pair.earlier.uri, pair.later.uri) for pair in pairs)
        return pairs

    with patch.object(Finder, "pairs", noting):
        kb.import_records(records)
    return compared


def outcome_of(kb: memex.KnowledgeBase, row: dict, number: int, compared: set) -> Outcome:
    earlier, later = (f"{side}{number}" for side in DATES)
    hits = {hit.source_uri: hit for hit in kb.search(row["question"], limit=5).results}
    statement = re.sub(r"^I\b(?!')", row.get("speakers", ["I"])[0], row["earlier"])
    return Outcome(
        changed=row["changed"],
        right_first=list(hits)[:1] == [later if row["changed"] else earlier],
        verified=kb.review.factcheck(statement).verdict == "verified",
        given_alone=earlier in hits and later not in hits and not hits[earlier].changed_by,
        outdated=kb.describe(earlier).outdated,
        hidden=not kb.search(row["earlier"], source=earlier).results,
        compared=(earlier, later) in compared,
    )


def summary(outcomes: Sequence[Outcome], setting: str) -> Figures:
    def share(field: str, changed: bool) -> str:
        found = [getattr(outcome, field) for outcome in outcomes if outcome.changed == changed]
        return f"{statistics.mean(found):.3f} ({sum(found)} of {len(found)})"

    return {
        f"{setting}: {label}": share(field, changed)
        for label, field, changed in (
            ("a change, the pair is found", "compared", True),
            ("a change, the later is first", "right_first", True),
            ("a change, the earlier is marked outdated", "outdated", True),
            ("a change, factcheck verifies the earlier", "verified", True),
            ("a change, the earlier is given without the later", "given_alone", True),
            ("both hold, the right one is first", "right_first", False),
            ("both hold, factcheck verifies the earlier", "verified", False),
            ("both hold, marked outdated", "outdated", False),
            ("both hold, hidden", "hidden", False),
        )
    }


def alone(sets: Sets, scenarios: list[dict]) -> Figures:
    outcomes = []
    for number, row in enumerate(scenarios):
        kb = sets.empty_kb(f"scenario-{number}")
        compared = store(kb, [*dated(BYSTANDERS), *records_of(row, number)])
        outcomes.append(outcome_of(kb, row, number, compared))
    return summary(outcomes, "Among 12 others")


def crowded(sets: Sets, scenarios: list[dict]) -> Figures:
    """All scenarios share one knowledge base. Its other memories are not compared with each other."""
    texts = [
        row["prompt"] for row in Conversations(sets.data / "replay").exchanges if len(row["prompt"]) < 400
    ]
    texts += [row["text"] for name in sets.conversations for row in sets.records(name)]
    texts += [row["text"] for row in sets.records("updates") if row["uri"].startswith("old")]
    texts += [row["text"] for row in read_lines(sets.data / "webnlg" / "triples.jsonl")]
    kb = sets.empty_kb("crowded")
    with patch.object(verdicts, "enqueue", return_value=[]):
        kb.import_records(dated(list(dict.fromkeys(texts))[:OTHER_MEMORIES]))
    records = [record for number, row in enumerate(scenarios) for record in records_of(row, number)]
    compared = store(kb, sorted(records, key=lambda record: record["at"]))
    outcomes = [outcome_of(kb, row, number, compared) for number, row in enumerate(scenarios)]
    return summary(outcomes, f"Among {OTHER_MEMORIES:,} others")


def is_current_first(found: Sequence[str | None], relevant: Sequence[str], stale: Sequence[str]) -> bool:
    return next((name in relevant for name in found if name in relevant or name in stale), False)


def beam(sets: Sets, _scenarios: list[dict]) -> Figures:
    results = [
        is_current_first(found, question.relevant, question.outdated)
        for part in parts(sets, "beam")
        for question, found in part._replace(questions=[own for own in part.questions if own.outdated]).ask(
            "default"
        )
    ]
    return {"BEAM: the update is above what it replaced": f"{statistics.mean(results):.3f} of {len(results)}"}


def replay(sets: Sets, _scenarios: list[dict]) -> Figures:
    stale = {row["question"]: row["stale"] for row in read_lines(sets.data / "replay" / "questions.jsonl")}
    results = [
        is_current_first(found[:5], question.relevant, stale[question.text])
        for part in parts(sets, "replay")
        for question, found in part.ask("default")
        if stale[question.text]
    ]
    return {
        "Real conversations: the current answer is first": f"{statistics.mean(results):.3f} of {len(results)}"
    }


def pairs(sets: Sets, _scenarios: list[dict]) -> Figures:
    """The judge alone, on the two public sets of pairs."""
    judge, figures = sets.empty_kb("pairs")._context.models.judge(), Figures()
    for name in ("memora", "memorycode"):
        rows = read_lines(sets.data / "changes" / f"{name}.jsonl")
        found = changes.compare_all(judge, [(row["earlier"], row["later"]) for row in rows])
        chances = {True: [], False: []}
        for row, verdict in zip(rows, found, strict=True):
            chances[row["changed"]].append(verdict.replaces if verdict else 0.0)
        above = statistics.mean(one > other for one in chances[True] for other in chances[False])
        figures[f"{name}: AUC"] = above
        for level, least in (("possible", changes.POSSIBLE), ("sure", changes.SURE)):
            right, wrong = (sum(chance >= least for chance in chances[label]) for label in (True, False))
            figures[f"{name}, {level}: precision; recall"] = (
                f"{right / max(right + wrong, 1):.3f}; {right / len(chances[True]):.3f}"
            )
    return figures


def mining_cost(data: Path) -> Figures:
    """Mine the replay with every model really running, and set the judge's time against all the rest."""
    spent, judge = [0.0], curation_changes.judge

    def timed(*arguments: Any) -> dict:
        start = time.process_time()
        result = judge(*arguments)
        spent[0] += time.process_time() - start
        return result

    conversations = Conversations(data / "replay")
    conversations.helps = {}
    with (
        tempfile.TemporaryDirectory() as home,
        patch.object(curation_changes, "judge", timed),
        memex.open(home) as mx,
    ):
        start = time.process_time()
        list(conversations.play(mx.kb(), Path(home), list(conversations.events)))
        total = time.process_time() - start
    return {"Mining with the judge, against without, in processor time": total / (total - spent[0])}


def main() -> None:
    measures = {measure.__name__: measure for measure in (alone, crowded, beam, replay, pairs)}
    parser = harness.parser(__doc__)
    parser.add_argument("parts", nargs="*", help=f"{', '.join(measures)} or cost; by default all")
    parser.add_argument("--scenarios", type=Path, default=SCENARIOS)
    options = parser.parse_args()
    chosen, figures = options.parts or [*measures, "cost"], Figures()
    with harness.sets_of(options) as sets:
        for name in (name for name in chosen if name != "cost"):
            figures |= measures[name](sets, read_lines(options.scenarios))
    if "cost" in chosen:
        figures |= mining_cost(options.data)
    harness.print_table(("Measure", "Result"), list(figures.items()))


if __name__ == "__main__":
    main()
