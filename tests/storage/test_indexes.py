"""One contract for every vector index. Blocks are small here, so that most vectors are found by signs."""

from dataclasses import replace

import numpy as np
import pytest

import memex
from memex.domain import settings
from memex.storage.indexes.similarity import open_index
from memex.storage.search import vector_index, vectors
from memex.storage.search.vector_index import from_bytes, to_bytes
from tests.helpers import found, run

INDEXES = ["built-in", *(pytest.param(name, marks=pytest.mark.indexes) for name in ("sqlite-vec", "chroma"))]
PGVECTOR = pytest.param("pgvector", marks=pytest.mark.postgres)
MODEL, WIDTH, SIZE = "made-up", 100, 700
TEXTS = [
    "The kiln is fired on Mondays",
    "Deploys need a green build",
    "The staging database is backed up nightly",
]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(vector_index, "BLOCK", 64)


class Log:
    """Vectors in a knowledge base's log, and the answers that an exact scan of them gives."""

    def __init__(self, kb):
        kb.import_records(({"text": f"Entry {n}"} for n in range(SIZE)), wait=False)
        self.db, self.held, chance = kb._context.db, {}, np.random.default_rng(0)
        rows = chance.normal(size=(SIZE + 5, 12)) @ chance.normal(size=(12, WIDTH)) + 2
        unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        self._rows = [from_bytes(to_bytes(row)) for row in unit]
        self.queries = self._rows[SIZE + 1 :]
        with self.db.write() as tx:
            vectors.set_models(tx, vectors.Models(MODEL, None))

    def add(self, keys):
        self.held |= {key: self._rows[key] for key in keys}
        with self.db.write() as tx:
            vectors.add(tx, MODEL, {key: to_bytes(self._rows[key]) for key in keys})
            lags = tx.hnsw_lags()
        if lags:
            self.db.extend_hnsw(16, 100)

    def remove(self, keys):
        self.held = {key: row for key, row in self.held.items() if key not in keys}
        with self.db.write() as tx:
            vectors.remove(tx, keys)

    def check(self, index, among=None, count=10):
        keys = [key for key in self.held if among is None or key in among]
        with self.db.read() as tx:
            index.catch_up(tx)
            assert index.count() == len(self.held)
            for query in self.queries:
                cosines = {key: float(self.held[key] @ query) for key in keys}
                best = sorted(keys, key=cosines.get, reverse=True)[:count]
                given = index.search(tx, query, count, among)
                assert len(given) == len(best)
                assert len(given.keys() & best) >= 0.9 * len(best)
                assert given == pytest.approx({key: cosines[key] for key in given}, abs=2e-3)
                assert list(given.values()) == sorted(given.values(), reverse=True)


@pytest.fixture
def log(plain_kb):
    return Log(plain_kb)


class Scan:
    """A third party's index."""

    def __init__(self, width):
        self.held = {}

    def add(self, keys, rows):
        self.held.update(zip(keys, rows, strict=True))

    def delete(self, keys):
        for key in keys:
            del self.held[key]

    def search(self, query, count, among):
        return sorted(among or self.held, key=lambda key: -self.held[key] @ query)[:count]


@pytest.fixture(params=[*INDEXES, PGVECTOR, "custom/scan"])
def name(request, monkeypatch):
    memex.register_vector_index("scan", Scan)
    if request.param == "pgvector":
        request.getfixturevalue("server_url")
        monkeypatch.setattr("memex.storage.postgres.indexes.MIN_VECTORS", 2)
        monkeypatch.setattr("memex.storage.postgres.indexes.MIN_BATCH", 2)
    return request.param


@pytest.fixture
def new_index(name, tmp_path):
    """Each call closes the last, as a new process would find it."""
    opened = []

    def new():
        while opened:
            opened.pop().close()
        chosen = replace(settings.load(), vector_index=name)
        opened.append(open_index(chosen, tmp_path / "index", MODEL, WIDTH))
        return opened[0]

    yield new
    opened.pop().close()


def test_an_index_adds_deletes_filters_gets_and_counts(log, new_index):
    index = new_index()
    log.check(index)
    for keys in (range(1, 20), range(20, 300), range(300, 301), range(301, SIZE + 1)):
        log.add(keys)
        log.check(index)
        log.remove(list(keys[::7]))
        log.check(index)
    for among in ([], [2, 3, 8, 699], range(1, SIZE, 3), range(10 * SIZE)):
        log.check(index, set(among))
    log.check(index, count=10 * SIZE)
    with log.db.read() as tx:
        keys, rows = index.get(tx, [1, 2, 400, 699, 10 * SIZE])
        assert vector_index.codes_are_sound(tx, MODEL)
    assert sorted(keys) == [2, 400, 699]
    assert rows == pytest.approx(np.stack([log.held[key] for key in keys]), abs=1e-3)


