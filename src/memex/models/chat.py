"""What Memex asks of a language model."""

import json
from collections.abc import Mapping
from typing import Any, Protocol


class ChatModel(Protocol):
    def complete(self, instructions: str, text: str, schema: Mapping[str, Any]) -> str:
        """The raw reply, asked for as JSON of this schema. The caller must still validate it.

        Raises `ProviderError`, also for a reply that was refused or cut off at the token limit.
        """


def spelled_out(instructions: str, schema: Mapping[str, Any]) -> str:
    """Add the schema to the instructions, for a model that is not held to it."""
    return f"{instructions}\n\nReply with only JSON that fits this JSON Schema:\n{json.dumps(dict(schema))}"
