"""Carries what no device can derive from the text: merges, aliases, endings, verdicts and an LLM's claims.

Each `apply` function returns False, and changes nothing, if what the decision is about is not here yet.
"""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from memex.domain import times
from memex.domain.names import Actor, digest, entity_address, id_in, is_within
from memex.graph import edits, resolution
from memex.graph.derivation import rederive
from memex.language import entity_names
from memex.language.predicates import Thing
from memex.storage import filters, scopes, verdicts
from memex.storage.curation import reviews
from memex.storage.database import Row, Transaction
from memex.storage.graph import claims, entities
from memex.storage.graph.claims import ClaimRow
from memex.storage.graph.entities import EntityRow
from memex.storage.operations import audit
from memex.storage.records import erasures, passages
from memex.storage.sync import graph_parts
from memex.storage.sync.ledger import CLAIM_UNIT
from memex.storage.sync.record_parts import Parts, kind_of

# The parts of a record, of a claim, and of an entity.
PARDON, VERDICT = "pardon", "verdict"
CLAIM = "claim"
NAME, MERGED_INTO, RETIRED, ALIAS, APART = "name", "merged_into", "retired", "alias", "apart"

# A claim takes these from its record or its replay, or has them under other names when it travels.
_LOCAL_TO_A_CLAIM = ("id", "holder_id", "value_id", "key", "relation_id")
_OF_A_VERDICT = ("at", "until", "whole", "outcome")


def _part_name(kind: str, *key: object) -> str:
    return f"{kind}:{digest(json.dumps(key))[:12]}"


def parts_of_records(tx: Transaction, record_ids: Collection[str]) -> Iterator[tuple[str, str, Any]]:
    """Yield the record, name and value of each undone ending and confirmed verdict."""
    for row in graph_parts.pardons_of(tx, record_ids):
        pair = [graph_parts.claim_reference(tx, row[side]) for side in ("claim_id", "spared_id")]
        if all(pair):
            yield row["owner_id"], _part_name(PARDON, pair), pair
    for row in graph_parts.confirmed_verdicts(tx, record_ids) if record_ids else ():
        pair = [graph_parts.passage_reference(tx, row[side]) for side in ("key", "later_key")]
        start = row["text"].find(row["statement"]) if row["statement"] else -1
        value = {name: row[name] for name in _OF_A_VERDICT}
        value |= {
            "passages": pair,
            "statement": [start, start + len(row["statement"])] if start >= 0 else None,
        }
        yield row["owner_id"], _part_name(VERDICT, pair), value


def apply_to_record(tx: Transaction, part: str, old: Any, new: Any) -> bool:
    """Add, change or remove an undone ending or a confirmed verdict."""
    if kind_of(part) == VERDICT:
        return _apply_verdict(tx, new or old, is_removed=new is None)
    ender, spared = (graph_parts.find_claim(tx, reference) for reference in new or old)
    if not (ender and spared):
        return False
    if new:
        claims.undo_ending(tx, ender, [spared])
        verdicts.remove(tx, *([row.key] if row.key else [] for row in claims.with_id(tx, [ender, spared])))
    else:
        graph_parts.remove_pardon(tx, ender, spared)
    rederive(tx, claims.with_id(tx, [spared]), whole_slots=True)
    return True


def _apply_verdict(tx: Transaction, value: Mapping[str, Any], is_removed: bool) -> bool:
    key, later_key = (graph_parts.find_passage(tx, reference) for reference in value["passages"])
    if not (key and later_key):
        return False
    earlier, later = (passages.entries(tx, [side])[0] for side in (key, later_key))
    if value["statement"] and not is_removed and not graph_parts.is_extracted(tx):
        return False
    verdicts.remove(tx, [key], [later_key])
    if not is_removed:
        statement = earlier.text[slice(*value["statement"])] if value["statement"] else None
        row: Row = {"key": key, "later_key": later_key, "judge": verdicts.CALLER, "statement": statement}
        row |= {"confidence": 1.0}
        verdicts.add(tx, [row | {name: value[name] for name in _OF_A_VERDICT}])
        if statement and value["outcome"] == verdicts.REPLACES:
            edits.end_by_verdict(tx, earlier, statement, later._replace(trust=earlier.trust), value["at"])
    edits.follow_verdicts(tx, [later_key])
    return True


