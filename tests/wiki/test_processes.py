"""Several workers, and workers that die."""

import itertools
import json
import sys
import threading
import uuid
from pathlib import Path

import pytest

import memex
from memex.domain import settings
from tests.helpers import start_python, wait_until
from tests.providers.server import Reply, completion
from tests.wiki.agents import (
    MANUAL,
    call,
    calls,
    finish,
    is_running,
    page,
    snapshot,
    source_in,
    writes_a_page,
)

pytestmark = [
    pytest.mark.wiki_processes,
    pytest.mark.skipif(sys.platform == "win32", reason="it kills and forks"),
]

INGEST = """
import sys, memex
with memex.open() as mx:
    wiki = mx.kb(sys.argv[1]).wiki
    for name in sys.argv[2:]:
        job = wiki.ingest(uploaded=[wiki.upload(name, b"Text.")])
        assert job.status == "completed", job.error
"""


def test_jobs_from_several_processes_run_one_at_a_time_in_order(wiki, pages, chat_server):
    chat_server.script(lambda request: Reply(completion(json.dumps(writes_a_page(request))), delay=0.15))
    workers = [start_python(INGEST, "studio", f"{name}1.md", f"{name}2.md") for name in "abc"]
    assert [(worker.communicate()[1], worker.returncode) for worker in workers] == [("", 0)] * 3
    jobs = wiki.jobs()[::-1]
    assert [source_in(request) for request in chat_server.requests] == [job.sources[0] for job in jobs]
    assert all(one.completed_at <= following.started_at for one, following in itertools.pairwise(jobs))
    assert (chat_server.most_at_once, (pages / "_index.md").read_text().count("\n- ")) == (1, 6)


def test_a_server_runs_two_wikis_at_once(chat_server):
    both = threading.Barrier(2, timeout=60)
    chat_server.script(lambda request: [both.wait(), writes_a_page(request)][1])
    with memex.open() as mx:
        wikis = [mx.wikis.create(name) for name in ("one", "two")]
        for wiki in wikis:
            wiki.configure(model=chat_server.llm)
            wiki.ingest(uploaded=[wiki.upload("a.md", MANUAL)], wait=False)
        with memex.Memex(settings.load(), channel="http", serving=True):
            wait_until(lambda: all(wiki.job(1).is_finished for wiki in wikis))
        assert [wiki.job(1).status for wiki in wikis] == ["completed"] * 2


def test_a_job_survives_the_killing_of_its_worker_and_its_agent_does_not(claude, mx):
    wiki, token = mx.wikis.create("studio"), str(uuid.uuid4())
    wiki.configure(runner="claude")
    claude(f"write_page('half-done'); leave_a_child({token!r}); os.wait()")
    worker = start_python(INGEST, "studio", "a.md")
    wait_until(lambda: is_running(token))
    with pytest.raises(memex.StorageError, match="running a job"):
        mx.wikis.destroy("studio")
    worker.kill()
    worker.communicate()
    wait_until(lambda: not is_running(token))
    claude("write_page(); answer()")
    mx.kb("studio").jobs.run()
    assert (wiki.job(1).status, wiki.job(1).pages) == ("completed", ["kiln.md"])
    assert list(Path(wiki.info().path, ".work").iterdir()) == []


KILLED_AT_EACH_STEP = """
import itertools, os, shutil, signal, sys, memex
import memex.api.wiki, memex.wiki.worker, filelock
for step in itertools.count():
    shutil.copytree(sys.argv[1], copy := f"{sys.argv[2]}/{step}")
    if not os.fork():
        steps = itertools.count()
        def die(event, arguments):
            if event in ("os.rename", "os.remove") and ".partial" not in str(arguments[event == "os.rename"]):
                if next(steps) == step:
                    os.kill(os.getpid(), signal.SIGKILL)
        wiki = memex.open(copy).kb("studio").wiki
        sys.addaudithook(die)
        wiki.apply(2)
        os._exit(0)
    if (status := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
        sys.exit(status)
"""


@pytest.mark.sqlite_only("copies a data folder for each kill")
def test_changes_are_applied_whole_or_not_at_all_whenever_the_process_dies(
    mx, wiki, pages, manual, chat_server, data, tmp_path
):
    source = wiki.upload("more.md", b"More.")
    chat_server.script(calls(call("write", "new/wheel.md", page("Wheel", "Spins", source, "kiln")), finish()))
    wiki.ingest(review=True)
    before = snapshot(pages)
    mx.close()
    killer = start_python(KILLED_AT_EACH_STEP, data, tmp_path / "copies")
    assert (killer.communicate()[1], killer.returncode) == ("", 0)
    outcomes = []
    for copy in sorted((tmp_path / "copies").iterdir(), key=lambda path: int(path.name)):
        with memex.open(copy) as opened:
            outcomes.append(opened.kb("studio").wiki.job(2).status)
        files = snapshot(copy / "wikis/studio/wiki")
        changed = {path for path in files if files[path] != before.get(path)}
        whole = {"new/wheel.md", "concepts/kiln.md", "_index.md", "_log.md"}
        assert changed == (whole if outcomes[-1] == "completed" else set())
    assert (outcomes.count("review"), outcomes[-2:]) == (5, ["completed"] * 2)
