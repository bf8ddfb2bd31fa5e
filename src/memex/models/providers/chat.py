"""Asking each provider's language models for JSON."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from memex.domain.errors import CutOffError, InvalidInputError
from memex.models.chat import ChatModel, spelled_out
from memex.models.providers import keys
from memex.models.providers.endpoint import Endpoint
from memex.models.providers.refusals import RejectedError
from memex.models.providers.services import ChatOptions

Schema = Mapping[str, Any]

# Few sizes, because Ollama loads a model again whenever the size changes.
_OLLAMA_WINDOWS = (8192, 32_768, 131_072)
_BYTES_A_TOKEN = 3
_ABOUT_JSON = ("response_format", "response format", "output_config", "schema", "json_object", "json mode")
# Why a reply ended. Only one that is known to be complete is used.
_COMPLETE = re.compile(r"$|stop|end|eos|complete|tool_calls")
_REFUSED = re.compile(r"refusal|content_filter")
_CUT_OFF = re.compile(r"(?:model_)?length|max_tokens|model_context_window_exceeded")


class _Manner(NamedTuple):
    """How a model is asked: with which features, and with how many tokens for its reply."""

    features: frozenset[str]
    limit: int


def connect(endpoint: Endpoint) -> ChatModel:
    options = endpoint.remote.service.chat_options(endpoint.remote.base_url)
    return _PROTOCOLS[options.protocol](endpoint, options)


class _Chat(ABC):
    """Asks for every feature, and from then on does without those that this model rejects."""

    # Each feature, with the words by which a rejection names it. The first that fits is given up.
    features: tuple[tuple[str, tuple[str, ...]], ...] = ()

    def __init__(self, endpoint: Endpoint, options: ChatOptions) -> None:
        self._endpoint, self._remote, self._model = endpoint, endpoint.remote, endpoint.remote.model
        self._options = options
        first_limit, self._high_limit = options.reply_tokens
        self._manner = _Manner(frozenset(feature for feature, _ in self.features), first_limit)

    def complete(self, instructions: str, text: str, schema: Schema) -> str:
        manner, was_cut_off = self._manner, False
        while True:
            try:
                with self._endpoint.reading():
                    content, ending = self._ask(instructions, text, schema, manner)
            except RejectedError as error:
                if blamed := self._blamed(error.complaint, manner):
                    manner = manner._replace(features=manner.features - {blamed})
                    continue
                if was_cut_off:  # The higher limit is more than this model allows.
                    raise self._cut_off() from None
                raise
            ending = str(ending or "").lower()
            if better := self._better_manner(manner, content, ending):
                manner, was_cut_off = better, better.limit > manner.limit
                continue
            self._check(content, ending)
            self._manner = manner
            return str(content)

    @abstractmethod
    def _ask(self, instructions: str, text: str, schema: Schema, manner: _Manner) -> tuple[Any, Any]:
        """Return the reply's text, and the provider's word for why it ended."""

    def _blamed(self, complaint: str, manner: _Manner) -> str | None:
        for feature, words in self.features:
            if feature in manner.features and any(word in complaint for word in words):
                return feature
        return None

    def _better_manner(self, manner: _Manner, content: Any, ending: str) -> _Manner | None:
        """Return another way to ask that may cure this reply, if there is one."""
        if _CUT_OFF.match(ending) and manner.limit < self._high_limit:
            return manner._replace(limit=self._high_limit)
        return None

    def _check(self, content: Any, ending: str) -> None:
        if _REFUSED.match(ending):
            raise self._endpoint.failure("refused to answer", permanent=True)
        if _CUT_OFF.match(ending):
            raise self._cut_off()
        if not _COMPLETE.match(ending):
            raise self._endpoint.failure(f"did not finish its reply ({ending[:60]!r})")
        if not isinstance(content, str) or not content.strip():
            raise self._endpoint.failure("sent an empty reply")

    def _cut_off(self) -> CutOffError:
        return CutOffError(f"{self._remote.name} was cut off at its token limit")


class _Compatible(_Chat):
    features = (
        ("unlogged", ("store",)),
        ("temperature", ("temperature",)),
        ("effort", ("reasoning_effort", "reasoning.effort", "thinking")),
        ("limit", ("max_tokens", "max_completion_tokens", "context length", "request too large")),
        ("schema", _ABOUT_JSON),
        ("json", _ABOUT_JSON),
        ("unlogged", ("",)),  # A server may refuse a field that it does not know without naming it.
    )

    def __init__(self, endpoint: Endpoint, options: ChatOptions) -> None:
        super().__init__(endpoint, options)
        unasked = set()
        if options.no_store != "if accepted":
            unasked.add("unlogged")
        if re.search(r"gemini-(?![12]\b)", self._model.lower()):
            unasked.add("temperature")  # From Gemini 3 on, a low one makes a model loop.
        self._manner = self._manner._replace(features=self._manner.features - unasked)

    def _ask(self, instructions: str, text: str, schema: Schema, manner: _Manner) -> tuple[Any, Any]:
        options, wanted = self._options, manner.features
        system = instructions if "schema" in wanted else spelled_out(instructions, schema)
        body: dict[str, Any] = {"model": self._model, "messages": _messages(system, text)}
        if "/" not in self._model:
            body["model"] = options.model_prefix + self._model
        if options.no_store == "always" or "unlogged" in wanted:
            body["store"] = False
        if "temperature" in wanted:
            body["temperature"] = 0
        if "effort" in wanted and manner.limit == self._high_limit:
            body["reasoning_effort"] = "low"
        if "limit" in wanted:
            body[options.limit_field] = manner.limit
        if "schema" in wanted:
            described = {"name": "reply", "schema": dict(schema), "strict": _can_be_strict(schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": described}
        elif "json" in wanted:
            body["response_format"] = {"type": "json_object"}
        choice = self._endpoint.post(f"{options.path_prefix}/chat/completions", body)["choices"][0]
        message = choice.get("message") or {}
        content = message.get("content")
        ending = "refusal" if message.get("refusal") else choice.get("finish_reason")
        return _text_of(content) if isinstance(content, list) else content, ending


class _Ollama(_Chat):
    """The native API, since only it can widen the context window, past which text is dropped silently."""

    features = (
        ("no thinking", ("think",)),
        ("little thinking", ("think",)),
        ("schema", ("format", "schema")),
    )

    def _ask(self, instructions: str, text: str, schema: Schema, manner: _Manner) -> tuple[Any, Any]:
        system = spelled_out(instructions, schema)  # Ollama's cloud models ignore `format` without a word.
        tokens = len((system + text).encode()) // _BYTES_A_TOKEN + manner.limit
        window = next((size for size in _OLLAMA_WINDOWS if size >= tokens), None)
        if window is None:
            raise self._endpoint.failure("cannot read so long a text", permanent=True)
        body: dict[str, Any] = {
            "model": self._model,
            "messages": _messages(system, text),
            "stream": False,
            "format": dict(schema) if "schema" in manner.features else "json",
            "options": {"temperature": 0, "num_ctx": window, "num_predict": manner.limit},
        }
        if "little thinking" in manner.features:
            body["think"] = False if "no thinking" in manner.features else "low"
        reply = self._endpoint.post("/api/chat", body)
        # Ollama breaks off a reply that only repeats itself, and leaves it not done.
        ending = reply.get("done_reason") if reply["done"] else "length"
        if ending == "length" and not reply["message"].get("thinking"):
            raise self._cut_off()  # A model that rambles would only do so for minutes more.
        return reply["message"]["content"], ending

    def _better_manner(self, manner: _Manner, content: Any, ending: str) -> _Manner | None:
        # gpt-oss cannot switch thinking off, and sends an empty reply when asked to.
        if not content and "no thinking" in manner.features:
            return manner._replace(features=manner.features - {"no thinking"})
        return super()._better_manner(manner, content, ending)


class _Anthropic(_Chat):
    """The native API, since the compatible one ignores a schema."""

    features = (("schema", (*_ABOUT_JSON, "output format")),)

    def _ask(self, instructions: str, text: str, schema: Schema, manner: _Manner) -> tuple[Any, Any]:
        body: dict[str, Any] = {
            "model": self._model,
            "max_tokens": manner.limit,
            "system": instructions if "schema" in manner.features else spelled_out(instructions, schema),
            "messages": [{"role": "user", "content": text}],
        }
        if "schema" in manner.features:
            body["output_config"] = {"format": {"type": "json_schema", "schema": dict(schema)}}
        headers = {"anthropic-version": "2023-06-01"}
        if workspace := self._endpoint.settings.anthropic_workspace:
            if not keys.is_sendable(workspace):
                raise InvalidInputError("the anthropic_workspace setting must be an id, like wrkspc_01AB")
            headers["anthropic-workspace-id"] = workspace
        reply = self._endpoint.post("/messages", body, key_header="x-api-key", headers=headers)
        return _text_of(reply["content"]), reply.get("stop_reason")


_PROTOCOLS: dict[str, type[_Chat]] = {"openai": _Compatible, "ollama": _Ollama, "anthropic": _Anthropic}


def _text_of(blocks: list[Any]) -> str:
    """Join the text of a reply that comes in blocks, leaving out its reasoning."""
    return "".join(block["text"] for block in blocks if block["type"] == "text")


def _messages(system: str, text: str) -> list[dict[str, str]]:
    return [{"role": "system", "content": system}, {"role": "user", "content": text}]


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
