"""The interface of a language model."""

import json
from collections.abc import Mapping
from typing import Any, Protocol


class ChatModel(Protocol):
    def complete(self, instructions: str, text: str, schema: Mapping[str, Any]) -> str:
        """Ask for JSON that fits `schema`, and return the raw reply, which the caller must still validate.

        Raises `ProviderError`, also for a reply that was refused or cut off at the token limit.
        """


def spelled_out(instructions: str, schema: Mapping[str, Any]) -> str:
    """Append the schema to the instructions, for a model whose API does not enforce it."""
    return f"{instructions}\n\nReply with only JSON that fits this JSON Schema:\n{json.dumps(dict(schema))}"
