"""The interface of an embedding model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from memex.storage.vector_index import Vector


class Embed(Protocol):
    """Returns a vector for each text, as lists or an array. `query` is false for stored text."""

    def __call__(self, texts: Sequence[str], /, *, query: bool) -> Any: ...


class Embedder(Protocol):
    """An embedding model, whose vectors have length one. See `ModelSpec` for `floor` and `unrelated`."""

    floor: float
    unrelated: float

    def embed_passages(self, texts: Sequence[str]) -> "Vector": ...

    def embed_query(self, text: str) -> "Vector": ...
