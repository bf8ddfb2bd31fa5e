"""Asking a provider's language model for JSON, with a class for each wire protocol."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from memex.domain.errors import CutOffError, InvalidInputError
from memex.models.chat import ChatModel, with_schema
from memex.models.providers import keys
from memex.models.providers.client import Endpoint, RejectedError
from memex.models.providers.services import ChatOptions

Schema = Mapping[str, Any]

# Few sizes, because Ollama loads a model again whenever the size changes.
_OLLAMA_WINDOWS = (8192, 32_768, 131_072)
_BYTES_PER_TOKEN = 3
_JSON_WORDS = ("response_format", "response format", "output_config", "schema", "json_object", "json mode")
# Why a reply ended. Only one that is known to be complete is used.
_COMPLETE = re.compile(r"$|stop|end|eos|complete|tool_calls")
_REFUSED = re.compile(r"refusal|content_filter")
_CUT_OFF = re.compile(r"(?:model_)?length|max_tokens|model_context_window_exceeded")


class _Attempt(NamedTuple):
    """The optional features that a request uses, and the token limit of its reply."""

    features: frozenset[str]
    limit: int


def connect(endpoint: Endpoint) -> ChatModel:
    """Return a `ChatModel` that speaks this provider's protocol."""
    options = endpoint.remote.service.chat_options(endpoint.remote.base_url)
    return _PROTOCOLS[options.protocol](endpoint, options)


class _Chat(ABC):
    """A provider's language model. It tries every optional feature, and drops those that are rejected."""

    # Each optional feature, with the words that name it in a rejection. The first that matches is dropped.
    features: tuple[tuple[str, tuple[str, ...]], ...] = ()

    def __init__(self, endpoint: Endpoint, options: ChatOptions) -> None:
        self._endpoint, self._remote, self._model = endpoint, endpoint.remote, endpoint.remote.model
        self._options = options
        first_limit, self._high_limit = options.reply_tokens
        self._attempt = _Attempt(frozenset(feature for feature, _ in self.features), first_limit)

    def complete(self, instructions: str, text: str, schema: Schema) -> str:
        """Return the reply, retrying with fewer features or a higher limit, and remember what worked."""
        attempt, was_cut_off = self._attempt, False
        while True:
            try:
                with self._endpoint.parsing_reply():
                    content, finish_reason = self._ask(instructions, text, schema, attempt)
            except RejectedError as error:
                if feature := self._rejected_feature(error.reason, attempt):
                    attempt = attempt._replace(features=attempt.features - {feature})
                    continue
                if was_cut_off:  # The higher limit is more than this model allows.
                    raise self._cut_off_error() from None
                raise
            finish_reason = str(finish_reason or "").lower()
            if retry := self._next_attempt(attempt, content, finish_reason):
                attempt, was_cut_off = retry, retry.limit > attempt.limit
                continue
            self._check_reply(content, finish_reason)
            self._attempt = attempt
            return str(content)

    @abstractmethod
    def _ask(self, instructions: str, text: str, schema: Schema, attempt: _Attempt) -> tuple[Any, Any]:
        """Send one request, and return the reply's text and the provider's finish reason."""

    def _rejected_feature(self, reason: str, attempt: _Attempt) -> str | None:
        """Return the feature in use that a rejection names, if any."""
        for feature, words in self.features:
            if feature in attempt.features and any(word in reason for word in words):
                return feature
        return None

    def _next_attempt(self, attempt: _Attempt, content: Any, finish_reason: str) -> _Attempt | None:
        """Return other options that may give a usable reply, or None if there is nothing to retry."""
        if _CUT_OFF.match(finish_reason) and attempt.limit < self._high_limit:
            return attempt._replace(limit=self._high_limit)
        return None

    def _check_reply(self, content: Any, finish_reason: str) -> None:
        """Raise `ProviderError` for a reply that was refused, cut off, unfinished or empty."""
        if _REFUSED.match(finish_reason):
            raise self._endpoint.failure("refused to answer", permanent=True)
        if _CUT_OFF.match(finish_reason):
            raise self._cut_off_error()
        if not _COMPLETE.match(finish_reason):
            raise self._endpoint.failure(f"did not finish its reply ({finish_reason[:60]!r})")
        if not isinstance(content, str) or not content.strip():
            raise self._endpoint.failure("sent an empty reply")

    def _cut_off_error(self) -> CutOffError:
        return CutOffError(f"{self._remote.name} was cut off at its token limit")


