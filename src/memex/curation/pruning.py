"""Prune: archiving what is weak or expired and not needed, and restoring records from the archive."""

import math
from collections import defaultdict
from collections.abc import Iterable

from memex.curation import decay
from memex.curation.decay import batches, change_of, evidence_of, why_weak
from memex.domain import times, upkeep
from memex.domain.errors import InvalidInputError
from memex.domain.names import AGENT, Actor, entity_address, fact_address, id_in, source_address
from memex.domain.upkeep import MEMORY_KINDS, Change, Pruned, Signals, Strength
from memex.graph import edits, resolution
from memex.graph.descriptions import sentence
from memex.ingest.lifecycle import may_change
from memex.storage import verdicts
from memex.storage.curation import memories
from memex.storage.curation.memories import Memory
from memex.storage.database import NO_LIMIT, Database, Transaction
from memex.storage.graph import entities, relations
from memex.storage.graph.entities import EntityRow
from memex.storage.graph.relations import RelationRow
from memex.storage.operations import audit
from memex.storage.records import archive, lookup, sources
from memex.storage.records.sources import SourceRow


def prune(
    db: Database, kb_id: str, actor: Actor, *, threshold: float, half_life_days: float, dry_run: bool
) -> Pruned:
    """Archive what is weak or expired, unless something that stays needs it."""
    with db.read() as tx:
        plan = _Plan(tx, actor, threshold, half_life_days)
    archived = list(plan.to_archive.values()) if dry_run else _apply(db, plan, actor)
    return Pruned(
        kb_id=kb_id,
        dry_run=dry_run,
        threshold=threshold,
        pruned=len(archived),
        archived=archived,
        spared=plan.spared,
    )


def _apply(db: Database, plan: "_Plan", actor: Actor) -> list[Change]:
    """Archive what the plan chose, except what has changed since, or rests on something that has."""
    archived: list[Change] = []
    for batch in batches(list(plan.to_archive)):
        with db.write() as tx:
            bases = {record_id: plan.basis_of(record_id) for record_id in batch}
            unchanged = memories.unchanged(tx, {memory for basis in bases.values() for memory in basis})
            ids = [
                record_id
                for record_id, basis in bases.items()
                if all(memory.id in unchanged for memory in basis)
            ]
            archive.archive_records(tx, ids)
            for record_id in ids:
                audit.record(tx, actor, "archive", plan.to_archive[record_id].uri)
        archived += [plan.to_archive[record_id] for record_id in ids]
    return archived


