"""Models that run through the sentence-transformers extra."""

import json
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from memex.models.catalog import ModelSpec
from memex.models.embedder import calibrate
from memex.storage.search.vector_index import Vector


def make_package(spec: ModelSpec, downloads: Path, target: Path) -> None:
    """Download a model with sentence-transformers, and save it to `target`."""
    _open(spec.location, cache_folder=str(downloads)).save(str(target), create_model_card=False)
    (target / "encoder.json").write_text(json.dumps({"name": spec.name, "runtime": "pytorch"}), "utf-8")


class TorchEncoder:
    """An `Embedder` that runs on sentence-transformers."""

    def __init__(self, folder: Path) -> None:
        self._model = _open(str(folder), local_files_only=True)
        self._lock = threading.Lock()  # Its tokenizer cannot be shared between threads.
        self.floor, self.unrelated, self.is_english_only = calibrate(self)

    def embed_query(self, text: str) -> Vector:
        vector: Vector = self._encode(self._model.encode_query, [text])[0]
        return vector

    def embed_passages(self, texts: Sequence[str]) -> Vector:
        return self._encode(self._model.encode_document, texts)

    def _encode(self, encode: Any, texts: Sequence[str]) -> Vector:
        with self._lock:
            vectors = encode(list(texts), normalize_embeddings=True, show_progress_bar=False)
        return np.asarray(vectors, np.float32)


def _open(location: str, **options: Any) -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    logging.disable_progress_bar()
    return SentenceTransformer(location, trust_remote_code=False, **options)
