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
_LINKED_AT_ONCE = 256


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
    now = times.now()
    with db.read() as tx:
        every, instances = memories.every(tx), links.targets(tx, links.INSTANCE_OF)
        unlinked = list(passages.first_after(tx, properties.counter(tx, LINKED_UP_TO), NO_LIMIT).items())
    assessments, schemas = assessing.assess(every)
    live = [memory for memory in every if memory.id in assessments and memory.archived_at is None]
    changed = [memory for memory in live if memory.assessment != assessments[memory.id]]
    if not dry_run:
        for batch in batches(changed):
            with db.write() as tx:
                memories.assess(tx, {memory: assessments[memory.id] for memory in batch})
        _link_to_schemas(db, every, schemas, instances)
        _link_texts(db, nearest, unlinked, progress)
        with db.write() as tx:
            properties.put(tx, last_decay_run=str(now))
            if changed or unlinked:
                audit.record(tx, actor, "decay", kb_id)
    signals = {memory: memory.signals(now, assessments[memory.id]) for memory in live}
    values = {memory: strength.value(own, now, half_life_days) for memory, own in signals.items()}
    stages = Counter(strength.stage_of(own, now) for own in signals.values())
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
    db: Database, every: list[Memory], schemas: dict[str, Memory], stored: dict[str, str]
) -> None:
    wanted = {memory.address: schemas[memory.id].address for memory in every if memory.id in schemas}
    moved = sorted({member for member, _ in wanted.items() ^ stored.items()})
    for batch in batches(moved):
        with db.write() as tx:
            edges = [(member, wanted[member]) for member in batch if member in wanted]
            links.replace_from(tx, batch, links.INSTANCE_OF, edges)


def _link_texts(db: Database, nearest: Nearest, unlinked: list[tuple[int, str]], progress: Progress) -> None:
    done = 0
    for batch in batches(unlinked, _LINKED_AT_ONCE):
        with db.read() as tx:
            records = memories.by_id(tx, [owner_id for _, owner_id in batch]).values()
            found = Associations(tx, nearest).of_texts([each for each in records if not each.merged_into])
        with db.write() as tx:
            links.store(tx, found)
            last_key = batch[-1][0]
            properties.advance(tx, LINKED_UP_TO, max(last_key - properties.counter(tx, LINKED_UP_TO), 0))
        done += len(batch)
        if len(unlinked) > _LINKED_AT_ONCE:
            progress("Linking", done, len(unlinked))
