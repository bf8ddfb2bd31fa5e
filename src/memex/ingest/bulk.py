"""Many drafts, committed in batches so that other writers get their turn and a kill loses little."""

from collections import Counter
from collections.abc import Iterable, Iterator

from memex.domain import limits
from memex.domain.names import source_address
from memex.domain.records import Imported, Progress
from memex.domain.vocabulary import TRUSTS, Actor
from memex.ingest.drafts import Draft
from memex.ingest.planning import Intent
from memex.ingest.writer import write
from memex.storage.database import Database

MAX_BATCH_DRAFTS = 512
MAX_BATCH_CHARACTERS = limits.MIB


def write_all(
    db: Database, drafts: Iterable[Draft], total: int, actor: Actor, with_llm: bool, progress: Progress
) -> Imported:
    """Store many drafts in batches, so that other writers get their turn and a kill loses little.

    Progress is reported after each commit, so what it counts is safely stored.
    """
    outcomes: Counter[str] = Counter()
    skipped = []
    progress("Storing", 0, total)
    for batch in _batches(drafts):
        for outcome, source in write(db, batch, actor, Intent.BULK, bulk_with_llm=with_llm).written:
            outcomes[outcome] += 1
            name = source.uri or source_address(source.id)
            if outcome == "forgotten":
                skipped.append(f"{name} was forgotten, and an import does not bring it back")
            elif outcome == "refused":
                skipped.append(f"{name} has {TRUSTS[source.trust]} trust, so an agent cannot revise it")
        progress("Storing", min(outcomes.total(), total), total)
    progress("Storing", total, total)
    return Imported(
        added=outcomes["added"],
        revised=outcomes["revised"],
        unchanged=outcomes["unchanged"],
        pending=0,
        skipped=skipped,
    )


def _batches(drafts: Iterable[Draft]) -> Iterator[list[Draft]]:
    batch: list[Draft] = []
    size = 0
    for draft in drafts:
        batch.append(draft)
        size += len(draft.text)
        if len(batch) == MAX_BATCH_DRAFTS or size >= MAX_BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
