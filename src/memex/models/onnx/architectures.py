"""The encoder architectures that Memex can build, by their `model_type` in config.json."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from memex.models.onnx.graph import RUNTIME_OPS, Graph

Config = Mapping[str, Any]


def _bert(
    graph: Graph, config: Config, max_tokens: int, first_only: bool, token_types: str | None = None
) -> str:
    """Add a BERT or RoBERTa encoder to the graph, and return the name of its output."""
    epsilon, heads, width = config["layer_norm_eps"], config["num_attention_heads"], config["hidden_size"]
    positions = graph.positions()
    if config["model_type"] != "bert":  # RoBERTa counts positions from after its padding id.
        positions = graph.op("Add", positions, graph.integers(config["pad_token_id"] + 1))
    hidden = graph.op(
        "Sum",
        graph.lookup("embeddings.word_embeddings", "input_ids"),
        graph.lookup("embeddings.position_embeddings", positions),
        graph.lookup("embeddings.token_type_embeddings", token_types or graph.integers(0)),
    )
    hidden = graph.norm(graph.by_token(hidden, width), "embeddings.LayerNorm", epsilon)
    bias = graph.attention_bias(max_tokens)

    for number in range(config["num_hidden_layers"]):
        layer, all_tokens = f"encoder.layer.{number}", hidden
        if first_only and number == config["num_hidden_layers"] - 1:
            hidden, bias = graph.first_tokens(hidden, width), graph.first_row(bias)
        query, key, value = (
            graph.by_text(graph.linear(tokens, f"{layer}.attention.self.{part}"), width)
            for tokens, part in ((hidden, "query"), (all_tokens, "key"), (all_tokens, "value"))
        )
        attended = graph.by_token(graph.attention(query, key, value, bias, heads), width)
        hidden = _rest_of_layer(graph, hidden, attended, layer, epsilon)
    return hidden


def _rest_of_layer(graph: Graph, hidden: str, attended: str, layer: str, epsilon: float) -> str:
    """Add what follows attention in a layer of BERT or DeBERTa."""

    def add_and_norm(residual: str, value: str, block: str) -> str:
        total = graph.op("Add", residual, graph.linear(value, f"{block}.dense"))
        return graph.norm(total, f"{block}.LayerNorm", epsilon)

    hidden = add_and_norm(hidden, attended, f"{layer}.attention.output")
    widened = graph.gelu(graph.linear(hidden, f"{layer}.intermediate.dense"))
    return add_and_norm(hidden, widened, f"{layer}.output")


def _deberta(graph: Graph, config: Config, max_tokens: int) -> str:
    """Add a DeBERTa encoder to the graph, and return the name of its output.

    It has no absolute positions. Instead, attention adds two scores for the distance between two tokens.
    """
    epsilon, heads, width = config["layer_norm_eps"], config["num_attention_heads"], config["hidden_size"]
    weights, middle, scale = graph.weights, config["position_buckets"], (3 * width / heads) ** -0.5
    table = weights["encoder.rel_embeddings.weight"][middle - max_tokens + 1 : middle + max_tokens]
    table = (table - table.mean(-1, keepdims=True)) / np.sqrt(table.var(-1, keepdims=True) + epsilon)
    table = table * weights["encoder.LayerNorm.weight"] + weights["encoder.LayerNorm.bias"]

    # Only the distances that this batch has are looked at, and `columns` finds each pair's among them.
    positions, length = graph.positions(), graph.length()
    span = graph.op("Range", graph.op("Sub", graph.integers(1), length), length, graph.integers(1))
    table_rows = graph.op("Add", span, graph.integers(max_tokens - 1))
    offsets = graph.op("Sub", graph.op("Unsqueeze", positions, graph.integers([1])), positions)
    columns = graph.op("Add", offsets, graph.op("Sub", length, graph.integers(1)))
    columns = graph.op("Expand", columns, graph.per_text([heads, 1, 1]))

    def scores_by_distance(tokens: str, projection: str, direction: int) -> str:
        projected = table @ weights[f"{projection}.weight"].T + weights[f"{projection}.bias"]
        by_head = scale * projected[::direction].reshape(len(table), heads, -1).transpose(1, 2, 0)
        split = graph.op("Reshape", tokens, graph.per_text([-1, heads, width // heads]))
        scores = graph.op(
            "MatMul",
            graph.op("Transpose", split, perm=[0, 2, 1, 3]),
            graph.op("Gather", graph.constant(by_head), table_rows, axis=2),
        )
        return graph.op("GatherElements", scores, columns, axis=3)

    hidden = graph.by_token(graph.lookup("embeddings.word_embeddings", "input_ids"), width)
    hidden, padding = graph.norm(hidden, "embeddings.LayerNorm", epsilon), graph.attention_bias(max_tokens)
    for number in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        names = [f"{layer}.attention.self.{part}_proj" for part in ("query", "key", "value")]
        query, key, value = (graph.by_text(graph.linear(hidden, name), width) for name in names)
        key_scores = graph.op("Transpose", scores_by_distance(key, names[0], -1), perm=[0, 1, 3, 2])
        bias = graph.op("Sum", scores_by_distance(query, names[1], 1), key_scores, padding)
        attended = graph.by_token(graph.attention(query, key, value, bias, heads, scale=scale), width)
        hidden = _rest_of_layer(graph, hidden, attended, layer, epsilon)
    return hidden


def _modernbert(graph: Graph, config: Config, max_tokens: int, first_only: bool) -> str:
    """Add a ModernBERT encoder to the graph, and return the name of its output."""
    epsilon, heads, width = config["norm_eps"], config["num_attention_heads"], config["hidden_size"]
    head_size = width // heads

    def rotation(theta: float) -> list[str]:
        angles = np.outer(np.arange(max_tokens), theta ** -(np.arange(0, head_size, 2) / head_size))
        return [graph.integers([0]), graph.constant(np.cos(angles)), graph.constant(np.sin(angles))]

    global_attention = graph.attention_bias(max_tokens), rotation(config["global_rope_theta"])
    local_attention = (
        graph.attention_bias(config["local_attention"] // 2),
        rotation(config["local_rope_theta"]),
    )
    hidden = graph.by_token(graph.lookup("embeddings.tok_embeddings", "input_ids"), width)
    hidden = graph.norm(hidden, "embeddings.norm", epsilon)
    for number in range(config["num_hidden_layers"]):
        layer = f"layers.{number}"
        bias, rotary = local_attention if number % config["global_attn_every_n_layers"] else global_attention
        query_tokens = all_tokens = graph.norm(hidden, f"{layer}.attn_norm", epsilon) if number else hidden
        if first_only and number == config["num_hidden_layers"] - 1:
            hidden, query_tokens = graph.first_tokens(hidden, width), graph.first_tokens(all_tokens, width)
            bias = graph.first_row(bias)
        query, key, value = (
            graph.by_text(graph.linear(tokens, f"{layer}.attn.Wqkv", part, 3), width)
            for part, tokens in enumerate((query_tokens, all_tokens, all_tokens))
        )
        query, key = (graph.op("RotaryEmbedding", part, *rotary, domain=RUNTIME_OPS) for part in (query, key))
        attended = graph.by_token(graph.attention(query, key, value, bias, heads), width)
        hidden = graph.op("Add", hidden, graph.linear(attended, f"{layer}.attn.Wo"))
        normed = graph.norm(hidden, f"{layer}.mlp_norm", epsilon)
        hidden = graph.op("Add", hidden, _gated(graph, normed, f"{layer}.mlp"))
    return graph.norm(hidden, "final_norm", epsilon)


def _gated(graph: Graph, value: str, block: str) -> str:
    """Add a gated feed-forward block (GeGLU)."""
    activated = graph.gelu(graph.linear(value, f"{block}.Wi", 0, 2))
    if f"{block}.Wi.bias" in graph.weights:
        return graph.linear(
            graph.op("Mul", activated, graph.linear(value, f"{block}.Wi", 1, 2)), f"{block}.Wo"
        )
    gate, scale = graph.unscaled(value, f"{block}.Wi", 1, 2)  # It is cheaper to scale the narrow result.
    return graph.scaled(graph.linear(graph.op("Mul", activated, gate), f"{block}.Wo"), scale)


_BUILDERS: dict[str, Callable[[Graph, Config, int, bool], str]] = {
    "bert": _bert,
    "roberta": _bert,
    "xlm-roberta": _bert,
    "modernbert": _modernbert,
}
ARCHITECTURES = tuple(_BUILDERS)


def can_build(config: Config) -> bool:
    activation = config.get("hidden_activation", config.get("hidden_act"))
    return config.get("model_type") in _BUILDERS and activation == "gelu"


def build(graph: Graph, config: Config, max_tokens: int, first_only: bool, target: Path) -> None:
    """Write an encoder for texts of up to `max_tokens`.

    With `first_only` it gives just the first token's state, which spares most of the last layer.
    """
    hidden = _BUILDERS[config["model_type"]](graph, config, max_tokens, first_only)
    graph.save(graph.by_text(hidden, config["hidden_size"]), target)


def build_cross_encoder(graph: Graph, config: Config, max_tokens: int, target: Path) -> None:
    """Write a BERT that gives one score for a pair of texts."""
    first_token = _bert(graph, config, max_tokens, True, "token_type_ids")
    pooled = graph.op("Tanh", graph.linear(first_token, "pooler.dense"))
    graph.save(graph.linear(pooled, "classifier"), target)


def build_pair_classifier(graph: Graph, config: Config, max_tokens: int, target: Path) -> None:
    """Write a DeBERTa that gives a logit for each class of a pair of texts."""
    first_token = graph.first_tokens(_deberta(graph, config, max_tokens), config["hidden_size"])
    graph.save(graph.linear(graph.gelu(graph.linear(first_token, "pooler.dense")), "classifier"), target)
