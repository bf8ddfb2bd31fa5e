"""Ending a fact or memory where a newer fact begins, and undoing that."""

from itertools import chain

from memex.domain import limits, times
from memex.domain.errors import InvalidInputError
from memex.domain.names import fact_address, id_in
from memex.domain.scope import Scope
from memex.domain.vocabulary import Actor
from memex.graph import editing
from memex.storage import audit, facts, filters, lookup, passages, reviews, sources, statements, verdicts
from memex.storage.database import Transaction
from memex.storage.facts import FactRow
from memex.storage.lookup import Owner
from memex.text.terms import fold, words


def restore(tx: Transaction, record: Owner, actor: Actor) -> None:
    """Undo whatever ended a fact or memory: its supersession, verdicts, and the endings of its relations."""
    if record.forgotten_at is not None:
        raise InvalidInputError(
            f"{lookup.address_of(record)} was forgotten; read --history shows its text, to store anew"
        )
    if record.superseded_by:
        if isinstance(record, FactRow):
            facts.change(tx, record.id, ended_at=None)
        else:
            sources.reopen_revision(tx, record.revision_id)
        lookup.change(tx, record, superseded_by=None)
        editing.follow_owner(tx, record.id)
    found = verdicts.changes(tx, passages.keys_of_owner(tx, record.id), times.now())
    for change in chain(*found.values()):
        if change.judge != verdicts.GRAPH:
            let_both_hold(tx, change.later_address, change.address)
    if not editing.restore_stated(tx, record.id, actor) and not record.superseded_by and not found:
        raise InvalidInputError(f"nothing ended {lookup.address_of(record)}, so there is nothing to undo")
    audit.record(tx, actor, "restore", lookup.address_of(record))


def let_both_hold(tx: Transaction, later: str, earlier: str) -> None:
    """Withdraw the judge's verdicts between two records, and keep it from comparing them again."""
    verdicts.remove(tx, *(passages.keys_of_owner(tx, id_in(address)) for address in (later, earlier)))
    statements.unlink(tx, later, earlier)
    reviews.decline_any(tx, reviews.CONTRADICTION, later, earlier)


def supersede(tx: Transaction, older: Owner, newer: FactRow, actor: Actor) -> bool:
    """End `older` where `newer` begins. With the lower trust, `newer` opens a conflict instead."""
    if older.superseded_by == newer.id:
        return True
    if older.superseded_by:
        raise InvalidInputError(
            f"{lookup.address_of(older)} is already superseded by {fact_address(older.superseded_by)}; "
            "supersede that one instead"
        )
    if older.trust > actor.trust:
        reviews.ask(tx, reviews.CONFLICT, fact_address(newer.id), lookup.address_of(older))
        return False
    start = newer.created_at if newer.valid_from is None else newer.valid_from
    if (
        isinstance(older, FactRow)
        and older.valid_from not in (None, older.created_at)
        and start < (older.valid_from or 0)
    ):
        raise InvalidInputError(
            f"{lookup.address_of(older)} begins later,"
            f" at {times.rfc3339(older.valid_from or 0)}, so this fact "
            "cannot supersede it; check the dates, or forget it if it was never true"
        )
    for record in (older, *repeats_of(tx, older), *lookup.duplicates_of(tx, older)):
        if record.id == newer.id or record.trust > actor.trust:
            continue
        if isinstance(record, FactRow):
            end = start if record.valid_from is None else max(start, record.valid_from)
            facts.change(
                tx, record.id, ended_at=end if record.valid_to is None else min(end, record.valid_to)
            )
        else:
            sources.end_revisions(tx, record.id, start)
        lookup.change(tx, record, superseded_by=newer.id)
        editing.follow_owner(tx, record.id)
        reviews.close_all(tx, lookup.address_of(record))
        audit.record(tx, actor, "supersede", lookup.address_of(record))
    return True


def text_of(tx: Transaction, record: Owner) -> str:
    """Return a fact's statement, or a source's current text."""
    return record.statement if isinstance(record, FactRow) else sources.content(tx, record.revision_id)


def repeats_of(tx: Transaction, record: Owner) -> list[Owner]:
    """Return the memories that a fact repeats, or the facts that repeat a memory.

    Search shows such a pair as one hit, so they end together.
    """
    is_fact, text = isinstance(record, FactRow), text_of(tx, record)
    opening = " ".join(word.term for word in words(text[:400])[:8])
    scope = Scope(now=times.now(), folders=(record.folder,), kinds=("episode",) if is_fact else ("fact",))
    if not opening:
        return []
    keys = [row["key"] for row in tx.keyword_candidates([opening], filters.where(scope), limits.RESULTS)]
    return [
        lookup.owner_at(tx, entry.owner_id)
        for entry in passages.entries(tx, keys)
        if entry.folder == record.folder and entry.ordinal == 1 and fold(entry.text) == fold(text)
    ]
