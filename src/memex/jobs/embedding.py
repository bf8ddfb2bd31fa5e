"""The job that gives passages their vectors, and the change of model that queues it for every passage."""

from collections.abc import Iterator, Sequence
from typing import Any

from memex.domain.names import Actor
from memex.domain.records import Progress
from memex.domain.settings import Settings
from memex.models.kb_models import KbModels
from memex.storage.database import Database, Transaction
from memex.storage.operations import audit, jobs
from memex.storage.records import passages
from memex.storage.search import vectors

KIND, INDEXING = "embed", "index"
# This many passages are embedded in about a second.
QUICK_PASSAGES = 32
MAX_PASSAGES_PER_JOB = 128


def enqueue(tx: Transaction, keys: Sequence[int], source: str) -> list[str]:
    """Queue jobs for the passages that need a vector, and return their ids.

    A passage whose text already has a vector gets a copy of it at once.
    """
    model = vectors.models(tx).current
    keys = vectors.lacking(tx, model, keys)
    reused = vectors.reusable(tx, model, keys)
    vectors.add(tx, model, reused)
    needed = [key for key in keys if key not in reused]
    return [
        jobs.enqueue(tx, KIND, source, {"keys": needed[start : start + MAX_PASSAGES_PER_JOB]})
        for start in range(0, len(needed), MAX_PASSAGES_PER_JOB)
    ]


def pending(tx: Transaction) -> int:
    """Count the passages without a vector of the current model.

    Each of them has a job, so the count is skipped when there is no job.
    """
    return vectors.count_lacking(tx, vectors.models(tx).current) if jobs.unfinished(tx.whole, KIND, 1) else 0


def embed(
    db: Database, models: KbModels, settings: Settings, payload: dict[str, Any], progress: Progress
) -> dict[str, Any]:
    """Run an embedding job: fetch the model if need be, and store the vectors of the payload's passages."""
    with db.read() as tx:
        model = vectors.models(tx).current
        texts = passages.texts_to_embed(tx, vectors.lacking(tx, model, payload["keys"]))
    if texts and models.state(model) != "ready":
        models.pull(model, progress)
    stored = 0
    for embedded in _vectors_by_call(models, model, texts):
        with db.write() as tx:  # At once, so that a later call's failure loses nothing that was paid for.
            if vectors.models(tx).current != model:  # Changed meanwhile, and that queued these passages anew.
                return {"embedded": 0}
            stored += vectors.add(tx, model, embedded)
    with db.write() as tx:
        _retire_previous_model(tx)
        if settings.uses_pgvector and not jobs.unfinished(tx, INDEXING, 1) and tx.hnsw_lags():
            return {"embedded": stored, "followed_by": [jobs.enqueue(tx, INDEXING, KIND, {})]}
    return {"embedded": stored}


def _vectors_by_call(models: KbModels, model: str, texts: dict[int, str]) -> Iterator[dict[int, bytes]]:
    """Yield the vectors of each call to the model, by passage. Equal texts are embedded once."""
    if not texts:
        return
    from memex.storage.search.vector_index import to_bytes

    embedder = models.load(model)
    for batch in models.batches(model, list(dict.fromkeys(texts.values()))):
        by_text = dict(zip(batch, map(to_bytes, embedder.embed_passages(batch)), strict=True))
        yield {key: by_text[text] for key, text in texts.items() if text in by_text}


def index(db: Database, settings: Settings, _payload: dict[str, Any], _progress: Progress) -> dict[str, Any]:
    """Run an indexing job: add the new vectors to PostgreSQL's HNSW index."""
    db.extend_hnsw(settings.hnsw_m, settings.hnsw_ef_construction)
    return {}


def change_model(tx: Transaction, model: str, actor: Actor) -> None:
    """Switch to `model`, and queue every passage for it.

    The vectors that answer searches now go on doing so until the new ones are complete.
    """
    answering = vectors.models(tx).answering
    keep_answering = answering != model and vectors.exist(tx, answering)
    vectors.set_models(tx, vectors.Models(model, answering if keep_answering else None))
    jobs.drop_unfinished(tx, KIND)
    enqueue(tx, vectors.lacking(tx, model), actor.channel)
    _retire_previous_model(tx)
    audit.record(tx, actor, "use model", model)


def _retire_previous_model(tx: Transaction) -> None:
    """Stop using the previous model once every passage has a vector of the current one."""
    current, previous = vectors.models(tx)
    if previous and not vectors.count_lacking(tx, current) and not vectors.lacking(tx, current):
        vectors.set_models(tx, vectors.Models(current, None))
