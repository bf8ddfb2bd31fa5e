"""The questions about conversations, from LoCoMo, BEAM and the replay, in folds of whole conversations."""

import tempfile
from collections.abc import Callable
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

import memex
from benchmarks.conversations import FOLDS, Conversations, fold_of
from benchmarks.sets import Answers, Question, Sets


class Part(NamedTuple):
    """One fold's questions of one knowledge base. `name_of` gives a record's label from its URI and time."""

    source: str
    fold: int
    kb: memex.KnowledgeBase
    questions: list[Question]
    name_of: Callable[[str | None, int | datetime], str | None] = lambda uri, _: uri

    def ask(self, profile: str) -> Answers:
        found = (self.kb.search(question.text, limit=10, profile=profile) for question in self.questions)
        return [
            (question, [self.name_of(hit.source_uri, hit.at) for hit in result.results])
            for question, result in zip(self.questions, found, strict=True)
        ]


@cache
def parts(sets: Sets, source: str) -> list[Part]:
    """Return the parts of `locomo`, `beam` or `replay`, which is imported when first asked for."""
    if source != "replay":
        names = enumerate(sets.within(source))
        return [Part(source, number % FOLDS, sets.kb(name), sets.questions(name)) for number, name in names]
    data, kb = Conversations(sets.data / "replay"), sets.empty_kb("replayed")
    with tempfile.TemporaryDirectory() as scratch:
        list(data.play(kb, Path(scratch), list(data.events)))
    questions = [Question(row["question"], row["relevant"]) for row in data.questions]
    return [
        Part(
            source,
            fold,
            kb,
            [question for question in questions if fold_of(question.relevant[0]) == fold],
            lambda _, at: data.origin(at),
        )
        for fold in range(FOLDS)
    ]
