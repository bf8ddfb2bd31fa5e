"""What bears on a prompt by its meaning. A full search ranks far more than a waiting prompt has time for."""

import logging
from typing import TYPE_CHECKING

from memex.hooks.context_block import Recalled
from memex.hooks.recall import changes_first, is_signal, names_a_subject, passages
from memex.models.kb_models import KbModels
from memex.storage import vectors
from memex.storage.database import Condition, Database, Row

if TYPE_CHECKING:
    from memex.storage.indexes.comparing import Comparer

_LONGEST_EMBEDDED = 800
_DEPTHS = (30, 500, 20_000)
_WANTED = 8
# A share of the way from chance to the floor. A hit must be this near the best, and a turn or a command
# this far above the floor: all talk about code is somewhat alike.
_MARGIN = 0.35

log = logging.getLogger(__name__)


def for_prompt(
    db: Database, models: KbModels, index: "Comparer", where: Condition, prompt: str
) -> list[Recalled]:
    """The nearest passages above the model's floor, turns last. Nothing if the model cannot be had."""
    if not names_a_subject(prompt):
        return []
    with db.read() as tx:
        model = vectors.models(tx).answering
        if not vectors.exist(tx, model) or models.state(model) != "ready":
            return []
    if len(prompt) > _LONGEST_EMBEDDED:  # What is asked comes before or after what is pasted.
        prompt = f"{prompt[: _LONGEST_EMBEDDED // 2]}\n{prompt[-_LONGEST_EMBEDDED // 2 :]}"
    try:
        embedder = models.load(model)
        query = embedder.embed_query(prompt)
    except Exception as error:  # Whatever is wrong with a model, words can still answer.
        log.warning("a prompt was recalled for by keyword only: %s failed (%s)", model, type(error).__name__)
        return []
    with db.read() as tx:
        similarities = index.compare(tx, model, query)
        for depth in _DEPTHS:  # Other projects may hold the nearest.
            cosines = {key: each for key, each in similarities.best(depth).items() if each >= embedder.floor}
            rows = passages(tx, where, cosines)
            if len(rows) >= _WANTED or len(cosines) < depth:
                break
        found = sorted(((row, cosines[row["key"]]) for row in rows), key=lambda each: -each[1])
        margin = _MARGIN * (embedder.floor - embedder.unrelated)
        near = [(row, score) for row, score in found if score >= found[0][1] - margin]
        high = embedder.floor + margin
        kept = [(row, score) for row, score in near if score >= high or not _is_wordy(row)]
        kept.sort(key=lambda each: each[0]["kind"] == "message")
        return changes_first(tx, where, kept[:_WANTED])


def _is_wordy(row: Row) -> bool:
    return row["kind"] == "message" or is_signal(row)
