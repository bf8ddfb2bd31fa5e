"""Stand-ins for the cloud providers. Each refuses what its documentation says that the real one does."""

import re
import zlib

from tests.providers.server import Reply, completion, error

KEY = "plum7741orchard"
SAID = '{"name": "Ada"}'
SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string"}},
    "required": ["name"],
    "additionalProperties": False,
}
PATHS = {
    "openai": "/v1",
    "azure": "/openai/v1",
    "groq": "/openai/v1",
    "anthropic": "/v1",
    "gemini": "/v1beta",
    "vertex": "/v1/projects/p/locations/l",
}


def vector(text, width=64):
    """Texts with the same words are close. It is not of length one."""
    counts = [0.01] * width
    for word in re.findall(r"\w+", text.lower()):
        counts[zlib.crc32(word.encode()) % width] += 1
    return counts


def cloud(provider, width=64):
    """A reply for `ScriptedServer.script`."""

    def answer(request):
        path = request.path.removeprefix(PATHS[provider])
        header = {"anthropic": "x-api-key", "gemini": None if "/openai/" in path else "x-goog-api-key"}
        name = header.get(provider)
        given = request.headers.get(name or "authorization")
        if given != (KEY if name else f"Bearer {KEY}"):
            return error(401, f"Incorrect API key provided: {str(given)[:-4]}****")
        for pattern, route in _ROUTES[provider].items():
            if re.fullmatch(pattern, path):
                return route(request, lambda text: vector(text, width))
        return error(404, "no such route")

    return answer


def _chat(request, _):
    described = request.body.get("response_format", {}).get("json_schema", {})
    if described.get("strict") and described["schema"].get("additionalProperties") is not False:
        return error(400, "Invalid schema for response_format: additionalProperties must be false")
    return SAID


def _reasoning_chat(request, _):
    if "max_tokens" in request.body:
        return error(400, "Unsupported parameter: 'max_tokens'", param="max_tokens")
    if request.body.get("temperature", 1) != 1:
        return error(400, "Unsupported value: only the default (1) is supported", param="temperature")
    return _chat(request, _)


def _groq_chat(request, _):
    if request.body["response_format"]["type"] == "json_schema":
        return error(
            400, "This model does not support response format `json_schema`", param="response_format"
        )
    if "json" not in str(request.body["messages"]).lower():
        return error(400, "'messages' must contain the word 'json'")
    return SAID


def _vertex_chat(request, _):
    if not request.body["model"].startswith("google/"):
        return Reply([{"error": {"code": 400, "message": "Malformed publisher model"}}], 400)
    return Reply(completion(SAID))


def _messages(request, _):
    body = request.body
    if "anthropic-version" not in request.headers or "max_tokens" not in body:
        return error(400, "Field required")
    if any(message["role"] == "system" for message in body["messages"]):
        return error(400, 'Unexpected role "system"')
    blocks = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": SAID}]
    return Reply({"content": blocks, "stop_reason": "end_turn"})


def _embeddings(request, embed):
    texts = request.body["input"]
    sizes = [len(text.encode()) for text in texts]  # The worst case: a token for each byte.
    if len(texts) > 2048 or not all(texts) or max(sizes) > 8192 or sum(sizes) > 300_000:
        return error(400, "the input is past a limit")
    data = [{"index": index, "embedding": embed(text)} for index, text in enumerate(texts)]
    return Reply({"data": data[::-1]})


def _batch_embed(request, embed):
    entries = request.body["requests"]
    if len(entries) > 100 or not all(entry["model"].startswith("models/") for entry in entries):
        return error(400, "at most 100 requests can be in one batch")
    return Reply(
        {"embeddings": [{"values": embed(entry["content"]["parts"][0]["text"])} for entry in entries]}
    )


def _predict(request, embed):
    texts = [instance["content"] for instance in request.body["instances"]]
    if len(texts) > (1 if "gemini" in request.path else 250) or len("".join(texts).encode()) > 20_000:
        return error(400, "the request is past a limit")
    return Reply({"predictions": [{"embeddings": {"values": embed(text)}} for text in texts]})


def _embed_content(request, embed):
    return Reply({"embedding": {"values": embed(request.body["content"]["parts"][0]["text"])}})


_ROUTES = {
    "openai": {"/chat/completions": _chat, "/embeddings": _embeddings},
    "azure": {"/chat/completions": _reasoning_chat, "/embeddings": _embeddings},
    "groq": {"/chat/completions": _groq_chat},
    "anthropic": {"/messages": _messages},
    "gemini": {"/openai/chat/completions": _chat, "/models/[^/]+:batchEmbedContents": _batch_embed},
    "vertex": {
        "/endpoints/openapi/chat/completions": _vertex_chat,
        "/publishers/google/models/[^/]+:predict": _predict,
        "/publishers/google/models/gemini[^/]+:embedContent": _embed_content,
    },
}
