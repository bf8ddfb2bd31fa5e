"""The encoder architectures that Memex can build, by their `model_type` in config.json."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from memex.models.onnx.graph import RUNTIME_OPS, Graph, read_weights

Config = Mapping[str, Any]


def _bert(graph: Graph, config: Config, max_tokens: int, token_types: str | None = None) -> str:
    epsilon, heads = config["layer_norm_eps"], config["num_attention_heads"]
    positions = graph.positions()
    if config["model_type"] != "bert":  # RoBERTa counts positions from after its padding id.
        positions = graph.op("Add", positions, graph.integers(config["pad_token_id"] + 1))
    hidden = graph.op(
        "Sum",
        graph.lookup("embeddings.word_embeddings", "input_ids"),
        graph.lookup("embeddings.position_embeddings", positions),
        graph.lookup("embeddings.token_type_embeddings", token_types or graph.integers(0)),
    )
    hidden = graph.norm(hidden, "embeddings.LayerNorm", epsilon)
    bias = graph.attention_bias(max_tokens)

    def add_and_norm(residual: str, value: str, block: str) -> str:
        total = graph.op("Add", residual, graph.linear(value, f"{block}.dense"))
        return graph.norm(total, f"{block}.LayerNorm", epsilon)

    for number in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        query, key, value = (
            graph.linear(hidden, f"{layer}.attention.self.{part}") for part in ("query", "key", "value")
        )
        attended = graph.attention(query, key, value, bias, heads)
        hidden = add_and_norm(hidden, attended, f"{layer}.attention.output")
        widened = graph.gelu(graph.linear(hidden, f"{layer}.intermediate.dense"))
        hidden = add_and_norm(hidden, widened, f"{layer}.output")
    return hidden


def _modernbert(graph: Graph, config: Config, max_tokens: int) -> str:
    epsilon, heads = config["norm_eps"], config["num_attention_heads"]
    head_size = config["hidden_size"] // heads

    def rotation(theta: float) -> list[str]:
        angles = np.outer(np.arange(max_tokens), theta ** -(np.arange(0, head_size, 2) / head_size))
        return [graph.integers([0]), graph.constant(np.cos(angles)), graph.constant(np.sin(angles))]

    far = graph.attention_bias(max_tokens), rotation(config["global_rope_theta"])
    near = graph.attention_bias(config["local_attention"] // 2), rotation(config["local_rope_theta"])
    hidden = graph.norm(graph.lookup("embeddings.tok_embeddings", "input_ids"), "embeddings.norm", epsilon)
    for number in range(config["num_hidden_layers"]):
        layer = f"layers.{number}"
        bias, turn = near if number % config["global_attn_every_n_layers"] else far
        normed = graph.norm(hidden, f"{layer}.attn_norm", epsilon) if number else hidden
        query, key, value = graph.split(graph.linear(normed, f"{layer}.attn.Wqkv"), 3)
        query, key = (graph.op("RotaryEmbedding", part, *turn, domain=RUNTIME_OPS) for part in (query, key))
        attended = graph.attention(query, key, value, bias, heads)
        hidden = graph.op("Add", hidden, graph.linear(attended, f"{layer}.attn.Wo"))
        normed = graph.norm(hidden, f"{layer}.mlp_norm", epsilon)
        widened, gate = graph.split(graph.linear(normed, f"{layer}.mlp.Wi"), 2)
        gated = graph.op("Mul", graph.gelu(widened), gate)
        hidden = graph.op("Add", hidden, graph.linear(gated, f"{layer}.mlp.Wo"))
    return graph.norm(hidden, "final_norm", epsilon)


_BUILDERS: dict[str, Callable[[Graph, Config, int], str]] = {
    "bert": _bert,
    "roberta": _bert,
    "xlm-roberta": _bert,
    "modernbert": _modernbert,
}
ARCHITECTURES = tuple(_BUILDERS)


def can_build(config: Config) -> bool:
    activation = config.get("hidden_activation", config.get("hidden_act"))
    return config.get("model_type") in _BUILDERS and activation == "gelu"


def build(config: Config, weights: Path, max_tokens: int, target: Path) -> None:
    """Write an int8 ONNX encoder for texts of up to `max_tokens`."""
    graph = _graph_of(weights)
    graph.save(_BUILDERS[config["model_type"]](graph, config, max_tokens), target)


def build_cross_encoder(config: Config, weights: Path, max_tokens: int, target: Path) -> None:
    """Write an int8 ONNX BERT that gives one score for a pair of texts."""
    graph = _graph_of(weights)
    first_token = graph.op(
        "Gather", _bert(graph, config, max_tokens, "token_type_ids"), graph.integers(0), axis=1
    )
    pooled = graph.op("Tanh", graph.linear(first_token, "pooler.dense"))
    graph.save(graph.linear(pooled, "classifier"), target)


def _graph_of(weights: Path) -> Graph:
    """A checkpoint saved with a task head keeps the encoder under a prefix."""
    return Graph(
        {
            name.removeprefix("bert.").removeprefix("roberta.").removeprefix("model."): tensor
            for name, tensor in read_weights(weights).items()
        }
    )
