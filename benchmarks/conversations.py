"""A developer's real conversations, played into a knowledge base in order, with their labels."""

import json
import lzma
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import memex
from memex.domain import times
from memex.hooks import recall
from memex.hooks.recall import Situation

PROJECT = "projects/example.com/replay"
FOLDS = 5


class Prompt(NamedTuple):
    """`helps` are the exchanges of earlier conversations that would help."""

    id: str
    situation: Situation
    helps: list[str]


def conversation_of(exchange: str | None) -> str:
    return (exchange or "").partition(".")[0]


def fold_of(exchange: str) -> int:
    return int(conversation_of(exchange)[1:]) % FOLDS


class Conversations:
    def __init__(self, folder: Path) -> None:
        def rows(name: str) -> list[dict[str, Any]]:
            packed = name.endswith(".xz")
            data = lzma.decompress((folder / name).read_bytes()) if packed else (folder / name).read_bytes()
            return [json.loads(line) for line in data.splitlines() if line.strip()]

        self.exchanges, self.durable = rows("exchanges.jsonl.xz"), rows("durable.jsonl")
        self.questions = rows("questions.jsonl")
        self.helps = {row["id"]: row["helps"] for row in rows("prompts.jsonl")}
        self.events: dict[str, list[dict[str, Any]]] = {}
        for event in rows("events.jsonl.xz"):
            self.events.setdefault(event.pop("conversation"), []).append(event)
        self._exchange_at: dict[int, str] = {}
        for name in self.events:
            current = f"{name}.1"
            for event, exchange in self._with_exchanges(name):
                current = exchange["id"] if exchange else current
                if "timestamp" in event:
                    self._exchange_at.setdefault(
                        int(datetime.fromisoformat(event["timestamp"]).timestamp()), current
                    )

    def origin(self, moment: int | datetime | None) -> str | None:
        """Return the exchange in which something was said, by its time."""
        microseconds = times.from_datetime(moment) if isinstance(moment, datetime) else moment
        return self._exchange_at.get((microseconds or 0) // times.SECOND)

    def play(self, kb: memex.KnowledgeBase, scratch: Path, names: Sequence[str]) -> Iterator[Prompt]:
        """Yield each labelled prompt while the knowledge base holds only the conversations before it."""
        for name in names:
            transcript = scratch / f"{name}.jsonl"
            with transcript.open("w", encoding="utf-8", buffering=1) as file:
                for event, exchange in self._with_exchanges(name):
                    if exchange and exchange["id"] in self.helps:
                        with kb._context.db.read() as tx:
                            now = recall.observe(
                                tx, exchange["prompt"], "", "", "claude-code", str(transcript)
                            )
                        helps = [own for own in self.helps[exchange["id"]] if conversation_of(own) in names]
                        yield Prompt(exchange["id"], now, helps)
                    file.write(json.dumps(event) + "\n")
            if any(exchange for _, exchange in self._with_exchanges(name)):
                kb.journal.mine(transcript, folder=PROJECT, wait=False)
                kb.jobs.run()

    def _with_exchanges(self, name: str) -> Iterator[tuple[dict[str, Any], dict[str, Any] | None]]:
        """Yield a conversation's events, each with the exchange that it opens, if any."""
        starts = {row["at"]: row for row in self.exchanges if conversation_of(row["id"]) == name}
        for event in self.events[name]:
            yield event, starts.pop(event.get("timestamp"), None) if event.get("type") == "user" else None
