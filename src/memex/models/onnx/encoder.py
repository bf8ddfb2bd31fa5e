"""Running a packaged encoder."""

import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from memex.models.catalog import ModelSpec
from memex.models.tokenizing import load_tokenizer
from memex.storage.vector_index import Vector

# Larger batches fall out of the processor's cache and run slower.
_BATCH_TOKENS = 384


def open_session(model: Path) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Official builds report to their maker by default.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1  # A batch on each core beats every core on one batch.
    options.add_session_config_entry("session.x64quantprecision", "1")  # Or int8 overflows without VNNI.
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])


class Encoder:
    def __init__(self, folder: Path, spec: ModelSpec, threads: int) -> None:
        self._description = json.loads((folder / "encoder.json").read_text("utf-8"))
        self._threads = threads
        self._tokens = load_tokenizer(
            folder / "tokenizer.json", self._description["max_tokens"], special_tokens=True
        )
        self._session = open_session(folder / "model.onnx")
        self._inputs = [entry.name for entry in self._session.get_inputs()]
        if spec.floor is not None and spec.unrelated is not None:
            self.floor, self.unrelated = spec.floor, spec.unrelated
        else:
            from memex.models.calibration import calibrate

            self.floor, self.unrelated = calibrate(self)

    def embed_query(self, text: str) -> Vector:
        vector: Vector = self._run([self._tokens(self._description["query_prefix"] + text)])[0]
        return vector

    def embed_passages(self, texts: Sequence[str]) -> Vector:
        tokens = [self._tokens(self._description["passage_prefix"] + text) for text in texts]
        longest_first = sorted(range(len(texts)), key=lambda index: -len(tokens[index]))
        pool = ThreadPoolExecutor(self._threads)
        try:
            vectors = np.concatenate(list(pool.map(self._run, _batches([tokens[i] for i in longest_first]))))
        finally:
            pool.shutdown(cancel_futures=True)  # So that Ctrl-C waits for one batch, not for all.
        return vectors[np.argsort(longest_first)]

    def _run(self, batch: list[list[int]]) -> Vector:
        ids = np.zeros((len(batch), max(map(len, batch))), np.int64)
        mask = np.zeros_like(ids)
        for row, tokens in enumerate(batch):
            ids[row, : len(tokens)] = tokens
            mask[row, : len(tokens)] = 1
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        hidden = self._session.run(None, {name: feed[name] for name in self._inputs})[0]
        if self._description["pooling"] == "cls":
            pooled = hidden[:, 0]
        else:
            pooled = (hidden * mask[..., None].astype(np.float32)).sum(axis=1)
        unit: Vector = pooled / np.linalg.norm(pooled, axis=1, keepdims=True)
        return unit


def _batches(longest_first: list[list[int]]) -> Iterator[list[list[int]]]:
    start = 0
    while start < len(longest_first):
        size = max(1, _BATCH_TOKENS // len(longest_first[start]))
        yield longest_first[start : start + size]
        start += size
