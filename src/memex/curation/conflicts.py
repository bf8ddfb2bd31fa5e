"""Conflicts that a person or an agent must settle: finding and linking them, advising, and deciding.

A pair of names that may be one entity, and a pair of copies, are decided in the same way. The side that loses
is ended, and can be restored.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from memex.domain import times
from memex.domain.errors import InvalidInputError, NotAllowedError
from memex.domain.names import AGENT, TRUSTS, Actor, fact_address, id_in, trust_rank
from memex.domain.results import Material, Submitted
from memex.domain.scope import Scope
from memex.graph import edits, resolution
from memex.graph.descriptions import Describer
from memex.ingest import fact_writer, lifecycle
from memex.ingest.lifecycle import require_may_change
from memex.storage import filters, verdicts
from memex.storage.curation import reviews
from memex.storage.curation.reviews import Proposal
from memex.storage.database import NO_LIMIT, Database, Transaction
from memex.storage.graph import claims, entities, relations
from memex.storage.graph.entities import EntityRow
from memex.storage.graph.relations import RelationRow
from memex.storage.operations import audit
from memex.storage.records import links, lookup, passages, sources
from memex.storage.records.facts import FactRow
from memex.storage.records.passages import Entry
from memex.text.tokens import one_line_preview

_CONFLICT_KINDS = ("episode", "fact")


class Pair(NamedTuple):
    """Two passages that may contradict each other."""

    newer: Entry
    older: Entry

    @property
    def addresses(self) -> tuple[str, str]:
        return self.newer.address, self.older.address


class Clash(NamedTuple):
    """A relation that a less trusted claim challenges, with the passages that make the two claims."""

    relation_id: str
    earlier: Entry
    later: Entry


def clashes(tx: Transaction, limit: int) -> Iterator[Clash]:
    """Yield the latest clashes between relations. The graph finds these by rule, without the judge."""
    for challenger, challenged in reviews.challenges(tx, reviews.CLASH, limit):
        # A challenger that only denies has no relation, and is listed as its record.
        denying = passages.keys_of_owner(tx, id_in(challenger))
        rivals = claims.of_relation(tx, id_in(challenger), 1) or [
            claim for claim in claims.of_passages(tx, denying) if claim.mode == "deny"
        ]
        support = sorted(claims.of_relation(tx, id_in(challenged), NO_LIMIT), key=lambda claim: -claim.trust)
        keys = [claim.key for claim in (*support[:1], *rivals[:1]) if claim.key]
        if len(sides := [entry for key in keys for entry in passages.entries(tx, [key])]) == 2:
            yield Clash(id_in(challenged), *sides)


def _doubt(tx: Transaction, clash: Clash) -> None:
    """Store the verdict that the judge would give on a clash, so that both are settled and reopened alike."""
    row = {"judge": verdicts.MODEL, "outcome": verdicts.MAY_REPLACE, "confidence": 0.5, "challenges": 1}
    statement = (
        Describer(tx, "").relations(list(relations.by_id(tx, [clash.relation_id]).values()))[0].summary
    )
    row |= {"at": clash.later.at, "whole": False, "statement": statement}
    verdicts.add(tx, [row | {"key": clash.earlier.key, "later_key": clash.later.key}])


def link_all(db: Database, actor: Actor, dry_run: bool, merged: Collection[str] = ()) -> int:
    """Link the current records that contradict each other, and unlink those that no longer do.

    Return how many pairs are new. `merged` holds the addresses that a dry run would have merged away.
    """
    scope = Scope(now=times.now())
    with db.read() as tx:
        pairs, linked = find_pairs(tx, scope), links.contradicting_pairs(tx)
        others = linked - {frozenset(pair.addresses) for pair in pairs}
        settled = [(one, other) for one, other in others if not still_conflict(tx, one, other, scope)]
    gone = set(merged)
    new = [
        pair for pair in pairs if frozenset(pair.addresses) not in linked and gone.isdisjoint(pair.addresses)
    ]
    if (new or settled) and not dry_run:
        with db.write() as tx:
            for one, other in settled:
                links.remove_contradiction(tx, one, other)
            for pair in link_pairs(tx, new):
                audit.record(tx, actor, "contradict", pair.addresses[0])
    return len(new)


def link_pairs(tx: Transaction, pairs: Collection[Pair]) -> list[Pair]:
    """Link each pair both ways and put it on the review list. Return the pairs that still existed."""
    existing = links.begun_passages(tx, {entry.key for pair in pairs for entry in pair}, times.now())
    linked = [pair for pair in pairs if existing.issuperset(entry.key for entry in pair)]
    for pair in linked:
        links.add_contradiction(tx, *pair.addresses)
        if not is_listed(tx, pair):
            reviews.ask(tx, reviews.CONTRADICTION, *pair.addresses)
    return linked


def is_listed(tx: Transaction, pair: Pair) -> bool:
    """Return whether the two records, or the relations that they state, are already on the review list."""
    ours, theirs = (
        {entry.address, *(fact_address(row["relation_id"]) for row in claims.endings(tx, [entry.key]))}
        for entry in pair
    )
    return any(theirs.intersection(others) for others in reviews.conflicts_of(tx, ours).values())


def still_conflict(tx: Transaction, one: str, other: str, scope: Scope) -> bool:
    """Return whether two linked records still conflict: either may have been revised or ended since."""
    keys = [key for address in (one, other) for key in passages.keys_of_owner(tx, id_in(address))]
    return bool(find_pairs(tx, Scope(now=scope.now), among=keys))


def rivals_of(tx: Transaction, keys: Collection[int]) -> list[str]:
    """Return the addresses of both records in every conflict that involves one of these passages."""
    near = {row[side] for row in verdicts.touching(tx, keys) for side in ("key", "later_key")}
    pairs = find_pairs(tx, Scope(now=times.now()), among=near) if near else []
    return [
        address
        for pair in pairs
        if pair.newer.key in keys or pair.older.key in keys
        for address in pair.addresses
    ]


def find_pairs(tx: Transaction, scope: Scope, among: Collection[int] | None = None) -> list[Pair]:
    """Return the pairs of current memories and facts that may conflict, newest first.

    Turns are left out, since they only record what was said in a conversation.
    """
    unsettled = verdicts.unsettled(tx, scope.moment, among)
    current = passages.entries(tx, {key for keys in unsettled for key in keys}, filters.where(scope))
    by_key = {entry.key: entry for entry in current if entry.kind in _CONFLICT_KINDS}
    pairs = (
        Pair(by_key[later], by_key[key]) for later, key in unsettled if later in by_key and key in by_key
    )
    return list({pair.addresses: pair for pair in pairs}.values())


_MAX_EXCERPT_LENGTH = 600


def conflict_proposals(tx: Transaction, scope: Scope) -> Iterator[Proposal]:
    """Yield the conflicts on the review list, and then those that are not on it yet."""
    found = find_pairs(tx, scope)
    for row in reviews.waiting(tx, NO_LIMIT, 0):
        both = row["subject"], row["other"]
        is_open = row["kind"] != reviews.CONTRADICTION or still_conflict(tx, *both, scope)
        if row["kind"] != reviews.MERGE and is_open and any(_is_in_folders(tx, uri, scope) for uri in both):
            yield Proposal("conflict", *both)
    for pair in found:
        if not is_listed(tx, pair):
            yield Proposal("conflict", *pair.addresses)


def merge_proposals(tx: Transaction, scope: Scope) -> Iterator[Proposal]:
    """Yield the pairs of entities on the review list that may be one thing."""
    for row in reviews.waiting(tx, NO_LIMIT, 0):
        if row["kind"] == reviews.MERGE and _is_in_folders(tx, row["subject"], scope):
            yield Proposal("merge", row["subject"], row["other"])


def sides_of(tx: Transaction, proposal: Proposal) -> list[Material]:
    """Return a proposal's two records, numbered 1 and 2."""
    return [
        _describe_side(tx, number, uri) for number, uri in enumerate((proposal.subject, proposal.other), 1)
    ]


