"""Retrieval quality on public sets: python -m benchmarks.retrieval DATA

DATA holds scifact/ and locomo/N/, each with records.jsonl and questions.jsonl. Searches use the default
settings, with the relevance floor and cut-offs on.
"""

import argparse
import json
import math
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rich.progress import track

import memex

Metric = Callable[[list[str | None], list[str]], float]

FLOORS = {"LoCoMo recall@10": 0.63, "SciFact nDCG@10": 0.74}


@dataclass
class Question:
    text: str
    relevant: list[str]


def recall_at(k: int) -> Metric:
    return lambda found, relevant: len(set(found[:k]) & set(relevant)) / len(set(relevant))


def ndcg_at(k: int) -> Metric:
    def ndcg(found: list[str | None], relevant: list[str]) -> float:
        gain = sum(1 / math.log2(rank + 2) for rank, uri in enumerate(found[:k]) if uri in relevant)
        return gain / sum(1 / math.log2(rank + 2) for rank in range(min(k, len(set(relevant)))))

    return ndcg


def read_questions(file: Path) -> list[Question]:
    rows = map(json.loads, file.read_text("utf-8").splitlines())
    return [Question(row["question"], row["relevant"]) for row in rows]


class Bench:
    def __init__(self, mx: memex.Memex, model: str, mode: str) -> None:
        self._mx, self._model, self._mode = mx, model, mode

    def load(self, name: str, folder: Path) -> memex.KnowledgeBase:
        kb_id = f"{name}-{self._model.replace('/', '-')}"[:64]
        try:
            kb = self._mx.kb(kb_id)
        except memex.NotFoundError:
            kb = self._mx.create_kb(kb_id, model=self._model)
        print(f"Importing {name}", file=sys.stderr)
        report = kb.import_records(folder / "records.jsonl")
        if report.pending:
            sys.exit(f"{report.pending} passages were not embedded: {report.warning}")
        return kb

    def ask(
        self, kb: memex.KnowledgeBase, questions: list[Question]
    ) -> list[tuple[list[str | None], list[str]]]:
        answers = []
        for question in track(questions, f"Asking {kb.id}", transient=True, disable=not sys.stdout.isatty()):
            result = kb.search(question.text, limit=10, mode=self._mode)
            answers.append(([hit.source_uri for hit in result.results], question.relevant))
        return answers


def measure(bench: Bench, data: Path, sets: list[str], scifact_questions: str) -> dict[str, float]:
    figures = {}
    claims = read_questions(data / "scifact" / scifact_questions)
    if "locomo" in sets:
        answers, off_topic = [], []
        conversations = sorted((data / "locomo").iterdir())
        for number, folder in enumerate(conversations):
            kb = bench.load(f"locomo-{folder.name}", folder)
            answers += bench.ask(kb, read_questions(folder / "questions.jsonl"))
            off_topic += bench.ask(kb, claims[number :: len(conversations)])
        for k in (5, 10):
            figures[f"LoCoMo recall@{k}"] = statistics.mean(recall_at(k)(*answer) for answer in answers)
        figures["SciFact claims that find nothing in LoCoMo"] = statistics.mean(
            not found for found, _ in off_topic
        )
    if "scifact" in sets:
        answers = bench.ask(bench.load("scifact", data / "scifact"), claims)
        figures["SciFact nDCG@10"] = statistics.mean(ndcg_at(10)(*answer) for answer in answers)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=["locomo", "scifact"], default=["locomo", "scifact"])
    parser.add_argument("--model", default="granite-small-r2")
    parser.add_argument("--mode", default="auto")
    parser.add_argument(
        "--keep", type=Path, help="keep the knowledge bases here, so that a rerun embeds nothing"
    )
    parser.add_argument(
        "--tuning", action="store_true", help="ask SciFact's tuning claims, not its test claims"
    )
    parser.add_argument("--check", action="store_true", help="fail if a figure is under its floor")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, memex.open(options.keep or scratch) as mx:
        questions = "questions-tuning.jsonl" if options.tuning else "questions.jsonl"
        figures = measure(Bench(mx, options.model, options.mode), options.data, options.sets, questions)
    for name, figure in figures.items():
        print(f"{name:45}{figure:.3f}")
    if options.check and (low := [name for name, figure in figures.items() if figure < FLOORS.get(name, 0)]):
        sys.exit(f"Under the floor: {', '.join(low)}")


if __name__ == "__main__":
    main()
