"""The interface of a language model, and the wrapper that removes secrets from all that is sent to one."""

import json
from collections.abc import Mapping
from typing import Any, Protocol

from memex.text.secrets import redact, redact_json


class ChatModel(Protocol):
    def complete(self, instructions: str, text: str, schema: Mapping[str, Any]) -> str:
        """Ask for JSON that fits `schema`, and return the raw reply, which the caller must still validate.

        Raises `ProviderError`, also for a reply that was refused or cut off at the token limit.
        """


def with_schema(instructions: str, schema: Mapping[str, Any]) -> str:
    """Append the schema to the instructions, for a model whose API does not enforce it."""
    return f"{instructions}\n\nReply with only JSON that fits this JSON Schema:\n{json.dumps(dict(schema))}"


class RedactedChat:
    """Wraps a `ChatModel`, and removes secrets from each text before it is sent."""

    def __init__(self, model: ChatModel) -> None:
        self._model = model

    def complete(self, instructions: str, text: str, schema: Mapping[str, Any]) -> str:
        return self._model.complete(instructions, _redacted(text), schema)


def _redacted(text: str) -> str:
    """Redact a text. JSON is redacted string by string, so that it stays valid and escapes hide nothing."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if isinstance(value, dict | list):
        return json.dumps(redact_json(value), ensure_ascii=False)
    return redact(text)