def advise(proposal: Proposal, sides: list[Material]) -> tuple[Material | None, str]:
    """Return the side that should be kept, or None if neither leads, and the reason.

    Higher trust wins, then the later time. Of two names or two equal copies, the one known first wins.
    """
    one, other = sides
    if proposal.kind == "merge":
        return other, "it was known first"
    if one.trust != other.trust:
        return max(sides, key=lambda side: trust_rank(side.trust or "agent")), "it has the higher trust"
    if one.at != other.at:
        return max(sides, key=lambda side: side.at), "it is the later"
    return (
        (other, "it was stored first") if proposal.kind == "duplicate" else (None, "trust and time are equal")
    )


def _describe_side(tx: Transaction, number: int, uri: str) -> Material:
    """Describe an entity, relation, fact or source by an excerpt, its time and its trust."""
    record = resolution.find_record(tx, uri) or lookup.owner_at(tx, uri)
    title = None
    if isinstance(record, EntityRow):
        keys = [row["key"] for row in entities.mentioning(tx, record.id, filters.EVERYTHING, 2)]
        text, at, title = (
            " ".join(entry.text for entry in passages.entries(tx, keys)),
            record.created_at,
            record.name,
        )
    elif isinstance(record, RelationRow):
        text, at = Describer(tx, "").relations([record])[0].summary, record.valid_from
    elif isinstance(record, FactRow):
        text, at = record.statement, record.valid_from or record.created_at
    else:
        revision = sources.latest_revision(tx, record)
        text, at, title = sources.content(tx, revision.id), revision.at, revision.title or record.uri
    return Material(
        number=number,
        uri=uri,
        content=one_line_preview(text, _MAX_EXCERPT_LENGTH),
        at=times.to_datetime(at),
        trust=None if isinstance(record, EntityRow) else TRUSTS[record.trust],
        title=title,
    )


