"""Running an ONNX model over lists of tokens."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from memex.storage.vector_index import Vector

Tokens = list[int]

# Larger batches fall out of the processor's cache and run slower.
_BATCH_TOKENS = 384


class Session:
    def __init__(self, model: Path) -> None:
        os.environ.setdefault(
            "ORT_DISABLE_TELEMETRY", "1"
        )  # Official builds report to their maker by default.
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.enable_mem_pattern = False  # Batches differ in shape, so a plan for each only holds memory.
        options.intra_op_num_threads = 1  # A batch on each core beats every core on one batch.
        options.add_session_config_entry("session.x64quantprecision", "1")  # Or int8 overflows without VNNI.
        self._session = onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
        self._inputs = [entry.name for entry in self._session.get_inputs()]

    def run(self, batch: list[Tokens], second_text_at: int | None = None) -> tuple[Vector, NDArray[np.int64]]:
        """The model's output, and the mask that tells tokens from padding."""
        ids = np.zeros((len(batch), max(map(len, batch))), np.int64)
        mask, types = np.zeros_like(ids), np.zeros_like(ids)
        for row, tokens in enumerate(batch):
            ids[row, : len(tokens)] = tokens
            mask[row, : len(tokens)] = 1
        if second_text_at is not None:
            types[:, second_text_at:] = 1
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
        return self._session.run(None, {name: feed[name] for name in self._inputs})[0], mask


def in_batches(run: Callable[[list[Tokens]], Vector], texts: Sequence[Tokens], threads: int) -> Vector:
    """A row for each text, from batches of texts of like length."""
    longest_first = sorted(range(len(texts)), key=lambda index: -len(texts[index]))
    pool = ThreadPoolExecutor(threads)
    try:
        rows = np.concatenate(list(pool.map(run, _batches([texts[index] for index in longest_first]))))
    finally:
        pool.shutdown(cancel_futures=True)  # So that Ctrl-C waits for one batch, not for all.
    return rows[np.argsort(longest_first)]


def _batches(longest_first: list[Tokens]) -> Iterator[list[Tokens]]:
    start = 0
    while start < len(longest_first):
        size = max(1, _BATCH_TOKENS // len(longest_first[start]))
        yield longest_first[start : start + size]
        start += size
