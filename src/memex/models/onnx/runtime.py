"""Running built ONNX models: the embedder, the reranker, and the classifier that compares two statements."""

import json
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memex.models.catalog import ModelSpec
from memex.models.extras import is_installed
from memex.models.tokenizer import PieceTokenizer, load_in_steps, load_tokenizer
from memex.storage.search.vector_index import Vector

Tokens = list[int]

# Larger batches fall out of the processor's cache and run slower.
_BATCH_TOKENS, _BATCH_TOKENS_ON_A_GPU = 256, 16_384
_CPU = "CPUExecutionProvider"
_GPUS = ("CUDAExecutionProvider", "MIGraphXExecutionProvider", "DmlExecutionProvider")

log = logging.getLogger(__name__)


class Hardware(NamedTuple):
    """What a model runs on. `gpu` is the name of one of ONNX Runtime's execution providers."""

    threads: int
    gpu: str | None = None


def find_gpu() -> str | None:
    """Return the name of a GPU provider that ONNX Runtime has, or None."""
    providers = _runtime().get_available_providers() if is_installed("onnxruntime") else ()
    return next((name for name in _GPUS if name in providers), None)


class Session:
    """A loaded ONNX model, run by ONNX Runtime or, without it, by NumPy."""

    def __init__(self, folder: Path, hardware: Hardware) -> None:
        self._hardware = hardware
        self._session = _open(folder / "model.onnx", hardware.gpu)
        if hardware.gpu and hardware.gpu not in self._session.get_providers():
            log.warning("%s did not start, so the model runs on the processor", hardware.gpu)
        self._inputs = [entry.name for entry in self._session.get_inputs()]

    def run(self, batch: list[Tokens], second_text_at: int | None = None) -> tuple[Vector, NDArray[np.int64]]:
        """Pad and run a batch. Return the model's output, and the mask that tells tokens from padding."""
        ids = np.zeros((len(batch), max(map(len, batch))), np.int64)
        mask, types = np.zeros_like(ids), np.zeros_like(ids)
        for row, tokens in enumerate(batch):
            ids[row, : len(tokens)] = tokens
            mask[row, : len(tokens)] = 1
        if second_text_at is not None:
            types[:, second_text_at:] = 1
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
        return self._session.run(None, {name: feed[name] for name in self._inputs})[0], mask

    def in_batches(self, run: Callable[[list[Tokens]], Vector], texts: Sequence[Tokens]) -> Vector:
        """Call `run` in parallel on batches of texts of similar length, and return rows in input order."""
        threads, gpu = self._hardware
        longest_first = sorted(range(len(texts)), key=lambda index: -len(texts[index]))
        batches = _batches(
            [texts[index] for index in longest_first], _BATCH_TOKENS_ON_A_GPU if gpu else _BATCH_TOKENS
        )
        pool = ThreadPoolExecutor(1 if gpu else threads)
        try:
            rows = np.concatenate(list(pool.map(run, batches)))
        finally:
            pool.shutdown(cancel_futures=True)  # So that Ctrl-C waits for one batch, not for all.
        return rows[np.argsort(longest_first)]


def _batches(longest_first: list[Tokens], tokens: int) -> Iterator[list[Tokens]]:
    start = 0
    while start < len(longest_first):
        size = max(1, tokens // len(longest_first[start]))
        yield longest_first[start : start + size]
        start += size


def _open(model: Path, gpu: str | None) -> Any:
    if not is_installed("onnxruntime"):
        from memex.models.onnx.numpy_session import NumpySession

        return NumpySession(model)
    runtime = _runtime()
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # Batches differ in shape, so a plan for each only holds memory.
    options.intra_op_num_threads = 1  # A batch on each core beats every core on one batch.
    return runtime.InferenceSession(str(model), options, providers=[gpu, _CPU] if gpu else [_CPU])


def _runtime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Official builds report to their maker by default.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


class Encoder:
    """An `Embedder` that runs a built ONNX model."""

    def __init__(self, folder: Path, spec: ModelSpec, hardware: Hardware) -> None:
        self._description = json.loads((folder / "encoder.json").read_text("utf-8"))
        self._tokens = load_in_steps(folder / "tokenizer.json", self._description["max_tokens"])
        self._session = Session(folder, hardware)
        if spec.floor is not None and spec.unrelated is not None:
            self.floor, self.unrelated = spec.floor, spec.unrelated
            self.is_english_only = spec.is_english_only
        else:
            from memex.models.embedder import calibrate

            self.floor, self.unrelated, self.is_english_only = calibrate(self)

    def embed_query(self, text: str) -> Vector:
        vector: Vector = self._run([self._tokens(self._description["query_prefix"] + text)])[0]
        return vector

    def embed_passages(self, texts: Sequence[str]) -> Vector:
        tokens = [self._tokens(self._description["passage_prefix"] + text) for text in texts]
        return self._session.in_batches(self._run, tokens)

    def _run(self, batch: list[Tokens]) -> Vector:
        """Return a unit vector for each text, from its first token or from the mean of its tokens."""
        hidden, mask = self._session.run(batch)
        if self._description["pooling"] == "cls":
            pooled = hidden[:, 0]
        else:
            pooled = (hidden * mask[..., None].astype(np.float32)).sum(axis=1)
        unit: Vector = pooled / np.linalg.norm(pooled, axis=1, keepdims=True)
        return unit


_MAX_QUERY_TOKENS = 128


class Reranker:
    """A cross-encoder, which reads a query and a passage together."""

    def __init__(self, folder: Path, hardware: Hardware) -> None:
        self._max_tokens = json.loads((folder / "encoder.json").read_bytes())["max_tokens"]
        self._tokens = load_tokenizer(folder / "tokenizer.json", self._max_tokens, special_tokens=True)
        self._session = Session(folder, hardware)

    def score(self, query: str, passages: Sequence[str]) -> list[float]:
        """Return a logit for each passage: about -11 if it is unrelated, and above 0 if it answers."""
        first = _truncate(self._tokens(query), _MAX_QUERY_TOKENS)
        pairs = [_truncate(first + self._tokens(passage)[1:], self._max_tokens) for passage in passages]
        logits = self._session.in_batches(lambda batch: self._session.run(batch, len(first))[0], pairs)
        return [float(logit) for (logit,) in logits]


def _truncate(tokens: list[int], max_tokens: int) -> list[int]:
    """Cut tokens to `max_tokens`, keeping the closing separator."""
    return tokens[:-1][: max_tokens - 1] + tokens[-1:]


# Each text's share of a pair. Up to 128 tokens apart, DeBERTa's relative positions need no buckets.
MAX_TEXT_TOKENS = 64


def pair_tokenizer(file: Path) -> Callable[[str, str], list[int]]:
    """Return a function from two texts to their tokens, with a separator between them."""
    tokens = PieceTokenizer(file, MAX_TEXT_TOKENS)
    return lambda first, second: tokens(first) + tokens(second)[1:]


class PairClassifier:
    """The model that compares two statements."""

    def __init__(self, folder: Path, hardware: Hardware) -> None:
        self._tokens = pair_tokenizer(folder / "tokenizer.json")
        self._session = Session(folder, hardware)

    def chances(self, pairs: Sequence[tuple[str, str]]) -> list[list[float]]:
        """Return the probability of each class, for each pair of a premise and a hypothesis."""
        if not pairs:
            return []
        tokens = [self._tokens(*pair) for pair in pairs]
        logits = self._session.in_batches(lambda batch: self._session.run(batch)[0], tokens)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return [list(map(float, row / row.sum())) for row in odds]
