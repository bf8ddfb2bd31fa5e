"""Decay: computing each memory's signals from its wording and neighbours, and its strength from them.

The functions that describe a memory for a report, and split writes into batches, serve prune and
consolidate too.
"""

import heapq
import math
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from memex.domain import times, upkeep
from memex.domain.names import Actor
from memex.domain.records import Progress
from memex.domain.upkeep import MEMORY_KINDS, SCHEMA_MEMBERS, Change, Decayed, Strength
from memex.graph import resolution
from memex.search.channels.link_expansion import LINKED_UP_TO, Associations, Nearest
from memex.storage import filters, properties, scopes
from memex.storage.curation import memories
from memex.storage.curation.memories import Assessment, Memory
from memex.storage.database import NO_LIMIT, Database, Transaction
from memex.storage.graph import claims, entities
from memex.storage.graph.entities import EntityRow
from memex.storage.graph.relations import RelationRow
from memex.storage.operations import audit
from memex.storage.records import links, lookup, passages
from memex.text import terms
from memex.text.tokens import one_line_preview
from memex.text.words import STOP_WORDS

Item = TypeVar("Item")

_PREVIEW_LENGTH = 100
_BATCH_SIZE = 2000


def preview(memory: Memory) -> str:
    return one_line_preview(memory.title or memory.text, _PREVIEW_LENGTH)


def change_of(memory: Memory, reason: str, parts: Strength | None = None) -> Change:
    """Describe a memory for a report, with the reason for acting on it."""
    return Change(uri=memory.address, type=memory.kind, text=preview(memory), reason=reason, strength=parts)


def why_weak(parts: Strength) -> str:
    """Return the causes of a low strength, in words."""
    causes = [f"idle for {parts.idle_days:,.0f} days"]
    if parts.interference < 1:
        causes.append("crowded out by similar memories")
    if parts.gating < 1:
        causes.append("one of many alike on the same day")
    return ", ".join(causes)


def batches(items: Sequence[Item], size: int = _BATCH_SIZE) -> Iterator[Sequence[Item]]:
    """Split items into batches of one transaction each, so that other writers are not kept waiting."""
    return (items[start : start + size] for start in range(0, len(items), size))


_SALIENT = re.compile(
    r"(?i)\b(?:decided|decision|chose|agreed|settled on|from now on|going forward|switched to"
    r"|we(?:'ll| will) (?:use|go with)|let's (?:use|go with)|prefers?|always|never|must"
    r"|correction|corrected|i was wrong|that(?:'s| is| was) (?:wrong|incorrect)|turn(?:s|ed) out"
    r"|(?:fixed|solved|resolved)\b[^\n]{0,80}\bby|root cause|the fix (?:is|was)|workaround)\b"
    r"|^(?:no|actually),"
)
# Only ASCII letters belong to a number: in a script without spaces, the whole sentence would.
_NUMBERED = re.compile(r"(?:(?a:\b)[a-zA-Z_]*)?\d[\da-zA-Z_.:-]*")
_CAPITALISED = re.compile(r"\b[A-ZÀ-ÞΑ-ΩА-Я]\w+")
_NUMBER = "0"
_MAX_ASSESSED_LENGTH = 1000
# The salience of a fact that is no decision, and of wording unlike all before it.
_FACT_SALIENCE, _NOVELTY_SALIENCE = 0.5, 0.4
# An older memory interferes less than a newer one, which may well have replaced this.
_OLDER_FACTOR = 0.5
_OTHER_NAME_FACTOR = 0.5
_PROBES, _POSTINGS = 4, 5
_MIN_PATTERN_SPAN = 7 * times.DAY


class Assessed(NamedTuple):
    """Each memory's assessment, and the memory that represents each member of a pattern. Both are by id."""

    assessments: dict[str, Assessment]
    schemas: dict[str, Memory]


@dataclass(slots=True, eq=False)
class _Group:
    """The memories of one folder that have the same words, numbers aside.

    Each `to_` field is the highest similarity to such another group.
    """

    words: frozenset[str]
    names: frozenset[str]
    memories: list[Memory] = field(default_factory=list)
    norm: float = 0.0
    max_uses: int = 0
    to_older: float = 0.0
    to_newer: float = 0.0
    to_more_used: float = 0.0


