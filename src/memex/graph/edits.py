"""Edits the graph: follows changes to records, merges entities, and ends or restores relations."""

from collections.abc import Collection
from dataclasses import replace

from memex.domain import times
from memex.domain.errors import InvalidInputError, NotAllowedError
from memex.domain.names import AGENT, TRUSTS, Actor, entity_address, fact_address, new_id
from memex.graph import timeline
from memex.graph.derivation import follow_types, rederive, spared
from memex.language import entity_names
from memex.storage import filters, verdicts
from memex.storage.curation import reviews
from memex.storage.database import NO_LIMIT, Transaction
from memex.storage.graph import claims, entities, relations
from memex.storage.graph.claims import ClaimRow
from memex.storage.graph.entities import EntityRow
from memex.storage.graph.relations import RelationRow
from memex.storage.operations import audit
from memex.storage.records import passages
from memex.storage.records.passages import Entry
from memex.text.terms import words

# A decision gives these beside the relation that it decides on, and they end with it.
OF_A_DECISION = ("decided", "about")


def follow_owner(tx: Transaction, owner_id: str) -> None:
    """Update the graph after a source or fact was revised, ended, restored or given another trust."""
    keys = passages.keys_of_owner(tx, owner_id)
    follow_verdicts(tx, keys)
    if before := claims.of_passages(tx, keys):
        claims.copy_from_owners(tx, keys)
        rederive(tx, before)


def follow_verdicts(tx: Transaction, keys: Collection[int]) -> None:
    """Bring these passages' verdicts up to date. What one that has lapsed had ended holds again."""
    verdicts.follow_owners(tx, keys)
    _drop_claims(tx, claims.from_lapsed_verdicts(tx, keys))


def drop_owner(tx: Transaction, owner_id: str) -> None:
    """Remove a source or fact from the graph.

    Call it before its passages are removed. Entities that only it named are deleted, and relations that it
    ended hold again.
    """
    drop_unmentioned(tx, drop_findings(tx, owner_id))


def drop_findings(tx: Transaction, owner_id: str) -> set[str]:
    """Remove the claims and mentions of a source or fact, and return the entities that only it named."""
    keys = passages.keys_of_owner(tx, owner_id)
    _drop_claims(tx, claims.of_passages(tx, keys))
    return entities.unmentioned(tx, entities.remove_mentions(tx, keys))


def drop_unmentioned(tx: Transaction, entity_ids: Collection[str]) -> None:
    """Delete those of these entities that no passage mentions. One that was merged only loses its name."""
    orphans = entities.by_id(tx, entities.unmentioned(tx, entity_ids)) if entity_ids else {}
    for canonical_id in {orphan.canonical_id for orphan in orphans.values()}:
        group = entities.members(tx, canonical_id)
        unmentioned = entities.unmentioned(tx, [member.id for member in group])
        if survivor := next((member for member in group if member.id not in unmentioned), None):
            for member in (member for member in group if member.id in orphans):
                entities.rename_after(tx, member, survivor)
        else:
            delete_entity(tx, canonical_id)


def delete_entity(tx: Transaction, canonical_id: str) -> None:
    """Delete an entity, with those that were merged into it and all claims about them."""
    ids = [member.id for member in entities.members(tx, canonical_id)]
    _drop_claims(tx, claims.involving(tx, ids))
    reviews.close_all(tx, *map(entity_address, ids))
    relations.mark_for_clustering(tx, relations.community_peers(tx, canonical_id, 1), times.now())
    entities.delete(tx, ids)


def retire_entity(tx: Transaction, entity: EntityRow, actor: Actor) -> list[str]:
    """Hide an entity until it is next mentioned, and end its relations. Returns their addresses."""
    above_agents = filters.trusted_above(AGENT)
    if actor.trust == AGENT and entities.mentioning(tx, entity.id, above_agents, 1):
        raise NotAllowedError(f"the user's own records name {entity.name}, so an agent cannot remove it")
    now = times.now()
    live = relations.newest(tx, relations.touching(entity.id) & relations.holding_at(now), NO_LIMIT, 0)
    for relation in live:
        end_relation(tx, relation, actor, now)
    for member in entities.members(tx, entity.id):
        entities.change(tx, member.id, retired_at=now, archived_at=None)
    reviews.close_all(tx, entity_address(entity.id))
    audit.record(tx, actor, "forget", entity_address(entity.id))
    return [fact_address(relation.id) for relation in live]


