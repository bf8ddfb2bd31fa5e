"""Three `memex serve` processes on one durable PostgreSQL, which the tests crash."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx2
import pytest

import memex
from tests.frontends.http.serving import KB, Caller
from tests.frontends.http.test_process import serve
from tests.helpers import found, run, wait_until
from tests.postgres import server

pytestmark = pytest.mark.postgres


@pytest.fixture
def postgres(monkeypatch, server_url):
    if not server.PROGRAM.exists():
        pytest.skip("only a throwaway server may be crashed; run make test-postgres without POSTGRES_URL")
    with server.running() as durable:
        monkeypatch.setenv("MEMEX_DB", durable.url)
        yield durable


@pytest.fixture
def team(postgres):
    with memex.open() as mx:
        mx.pull_model()
        yield mx


@pytest.fixture
def servers(team, tmp_path, monkeypatch):
    """Each with its process and a caller. One token, made before any of them started, serves for all."""
    team.kb()
    headers = {"Authorization": f"Bearer {team.tokens.create('team', kbs=None, write=True).secret}"}
    with ExitStack() as running:
        started = []
        for number in range(3):
            with monkeypatch.context() as machine:
                machine.setenv("MEMEX_HOME", str(tmp_path / f"machine-{number}"))
                machine.setenv("MEMEX_THREADS", "1")
                process, url = running.enter_context(serve("--rate-limit", "0"))
            caller = Caller(base_url=url, headers=headers, trust_env=False, timeout=120)
            started.append((process, running.enter_context(caller)))
        yield started


def contents(call, query, **options):
    return [hit["content"] for hit in call("POST", f"{KB}/search", {"query": query, **options})["results"]]


def settled(kb):
    wait_until(lambda: set(kb.status().jobs) <= {"completed", "failed"})
    assert ({check.state for check in kb.doctor()}, kb.status().pending_vectors) == ({"ok"}, 0)
    return {source.preview: source.observations for source in kb.ls(limit=1000)}


def test_concurrent_writes_are_all_kept_once_and_found_by_the_others(team, servers):
    calls = [call for _, call in servers]

    def write(number):
        call, other = calls[number % 3], calls[(number + 1) % 3]
        for n in range(10):
            call("POST", f"{KB}/store", {"content": f"Billing uses Kafka, says notice {n}"})
            call("POST", f"{KB}/store", {"content": (text := f"Writer {number} filed ticket T{number}x{n}")})
            assert contents(other, f"T{number}x{n}")[0] == text

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(6)))
    kept = settled(team.kb())
    assert sorted(kept.values()) == [1] * 60 + [6] * 10
    assert {job.attempts for job in team.kb().jobs.list(limit=1000)} == {1}
    assert len(team.kb().graph.entities(name="Billing")) == 1

    calls[0]("POST", f"{KB}/store", {"content": (repair := "The mechanic fixed the car's brakes")})
    settled(team.kb())
    assert [contents(call, "automobile repair", mode="semantic") for call in calls] == [[repair]] * 3
    team.tokens.revoke("team")
    assert [call.get(f"{KB}/stats").status_code for call in calls] == [401] * 3


def test_the_job_of_a_killed_server_is_finished_by_another(team, servers):
    kb, processes = team.kb(), {process.pid: process for process, _ in servers}
    kb.import_records(({"text": f"Crate {n} holds lemons from the coast"} for n in range(600)), wait=False)

    def kill_one_at_work():
        with kb._context.db.write() as tx:  # No job can end meanwhile.
            at_work = tx.row("SELECT id, worker FROM jobs WHERE status = 'running' AND kind = 'embed'")
            if at_work:
                process = processes[int(at_work["worker"].split()[-1])]
                process.kill()
                process.wait()
                interrupted.append(at_work["id"])
        return at_work

    interrupted = []
    wait_until(kill_one_at_work)
    assert len(settled(kb)) == 600
    assert (kb.jobs.get(*interrupted).status, kb.jobs.get(*interrupted).attempts) == ("completed", 2)


def test_a_crash_of_postgresql_loses_nothing_acknowledged(postgres, team, servers, data, monkeypatch):
    acknowledged, statuses, stop = [], set(), threading.Event()

    def write(number):
        for n in itertools.count():
            with suppress(httpx2.TimeoutException):
                text = f"Writer {number} filed ticket T{number}x{n}"
                statuses.add(
                    status := servers[number][1].post(f"{KB}/store", json={"content": text}).status_code
                )
                acknowledged.extend([text] * (status == 200))
            if stop.wait(0.05):
                return

    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write, number) for number in range(3)]
        try:
            wait_until(lambda: len(acknowledged) > 15)
            postgres.stop("immediate")
            for _, call in servers:
                refused = call.get(f"{KB}/search", params={"q": "ticket"})
                assert (refused.status_code, refused.headers["retry-after"]) == (503, "5")
            monkeypatch.setenv("MEMEX_HOOK_DEADLINE_MS", "60000")
            prompt = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "cwd": str(data.parent)}
            decision = prompt["prompt"] = "We decided to double the kiln cooldown."
            assert run("hook", stdin=json.dumps(prompt).encode()).returncode == 0
            postgres.start()
            before = len(acknowledged)
            wait_until(lambda: len(acknowledged) > before + 15)
        finally:
            stop.set()
    assert ([writer.result() for writer in writers], statuses) == ([None] * 3, {200, 503})
    kept = settled(team.kb())
    assert [kept.get(text) for text in acknowledged] == [1] * len(acknowledged)
    assert decision in found(team.kb(), "kiln cooldown")
    assert all(acknowledged[0] in contents(call, acknowledged[0]) for _, call in servers)
    assert postgres.password not in (data / "logs" / "hooks.log").read_text()


def test_a_restart_between_two_calls_goes_unnoticed(no_model, postgres):
    with memex.open() as mx:
        kb = mx.kb()
        kb.store("The cache lives in Redis")
        postgres.stop("fast")
        postgres.start()
        assert found(kb, "redis") == ["The cache lives in Redis"]
