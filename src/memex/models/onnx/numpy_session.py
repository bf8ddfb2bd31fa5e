"""Running the graphs that Memex builds with NumPy, on platforms without ONNX Runtime.

Each operator supports only the inputs and attributes that those graphs use.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from memex.domain.errors import ModelUnavailableError
from memex.models.onnx.graph import GRAPH_NAME

Array = NDArray[Any]

# Abramowitz and Stegun's 7.1.26, which is within 2e-7 of the error function. NumPy has none.
_ERF_STEP, _ERF_TERMS = 0.3275911, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)


def needs_onnx_runtime(model: str) -> ModelUnavailableError:
    """Return the error for a model whose graph Memex did not build."""
    return ModelUnavailableError(
        f"{model} brings its own ONNX graph, which only ONNX Runtime can run; choose a built-in model, "
        "or use a Python for which this works: pip install onnxruntime"
    )


class NumpySession:
    """A substitute for ONNX Runtime's `InferenceSession`, with only the methods that `Session` calls."""

    def __init__(self, model: Path) -> None:
        graph = onnx.load(model).graph
        if graph.name != GRAPH_NAME:
            raise needs_onnx_runtime("this model")
        self._inputs, self._output = list(graph.input), graph.output[0].name
        self._constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        last_use = {name: node.output[0] for node in graph.node for name in node.input}
        self._steps = [
            (
                node.output[0],
                _OPERATORS[node.op_type],
                list(node.input),
                {field.name: helper.get_attribute_value(field) for field in node.attribute},
                {name for name in node.input if last_use[name] == node.output[0]},
            )
            for node in graph.node
        ]

    def get_inputs(self) -> list[onnx.ValueInfoProto]:
        return self._inputs

    def run(self, _outputs: None, feed: Mapping[str, Array]) -> list[Array]:
        values = {**self._constants, **feed}
        for output, operator, inputs, attributes, no_longer_needed in self._steps:
            values[output] = operator(*(values[name] for name in inputs), **attributes)
            for name in no_longer_needed:
                del values[name]
        return [values[self._output]]


def _attention(
    query: Array, key: Array, value: Array, bias: Array, q_num_heads: int, scale: float = 0, **_: int
) -> Array:
    queries, keys, values = (
        part.reshape(*part.shape[:2], q_num_heads, -1).swapaxes(1, 2) for part in (query, key, value)
    )
    scores = queries @ keys.swapaxes(2, 3) * (scale or queries.shape[-1] ** -0.5) + bias
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    attended: Array = weights @ values / weights.sum(-1, keepdims=True)
    return attended.swapaxes(1, 2).reshape(query.shape)


def _rotary_embedding(
    value: Array, _first_position: Array, cos: Array, sin: Array, interleaved: int = 0
) -> Array:
    batch, length, _ = value.shape
    # The two channels that turn together are neighbours, or else half a head apart.
    axis, shape = (-1, (cos.shape[1], 2)) if interleaved else (-2, (2, cos.shape[1]))
    front, back = np.moveaxis(value.reshape(batch, length, -1, *shape), axis, 0)
    cos, sin = cos[:length, None], sin[:length, None]
    rotated: Array = np.stack([front * cos - back * sin, back * cos + front * sin], axis)
    return rotated.reshape(value.shape)


def _gelu(value: Array) -> Array:
    size = np.abs(value)
    step = 1 / (1 + _ERF_STEP * 0.5**0.5 * size)
    tail = np.zeros_like(value)
    for term in _ERF_TERMS:
        tail += term
        tail *= step
    activated: Array = np.maximum(value, 0) - 0.5 * size * tail * np.exp(-0.5 * size * size)
    return activated


def _layer_norm(value: Array, scale: Array, bias: Array | float = 0, *, epsilon: float) -> Array:
    normed: Array = _rms_norm(value - value.mean(-1, keepdims=True), scale, epsilon) + bias
    return normed


def _rms_norm(value: Array, scale: Array, epsilon: float) -> Array:
    normed: Array = value / np.sqrt((value * value).mean(-1, keepdims=True) + epsilon) * scale
    return normed


def _quantise(value: Array, step: Array, zero: Array, axis: int = 0) -> Array:
    rounded: Array = np.clip(np.rint(value / step[..., None]) + zero[..., None], 0, 255)
    return rounded.astype(np.uint8)


def _integer_matmul(rows: Array, weight: Array, row_scale: Array, channel_scale: Array, zero: Array) -> Array:
    product: Array = (rows.astype(np.float32) - zero) @ weight.astype(np.float32)
    product *= row_scale * channel_scale
    return product


_OPERATORS: dict[str, Callable[..., Array]] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "Attention": _attention,
    "Cast": lambda value, to: value.astype(helper.tensor_dtype_to_np_dtype(to)),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "ConstantOfShape": lambda shape, value: np.full(shape, numpy_helper.to_array(value)[0]),
    "Expand": lambda value, shape: value * np.ones(shape, value.dtype),
    "Gather": lambda value, indices, axis=0: np.take(value, indices, axis),
    "GatherElements": np.take_along_axis,
    "Gelu": _gelu,
    "LayerNormalization": _layer_norm,
    "LessOrEqual": np.less_equal,
    "MatMul": np.matmul,
    "MatMulIntegerToFloat": _integer_matmul,
    "Max": np.maximum,
    "Mul": np.multiply,
    "QuantizeLinear": _quantise,
    "QuickGelu": lambda value, alpha: value * (0.5 + 0.5 * np.tanh(0.5 * alpha * value)),
    "RMSNormalization": _rms_norm,
    "Range": np.arange,
    "ReduceMax": lambda value, axes, keepdims: value.max(tuple(axes), keepdims=bool(keepdims)),
    "Reshape": np.reshape,
    "RotaryEmbedding": _rotary_embedding,
    "Shape": lambda value, end=None: np.array(value.shape[:end]),
    "Slice": lambda value, starts, ends, axes: np.take(value, range(starts[0], ends[0]), axes[0]),
    "Sub": np.subtract,
    "Sum": lambda first, *rest: sum(rest, first),
    "Tanh": np.tanh,
    "Transpose": lambda value, perm: value.transpose(perm),
    "Unsqueeze": lambda value, axes: np.expand_dims(value, tuple(axes)),
    "Where": np.where,
}
