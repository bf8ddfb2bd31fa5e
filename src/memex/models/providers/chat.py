"""Asking each provider's language models for JSON."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from memex.models.chat import ChatModel
from memex.models.providers.endpoint import Endpoint, RejectedError

Schema = Mapping[str, Any]

# Reasoning counts against the limit too.
_REPLY_TOKENS = 8192
_OLLAMA_REPLY_TOKENS = 2048
# Few sizes, because Ollama loads a model again whenever the size changes.
_OLLAMA_WINDOWS = (8192, 32_768, 131_072)
_BYTES_A_TOKEN = 3
_ABOUT_JSON = ("response_format", "response format", "output_config", "schema", "json_object", "json mode")


def connect(endpoint: Endpoint) -> ChatModel:
    kinds: dict[str, type[_Chat]] = {"ollama": _Ollama, "anthropic": _Anthropic}
    return kinds.get(endpoint.remote.provider, _Compatible)(endpoint)


class _Chat(ABC):
    """Asks for every feature, and from then on does without those that this model rejects."""

    # Each feature, with the words by which a rejection names it. The first that fits is given up.
    features: tuple[tuple[str, tuple[str, ...]], ...] = ()

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self._model = endpoint, endpoint.remote.model
        self._wanted = frozenset(feature for feature, _ in self.features)

    def complete(self, instructions: str, text: str, schema: Schema) -> str:
        wanted = self._wanted
        while True:
            system = instructions if "schema" in wanted else _spelled_out(instructions, schema)
            try:
                with self._endpoint.reading():
                    content, ending = self._ask(system, text, schema, wanted)
            except RejectedError as error:
                blamed = [
                    feature
                    for feature, words in self.features
                    if feature in wanted and any(word in error.complaint for word in words)
                ]
                if not blamed:
                    raise
                wanted -= {blamed[0]}
            else:
                self._wanted = wanted
                return self._checked(content, ending)

    @abstractmethod
    def _ask(self, system: str, text: str, schema: Schema, wanted: frozenset[str]) -> tuple[Any, Any]:
        """The reply's text, and the provider's word for why it ended."""

    def _checked(self, content: Any, ending: Any) -> str:
        if ending in ("refusal", "content_filter"):
            raise self._endpoint.failure("refused to answer", permanent=True)
        if ending in ("length", "max_tokens", "model_context_window_exceeded"):
            raise self._endpoint.failure("was cut off at its token limit")
        if not isinstance(content, str) or not content.strip():
            raise self._endpoint.failure("sent an empty reply")
        return content


class _Compatible(_Chat):
    features = (
        ("temperature", ("temperature",)),
        ("limit", ("max_tokens", "max_completion_tokens", "context length")),
        ("schema", _ABOUT_JSON),
        ("json", _ABOUT_JSON),
    )

    def _ask(self, system: str, text: str, schema: Schema, wanted: frozenset[str]) -> tuple[Any, Any]:
        remote = self._endpoint.remote
        body: dict[str, Any] = {"model": self._model, "messages": _messages(system, text)}
        if remote.provider == "vertex" and "/" not in self._model:
            body["model"] = f"google/{self._model}"
        if "temperature" in wanted:
            body["temperature"] = 0
        if "limit" in wanted:
            renamed = remote.provider in ("azure", "groq") or remote.name == f"openai/{self._model}"
            body["max_completion_tokens" if renamed else "max_tokens"] = _REPLY_TOKENS
        if "schema" in wanted:
            described = {"name": "reply", "schema": dict(schema), "strict": _can_be_strict(schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": described}
        elif "json" in wanted:
            body["response_format"] = {"type": "json_object"}
        prefix = {"gemini": "/openai", "vertex": "/endpoints/openapi"}.get(remote.provider, "")
        choice = self._endpoint.post(f"{prefix}/chat/completions", body)["choices"][0]
        message = choice.get("message") or {}
        return message.get("content"), "refusal" if message.get("refusal") else choice.get("finish_reason")


class _Ollama(_Chat):
    """The native API, since only it can widen the context window, past which text is dropped silently."""

    features = (("no thinking", ("think",)), ("schema", ("format", "schema")))

    def _ask(self, system: str, text: str, schema: Schema, wanted: frozenset[str]) -> tuple[Any, Any]:
        tokens = len((system + text).encode()) // _BYTES_A_TOKEN + _OLLAMA_REPLY_TOKENS
        window = next((size for size in _OLLAMA_WINDOWS if size >= tokens), None)
        if window is None:
            raise self._endpoint.failure("cannot read so long a text", permanent=True)
        body = {
            "model": self._model,
            "messages": _messages(system, text),
            "stream": False,
            "format": dict(schema) if "schema" in wanted else "json",
            "options": {"temperature": 0, "num_ctx": window, "num_predict": _OLLAMA_REPLY_TOKENS},
        }
        reply = self._endpoint.post("/api/chat", body | ({"think": False} if "no thinking" in wanted else {}))
        # Ollama breaks off a reply that only repeats itself, and leaves it not done.
        return reply["message"]["content"], reply.get("done_reason") if reply["done"] else "length"


class _Anthropic(_Chat):
    """The native API, since the compatible one ignores a schema."""

    features = (("schema", (*_ABOUT_JSON, "output format")),)

    def _ask(self, system: str, text: str, schema: Schema, wanted: frozenset[str]) -> tuple[Any, Any]:
        body = {
            "model": self._model,
            "max_tokens": _REPLY_TOKENS,
            "system": system,
            "messages": [{"role": "user", "content": text}],
        }
        if "schema" in wanted:
            body["output_config"] = {"format": {"type": "json_schema", "schema": dict(schema)}}
        reply = self._endpoint.post(
            "/messages", body, key_header="x-api-key", headers={"anthropic-version": "2023-06-01"}
        )
        content = "".join(block["text"] for block in reply["content"] if block["type"] == "text")
        return content, reply.get("stop_reason")


def _messages(system: str, text: str) -> list[dict[str, str]]:
    return [{"role": "system", "content": system}, {"role": "user", "content": text}]


def _spelled_out(instructions: str, schema: Schema) -> str:
    return f"{instructions}\n\nReply with only JSON that fits this JSON Schema:\n{json.dumps(dict(schema))}"


def _can_be_strict(part: Any) -> bool:
    """Strict mode is refused unless every object is closed and requires all its properties."""
    if isinstance(part, list):
        return all(map(_can_be_strict, part))
    if not isinstance(part, Mapping):
        return True
    if part.get("type") == "object" and (
        part.get("additionalProperties") is not False
        or set(part.get("required", ())) != set(part.get("properties", ()))
    ):
        return False
    return all(map(_can_be_strict, part.values()))
