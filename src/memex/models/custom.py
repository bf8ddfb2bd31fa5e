"""Registering a third party's embedder."""

from memex.domain.errors import ModelUnavailableError
from memex.domain.plugins import Registry
from memex.models.embedder import Embed

EMBEDDERS = Registry[Embed]("embedder", "memex.embedders", ModelUnavailableError)


def register_embedder(name: str, embed: Embed) -> None:
    """Make `custom/NAME` an embedding model in this process.

    Args:
        name: Up to 64 letters, digits, `.`, `_` or `-`.
        embed: Called as `embed(texts, query=...)`, and returns a vector for each text. `query` is true for
            searches and false for stored text. Vectors need not be normalised, but must all have one width.

    Raises:
        InvalidInputError: The name is malformed, or `embed` is not callable.
    """
    EMBEDDERS.add(name, embed)
