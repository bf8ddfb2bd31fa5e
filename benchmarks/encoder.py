"""The encoder's tokens a second on one core: python -m benchmarks.encoder DATA

Beside it, the same tokens go through bare int8 matrix products of the model's shapes, and nothing else.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks import harness
from benchmarks.processes import medians, processor_seconds
from benchmarks.sets import read_lines
from memex.domain import settings
from memex.models import catalog
from memex.models.cache import ModelCache
from memex.models.onnx import runtime

_ROWS, _TURNS, _ROUNDS = 256, 150, 7


def _products(model: Path) -> onnx.ModelProto:
    """One for each of the model's, each fed by an input of its width."""
    graph = onnx.load(model).graph
    weights = [each for each in graph.initializer if each.data_type == TensorProto.INT8]
    inputs = [
        helper.make_tensor_value_info(str(width), TensorProto.UINT8, [_ROWS, width])
        for width in {each.dims[0] for each in weights}
    ]
    nodes = [
        helper.make_node("MatMulInteger", [str(each.dims[0]), each.name], [f"{each.name}-out"])
        for each in weights
    ]
    outputs = [helper.make_tensor_value_info(node.output[0], TensorProto.INT32, None) for node in nodes]
    constants = [numpy_helper.from_array(numpy_helper.to_array(each), each.name) for each in weights]
    made = helper.make_graph(nodes, "products", inputs, outputs, constants)
    return helper.make_model(made, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def _rates(name: str, texts: list[str]) -> tuple[float, float]:
    models = ModelCache(settings.load())
    models.pull(name)
    encoder, file = models.load(name), models._folder_of(catalog.resolve(name)) / "model.onnx"
    tokens = sum(len(encoder._tokens(text)) for text in texts)
    with tempfile.TemporaryDirectory() as scratch:
        onnx.save(_products(file), products := Path(scratch, "products.onnx"))
        bare = runtime._open(products, None)
    feed = {each.name: np.full(each.shape, 100, np.uint8) for each in bare.get_inputs()}
    batches = range(tokens // _ROWS)
    taken = medians(
        _ROUNDS,
        {
            "encoder": lambda _: processor_seconds(encoder.embed_passages, texts),
            "bare": lambda _: sum(processor_seconds(bare.run, None, feed) for _ in batches),
        },
    )
    return tokens / taken["encoder"], len(batches) * _ROWS / taken["bare"]


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    os.environ["MEMEX_THREADS"] = "1"
    turns = read_lines(min(options.data.glob("locomo/*/records.jsonl")))[:_TURNS]
    texts = [turn["text"] for turn in turns]
    harness.print_ratios(
        [
            (f"{name}, against its bare products", "tokens/s", *_rates(name, texts))
            for name in (options.model, "minilm")
        ]
    )


if __name__ == "__main__":
    main()
