"""The job that gives passages their vectors, and the change of model that queues it for all."""

from collections.abc import Iterator, Sequence
from typing import Any

from memex.domain.records import Progress
from memex.domain.settings import Settings
from memex.domain.vocabulary import Actor
from memex.models.kb_models import KbModels
from memex.storage import audit, jobs, passages, vectors
from memex.storage.database import Database, Transaction

KIND, INDEXING = "embed", "index"
# So few are embedded in about a second.
QUICK_PASSAGES = 32
_PASSAGES_A_JOB = 128


def enqueue(tx: Transaction, keys: Sequence[int], source: str) -> list[str]:
    """Queue the passages that need a vector. Those whose text has one already get a copy at once."""
    model = vectors.models(tx).current
    keys = vectors.lacking(tx, model, keys)
    reused = vectors.reusable(tx, model, keys)
    vectors.add(tx, model, reused)
    needed = [key for key in keys if key not in reused]
    return [
        jobs.enqueue(tx, KIND, source, {"keys": needed[start : start + _PASSAGES_A_JOB]})
        for start in range(0, len(needed), _PASSAGES_A_JOB)
    ]


def pending(tx: Transaction) -> int:
    """Passages without a vector of the current model. Each has a job, so no job means no counting."""
    return vectors.count_lacking(tx, vectors.models(tx).current) if jobs.unfinished(tx, KIND, 1) else 0


def embed(
    db: Database, models: KbModels, settings: Settings, payload: dict[str, Any], progress: Progress
) -> dict[str, Any]:
    with db.read() as tx:
        model = vectors.models(tx).current
        texts = passages.texts_to_embed(tx, vectors.lacking(tx, model, payload["keys"]))
    if texts and models.state(model) != "ready":
        models.pull(model, progress)
    stored = 0
    for made in _vectors_by_call(models, model, texts):
        with db.write() as tx:  # At once, so that a later call's failure loses nothing that was paid for.
            if vectors.models(tx).current != model:  # Changed meanwhile, and that queued these passages anew.
                return {"embedded": 0}
            stored += vectors.add(tx, model, made)
    with db.write() as tx:
        _retire_previous_model(tx)
        if settings.uses_pgvector and not jobs.unfinished(tx, INDEXING, 1) and tx.hnsw_lags():
            return {"embedded": stored, "followed_by": [jobs.enqueue(tx, INDEXING, KIND, {})]}
    return {"embedded": stored}


def _vectors_by_call(models: KbModels, model: str, texts: dict[int, str]) -> Iterator[dict[int, bytes]]:
    """Yield the vectors of each call to the model, by passage. Equal texts are embedded once."""
    if not texts:
        return
    from memex.storage.vector_index import to_bytes

    embedder = models.load(model)
    for batch in models.batches(model, list(dict.fromkeys(texts.values()))):
        made = dict(zip(batch, map(to_bytes, embedder.embed_passages(batch)), strict=True))
        yield {key: made[text] for key, text in texts.items() if text in made}


def index(db: Database, settings: Settings, _payload: dict[str, Any], _progress: Progress) -> dict[str, Any]:
    db.extend_hnsw(settings.hnsw_m, settings.hnsw_ef_construction)
    return {}


def change_model(tx: Transaction, model: str, actor: Actor) -> None:
    """The vectors that answer searches now go on doing so until the new ones are complete."""
    answering = vectors.models(tx).answering
    keep_answering = answering != model and vectors.exist(tx, answering)
    vectors.set_models(tx, vectors.Models(model, answering if keep_answering else None))
    jobs.drop_unfinished(tx, KIND)
    enqueue(tx, vectors.lacking(tx, model), actor.channel)
    _retire_previous_model(tx)
    audit.record(tx, actor, "use model", model)


def _retire_previous_model(tx: Transaction) -> None:
    current, previous = vectors.models(tx)
    if previous and not vectors.count_lacking(tx, current) and not vectors.lacking(tx, current):
        vectors.set_models(tx, vectors.Models(current, None))
