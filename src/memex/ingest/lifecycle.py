"""Changes the standing of a stored record: supersedes, restores, unarchives, promotes, pins or mutes it.

An agent may change only what agents wrote. A person may change anything but a vault's notes.
"""

from itertools import chain
from typing import Literal

from memex.domain import categories, limits, times
from memex.domain.errors import InvalidInputError, NotAllowedError
from memex.domain.names import AGENT, SHARED, TRUSTS, Actor, digest, fact_address, id_in
from memex.domain.scope import Scope
from memex.graph import edits, resolution
from memex.storage import filters, verdicts
from memex.storage.conversations import history
from memex.storage.curation import reviews
from memex.storage.curation.memories import Memory
from memex.storage.database import Database, Transaction
from memex.storage.operations import audit
from memex.storage.records import archive, facts, links, lookup, passages, sources
from memex.storage.records.facts import FactRow
from memex.storage.records.lookup import Owner
from memex.storage.records.sources import SourceRow
from memex.text.terms import fold, words


def may_change(actor: Actor, record: Owner | Memory) -> bool:
    """True if the actor is a person, or an agent wrote the record."""
    return actor.trust > AGENT or record.trust == AGENT


def is_shared(record: Owner) -> bool:
    """True for the text of a file that a team shares in its repository."""
    return isinstance(record, SourceRow) and record.vault_id == SHARED


def require_not_a_note(record: Owner, verb: str) -> None:
    """Raise `NotAllowedError` for a vault's note or a shared text, which changes only through its file."""
    if is_shared(record):
        raise NotAllowedError(
            f"{lookup.address_of(record)} is a shared file's text, so Memex cannot {verb} it; "
            "edit or delete the file, or the user can decline it"
        )
    if isinstance(record, SourceRow) and record.vault_id:
        raise NotAllowedError(
            f"{record.uri} is a file in a vault, so Memex cannot {verb} it; "
            "edit or delete the file, or list it in .memexignore"
        )


def require_may_change(actor: Actor, record: Owner, verb: str) -> None:
    """Raise `NotAllowedError` unless the actor may change the record. `verb` is for the message."""
    require_not_a_note(record, verb)
    if not may_change(actor, record):
        raise NotAllowedError(
            f"{lookup.address_of(record)} has {TRUSTS[record.trust]} trust, so an agent cannot {verb} it; "
            "the user can, with the memex command"
        )


def unarchive(tx: Transaction, record: Owner, actor: Actor) -> None:
    """Take a record out of the archive, because it was stated again, revised or promoted."""
    if record.archived_at is not None:
        archive.restore(tx, [record.id])
        audit.record(tx, actor, "unarchive", lookup.address_of(record))


def sightings_name(source_id: str) -> str:
    """Return the name of the bookmark that lists the machines which have had a source's file."""
    return digest(f"file {source_id}")


def retire(tx: Transaction, source: SourceRow, actor: Actor) -> None:
    """End a source's text now, because the file that it came from no longer has it."""
    sources.end_revisions(tx, source.id, times.now())
    edits.follow_owner(tx, source.id)
    audit.record(tx, actor, "retire", lookup.address_of(source))


def unretire(tx: Transaction, record: Owner, actor: Actor) -> bool:
    """Make a retired file's text current again. Return False if the record is not retired."""
    if not isinstance(record, SourceRow) or sources.retired_at(tx, record) is None:
        return False
    sources.reopen_revision(tx, record.revision_id)
    edits.follow_owner(tx, record.id)
    audit.record(tx, actor, "restore", lookup.address_of(record))
    return True


def restore(tx: Transaction, record: Owner, actor: Actor) -> None:
    """Undo whatever ended a fact or memory: its supersession, verdicts, and the endings of its relations."""
    if unretire(tx, record, actor):
        history.set_bookmark(tx, sightings_name(record.id), {})  # Or the next ingest would retire it again.
        return
    if record.superseded_by:
        unsupersede(tx, record)
    found = verdicts.changes(tx, passages.keys_of_owner(tx, record.id), times.now())
    for change in chain(*found.values()):
        if change.judge != verdicts.GRAPH:
            let_both_hold(tx, change.later_address, change.address)
    if not edits.restore_stated(tx, record.id, actor) and not record.superseded_by and not found:
        raise InvalidInputError(f"nothing ended {lookup.address_of(record)}, so there is nothing to undo")
    audit.record(tx, actor, "restore", lookup.address_of(record))


def unsupersede(tx: Transaction, record: Owner) -> None:
    if isinstance(record, FactRow):
        facts.change(tx, record.id, ended_at=None)
    else:
        sources.reopen_revision(tx, record.revision_id)
    lookup.change(tx, record, superseded_by=None)
    edits.follow_owner(tx, record.id)