def follow_both_hold(tx: Transaction, review: Row) -> None:
    """Follow an answer that two records both hold, or its withdrawal."""
    later, earlier = (passages.keys_of_owner(tx, id_in(review[side])) for side in ("subject", "other"))
    if reviews.is_declined(tx, review["subject"], review["other"]):
        verdicts.deny(tx, later, earlier)
        edits.follow_verdicts(tx, later)
    elif later and earlier:
        verdicts.undeny(tx, later, earlier)
    rederive(tx, claims.of_passages(tx, [*later, *earlier]), whole_slots=True)


def units(
    tx: Transaction, ids: Collection[str], folders: Sequence[str]
) -> Iterator[tuple[str, str, Parts, bool]]:
    """Yield a unit for each of these claims and entities.

    It is the unit's id, the id here, the parts, and whether it tells only of what is within the folders.
    """
    if not ids:
        return
    for row in graph_parts.sent_claims(tx, ids):
        ends = entities.by_id(tx, [row["holder_id"], row["value_id"]])
        value = {name: row[name] for name in row if name not in _LOCAL_TO_A_CLAIM}
        value["ends"] = [_described(ends[row[side]]) for side in ("holder_id", "value_id")]
        value["passage"] = row["key"] and graph_parts.passage_reference(tx, row["key"])
        yield CLAIM_UNIT + row["id"], row["id"], {CLAIM: value}, is_within(row["folder"], folders)
    for entity in entities.by_id(tx, ids).values():
        parts, others = _parts_of_entity(tx, entity)
        is_within_folders = not folders or all(
            entities.mentioning(tx, row.canonical_id, filters.under_folders(folders), 1)
            for row in (entity, *others)
        )
        yield erasures.entity_hash(*_named(entity)), entity.id, parts, is_within_folders


def _named(entity: EntityRow) -> list[Any]:
    return [entity.scope, entity_names.key_of(entity.name)]


def _described(entity: EntityRow) -> list[Any]:
    return [entity.scope, entity.name, entity.type, entity.type_stated]


def _parts_of_entity(tx: Transaction, entity: EntityRow) -> tuple[Parts, list[EntityRow]]:
    """Return what was decided about an entity, and the other entities that this names."""
    address, parts = entity_address(entity.id), dict[str, Any]({NAME: _named(entity)})
    if entity.retired_at is not None and entity.archived_at is None:
        parts[RETIRED] = True
    for key, alias in graph_parts.aliases_of(tx, entity.id).items():
        parts[_part_name(ALIAS, key)] = alias
    others = list(entities.by_id(tx, list(map(id_in, graph_parts.kept_apart_from(tx, address)))).values())
    parts |= {_part_name(APART, _named(other)): _named(other) for other in others}
    # A merge of two spellings has no line in the audit log. Each device makes those itself.
    if entity.merged_into and any(event.action == "merge" for event in audit.events(tx, address)):
        survivors = entities.by_id(tx, [entity.merged_into]).values()
        for survivor in (row for row in survivors if _named(row) != _named(entity)):
            parts[MERGED_INTO] = _named(survivor)
            others.append(survivor)
    return parts, others


def find_entity(tx: Transaction, named: Sequence[Any]) -> EntityRow | None:
    """Return the entity with this scope and key. Its own name counts before an alias."""
    scope, key = named
    rows = [row for row in entities.named(tx, [key]).get(key, ()) if row.scope == scope]
    return min(rows, key=lambda row: entity_names.key_of(row.name) != key, default=None)


