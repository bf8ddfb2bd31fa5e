"""Derives relations, conflicts and the graph's verdicts from claims.

A claim is what one passage says about one relation. Claims are stored, and everything here can be rebuilt
from them.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from operator import itemgetter

from memex.domain import times
from memex.domain.names import AGENT, fact_address, share_a_project, source_address
from memex.graph import timeline
from memex.graph.timeline import Span
from memex.language.predicates import USER, traits
from memex.storage import filters, verdicts
from memex.storage.curation import reviews
from memex.storage.database import Row, Transaction
from memex.storage.graph import claims, entities, relations
from memex.storage.graph.claims import ClaimRow
from memex.storage.graph.entities import EntityRow
from memex.storage.graph.relations import RelationRow
from memex.storage.records import facts


def rederive(tx: Transaction, changed: Sequence[ClaimRow], whole_slots: bool = False) -> Counter[str]:
    """Update the relations that these new, changed or deleted claims affect, and count the changes.

    The claims must hold canonical entity ids. With `whole_slots`, the history of each slot is replayed from
    its start.
    """
    slots = defaultdict(list)
    for claim in changed:
        slots[claim.holder_id, claim.slot].append(claim)
    holders = entities.by_id(tx, {holder for holder, _ in slots})
    replayed: list[ClaimRow] = []
    spans: list[Span] = []
    for (holder, slot), touched in slots.items():
        group, since = (
            (claims.whole_slot(tx, holder, slot), None) if whole_slots else _claims_to_replay(tx, touched)
        )
        pardons = spared(tx, group) if len(group) > 1 else {}
        replayed += group
        spans += timeline.replay(group, pardons, _is_a_named_person(holders.get(holder)), since)
    before = relations.by_id(tx, {claim.relation_id for claim in (*changed, *replayed) if claim.relation_id})
    counts, altered = _store_spans(tx, spans, replayed, before)
    _record_conflicts(tx, spans, before)
    if before or any(span.ender for span in spans):
        note_verdicts(tx, {claim.key for claim in (*altered, *changed) if claim.key})
    return counts


def follow_types(tx: Transaction, holder_ids: Collection[str]) -> None:
    """Replay the claims of entities that turned out to be people, or not to be.

    A statement about a person can end one in another project.
    """
    if holder_ids:
        rederive(tx, [claim for claim in claims.involving(tx, holder_ids) if claim.holder_id in holder_ids])


def _claims_to_replay(tx: Transaction, touched: Sequence[ClaimRow]) -> tuple[list[ClaimRow], int | None]:
    """Return the claims of one slot that a replay needs, and the turn at which it can resume.

    What had ended before the first touched claim cannot change, so a long history is not read again.
    """
    holder, slot, since = touched[0].holder_id, touched[0].slot, min(claim.turn for claim in touched)
    values = {claim.value_id for claim in touched}
    if all(claim.mode == "deny" for claim in touched):
        on_values = claims.on_values(tx, holder, slot, values, (), claims.needed_for_replay_from(since))
        if all(claim.mode == "deny" for claim in on_values):  # What they deny had ended for good.
            return [], since
    excludes_others = any(claim.mode not in ("add", "deny") for claim in touched)
    if excludes_others or claims.any_excludes_others(tx, holder, slot):
        fetch = partial(claims.whole_slot, tx, holder, slot)
    else:
        families = {claim.family for claim in touched} - {""}
        fetch = partial(claims.on_values, tx, holder, slot, values, families)
    group = fetch(claims.needed_for_replay_from(since))
    if earlier := [claim for claim in group if claim.turn < since]:
        trust, turns = (
            max(claim.trust for claim in earlier),
            range(min(claim.turn for claim in earlier), since),
        )
        # Challengers are not recorded, so only a full replay finds them.
        if trust > AGENT and claims.any_less_trusted(tx, holder, slot, trust, turns):
            return fetch(filters.EVERYTHING), None
        # Format 1 let projects share a relation, and a full replay gives each its own.
        folders = {claim.relation_id: claim.folder for claim in earlier}
        if not all(share_a_project(claim.folder, folders[claim.relation_id]) for claim in earlier):
            return fetch(filters.EVERYTHING), None
    return group, since


def _is_a_named_person(holder: EntityRow | None) -> bool:
    """True for a person other than the user, since "we" means other people in each project."""
    return holder is not None and holder.type == "person" and holder.name != USER.name


def spared(tx: Transaction, group: Sequence[ClaimRow]) -> dict[str, list[str]]:
    """Return, for each claim, those that it does not end: someone said so, or the judge overruled it."""
    found = defaultdict(list, claims.undone_endings(tx, [claim.id for claim in group]))
    for claim_id, overruled in claims.overruled_endings(tx, group).items():
        found[claim_id] += overruled
    ids_by_owner = defaultdict(list)
    for claim in group:
        if claim.owner_id:
            ids_by_owner[claim.owner_id].append(claim.id)
    for later, earlier in reviews.both_hold(tx, list(ids_by_owner)):
        for claim_id in ids_by_owner[later]:
            found[claim_id] += ids_by_owner[earlier]
    return found


def owner_address(tx: Transaction, owner_id: str) -> str:
    """Return the address of the fact or source with this id."""
    return fact_address(owner_id) if facts.existing(tx, [owner_id]) else source_address(owner_id)


def _store_spans(
    tx: Transaction, spans: list[Span], replayed: list[ClaimRow], before: dict[str, RelationRow]
) -> tuple[Counter[str], list[ClaimRow]]:
    """Store the replayed spans as relations, and count the changes.

    Also returns the claims that now support another relation, or one with another end date.
    """
    now = times.now()
    rows = [_relation_row(span, before.get(span.id), now) for span in spans]
    changed = [row for row in rows if row != before.get(row.id)]
    gone = before.keys() - {row.id for row in rows}
    relations.replace(tx, gone, changed)
    reviews.close_all(tx, *map(fact_address, gone))
    span_of = {
        claim.id: span_id
        for span, span_id in zip(spans, (row.id for row in rows), strict=True)
        for claim in span.claims
    }
    moved = defaultdict(list)
    for claim in replayed:
        if claim.relation_id != span_of.get(claim.id):
            moved[span_of.get(claim.id)].append(claim)
    for relation_id, moved_claims in moved.items():
        claims.assign(tx, [claim.id for claim in moved_claims], relation_id)
    redated = {
        row.id
        for row in changed
        if (old := before.get(row.id)) and (old.valid_to, old.ended_by) != (row.valid_to, row.ended_by)
    }
    altered = [*chain(*moved.values()), *(claim for claim in replayed if claim.relation_id in redated)]
    ends = {
        end
        for row in (*changed, *(before[relation_id] for relation_id in gone))
        for end in (row.subject_id, row.object_id)
    }
    relations.mark_for_clustering(tx, ends, now)
    known = [row for row in changed if row.id in before]
    return Counter(
        relations_created=len(changed) - len(known),
        relations_strengthened=sum(row.weight > before[row.id].weight for row in known),
    ), altered


def _relation_row(span: Span, known: RelationRow | None, now: int) -> RelationRow:
    claim = span.first
    ends = (
        (claim.value_id, claim.holder_id)
        if traits(claim.predicate).of_object
        else (claim.holder_id, claim.value_id)
    )
    return RelationRow(
        id=span.id,
        subject_id=ends[0],
        predicate=claim.predicate,
        object_id=ends[1],
        weight=span.weight,
        trust=span.trust,
        valid_from=claim.at,
        valid_to=span.end,
        ended_by=span.ender.id if span.ender else None,
        created_at=known.created_at if known else now,
        archived_at=known.archived_at if known and span.weight <= known.weight else None,
    )


def _record_conflicts(tx: Transaction, spans: list[Span], before: Collection[str]) -> None:
    """List for review each relation that a less trusted claim challenges, while both still hold."""
    reviews.close_derived(tx, list(map(fact_address, before)))
    challenged = [span for span in spans if span.challengers and span.end is None]
    standing = {
        claim.id: span.id for span in spans if challenged and span.end is None for claim in span.claims
    }
    for span in challenged:
        # The judge's verdict is on the list by itself, as one between the two records.
        for claim in (claim for claim in span.challengers if claim.extractor != "verdict"):
            if claim.owner_id and reviews.challenged_by(tx, fact_address(claim.owner_id)):
                continue  # The fact that it comes from is on the list already.
            if claim.id in standing:
                reviews.ask(tx, reviews.CLASH, fact_address(standing[claim.id]), fact_address(span.id))
            elif claim.mode == "deny" and claim.owner_id:
                reviews.ask(tx, reviews.CLASH, owner_address(tx, claim.owner_id), fact_address(span.id))


def note_verdicts(tx: Transaction, keys: Collection[int]) -> None:
    """Store a verdict for each relation of these passages that something has ended."""
    stated = sorted(claims.endings(tx, keys), key=itemgetter("key"))
    rows = [row for _, own in groupby(stated, itemgetter("key")) for row in _verdicts_on(list(own))]
    verdicts.replace_graphs(tx, keys, sorted(rows, key=lambda row: -row["whole"]))


def _verdicts_on(stated: list[Row]) -> Iterator[Row]:
    """`stated` has one passage's claims, in time order. Stating a relation again ends its verdict."""
    by_relation = defaultdict(list)
    for row in stated:
        by_relation[row["subject_id"], row["predicate"], row["object_id"]].append(row)

    def has_ended(history: list[Row], moment: int) -> bool:
        last = next((row for row in reversed(history) if row["at"] <= moment), history[0])
        return bool(last["complete"] and last["ended_by"] and last["valid_to"] <= moment)

    for history in by_relation.values():
        for row, until in zip(history, [*(again["at"] for again in history[1:]), None], strict=True):
            # A passage that ends its own relation is no news against itself.
            is_ended = row["ended_by"] and row["ender_key"] != row["key"]
            if is_ended and (until is None or until >= row["valid_to"]):
                yield {
                    "key": row["key"],
                    "later_key": row["ender_key"] or row["key"],
                    "at": row["valid_to"],
                    "until": until,
                    "whole": all(has_ended(own, row["valid_to"]) for own in by_relation.values()),
                    "predicate": row["predicate"],
                }
