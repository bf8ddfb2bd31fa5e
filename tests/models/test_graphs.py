"""The graphs that Memex builds. No GPU is at hand, so the graph meant for one runs on the processor."""

import numpy as np
import pytest

from memex.domain import settings
from memex.models.cache import ModelCache
from memex.models.onnx import runtime, shortcuts
from memex.models.onnx.graph import Graph, build_encoder
from tests.models import tiny
from tests.models.tiny import needs_onnx_runtime

TEXTS = ["the cache lives in redis", "the cat sat"]


def vectors_of(folder):
    cache = ModelCache(settings.load())
    cache.pull(str(folder))
    return cache.load(str(folder)).embed_passages(TEXTS)


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMEX_MODELS", str(tmp_path / "models"))
    return tiny.write_model(tmp_path / "tiny")


@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_int8_products_do_not_overflow(tmp_path, sign):
    weights = {"table.weight": np.ones((1, 128), "f4"), "layer.weight": np.full((32, 128), sign, "f4")}
    graph = Graph(weights)
    rows = graph.by_token(graph.lookup("table", "input_ids"), 128)
    graph.save(graph.linear(rows, "layer"), tmp_path / "model.onnx")
    products, _ = runtime.Session(tmp_path, runtime.Hardware(1)).run([[0] * 16])
    assert products == pytest.approx(sign * 128, rel=0.01)


@needs_onnx_runtime
def test_the_gpu_setting_builds_a_float_graph_and_asks_for_the_provider(model, monkeypatch, caplog):
    onnxruntime = runtime._runtime()
    on_the_processor, asked, start = vectors_of(model), [], onnxruntime.InferenceSession

    def without_a_card(path, options, providers):
        asked.append((path, providers[0]))
        return start(path, options, providers=providers[1:])

    monkeypatch.setenv("MEMEX_GPU", "true")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "InferenceSession", without_a_card)
    assert (vectors_of(model) * on_the_processor).sum(axis=1).min() > 0.99
    assert [("-float" in path, provider) for path, provider in asked] == [(True, "CUDAExecutionProvider")]
    assert "did not start" in caplog.text


def test_the_gpu_setting_without_a_gpu_build_says_so_and_uses_the_processor(model, monkeypatch, caplog):
    monkeypatch.setenv("MEMEX_GPU", "true")
    monkeypatch.setattr(runtime, "_GPUS", ())
    assert vectors_of(model).shape == (len(TEXTS), tiny.WIDTH)
    assert "onnxruntime-gpu" in caplog.text


def test_shortcuts_give_what_the_float_graph_gives(tmp_path):
    random, width, norms = (
        np.random.default_rng(0),
        64,
        ["embeddings.norm", "final_norm", "layers.1.attn_norm"],
    )
    shapes = {"embeddings.tok_embeddings": (20, width)}
    for layer in ("layers.0", "layers.1"):
        norms.append(f"{layer}.mlp_norm")
        for name, rows in {"attn.Wqkv": 3, "attn.Wo": 1, "mlp.Wi": 2, "mlp.Wo": 1}.items():
            shapes[f"{layer}.{name}"] = (rows * width, width)
    weights = {
        f"{name}.weight": random.normal(0.02, 0.1, shape).astype("f4") for name, shape in shapes.items()
    }
    weights |= {f"{name}.weight": random.uniform(0.2, 2, width).astype("f4") for name in norms}
    config = {"model_type": "modernbert", "hidden_size": width, "norm_eps": 1e-5, "local_attention": 8}
    config |= {"num_hidden_layers": 2, "num_attention_heads": 2, "global_attn_every_n_layers": 2}
    config |= {"global_rope_theta": 8e4, "local_rope_theta": 1e4}

    def states_of(graph):
        (folder := tmp_path / str(graph.shortcuts)).mkdir()
        build_encoder(graph, config, 20, False, folder / "model.onnx")
        return runtime.Session(folder, runtime.Hardware(1)).run([list(range(20))])[0]

    exact = states_of(Graph(weights, quantised=False))
    short = states_of(Graph(shortcuts.rewrite(weights, config), shortcuts=True))
    assert np.linalg.norm(short - exact) < 0.1 * np.linalg.norm(exact)
