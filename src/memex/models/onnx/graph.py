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

RUNTIME_OPS = "com.microsoft"
# Finite, so that a padding token which may attend to nothing gives no NaN.
_MASKED = -1e9
_TINY = 1e-12


def read_weights(path: Path) -> dict[str, NDArray[np.float32]]:
    """The floating-point tensors of a safetensors file. NumPy has no bfloat16, so it is widened here."""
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
    """A model of `input_ids` and `attention_mask`, in the making. Methods return their output's name."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def constant(self, value: Any, dtype: type[np.generic] = np.float32) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def integers(self, value: Any) -> str:
        return self.constant(value, np.int64)

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        output = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def split(self, value: str, parts: int) -> list[str]:
        outputs = [f"value{len(self._nodes)}.{part}" for part in range(parts)]
        self._nodes.append(helper.make_node("Split", [value], outputs, axis=-1, num_outputs=parts))
        return outputs

    def lookup(self, table: str, rows: str) -> str:
        """Rows of an embedding table, which is kept in half precision to halve the file."""
        found = self.op("Gather", self.constant(self.weights[f"{table}.weight"], np.float16), rows)
        return self.op("Cast", found, to=TensorProto.FLOAT)

    def positions(self) -> str:
        length = self.op("Gather", self.op("Shape", "input_ids"), self.integers(1))
        return self.op("Range", self.integers(0), length, self.integers(1))

    def norm(self, value: str, layer: str, epsilon: float) -> str:
        scale = self.constant(self.weights[f"{layer}.weight"])
        return self.op("LayerNormalization", value, scale, *self._bias(layer), epsilon=epsilon)

    def linear(self, value: str, layer: str) -> str:
        """An int8 matrix product, with one scale for each output channel and one for each token.

        Scaling by token rather than by batch makes a text's vector independent of its batch mates.
        """
        weight = self.weights[f"{layer}.weight"]
        channel_scale = np.maximum(np.abs(weight).max(axis=1), _TINY) / 127
        peak = self.op("ReduceMax", self.op("Abs", value), self.integers([-1]))
        token_scale = self.op("Max", peak, self.constant(_TINY))
        step, zero = self.constant(1 / 127), self.constant(128, np.uint8)
        product = self.op(
            "MatMulIntegerToFloat",
            self.op("QuantizeLinear", self.op("Div", value, token_scale), step, zero),
            self.constant(np.round(weight / channel_scale[:, None]).T, np.int8),
            step,
            self.constant(channel_scale),
            zero,
            domain=RUNTIME_OPS,
        )
        scaled, bias = self.op("Mul", product, token_scale), self._bias(layer)
        return self.op("Add", scaled, *bias) if bias else scaled

    def gelu(self, value: str) -> str:
        return self.op("Gelu", value, domain=RUNTIME_OPS)

    def distances(self) -> str:
        """How far apart each two tokens are: [length, length]."""
        positions = self.positions()
        return self.op("Abs", self.op("Sub", self.op("Unsqueeze", positions, self.integers([1])), positions))

    def attention_bias(self, reach: int) -> str:
        """Hides padding, and tokens further away than `reach`: [batch, 1, length, length]."""
        near = self.op("LessOrEqual", self.distances(), self.integers(reach))
        real = self.op("Cast", "attention_mask", to=TensorProto.BOOL)
        visible = self.op("And", self.op("Unsqueeze", real, self.integers([1, 2])), near)
        return self.op("Where", visible, self.constant(0), self.constant(_MASKED))

    def attention(self, query: str, key: str, value: str, bias: str, heads: int) -> str:
        return self.op(
            "MultiHeadAttention", query, key, value, "", "", bias, domain=RUNTIME_OPS, num_heads=heads
        )

    def save(self, output: str, path: Path) -> None:
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "length"])
            for name in ("input_ids", "attention_mask", "token_type_ids")
            if any(name in node.input for node in self._nodes)
        ]
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        model = helper.make_model(
            helper.make_graph(self._nodes, "encoder", inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid("", 18), helper.make_opsetid(RUNTIME_OPS, 1)],
            ir_version=9,
        )
        onnx.save(model, path)

    def _bias(self, layer: str) -> list[str]:
        bias = self.weights.get(f"{layer}.bias")
        return [] if bias is None else [self.constant(bias)]
