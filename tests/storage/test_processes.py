"""Several real processes on one database."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import memex
from tests.helpers import found, run_json, start_python, wait_until, write_records

WRITER = """
import sys, memex
with memex.open() as mx:
    for n in range(50):
        mx.kb().store(f"Writer {sys.argv[1]} filed report {n}")
"""

IMPORTER = """
import sys, memex
def progress(stage, done, total):
    if stage == sys.argv[2] and done:
        print(done, flush=True)
with memex.open() as mx:
    mx.kb().import_records(sys.argv[1], progress=progress)
"""

FORKER = """
import multiprocessing, memex
def search():
    with memex.open() as mx:
        print(mx.kb().search("automobile repair", mode="semantic").results[0].content, flush=True)
search()
child = multiprocessing.get_context("fork").Process(target=search, daemon=True)
child.start()
child.join(60)
"""


def assert_sound():
    with memex.open() as mx, (db := mx.kb()._context.db).write() as tx:
        assert (db.damage(), tx.keyword_index_is_sound()) == ([], True)


@pytest.mark.long
def test_eight_processes_fill_a_knowledge_base_that_does_not_exist_yet(mx, data):
    mx.pull_model()
    assert not data.exists()
    writers = [start_python(WRITER, number) for number in range(8)]
    assert [(writer.communicate()[1], writer.returncode) for writer in writers] == [("", 0)] * 8
    status = mx.kb().status()
    assert (status.sources, status.pending_vectors, status.last_failure) == (400, 0, None)
    assert_sound()


@pytest.mark.long
def test_processes_that_store_the_same_texts_make_no_copies(plain_kb):
    writers = [start_python(WRITER, "same") for _ in range(4)]
    assert [writer.communicate()[1] for writer in writers] == [""] * 4
    assert [source.observations for source in plain_kb.ls(limit=1000)] == [4] * 50


@pytest.mark.long
def test_a_kill_while_storing_loses_nothing_acknowledged(no_model, tmp_path):
    file = write_records(tmp_path / "r.jsonl", ({"text": f"Crate {n}"} for n in range(6000)))
    importer = start_python(IMPORTER, file, "Storing")
    acknowledged = int(importer.stdout.readline())
    importer.kill()
    importer.communicate()
    assert_sound()
    report = run_json("import", file)
    assert report["unchanged"] >= acknowledged
    assert report["added"] + report["unchanged"] == run_json("status")["sources"] == 6000


@pytest.mark.long
def test_a_kill_while_embedding_is_completed_by_the_next_import(kb, tmp_path):
    file = write_records(tmp_path / "r.jsonl", ({"text": f"Crate {n} holds lemons"} for n in range(600)))
    importer = start_python(IMPORTER, file, "Embedding")
    importer.stdout.readline()
    wait_until(lambda: kb.jobs.list(status="running"))
    importer.kill()
    importer.communicate()
    assert kb.status().pending_vectors > 0
    assert run_json("import", file) == {"added": 0, "revised": 0, "unchanged": 600, "pending": 0}
    assert set(kb.status().jobs) == {"completed"}
    assert_sound()


def test_vectors_in_memory_catch_up_on_another_process(kb):
    kb.store("The office plants are watered on Mondays")
    assert found(kb, "automobile repair", mode="semantic") == []
    uri = run_json("store", "The mechanic fixed the car's brakes")["uri"]
    assert found(kb, "automobile repair", mode="semantic") == ["The mechanic fixed the car's brakes"]
    run_json("forget", uri)
    assert found(kb, "automobile repair", mode="semantic") == []


def test_a_child_forked_after_a_search_can_search(kb):
    kb.store(text := "The mechanic fixed the car's brakes")
    assert start_python(FORKER).communicate()[0].splitlines() == [text, text]


def test_search_and_read_do_not_wait_for_a_writer(plain_kb):
    uri = plain_kb.store("The cache lives in Redis").uri
    with plain_kb._context.db.write():
        assert found(plain_kb, "redis") == [plain_kb.read(uri).content]


def test_threads_share_one_knowledge_base(kb):
    start = threading.Barrier(4)

    def work(number):
        start.wait()
        return [
            kb.store(f"Thread {number} ticket T{number}x{n}").uri
            == kb.search(f"T{number}x{n}").results[0].uri
            for n in range(8)
        ]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [[True] * 8] * 4


def test_a_write_to_a_deleted_knowledge_base_is_not_acknowledged(no_model, mx):
    stale = mx.kb()
    stale.store("before")
    run_json("kb", "delete", "default", "--yes")
    with pytest.raises(memex.NotFoundError, match="deleted"):
        stale.store("into the void")
    run_json("store", "made anew")
    mx.kb().store("after")
    assert [source.preview for source in mx.kb().ls()] == ["after", "made anew"]