def apply_claim(tx: Transaction, claim_id: str, value: Mapping[str, Any]) -> bool:
    """Store a claim. An LLM's brings its entities, and one that ends a relation waits for them."""
    if held := claims.with_id(tx, [claim_id]):
        if held[0].key is None and held[0].folder != value["folder"]:
            graph_parts.move_claim(tx, claim_id, value["folder"])
            rederive(tx, claims.with_id(tx, [claim_id]), whole_slots=True)
        return True
    key = value["passage"] and graph_parts.find_passage(tx, value["passage"])
    if value["passage"] and not key:
        return False
    things = [Thing(name, kind, bool(stated)) for _, name, kind, stated in value["ends"]]
    scope, keys = value["ends"][0][0], [entity_names.key_of(thing.name) for thing in things]
    if value["extractor"] == "direct" and not all(find_entity(tx, [scope, name]) for name in keys):
        return False
    resolver = resolution.Resolver(scopes.alone_in(tx, scope), keys)
    holder, target = map(resolver.resolve, things)
    if key and value["extractor"] != "direct":
        resolver.save()
        entities.add_mentions(tx, {(holder.id, key): None, (target.id, key): None})
    fields = {name: value[name] for name in value if name not in ("ends", "passage")}
    claims.add(tx, [ClaimRow(id=claim_id, holder_id=holder.id, value_id=target.id, key=key, **fields)])
    if key:
        claims.copy_from_owners(tx, [key])
    rederive(tx, claims.with_id(tx, [claim_id]), whole_slots=True)
    return True


def apply_to_entity(tx: Transaction, entity_id: str, part: str, value: Any, actor: Actor) -> bool:
    """Make one decision about an entity hold here."""
    entity, kind = entities.by_id(tx, [entity_id]).get(entity_id), kind_of(part)
    if entity is None:
        return False
    if kind == RETIRED:
        for member in entities.members(tx, entity.canonical_id) if value else [entity]:
            entities.change(tx, member.id, retired_at=times.now() if value else None, archived_at=None)
    elif kind == ALIAS and value:
        entities.add_alias(tx, entity_names.key_of(value), entity, value)
    elif kind == MERGED_INTO and value is None and entity.merged_into:
        edits.unmerge(tx, entity, actor)
    elif kind in (MERGED_INTO, APART) and value:
        if not (other := find_entity(tx, value)):
            return False
        if kind == APART:
            reviews.decline_any(tx, reviews.MERGE, entity_address(entity.id), entity_address(other.id))
        elif other.id not in (entity.id, entity.merged_into):
            _merge(tx, entity.id, other.id, actor)
    return True


def _merge(tx: Transaction, loser_id: str, survivor_id: str, actor: Actor) -> None:
    """Merge one entity into another, whatever either was merged into here."""

    def row(entity_id: str) -> EntityRow:
        return entities.by_id(tx, [entity_id])[entity_id]

    if row(loser_id).merged_into:
        edits.unmerge(tx, row(loser_id), actor)
    if not entities.by_id(tx, [survivor_id]):  # Only the loser's mentions had kept it.
        return
    if row(survivor_id).canonical_id == loser_id:
        # Two devices merged them in opposite directions, and each must come to the same choice.
        if _named(row(loser_id)) < _named(row(survivor_id)):
            return
        edits.unmerge(tx, row(survivor_id), actor)
    if len(entities.by_id(tx, [loser_id, survivor_id])) == 2:
        edits.merge(tx, row(loser_id), row(row(survivor_id).canonical_id), actor)
        entities.change(tx, loser_id, merged_into=survivor_id)


def delete_entities(tx: Transaction, erased: Mapping[str, int]) -> None:
    """Delete the entities with these hashes, unless they were named again after the time given."""
    for key, entity in entities.all_names(tx, with_retired=True):
        deleted_at = erased.get(erasures.entity_hash(entity.scope, key))
        if deleted_at and not graph_parts.is_mentioned_since(tx, entity.canonical_id, deleted_at):
            edits.delete_entity(tx, entity.canonical_id)
