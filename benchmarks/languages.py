"""Search and reminders in other languages: python -m benchmarks.languages DATA

It asks XQuAD's questions in each language that DATA has, and a model-written set in twelve more languages of
knowledge bases with ten memories, alone and among English ones. With `--model multilingual` it also asks the
English questions of the other languages' passages.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from unittest.mock import patch

import memex
from benchmarks import harness
from benchmarks.conversations import PROJECT
from benchmarks.sets import Answers, Question, Sets, ask, mean, nothing, read_lines, recall_at
from memex.domain import times
from memex.hooks import recall
from memex.language import changes
from memex.models import catalog
from memex.runtime.conversations import prompt_meaning
from memex.storage.conversations.recall import within

_WRITTEN = Path(__file__).parent.parent / "tests/search/languages.jsonl"
_PARAPHRASES = _WRITTEN.with_name("paraphrases.jsonl")
_SMALL, _PROMPTS = 10, 250
_HEADER = ("Top 3", "Unrelated: nothing", "Hook: reminds", "Hook: silent")

Trial = tuple[memex.KnowledgeBase, Sequence[Question]]


def trials(sets: Sets) -> Iterator[tuple[str, list[Trial]]]:
    """Yield each row's name, with its knowledge bases and their questions."""
    for name in sets.within("xquad"):
        yield name, [(sets.kb(name), sets.questions(name))]
    yield "xquad/de, half in English", [_mixed(sets, "xquad/de", sets.records("xquad/en"))]
    remarks = [row["memory"] for row in read_lines(_PARAPHRASES) if row["memory"]]
    for label, others in (("Ten memories", []), ("Ten among 50 in English", remarks)):
        yield label, list(_small(sets, others))


def _mixed(sets: Sets, name: str, english: Sequence[dict[str, str]]) -> Trial:
    """Put the later passages in English, and ask about the others."""
    own = sets.records(name)[: len(english) // 2]
    uris = {record["uri"] for record in own}
    questions = [question for question in sets.questions(name) if uris.issuperset(question.relevant)]
    return sets.kb(f"{name}-mixed", [*own, *english[len(own) :]]), questions


def _small(sets: Sets, others: Sequence[str]) -> Iterator[Trial]:
    for language, lines in groupby(read_lines(_WRITTEN), itemgetter("language")):
        rows = list(lines)
        stored = [row["memory"] for row in rows[:_SMALL]]
        records = [{"text": text, "uri": text} for text in (*stored, *others)]
        questions = [Question(row["question"], [row["memory"]] * (row["memory"] in stored)) for row in rows]
        yield sets.kb(f"{language}-{len(records)}", records), questions


def reminded(kb: memex.KnowledgeBase, questions: Sequence[Question], with_server: bool = True) -> Answers:
    """Return what a hook would give on each question, as the first prompt of a conversation."""
    where, answers = within(PROJECT, "", 0, times.now()), Answers()
    for question in questions:
        meaning = prompt_meaning(kb._context, question.text) if with_server else None
        with kb._context.db.read() as tx:
            found, _ = recall.find_candidates(tx, where, recall.Situation(question.text), meaning)
        chosen = recall.choose(recall.judge(found), recall.MAX_ITEMS)
        answers.append((question, [candidate.best["uri"] for candidate in chosen]))
    return answers


def _some(questions: Sequence[Question]) -> Sequence[Question]:
    return questions[:: max(len(questions) // _PROMPTS, 1)]


def figures(answers: Answers) -> tuple[float, float]:
    """Return the share of related questions that are answered, and of unrelated ones that get nothing."""
    related = [answer for answer in answers if answer[0].relevant]
    unrelated = [answer for answer in answers if not answer[0].relevant]
    return mean(recall_at(3), related), mean(nothing, unrelated)


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    without_judge = patch.object(changes, "compare_all", lambda _, pairs, *_odds: [None] * len(pairs))
    with harness.sets_of(options) as sets, without_judge:
        rows = []
        for label, own in trials(sets):
            searched = [answer for kb, questions in own for answer in ask(kb, questions)]
            given = [answer for kb, questions in own for answer in reminded(kb, _some(questions))]
            rows.append((label, *figures(searched), *figures(given)))
        harness.print_table(("Set", *_HEADER), rows)
        if not catalog.is_english_only(options.model):
            english = sets.questions("xquad/en")
            across = [(name, *figures(ask(sets.kb(name), english))) for name in sets.within("xquad")]
            harness.print_table(("English questions of", *_HEADER[:2]), across)


if __name__ == "__main__":
    main()