def let_both_hold(tx: Transaction, later: str, earlier: str) -> None:
    """Withdraw the judge's verdicts between two records, and keep it from comparing them again."""
    verdicts.deny(tx, *(passages.keys_of_owner(tx, id_in(address)) for address in (later, earlier)))
    links.remove_contradiction(tx, later, earlier)
    reviews.decline_any(tx, reviews.CONTRADICTION, later, earlier)


def supersede(tx: Transaction, older: Owner, newer: FactRow, actor: Actor) -> bool:
    """End `older` where `newer` begins. With the lower trust, `newer` opens a conflict instead."""
    if older.superseded_by == newer.id:
        return True
    if older.scope != newer.scope:
        raise InvalidInputError("a fact can supersede only what is in its own scope")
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
        and times.instant(start) < times.instant(older.valid_from or 0)
    ):
        raise InvalidInputError(
            f"{lookup.address_of(older)} begins later,"
            f" at {times.local_time(older.valid_from or 0)}, so this fact "
            "cannot supersede it; check the dates, or forget it if it was never true"
        )
    for record in (older, *repeats_of(tx, older), *lookup.duplicates_of(tx, older)):
        if record.id == newer.id or record.trust > actor.trust:
            continue
        if isinstance(record, FactRow):
            end = start if record.valid_from is None else max(start, record.valid_from, key=times.instant)
            facts.change(
                tx,
                record.id,
                ended_at=end if record.valid_to is None else min(end, record.valid_to, key=times.instant),
            )
        else:
            sources.end_revisions(tx, record.id, start)
        lookup.change(tx, record, superseded_by=newer.id)
        for key in passages.keys_of_owner(tx, newer.id)[:1]:
            verdicts.continue_chain(tx, passages.keys_of_owner(tx, record.id), key, start)
        edits.follow_owner(tx, record.id)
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
    keys = [row["key"] for row in tx.keyword_candidates([opening], filters.where(scope), limits.MAX_RESULTS)]
    return [
        lookup.owner_at(tx, entry.owner_id)
        for entry in passages.entries(tx, keys)
        if entry.folder == record.folder and entry.ordinal == 1 and fold(entry.text) == fold(text)
    ]


def set_trust(
    db: Database, address: str, trust: int, actor: Actor, action: Literal["promote", "demote"]
) -> None:
    """Raise or lower a record's trust.

    A fact that now has the trust of one that it challenged supersedes it.
    """
    with db.write() as tx:
        record = lookup.owner_at(tx, address)
        if record.forgotten_at is not None:
            raise InvalidInputError(f"{address} was forgotten, so it has no trust to change")
        if is_shared(record):
            raise NotAllowedError(
                f"{address} is a shared file's text, so only memex approve changes its trust"
            )
        if record.trust == trust:
            return
        if (trust > record.trust) != (action == "promote"):
            raise InvalidInputError(
                f"{address} has {TRUSTS[record.trust]} trust, so you cannot {action} it to {TRUSTS[trust]}"
            )
        lookup.change(tx, record, trust=trust)
        if action == "promote":
            unarchive(tx, record, actor)
        edits.follow_owner(tx, record.id)
        audit.record(tx, actor, f"{action} to {TRUSTS[trust]}", lookup.address_of(record))
        if isinstance(record, FactRow):
            for holder in reviews.challenged_by(tx, lookup.address_of(record)):
                supersede(tx, lookup.owner_at(tx, holder), record, Actor(actor.channel, trust))


Mark = Literal["pin", "unpin", "mute", "unmute"]


def mark(db: Database, address: str, action: Mark, actor: Actor) -> None:
    """Set or clear a record's pin or mute. Setting one clears the other.

    A pinned record is always in the brief, and no hook gives a muted one. Search ignores both.
    """
    with db.write() as tx:
        if resolution.find_record(tx, address):
            raise InvalidInputError(f"hooks give no entity or relation; {action} the memory that states it")
        record = lookup.owner_at(tx, address)
        if record.forgotten_at is not None:
            raise InvalidInputError(f"{address} was forgotten, so no hook gives it")
        if action == "pin" and record.category in categories.UNSEARCHED:
            raise InvalidInputError(
                f"hooks give no {record.category} by itself; pin a request or an answer of its conversation"
            )
        if action == "pin" and is_shared(record) and record.trust == AGENT:
            raise NotAllowedError(f"{address} is a shared file's text, and is not approved")
        columns: dict[Mark, dict[str, int | None]] = {
            "pin": {"pinned_at": times.now(), "muted_at": None},
            "mute": {"muted_at": times.now(), "pinned_at": None},
            "unpin": {"pinned_at": None},
            "unmute": {"muted_at": None},
        }
        lookup.change(tx, record, **columns[action])
        audit.record(tx, actor, action, lookup.address_of(record))
