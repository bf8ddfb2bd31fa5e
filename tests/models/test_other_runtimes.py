import json
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

import memex
from memex.domain import settings
from memex.models import embedder
from memex.models.cache import ModelCache
from tests.helpers import found, run_json
from tests.models import tiny
from tests.providers.clouds import vector

TABLE = np.random.default_rng(0).normal(size=(len(tiny.WORDS), tiny.WIDTH)).astype(np.float32)
CAT, SAT = tiny.WORDS.index("cat"), tiny.WORDS.index("sat")


@pytest.fixture(autouse=True)
def _own_cache_and_registry(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMEX_MODELS", str(tmp_path / "models"))
    monkeypatch.setattr(embedder.EMBEDDERS, "_registered", {})


def write_static(folder, **tensors):
    tiny.write_model(folder)
    (folder / "config.json").write_text(json.dumps({"model_type": "model2vec", "normalize": True}))
    save_file(tensors, folder / "model.safetensors")
    return folder


@pytest.mark.parametrize(
    ("tensors", "expected"),
    [
        ({"embeddings": TABLE}, TABLE[CAT] + TABLE[SAT]),
        ({"embeddings": (TABLE * 40).astype(np.int8)}, np.trunc(TABLE[[CAT, SAT]] * 40).sum(axis=0)),
        (
            {"embeddings": TABLE[:2], "mapping": np.arange(8) % 2, "weights": np.arange(8.0)},
            TABLE[CAT % 2] * CAT + TABLE[SAT % 2] * SAT,
        ),
    ],
    ids=["plain", "int8", "shared rows"],
)
def test_a_static_vector_is_the_mean_of_the_known_tokens(tmp_path, tensors, expected):
    cache, name = ModelCache(settings.load()), str(write_static(tmp_path / "static", **tensors))
    cache.pull(name)
    known, unknown = cache.load(name).embed_passages(["cat zebra sat", "zebra"])
    assert np.allclose(known, expected / np.linalg.norm(expected), atol=1e-5)
    assert not unknown.any()


def test_potion_is_downloaded_and_searched(tmp_path, monkeypatch):
    with tiny.hub(write_static(tmp_path / "static", embeddings=TABLE)) as (url, _):
        monkeypatch.setenv("HF_ENDPOINT", url)
        assert run_json("model", "use", "potion")["model"] == "potion"
    with memex.open() as mx:
        mx.kb().import_records([{"text": "the cat sat"}, {"text": "redis cache"}, {"text": "zebra"}])
        assert found(mx.kb(), "cat sat", mode="semantic")[0] == "the cat sat"
        assert found(mx.kb(), "zebra") == ["zebra"]


def test_a_missing_extra_names_its_install_command(mx, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(memex.ModelUnavailableError, match=r"install 'memex-memory\[sentence-transformers\]'"):
        mx.kb().use_model("st/google/embeddinggemma-300m")


def test_a_registered_function_is_a_model(mx):
    kb = mx.create_kb("work", model="custom/mine")
    assert kb.store("the cat sat").pending == 1
    assert "register_embedder" in kb.status().last_failure.error
    calls = []
    memex.register_embedder(
        "mine", lambda texts, query: calls.append((texts, query)) or [*map(vector, texts)]
    )
    kb.jobs.run()
    assert found(kb, "cat sat", mode="semantic") == ["the cat sat"]
    assert calls[-2:] == [(["the cat sat"], False), (["cat sat"], True)]


def test_a_broken_function_is_not_switched_to(mx):
    memex.register_embedder("mine", lambda texts, query: 1 / 0)
    with pytest.raises(memex.ProviderError, match="custom/mine failed"):
        mx.kb().use_model("custom/mine")


def test_a_package_brings_an_embedder_by_an_entry_point(tmp_path, monkeypatch):
    described = tmp_path / "site" / "lengths-1.dist-info"
    described.mkdir(parents=True)
    (described / "METADATA").write_text("Name: lengths\nVersion: 1\n")
    (described / "entry_points.txt").write_text("[memex.embedders]\nlengths = lengths:embed\n")
    (described.parent / "lengths.py").write_text(
        "def embed(texts, query): return [[len(t), 9] for t in texts]"
    )
    monkeypatch.setenv("PYTHONPATH", str(described.parent))
    run_json("model", "use", "custom/lengths")
    run_json("store", "the cat sat")
    assert run_json("kb", "llm")["embed_config"] == {"provider": "custom", "model": "lengths", "dim": 2}