def test_a_new_process_takes_up_where_the_last_left_off(log, new_index):
    log.add(range(1, 200))
    log.check(new_index())
    log.remove(list(range(1, 200, 2)))
    log.add(range(200, 400))
    log.check(new_index())


@pytest.mark.parametrize("name", INDEXES[1:])
def test_damaged_files_are_made_again(log, new_index, tmp_path):
    log.add(range(1, 100))
    log.check(new_index())
    index = new_index()
    for file in (tmp_path / "index").glob("*/*/**/*.*"):
        file.write_bytes(b"nonsense" * 100)
    log.check(index)


@pytest.mark.parametrize("name", ["built-in"])
@pytest.mark.parametrize("harm", ["UPDATE vector_signs SET packed = :junk", "DELETE FROM vector_signs"])
def test_damaged_signs_only_slow_a_search_until_they_are_rebuilt(log, new_index, harm, caplog):
    log.add(range(1, 200))
    with log.db.write() as tx:
        tx.run(harm, junk=b"junk")
        assert not vector_index.codes_are_sound(tx, MODEL)
    log.check(new_index())
    assert "doctor --repair" in caplog.text
    with log.db.write() as tx:
        vector_index.rebuild_codes(tx, MODEL)
        assert vector_index.codes_are_sound(tx, MODEL)


def test_switching_builds_from_the_stored_vectors_and_follows_later_writes(kb, name, monkeypatch):
    stored = [kb.store(text, folder=f"folder-{number}") for number, text in enumerate(TEXTS)]
    monkeypatch.setenv("MEMEX_VECTOR_INDEX", name)
    with memex.open() as mx:
        switched, question = mx.kb(), "when is the pottery oven heated"
        assert found(switched, question, mode="semantic")[0] == TEXTS[0]
        assert TEXTS[0] not in found(switched, question, mode="semantic", folder="folder-1")
        kb.delete(stored[0].uri)
        kb.store("The pottery oven is heated on Fridays")
        assert found(switched, question, mode="semantic")[0] == "The pottery oven is heated on Fridays"
        assert TEXTS[0] not in found(switched, question, mode="semantic")


@pytest.mark.indexes
def test_a_second_process_answers_while_the_first_has_chroma_open(kb, monkeypatch):
    kb.store(TEXTS[0])
    monkeypatch.setenv("MEMEX_VECTOR_INDEX", "chroma")
    with memex.open() as mx:
        assert found(mx.kb(), "pottery oven firing day", mode="semantic") == TEXTS[:1]
        assert TEXTS[0] in run("search", "pottery oven firing day", "--mode", "semantic").stdout


def test_a_missing_extra_is_named(kb, monkeypatch):
    kb.store(TEXTS[0])
    monkeypatch.setenv("MEMEX_VECTOR_INDEX", "sqlite-vec")
    monkeypatch.setattr("memex.storage.indexes.similarity.find_spec", lambda _: None)
    with memex.open() as mx, pytest.raises(memex.InvalidInputError, match=r"memex-memory\[sqlite-vec\]"):
        mx.kb().search("kiln")


def test_an_index_that_is_not_registered_is_named(kb, monkeypatch):
    kb.store(TEXTS[0])
    monkeypatch.setenv("MEMEX_VECTOR_INDEX", "custom/absent")
    with memex.open() as mx, pytest.raises(memex.InvalidInputError, match="register_vector_index"):
        mx.kb().search("kiln")
    monkeypatch.setenv("MEMEX_VECTOR_INDEX", "custom")
    with pytest.raises(memex.InvalidInputError, match="custom/NAME"):
        memex.open()


def test_a_package_brings_an_index_by_an_entry_point(kb, tmp_path, monkeypatch):
    (package := tmp_path / "site" / "nearby-1.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Name: nearby\nVersion: 1\n")
    (package / "entry_points.txt").write_text(f"[memex.vector_indexes]\nnearby = {__name__}:Scan\n")
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.setenv("MEMEX_VECTOR_INDEX", "custom/nearby")
    kb.store(TEXTS[0])
    with memex.open() as mx:
        assert found(mx.kb(), "pottery oven firing day", mode="semantic") == TEXTS[:1]