def assess(all_memories: Sequence[Memory]) -> Assessed:
    """Compute each memory's interference, salience and burst penalty. The memories come oldest first.

    It takes linear time. Archived memories take part, so that a prune does not change what the next one sees.
    """
    groups: dict[str, dict[frozenset[str], _Group]] = defaultdict(dict)
    burst_keys: dict[str, tuple[object, ...]] = {}
    for memory in all_memories:
        if memory.kind in MEMORY_KINDS and not memory.merged_into:
            wording = _terms_of(memory.text)
            words = frozenset(wording)
            if not (group := groups[memory.folder].get(words)):
                names = frozenset(
                    _terms_of(" ".join(_CAPITALISED.findall(memory.text[:_MAX_ASSESSED_LENGTH])))
                )
                group = groups[memory.folder][words] = _Group(words, names)
            group.memories.append(memory)
            group.max_uses = max(group.max_uses, memory.uses)
            burst_keys[memory.id] = (memory.folder, times.day_number(memory.at), *wording[:2])
    bursts = Counter(burst_keys.values())
    burst_of = {memory_id: bursts[burst_key] for memory_id, burst_key in burst_keys.items()}
    result = Assessed({}, {})
    for in_folder in groups.values():
        _compare(
            sorted(in_folder.values(), key=lambda group: (group.memories[-1].at, group.memories[-1].key))
        )
        for group in in_folder.values():
            result.assessments.update(_assess_group(group, burst_of))
            if _is_a_pattern(group):
                result.schemas.update((member.id, group.memories[-1]) for member in group.memories[:-1])
    return result


def _terms_of(text: str) -> list[str]:
    """Return a text's terms without stop words, and with every number as 0."""
    return [
        word.term
        for word in terms.words(_NUMBERED.sub(_NUMBER, text[:_MAX_ASSESSED_LENGTH]))
        if word.text not in STOP_WORDS
    ]


def _compare(oldest_first: list[_Group]) -> None:
    """Set each group's similarities, against the latest few that share one of its rarest words."""
    counts = Counter(word for group in oldest_first for word in group.words)
    weights = {word: math.log(1 + len(oldest_first) / count) ** 2 for word, count in counts.items()}
    latest: dict[str, deque[_Group]] = defaultdict(lambda: deque(maxlen=_POSTINGS))
    for group in oldest_first:
        group.norm = math.sqrt(math.fsum(map(weights.__getitem__, group.words)))
        probes = sorted((counts[word], word) for word in group.words if word in latest)[:_PROBES]
        for older in {older for _, word in probes for older in latest[word]}:
            shared = math.fsum(map(weights.__getitem__, group.words & older.words))
            similarity = shared / (group.norm * older.norm)
            older.to_newer = max(older.to_newer, similarity * _overlap_factor(group, older))
            similarity *= _overlap_factor(older, group)
            group.to_older = max(group.to_older, similarity)
            if older.max_uses > group.max_uses:
                group.to_more_used = max(group.to_more_used, similarity)
        for word in group.words:
            latest[word].append(group)


def _overlap_factor(group: _Group, other: _Group) -> float:
    """Return how far one group can replace another. The same sentence about another name counts less."""
    return 1.0 if other.names <= group.words else _OTHER_NAME_FACTOR


def _is_a_pattern(group: _Group) -> bool:
    """True if the same words were stored often enough, and over a long enough time."""
    first, last = group.memories[0], group.memories[-1]
    return (
        bool(group.words) and len(group.memories) > SCHEMA_MEMBERS and last.at - first.at >= _MIN_PATTERN_SPAN
    )


def _assess_group(group: _Group, burst_of: dict[str, int]) -> Iterator[tuple[str, Assessment]]:
    """Yield the id and the assessment of each memory in a group."""
    last = group.memories[-1]  # It has the newest values, so only it counts as novel.
    for memory in group.memories:
        sedation = _ramp(burst_of[memory.id], 2, 8)
        novelty = 1 - _ramp(group.to_older, 0.3, 0.7) if memory is last and len(group.words) > 2 else 0
        salience = _salience(memory)
        if memory is last and _is_a_pattern(group):
            yield memory.id, Assessment(len(group.memories) - 1, 0.0, salience, 0.0)
            continue
        by_newer = _ramp(group.to_newer, 0.4, 0.9) if memory is last else 1.0
        by_more_used = 1.0 if group.max_uses > memory.uses else _ramp(group.to_more_used, 0.4, 0.9)
        if memory is not last and len(group.memories) > SCHEMA_MEMBERS:  # What is said so often is routine.
            salience *= 1 - sedation
        interference = max(by_newer, _OLDER_FACTOR * by_more_used)
        dopamine = max(salience, _NOVELTY_SALIENCE * novelty * (1 - sedation))
        yield memory.id, Assessment(0, round(interference, 2), round(dopamine, 2), round(sedation, 2))


