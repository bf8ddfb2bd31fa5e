import platform
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import memex
from memex.domain import times
from memex.domain.errors import RateLimitError
from memex.jobs import worker
from memex.jobs.worker import Worker
from memex.models.onnx.runtime import Encoder
from memex.storage.operations import jobs
from tests.helpers import found, run_json, start_python, wait_until


@pytest.fixture
def db(plain_kb):
    return plain_kb._context.db


def enqueue(db, **payload):
    with db.write() as tx:
        return jobs.enqueue(tx, "test", "python", payload)


def working(db, handler):
    return Worker(db, {"test": lambda payload, _progress: handler(payload)})


def failing(error):
    def handler(_payload):
        raise error

    return handler


def advance(monkeypatch, microseconds):
    later = times.now() + microseconds
    monkeypatch.setattr(times, "now", lambda: later)


def test_each_job_goes_to_exactly_one_worker(db, plain_kb):
    done = []
    for number in range(40):
        enqueue(db, number=number)
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda _: working(db, lambda payload: done.append(payload["number"]) or {}).finish(), range(4)
            )
        )
    assert sorted(done) == list(range(40))
    assert plain_kb.status().jobs == {"completed": 40}


def test_three_attempts_with_backoff_then_a_visible_failure(db, plain_kb, monkeypatch):
    job_id, flaky = enqueue(db), working(db, failing(RuntimeError("refused TOKEN=abc123")))
    for status in ("queued", "queued", "failed"):
        assert flaky.run_one()
        assert plain_kb.jobs.get(job_id).status == status
        assert not flaky.run_one()
        advance(monkeypatch, 60 * times.SECOND)
    assert not flaky.run_one()
    assert plain_kb.status().last_failure.error == "RuntimeError: refused TOKEN=[REDACTED]"


def test_a_rate_limit_holds_back_every_job_of_the_kind_and_fails_none(db, plain_kb, monkeypatch):
    calls_by_minute = Counter()

    def fifteen_a_minute(_payload):
        calls_by_minute[times.now()] += 1
        if calls_by_minute[times.now()] > 15:
            raise RateLimitError("slow down", retry_after=60)
        return {}

    for _ in range(75):
        enqueue(db)
    for _ in range(5):
        advance(monkeypatch, 60 * times.SECOND)
        for _ in range(20):
            working(db, fifteen_a_minute).run_one()
    assert list(calls_by_minute.values()) == [16, 16, 16, 16, 15]
    assert plain_kb.status().jobs == {"completed": 75}


def test_a_permanent_error_is_not_retried(db, plain_kb):
    job_id = enqueue(db)
    working(db, failing(memex.InvalidInputError("never"))).finish()
    assert (plain_kb.jobs.get(job_id).status, plain_kb.jobs.get(job_id).attempts) == ("failed", 1)


def test_an_interrupted_job_goes_back_with_its_attempts(db, plain_kb):
    job_id = enqueue(db)
    with pytest.raises(KeyboardInterrupt):
        working(db, failing(KeyboardInterrupt())).run_one()
    assert (plain_kb.jobs.get(job_id).status, plain_kb.jobs.get(job_id).attempts) == ("queued", 0)


def test_a_silent_workers_job_is_taken_over_when_its_lease_ends(db, plain_kb, monkeypatch):
    job_id, rescuer = enqueue(db), working(db, lambda _: {"by": "rescuer"})
    with db.write() as tx:
        stale = jobs.get(tx, job_id)
        jobs.claim(tx, stale, "another-machine 1", worker.LEASE)
    assert not rescuer.run_one()
    advance(monkeypatch, worker.LEASE + 1)
    assert rescuer.run_one()
    with db.write() as tx:
        jobs.change_if_held(tx, stale, status="failed")
    assert (plain_kb.jobs.get(job_id).status, plain_kb.jobs.get(job_id).result) == (
        "completed",
        {"by": "rescuer"},
    )


def test_a_job_that_kills_every_worker_fails_in_the_end(db, plain_kb):
    dead = start_python("pass")
    dead.communicate()
    job_id = enqueue(db)
    with db.write() as tx:
        for _ in range(3):
            jobs.claim(tx, jobs.get(tx, job_id), f"{platform.node()} {dead.pid}", worker.LEASE)
    assert not working(db, lambda _: {}).run_one()
    assert "died" in plain_kb.jobs.get(job_id).error


def test_a_running_job_renews_its_lease(db, monkeypatch):
    monkeypatch.setattr(worker, "LEASE", times.SECOND // 10)
    job_id, leases = enqueue(db), set()

    def renewed():
        with db.read() as tx:
            leases.add(jobs.get(tx, job_id).due_at)
        return len(leases) > 2

    working(db, lambda _: wait_until(renewed) or {}).run_one()
    assert len(leases) > 2


def test_no_lock_is_held_during_a_model_call(kb, monkeypatch):
    inside, release, embed = threading.Event(), threading.Event(), Encoder.embed_passages

    def stalled(self, texts):
        inside.set()
        release.wait()
        return embed(self, texts)

    monkeypatch.setattr(Encoder, "embed_passages", stalled)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(kb.store, "The first write is stuck in its model")
        try:
            assert inside.wait(60)
            assert run_json("store", "The second write goes through")["pending"] == 0
            assert found(kb, "stuck", mode="keyword") == ["The first write is stuck in its model"]
        finally:
            release.set()
    assert slow.result().pending == 0


def test_a_crashing_model_loses_nothing_and_the_job_can_be_retried(kb, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(Encoder, "embed_passages", lambda *_: 1 / 0)
        stored = kb.store("The cache lives in Redis")
        kb.jobs.run()
        kb.jobs.run()
    assert (stored.pending, "ZeroDivisionError" in stored.warning) == (1, True)
    assert found(kb, "redis") == ["The cache lives in Redis"]
    assert kb.status().jobs == {"completed": 2, "failed": 1}
    assert [job.status for job in kb.jobs.retry()] == ["completed"]
    assert (kb.status().pending_vectors, kb.status().last_failure) == (0, None)


def test_a_later_write_takes_a_small_backlog_along(kb):
    assert kb.store("Queued for later", wait=False).pending == 1
    kb.store("Embedded now")
    assert kb.status().pending_vectors == 0


def test_a_worker_that_has_handed_back_claims_nothing_more(plain_kb):
    plain_kb.store("Atlas uses Redis", wait=False)
    worker = plain_kb._context.worker
    worker.hand_back()
    assert not worker.run_one()
    assert {job.status for job in plain_kb.jobs.list()} == {"queued"}
