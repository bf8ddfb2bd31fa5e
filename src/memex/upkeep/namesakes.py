"""Merging entities that are one thing under two spellings. Candidates lie side by side in sorted order."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from memex.domain.names import entity_address
from memex.domain.upkeep import Merge
from memex.domain.vocabulary import Actor
from memex.graph import editing, naming
from memex.graph.resolving import compatible
from memex.storage import archive, entities, relations
from memex.storage.database import Database, Transaction
from memex.storage.entities import EntityRow
from memex.storage.rehearsing import write_or_rehearse

_NEIGHBOURS = 3
# The least that a typo scores, however short the name.
_MIN_TYPO_SCORE = 0.95


@dataclass
class Merged:
    candidates: int = 0
    pairs: list[Merge] = field(default_factory=list)
    relations_fixed: int = 0
    relations_deduped: int = 0


def merge_namesakes(db: Database, actor: Actor, threshold: float, dry_run: bool) -> Merged:
    """Merge the entities that are one thing under two spellings."""
    result = Merged()
    with db.read() as tx:
        names, split, declined = entities.every_name(tx), archive.split_by_hand(tx), archive.kept_apart(tx)
    scores = {}
    for one, other in _neighbouring_names(names):
        addresses = entity_address(one.id), entity_address(other.id)
        if split.isdisjoint(addresses) and (score := _name_similarity(one, other)):
            scores[one.id, other.id] = score
    result.candidates = len(scores)
    if chosen := [(pair, score) for pair, score in sorted(scores.items()) if score >= threshold]:
        with write_or_rehearse(db, dry_run) as tx:
            for pair, score in chosen:
                _merge_entities(tx, pair, score, declined, actor, result)
    return result


def _neighbouring_names(names: list[tuple[str, EntityRow]]) -> Iterator[tuple[EntityRow, EntityRow]]:
    """Yield the pairs of similar names that are close when sorted, forwards or backwards."""
    for direction in (1, -1):
        ordered = sorted(names, key=lambda named: (named[0][::direction], named[1].id))
        for number, (key, one) in enumerate(ordered):
            for other_key, other in ordered[number + 1 : number + 1 + _NEIGHBOURS]:
                if one.canonical_id != other.canonical_id and naming.may_be_alike(key, other_key):
                    yield (one, other) if one.id < other.id else (other, one)


def _name_similarity(one: EntityRow, other: EntityRow) -> float:
    """Return how alike two entities' names are, from 0 to 1.

    Only the words that differ count, so that a long shared surname does not make two people one.
    """
    from rapidfuzz import fuzz

    if "event" in (one.type, other.type) or not compatible(one, other):
        return 0.0
    if naming.key_of(one.name) == naming.key_of(other.name):
        return 1.0
    if (verdict := naming.likeness(one.name, other.name)) == "apart":
        return 0.0
    first, second = naming.differing_words(one.name, other.name)
    ratio = round(fuzz.ratio(first, second) / 100, 3)
    if verdict == "same":
        return max(ratio, _MIN_TYPO_SCORE)
    # Another beginning or ending is another word: interpersonal and intrapersonal, Daniel and Daniela.
    has_same_ends = first[:5] == second[:5] and first[-2:] == second[-2:]
    return ratio if has_same_ends and len(second) - len(first) <= 1 else 0.0


def _merge_entities(
    tx: Transaction,
    pair: tuple[str, str],
    score: float,
    declined: set[frozenset[str]],
    actor: Actor,
    result: Merged,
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
    editing.merge(tx, loser, survivor, actor)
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
