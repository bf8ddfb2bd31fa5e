"""Settles a conflict, a pair of names or a pair of copies. The loser is ended, and can be restored."""

from dataclasses import replace
from itertools import chain

from memex.domain import times
from memex.domain.errors import InvalidInputError, NotAllowedError
from memex.domain.names import id_in
from memex.domain.review import Material, Submitted
from memex.domain.vocabulary import AGENT, Actor
from memex.graph import editing, finding
from memex.ingest import statements, superseding
from memex.ingest.permissions import require_may_change
from memex.review import sides
from memex.storage import audit, claims, lookup, passages, reviews, verdicts
from memex.storage import statements as stored
from memex.storage.database import Database, Transaction
from memex.storage.entities import EntityRow
from memex.storage.facts import FactRow
from memex.storage.proposals import Proposal
from memex.storage.relations import RelationRow


def decide(
    db: Database, tx: Transaction, proposal: Proposal, keep: str | None, accept: bool | None, actor: Actor
) -> tuple[Submitted, list[str]]:
    """Apply the answer to a conflict, merge or duplicate. Return the result and the ids of queued jobs."""
    if _is_settled(tx, proposal):
        return Submitted(item_id=proposal.id, action="unchanged", warnings=["it was already settled"]), []
    both = sides.of(tx, proposal)
    if (kept := _side_to_keep(proposal, both, keep, accept)) is None:
        _keep_both(tx, proposal, both, actor)
        return Submitted(item_id=proposal.id, action="kept_both"), []
    [other] = (side for side in both if side is not kept)
    job_ids: list[str] = []
    if proposal.kind == "merge":
        editing.merge(tx, finding.entity(tx, other.uri), finding.entity(tx, kept.uri), actor)
    else:
        job_ids = _end_loser(db, tx, proposal, other, kept, actor)
        stored.unlink(tx, other.uri, kept.uri)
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
            superseding.let_both_hold(tx, change.later_address, address)
            editing.restore_stated(tx, record.id, actor, ended_by=change.later_key)
        audit.record(tx, actor, "keep both", address)
        return Submitted(item_id=address, action="kept_both"), []
    change = found[0]
    require_may_change(actor, record, "retire")
    if change.whole and len(keys) == 1 and not record.superseded_by:
        proposal = Proposal("conflict", change.later_address, address)
        kept, loser = sides.of(tx, proposal)
        job_ids = _end_loser(db, tx, proposal, loser, kept, actor)
        stored.unlink(tx, address, change.later_address)
        return Submitted(
            item_id=address, action="resolved", uri=change.later_address, retired=address
        ), job_ids
    verdicts.confirm(tx, change)
    earlier, later = (passages.entries(tx, [key])[0] for key in (change.key, change.later_key))
    editing.end_by_verdict(tx, earlier, change.statement, later._replace(trust=earlier.trust), change.at)
    audit.record(tx, actor, "confirm", address)
    return Submitted(item_id=address, action="resolved", uri=change.later_address), []


def _is_settled(tx: Transaction, proposal: Proposal) -> bool:
    """Return whether the two entities are already merged, or either record has already ended."""
    records = [
        finding.record(tx, uri) or lookup.owner_at(tx, uri) for uri in (proposal.subject, proposal.other)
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
        advised, because = sides.advice(proposal, both)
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
    challenged = finding.record(tx, proposal.other)
    if isinstance(challenged, RelationRow) and reviews.is_derived(tx, *pair):
        editing.restore_relation(tx, challenged, actor)
        return
    if proposal.kind == "merge":
        reviews.decline_any(tx, reviews.MERGE, *pair)
    else:
        superseding.let_both_hold(tx, *pair)
    audit.record(tx, actor, "keep both", proposal.subject)


def _end_loser(
    db: Database, tx: Transaction, proposal: Proposal, loser: Material, kept: Material, actor: Actor
) -> list[str]:
    """End the losing side in favour of the kept one, and return the ids of queued jobs.

    Only a fact can supersede a record. If the kept side is not a fact, one is stored that cites it.
    """
    if isinstance(relation := finding.record(tx, loser.uri), RelationRow):
        editing.end_relation(tx, relation, actor, times.now())
        return []
    losing_record = lookup.owner_at(tx, loser.uri)
    require_may_change(actor, losing_record, "retire")
    evidence = claims.of_relation(tx, id_in(kept.uri), 1)  # A relation stands for its latest evidence.
    winner = lookup.owner_at(tx, (evidence and evidence[0].owner_id) or kept.uri)
    start = (
        times.from_datetime(kept.at) if kept.at > loser.at and proposal.kind == "conflict" else times.now()
    )
    # The permission was checked above: a person may end even a curated record.
    raised_actor = Actor(actor.channel, max(actor.trust, losing_record.trust))
    if isinstance(winner, FactRow):
        superseding.supersede(tx, losing_record, replace(winner, valid_from=start), raised_actor)
        return []
    text = f"{loser.uri} was a copy of {kept.uri}." if proposal.kind == "duplicate" else kept.content
    fact = statements.Statement(
        text=text,
        folder=winner.folder,
        about=(),
        relations=[],
        valid_from=start,
        valid_to=None,
        origin=None,
    )
    recorded = statements.remember(db, fact, actor, None, winner.id, llm=False)
    superseding.supersede(tx, losing_record, recorded.fact, raised_actor)
    return recorded.job_ids
