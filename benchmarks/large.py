"""Large knowledge bases from the sentences of the public sets, stored through the public API.

Each passage joins sentences drawn from one set. Embedding a million would take hours, so a passage's vector
is a blend of the real vectors of the records that its sentences come from, with noise.
"""

import random
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import memex
from benchmarks.model_cache import cached_models
from benchmarks.sets import read_lines
from memex.domain import settings
from memex.graph import extraction
from memex.language import entity_names
from memex.language.predicates import Findings
from memex.models.cache import ModelCache
from memex.models.onnx.runtime import Encoder
from memex.storage import verdicts
from memex.storage.records.passages import ExtractionInput, embedded_text

SIZES = (10_000, 100_000, 1_000_000)
FOLDERS = [f"work/area-{number}" for number in range(20)]
RARE_TAG = "starred"
# The sentences of LoCoMo are from these years, and its questions ask about them.
_START, _YEARS = datetime(2022, 1, 1, tzinfo=UTC), timedelta(days=2 * 365)
_STRETCH, _TURNS_A_THREAD = 10_000, 20
_ABSTRACTS, _ONE_PASSAGE = 300, 1200
_NOISE = 0.25
_BY_RULES, _RUNS_IN = extraction.by_rules, cache(entity_names.runs_in)
_SENTENCE_END = re.compile(r"(?<=[a-z)]{2}[.!?]) (?=[A-Z])")


