"""Running a packaged encoder."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from memex.models.catalog import ModelSpec
from memex.models.onnx.session import Hardware, Session, Tokens
from memex.models.tokenizing import load_tokenizer
from memex.storage.vector_index import Vector


class Encoder:
    """An `Embedder` that runs a built ONNX model."""

    def __init__(self, folder: Path, spec: ModelSpec, hardware: Hardware) -> None:
        self._description = json.loads((folder / "encoder.json").read_text("utf-8"))
        self._tokens = load_tokenizer(
            folder / "tokenizer.json", self._description["max_tokens"], special_tokens=True
        )
        self._session = Session(folder, hardware)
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
