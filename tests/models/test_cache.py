import os
import subprocess

import pytest

import memex
from tests.helpers import MEMEX, found, run, run_json, start_python
from tests.models import tiny


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMEX_MODELS", str(tmp_path / "models"))
    return tmp_path / "models"


@pytest.fixture
def downloads(cache, tmp_path, monkeypatch):
    with tiny.hub(tiny.write_model(tmp_path / "tiny")) as (url, names):
        monkeypatch.setenv("HF_ENDPOINT", url)
        monkeypatch.setenv("MEMEX_MODEL", "example/tiny")
        yield names


@pytest.mark.long
def test_processes_that_start_together_download_once(downloads, cache):
    stores = [
        subprocess.Popen(
            [*MEMEX, "store", f"the cat {n}", "--folder", f"projects/p{n}"],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        for n in range(4)  # Each in its own project, so that none needs the judge.
    ]
    assert [store.communicate()[1] for store in stores] == [b""] * 4
    assert downloads.count("model.safetensors") == 1
    assert run_json("status")["pending_vectors"] == 0
    assert not list(cache.glob("*.partial"))


def test_a_download_reports_progress(downloads):
    code = "import memex; memex.open().pull_model(progress=lambda stage, n, total: print(stage, n == total))"
    assert start_python(code).communicate()[0].splitlines()[-1] == "Downloading example/tiny True"


@pytest.mark.long
def test_a_damaged_cache_degrades_search_and_pull_repairs_it(downloads, cache):
    run_json("store", "the cache lives in redis")
    next(cache.glob("*/model.onnx")).write_bytes(b"rubbish")
    result = run_json("search", "redis")
    assert (len(result["results"]), result["degraded"]) == (1, True)
    assert "memex model pull example/tiny" in result["reason"]
    run_json("model", "pull")
    assert not run_json("search", "redis")["degraded"]


def test_weights_that_would_still_load_are_found_damaged(cache, tmp_path, mx):
    kb = mx.create_kb("tiny", model=str(tiny.write_model(tmp_path / "tiny")))
    kb.store("the cat")
    weights = next(cache.glob("*/model.weights"))
    sound = weights.read_bytes()
    (cache / "spoilt").write_bytes(sound[:-64] + bytes(byte ^ 1 for byte in sound[-64:]))
    (cache / "spoilt").replace(weights)
    assert [check.name for check in kb.doctor() if check.state != "ok"] == ["Model"]
    assert "model.weights is damaged" in kb.search("cat").reason
    weights.with_name("encoder.json").write_text("{")
    assert mx.list_models()
    kb.doctor(repair=True)
    assert (weights.read_bytes(), kb.search("cat").degraded) == (sound, False)


def test_a_pull_reads_a_running_model_no_more_but_repairs_what_the_doctor_found(cache, tmp_path, mx):
    kb = mx.create_kb("tiny", model=str(tiny.write_model(tmp_path / "tiny")))
    kb.store("the cat")
    weights = next(cache.glob("*/model.weights"))
    assert weights.stat().st_mode == weights.with_name("encoder.json").stat().st_mode
    sound, written = weights.read_bytes(), weights.stat().st_mtime_ns
    with weights.open("rb+") as file:
        file.write(b"decayed")
    os.utime(weights, ns=(written, written))
    mx.pull_model(kb.info().model)
    assert weights.read_bytes() != sound
    assert [check.name for check in kb.doctor(repair=True) if check.state == "repaired"] == ["Model"]
    assert weights.read_bytes() == sound


def test_a_repair_that_fails_leaves_the_cached_files(cache, tmp_path, mx):
    name = mx.pull_model(str(tiny.write_model(tmp_path / "tiny"))).name
    next(cache.glob("*/tokenizer.json")).write_text("{")
    (tmp_path / "tiny").rename(tmp_path / "away")
    with pytest.raises(memex.ModelUnavailableError):
        mx.pull_model(name)
    assert len(list(cache.glob("*/model.weights"))) == 1


@pytest.mark.long
def test_with_no_model_to_be_had_everything_works_by_keyword_and_says_so(offline):
    stored = run("store", "The cache lives in Redis")
    assert (stored.returncode, "keyword only" in stored.stderr, len(stored.stderr.splitlines())) == (
        0,
        True,
        1,
    )
    result = run_json("search", "where does the cache live?")
    assert [hit["content"] for hit in result["results"]] == ["The cache lives in Redis"]
    assert (result["degraded"], result["reason"][:12]) == (True, "keyword-only")
    status = run_json("status")
    assert (status["pending_vectors"], status["jobs"], status["model"]) == (
        1,
        {"completed": 1, "queued": 2},  # The verdicts wait for the vector.
        "granite-small-r2",
    )
    assert "cannot download" in status["last_failure"]["error"]
    assert run("model", "pull").returncode == run("jobs", "run").returncode == 1


@pytest.mark.long
def test_work_that_waited_for_a_model_is_done_when_it_comes(kb):
    with pytest.MonkeyPatch.context() as away:
        away.setenv("MEMEX_MODELS", "empty")
        away.setenv("HF_HUB_OFFLINE", "1")
        assert run_json("store", "The mechanic fixed the car's brakes")["pending"] == 1
        for _ in range(3):
            run("jobs", "run")
    run_json("model", "pull")
    assert found(kb, "automobile repair") == ["The mechanic fixed the car's brakes"]


def test_a_local_folder_is_a_model(cache, tmp_path):
    folder = tiny.write_model(tmp_path / "mine")
    with memex.open() as mx:
        mx.kb().use_model(str(folder))
        assert mx.kb().store("the cat sat").pending == 0
        assert found(mx.kb(), "the cat sat", mode="semantic") == ["the cat sat"]
        assert str(folder) in [model.name for model in mx.list_models() if model.downloaded]


def test_an_unsupported_model_is_refused_and_nothing_changes(cache, tmp_path):
    folder = tiny.write_model(tmp_path / "odd", model_type="mamba")
    with memex.open() as mx:
        with pytest.raises(memex.ModelUnavailableError, match=r"mamba.*modernbert"):
            mx.kb().use_model(str(folder))
        assert mx.kb().info().model == "granite-small-r2"
