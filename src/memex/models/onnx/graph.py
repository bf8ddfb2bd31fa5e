"""A small writer of ONNX graphs, with the pieces that transformer encoders share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Weights = Mapping[str, NDArray[np.float32]]

GRAPH_NAME = "encoder"
RUNTIME_OPS = "com.microsoft"
# Finite, so that a padding token which may attend to nothing gives no NaN.
_MASKED = -1e9
_EPSILON = 1e-12
_ZERO_POINT = 128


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

    def __init__(self, weights: Weights, quantised: bool = True) -> None:
        """A `quantised` graph multiplies matrices in int8, for which GPUs have no kernel."""
        self.weights, self._quantised = weights, quantised
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._as_bytes: dict[str, tuple[str, str]] = {}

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
            self.constant(1),
            self.constant(channel_scale),
            self.constant(_ZERO_POINT, np.uint8),
            domain=RUNTIME_OPS,
        )
        return product, token_scale

    def scaled(self, value: str, scale: str | None) -> str:
        return self.op("Mul", value, scale) if scale else value

    def gelu(self, value: str) -> str:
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

    def _quantise(self, value: str) -> tuple[str, str]:
        """Convert a value to uint8, once, and return it with each token's scale."""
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
