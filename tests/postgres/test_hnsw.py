"""The life of the HNSW index: built, extended, thinned and replaced, by jobs, under any number of readers."""

import zlib
from unittest.mock import patch

import numpy as np
import pytest

import memex
from memex.models.onnx.runtime import Encoder
from memex.storage.postgres import indexes
from tests.helpers import found, sql
from tests.models import tiny

pytestmark = [pytest.mark.postgres, pytest.mark.usefixtures("server_url")]

_INDEXES = "SELECT indexdef FROM pg_indexes WHERE schemaname = current_schema() AND indexname ~ '^hnsw'"


@pytest.fixture
def width():
    """Each text has a random vector of its own, of the width that this list holds."""
    chosen = [tiny.WIDTH]

    def embed(_, text):
        vector = np.random.default_rng(zlib.crc32(text.encode())).normal(size=chosen[0])
        return (vector / np.linalg.norm(vector)).astype(np.float32)

    with patch.multiple(
        Encoder, embed_query=embed, embed_passages=lambda _, texts: np.stack([embed(_, t) for t in texts])
    ):
        yield chosen


@pytest.fixture
def team(width, tmp_path, monkeypatch):
    monkeypatch.setattr(indexes, "MIN_VECTORS", 100)
    monkeypatch.setattr(indexes, "MIN_BATCH", 20)
    monkeypatch.setenv("MEMEX_MODELS", str(tmp_path / "models"))
    monkeypatch.setenv("MEMEX_MODEL", str(tiny.write_model(tmp_path / "model")))
    monkeypatch.setenv("MEMEX_HNSW_M", "12")
    with memex.open() as ada, memex.open() as bo:
        yield ada.kb(), bo.kb()


@pytest.fixture
def ask(data):
    return lambda statement: [value for (value,) in sql(data / "kb" / "default.db", statement)]


def fill(kb, start, end):
    kb.import_records({"text": f"crate {n}", "folder": f"shelf{n % 50}"} for n in range(start, end))


def nearest(kb, text):
    return found(kb, text, mode="semantic", limit=1)


def test_it_is_built_once_there_are_enough_vectors_and_then_follows_them(team, ask):
    ada, bo = team
    for start, end, linked in ((0, 90, 0), (90, 150, 150), (150, 160, 150), (160, 200, 200)):
        fill(ada, start, end)
        assert ask("SELECT count(*) FROM linked_vectors") == [linked]
        assert [nearest(bo, f"crate {n}") for n in (0, end - 1)] == [["crate 0"], [f"crate {end - 1}"]]
    [definition] = ask(_INDEXES)
    assert "m='12', ef_construction='100'" in definition
    assert set(ada.status().jobs) == {"completed"}


def test_an_erased_text_leaves_it_in_the_same_transaction(team, ask):
    ada, bo = team
    fill(ada, 0, 120)
    ada.forget(bo.search("crate 7", mode="semantic").results[0].uri, redact=True)
    assert ask("SELECT count(*) FROM linked_vectors") == [119]
    assert nearest(bo, "crate 7") != ["crate 7"]
    assert {check.state for check in ada.doctor()} == {"ok"}


def test_a_filtered_search_fills_its_limit_and_only_a_wide_one_uses_the_graph(team, ask):
    ada, _ = team
    fill(ada, 0, 600)
    context, query = ada._context, Encoder.embed_query(None, "anything")
    scans = "SELECT sum(pg_stat_get_xact_numscans(oid)) FROM pg_class WHERE relname ~ '^hnsw'"
    with context.db.read() as tx:
        similarities = context.engine.index.compare(tx, ada.info().model, query)
        exact = similarities.of(range(1, 601))
        for among, count, walks in ((None, 300, 1), (range(20, 601), 10, 1), (range(1, 601, 50), 20, 0)):
            best = sorted(among or exact, key=exact.get, reverse=True)[:count]
            before, got = tx.value(scans), similarities.best(count, among)
            assert (len(got), tx.value(scans) - before) == (len(best), walks)
            assert len(got.keys() & set(best)) >= 0.95 * len(best)
            assert list(got.values()) == pytest.approx([exact[key] for key in got], abs=1e-3)
        tx.run("SET LOCAL hnsw.max_scan_tuples = 1")  # The graph gives up early.
        assert len(similarities.best(590)) == 590


@pytest.mark.parametrize(("new_width", "indexes"), [(48, 1), (4001, 0)])
def test_another_model_gets_an_index_of_its_own_unless_it_is_too_wide(
    team, ask, width, tmp_path, new_width, indexes
):
    ada, bo = team
    fill(ada, 0, 120)
    assert nearest(bo, "crate 7") == ["crate 7"]
    width[0] = new_width
    ada.use_model(str(tiny.write_model(tmp_path / "other", note="another")))
    assert nearest(bo, "crate 7") == ["crate 7"]
    assert sum(f"halfvec({new_width})" in each for each in ask(_INDEXES)) == indexes
    assert ask("SELECT count(*) FROM linked_vectors") == [120 * indexes]


def test_a_build_that_was_cut_off_is_passed_over_and_made_again(team, ask):
    ada, bo = team
    fill(ada, 0, 120)
    ask("UPDATE pg_index SET indisvalid = false WHERE indexrelid::regclass::text ~ '^hnsw'")
    assert nearest(bo, "crate 7") == ["crate 7"]
    ada.store("crate 120")
    assert ask("SELECT indisvalid FROM pg_index WHERE indexrelid::regclass::text ~ '^hnsw'") == [True]
    assert ask("SELECT count(*) FROM linked_vectors") == [121]
