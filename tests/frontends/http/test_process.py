"""`memex serve` as a process, beside the other front ends."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager

import pytest

from memex.domain.records import to_wire
from memex.hooks import socket_client
from memex.storage.sqlite import paths
from tests.frontends.http.serving import KB, Caller, Server, bearer
from tests.helpers import MEMEX, found, run, run_json, wait_until

MEMORIES = (
    "Dana moved to the search team in March",
    "The search team owns the ranking service",
    "Dana's team meets on Tuesdays",
    "The ranking service is written in Rust",
    "Lunch is at noon",
)


@contextmanager
def serve(*flags):
    command = [*MEMEX, "serve", "--port", "0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().split()[2].rstrip(";")
        finally:
            process.kill()


@pytest.mark.anyio
@pytest.mark.long
async def test_four_front_ends_give_the_same_hits_and_hooks_are_answered(kb, data, local):
    kb.import_records({"text": text, "at": "2026-03-01"} for text in MEMORIES)
    question = "Which group does Dana work with?"

    def essence(answer):
        return [(hit["uri"], hit["content"], round(hit["score"], 3)) for hit in answer["results"]]

    expected = essence(to_wire(kb.search(question)))
    assert len(expected) > 1
    with serve() as (_, url), Caller(base_url=url, headers=bearer(), trust_env=False, timeout=60) as call:
        assert essence(run_json("search", question)) == expected
        assert essence(call("POST", f"{KB}/search", {"query": question})) == expected
        assert essence(call("GET", f"{KB}/search", q=question)) == expected
        async with Server(url, None, None).agent() as agent:
            assert essence(await agent("search", query=question, response_format="detailed")) == expected

        wait_until((paths.hooks_folder(local, "default") / socket_client.ADDRESS_FILE).exists)
        # It shares no word with the memory, so only the server's model can find it.
        prompt = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "cwd": str(data.parent)}
        prompt["prompt"] = "When do we eat our midday meal?"
        wait_until(lambda: "Lunch is at noon" in run("hook", stdin=json.dumps(prompt).encode()).stdout)


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot ask a process to stop")
@pytest.mark.long
def test_a_request_under_way_is_finished_before_the_server_stops(plain_kb):
    body = json.dumps({"content": "The last word"}).encode()
    secret = run("token", "create", "writer", "--write").stdout.strip()
    with serve() as (process, url):
        address = ("127.0.0.1", int(url.rpartition(":")[2]))
        with socket.create_connection(address) as connection, connection.makefile("rb") as replies:
            head = f"POST {KB}/store HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {secret}\r\n"
            head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
            head += "Expect: 100-continue\r\n\r\n"
            connection.sendall(head.encode())
            assert b"100 Continue" in replies.readline()
            process.terminate()
            wait_until(lambda: not _listens(address))
            connection.sendall(body)
            assert b"200 OK" in replies.read()
        assert (process.wait(60), process.stderr.read()) == (0, "")
    assert found(plain_kb, "last word") == ["The last word"]


def _listens(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0