def _is_in_folders(tx: Transaction, uri: str, scope: Scope) -> bool:
    """Return whether a record, or a passage that mentions or states it, is in the scope's folders."""
    if not scope.folders:
        return True
    where, record = filters.under_folders(scope.folders), resolution.find_record(tx, uri)
    if isinstance(record, EntityRow):
        return bool(entities.mentioning(tx, record.id, where, 1))
    if record:
        return bool(claims.evidence_in_scope(tx, record.id, where, 1))
    return bool(passages.owners(tx, where, passages.keys_of_owner(tx, id_in(uri))))


def decide(
    db: Database, tx: Transaction, proposal: Proposal, keep: str | None, accept: bool | None, actor: Actor
) -> tuple[Submitted, list[str]]:
    """Apply the answer to a conflict, merge or duplicate. Return the result and the ids of queued jobs."""
    if _is_settled(tx, proposal):
        return Submitted(item_id=proposal.id, action="unchanged", warnings=["it was already settled"]), []
    both = sides_of(tx, proposal)
    if (kept := _side_to_keep(proposal, both, keep, accept)) is None:
        _keep_both(tx, proposal, both, actor)
        return Submitted(item_id=proposal.id, action="kept_both"), []
    [other] = (side for side in both if side is not kept)
    job_ids: list[str] = []
    if proposal.kind == "merge":
        edits.merge(tx, resolution.find_entity(tx, other.uri), resolution.find_entity(tx, kept.uri), actor)
    else:
        job_ids = _end_loser(db, tx, proposal, other, kept, actor)
        links.remove_contradiction(tx, other.uri, kept.uri)
    return Submitted(
        item_id=proposal.id,
        action="merged" if proposal.kind == "merge" else "resolved",
        uri=kept.uri,
        retired=other.uri,
        diff="\n".join(
            f"{mark}{side.title or side.content}" if proposal.kind != "conflict" else mark + side.content
            for mark, side in (("-", other), (" ", kept))
        ),
    ), job_ids


def settle_change(
    db: Database, tx: Transaction, uri: str, by: str | None, replaced: bool, actor: Actor
) -> tuple[Submitted, list[str]]:
    """Confirm or deny that a later record replaced this one. Return the result and the ids of queued jobs.

    `by` names the later record, if there are several. A record that also says something else is only
    marked as changed, and not ended.
    """
    record = lookup.owner_at(tx, uri)
    address, keys = lookup.address_of(record), passages.keys_of_owner(tx, record.id)
    later_id = by and lookup.owner_at(tx, by).id
    clashing = [
        clash
        for clash in clashes(tx, NO_LIMIT)
        if clash.earlier.key in keys and later_id in (None, clash.later.owner_id)
    ]
    judged = {change.later_key for change in chain(*verdicts.changes(tx, keys, times.now()).values())}
    for clash in (clash for clash in clashing if clash.later.key not in judged):
        _doubt(tx, clash)
    found = [
        change
        for change in chain(*verdicts.changes(tx, keys, times.now()).values())
        if change.has_successor and later_id in (None, id_in(change.later_address))
    ]
    if not found:
        raise InvalidInputError(
            f"nothing {f'in {by} ' if by else ''}is held against {address}; list what is with: memex changes"
        )
    if not replaced:
        for change in found:
            require_may_change(actor, lookup.owner_at(tx, change.later_address), "overrule")
            lifecycle.let_both_hold(tx, change.later_address, address)
            edits.restore_stated(tx, record.id, actor, ended_by=change.later_key)
        for clash in clashing:
            require_may_change(actor, record, "overrule")
            edits.let_stand(tx, clash.earlier.key, clash.later.key)
        audit.record(tx, actor, "keep both", address)
        return Submitted(item_id=address, action="kept_both"), []
    change = found[0]
    require_may_change(actor, record, "retire")
    if change.whole and len(keys) == 1 and not record.superseded_by:
        proposal = Proposal("conflict", change.later_address, address)
        kept, loser = sides_of(tx, proposal)
        job_ids = _end_loser(db, tx, proposal, loser, kept, actor)
        links.remove_contradiction(tx, address, change.later_address)
        return Submitted(
            item_id=address, action="resolved", uri=change.later_address, retired=address
        ), job_ids
    verdicts.confirm(tx, change)
    earlier, later = (passages.entries(tx, [key])[0] for key in (change.key, change.later_key))
    edits.end_by_verdict(tx, earlier, change.statement, later._replace(trust=earlier.trust), change.at)
    audit.record(tx, actor, "confirm", address)
    return Submitted(item_id=address, action="resolved", uri=change.later_address), []