def questions(data: Path, count: int) -> list[str]:
    """As many about conversations as about the other sets together."""
    chance = random.Random(2)
    asked = [
        [row["question"] for file in sorted(data.glob(f"{name}/questions.jsonl")) for row in read_lines(file)]
        for name in (
            "locomo/*",
            "2wiki",
            "locomo/*",
            "hotpotqa",
            "locomo/*",
            "updates",
            "locomo/*",
            "scifact",
        )
    ]
    drawn = [each for own in asked for each in chance.sample(own, min(len(own), count // len(asked)))]
    chance.shuffle(drawn)
    return drawn


class Corpus:
    """An endless stream of records, of one passage each: 40% turns, 45% memories and 15% documents."""

    def __init__(self, data: Path, model: str, cache: Path) -> None:
        self._talks = [read_lines(file) for file in sorted(data.glob("locomo/*/records.jsonl"))]
        facts = _short(data, "2wiki") + _short(data, "hotpotqa") + _short(data, "updates")
        self._facts = [(sentence, _embedded(row)) for row in facts for sentence in _sentences(row["text"])]
        self._papers = _short(data, "scifact")[:_ABSTRACTS]
        texts = [_embedded(row) for rows in (*self._talks, facts, self._papers) for row in rows]
        print(f"Embedding {len(texts):,} records", file=sys.stderr)
        models = ModelCache(settings.load())
        models.pull(model)
        with cached_models(cache / "vectors.db"):
            vectors = models.load(model).embed_passages(texts)
        self._mean = vectors.mean(axis=0)
        self._spread = (vectors - self._mean).std(axis=0)
        self._real = dict(zip(texts, vectors - self._mean, strict=True))
        self._read: dict[tuple[str, str], Findings] = {}
        self._parts: dict[str, Sequence[tuple[str, str]]] = {}

    def fill(self, kb: memex.KnowledgeBase, start: int, end: int) -> None:
        """Store the records from `start` up to `end`. A small part of the stream is like the whole."""
        with (
            patch.object(Encoder, "embed_passages", lambda _, texts: self._blend(texts)),
            patch.object(extraction, "by_rules", self._findings),
            patch.object(entity_names, "runs_in", self._runs),
            patch.object(verdicts, "enqueue", return_value=[]),  # Judging made-up text would take days.
        ):
            for first in range(start, end, _STRETCH):
                print(f"Storing {first:,} of {end:,}", file=sys.stderr, end="\r")
                self._chance, self._noise = random.Random(first), np.random.default_rng(first)
                self._parts.clear()
                kb.import_records(list(islice(self._records(first), min(_STRETCH, end - first))))

    def _records(self, number: int) -> Iterator[dict[str, Any]]:
        chance = self._chance
        while True:
            at, talk, kind = _START + chance.random() * _YEARS, chance.choice(self._talks), chance.random()
            # A few folders hold most, as a few projects do.
            folder = chance.choices(FOLDERS, [1 / rank**1.5 for rank in range(1, len(FOLDERS) + 1)])[0]
            thread = f"thread-{number}"
            for _ in range(_TURNS_A_THREAD):
                number += 1
                record = (
                    self._turn(talk, thread) if kind < 0.4 else self._memory() if kind < 0.85 else self._doc()
                )
                tags = [RARE_TAG] * (chance.random() < 0.002)
                yield record | {"uri": f"r{number}", "at": at.isoformat(), "folder": folder, "tags": tags}

    def _turn(self, talk: Sequence[dict[str, Any]], thread: str) -> dict[str, Any]:
        first = self._chance.choice(talk)
        while (second := self._chance.choice(talk))["speaker"] != first["speaker"]:
            pass
        text = self._joined([(turn["text"], _embedded(turn)) for turn in (first, second)])
        return {"text": text, "speaker": first["speaker"], "thread": thread}

    def _memory(self) -> dict[str, Any]:
        return {"text": self._joined(self._chance.sample(self._facts, 2))}

    def _doc(self) -> dict[str, Any]:
        papers = self._chance.sample(self._papers, 3)
        drawn = [(self._chance.choice(_sentences(row["text"])), _embedded(row)) for row in papers]
        return {"text": self._joined(drawn), "title": papers[0]["title"]}

    def _joined(self, drawn: Sequence[tuple[str, str]]) -> str:
        """Each sentence comes with the embedded text of its record."""
        text = " ".join(sentence for sentence, _ in drawn).strip()
        self._parts[text] = drawn
        return text

    def _findings(self, passage: ExtractionInput) -> Findings:
        """The rules read each sentence once, which halves the time of a build."""
        found = Findings(things=_BY_RULES(passage._replace(text="")).things)
        for sentence in self._sentences_of(passage.text):
            if not (own := self._read.get(key := (passage.kind, sentence))):
                own = _BY_RULES(passage._replace(text=sentence, title=None))
                if all(each.at is None for each in own.assertions):  # Or it depends on when it was said.
                    self._read[key] = own
            found.things += own.things
            found.assertions += own.assertions
            found.uncovered += own.uncovered
        return found

    def _runs(self, text: str) -> list[tuple[str, int, int]]:
        return [run for sentence in self._sentences_of(text) for run in _RUNS_IN(sentence)]

    def _sentences_of(self, text: str) -> list[str]:
        return [sentence for sentence, _ in self._parts.get(text, [(text, "")])]

    def _blend(self, texts: Sequence[str]) -> np.ndarray:
        """As far from the mean as real vectors are."""
        rows = []
        for text in texts:
            parts = self._parts_of(text)
            weights = np.sqrt([len(sentence) for sentence, _ in parts])
            rows.append(weights @ np.stack([self._real[own] for _, own in parts]) / np.linalg.norm(weights))
        noise = self._noise.normal(size=(len(rows), len(self._mean))) * self._spread
        vectors = self._mean + (np.stack(rows) + _NOISE * noise) / np.hypot(1, _NOISE)
        return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)

    def _parts_of(self, embedded: str) -> Sequence[tuple[str, str]]:
        """An embedded text is a record's text, perhaps after a heading. A piece of a long one is unknown."""
        starts = (0, *(match.end() for match in re.finditer(": ", embedded)))
        known = next(filter(None, (self._parts.get(embedded[start:]) for start in starts)), None)
        return known or [self._chance.choice(self._facts)]


def folders(data: Path, model: str, cache: Path, sizes: Sequence[int]) -> dict[int, Path]:
    """For each size, a data folder whose default knowledge base has that many records. They are kept.

    A new size grows from the largest below it. After a change to the schema, delete the cache's `large`.
    """
    kept, corpus = (cache / "large" / model).absolute(), None
    for size in sorted(size for size in sizes if not (kept / str(size)).exists()):
        corpus = corpus or Corpus(data, model, cache)
        start = max((int(each.name) for each in kept.glob("[0-9]*") if int(each.name) < size), default=0)
        shutil.rmtree(growing := kept / "growing", ignore_errors=True)
        if start:
            shutil.copytree(kept / str(start), growing)
        with memex.open(growing) as mx:
            corpus.fill(mx.kb() if start else mx.create_kb("default", model=model), start, size)
        growing.rename(kept / str(size))
    return {size: kept / str(size) for size in sorted(sizes)}


def _short(data: Path, name: str) -> list[dict[str, Any]]:
    """Those that an import embeds whole, so that their vectors are in the cache."""
    rows = read_lines(data / name / "records.jsonl")
    return [row for row in rows if len(row["text"]) < _ONE_PASSAGE and _sentences(row["text"])]


@cache
def _sentences(text: str) -> list[str]:
    return [each for each in _SENTENCE_END.split(" ".join(text.split())) if 20 <= len(each) <= 300]


def _embedded(record: dict[str, Any]) -> str:
    return embedded_text(record.get("speaker") or record.get("title", ""), record["text"])
