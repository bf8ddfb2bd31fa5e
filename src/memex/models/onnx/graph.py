"""Writing the ONNX graph of a transformer encoder from its weights: BERT, RoBERTa, DeBERTa or ModernBERT."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from memex.models.onnx.shortcuts import ROTATION

Weights = Mapping[str, NDArray[np.float32]]

GRAPH_NAME = "encoder"
RUNTIME_OPS = "com.microsoft"
# Finite, so that a padding token which may attend to nothing gives no NaN.
_MASKED = -1e9
_EPSILON = 1e-12
_ZERO_POINT = 128
# The size of a byte's step for rotated and normed tokens, whose values seldom pass 3.5.
_FIXED_STEP = 3.5 / 127


def read_weights(path: Path) -> dict[str, NDArray[np.float32]]:
    """Return the float tensors of a safetensors file as float32. NumPy has no bfloat16, so widen it here."""
    weights = {}
    for name, tensor in safetensors.deserialize(path.read_bytes()):  # type: ignore[no-untyped-call]
        if tensor["dtype"] == "BF16":
            values = (np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
        elif tensor["dtype"] in ("F16", "F32"):
            stored = np.frombuffer(tensor["data"], "<f2" if tensor["dtype"] == "F16" else "<f4")
            values = stored.astype(np.float32, copy=False)
        else:
            continue
        weights[name] = values.reshape(tensor["shape"])
    return weights


class Graph:
    """Builds an ONNX model of `input_ids` and `attention_mask`. Methods return their output's name.

    Values have one row for each token of the batch. Only attention reshapes them by text.
    """

    def __init__(self, weights: Weights, quantised: bool = True, shortcuts: bool = False) -> None:
        """A `quantised` graph multiplies matrices in int8, for which GPUs have no kernel.

        With `shortcuts`, the weights must come from `shortcuts.rewrite`.
        """
        self.weights, self._quantised, self.shortcuts = dict(weights), quantised, shortcuts
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._as_bytes: dict[str, tuple[str, str | None]] = {}

    def constant(self, value: Any, dtype: type[np.generic] = np.float32) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def integers(self, value: Any) -> str:
        return self.constant(value, np.int64)

    def op(self, kind: str, /, *inputs: str, **attributes: Any) -> str:
        output = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def lookup(self, table: str, rows: str) -> str:
        """Look up rows of an embedding table. The table is stored in half precision, to halve the file."""
        found = self.op("Gather", self.constant(self.weights[f"{table}.weight"], np.float16), rows)
        return self.op("Cast", found, to=TensorProto.FLOAT)

    def length(self) -> str:
        return self.op("Gather", self.op("Shape", "input_ids"), self.integers(1))

    def positions(self) -> str:
        return self.op("Range", self.integers(0), self.length(), self.integers(1))

    def per_text(self, shape: list[int]) -> str:
        """Return the shape [batch, *shape]."""
        return self.op("Concat", self.op("Shape", "input_ids", end=1), self.integers(shape), axis=0)

    def norm(self, value: str, layer: str, epsilon: float) -> str:
        scale = self.constant(self.weights[f"{layer}.weight"])
        return self.op("LayerNormalization", value, scale, *self._bias(layer), epsilon=epsilon)

    def rotated_norm(self, value: str, width: int, epsilon: float) -> str:
        """Norm rotated tokens for a linear layer, which takes them as bytes of one fixed scale."""
        normed = self.op("RMSNormalization", value, self.constant(np.ones(width)), epsilon=epsilon)
        fixed = self.constant(_FIXED_STEP), self.constant(_ZERO_POINT, np.uint8)
        self._as_bytes[normed] = self.op("QuantizeLinear", normed, *fixed), None
        return normed

    def linear(self, value: str, layer: str, part: int = 0, parts: int = 1) -> str:
        """Apply a linear layer. If it fuses `parts` layers of one size, `part` picks one of them."""
        product, scale = self.unscaled(value, layer, part, parts)
        scaled, bias = self.scaled(product, scale), self._bias(layer, part, parts)
        return self.op("Add", scaled, *bias) if bias else scaled

    def unscaled(self, value: str, layer: str, part: int, parts: int) -> tuple[str, str | None]:
        """Multiply by a layer's weights. Return the product, and the scale that its rows still need, if any.

        In int8 there is one scale for each output channel and one for each token. Scaling by token rather
        than by batch makes a text's vector independent of the other texts in its batch.
        """
        weight = np.split(self.weights[f"{layer}.weight"], parts)[part]
        if not self._quantised:
            return self.op("MatMul", value, self.constant(weight.T)), None
        channel_scale = _peaks(weight) / 127
        as_bytes, token_scale = self._quantise(value)
        product = self.op(
            "MatMulIntegerToFloat",
            as_bytes,
            self.constant(np.round(weight / channel_scale[:, None]).T, np.int8),
            self.constant(1 if token_scale else _FIXED_STEP),
            self.constant(channel_scale),
            self.constant(_ZERO_POINT, np.uint8),
            domain=RUNTIME_OPS,
        )
        return product, token_scale

    def scaled(self, value: str, scale: str | None) -> str:
        return self.op("Mul", value, scale) if scale else value

    def gelu(self, value: str) -> str:
        if self.shortcuts:
            return self.op("QuickGelu", value, alpha=1.0, domain=RUNTIME_OPS)  # This is SiLU.
        return self.op("Gelu", value, domain=RUNTIME_OPS)

    def by_token(self, value: str, width: int) -> str:
        """Reshape to [batch * length, width]."""
        return self.op("Reshape", value, self.integers([-1, width]))

    def by_text(self, value: str, width: int) -> str:
        """Reshape to [batch, length, width]."""
        return self.op("Reshape", value, self.per_text([-1, width]))

    def first_tokens(self, value: str, width: int) -> str:
        """Return the first token of each text: [batch, width]."""
        return self.op("Gather", self.by_text(value, width), self.integers(0), axis=1)

    def distances(self) -> str:
        """Return the distance between each two tokens: [length, length]."""
        positions = self.positions()
        return self.op("Abs", self.op("Sub", self.op("Unsqueeze", positions, self.integers([1])), positions))

    def attention_bias(self, max_distance: int) -> str:
        """Return a mask for padding and tokens beyond `max_distance`: [batch, 1, length, length]."""
        near = self.op("LessOrEqual", self.distances(), self.integers(max_distance))
        real = self.op("Cast", "attention_mask", to=TensorProto.BOOL)
        visible = self.op("And", self.op("Unsqueeze", real, self.integers([1, 2])), near)
        return self.op("Where", visible, self.constant(0), self.constant(_MASKED))

    def attention(self, query: str, key: str, value: str, bias: str, heads: int, **options: float) -> str:
        return self.op("Attention", query, key, value, bias, q_num_heads=heads, kv_num_heads=heads, **options)

    def first_row(self, bias: str) -> str:
        """Return the attention bias for when the first token is the only query."""
        return self.op("Gather", bias, self.integers([0]), axis=2)

    def save(self, output: str, path: Path) -> None:
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "length"])
            for name in ("input_ids", "attention_mask", "token_type_ids")
            if any(name in node.input for node in self._nodes)
        ]
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        model = helper.make_model(
            helper.make_graph(self._nodes, GRAPH_NAME, inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid("", 23), helper.make_opsetid(RUNTIME_OPS, 1)],
            ir_version=10,
        )
        # Weights in a file of their own are mapped rather than parsed and copied.
        weights = path.with_suffix(".weights")
        weights.unlink(missing_ok=True)
        onnx.save(model, path, save_as_external_data=True, location=weights.name)

    def _quantise(self, value: str) -> tuple[str, str | None]:
        """Convert a value to uint8, once, and return it with each token's scale, unless that is fixed."""
        if value not in self._as_bytes:
            peak = self.op("ReduceMax", self.op("Abs", value), self.integers([-1]), keepdims=0)
            step = self.op("Mul", self.op("Max", peak, self.constant(_EPSILON)), self.constant(1 / 127))
            zero = numpy_helper.from_array(np.array([_ZERO_POINT], np.uint8))
            zeros = self.op("ConstantOfShape", self.op("Shape", step), value=zero)
            self._as_bytes[value] = (
                self.op("QuantizeLinear", value, step, zeros, axis=0),
                self.op("Unsqueeze", step, self.integers([1])),
            )
        return self._as_bytes[value]

    def _bias(self, layer: str, part: int = 0, parts: int = 1) -> list[str]:
        bias = self.weights.get(f"{layer}.bias")
        return [] if bias is None else [self.constant(np.split(bias, parts)[part])]


