"""Validating the vectors of a provider's or a third party's embedding function."""

from collections.abc import Sequence

import numpy as np

from memex.domain.errors import MemexError, ProviderError, one_line
from memex.models import embedder
from memex.models.embedder import Embed
from memex.storage.search.vector_index import Vector
from memex.storage.search.vectors import Measurement


class CheckedEmbedder:
    """An `Embedder` that calls an embedding function, and validates and normalises its vectors."""

    def __init__(self, name: str, embed: Embed, measurement: Measurement) -> None:
        self._name, self._embed = name, embed
        self._width, self.floor, self.unrelated, self.is_english_only = measurement

    def embed_passages(self, texts: Sequence[str]) -> Vector:
        return _unit_vectors(self._name, self._embed, texts, False, self._width)

    def embed_query(self, text: str) -> Vector:
        vector: Vector = _unit_vectors(self._name, self._embed, [text], True, self._width)[0]
        return vector


def measure(name: str, embed: Embed) -> Measurement:
    """Return an embedding function's width and relevance floor, and whether it knows only English.

    Passages are embedded first: they may wait for the model to start, while a query has a short timeout.
    """
    statements = _unit_vectors(name, embed, embedder.STATEMENTS, False, None)
    questions = _unit_vectors(name, embed, embedder.QUESTIONS, True, statements.shape[1])
    return Measurement(statements.shape[1], *embedder.estimate(questions, statements))


def _unit_vectors(name: str, embed: Embed, texts: Sequence[str], query: bool, width: int | None) -> Vector:
    """Embed texts and scale the vectors to length one. Raise `ProviderError` for any that is unusable."""
    try:
        answer = embed(list(texts), query=query)
    except MemexError:
        raise
    except Exception as error:
        raise ProviderError(f"{name} failed ({type(error).__name__}: {one_line(error)})") from error
    try:
        vectors = np.asarray(answer, np.float64)
    except (ValueError, TypeError, OverflowError):
        raise ProviderError(f"{name} sent vectors that are not numbers, or of several widths") from None
    if vectors.ndim != 2 or len(vectors) != len(texts):
        raise ProviderError(f"{name} did not send one vector for each text")
    with np.errstate(over="ignore"):
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if not (np.isfinite(lengths) & (lengths > 0)).all():
        raise ProviderError(f"{name} sent a vector that is zero or not finite")
    if width and vectors.shape[1] != width:
        raise ProviderError(
            f"{name} now sends {vectors.shape[1]} dimensions, not {width}; "
            f"to embed everything again, run: memex model use {name}",
            permanent=True,
        )
    unit: Vector = (vectors / lengths).astype(np.float32)
    return unit
