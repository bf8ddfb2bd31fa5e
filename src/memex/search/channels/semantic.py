"""The semantic channel: embeds the query, or says why it cannot, and compares it with each passage."""

import math
import os
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING

from memex.domain.errors import ModelUnavailableError, ProviderError, one_line
from memex.jobs import embedding
from memex.models import catalog
from memex.models.embedder import Embedder
from memex.models.kb_models import KbModels
from memex.search.ranking import Candidate, Match
from memex.search.spelling import Spelling
from memex.storage.database import Condition, Database
from memex.storage.records.passages import ScopedRanker
from memex.storage.search import vectors

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from memex.storage.indexes.similarity import Similarities
    from memex.storage.search.vector_index import Vector

_EMBED_HINT = "to embed them now, run: memex jobs run"


class NotEmbeddedError(Exception):
    """The model could not embed the query. The search then goes on by keywords."""

    def __init__(self, model: str, error: Exception) -> None:
        has_own_message = isinstance(error, ModelUnavailableError | ProviderError)
        super().__init__(
            f"keyword-only: {error if has_own_message else f'{model} failed ({one_line(error)})'}"
        )


@dataclass
class QueryVectors:
    """The queries' vectors, or the `problem` that limits a search by meaning and a `hint` to fix it.

    Calling `vectors` waits for the model, and may raise `NotEmbeddedError`.
    """

    model: str = ""
    embedder: Embedder | None = None
    vectors: "Callable[[], dict[str, Vector]]" = dict
    problem: str | None = None
    hint: str | None = None


def embed_queries(queries: Sequence[str], db: Database, models: KbModels) -> QueryVectors:
    """Start embedding the queries, or say why they cannot be.

    A model is never downloaded for this. A local one works in a thread while the caller looks up the words.
    """
    with db.read() as tx:
        chosen = vectors.models(tx)
        has_vectors, pending = vectors.exist(tx, chosen.answering), embedding.pending(tx)
    model = chosen.answering
    if models.disabled:
        return QueryVectors(problem="keyword-only: models are switched off by the disable_semantic setting")
    if not has_vectors and not pending:
        return QueryVectors()
    if models.state(model) != "ready":
        return QueryVectors(
            problem=f"keyword-only: the model {model} is not downloaded",
            hint=f"run: memex model pull {model}",
        )
    if not has_vectors:
        return QueryVectors(problem=f"keyword-only: passages have no {model} vectors yet", hint=_EMBED_HINT)
    try:
        embedder = models.load(model)
    except Exception as error:
        raise NotEmbeddedError(model, error) from error
    start = _embed_in_thread if models.is_local(model) else _embed_now
    meaning = QueryVectors(model, embedder, start(partial(_embed, queries, model, embedder)))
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


# The model's cosine for unrelated texts counts as this many passages, which steadies a small store.
_PRIOR_PASSAGES = 20
_SMALL_SIZE, _LARGE_SIZE, _SMALL_FLOOR_SHARE = 10, 400, 0.72


class SemanticChannel:
    """Matches by the cosine between the query's vector and each passage's.

    An English model finds all foreign texts alike. So for a foreign query, which has a `spelling`, a foreign
    passage's evidence is only how far it stands out from the other foreign ones.
    """

    name = "semantic"

    def __init__(
        self,
        scoping: ScopedRanker,
        compare: "Callable[[], Similarities]",
        model: str,
        embedder: Embedder,
        spelling: Spelling | None,
    ) -> None:
        self._scoping, self._compare, self._embedder = scoping, cache(compare), embedder
        self._range: tuple[float, float] | None = None
        self._model, self._spelling, self._foreign_typical = model, spelling, 0.0

    @property
    def similarities(self) -> "Similarities":
        return self._compare()

    def find(self, where: Condition, depth: int) -> dict[int, str]:
        return self._scoping.best(self.similarities.best, where, depth)

    def score(self, candidates: Sequence[Candidate]) -> None:
        cosines = self.similarities.of([candidate.entry.key for candidate in candidates])
        if not cosines:
            return
        unrelated, size = self._embedder.unrelated, self.similarities.size
        floor = unrelated + (self._embedder.floor - unrelated) * _share_of_floor(size)
        typical, best = self._range = self._range or self._range_of(max(floor, *cosines.values()), floor)
        for candidate in candidates:
            if (cosine := cosines.get(candidate.entry.key)) is not None:
                candidate.matches[self.name] = Match(cosine, max(0.0, (cosine - typical) / (best - typical)))
                candidate.evidence[self.name] = (cosine - unrelated) / (floor - unrelated)
            else:
                candidate.lacks_vector = True
        if self._spelling:
            self._doubt_foreign(self._spelling, [found for found in candidates if self.name in found.matches])

    def _doubt_foreign(self, spelling: Spelling, candidates: Sequence[Candidate]) -> None:
        """Replace the evidence of the foreign passages, where the model is known to overrate them."""
        foreign = [found for found in candidates if spelling.applies_to(found.entry.text, found.entry.terms)]
        cosines = [candidate.matches[self.name].raw for candidate in foreign]
        is_beyond_model, unrelated = self._embedder.is_english_only, self._embedder.unrelated
        if is_beyond_model:
            chance = self._foreign_typical = self._foreign_typical or statistics.median(cosines or [0])
            span = self._embedder.floor - unrelated
        elif self._model == catalog.MULTILINGUAL.name:
            chance = unrelated
            span = (catalog.MULTILINGUAL_FOREIGN_FLOOR - unrelated) * _share_of_floor(self.similarities.size)
        else:
            return
        for candidate, cosine in zip(foreign, cosines, strict=True):
            candidate.is_foreign, candidate.is_beyond_model = True, is_beyond_model
            candidate.evidence[self.name] = (cosine - chance) / span

    def _range_of(self, best: float, floor: float) -> tuple[float, float]:
        """Return the cosines that count as strengths of 0 and 1."""
        unrelated, size = self._embedder.unrelated, self.similarities.size
        mean = unrelated if self.similarities.mean is None else self.similarities.mean
        typical = (mean * size + unrelated * _PRIOR_PASSAGES) / (size + _PRIOR_PASSAGES)
        return min(typical, best - (floor - unrelated) / 2), best


def _share_of_floor(size: int) -> float:
    """Return the share of the model's floor that applies at this size.

    It rises with size, since the nearest of many unrelated passages is nearer than that of few.
    """
    growth = math.log(min(max(size, _SMALL_SIZE), _LARGE_SIZE) / _SMALL_SIZE) / math.log(
        _LARGE_SIZE / _SMALL_SIZE
    )
    return _SMALL_FLOOR_SHARE + (1 - _SMALL_FLOOR_SHARE) * growth
