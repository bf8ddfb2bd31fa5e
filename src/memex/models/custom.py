"""Embedders that a program or a package brings."""

from memex.domain.errors import ModelUnavailableError
from memex.domain.plugins import Registry
from memex.models.embedder import Embed

EMBEDDERS = Registry[Embed]("embedder", "memex.embedders", ModelUnavailableError)


def register_embedder(name: str, embed: Embed) -> None:
    """Make `custom/NAME` a model in this process. `embed(texts, query=...)` returns a vector for each text.

    `query` is true for searches and false for stored text. Vectors may be of any length and any one width.
    """
    EMBEDDERS.add(name, embed)
