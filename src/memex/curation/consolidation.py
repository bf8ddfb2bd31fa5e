"""Consolidate: merging memories that say the same, and entities that are one thing under two spellings.

Candidates come from a hash of a memory's words, or from the neighbours of a name in sorted order, so no step
compares all pairs.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from memex.curation import paraphrase
from memex.curation.decay import batches, preview
from memex.curation.paraphrase import Wording
from memex.domain import times
from memex.domain.names import USER, Actor, entity_address
from memex.domain.upkeep import Merge
from memex.graph import edits
from memex.graph.resolution import compatible
from memex.ingest.lifecycle import may_change
from memex.language import entity_names
from memex.storage.curation import memories
from memex.storage.curation.memories import Memory
from memex.storage.database import Database, Transaction, write_or_dry_run
from memex.storage.graph import entities, relations
from memex.storage.graph.entities import EntityRow
from memex.storage.operations import audit
from memex.storage.records import archive
from memex.storage.search import vectors

_MERGED_KINDS = ("episode", "message", "fact")
# Shorter turns are never merged: "Yes, do that" means something else each time.
_MIN_TURN_WORDS = 5
_MAX_COMPARED = 8


class _Pair(NamedTuple):
    survivor: Memory
    merged: Memory
    score: float


def merge_duplicates(
    db: Database, actor: Actor, threshold: float, by_meaning: bool, dry_run: bool
) -> tuple[int, list[Merge]]:
    """Merge memories that say the same. Return the number of pairs scored, and the merges."""
    with db.read() as tx:
        candidates, pairs = _find_duplicates(
            tx, actor, threshold, vectors.models(tx).answering if by_meaning else None
        )
    if not dry_run:
        pairs = [pair for batch in batches(pairs) for pair in _merge_pairs(db, batch, actor)]
    return candidates, [
        Merge(
            survivor=survivor.address,
            merged=merged.address,
            score=score,
            type="memory",
            survivor_text=preview(survivor),
            merged_text=preview(merged),
        )
        for survivor, merged, score in pairs
    ]


def _find_duplicates(
    tx: Transaction, actor: Actor, threshold: float, model: str | None
) -> tuple[int, list[_Pair]]:
    """Return the number of pairs scored, and those to merge.

    The most trusted memory survives, then the one with the most words, then the latest.
    """
    now, split = times.now(), archive.unmerged_by_hand(tx)
    current = [
        memory
        for memory in memories.current(tx, _MERGED_KINDS, now)
        if len(memory.text) < memories.MAX_TEXT_LENGTH and memory.address not in split
    ]
    worded = [(memory, paraphrase.wording(memory.text)) for memory in reversed(_colliding(current))]
    worded.sort(key=lambda entry: (-entry[0].trust, -len(set(entry[1].order))))
    survivors: dict[int, list[tuple[Memory, Wording]]] = defaultdict(list)
    candidates, pairs = 0, []
    for memory, wording in worded:
        if len(wording.order) < (_MIN_TURN_WORDS if memory.kind == "message" else 1):
            continue
        hashes = _hashes(memory, wording)
        may_merge = memory.trust <= USER and may_change(actor, memory)
        for other, other_wording in survivors.get(hashes[0], ()) if may_merge else ():
            if _can_replace(other, other_wording, memory, wording):
                candidates += 1
                score = _cosine(tx, model, other, memory) or paraphrase.overlap(other_wording, wording)
                if (score := round(min(score, 1.0), 3)) >= threshold:
                    pairs.append(_Pair(other, memory, score))
                    break
        else:
            for key in hashes:
                if len(bucket := survivors[key]) < _MAX_COMPARED:
                    bucket.append((memory, wording))
    return candidates, sorted(pairs, key=lambda pair: (pair.survivor.id, pair.merged.id))


def _colliding(current: list[Memory]) -> list[Memory]:
    """Return the few memories that may have a duplicate. Only hashes are kept meanwhile, to save memory."""
    hashed = [_hashes(memory, paraphrase.wording(memory.text)) for memory in current]
    counts = Counter(hashes[0] for hashes in hashed)
    shared = {key for key, count in counts.items() if count > 1}
    shared.update(key for hashes in hashed for key in hashes[1:] if key in counts)
    return [memory for memory, hashes in zip(current, hashed, strict=True) if not shared.isdisjoint(hashes)]


def _hashes(memory: Memory, wording: Wording) -> tuple[int, ...]:
    context = hash(_context(memory, wording))
    return tuple(context + words_hash for words_hash in wording.hashes())


def _context(memory: Memory, wording: Wording) -> tuple[object, ...]:
    """Return what two duplicates must share besides their words.

    "Yesterday" is the same only on the same day, and "add a test for this" only in the same exchange.
    """
    day = times.day_number(memory.at) if wording.is_relative else None
    return memory.kind, memory.folder, memory.speaker, memory.title, memory.exchange_id, memory.ended_at, day


def _can_replace(survivor: Memory, survivor_wording: Wording, memory: Memory, wording: Wording) -> bool:
    """True if `survivor` says all that `memory` does, and lasts as long.

    An older text cannot replace a newer one, as something may have changed in between.
    """
    lasts = survivor.expires_at is None or (memory.expires_at or 2**63) <= survivor.expires_at
    return (
        lasts
        and memory.at - survivor.at < times.DAY
        and _context(survivor, survivor_wording) == _context(memory, wording)
        and paraphrase.covers(survivor_wording, wording)
    )


def _cosine(tx: Transaction, model: str | None, one: Memory, other: Memory) -> float | None:
    """Return the cosine of two memories' stored vectors, or None if either has none."""
    stored = vectors.of(tx, model, [one.key, other.key]) if model else {}
    if len(stored) < 2:
        return None
    from memex.storage.search.vector_index import from_bytes

    return float(from_bytes(stored[one.key]) @ from_bytes(stored[other.key]))


