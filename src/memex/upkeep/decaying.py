"""Decay: bringing the stored signals and links up to date. Time itself needs no update."""

import heapq
from collections import Counter

from memex.domain import strength, times
from memex.domain.records import Progress
from memex.domain.upkeep import Decayed
from memex.domain.vocabulary import Actor
from memex.search.associations import LINKED_UP_TO, Associations, Nearest
from memex.storage import audit, links, memories, passages, properties
from memex.storage.database import NO_LIMIT, Database
from memex.storage.memories import Memory
from memex.upkeep import assessing
from memex.upkeep.changes import batches, change_of, why_weak

_WEAKEST_SHOWN = 10
_LINK_BATCH_SIZE = 256


def decay(
    db: Database,
    kb_id: str,
    actor: Actor,
    nearest: Nearest,
    *,
    half_life_days: float,
    threshold: float,
    dry_run: bool,
    progress: Progress,
) -> Decayed:
    """Update the stored signals and links of all memories, and report the weakest.

    Fading with time needs no update, since strength is computed when it is read.
    """
    now = times.now()
    with db.read() as tx:
        all_memories, instances = memories.every(tx), links.targets(tx, links.INSTANCE_OF)
        unlinked = list(passages.first_after(tx, properties.counter(tx, LINKED_UP_TO), NO_LIMIT).items())
    assessments, schemas = assessing.assess(all_memories)
    live = [memory for memory in all_memories if memory.id in assessments and memory.archived_at is None]
    changed = [memory for memory in live if memory.assessment != assessments[memory.id]]
    if not dry_run:
        for batch in batches(changed):
            with db.write() as tx:
                memories.assess(tx, {memory: assessments[memory.id] for memory in batch})
        _link_to_schemas(db, all_memories, schemas, instances)
        _link_texts(db, nearest, unlinked, progress)
        with db.write() as tx:
            properties.put(tx, last_decay_run=str(now))
            if changed or unlinked:
                audit.record(tx, actor, "decay", kb_id)
    signals = {memory: memory.signals(now, assessments[memory.id]) for memory in live}
    values = {memory: strength.value(inputs, now, half_life_days) for memory, inputs in signals.items()}
    stages = Counter(strength.stage_of(inputs, now) for inputs in signals.values())
    weakest = {
        memory: strength.explained(signals[memory], now, half_life_days)
        for memory in heapq.nsmallest(_WEAKEST_SHOWN, values, key=values.__getitem__)
    }
    return Decayed(
        kb_id=kb_id,
        dry_run=dry_run,
        examined=len(live),
        updated=len(changed),
        weak=sum(value < threshold for value in values.values()),
        linked=len(unlinked),
        stages={stage: stages[stage] for stage in strength.MATURATION},
        weakest=[change_of(memory, why_weak(parts), parts) for memory, parts in weakest.items()],
    )


def _link_to_schemas(
    db: Database, all_memories: list[Memory], schemas: dict[str, Memory], stored: dict[str, str]
) -> None:
    """Link each member of a pattern to the memory that represents it, and remove old such links."""
    wanted = {memory.address: schemas[memory.id].address for memory in all_memories if memory.id in schemas}
    moved = sorted({member for member, _ in wanted.items() ^ stored.items()})
    for batch in batches(moved):
        with db.write() as tx:
            edges = [(member, wanted[member]) for member in batch if member in wanted]
            links.replace_from(tx, batch, links.INSTANCE_OF, edges)


def _link_texts(db: Database, nearest: Nearest, unlinked: list[tuple[int, str]], progress: Progress) -> None:
    """Store the links of the records that have none yet, a batch at a time."""
    done = 0
    for batch in batches(unlinked, _LINK_BATCH_SIZE):
        with db.read() as tx:
            records = memories.by_id(tx, [owner_id for _, owner_id in batch]).values()
            new_links = Associations(tx, nearest).of_texts(
                [record for record in records if not record.merged_into]
            )
        with db.write() as tx:
            links.store(tx, new_links)
            last_key = batch[-1][0]
            properties.advance(tx, LINKED_UP_TO, max(last_key - properties.counter(tx, LINKED_UP_TO), 0))
        done += len(batch)
        if len(unlinked) > _LINK_BATCH_SIZE:
            progress("Linking", done, len(unlinked))
