"""What upkeep costs in recall on LoCoMo, imported at agent trust: python -m benchmarks.upkeep_recall DATA"""

from collections import Counter, defaultdict
from unittest.mock import patch

from benchmarks import harness, sets
from memex.domain import times

_FAR_AHEAD = 20 * 365 * times.DAY


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--conversations", type=int, help="only the first so many")
    options = parser.parse_args()
    answers: dict[str, sets.Answers] = defaultdict(list)
    totals: Counter[str] = Counter()
    with harness.sets_of(options) as loaded:
        for name in loaded.conversations[: options.conversations]:
            kb, questions = loaded.kb(name, trust="agent"), loaded.questions(name)
            answers["imported"] += sets.ask(kb, questions)
            kb.upkeep.decay()
            totals["merged"] += kb.upkeep.consolidate().merged
            kb.upkeep.decay()
            totals["changed by a second run"] += kb.upkeep.consolidate().merged + kb.upkeep.decay().updated
            answers["decayed and consolidated"] += sets.ask(kb, questions)
            with patch.object(times, "now", return_value=times.now() + _FAR_AHEAD):
                totals["archived"] += kb.upkeep.prune().pruned
                totals["changed by a second run"] += kb.upkeep.prune().pruned
            totals["sources left"] += kb.status().sources
            totals["restored"] += len(kb.upkeep.restore().restored)
            answers["pruned 20 years on, and restored"] += sets.ask(kb, questions)
    rows = [[name, f"{sets.mean(sets.recall_at(10), found):.4f}"] for name, found in answers.items()]
    harness.print_table(["LoCoMo", "Recall@10"], rows)
    _, before, after = answers.values()
    totals["rankings that differ after restoring"] = sum(a != b for a, b in zip(before, after, strict=True))
    harness.print_table(["Count", ""], list(totals.items()))


if __name__ == "__main__":
    main()
