"""The public sets as knowledge bases and questions, and the measures taken on them."""

import json
import math
import statistics
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import memex

Found = Sequence[str | None]
Metric = Callable[[Found, Sequence[str]], float]


@dataclass
class Question:
    text: str
    relevant: list[str]
    outdated: list[str] = field(default_factory=list)
    kind: str = ""


Answers = list[tuple[Question, Found]]


def recall_at(k: int) -> Metric:
    return lambda found, relevant: len(set(found[:k]) & set(relevant)) / len(set(relevant))


def answered_in(k: int) -> Metric:
    return lambda found, relevant: not set(relevant).isdisjoint(found[:k])


def ndcg_at(k: int) -> Metric:
    def ndcg(found: Found, relevant: Sequence[str]) -> float:
        gain = sum(1 / math.log2(rank + 2) for rank, uri in enumerate(found[:k]) if uri in relevant)
        return gain / sum(1 / math.log2(rank + 2) for rank in range(min(k, len(set(relevant)))))

    return ndcg


def nothing(found: Found, _: Sequence[str]) -> float:
    return not found


def mean(metric: Metric, answers: Answers) -> float:
    return statistics.mean(float(metric(found, question.relevant)) for question, found in answers)


def read_lines(file: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, file.read_text("utf-8").splitlines()))


def ask(kb: memex.KnowledgeBase, questions: Iterable[Question], **options: Any) -> Answers:
    return [
        (each, [hit.source_uri for hit in kb.search(each.text, limit=10, **options).results])
        for each in questions
    ]


class Sets:
    """A set is named by its folder, such as `scifact` or `locomo/26`, and is imported when first used."""

    def __init__(self, mx: memex.Memex, data: Path, model: str) -> None:
        self._mx, self.data, self._model = mx, data, model
        self._loaded: dict[str, memex.KnowledgeBase] = {}
        self._sampled: dict[str, list[Question]] = {}
        self.conversations = self.within("locomo")

    def within(self, folder: str) -> list[str]:
        return [f"{folder}/{path.name}" for path in sorted((self.data / folder).iterdir())]

    def records(self, name: str) -> list[dict[str, Any]]:
        return read_lines(self.data / name / "records.jsonl")

    def questions(self, name: str, file: str = "questions.jsonl") -> list[Question]:
        if name in self._sampled:
            return self._sampled[name]
        rows = read_lines(self.data / name / file)
        return [
            Question(row["question"], row["relevant"], row.get("outdated", []), row.get("kind", ""))
            for row in rows
        ]

    def sample(self, name: str, step: int) -> None:
        """Cut a set that is not yet imported down to every `step`th question, and the records of those."""
        questions = self._sampled[name] = self.questions(name)[::step]
        uris = {uri for question in questions for uri in (*question.relevant, *question.outdated)}
        self.kb(name, [record for record in self.records(name) if record["uri"] in uris])

    def empty_kb(self, name: str) -> memex.KnowledgeBase:
        return self._mx.create_kb(name, model=self._model)

    def kb(
        self, name: str, records: Iterable[dict[str, Any]] | None = None, trust: str = "user"
    ) -> memex.KnowledgeBase:
        if name not in self._loaded:
            print(f"Importing {name}", file=sys.stderr)
            kb = self._loaded[name] = self.empty_kb(name.replace("/", "-"))
            report = kb.import_records(self.records(name) if records is None else records, trust=trust)
            if report.pending:
                sys.exit(f"{report.pending} passages were not embedded: {report.warning}")
        return self._loaded[name]
