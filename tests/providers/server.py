"""A loopback server whose replies a test scripts. Unless told otherwise it speaks OpenAI's chat API."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    body: Any


@dataclass
class Reply:
    """`body` is bytes, or else sent as JSON. `delay` passes first, and `drip` before each byte."""

    body: Any = None
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    delay: float = 0
    drip: float = 0


def completion(content, finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}
    return {"choices": [choice]}


def error(status, message="it went wrong", headers=None, **details):
    return Reply({"error": {"message": message, **details}}, status, headers or {})


class ScriptedServer:
    """`requests` holds what it was sent, and `most_at_once` how many it was answering at a time."""

    def __init__(self):
        self.requests, self.most_at_once = [], 0
        self._replies, self._answering = [error(500, "no reply was scripted")], 0
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.answer = self._answer
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.origin}/v1"
        self.llm = f"openai/scripted@{self.url}"

    def script(self, *replies):
        """They are given in turn, and the last for ever.

        Text is what the model says, and a dict or list is that as JSON. A `Reply` is sent as it is.
        A function takes the `Request` and returns any of those.
        """
        with self._lock:
            self._replies = list(replies)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request, handler):
        with self._lock:
            self.requests.append(request)
            reply = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
            self._answering += 1
            self.most_at_once = max(self.most_at_once, self._answering)
        reply = reply(request) if callable(reply) else reply
        if not isinstance(reply, Reply):
            reply = Reply(completion(reply if isinstance(reply, str) else json.dumps(reply)))
        self._closing.wait(reply.delay)
        with self._lock:
            self._answering -= 1
        data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        with suppress(OSError):  # The client gave up.
            handler.send_response(reply.status)
            for name, value in {"Content-Length": str(len(data)), **reply.headers}.items():
                handler.send_header(name, value)
            handler.end_headers()
            for part in [bytes([byte]) for byte in data] if reply.drip else [data]:
                self._closing.wait(reply.drip)
                handler.wfile.write(part)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        is_json = "json" in headers.get("content-type", "")
        self.server.answer(Request(self.path, headers, json.loads(body) if is_json else body), self)

    do_GET = do_POST  # noqa: N815

    def log_message(self, *_):
        pass
