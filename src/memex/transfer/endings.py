"""Applies an export's erasures, forgettings and supersessions to the records that are here too."""

from memex.domain import times
from memex.domain.vocabulary import AGENT, USER, Actor
from memex.graph import editing
from memex.ingest import retiring
from memex.storage import audit, erasures, facts, lookup, sources, twins
from memex.storage.database import Database, Transaction
from memex.storage.lookup import Owner

# Marks the audit lines of erasing in the export's scratch copy, which are not to be merged.
_IN_SCRATCH = Actor("scratch copy", USER)


def carry_erasures(theirs: Transaction, ours: Transaction, actor: Actor) -> tuple[set[str], int]:
    """Erase on each side what the other has erased, before anything is copied.

    Returns the ids of our records that went, and how many of theirs did. An agent's import erases nothing.
    """
    here, there = erasures.get_all(ours), erasures.get_all(theirs)
    # A record that the erasing side still holds was stored anew or is another one, so it is spared.
    shared = twins.shared_ids(theirs, ours) if here != there else set()
    erased = retiring.apply_erasures(ours, there - here, actor, shared) if actor.trust > AGENT else []
    left_out = []
    # They are deleted from the export, since we keep a marker of each record that we redacted.
    if unknown_there := [erasure._replace(action=erasures.DELETE) for erasure in here - there]:
        theirs.rebuild_keyword_index()
        left_out = retiring.apply_erasures(theirs, unknown_there, _IN_SCRATCH, shared)
        audit.remove_channel(theirs, _IN_SCRATCH.channel)
    return set(erased), len(left_out)


def carry_forgetting(
    db: Database, theirs: Transaction, ours: Transaction, twin_ids: dict[str, str], actor: Actor
) -> set[str]:
    """Forget our records that were forgotten in the export, and return their ids.

    `twin_ids` maps their ids to ours.
    """
    reasons = {}
    for their_id, our_id in twin_ids.items() if actor.trust > AGENT else ():
        there = lookup.by_id(theirs, their_id)
        here = lookup.by_id(ours, our_id) if there and there.forgotten_at is not None else None
        if there and here and _should_forget(ours, here, there):
            reasons[our_id] = there.forget_reason or ""
    for our_id, reason in reasons.items():
        retiring.forget(db, our_id, reason, actor, erase=False)
    return set(reasons)


def carry_supersessions(
    theirs: Transaction, ours: Transaction, twin_sources: dict[str, str], twin_facts: dict[str, str]
) -> None:
    """End our records that were superseded in the export. Call it after copying the successors."""
    for their_id, our_id in (twin_facts | twin_sources).items():
        there, here = lookup.by_id(theirs, their_id), lookup.by_id(ours, our_id)
        if not (there and here and there.superseded_by) or here.superseded_by or here.trust > there.trust:
            continue
        if isinstance(there, facts.FactRow):
            facts.change(ours, our_id, ended_at=there.ended_at)
        else:
            ended = sources.latest_revision(theirs, there).ended_at or times.now()
            if retiring.is_stated_since(ours, here, ended):
                continue
            sources.end_revisions(ours, our_id, ended)
        lookup.change(ours, here, superseded_by=twin_facts.get(there.superseded_by, there.superseded_by))
        editing.follow_owner(ours, our_id)


def _should_forget(ours: Transaction, here: Owner, there: Owner) -> bool:
    """True if our record is to be forgotten too: it is no more trusted, and was not stated since."""
    is_a_note = isinstance(here, sources.SourceRow) and here.vault_id
    stands = here.forgotten_at is None and not is_a_note
    return (
        stands
        and here.trust <= there.trust
        and not retiring.is_stated_since(ours, here, there.forgotten_at or 0)
    )
