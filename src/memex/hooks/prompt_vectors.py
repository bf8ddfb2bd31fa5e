"""Scores passages by their nearness in meaning to a prompt. It needs a process that has the model loaded."""

import logging
from collections.abc import Collection
from typing import TYPE_CHECKING

from memex.hooks.recall import Meaning
from memex.models.kb_models import KbModels
from memex.search import spelling
from memex.search.bm25 import Lexicon
from memex.search.channels.semantic import NotEmbeddedError, embed_queries
from memex.storage.database import Condition, Database, Transaction
from memex.storage.records import passages
from memex.storage.records.passages import ScopedRanker
from memex.text.tokens import ends_of

if TYPE_CHECKING:
    from memex.storage.indexes.similarity import Comparer

MAX_EMBEDDED_LENGTH = 600
NEAREST = 16

log = logging.getLogger(__name__)


def nearness_to_prompt(
    db: Database, models: KbModels, index: "Comparer", prompt: str, count: int = NEAREST
) -> Meaning | None:
    """Return a function that scores passages against a prompt, or None if there is no model or vector.

    The prompt starts to be embedded now, so that this overlaps with the keyword search. Passages that are
    in a language that the model does not know, like the prompt, get no score.
    """
    text = ends_of(prompt, MAX_EMBEDDED_LENGTH)
    try:
        meaning = embed_queries([text], db, models)
    except NotEmbeddedError as error:
        _warn(error)
        return None
    if not (embedder := meaning.embedder):
        return None

    def nearness(tx: Transaction, where: Condition, keys: Collection[int]) -> dict[int, float]:
        try:
            similarities = index.compare(tx, meaning.model, meaning.vectors()[text])
        except NotEmbeddedError as error:
            _warn(error)
            return {}
        cosines = similarities.of({*keys, *ScopedRanker(tx).best(similarities.best, where, count)})
        if embedder.is_english_only and (foreign := spelling.of_query(Lexicon(tx), prompt)):
            for entry in passages.entries(tx, list(cosines)):
                if foreign.applies_to(entry.text, entry.terms):
                    del cosines[entry.key]
        span = embedder.floor - embedder.unrelated
        return {key: max(cosine - embedder.unrelated, 0) / span for key, cosine in cosines.items()}

    return nearness


def _warn(error: NotEmbeddedError) -> None:
    """Log only the kind of failure, since a provider's message may quote the prompt."""
    log.warning("recall for a prompt used keywords only: %s", type(error.__cause__).__name__)
