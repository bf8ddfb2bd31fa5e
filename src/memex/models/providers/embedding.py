"""Getting vectors from a provider, in batches within its limits, with a method for each wire protocol."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from memex.models.providers.client import Endpoint, RejectedError
from memex.models.providers.services import EmbeddingOptions
from memex.text.secrets import redact

# A query gets a short timeout: someone is waiting, and search can fall back on keywords.
_QUERY_SECONDS = 15

_GEMMA_PREFIXES = ("task: search result | query: ", "title: none | text: ")
# The prefixes for a query and for a passage that a model was trained with, by a part of its name.
# Stored vectors were made with these, so changing a passage's prefix means embedding everything again.
_PREFIXES = {
    "nomic-embed-text": ("search_query: ", "search_document: "),
    "embeddinggemma": _GEMMA_PREFIXES,
    "gemini-embedding-2": _GEMMA_PREFIXES,
    "e5-": ("query: ", "passage: "),
}


class RemoteVectors:
    """An `Embed` function that calls a provider. `CheckedEmbedder` validates what it returns."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self._model = endpoint, endpoint.remote.model
        self._options = endpoint.remote.service.embedding_options(self._model, endpoint.remote.base_url)
        self._prefixes = next((pair for part, pair in _PREFIXES.items() if part in self._model.lower()), None)

    def __call__(self, texts: Sequence[str], *, query: bool) -> list[Any]:
        """Embed texts in batches. If a batch is rejected, halve the batch size and keep it so."""
        remaining, options, vectors = self._prepare(texts, query), self._options, list[Any]()
        while remaining:
            batch = remaining[: _count_that_fits(remaining, options)]
            try:
                vectors += self._ask(batch, query)
            except RejectedError:  # Compatible servers differ in how many texts they take.
                if len(batch) == 1:
                    raise
                options = options._replace(max_texts=len(batch) // 2)
            else:
                remaining = remaining[len(batch) :]
        self._options = options
        return vectors

    def batches(self, passages: Sequence[str]) -> Iterator[Sequence[str]]:
        """Split passages into batches that each take one request."""
        prepared, start = self._prepare(passages, query=False), 0
        while start < len(passages):
            count = _count_that_fits(prepared[start:], self._options)
            yield passages[start : start + count]
            start += count

    def _prepare(self, texts: Sequence[str], query: bool) -> list[str]:
        """Redact each text, add the model's prefix, and truncate it to the provider's limit."""
        prefix = self._prefixes[0 if query else 1] if self._prefixes else ""
        size = self._options.max_text_bytes
        return [(prefix + redact(text)).encode()[:size].decode(errors="ignore") or " " for text in texts]

    def _ask(self, texts: list[str], query: bool) -> list[Any]:
        protocols: dict[str, Callable[[list[str], bool], list[Any]]] = {
            "openai": self._openai,
            "ollama": self._ollama,
            "gemini": self._gemini,
            "vertex": self._vertex,
        }
        with self._endpoint.parsing_reply():
            vectors = protocols[self._options.protocol](texts, query)
        if len(vectors) != len(texts):
            raise self._endpoint.failure(f"sent {len(vectors)} vectors for {len(texts)} texts")
        return vectors

    def _openai(self, texts: list[str], query: bool) -> list[Any]:
        body = {"model": self._model, "input": texts, "encoding_format": "float"}
        items = self._post("/embeddings", body, query)["data"]
        by_index = {item.get("index", position): item["embedding"] for position, item in enumerate(items)}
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
        """Return Google's field for the task type, unless the model takes the task as a prefix."""
        return {} if self._prefixes else {field: "RETRIEVAL_QUERY" if query else "RETRIEVAL_DOCUMENT"}

    def _post(self, path: str, body: dict[str, Any], query: bool, key_header: str | None = None) -> Any:
        max_seconds = _QUERY_SECONDS if query else math.inf
        return self._endpoint.post(path, body, key_header=key_header, max_seconds=max_seconds)


def _content(text: str) -> dict[str, Any]:
    return {"content": {"parts": [{"text": text}]}}


def _count_that_fits(texts: list[str], options: EmbeddingOptions) -> int:
    """Return how many of the first texts fit in one request."""
    sizes = accumulate(len(text.encode()) for text in texts[: options.max_texts])
    return sum(size <= options.max_request_bytes for size in sizes)
