"""Large knowledge bases from the sentences of the public sets, stored and extracted as any import is.

Each passage joins sentences drawn from one set. Embedding a million would take hours, so each sentence is
embedded once, and a passage's vector is a blend of its sentences' real vectors, with noise.
"""

import hashlib
import random
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import memex
from benchmarks.model_cache import cached_models
from benchmarks.sets import read_lines
from memex.domain import settings
from memex.models.cache import ModelCache
from memex.models.onnx.encoder import Encoder

FOLDERS = [f"work/area-{number}" for number in range(20)]
RARE_TAG = "starred"
# The sentences of LoCoMo are from these years, and its questions ask about them.
_START, _YEARS = datetime(2022, 1, 1, tzinfo=UTC), timedelta(days=2 * 365)
_STRETCH, _TURNS_A_THREAD = 10_000, 20
_ABSTRACTS = 1000
_NOISE = 0.25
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
        self._chance, self._noise = random.Random(1), np.random.default_rng(1)
        self._talks = [read_lines(file) for file in sorted(data.glob("locomo/*/records.jsonl"))]
        self._facts = [
            sentence
            for name in ("2wiki", "hotpotqa", "updates")
            for row in read_lines(data / name / "records.jsonl")
            for sentence in _sentences(row["text"])
        ]
        self._papers = [
            (row["title"], sentences)
            for row in read_lines(data / "scifact/records.jsonl")[:_ABSTRACTS]
            if (sentences := _sentences(row["text"]))
        ]
        texts = [_spoken(turn) for talk in self._talks for turn in talk] + self._facts
        texts += [each for _, sentences in self._papers for each in sentences]
        print(f"Embedding {len(texts):,} sentences", file=sys.stderr)
        models = ModelCache(settings.load())
        models.pull(model)
        with cached_models(cache / "vectors.db"):
            vectors = models.load(model).embed_passages(texts)
        self._mean = vectors.mean(axis=0)
        self._spread = (vectors - self._mean).std(axis=0)
        self._real = dict(zip(texts, vectors - self._mean, strict=True))
        self._parts: dict[str, Sequence[str]] = {}

    def fill(self, kb: memex.KnowledgeBase, start: int, end: int) -> None:
        """Store the records from `start` up to `end`. A small part of the stream is like the whole."""
        with patch.object(Encoder, "embed_passages", lambda _, texts: self._blend(texts)):
            for first in range(start, end, _STRETCH):
                print(f"Storing {first:,} of {end:,}", file=sys.stderr, end="\r")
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
        text = self._joined([first["text"], second["text"]], [_spoken(first), _spoken(second)])
        return {"text": text, "speaker": first["speaker"], "thread": thread}

    def _memory(self) -> dict[str, Any]:
        sentences = self._chance.sample(self._facts, 2)
        return {"text": self._joined(sentences, sentences)}

    def _doc(self) -> dict[str, Any]:
        papers = self._chance.sample(self._papers, 3)
        sentences = [self._chance.choice(own) for _, own in papers]
        return {"text": self._joined(sentences, sentences), "title": papers[0][0]}

    def _joined(self, texts: Sequence[str], embedded: Sequence[str]) -> str:
        text = " ".join(texts).strip()
        self._parts[text[-120:]] = embedded
        return text

    def _blend(self, texts: Sequence[str]) -> np.ndarray:
        """As far from the mean as real vectors are."""
        rows = []
        for text in texts:
            parts = self._parts_of(text)
            weights = np.sqrt([len(part) for part in parts])
            rows.append(weights @ np.stack([self._real[part] for part in parts]) / np.linalg.norm(weights))
        noise = self._noise.normal(size=(len(rows), len(self._mean))) * self._spread
        vectors = self._mean + (np.stack(rows) + _NOISE * noise) / np.hypot(1, _NOISE)
        return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)

    def _parts_of(self, embedded: str) -> Sequence[str]:
        """An embedded text is a heading and then a record's text, or a piece of a long one."""
        endings = (embedded[-length:] for length in range(120, 0, -1))
        known = next((self._parts[each] for each in endings if each in self._parts), None)
        return known or [self._chance.choice(self._facts)]


def folders(data: Path, model: str, cache: Path, sizes: Sequence[int]) -> dict[int, Path]:
    """For each size, a data folder whose default knowledge base has that many records. They are kept."""
    schema = files("memex.storage.sqlite").joinpath("kb_1.sql").read_bytes()
    edition = hashlib.sha256(schema + Path(__file__).read_bytes() + model.encode()).hexdigest()[:12]
    found = {size: (cache / "large" / edition / str(size)).absolute() for size in sorted(sizes)}
    if all(map(Path.exists, found.values())):
        return found
    shutil.rmtree(cache / "large", ignore_errors=True)
    corpus, stored = Corpus(data, model, cache), 0
    with memex.open(growing := cache / "large/growing") as mx:
        kb = mx.create_kb("default", model=model)
        for size, folder in found.items():
            corpus.fill(kb, stored, size)
            (partial := folder.with_suffix(".partial") / "kb").mkdir(parents=True)
            kb.backup(partial / "default.db")
            partial.parent.rename(folder)
            stored = size
    shutil.rmtree(growing)
    return found


def _sentences(text: str) -> list[str]:
    return [each for each in _SENTENCE_END.split(" ".join(text.split())) if 20 <= len(each) <= 300]


def _spoken(turn: dict[str, Any]) -> str:
    return f"{turn['speaker']}: {turn['text']}"
