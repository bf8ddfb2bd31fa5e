"""How a model's relevance floor parts related questions from unrelated: python -m benchmarks.floor DATA

It tries the model's own floor and others around it, on two LoCoMo conversations and on knowledge bases of ten
memories. The paraphrases and unrelated questions for those are model-labelled.
"""

from pathlib import Path
from unittest.mock import patch

from benchmarks import harness
from benchmarks.sets import Answers, Question, Sets, ask, mean, nothing, read_lines, recall_at
from memex.domain import settings
from memex.models.cache import ModelCache

_PARAPHRASES = Path(__file__).parent.parent / "tests/search/paraphrases.jsonl"
_SHARES_TRIED = (0.8, 0.9, 1.0, 1.1, 1.2)
_SMALL = 10


def off_topic(sets: Sets, conversations: list[str], profile: str = "default") -> Answers:
    """Each question of 2Wiki and SciFact, put to one of the conversations."""
    foreign = [*sets.questions("2wiki"), *sets.questions("scifact")]
    return [
        answer
        for number, name in enumerate(conversations)
        for answer in ask(sets.kb(name), foreign[number :: len(conversations)], profile=profile)
    ]


def in_small_kbs(sets: Sets, profile: str = "default") -> tuple[Answers, Answers]:
    """The answers to paraphrases, and to unrelated questions."""
    rows = read_lines(_PARAPHRASES)
    related = [Question(row["question"], [row["memory"]]) for row in rows if row["memory"]]
    unrelated = [Question(row["question"], []) for row in rows if not row["memory"]]
    paraphrased, strayed = [], []
    for start in range(0, len(related), _SMALL):
        own = related[start : start + _SMALL]
        kb = sets.kb(f"small-{start}", [{"text": each.relevant[0], "uri": each.relevant[0]} for each in own])
        paraphrased += ask(kb, own, profile=profile)
        strayed += ask(kb, unrelated, profile=profile)
    return paraphrased, strayed


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    with harness.sets_of(options) as sets:
        conversations = sets.conversations[:2]
        sets.kb(conversations[0])
        embedder, rows = ModelCache(settings.load()).load(options.model), []
        for share in _SHARES_TRIED:
            floor = embedder.unrelated + share * (embedder.floor - embedder.unrelated)
            with patch.object(embedder, "floor", floor):
                on_topic = [
                    each for name in conversations for each in ask(sets.kb(name), sets.questions(name))
                ]
                paraphrased, strayed = in_small_kbs(sets)
                large = mean(recall_at(10), on_topic), mean(nothing, off_topic(sets, conversations))
                rows.append((floor, *large, mean(recall_at(3), paraphrased), mean(nothing, strayed)))
    header = ("Floor", "LoCoMo recall@10", "Off topic: nothing", "Ten: paraphrase in top 3", "Ten: nothing")
    harness.print_table(header, rows)


if __name__ == "__main__":
    main()
