"""A scripted model on loopback. It speaks Gemini's API, and OpenAI's Responses and Chat Completions."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

SUMMARY = "We decided to drop the audit table."
# How Codex and Copilot CLI ask for a summary.
_COMPACTING = ("CONTEXT CHECKPOINT COMPACTION", "detailed summary of the")


class Step(NamedTuple):
    """One reply: text, a call of `tool`, or both. `arguments` is a string for a tool that takes code."""

    text: str = ""
    tool: str = ""
    arguments: dict | str = ""
    status: int = 200
    tokens: int = 100


class StandInModel(ThreadingHTTPServer):
    """Each request that offers tools takes the next step. Any other asks for a title or a summary."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.steps, self.requests, self.count = [], [], 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def script(self, *steps):
        self.steps, self.requests = list(steps), []

    def next_step(self, path, body):
        self.count += 1
        text = json.dumps(body)
        if ":generateContent" in path:
            return Step(f"<state_snapshot>\n{SUMMARY}\n</state_snapshot>")
        last_message = json.dumps((body.get("input") or body.get("messages") or [])[-1:])
        if any(request in last_message for request in _COMPACTING):
            return Step(SUMMARY)
        if "/chat/" in path and not body.get("tools"):
            return Step("Kiln work" if "title generator" in text else SUMMARY)
        self.requests.append(text)
        return self.steps.pop(0) if self.steps else Step("Done.")


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self._send("{}", status=404)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "countTokens" in self.path:
            return self._send('{"totalTokens": 100}')
        step, number = self.server.next_step(self.path, body), self.server.count
        if step.status != 200:
            error = {"code": step.status, "message": "The stand-in refused", "status": "INVALID_ARGUMENT"}
            return self._send(json.dumps({"error": error}), status=step.status)
        if ":generateContent" in self.path:
            return self._send(json.dumps(_gemini(step, number)[0]))
        speak = _responses if "/responses" in self.path else _chat if "/chat/" in self.path else _gemini
        stream = "".join(f"data: {json.dumps(event)}\n\n" for event in speak(step, number))
        return self._send(stream + ("data: [DONE]\n\n" if speak is _chat else ""), "text/event-stream")

    def _send(self, text, kind="application/json", status=200):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())


def _gemini(step, _number):
    parts = [{"text": step.text}] if step.text else []
    if step.tool:
        parts.append(
            {"functionCall": {"name": step.tool, "args": step.arguments}, "thoughtSignature": "c2ln"}
        )
    usage = {"promptTokenCount": step.tokens, "candidatesTokenCount": 5, "totalTokenCount": step.tokens + 5}
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    return [{"candidates": [candidate], "usageMetadata": usage}]


def _responses(step, number):
    items, call = [], {"call_id": f"c{number}", "name": step.tool}
    if step.text:
        content = [{"type": "output_text", "text": step.text}]
        items.append({"type": "message", "role": "assistant", "id": f"m{number}", "content": content})
    if step.tool and isinstance(step.arguments, str):
        items.append({"type": "custom_tool_call", "input": step.arguments, **call})
    elif step.tool:
        items.append({"type": "function_call", "arguments": json.dumps(step.arguments), **call})
    usage = {"input_tokens": step.tokens, "output_tokens": 5, "total_tokens": step.tokens + 5}
    return [
        {"type": "response.created", "response": {"id": f"r{number}"}},
        *({"type": "response.output_item.done", "item": item} for item in items),
        {"type": "response.completed", "response": {"id": f"r{number}", "usage": usage}},
    ]


def _chat(step, number):
    delta = {"role": "assistant", "content": step.text}
    if step.tool:
        function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
        delta["tool_calls"] = [{"index": 0, "id": f"c{number}", "type": "function", "function": function}]
    chunk = {"id": f"r{number}", "object": "chat.completion.chunk", "created": 0, "model": "stand-in"}
    ending = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if step.tool else "stop"}
    usage = {"prompt_tokens": step.tokens, "completion_tokens": 5, "total_tokens": step.tokens + 5}
    return [
        chunk | {"choices": [{"index": 0, "delta": delta}]},
        chunk | {"choices": [ending], "usage": usage},
    ]
