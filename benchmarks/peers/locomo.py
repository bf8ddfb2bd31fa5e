"""LoCoMo put to a peer: one store for each conversation, one record for each turn."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.peers.drivers.protocol import Turn
from benchmarks.peers.environment import Environment, prepare
from benchmarks.peers.store import scratch_store
from benchmarks.sets import Answers, Question, Sets


def ask(peer: str, sets: Sets, cache_folder: Path) -> Answers:
    environment = prepare(peer, cache_folder)
    answers: Answers = []
    for name in sets.conversations:
        print(f"Asking {peer} about {name}", file=sys.stderr)
        answers += ask_conversation(environment, sets.records(name), sets.questions(name))
    return answers


def as_turn(record: Mapping[str, Any]) -> Turn:
    return Turn(text=f"{record['speaker']}: {record['text']}", at=record["at"])


def ask_conversation(
    environment: Environment, records: Sequence[Mapping[str, Any]], questions: Sequence[Question]
) -> Answers:
    with scratch_store(environment) as store:
        report = store.run([as_turn(each) for each in records], [each.text for each in questions])
    uris: dict[str, str] = {}
    for stored, record in zip(report["ids"], records, strict=True):
        uris.setdefault(stored, record["uri"])  # A peer may merge equal turns; a hit counts for one only.
    return [
        (question, [uris[hit] for hit in search["ids"]])
        for question, search in zip(questions, report["searches"], strict=True)
    ]