class _OpenAiChat(_Chat):
    """OpenAI's chat completions API, which most providers copy."""

    features = (
        ("no store", ("store",)),
        ("temperature", ("temperature",)),
        ("effort", ("reasoning_effort", "reasoning.effort", "thinking")),
        ("limit", ("max_tokens", "max_completion_tokens", "context length", "request too large")),
        ("schema", _JSON_WORDS),
        ("json", _JSON_WORDS),
        ("no store", ("",)),  # A server may refuse a field that it does not know without naming it.
    )

    def __init__(self, endpoint: Endpoint, options: ChatOptions) -> None:
        super().__init__(endpoint, options)
        unsupported = set()
        if options.no_store != "if accepted":
            unsupported.add("no store")
        if re.search(r"gemini-(?![12]\b)", self._model.lower()):
            unsupported.add("temperature")  # From Gemini 3 on, a low one makes a model loop.
        self._attempt = self._attempt._replace(features=self._attempt.features - unsupported)

    def _ask(self, instructions: str, text: str, schema: Schema, attempt: _Attempt) -> tuple[Any, Any]:
        options, features = self._options, attempt.features
        system = instructions if "schema" in features else with_schema(instructions, schema)
        body: dict[str, Any] = {"model": self._model, "messages": _messages(system, text)}
        if "/" not in self._model:
            body["model"] = options.model_prefix + self._model
        if options.no_store == "always" or "no store" in features:
            body["store"] = False
        if "temperature" in features:
            body["temperature"] = 0
        if "effort" in features and attempt.limit == self._high_limit:
            body["reasoning_effort"] = "low"
        if "limit" in features:
            body[options.limit_field] = attempt.limit
        if "schema" in features:
            json_schema = {"name": "reply", "schema": dict(schema), "strict": _can_be_strict(schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": json_schema}
        elif "json" in features:
            body["response_format"] = {"type": "json_object"}
        choice = self._endpoint.post(f"{options.path_prefix}/chat/completions", body)["choices"][0]
        message = choice.get("message") or {}
        content = message.get("content")
        finish_reason = "refusal" if message.get("refusal") else choice.get("finish_reason")
        return _text_of(content) if isinstance(content, list) else content, finish_reason


class _OllamaChat(_Chat):
    """Ollama's native API. Only it can widen the context window, past which text is silently dropped."""

    features = (
        ("no thinking", ("think",)),
        ("little thinking", ("think",)),
        ("schema", ("format", "schema")),
    )

    def _ask(self, instructions: str, text: str, schema: Schema, attempt: _Attempt) -> tuple[Any, Any]:
        system = with_schema(instructions, schema)  # Ollama's cloud models silently ignore `format`.
        tokens = len((system + text).encode()) // _BYTES_PER_TOKEN + attempt.limit
        window = next((size for size in _OLLAMA_WINDOWS if size >= tokens), None)
        if window is None:
            raise self._endpoint.failure("cannot read so long a text", permanent=True)
        body: dict[str, Any] = {
            "model": self._model,
            "messages": _messages(system, text),
            "stream": False,
            "format": dict(schema) if "schema" in attempt.features else "json",
            "options": {"temperature": 0, "num_ctx": window, "num_predict": attempt.limit},
        }
        if "little thinking" in attempt.features:
            body["think"] = False if "no thinking" in attempt.features else "low"
        reply = self._endpoint.post("/api/chat", body)
        # Ollama breaks off a reply that only repeats itself, and leaves it not done.
        finish_reason = reply.get("done_reason") if reply["done"] else "length"
        if finish_reason == "length" and not reply["message"].get("thinking"):
            raise self._cut_off_error()  # A model that rambles would only do so for minutes more.
        return reply["message"]["content"], finish_reason

    def _next_attempt(self, attempt: _Attempt, content: Any, finish_reason: str) -> _Attempt | None:
        # gpt-oss cannot switch thinking off, and sends an empty reply when asked to.
        if not content and "no thinking" in attempt.features:
            return attempt._replace(features=attempt.features - {"no thinking"})
        return super()._next_attempt(attempt, content, finish_reason)


class _AnthropicChat(_Chat):
    """Anthropic's native API, since its OpenAI-compatible one ignores a schema."""

    features = (("schema", (*_JSON_WORDS, "output format")),)

    def _ask(self, instructions: str, text: str, schema: Schema, attempt: _Attempt) -> tuple[Any, Any]:
        body: dict[str, Any] = {
            "model": self._model,
            "max_tokens": attempt.limit,
            "system": instructions if "schema" in attempt.features else with_schema(instructions, schema),
            "messages": [{"role": "user", "content": text}],
        }
        if "schema" in attempt.features:
            body["output_config"] = {"format": {"type": "json_schema", "schema": dict(schema)}}
        headers = {"anthropic-version": "2023-06-01"}
        if workspace := self._endpoint.settings.anthropic_workspace:
            if not keys.is_sendable(workspace):
                raise InvalidInputError("the anthropic_workspace setting must be an id, like wrkspc_01AB")
            headers["anthropic-workspace-id"] = workspace
        reply = self._endpoint.post("/messages", body, key_header="x-api-key", headers=headers)
        return _text_of(reply["content"]), reply.get("stop_reason")


_PROTOCOLS: dict[str, type[_Chat]] = {
    "openai": _OpenAiChat,
    "ollama": _OllamaChat,
    "anthropic": _AnthropicChat,
}


def _text_of(blocks: list[Any]) -> str:
    """Join the text of a reply that comes in blocks, leaving out its reasoning."""
    return "".join(block["text"] for block in blocks if block["type"] == "text")


def _messages(system: str, text: str) -> list[dict[str, str]]:
    return [{"role": "system", "content": system}, {"role": "user", "content": text}]


def _can_be_strict(part: Any) -> bool:
    """True if a schema suits strict mode: every object is closed, and requires all its properties."""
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
