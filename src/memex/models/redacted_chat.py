"""The last stop before a language model: nothing is sent that holds a secret."""

import json
from collections.abc import Mapping
from typing import Any

from memex.models.chat import ChatModel
from memex.text.secrets import redact, redact_json


class RedactedChat:
    def __init__(self, model: ChatModel) -> None:
        self._model = model

    def complete(self, instructions: str, text: str, schema: Mapping[str, Any]) -> str:
        return self._model.complete(instructions, _redacted(text), schema)


def _redacted(text: str) -> str:
    """JSON is redacted string by string, so that it stays JSON and its line breaks are seen."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if isinstance(value, dict | list):
        return json.dumps(redact_json(value), ensure_ascii=False)
    return redact(text)
