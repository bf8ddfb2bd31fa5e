"""Asking each provider for vectors, within its limits."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from memex.models.providers.endpoint import Endpoint
from memex.models.providers.services import Remote

# Someone is waiting for a search, and keywords can answer it.
_QUERY_SECONDS = 15

_GEMMA_PREFIXES = ("task: search result | query: ", "title: none | text: ")
# By a part of the model's name: what it was trained to find before a query, and before a passage.
# Stored vectors were made with these, so changing a passage's prefix means embedding everything again.
_PREFIXES = {
    "nomic-embed-text": ("search_query: ", "search_document: "),
    "embeddinggemma": _GEMMA_PREFIXES,
    "gemini-embedding-2": _GEMMA_PREFIXES,
    "e5-": ("query: ", "passage: "),
}


class _Limits(NamedTuple):
    """Sizes are in bytes, of which a token has at least one."""

    texts: int
    text_size: int = 32_768
    request_size: float = math.inf


class RemoteVectors:
    """An `Embed` function. What it returns is not yet checked."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self._model = endpoint, endpoint.remote.model
        self._limits = _limits_of(endpoint.remote)
        self._prefixes = next((pair for part, pair in _PREFIXES.items() if part in self._model.lower()), None)

    def __call__(self, texts: Sequence[str], *, query: bool) -> list[Any]:
        prefix = self._prefixes[0 if query else 1] if self._prefixes else ""
        fitted = [
            (prefix + text).encode()[: self._limits.text_size].decode(errors="ignore") or " "
            for text in texts
        ]
        native: dict[str, Callable[[list[str], bool], list[Any]]] = {
            "ollama": self._ollama,
            "gemini": self._gemini,
            "vertex": self._vertex,
        }
        ask, vectors = native.get(self._endpoint.remote.provider, self._compatible), []
        for batch in _batches(fitted, self._limits):
            with self._endpoint.reading():
                if len(answered := ask(batch, query)) != len(batch):
                    raise self._endpoint.failure(f"sent {len(answered)} vectors for {len(batch)} texts")
                vectors += answered
        return vectors

    def _compatible(self, texts: list[str], query: bool) -> list[Any]:
        body = {"model": self._model, "input": texts, "encoding_format": "float"}
        items = self._post("/embeddings", body, query)["data"]
        by_index = {item.get("index", place): item["embedding"] for place, item in enumerate(items)}
        return [by_index[index] for index in range(len(items))]

    def _ollama(self, texts: list[str], query: bool) -> list[Any]:
        return list(self._post("/api/embed", {"model": self._model, "input": texts}, query)["embeddings"])

    def _gemini(self, texts: list[str], query: bool) -> list[Any]:
        model = f"models/{self._model.removeprefix('models/')}"
        requests = [{"model": model, **_content(text), **self._task("taskType", query)} for text in texts]
        reply = self._post(f"/{model}:batchEmbedContents", {"requests": requests}, query, "x-goog-api-key")
        return [embedding["values"] for embedding in reply["embeddings"]]

    def _vertex(self, texts: list[str], query: bool) -> list[Any]:
        path = f"/publishers/google/models/{self._model}"
        if self._model.startswith("gemini") and self._model != "gemini-embedding-001":
            body = _content(texts[0]) | {"embedContentConfig": self._task("taskType", query)}
            return [self._post(f"{path}:embedContent", body, query)["embedding"]["values"]]
        instances = [{"content": text, **self._task("task_type", query)} for text in texts]
        reply = self._post(f"{path}:predict", {"instances": instances}, query)
        return [prediction["embeddings"]["values"] for prediction in reply["predictions"]]

    def _task(self, field: str, query: bool) -> dict[str, str]:
        return {} if self._prefixes else {field: "RETRIEVAL_QUERY" if query else "RETRIEVAL_DOCUMENT"}

    def _post(self, path: str, body: dict[str, Any], query: bool, key_header: str | None = None) -> Any:
        within = _QUERY_SECONDS if query else math.inf
        return self._endpoint.post(path, body, key_header=key_header, within=within)


def _limits_of(remote: Remote) -> _Limits:
    if remote.provider == "gemini":
        return _Limits(100)
    if remote.provider == "vertex":
        return _Limits(1 if remote.model.startswith("gemini") else 250, 20_000, 20_000)
    if remote.provider == "azure" or (remote.provider == "openai" and not remote.base_url):
        return _Limits(2048, 8191, 300_000)
    return _Limits(32, 8191)  # What self-hosted servers accept, and a CPU finishes in time.


def _content(text: str) -> dict[str, Any]:
    return {"content": {"parts": [{"text": text}]}}


def _batches(texts: list[str], limits: _Limits) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for text in texts:
        if len(batch) == limits.texts or size + len(text.encode()) > limits.request_size:
            yield batch
            batch, size = [], 0
        batch.append(text)
        size += len(text.encode())
    if batch:
        yield batch
