"""Removing secrets from all that is sent to a language model."""

import json
from collections.abc import Mapping
from typing import Any

from memex.models.chat import ChatModel
from memex.text.secrets import redact, redact_json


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
