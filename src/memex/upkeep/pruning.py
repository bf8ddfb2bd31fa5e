"""Prune: choosing what is weak or expired and not needed, and moving it to the archive."""

import math
from collections import defaultdict
from collections.abc import Iterable

from memex.domain import strength, times
from memex.domain.names import entity_address, fact_address, id_in
from memex.domain.strength import Signals, Strength
from memex.domain.upkeep import MEMORY_KINDS, Change, Pruned
from memex.domain.vocabulary import AGENT, Actor
from memex.graph.describing import sentence
from memex.ingest.permissions import may_change
from memex.storage import archive, audit, entities, memories, relations
from memex.storage.database import NO_LIMIT, Database, Transaction
from memex.storage.memories import Memory
from memex.storage.relations import RelationRow
from memex.upkeep import assessing
from memex.upkeep.changes import batches, change_of, why_weak


def prune(
    db: Database, kb_id: str, actor: Actor, *, threshold: float, half_life_days: float, dry_run: bool
) -> Pruned:
    with db.read() as tx:
        plan = _Plan(tx, actor, threshold, half_life_days)
    archived = list(plan.going.values()) if dry_run else _apply(db, plan, actor)
    return Pruned(
        kb_id=kb_id,
        dry_run=dry_run,
        threshold=threshold,
        pruned=len(archived),
        archived=archived,
        spared=plan.spared,
    )


def _apply(db: Database, plan: "_Plan", actor: Actor) -> list[Change]:
    """What anyone has touched since the plan was made stays, and so does whatever rests on it."""
    archived: list[Change] = []
    for batch in batches(list(plan.going)):
        with db.write() as tx:
            grounds = {each: plan.grounds(each) for each in batch}
            still = memories.unchanged(tx, {memory for own in grounds.values() for memory in own})
            ids = [each for each, own in grounds.items() if all(memory.id in still for memory in own)]
            archive.put(tx, ids)
            for record_id in ids:
                audit.record(tx, actor, "archive", plan.going[record_id].uri)
        archived += [plan.going[record_id] for record_id in ids]
    return archived