def _peaks(weight: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return each channel's largest weight or sum of two adjacent weights, in absolute value.

    Processors without VNNI add the products of each pair in 16 bits. If the pair's sum fits in a byte, that
    cannot overflow. So the fast kernel is exact, and every processor gives the same products.
    """
    pairs = np.add.reduceat(weight, range(0, weight.shape[1], 2), axis=1)
    peaks: NDArray[np.float32] = np.abs(np.hstack([weight, pairs])).max(axis=1, initial=_EPSILON)
    return peaks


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
    """Add a DeBERTa encoder to the graph, and return the name of its output for each first token.

    It has no absolute positions. Instead, attention adds two scores for the distance between two tokens.
    """
    epsilon, heads, width = config["layer_norm_eps"], config["num_attention_heads"], config["hidden_size"]
    weights, middle, scale = graph.weights, config["position_buckets"], (3 * width / heads) ** -0.5
    table = weights["encoder.rel_embeddings.weight"][middle - max_tokens + 1 : middle + max_tokens]
    table = (table - table.mean(-1, keepdims=True)) / np.sqrt(table.var(-1, keepdims=True) + epsilon)
    table = table * weights["encoder.LayerNorm.weight"] + weights["encoder.LayerNorm.bias"]

    # Only the distances that this batch has are looked at, and `columns` finds each pair's among them.
    positions, length = graph.positions(), graph.length()
    first_column = graph.op("Sub", graph.integers([max_tokens]), length)
    span = first_column, graph.op("Add", graph.integers([max_tokens - 1]), length), graph.integers([2])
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
            graph.op("Slice", graph.constant(by_head), *span),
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
        if number == config["num_hidden_layers"] - 1:
            hidden, bias = graph.first_tokens(hidden, width), graph.first_row(bias)
            query = graph.op("Gather", query, graph.integers([0]), axis=1)
        attended = graph.by_token(graph.attention(query, key, value, bias, heads, scale=scale), width)
        hidden = _rest_of_layer(graph, hidden, attended, layer, epsilon)
    return hidden


def _modernbert(graph: Graph, config: Config, max_tokens: int, first_only: bool) -> str:
    """Add a ModernBERT encoder to the graph, and return the name of its output."""
    epsilon, heads, width = config["norm_eps"], config["num_attention_heads"], config["hidden_size"]
    head_size = width // heads

    def rotation(theta: float) -> list[str]:
        angles = np.outer(np.arange(max_tokens), theta ** -(np.arange(0, head_size, 2) / head_size))
        angles = np.tile(angles, heads)
        return [graph.integers([0]), graph.constant(np.cos(angles)), graph.constant(np.sin(angles))]

    def norm(value: str, layer: str) -> str:
        return (
            graph.rotated_norm(value, width, epsilon)
            if graph.shortcuts
            else graph.norm(value, layer, epsilon)
        )

    global_attention = graph.attention_bias(max_tokens), rotation(config["global_rope_theta"])
    local_attention = (
        graph.attention_bias(config["local_attention"] // 2),
        rotation(config["local_rope_theta"]),
    )
    embedded = graph.by_token(graph.lookup("embeddings.tok_embeddings", "input_ids"), width)
    if graph.shortcuts:  # The table is normed already, and its first channel has each token's mean.
        hidden = graph.op("Mul", embedded, graph.constant(np.arange(width) > 0))
    else:
        hidden = embedded = graph.norm(embedded, "embeddings.norm", epsilon)
    for number in range(config["num_hidden_layers"]):
        layer = f"layers.{number}"
        bias, rotary = local_attention if number % config["global_attn_every_n_layers"] else global_attention
        query_tokens = all_tokens = norm(hidden, f"{layer}.attn_norm") if number else embedded
        if first_only and number == config["num_hidden_layers"] - 1:
            hidden, query_tokens = graph.first_tokens(hidden, width), graph.first_tokens(all_tokens, width)
            bias = graph.first_row(bias)
        _interleave_halves(graph, f"{layer}.attn.Wqkv", heads)
        query, key, value = (
            graph.by_text(graph.linear(tokens, f"{layer}.attn.Wqkv", part, 3), width)
            for part, tokens in enumerate((query_tokens, all_tokens, all_tokens))
        )
        query, key = (
            graph.op("RotaryEmbedding", part, *rotary, interleaved=1, domain=RUNTIME_OPS)
            for part in (query, key)
        )
        attended = graph.by_token(graph.attention(query, key, value, bias, heads), width)
        hidden = graph.op("Add", hidden, graph.linear(attended, f"{layer}.attn.Wo"))
        hidden = graph.op("Add", hidden, _gated(graph, norm(hidden, f"{layer}.mlp_norm"), f"{layer}.mlp"))
    if graph.shortcuts:
        hidden = graph.op("MatMul", hidden, graph.constant(graph.weights[ROTATION]))
    return graph.norm(hidden, "final_norm", epsilon)


def _interleave_halves(graph: Graph, layer: str, heads: int) -> None:
    """Put side by side the channels of queries and keys that turn together, so all heads turn in one pass."""
    channels = np.arange(len(graph.weights[f"{layer}.weight"])).reshape(3, heads, 2, -1)
    order = np.concatenate([channels[:2].swapaxes(2, 3).ravel(), channels[2].ravel()])
    for name in graph.weights.keys() & {f"{layer}.weight", f"{layer}.bias"}:
        graph.weights[name] = graph.weights[name][order]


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


def build_encoder(graph: Graph, config: Config, max_tokens: int, first_only: bool, target: Path) -> None:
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
    first_token = _deberta(graph, config, max_tokens)
    graph.save(graph.linear(graph.gelu(graph.linear(first_token, "pooler.dense")), "classifier"), target)
