"""Ending here what was forgotten or superseded there. Twins map ids in `theirs` to ids in `ours`."""

from memex.domain import times
from memex.domain.vocabulary import AGENT, Actor
from memex.graph import editing
from memex.ingest import retiring
from memex.storage import audit, facts, lookup, sources
from memex.storage.database import Database, Transaction
from memex.storage.lookup import Owner

_STATING = ("store", "revise", "remember", "observe")


def carry_forgetting(
    db: Database, theirs: Transaction, ours: Transaction, twins: dict[str, str], actor: Actor
) -> set[str]:
    """Returns our ids. The text stays in the history, since a file must not be able to erase anything."""
    going = {}
    for their_id, our_id in twins.items() if actor.trust > AGENT else ():
        there = _record(theirs, their_id)
        here = _record(ours, our_id) if there and there.forgotten_at is not None else None
        if there and here and _yields(ours, here, there):
            going[our_id] = there.forget_reason or ""
    for our_id, reason in going.items():
        retiring.forget(db, our_id, reason, actor, erase=False)
    return set(going)


def carry_supersessions(
    theirs: Transaction, ours: Transaction, twin_sources: dict[str, str], twin_facts: dict[str, str]
) -> None:
    """The successors must have come already."""
    for their_id, our_id in (twin_facts | twin_sources).items():
        there, here = _record(theirs, their_id), _record(ours, our_id)
        if not (there and here and there.superseded_by) or here.superseded_by or here.trust > there.trust:
            continue
        if isinstance(there, facts.FactRow):
            facts.change(ours, our_id, ended_at=there.ended_at)
        else:
            ended = sources.latest_revision(theirs, there).ended_at or times.now()
            if _is_stated_since(ours, here, ended):
                continue
            sources.end_revisions(ours, our_id, ended)
        lookup.change(ours, here, superseded_by=twin_facts.get(there.superseded_by, there.superseded_by))
        editing.follow_owner(ours, our_id)


def _yields(ours: Transaction, here: Owner, there: Owner) -> bool:
    is_a_note = isinstance(here, sources.SourceRow) and here.vault_id
    stands = here.forgotten_at is None and not is_a_note
    return stands and here.trust <= there.trust and not _is_stated_since(ours, here, there.forgotten_at or 0)


def _is_stated_since(ours: Transaction, record: Owner, moment: int) -> bool:
    events = audit.events(ours, lookup.address_of(record))
    return any(each.action in _STATING and times.from_datetime(each.at) > moment for each in events)


def _record(tx: Transaction, record_id: str) -> Owner | None:
    return sources.get(tx, record_id) or facts.get(tx, record_id)