class _Plan:
    """Chooses what to archive, and what to spare.

    The signals are computed afresh and not stored, so a prune needs no decay first and changes no ranking.
    """

    def __init__(self, tx: Transaction, actor: Actor, threshold: float, half_life_days: float) -> None:
        self._tx, self._actor, self._now = tx, actor, times.now()
        self._threshold, self._half_life = threshold, half_life_days
        every = memories.get_all(tx)
        self._memories = {memory.id: memory for memory in every}
        self._assessments = decay.assess(every).assessments
        self._stating, self._naming = memories.records_by_relation(tx), memories.records_by_entity(tx)
        self._chosen_memories: dict[str, Change] = {}
        self.spared: list[Change] = []
        for memory in every:
            self._judge(memory)
        holding = relations.newest(tx, relations.holding_at(self._now), NO_LIMIT, 0)
        weak_relations = self._weak_relations(holding)
        staying = [row for row in holding if row.id not in weak_relations]
        self._spare_what_is_needed(staying)
        # Memories come last: whether a relation or entity may go is checked against them as they were.
        self.to_archive = weak_relations | self._unconnected_entities(staying) | self._chosen_memories

    def basis_of(self, record_id: str) -> list[Memory]:
        """Return the memories on which the choice to archive a memory, relation or entity rests."""
        ids = [record_id] if record_id in self._chosen_memories else self._stating.get(record_id, [])
        return [
            self._memories[memory_id]
            for memory_id in ids or self._naming.get(record_id, [])
            if memory_id in self._memories
        ]

    def _signals(self, memory: Memory) -> Signals:
        return memory.signals(self._now, self._assessments.get(memory.id))

    def _moment(self, signals: Signals, listed_at: int | None) -> int:
        """Return the time at which to measure strength.

        Being listed by a search is not a use, but prune counts only the idle time since then.
        """
        last_use = max(signals.began_at, signals.used_at or 0)
        return self._now - max((listed_at or 0) - last_use, 0)

    def _judge(self, memory: Memory) -> None:
        """Choose a memory for the archive if it has expired or is too weak."""
        if memory.archived_at is not None or not may_change(self._actor, memory):
            return
        if memory.expires_at is not None and memory.expires_at <= self._now:
            self._chosen_memories[memory.id] = change_of(
                memory, f"it expired at {times.local_time(memory.expires_at)}"
            )
        elif self._fades(memory.id):
            signals = self._signals(memory)
            moment = self._moment(signals, memory.listed_at)
            if upkeep.compute_strength(signals, moment, self._half_life) < self._threshold:
                parts = upkeep.explain_strength(signals, moment, self._half_life)
                self._chosen_memories[memory.id] = change_of(memory, why_weak(parts), parts)

    def _fades(self, record_id: str) -> bool:
        """True for a memory of agent trust and of a kind that loses strength."""
        memory = self._memories.get(record_id)
        return memory is not None and memory.trust == AGENT and memory.kind in MEMORY_KINDS

    def _stays(self, record_id: str) -> bool:
        memory = self._memories.get(record_id)
        return memory is None or (memory.archived_at is None and record_id not in self._chosen_memories)

    def _survivors_of(self, record_ids: Iterable[str]) -> list[str]:
        """Return the ids without repeats, each merged duplicate's replaced by its survivor's."""
        known = self._memories
        return list(
            {
                (record_id in known and known[record_id].merged_into) or record_id: None
                for record_id in record_ids
            }
        )

    def _weak_relations(self, holding: list[RelationRow]) -> dict[str, Change]:
        """Return the relations that are too weak. Copies in several folders are judged together."""
        copies = defaultdict(list)
        for row in holding:
            copies[row.subject_id, row.predicate, row.object_id].append(row)
        weak: dict[RelationRow, Strength] = {}
        for rows in copies.values():
            owners = self._survivors_of(owner for row in rows for owner in self._stating.get(row.id, ()))
            if not owners or any(row.trust > AGENT for row in rows) or not all(map(self._fades, owners)):
                continue
            evidence = [self._memories[owner] for owner in owners]
            signals = upkeep.pool_signals(list(map(self._signals, evidence)))
            moment = self._moment(signals, max(memory.listed_at or 0 for memory in evidence))
            weight = 1 - math.prod(1 - row.weight for row in rows)
            parts = upkeep.explain_strength(signals, moment, self._half_life, weight)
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
        """Keep the last evidence of each fact and relation that stays, and what changed such a record.

        Sparing one memory can make another needed, so this repeats until nothing more is spared.
        """
        cited, changed = memories.cited_sources(self._tx), verdicts.changed_owners(self._tx, self._now)
        for row in staying:
            self._spare_one(self._stating.get(row.id, ()), f"the last evidence of {fact_address(row.id)}")
        while True:
            before = len(self.spared)
            for fact_id, source_ids in cited.items():
                fact = self._memories.get(fact_id)
                holds = fact and (fact.ended_at is None or times.instant(fact.ended_at) > self._now)
                if holds and all(map(self._stays, self._survivors_of([fact_id]))):
                    self._spare_one(source_ids, f"the last evidence of {fact_address(fact_id)}")
            for earlier_id, later_id in changed:
                if earlier_id in self._memories and all(map(self._stays, self._survivors_of([earlier_id]))):
                    self._spare_one([later_id], f"it changed {self._memories[earlier_id].address}")
            if len(self.spared) == before:
                return

    def _spare_one(self, record_ids: Iterable[str], reason: str) -> None:
        """Keep the latest of these memories, if all of them would otherwise be archived."""
        ids = self._survivors_of(record_ids)
        if not any(map(self._stays, ids)) and (
            chosen := [record_id for record_id in ids if record_id in self._chosen_memories]
        ):
            change = self._chosen_memories.pop(
                max(chosen, key=lambda record_id: (self._memories[record_id].at, record_id))
            )
            self.spared.append(change_of(self._memories[id_in(change.uri)], reason, change.strength))

    def _unconnected_entities(self, staying: list[RelationRow]) -> dict[str, Change]:
        """Return the entities that would be left with no relation and no record that names them."""
        connected = {end for row in staying for end in (row.subject_id, row.object_id)}
        alone = [
            entity_id
            for entity_id, owners in self._naming.items()
            if entity_id not in connected and not any(map(self._stays, self._survivors_of(owners)))
        ]
        reason = "it has no relation, and only archived records name it"
        return {
            row.id: Change(uri=entity_address(row.id), type="entity", text=row.name, reason=reason)
            for row in entities.by_id(self._tx, alone).values()
        }


