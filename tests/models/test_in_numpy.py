"""The runner for platforms that ONNX Runtime has no build for. It is tested on every platform."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import memex
from memex.domain import settings
from memex.models import cache, catalog
from memex.models.onnx import package, runtime
from tests.models import tiny

REFERENCE = json.loads(Path(__file__).with_name("reference_vectors.json").read_text("utf-8"))


@pytest.fixture
def remove_onnx_runtime(monkeypatch):
    def remove():
        for module in (runtime, package):
            monkeypatch.setattr(module, "is_installed", lambda _: False)
        for loaded in ("_loaded", "_last_used"):
            monkeypatch.setattr(cache, loaded, {})

    return remove


@pytest.fixture
def with_its_own_graph(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMEX_MODELS", str(tmp_path / "models"))
    folder = tiny.write_model(tmp_path / "odd", model_type="mamba")
    (folder / "onnx").mkdir()
    ids = onnx.helper.make_tensor_value_info("input_ids", onnx.TensorProto.INT64, ["batch", "length"])
    states = onnx.helper.make_tensor_value_info("states", onnx.TensorProto.FLOAT, None)
    table = onnx.numpy_helper.from_array(np.eye(tiny.WIDTH, dtype="f4"), "table")
    lookup = onnx.helper.make_node("Gather", ["table", "input_ids"], ["states"])
    graph = onnx.helper.make_graph([lookup], "theirs", [ids], [states], [table])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=10)
    onnx.save(model, folder / "onnx" / "model.onnx")
    return str(folder)


def models():
    return cache.ModelCache(settings.load())


@tiny.needs_onnx_runtime
@pytest.mark.parametrize("name", ["granite-small-r2", "minilm", "reranker"])
def test_it_gives_what_onnx_runtime_gives(name, remove_onnx_runtime):
    models().pull(name)
    folder = models()._folder_of(catalog.resolve(name))
    # The first text outruns ModernBERT's local attention, and the second is mostly padding.
    texts = [list(range(1000, 1080)), [101, 2054, 102]]
    expected, _ = runtime.Session(folder, runtime.Hardware(1)).run(texts, 2)
    remove_onnx_runtime()
    found, _ = runtime.Session(folder, runtime.Hardware(1)).run(texts, 2)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    # A value that rounds the other way to int8 grows through the layers. A tenth is a cosine of 0.995.
    assert np.linalg.norm(found - expected) < 0.1 * np.linalg.norm(expected)


def test_its_vectors_match_sentence_transformers(remove_onnx_runtime):
    models().pull("granite-small-r2")
    remove_onnx_runtime()
    vectors = models().load("granite-small-r2").embed_passages(REFERENCE["texts"])
    assert (vectors * REFERENCE["vectors"]["granite-small-r2"]).sum(axis=1).min() > 0.99


def test_a_model_with_its_own_graph_is_refused_with_the_cure(with_its_own_graph, remove_onnx_runtime):
    remove_onnx_runtime()
    with pytest.raises(memex.ModelUnavailableError, match=r"odd brings its own .* pip install onnxruntime$"):
        models().pull(with_its_own_graph)
    assert models().state(with_its_own_graph) == "not downloaded"


@tiny.needs_onnx_runtime
def test_such_a_model_that_another_python_cached_is_not_called_damaged(
    with_its_own_graph, remove_onnx_runtime
):
    models().pull(with_its_own_graph)
    remove_onnx_runtime()
    for use in (models().load, models().pull):
        with pytest.raises(memex.ModelUnavailableError, match=r"pip install onnxruntime$"):
            use(with_its_own_graph)
    assert models().state(with_its_own_graph) == "ready"