def _is_settled(tx: Transaction, proposal: Proposal) -> bool:
    """Return whether the two entities are already merged, or either record has already ended."""
    records = [
        resolution.find_record(tx, uri) or lookup.owner_at(tx, uri)
        for uri in (proposal.subject, proposal.other)
    ]
    if isinstance(records[0], EntityRow):
        return records[0] == records[1]
    return any(
        record.ended_by if isinstance(record, RelationRow) else record.superseded_by or record.forgotten_at
        for record in records
        if not isinstance(record, EntityRow)
    )


def _side_to_keep(
    proposal: Proposal, both: list[Material], keep: str | None, accept: bool | None
) -> Material | None:
    """Return the side to keep, by name or by the accepted advice. None means that both are kept."""
    if keep is None:
        advised, because = advise(proposal, both)
        if accept and advised is None:
            raise InvalidInputError(f"there is no advice to accept, as {because}; say which to keep")
        return advised if accept else None
    if (name := keep.strip().casefold()) == "both":
        return None
    named = [
        side
        for side in both
        if name in (side.uri, id_in(side.uri), str(side.number), (side.title or side.uri).casefold())
    ]
    if len(named) != 1:
        raise InvalidInputError(f"keep must be {both[0].uri}, {both[1].uri} or both")
    return named[0]


def _keep_both(tx: Transaction, proposal: Proposal, both: list[Material], actor: Actor) -> None:
    """Let both sides stand, and record that so that the question is not asked again."""
    pair = proposal.subject, proposal.other
    if proposal.kind == "conflict" and actor.trust == AGENT and any(side.trust != "agent" for side in both):
        raise NotAllowedError(
            f"only the user can let both of these stand, with: memex submit {proposal.id} --keep both"
        )
    challenged = resolution.find_record(tx, proposal.other)
    if isinstance(challenged, RelationRow) and reviews.is_derived(tx, *pair):
        edits.restore_relation(tx, challenged, actor)
        return
    if proposal.kind == "merge":
        reviews.decline_any(tx, reviews.MERGE, *pair)
    else:
        lifecycle.let_both_hold(tx, *pair)
    audit.record(tx, actor, "keep both", proposal.subject)


def _end_loser(
    db: Database, tx: Transaction, proposal: Proposal, loser: Material, kept: Material, actor: Actor
) -> list[str]:
    """End the losing side in favour of the kept one, and return the ids of queued jobs.

    Only a fact can supersede a record. If the kept side is not a fact, one is stored that cites it.
    """
    if isinstance(relation := resolution.find_record(tx, loser.uri), RelationRow):
        edits.end_relation(tx, relation, actor, times.now())
        return []
    losing_record = lookup.owner_at(tx, loser.uri)
    require_may_change(actor, losing_record, "retire")
    evidence = claims.of_relation(tx, id_in(kept.uri), 1)  # A relation stands for its latest evidence.
    winner = lookup.owner_at(tx, (evidence and evidence[0].owner_id) or kept.uri)
    start = (
        times.from_datetime(kept.at) if kept.at > loser.at and proposal.kind == "conflict" else times.now()
    )
    # The permission was checked above: a person may end even a curated record.
    raised_actor = actor._replace(trust=max(actor.trust, losing_record.trust))
    if isinstance(winner, FactRow):
        lifecycle.supersede(tx, losing_record, replace(winner, valid_from=start), raised_actor)
        return []
    text = f"{loser.uri} was a copy of {kept.uri}." if proposal.kind == "duplicate" else kept.content
    fact = fact_writer.Statement(
        text=text,
        folder=winner.folder,
        about=(),
        relations=[],
        valid_from=start,
        valid_to=None,
        origin=None,
    )
    recorded = fact_writer.remember(db, fact, actor, None, winner.id, llm=False)
    lifecycle.supersede(tx, losing_record, recorded.fact, raised_actor)
    return recorded.job_ids
