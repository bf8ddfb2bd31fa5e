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

_EMBED_HINT = "to embed them now, run: memex jobs run"


class NotEmbeddedError(Exception):
    """The model could not embed the query. The search then goes on by keywords."""

    def __init__(self, model: str, error: Exception) -> None:
        has_own_message = isinstance(error, ModelUnavailableError | ProviderError)
        super().__init__(
            f"keyword-only: {error if has_own_message else f'{model} failed ({one_line(error)})'}"
        )


@dataclass
class Meaning:
    """The queries' vectors, or the `problem` that limits a search by meaning and a `hint` to fix it.

    Calling `vectors` waits for the model, and may raise `NotEmbeddedError`.
    """

    model: str = ""
    embedder: Embedder | None = None
    vectors: "Callable[[], dict[str, Vector]]" = dict
    problem: str | None = None
    hint: str | None = None


def meaning_of(queries: Sequence[str], db: Database, models: KbModels) -> Meaning:
    """Start embedding the queries, or say why they cannot be.

    A model is never downloaded for this. A local one works in a thread while the caller looks up the words.
    """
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
            hint=f"run: memex model pull {model}",
        )
    if not has_vectors:
        return Meaning(problem=f"keyword-only: passages have no {model} vectors yet", hint=_EMBED_HINT)
    try:
        embedder = models.load(model)
    except Exception as error:
        raise NotEmbeddedError(model, error) from error
    start = _embed_in_thread if models.is_local(model) else _embed_now
    meaning = Meaning(model, embedder, start(partial(_embed, queries, model, embedder)))
    if pending:
        meanwhile = f"{model} answers meanwhile" if chosen.previous else "only keywords find them"
        meaning.problem = f"passages awaiting a {chosen.current} vector: {pending:,} ({meanwhile})"
        meaning.hint = _EMBED_HINT
    return meaning


def _embed(queries: Sequence[str], model: str, embedder: Embedder) -> "dict[str, Vector]":
    try:
        return {text: embedder.embed_query(text) for text in queries}
    except Exception as error:
        raise NotEmbeddedError(model, error) from error


def _embed_in_thread(embed: "Callable[[], dict[str, Vector]]") -> "Callable[[], dict[str, Vector]]":
    """Start embedding in a thread, and return a function that waits for the result."""
    try:
        return _thread_pool(os.getpid()).submit(embed).result
    except RuntimeError:  # The interpreter is ending, or no more threads are allowed.
        return _embed_now(embed)


@lru_cache(maxsize=1)
def _thread_pool(_process: int) -> "Executor":
    """Return this process's pool. It is kept, since starting a thread takes a tenth of a search.

    The argument gives a forked child a pool of its own.
    """
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_name_prefix="memex-query")


def _embed_now(embed: "Callable[[], dict[str, Vector]]") -> "Callable[[], dict[str, Vector]]":
    """Embed before returning, so that no read transaction stays open while a provider takes its time."""
    return embed().copy
