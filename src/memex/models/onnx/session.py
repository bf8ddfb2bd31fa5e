"""Running an ONNX model over lists of tokens."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memex.models.extras import is_installed
from memex.storage.vector_index import Vector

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
        from memex.models.onnx.in_numpy import NumpySession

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