def end_relation(
    tx: Transaction, relation: RelationRow, actor: Actor, at: int, by: tuple[str, int] | None = None
) -> None:
    """End a relation at the time `at`, by storing a claim that denies it.

    `by` is the id and passage key of a fact that supersedes it. If that fact has lower trust, a conflict
    opens instead.
    """
    if by is None and actor.trust == AGENT < relation.trust:
        raise NotAllowedError(
            f"{fact_address(relation.id)} has {TRUSTS[relation.trust]} trust, so an agent cannot end it; "
            "the user can, with the memex command"
        )
    support = claims.of_relation(tx, relation.id, NO_LIMIT)
    denial = replace(
        support[0],
        id=new_id(),
        mode="deny",
        at=at,
        turn=max(times.instant(at), *(claim.turn for claim in support)),
        until=None,
        trust=actor.trust if by else max(actor.trust, relation.trust),
        owner_id=by and by[0],
        key=by and by[1],
        extractor="direct",
        relation_id=None,
    )
    claims.add(tx, [denial])
    rederive(tx, [denial])
    audit.record(tx, actor, "end", fact_address(relation.id))


def end_by_verdict(tx: Transaction, earlier: Entry, statement: str, later: Entry, at: int) -> None:
    """End the relation that a replaced statement gives. Of several, only those that the later names end."""
    stated = [claim for claim in claims.of_passages(tx, [earlier.key]) if claim.relation_id]
    if any(row["ender_key"] == later.key for row in claims.endings(tx, [earlier.key])):
        return  # The rules have seen which.
    names = entities.by_id(tx, {claim.value_id for claim in stated})

    def named_in(text: str, among: list[ClaimRow]) -> list[ClaimRow]:
        terms = {word.term for word in words(text)}
        return [claim for claim in among if terms & {word.term for word in words(names[claim.value_id].name)}]

    stated = named_in(statement, stated)
    if len({claim.value_id for claim in stated if claim.predicate not in OF_A_DECISION}) > 1:
        stated = named_in(later.text, stated)
    denials = [
        replace(
            claim,
            id=new_id(),
            mode="deny",
            extractor="verdict",
            at=at,
            turn=at,
            until=None,
            owner_id=later.owner_id,
            key=later.key,
            trust=later.trust,
            relation_id=None,
        )
        for claim in {claim.relation_id: claim for claim in stated}.values()
    ]
    claims.add(tx, denials)
    rederive(tx, denials)


def restore_relation(tx: Transaction, relation: RelationRow, actor: Actor) -> None:
    """Undo its ending, or settle its conflicts by letting both sides hold."""
    [claim] = claims.of_relation(tx, relation.id, 1)
    slot = claims.whole_slot(tx, claim.holder_id, claim.slot)
    spans = timeline.replay(slot, spared(tx, slot), about_person=True)
    own = {claim.id for claim in slot if claim.relation_id == relation.id}
    pardons = [(relation.ended_by, own)] if relation.ended_by else []
    for span in spans:
        theirs = {claim.id for claim in span.claims}
        pardons += [(claim.id, theirs) for claim in span.challengers if claim.id in own or theirs & own]
    if not pardons:
        raise InvalidInputError(
            f"nothing ended or challenges {fact_address(relation.id)}, so there is nothing to undo"
        )
    for claim_id, spared_ids in pardons:
        claims.undo_ending(tx, claim_id, spared_ids)
        keys = {claim.key for claim in slot if claim.id in spared_ids and claim.key}
        verdicts.remove(tx, keys, [claim.key for claim in slot if claim.id == claim_id and claim.key])
    rederive(tx, [claim], whole_slots=True)
    entities.touch(tx, [relation.subject_id, relation.object_id], times.now())
    audit.record(tx, actor, "restore", fact_address(relation.id))