class _Plan:
    """The signals are worked out afresh and not stored, so a prune needs no decay and changes no rank."""

    def __init__(self, tx: Transaction, actor: Actor, threshold: float, half_life_days: float) -> None:
        self._tx, self._actor, self._now = tx, actor, times.now()
        self._threshold, self._half_life = threshold, half_life_days
        every = memories.every(tx)
        self._memories = {memory.id: memory for memory in every}
        self._assessments = assessing.assess(every).assessments
        self._stating, self._naming = memories.stating(tx), memories.naming(tx)
        self._going: dict[str, Change] = {}
        self.spared: list[Change] = []
        for memory in every:
            self._judge(memory)
        holding = relations.newest(tx, relations.holding_at(self._now), NO_LIMIT, 0)
        weak_relations = self._weak_relations(holding)
        staying = [row for row in holding if row.id not in weak_relations]
        self._spare_what_is_needed(staying)
        # Memories come last: whether a relation or entity may go is checked against them as they were.
        self.going = weak_relations | self._unconnected_entities(staying) | self._going

    def grounds(self, record_id: str) -> list[Memory]:
        """The memories on whose state the verdict on a memory, relation or entity rests."""
        ids = [record_id] if record_id in self._going else self._stating.get(record_id, [])
        return [
            self._memories[each] for each in ids or self._naming.get(record_id, []) if each in self._memories
        ]

    def _signals(self, memory: Memory) -> Signals:
        return memory.signals(self._now, self._assessments.get(memory.id))

    def _moment(self, signals: Signals, listed_at: int | None) -> int:
        """Being listed by a search is no use, but prune counts only the idle time since."""
        last_use = max(signals.began_at, signals.used_at or 0)
        return self._now - max((listed_at or 0) - last_use, 0)

    def _judge(self, memory: Memory) -> None:
        if memory.archived_at is not None or not may_change(self._actor, memory):
            return
        if memory.expires_at is not None and memory.expires_at <= self._now:
            self._going[memory.id] = change_of(memory, f"it expired at {times.rfc3339(memory.expires_at)}")
        elif self._fades(memory.id):
            signals = self._signals(memory)
            moment = self._moment(signals, memory.listed_at)
            if strength.value(signals, moment, self._half_life) < self._threshold:
                parts = strength.explained(signals, moment, self._half_life)
                self._going[memory.id] = change_of(memory, why_weak(parts), parts)

    def _fades(self, record_id: str) -> bool:
        memory = self._memories.get(record_id)
        return memory is not None and memory.trust == AGENT and memory.kind in MEMORY_KINDS

    def _stays(self, record_id: str) -> bool:
        memory = self._memories.get(record_id)
        return memory is None or (memory.archived_at is None and record_id not in self._going)

    def _standing_for(self, record_ids: Iterable[str]) -> list[str]:
        """A duplicate's survivor stands in its place."""
        known = self._memories
        return list({(each in known and known[each].merged_into) or each: None for each in record_ids})

    def _weak_relations(self, holding: list[RelationRow]) -> dict[str, Change]:
        """Twins, the same relation in several folders, are judged as one with their joint weight."""
        twins = defaultdict(list)
        for row in holding:
            twins[row.subject_id, row.predicate, row.object_id].append(row)
        weak: dict[RelationRow, Strength] = {}
        for rows in twins.values():
            owners = self._standing_for(each for row in rows for each in self._stating.get(row.id, ()))
            if not owners or any(row.trust > AGENT for row in rows) or not all(map(self._fades, owners)):
                continue
            evidence = [self._memories[each] for each in owners]
            signals = strength.pooled(list(map(self._signals, evidence)))
            moment = self._moment(signals, max(each.listed_at or 0 for each in evidence))
            weight = 1 - math.prod(1 - row.weight for row in rows)
            parts = strength.explained(signals, moment, self._half_life, weight)
            if parts.value < self._threshold:
                weak |= dict.fromkeys(rows, parts)
        ends = entities.by_id(self._tx, {end for row in weak for end in (row.subject_id, row.object_id)})
        names = {entity_id: entity.name for entity_id, entity in ends.items()}
        return {
            row.id: Change(
                uri=fact_address(row.id),
                type="relation",
                text=sentence(row, names),
                reason=why_weak(parts),
                strength=parts,
            )
            for row, parts in weak.items()
        }

    def _spare_what_is_needed(self, staying: list[RelationRow]) -> None:
        """Sparing one memory can make another needed, so this goes on until nothing more is."""
        cited, enders = memories.cited_sources(self._tx), memories.enders(self._tx)
        for row in staying:
            self._spare_one(self._stating.get(row.id, ()), f"the last evidence of {fact_address(row.id)}")
        while True:
            before = len(self.spared)
            for fact_id, source_ids in cited.items():
                fact = self._memories.get(fact_id)
                holds = fact and (fact.ended_at is None or fact.ended_at > self._now)
                if holds and all(map(self._stays, self._standing_for([fact_id]))):
                    self._spare_one(source_ids, f"the last evidence of {fact_address(fact_id)}")
            for ended in enders:
                if any(map(self._stays, self._standing_for(self._stating.get(ended["relation_id"], ())))):
                    reason = f"it ended {fact_address(ended['relation_id'])}, which is still stated"
                    self._spare_one([ended["owner_id"]], reason)
            if len(self.spared) == before:
                return

    def _spare_one(self, record_ids: Iterable[str], reason: str) -> None:
        ids = self._standing_for(record_ids)
        if not any(map(self._stays, ids)) and (going := [each for each in ids if each in self._going]):
            change = self._going.pop(max(going, key=lambda each: (self._memories[each].at, each)))
            self.spared.append(change_of(self._memories[id_in(change.uri)], reason, change.strength))

    def _unconnected_entities(self, staying: list[RelationRow]) -> dict[str, Change]:
        connected = {end for row in staying for end in (row.subject_id, row.object_id)}
        alone = [
            entity_id
            for entity_id, owners in self._naming.items()
            if entity_id not in connected and not any(map(self._stays, self._standing_for(owners)))
        ]
        reason = "it has no relation, and only archived records name it"
        return {
            row.id: Change(uri=entity_address(row.id), type="entity", text=row.name, reason=reason)
            for row in entities.by_id(self._tx, alone).values()
        }
