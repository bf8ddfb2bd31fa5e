import json
import random
import string
from pathlib import Path

import numpy as np
import pytest

from memex.domain import settings
from memex.models import catalog, tokenizer
from memex.models.cache import ModelCache
from tests.helpers import found, start_python
from tests.models.tiny import needs_onnx_runtime

REFERENCE = json.loads(Path(__file__).with_name("reference_vectors.json").read_text("utf-8"))
LARGE = pytest.mark.large_models


def load(name):
    cache = ModelCache(settings.load())
    cache.pull(name)
    return cache.load(name)


@pytest.mark.parametrize(
    ("name", "like"),
    [
        ("granite-small-r2", "granite-small-r2"),
        ("minilm", "minilm"),
        pytest.param("multilingual", "multilingual", marks=LARGE),
        pytest.param(
            "Xenova/all-MiniLM-L6-v2", "minilm", marks=[LARGE, needs_onnx_runtime], id="its own ONNX"
        ),
    ],
)
def test_vectors_match_sentence_transformers(name, like):
    vectors = load(name).embed_passages(REFERENCE["texts"])
    assert (vectors * REFERENCE["vectors"][like]).sum(axis=1).min() > 0.99


def test_a_first_text_gets_the_tokens_that_the_whole_tokenizer_gives():
    load("granite-small-r2")
    file = ModelCache(settings.load())._folder_of(catalog.resolve("granite-small-r2")) / "tokenizer.json"
    described, whole = json.loads(file.read_bytes()), tokenizer.load_tokenizer(file, 512, special_tokens=True)
    assert tokenizer._is_plain_byte_level(described)
    pieces = [
        *string.printable[:95],
        "[SEP]",
        "[MASK]",
        "    ",
        "n't",
        " the",
        "ing",
        "2026",
        " unbelievable",
    ]
    chance = random.Random(1)
    for text in ["", *("".join(chance.choices(pieces, k=60)) for _ in range(10))]:
        assert tokenizer._prepare(tokenizer._only_for(text, described), 512, True)(text) == whole(text)
    in_steps = tokenizer.load_in_steps(file, 512)
    for text in ("When does the kiln fire?", "Wann brennt der Töpferofen?"):
        assert in_steps(text) == whole(text)


def test_a_vector_does_not_depend_on_its_batch():
    model = load("granite-small-r2")
    texts = [*REFERENCE["texts"], "word " * 2000, "x"]
    alone = np.stack([model.embed_query(text) for text in texts])
    assert (model.embed_passages(texts) * alone).sum(axis=1).min() > 0.999


@LARGE
def test_the_multilingual_model_crosses_languages(mx):
    kb = mx.create_kb("many", model="multilingual")
    kb.import_records(
        [{"text": "Die Katze schläft auf dem Sofa"}, {"text": "Le serveur redémarre chaque nuit"}]
    )
    assert found(kb, "where is the cat sleeping?") == ["Die Katze schläft auf dem Sofa"]


@LARGE
def test_a_model_without_a_measured_floor_gets_one(mx):
    kb = mx.create_kb("other", model="intfloat/e5-small-v2")
    kb.import_records([{"text": "The mechanic fixed the car's brakes"}, {"text": "Invoices go out monthly"}])
    assert found(kb, "automobile repair") == ["The mechanic fixed the car's brakes"]
    assert found(kb, "Who painted the Sistine Chapel?") == []


def test_a_cached_model_needs_no_network_no_torch_and_no_telemetry(kb):
    code = """
import os, sys, memex
sys.addaudithook(lambda event, _: event.startswith("socket.connect") and os._exit(9))
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
with memex.open() as mx:
    print(mx.kb().store("The cache lives in Redis").pending, mx.kb().search("cache").degraded)
silenced = os.environ.get("ORT_DISABLE_TELEMETRY") == "1" or "onnxruntime" not in sys.modules
print({"torch", "huggingface_hub"} & set(sys.modules), silenced)
"""
    assert start_python(code).communicate() == ("0 False\nset() True\n", "")