def let_stand(tx: Transaction, key: int, later_key: int) -> None:
    """Keep the claims of a later passage from ending or challenging those of an earlier one."""
    earlier, later = claims.of_passages(tx, [key]), claims.of_passages(tx, [later_key])
    for claim in later:
        claims.undo_ending(tx, claim.id, [spared_claim.id for spared_claim in earlier])
    rederive(tx, earlier, whole_slots=True)


def restore_stated(tx: Transaction, owner_id: str, actor: Actor, ended_by: int | None = None) -> bool:
    """Restore the relations of a record that have been ended, or that one passage ended. False if none."""
    keys, restored = passages.keys_of_owner(tx, owner_id), set[tuple[str, str]]()
    # A second statement may end a relation as soon as the first no longer does.
    while (
        endings := {
            (row["relation_id"], row["ended_by"])
            for row in claims.endings(tx, keys)
            if row["ended_by"] and ended_by in (None, row["ender_key"])
        }
        - restored
    ):
        restored.add(ending := min(endings))
        restore_relation(tx, relations.by_id(tx, ending[:1])[ending[0]], actor)
    return bool(restored)


def merge(tx: Transaction, loser: EntityRow, survivor: EntityRow, actor: Actor) -> None:
    """Merge one canonical entity into another.

    Relations that now coincide become one, with the evidence of both.
    """
    if loser.id == survivor.id:
        raise InvalidInputError(f"those are already one entity, {survivor.name}")
    if loser.scope != survivor.scope:
        raise InvalidInputError("those entities are in different scopes, so they cannot be merged")
    entities.change(tx, loser.id, merged_into=survivor.id, community_id=None)
    takes_type = survivor.type == "concept" or (loser.type_stated and not survivor.type_stated)
    if takes_type:
        entities.change(tx, survivor.id, type=loser.type, type_stated=loser.type_stated)
    reviews.close_all(tx, entity_address(loser.id))
    _set_canonical_id(tx, [member.id for member in entities.members(tx, loser.id)], survivor.id)
    if takes_type and (loser.type == "person") != (survivor.type == "person"):
        follow_types(tx, [survivor.id])
    audit.record(tx, actor, "merge", entity_address(loser.id))


def unmerge(tx: Transaction, member: EntityRow, actor: Actor) -> None:
    """Undo an entity's merge. Those that had been merged into it leave with it."""
    group = entities.members(tx, member.canonical_id)
    leaving = {member.id}
    while followers := {row.id for row in group if row.merged_into in leaving} - leaving:
        leaving |= followers
    entities.change(tx, member.id, merged_into=None)
    _set_canonical_id(tx, leaving, member.id)
    staying = {row.id for row in group} - leaving
    if entities.unmentioned(tx, staying) == staying:  # Only this member's mentions kept the rest alive.
        delete_entity(tx, member.canonical_id)
    audit.record(tx, actor, "unmerge", entity_address(member.id))


def add_alias(tx: Transaction, entity: EntityRow, alias: str, actor: Actor) -> None:
    """Give an entity another name. An entity that has that name already is merged into it."""
    key = entity_names.key_of(alias)
    others = {row.canonical_id for row in entities.named(tx, [key]).get(key, []) if row.scope == entity.scope}
    if len(others - {entity.id}) > 1:
        raise InvalidInputError(f"several entities are called {alias!r}; merge the right one by its id")
    for other in entities.by_id(tx, others - {entity.id}).values():
        merge(tx, other, entity, actor)
    if not others:
        entities.add_alias(tx, key, entity, alias)
        audit.record(tx, actor, "alias", entity_address(entity.id))


def _set_canonical_id(tx: Transaction, ids: Collection[str], canonical_id: str) -> None:
    """Give entities another canonical id, and replay their claims."""
    before = claims.involving(tx, ids)
    for entity_id in ids:
        entities.change(tx, entity_id, canonical_id=canonical_id)
    rederive(tx, [*before, *claims.involving(tx, ids)])


def _drop_claims(tx: Transaction, dropped: list[ClaimRow]) -> None:
    if dropped:
        claims.delete(tx, [claim.id for claim in dropped])
        rederive(tx, dropped)
