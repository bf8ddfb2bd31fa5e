"""The queries' vectors, or why there are none or they cannot reach everything."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from memex.domain.errors import ModelUnavailableError, ProviderError, one_line
from memex.jobs import embedding
from memex.models.embedder import Embedder
from memex.models.kb_models import KbModels
from memex.storage import vectors
from memex.storage.database import Database

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from memex.storage.vector_index import Vector

_FINISH = "to embed them now, run: memex jobs run"


class NotEmbeddedError(Exception):
    """Whatever is wrong with a model, words can still answer."""

    def __init__(self, model: str, error: Exception) -> None:
        is_worded = isinstance(error, ModelUnavailableError | ProviderError)
        super().__init__(f"keyword-only: {error if is_worded else f'{model} failed ({one_line(error)})'}")


@dataclass
class Meaning:
    """`vectors` waits for the model, and may raise `NotEmbeddedError`."""

    model: str = ""
    embedder: Embedder | None = None
    vectors: "Callable[[], dict[str, Vector]]" = dict
    problem: str | None = None
    cure: str | None = None


def meaning_of(queries: Sequence[str], db: Database, models: KbModels) -> Meaning:
    """It never downloads. A local model goes on working while the caller looks the words up."""
    with db.read() as tx:
        chosen = vectors.models(tx)
        has_vectors, pending = vectors.exist(tx, chosen.answering), embedding.pending(tx)
    model = chosen.answering
    if models.disabled:
        return Meaning(problem="keyword-only: models are switched off by the disable_semantic setting")
    if not has_vectors and not pending:
        return Meaning()
    if models.state(model) != "ready":
        return Meaning(
            problem=f"keyword-only: the model {model} is not downloaded",
            cure=f"run: memex model pull {model}",
        )
    if not has_vectors:
        return Meaning(problem=f"keyword-only: passages have no {model} vectors yet", cure=_FINISH)
    try:
        embedder = models.load(model)
    except Exception as error:
        raise NotEmbeddedError(model, error) from error
    start = _on_another_core if models.is_local(model) else _at_once
    meaning = Meaning(model, embedder, start(partial(_embed, queries, model, embedder)))
    if pending:
        meanwhile = f"{model} answers meanwhile" if chosen.previous else "only keywords find them"
        meaning.problem = f"passages awaiting a {chosen.current} vector: {pending:,} ({meanwhile})"
        meaning.cure = _FINISH
    return meaning


def _embed(queries: Sequence[str], model: str, embedder: Embedder) -> "dict[str, Vector]":
    try:
        return {text: embedder.embed_query(text) for text in queries}
    except Exception as error:
        raise NotEmbeddedError(model, error) from error


def _on_another_core(embed: "Callable[[], dict[str, Vector]]") -> "Callable[[], dict[str, Vector]]":
    try:
        return _pool(os.getpid()).submit(embed).result
    except RuntimeError:  # The interpreter is ending, or no more threads are allowed.
        return _at_once(embed)


@lru_cache(maxsize=1)
def _pool(_process: int) -> "Executor":
    """It is kept, since starting a thread takes a tenth of a search. A forked child needs its own."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_name_prefix="memex-query")


def _at_once(embed: "Callable[[], dict[str, Vector]]") -> "Callable[[], dict[str, Vector]]":
    """A provider may take any time, so no snapshot is kept open for it."""
    return embed().copy
