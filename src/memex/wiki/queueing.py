"""Add a wiki's jobs to the common queue."""

import json
from collections.abc import Sequence

from memex.domain import times
from memex.domain.vocabulary import Actor
from memex.domain.wikis import QUEUE_KIND, JobKind
from memex.storage import audit, jobs, properties, wikis
from memex.storage.database import Transaction
from memex.storage.wikis import WikiJobRow

_INGESTS_BETWEEN_LINTS = 10


def submit(
    tx: Transaction,
    kind: JobKind,
    actor: Actor,
    *,
    sources: Sequence[str] = (),
    question: str | None = None,
    save: bool = False,
    review: bool = False,
) -> int:
    """Queue a job, and return its number."""
    number = properties.advance(tx, "wiki_jobs", 1)
    row = WikiJobRow(
        id=jobs.enqueue(tx, QUEUE_KIND, actor.channel, {"number": number}),
        number=number,
        kind=kind,
        created_at=times.now(),
        sources=json.dumps(list(sources)),
        question=question,
        save=int(save),
        review=int(review),
    )
    wikis.add(tx, row)
    audit.record(tx, actor, kind, f"wiki job {number}")
    return number


def count_ingest(tx: Transaction, actor: Actor, review: bool) -> None:
    """Count an ingest, and queue a lint after every tenth. The lint is held for review if the ingest was."""
    if properties.advance(tx, "wiki_ingests", 1) % _INGESTS_BETWEEN_LINTS == 0:
        submit(tx, "lint", actor, review=review)