def _merge_pairs(db: Database, pairs: Sequence[_Pair], actor: Actor) -> list[_Pair]:
    """Merge the pairs, and return those merged. One that has changed meanwhile waits for the next run."""
    with db.write() as tx:
        unchanged = memories.unchanged(tx, [pair.merged for pair in pairs])
        survivors = memories.by_id(tx, {pair.survivor.id for pair in pairs})
        groups = defaultdict(list)
        for pair in pairs:
            survivor = survivors.get(pair.survivor.id)
            is_live = survivor and survivor.key == pair.survivor.key and survivor.archived_at is None
            if is_live and pair.merged.id in unchanged:
                groups[pair.survivor].append(pair)
                audit.record(tx, actor, "merge", pair.merged.address)
        for survivor, group in groups.items():
            archive.merge(tx, survivor.table, [pair.merged.id for pair in group], survivor.id)
    return [pair for group in groups.values() for pair in group]


_NEIGHBOURS = 3
# The least that a typo scores, however short the name.
_MIN_TYPO_SCORE = 0.95


@dataclass
class EntityMerges:
    candidates: int = 0
    pairs: list[Merge] = field(default_factory=list)
    relations_fixed: int = 0
    relations_deduped: int = 0


def merge_entities(db: Database, actor: Actor, threshold: float, dry_run: bool) -> EntityMerges:
    """Merge the entities that are one thing under two spellings."""
    result = EntityMerges()
    with db.read() as tx:
        names, split, declined = (
            entities.all_names(tx),
            archive.unmerged_by_hand(tx),
            archive.declined_merges(tx),
        )
    scores = {}
    for one, other in _neighbouring_names(names):
        addresses = entity_address(one.id), entity_address(other.id)
        if split.isdisjoint(addresses) and (score := _name_similarity(one, other)):
            scores[one.id, other.id] = score
    result.candidates = len(scores)
    if chosen := [(pair, score) for pair, score in sorted(scores.items()) if score >= threshold]:
        with write_or_dry_run(db, dry_run) as tx:
            for pair, score in chosen:
                _merge_entity_pair(tx, pair, score, declined, actor, result)
    return result


def _neighbouring_names(names: list[tuple[str, EntityRow]]) -> Iterator[tuple[EntityRow, EntityRow]]:
    """Yield the pairs of similar names that are close when sorted, forwards or backwards."""
    for direction in (1, -1):
        ordered = sorted(names, key=lambda named: (named[1].scope or "", named[0][::direction], named[1].id))
        for number, (key, one) in enumerate(ordered):
            for other_key, other in ordered[number + 1 : number + 1 + _NEIGHBOURS]:
                if one.canonical_id != other.canonical_id and entity_names.may_be_alike(key, other_key):
                    yield (one, other) if one.id < other.id else (other, one)


def _name_similarity(one: EntityRow, other: EntityRow) -> float:
    """Return how alike two entities' names are, from 0 to 1.

    Only the words that differ count, so that a long shared surname does not make two people one.
    """
    from rapidfuzz import fuzz

    if "event" in (one.type, other.type) or not compatible(one, other):
        return 0.0
    if entity_names.key_of(one.name) == entity_names.key_of(other.name):
        return 1.0
    if (verdict := entity_names.likeness(one.name, other.name)) == "apart":
        return 0.0
    first, second = entity_names.differing_words(one.name, other.name)
    ratio = round(fuzz.ratio(first, second) / 100, 3)
    if verdict == "same":
        return max(ratio, _MIN_TYPO_SCORE)
    # Another beginning or ending is another word: interpersonal and intrapersonal, Daniel and Daniela.
    has_same_ends = first[:5] == second[:5] and first[-2:] == second[-2:]
    return ratio if has_same_ends and len(second) - len(first) <= 1 else 0.0


def _merge_entity_pair(
    tx: Transaction,
    pair: tuple[str, str],
    score: float,
    declined: set[frozenset[str]],
    actor: Actor,
    result: EntityMerges,
) -> None:
    """Merge the newer entity into the older, unless a person declined that, and add it to `result`."""
    rows = entities.by_id(tx, {row.canonical_id for row in entities.by_id(tx, pair).values()})
    if len(rows) < 2:
        return
    survivor, loser = (rows[entity_id] for entity_id in sorted(rows))
    addresses = entity_address(survivor.id), entity_address(loser.id)
    if frozenset(addresses) in declined or not compatible(loser, survivor):
        return
    moved, existing = (relations.count(tx, relations.touching(entity.id)) for entity in (loser, survivor))
    edits.merge(tx, loser, survivor, actor)
    result.relations_fixed += moved
    result.relations_deduped += min(
        moved + existing - relations.count(tx, relations.touching(survivor.id)), moved
    )
    result.pairs.append(
        Merge(
            survivor=addresses[0],
            merged=addresses[1],
            score=score,
            type="entity",
            survivor_text=survivor.name,
            merged_text=loser.name,
        )
    )
