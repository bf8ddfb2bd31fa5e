import pytest

import memex
from memex.models.onnx.runtime import Encoder
from tests.helpers import found, run_json, sql, start_python, wait_until
from tests.models import tiny

CAR = "The mechanic fixed the car's brakes"


def cosine(kb):
    return kb.search("automobile repair", explain=True).results[0].why.channels["semantic"].raw


def test_vectors_of_two_models_of_equal_width_never_meet(kb, mx, data):
    kb.store(CAR)
    with_granite = cosine(kb)
    kb.use_model("minilm", wait=False)
    meanwhile = kb.search("automobile repair")
    assert (meanwhile.degraded, "memex jobs run" in meanwhile.hint) == (True, True)
    assert cosine(kb) == with_granite
    assert found(kb, "brakes", mode="keyword") == [CAR]

    kb.jobs.run()
    fresh = mx.create_kb("fresh", model="minilm")
    fresh.store(CAR)
    assert cosine(kb) == cosine(fresh) != with_granite
    assert not kb.search("automobile repair").degraded
    assert sql(data / "kb" / "default.db", "SELECT model FROM vectors") == [("minilm",)]


def test_switching_back_halfway_embeds_only_what_is_missing(kb):
    kb.store(CAR)
    kb.use_model("minilm", wait=False)
    kb.store("Invoices go out monthly", wait=False)
    kb.use_model("granite-small-r2", wait=False)
    assert kb.status().pending_vectors == 1


@pytest.mark.long
def test_a_rebuild_of_12000_that_is_killed_keeps_answering_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMEX_MODELS", str(tmp_path / "models"))
    old, new = (str(tiny.write_model(tmp_path / name)) for name in ("old", "new"))
    with memex.open() as mx:
        kb = mx.create_kb("default", model=old)
        kb.import_records([{"text": "the cat sat"}, *({"text": f"redis {n}"} for n in range(11_999))])
        kb.use_model(new, wait=False)
        stall = "lambda stage, done, total: done > total / 2 and (print(flush=True), time.sleep(100))"
        rebuild = start_python(f"import memex, time; memex.open().kb().jobs.run(progress={stall})")
        rebuild.stdout.readline()
        rebuild.kill()
        rebuild.communicate()
        assert 0 < kb.status().pending_vectors < 6000
        assert found(kb, "the cat sat", mode="semantic")[0] == "the cat sat"
        kb.jobs.run()
        assert (kb.status().sources, kb.status().pending_vectors) == (12_000, 0)


@pytest.mark.long
def test_model_use_embeds_in_the_background(kb):
    kb.store(CAR)
    assert run_json("model", "use", "minilm")["model"] == "minilm"
    wait_until(lambda: set(kb.status().jobs) == {"completed"})
    assert not kb.search("automobile repair").degraded


def test_an_outage_never_swaps_in_another_model(kb, mx, monkeypatch):
    mx.pull_model("minilm")
    kb.store(CAR)
    monkeypatch.setattr(Encoder, "embed_query", lambda *_: 1 / 0)
    result = kb.search("brakes", mode="semantic", explain=True)
    assert (result.degraded, result.reason[:12]) == (True, "keyword-only")
    assert list(result.results[0].why.channels) == ["keyword"]
    assert kb.info().model == "granite-small-r2"


def test_an_unknown_model_is_refused(kb):
    with pytest.raises(memex.InvalidInputError, match="choose granite-small-r2"):
        kb.use_model("gpt")
