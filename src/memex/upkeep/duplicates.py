"""Merging memories that say the same. Candidates come from a hash of their words, so it takes linear time."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from memex.domain import times
from memex.domain.upkeep import Merge
from memex.domain.vocabulary import USER, Actor
from memex.ingest.permissions import may_change
from memex.storage import archive, audit, memories, vectors
from memex.storage.database import Database, Transaction
from memex.storage.memories import Memory
from memex.upkeep import sameness
from memex.upkeep.changes import batches, preview
from memex.upkeep.sameness import Wording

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
    now, split = times.now(), archive.split_by_hand(tx)
    current = [
        memory
        for memory in memories.current(tx, _MERGED_KINDS, now)
        if len(memory.text) < memories.LONGEST_TEXT and memory.address not in split
    ]
    worded = [(memory, sameness.wording(memory.text)) for memory in reversed(_colliding(current))]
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
                score = _cosine(tx, model, other, memory) or sameness.overlap(other_wording, wording)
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
    hashed = [_hashes(memory, sameness.wording(memory.text)) for memory in current]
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
    day = memory.at // times.DAY if wording.is_relative else None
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
        and sameness.covers(survivor_wording, wording)
    )


def _cosine(tx: Transaction, model: str | None, one: Memory, other: Memory) -> float | None:
    """Return the cosine of two memories' stored vectors, or None if either has none."""
    stored = vectors.of(tx, model, [one.key, other.key]) if model else {}
    if len(stored) < 2:
        return None
    from memex.storage.vector_index import from_bytes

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