def _salience(memory: Memory) -> float:
    is_settled = memory.kind == "feedback" or memory.category in ("decision", "preference")
    if is_settled or _SALIENT.search(memory.text.replace("’", "'")):
        return 1.0
    return _FACT_SALIENCE if memory.kind == "fact" and memory.category != "task" else 0.0


def _ramp(number: float, low: float, high: float) -> float:
    """Scale a number to 0 at `low` and 1 at `high`, and clamp it."""
    return min(max((number - low) / (high - low), 0.0), 1.0)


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
        all_memories, instances = memories.get_all(tx), links.targets(tx, links.INSTANCE_OF)
        unlinked = list(passages.first_after(tx, properties.counter(tx, LINKED_UP_TO), NO_LIMIT).items())
    if db.scope:  # One mark says how far all scopes are linked. Until then, a read finds the links.
        unlinked = []
    assessments, schemas = assess(all_memories)
    live = [memory for memory in all_memories if memory.id in assessments and memory.archived_at is None]
    changed = [memory for memory in live if memory.assessment != assessments[memory.id]]
    if not dry_run:
        for batch in batches(changed):
            with db.write() as tx:
                memories.save_assessments(tx, {memory: assessments[memory.id] for memory in batch})
        _link_to_schemas(db, all_memories, schemas, instances)
        _link_texts(db, nearest, unlinked, progress)
        with db.write() as tx:
            if not db.scope:
                properties.put(tx, last_decay_run=str(now))
            if changed or unlinked:
                audit.record(tx, actor, "decay", kb_id)
    signals = {memory: memory.signals(now, assessments[memory.id]) for memory in live}
    values = {
        memory: upkeep.compute_strength(inputs, now, half_life_days) for memory, inputs in signals.items()
    }
    stages = Counter(upkeep.stage_of(inputs, now) for inputs in signals.values())
    weakest = {
        memory: upkeep.explain_strength(signals[memory], now, half_life_days)
        for memory in heapq.nsmallest(_WEAKEST_SHOWN, values, key=values.__getitem__)
    }
    return Decayed(
        kb_id=kb_id,
        dry_run=dry_run,
        examined=len(live),
        updated=len(changed),
        weak=sum(value < threshold for value in values.values()),
        linked=len(unlinked),
        stages={stage: stages[stage] for stage in upkeep.MATURATION},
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
        new_links = []
        with db.read() as tx:
            for scope in scopes.of_passages(tx, [key for key, _ in batch]):
                inside = scopes.alone_in(tx, scope)
                records = memories.by_id(inside, [owner_id for _, owner_id in batch]).values()
                new_links += Associations(inside, nearest).of_texts(
                    [record for record in records if not record.merged_into]
                )
        with db.write() as tx:
            links.store(tx, new_links)
            last_key = batch[-1][0]
            properties.advance(tx, LINKED_UP_TO, max(last_key - properties.counter(tx, LINKED_UP_TO), 0))
        done += len(batch)
        if len(unlinked) > _LINK_BATCH_SIZE:
            progress("Linking", done, len(unlinked))


_MAX_EVIDENCE = 200


def strength_at(tx: Transaction, address: str, half_life_days: float) -> Strength | None:
    """Return the strength of the record, entity or relation at an address, or None if it was forgotten."""
    now, derived = times.now(), resolution.find_record(tx, address)
    signals = [memory.signals(now) for memory in memories_at(tx, address)]
    if not signals:
        return None
    weight = derived.weight if isinstance(derived, RelationRow) else 1.0
    return upkeep.explain_strength(
        upkeep.pool_signals(signals) if derived else signals[0], now, half_life_days, weight
    )


def memories_at(tx: Transaction, address: str) -> list[Memory]:
    """Return the record at an address or, for an entity or relation, its evidence."""
    if derived := resolution.find_record(tx, address):
        return evidence_of(tx, derived)
    return list(memories.by_id(tx, [lookup.owner_at(tx, address).id]).values())


def evidence_of(tx: Transaction, derived: EntityRow | RelationRow) -> list[Memory]:
    """Return the latest records that name an entity or state a relation, oldest first."""
    if isinstance(derived, EntityRow):
        rows = entities.mentioning(tx, derived.id, filters.EVERYTHING, _MAX_EVIDENCE)
        owners = {row["owner_id"] for row in rows}
    else:
        owners = {claim.owner_id for claim in claims.of_relation(tx, derived.id, _MAX_EVIDENCE)}
    return sorted(memories.by_id(tx, owners - {None}).values(), key=lambda memory: (memory.at, memory.key))
