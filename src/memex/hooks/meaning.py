"""How near passages are to a prompt in meaning. Only a process that has the model loaded can tell."""

import logging
from collections.abc import Collection
from typing import TYPE_CHECKING

from memex.hooks.signals import Meaning
from memex.hooks.situation import ends_of
from memex.models.kb_models import KbModels
from memex.storage import vectors
from memex.storage.database import Condition, Database, Transaction
from memex.storage.scoping import Scoping

if TYPE_CHECKING:
    from memex.storage.indexes.comparing import Comparer

MAX_EMBEDDED = 600
NEAREST = 16

log = logging.getLogger(__name__)


def of_prompt(db: Database, models: KbModels, index: "Comparer", prompt: str) -> Meaning | None:
    """Embed a prompt. Return None if the model or its vectors cannot be had."""
    with db.read() as tx:
        model = vectors.models(tx).answering
        if not vectors.exist(tx, model) or models.state(model) != "ready":
            return None
    try:
        embedder = models.load(model)
        query = embedder.embed_query(ends_of(prompt, MAX_EMBEDDED))
    except Exception as error:  # Whatever is wrong with a model, words can still answer.
        log.warning("a prompt was recalled for by keyword only: %s failed (%s)", model, type(error).__name__)
        return None

    def nearness(tx: Transaction, where: Condition, keys: Collection[int]) -> dict[int, float]:
        similarities = index.compare(tx, model, query)
        cosines = similarities.of({*keys, *Scoping(tx).best(similarities.best, where, NEAREST)})
        span = embedder.floor - embedder.unrelated
        return {key: max(cosine - embedder.unrelated, 0) / span for key, cosine in cosines.items()}

    return nearness
