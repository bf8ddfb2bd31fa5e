"""Static models in model2vec's format: a text's vector is the mean of its tokens' vectors."""

import json
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from memex.models.embedder import calibrate
from memex.models.tokenizer import load_tokenizer
from memex.storage.search.vector_index import Vector

_FILES = ("model.safetensors", "tokenizer.json")
_MAX_TOKENS = 512


def is_static(source: Path) -> bool:
    """True if the configuration in this folder is that of a static model."""
    config, modules = source / "config.json", source / "modules.json"
    return (config.exists() and json.loads(config.read_bytes()).get("model_type") == "model2vec") or (
        modules.exists() and b"StaticEmbedding" in modules.read_bytes()
    )


def make_package(name: str, source: Path, fetch: Callable[[str], None], target: Path) -> None:
    """Copy a static model's weights and tokenizer to `target`, and write its encoder.json."""
    for file in _FILES:
        fetch(file)
        shutil.copyfile(source / file, target / file)
    model = json.loads((source / "tokenizer.json").read_bytes())["model"]
    unknown = model["vocab"].get(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")
    description = {"name": name, "runtime": "static", "unknown_token": unknown}
    (target / "encoder.json").write_text(json.dumps(description), "utf-8")


class StaticEncoder:
    def __init__(self, folder: Path) -> None:
        self._unknown = json.loads((folder / "encoder.json").read_bytes())["unknown_token"]
        self._tokens = load_tokenizer(folder / "tokenizer.json", _MAX_TOKENS, special_tokens=False)
        tensors = load_file(folder / "model.safetensors")
        self._table = tensors["embeddings" if "embeddings" in tensors else "embedding.weight"]
        # A model with a quantised vocabulary shares rows among its tokens, and weighs each token.
        self._rows, self._weights = tensors.get("mapping"), tensors.get("weights")
        self.floor, self.unrelated, self.is_english_only = calibrate(self)

    def embed_query(self, text: str) -> Vector:
        ids = [token for token in self._tokens(text) if token != self._unknown]
        vectors = self._table[ids if self._rows is None else self._rows[ids]].astype(np.float32)
        if self._weights is not None:
            vectors *= self._weights[ids, None]
        total: Vector = vectors.sum(axis=0)
        return total / (np.linalg.norm(total) or np.float32(1))  # Zero, if no token is known.

    def embed_passages(self, texts: Sequence[str]) -> Vector:
        return np.stack([self.embed_query(text) for text in texts])
