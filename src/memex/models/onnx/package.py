"""Turning a published model into the files that the encoder loads."""

import json
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memex.domain.errors import ModelUnavailableError
from memex.models.catalog import JUDGE_ADAPTER, ModelSpec
from memex.models.extras import is_installed
from memex.models.onnx import graph as onnx_graph
from memex.models.onnx import shortcuts
from memex.models.onnx.graph import Graph, read_weights
from memex.models.onnx.numpy_session import needs_onnx_runtime
from memex.models.onnx.runtime import MAX_TEXT_TOKENS

Fetch = Callable[[str], None]

_WEIGHTS = "model.safetensors"
_PUBLISHED_GRAPH = "onnx/model.onnx"
_MAX_TOKENS = 512


def make_package(spec: ModelSpec, source: Path, fetch: Fetch, target: Path, quantised: bool = True) -> None:
    """Write model.onnx, tokenizer.json and encoder.json. `fetch` brings a missing file into `source`."""

    def read_json(file: str) -> Any:
        return json.loads((source / file).read_text("utf-8")) if (source / file).exists() else {}

    def try_fetch(file: str) -> bool:
        fetch(file)
        return (source / file).exists()

    name, config = spec.name, read_json("config.json")
    if not config or not (source / "tokenizer.json").exists():
        raise ModelUnavailableError(f"{name} is not a usable model: it needs config.json and tokenizer.json")
    pooling = _pooling(read_json("1_Pooling/config.json"))
    if pooling not in ("cls", "mean") or any(
        "Dense" in module["type"] for module in read_json("modules.json")
    ):
        raise ModelUnavailableError(f"{name} needs more than CLS or mean pooling, which Memex does not run")
    max_tokens = min(
        read_json("sentence_bert_config.json").get("max_seq_length") or _MAX_TOKENS,
        config.get("max_position_embeddings", _MAX_TOKENS),
        _MAX_TOKENS,
    )
    if onnx_graph.can_build(config) and try_fetch(_WEIGHTS):
        if quantised and spec.takes_shortcuts:
            graph = Graph(shortcuts.rewrite(_weights_of(source), config), shortcuts=True)
        else:
            graph = Graph(_weights_of(source), quantised)
        onnx_graph.build_encoder(graph, config, max_tokens, pooling == "cls", target / "model.onnx")
    elif try_fetch(_PUBLISHED_GRAPH):
        if not is_installed("onnxruntime"):
            raise needs_onnx_runtime(name)
        shutil.copyfile(source / _PUBLISHED_GRAPH, target / "model.onnx")
    else:
        raise ModelUnavailableError(
            f"{name} ({config.get('model_type')}) needs either {_PUBLISHED_GRAPH}, or {_WEIGHTS} "
            f"and one of these architectures: {', '.join(onnx_graph.ARCHITECTURES)}"
        )
    shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")
    prompts = read_json("config_sentence_transformers.json").get("prompts") or {}
    if not any(prompts.values()) and "e5-" in name.lower():  # Trained with these, but does not declare them.
        prompts = {"query": "query: ", "document": "passage: "}
    description = {
        "name": name,
        "pooling": pooling,
        "max_tokens": max_tokens,
        "query_prefix": prompts.get("query", ""),
        "passage_prefix": prompts.get("document") or prompts.get("passage", ""),
    }
    (target / "encoder.json").write_text(json.dumps(description), "utf-8")


def make_reranker_package(name: str, source: Path, fetch: Fetch, target: Path, quantised: bool) -> None:
    """Write the reranker's model.onnx, tokenizer.json and encoder.json."""
    fetch(_WEIGHTS)
    config = json.loads((source / "config.json").read_text("utf-8"))
    onnx_graph.build_cross_encoder(
        Graph(_weights_of(source), quantised), config, _MAX_TOKENS, target / "model.onnx"
    )
    shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")
    description = {"name": name, "runtime": "reranker", "max_tokens": _MAX_TOKENS}
    (target / "encoder.json").write_text(json.dumps(description), "utf-8")


def make_judge_package(name: str, source: Path, fetch: Fetch, target: Path, quantised: bool) -> None:
    """Write the base model with the adapter's updates added to its weights."""
    fetch(_WEIGHTS)
    weights, adapter = _weights_of(source), read_weights(JUDGE_ADAPTER)
    for tensor, values in adapter.items():
        layer, _, part = tensor.rpartition(".")
        if part == "up":
            weights[f"{layer}.weight"] = weights[f"{layer}.weight"] + values @ adapter[f"{layer}.down"]
        elif part != "down":
            weights[tensor] = values
    config = json.loads((source / "config.json").read_text("utf-8"))
    graph = Graph(weights, quantised)
    onnx_graph.build_pair_classifier(graph, config, 2 * MAX_TEXT_TOKENS, target / "model.onnx")
    shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")
    (target / "encoder.json").write_text(json.dumps({"name": name, "runtime": "judge"}), "utf-8")


def _weights_of(source: Path) -> dict[str, NDArray[np.float32]]:
    """Return a model's weights, without the prefix that a checkpoint with a task head gives their names."""
    stored = read_weights(source / _WEIGHTS)
    return {re.sub(r"^(?:bert|roberta|deberta|model)\.", "", name): stored[name] for name in stored}


def _pooling(config: dict[str, Any]) -> str:
    """Return the pooling mode in a sentence-transformers configuration, in its new or old form."""
    if "pooling_mode" in config:
        return str(config["pooling_mode"])
    modes = [
        key.split("_")[2] for key, enabled in config.items() if key.startswith("pooling_mode_") and enabled
    ]
    return "+".join(modes) or "mean"