_ADDRESSES = {
    "sources": source_address,
    "facts": fact_address,
    "relations": fact_address,
    "entities": entity_address,
}


def list_archived(tx: Transaction, limit: int, offset: int) -> list[Change]:
    """Return one page of the memories that prune archived."""
    ids = [*archive.pruned(tx, "sources"), *archive.pruned(tx, "facts")][offset : offset + limit]
    by_id = memories.by_id(tx, ids)
    return [
        change_of(by_id[record_id], f"archived at {times.local_time(by_id[record_id].archived_at or 0)}")
        for record_id in ids
    ]


def restore_all(tx: Transaction, actor: Actor, dry_run: bool) -> list[str]:
    """Restore all that prune archived, and return the addresses. Merges are not undone."""
    addresses = [
        address(record_id) for table, address in _ADDRESSES.items() for record_id in archive.pruned(tx, table)
    ]
    if not dry_run:
        archive.restore(tx, list(map(id_in, addresses)))
        for address in addresses:
            audit.record(tx, actor, "unarchive", address)
    return addresses


def restore(tx: Transaction, uri: str, actor: Actor, dry_run: bool) -> list[str]:
    """Undo the archiving or merging of one record, and return its address if there was anything to undo."""
    if derived := resolution.find_record(tx, uri):
        member = entities.by_id(tx, [id_in(uri.strip())]).get(id_in(uri.strip()))
        if member and member.merged_into:
            if not dry_run:
                edits.unmerge(tx, member, actor)
            return [entity_address(member.id)]
        if derived.archived_at is None:
            return []
        address = (entity_address if isinstance(derived, EntityRow) else fact_address)(derived.id)
        # Restore its latest evidence too, or the next prune would archive it again.
        evidence = [memory.merged_into or memory.id for memory in evidence_of(tx, derived)[-1:]]
        if not dry_run:
            archive.restore(tx, [derived.id, *evidence])
            audit.record(tx, actor, "unarchive", address)
        return [address]
    record = lookup.owner_at(tx, uri)
    if record.forgotten_at is not None:
        raise InvalidInputError(f"{uri} was forgotten, not archived; read --history shows its text")
    if record.archived_at is None:
        return []
    if not dry_run:
        if isinstance(record, SourceRow) and (record.expires_at or times.now() + 1) <= times.now():
            sources.change(tx, record.id, expires_at=None)
            edits.follow_owner(tx, record.id)
        archive.restore(tx, [record.id])
        audit.record(tx, actor, "unmerge" if record.merged_into else "unarchive", lookup.address_of(record))
    return [lookup.address_of(record)]
