"""Forgets, brings back, erases and deletes records in the database.

Forgetting takes a record out of search. Redacting also erases its text but keeps its address. Deleting erases
both. The caller then scrubs the files and backups.
"""

from collections.abc import Callable, Collection, Sequence

from memex.domain import limits, times
from memex.domain.errors import InvalidInputError, NotAllowedError, NotFoundError
from memex.domain.names import AGENT, USER, Actor, new_id, trust_rank
from memex.domain.records import Forgotten
from memex.ingest.cutting import cut_again
from memex.ingest.lifecycle import (
    is_shared,
    may_change,
    repeats_of,
    require_may_change,
    require_not_a_note,
    text_of,
    unarchive,
)
from memex.ingest.writer import WriteBatch, remove_passages
from memex.storage import scopes
from memex.storage.conversations import history
from memex.storage.curation import memories, pages, reviews
from memex.storage.database import Database, Transaction
from memex.storage.operations import audit, health, usage
from memex.storage.records import archive, erasures, facts, links, lookup, sources
from memex.storage.records.erasures import DELETE, REDACT, Erasure
from memex.storage.records.facts import FactRow
from memex.storage.records.lookup import Owner
from memex.text.secrets import redact
from memex.text.terms import fold, words
from memex.text.words import STOP_WORDS

_ERASED_REASON = "redacted"
_ERASE_BATCH_SIZE = 500
# A turn with this many words is not typed twice by chance.
MIN_COPY_WORDS = 8
_WENT_WITH = "it went with "
_STATING_ACTIONS = ("store", "revise", "remember", "observe")


def forget(db: Database, address: str, reason: str, actor: Actor, erase: bool) -> Forgotten:
    """Take a record out of search, with the facts that rest only on it. `erase` also removes their text."""
    reason = redact(limits.check_label("the reason", reason) or "")
    if erase and actor.trust == AGENT:
        raise NotAllowedError("only the user can erase text, with: memex forget URI --redact")
    if erase:
        db.require_sound()
    with db.write() as tx:
        named = records_named(tx, address)
        for record in named:
            require_may_change(actor, record, "forget")
        if erase:
            removed = _erase(tx, named, REDACT, actor, times.now(), reason, len(named) == 1)
        else:
            removed = with_dependants(tx, named, actor)
            _mark_forgotten(tx, removed, named, reason, actor)
            _release_duplicates(tx, removed, actor)
    db.note_forgotten([record.id for record in removed])
    return _report(removed, erase or bool(removed[0].redacted))


def bring_back(db: Database, address: str, actor: Actor) -> list[str]:
    """Undo the forgetting of a record and of what went with it. Return the ids of the queued jobs."""
    with db.write() as tx:
        record = lookup.owner_at(tx, address)
        address = lookup.address_of(record)
        if record.redacted:
            raise InvalidInputError(f"{address} was erased, so nothing is left to bring back")
        forgettings = [event for event in audit.events(tx, address) if event.action == "forget"]
        if actor.trust == AGENT and not (forgettings and forgettings[-1].trust == "agent"):
            raise NotAllowedError(f"the user forgot {address}, so only they can bring it back")
        if twin := _stored_anew(tx, record):
            raise InvalidInputError(f"its text was stored again since, as {lookup.address_of(twin)}")
        went_with = lookup.forgotten_because(tx, _WENT_WITH + address)
        returning, batch = [record, *(row for row in went_with if not _stored_anew(tx, row))], WriteBatch()
        for owner in returning:
            lookup.change(tx, owner, forgotten_at=None, forget_reason=None)
            archive.recount(tx, [owner.merged_into] if owner.merged_into else [])
            batch.add_passages(cut_again(tx, owner))
            audit.record(tx, actor, audit.UNFORGET, lookup.address_of(owner))
        batch.store_passages(tx)
        job_ids = batch.enqueue(tx, actor.channel, with_llm=True)
    db.note_forgotten([owner.id for owner in returning], undo=True)
    return job_ids


def _stored_anew(tx: Transaction, record: Owner) -> Owner | None:
    """Return the record that has taken a forgotten one's place, if its text was stored again."""
    twins: Sequence[Owner]
    if isinstance(record, FactRow):
        twins = facts.with_statement(tx, record.statement_hash, record.folder)
    else:
        twins = sources.copies_of(tx, record)
    return next((twin for twin in twins if twin.created_at > (record.forgotten_at or 0)), None)


def delete(db: Database, address: str, actor: Actor) -> Forgotten:
    """Erase a record with its address, so that an import of its text adds it again."""
    db.require_sound()
    with db.write() as tx:
        named = records_named(tx, address)
        removed = _erase(tx, named, DELETE, actor, times.now(), "", len(named) == 1)
    db.note_forgotten([record.id for record in removed])
    return _report(removed, redacted=True)


def delete_quickly(db: Database, record_id: str, actor: Actor) -> bool:
    """Erase a record without first checking the whole file, for a caller that leaves the scrubbing to later.

    Returns False if it is gone already.
    """
    with db.write() as tx:
        record = lookup.by_id(tx, record_id)
        removed = _erase(tx, [record], DELETE, actor, times.now(), "", True) if record else []
    db.note_forgotten([record.id for record in removed])
    return bool(removed)


def delete_scope(db: Database, actor: Actor) -> int:
    """Erase all that a scoped database has, and return how many records that was."""
    db.require_sound()
    with db.write() as tx:
        named = list(
            filter(None, (lookup.by_id(tx, record_id) for record_id in sorted(health.record_ids(tx))))
        )
        clear_logs(tx)
        now, [own_hash, *_] = times.now(), erasures.scope_hashes((tx.scope or "").rstrip("/"))
        # A page that was written before the folder was a scope may lie outside it.
        removed = _with_pages(tx.whole, named, actor) if named else []
        _record_erasures(tx.whole, removed, DELETE, now)
        for record in removed:
            _delete(tx.whole, record, actor)
        apply_erasures(tx.whole, [Erasure(new_id(), DELETE, own_hash, now)], actor)
    db.note_forgotten([record.id for record in removed])
    return len(removed)


def _any_record(_record: Owner) -> bool:
    return True


def apply_erasures(
    tx: Transaction,
    erased: Collection[Erasure],
    actor: Actor,
    spared: Collection[str] = (),
    *,
    is_final: bool = False,
    may_follow: Callable[[Owner], bool] = _any_record,
) -> list[str]:
    """Erase here what was erased in another copy, and return the ids of the records that went.

    A record goes if it has the erased one's id, or else one of its hashes and is not among the `spared`. It
    stays if it was stated since, unless it has that id and the erasure `is_final`. One with another id goes
    only if it `may_follow`.
    """
    ids = {erasure.record_id for erasure in erased if not erasure.hash}
    targets = [(erasure, erasure.record_id) for erasure in erased if not erasure.hash]
    by_hash = {erasure.hash: erasure for erasure in sorted(erased, key=lambda row: row.at) if erasure.hash}
    twins = erasures.ids_by_hash(tx, by_hash.keys()) if by_hash else []
    targets += [(by_hash[found], record_id) for found, record_id in twins if record_id not in spared]
    groups: dict[tuple[int, str], list[str]] = {}
    for erasure, record_id in sorted(targets):
        groups.setdefault((erasure.at, erasure.action), []).append(record_id)
    gone: list[str] = []
    for (at, action), record_ids in sorted(groups.items()):
        found = filter(None, (lookup.by_id(tx, record_id) for record_id in dict.fromkeys(record_ids)))
        records = [
            record
            for record in found
            if _can_be_erased(record, action) and (record.id in ids or may_follow(record))
            if (is_final and record.id in ids) or not _is_stated_on_purpose_since(tx, record, at)
        ]
        if records:
            gone += [record.id for record in _erase(tx, records, action, actor, at, "", False, may_follow)]
    _drop_notes_of_scopes(tx, [row for row in erased if row.hash.startswith(erasures.SCOPE_HASH)])
    erasures.add(tx, erased)
    return list(dict.fromkeys(gone))


def _drop_notes_of_scopes(tx: Transaction, erased: Collection[Erasure]) -> None:
    """Delete all but the records of these erased scopes, unless that was done here before."""
    if new := set(erased) - erasures.of_records(tx, [erasure.record_id for erasure in erased]):
        hashes = {erasure.hash for erasure in new}
        scopes.drop_notes(tx, lambda folder: not hashes.isdisjoint(erasures.scope_hashes(folder)))
        erasures.mark_unscrubbed(tx, [erasure.record_id for erasure in new])


def not_yet_erased(tx: Transaction, erased: Collection[Erasure]) -> list[Erasure]:
    """Return the erasures that are not known here, or that a record here was spared."""
    known = {row._replace(at=0) for row in erasures.of_records(tx, {row.record_id for row in erased})}

    def was_spared(erasure: Erasure) -> bool:
        record = None if erasure.hash else lookup.by_id(tx, erasure.record_id)
        return record is not None and _can_be_erased(record, erasure.action)

    return [erasure for erasure in erased if erasure._replace(at=0) not in known or was_spared(erasure)]


def forget_only(tx: Transaction, record_ids: Collection[str], reason: str, actor: Actor) -> None:
    """Forget those of the records that are not forgotten yet, and nothing with them."""
    found = filter(None, (lookup.by_id(tx, record_id) for record_id in record_ids))
    records = [record for record in found if record.forgotten_at is None]
    _mark_forgotten(tx, records, records, reason, actor)


def clear_logs(tx: Transaction) -> bool:
    """Clear whatever may quote an erased text without being a record. True if there was any."""
    return usage.clear_queries(tx)


def is_stated_since(tx: Transaction, record: Owner, moment: int, min_trust: int = AGENT) -> bool:
    """True if someone with at least `min_trust` has stored or repeated the record after `moment`."""
    return any(
        event.action in _STATING_ACTIONS
        and times.from_datetime(event.at) > moment
        and trust_rank(event.trust) >= min_trust
        for event in audit.events(tx, lookup.address_of(record))
    )


def is_back_since(tx: Transaction, record: Owner, moment: int) -> bool:
    """True if someone has undone the record's forgetting after `moment`."""
    events = audit.events(tx, lookup.address_of(record))
    return any(event.action == audit.UNFORGET and times.from_datetime(event.at) > moment for event in events)


def delete_archived(db: Database, actor: Actor, planned: Sequence[str] | None = None) -> int:
    """Erase what prune archived, with its duplicates. Returns how many records that is.

    With `planned`, the ids that a prune would archive, it only counts.
    """
    with db.read() as tx:
        ids = [*archive.pruned(tx, "facts"), *archive.pruned(tx, "sources"), *(planned or ())]
        if planned is not None:
            return len(_erasable(tx, list(memories.by_id(tx, ids)), set(planned)))
    if ids:
        db.require_sound()
    erased: list[Owner] = []
    for start in range(0, len(ids), _ERASE_BATCH_SIZE):
        with db.write() as tx:
            removed = _erasable(tx, list(memories.by_id(tx, ids[start : start + _ERASE_BATCH_SIZE])), set())
            _record_erasures(tx, removed, DELETE, times.now())
            for owner in removed:
                _delete(tx, owner, actor)
            clear_logs(tx)
        erased += removed
    db.note_forgotten([record.id for record in erased])
    return len(erased)


def _erasable(tx: Transaction, ids: Sequence[str], planned: set[str]) -> list[Owner]:
    """Return those of the archived records that may be erased, with their duplicates.

    That leaves out what has been restored meanwhile, and what a page or a current fact rests on.
    """

    def is_archived(record: Owner) -> bool:
        return record.archived_at is not None or record.id in planned

    removed: list[Owner] = []
    for record in filter(is_archived, (lookup.owner_at(tx, record_id) for record_id in ids)):
        resting = facts.supported_only_by(tx, [record.id])
        group = [record, *lookup.duplicates_of(tx, record)]
        is_on_a_page = pages.written_from(tx, [member.id for member in group])
        if not is_on_a_page and all(is_archived(fact) or fact.forgotten_at or fact.end for fact in resting):
            removed += group
    return removed


def _erase(
    tx: Transaction,
    named: list[Owner],
    action: str,
    actor: Actor,
    at: int,
    reason: str,
    named_alone: bool,
    may_follow: Callable[[Owner], bool] = _any_record,
) -> list[Owner]:
    """Redact or delete records with all that repeats them, and return those that went.

    Every erasure comes through here, in the knowledge base, its backups and an export that is merged.
    """
    removed = with_dependants(tx, [*named, *_forked_copies(tx, named, named_alone)], actor)
    named_ids = {record.id for record in named}
    removed = [record for record in removed if record.id in named_ids or may_follow(record)]
    repeats = list(filter(may_follow, _forgotten_repeats(tx, removed)))
    removed = _with_pages(tx, [*removed, *repeats], actor)
    removed = [record for record in removed if record.id in named_ids or may_follow(record)]
    # Repeats that were forgotten before keep their addresses, and so stay forgotten.
    deleted = [record for record in removed if record not in repeats] if action == DELETE else []
    redacted = repeats if action == DELETE else removed
    _record_word_hashes(tx, removed, action, at)
    _record_erasures(tx, redacted, REDACT, at)
    _record_erasures(tx, deleted, DELETE, at)
    _mark_forgotten(tx, redacted, named, reason, actor)
    for record in redacted:
        _redact(tx, record, actor, reason)
    for record in deleted:
        if not is_shared(record):  # Its file may be long gone. If not, it is read again.
            require_not_a_note(record, "delete")
        _delete(tx, record, actor)
    _release_duplicates(tx, removed, actor)
    clear_logs(tx)
    return deleted or redacted


def _can_be_erased(record: Owner, action: str) -> bool:
    """False if the record is erased already, or is a vault's."""
    is_in_a_vault = isinstance(record, sources.SourceRow) and record.vault_id and not is_shared(record)
    return not (is_in_a_vault or (record.redacted and action == REDACT))


def _is_stated_on_purpose_since(tx: Transaction, record: Owner, erased_at: int) -> bool:
    # Hooks store turns, and draw facts from them, without anyone meaning to. No hook writes in a scope.
    is_deliberate = record.scope or (isinstance(record, sources.SourceRow) and not is_mined(record))
    min_trust = AGENT if is_deliberate and record.created_at > erased_at else USER
    return is_stated_since(tx, record, erased_at, min_trust)


def is_mined(record: Owner) -> bool:
    """True for a turn that was captured from a conversation."""
    return isinstance(record, sources.SourceRow) and (record.uri or "").startswith("turn:")


def _forked_copies(tx: Transaction, named: list[Owner], named_alone: bool) -> list[Owner]:
    """Return the copies of these turns in forks of their conversation.

    Of a whole conversation, a short turn such as "run the tests" is a copy only if its time is the same too.
    """
    turns = {record.id: text_of(tx, record) for record in named if is_mined(record)}
    return [
        copy
        for original, copy, is_same_time in (erasures.copies_of_turns(tx, list(turns)) if turns else ())
        if is_same_time
        or len(words(turns[original])) >= MIN_COPY_WORDS
        or (named_alone and _says_something(turns[original]))
    ]


def _record_word_hashes(tx: Transaction, removed: list[Owner], action: str, at: int) -> None:
    """Keep a hash of each erased turn's words, so that a later fork cannot store them again.

    Words that say nothing, or that other conversations hold too, may be said again. The hash holds in every
    folder, so a scope's turn leaves none.
    """
    turns = [row for row in removed if isinstance(row, sources.SourceRow) and is_mined(row) and not row.scope]
    if not turns:
        return
    common = {original for original, _, _ in erasures.copies_of_turns(tx, [turn.id for turn in turns])}
    for turn in turns:
        if turn.id not in common and _says_something(text := text_of(tx, turn)):
            erasures.add(tx, [Erasure(turn.id, action, erasures.words_hash(turn.speaker, text), at)])


def _says_something(text: str) -> bool:
    """False for a turn such as "Yes, do that" or "OK"."""
    return any(
        word.text not in STOP_WORDS
        and (len(word.text) > 3 or not word.text.isascii() or not word.text.isalpha())
        for word in words(text)
    )


def _record_erasures(tx: Transaction, records: Sequence[Owner], action: str, at: int) -> None:
    """Store the ids and hashes of erased records, so that other copies can erase them too."""
    for record in records:
        hashes = ("", *erasures.hashes_of(tx, record))
        erasures.add(tx, [Erasure(record.id, action, known_by, at) for known_by in hashes])
    erasures.mark_unscrubbed(tx, [record.id for record in records])


def _mark_forgotten(
    tx: Transaction, removed: Sequence[Owner], named: list[Owner], reason: str, actor: Actor
) -> None:
    """Take records out of search. Those that were not `named` get the first named one as their reason."""
    named_ids = {record.id for record in named}
    for owner in removed:
        if owner.forgotten_at is None:
            remove_from_search(tx, owner)
            why = reason if owner.id in named_ids else _WENT_WITH + lookup.address_of(named[0])
            lookup.change(tx, owner, forgotten_at=times.now(), forget_reason=why)
            archive.recount(tx, [owner.merged_into] if owner.merged_into else [])
            audit.record(tx, actor, "forget", lookup.address_of(owner))


def _delete(tx: Transaction, owner: Owner, actor: Actor) -> None:
    remove_from_search(tx, owner)
    (facts if isinstance(owner, FactRow) else sources).delete(tx, owner.id)
    archive.recount(tx, [owner.merged_into] if owner.merged_into else [])
    audit.record(tx, actor, "delete", lookup.address_of(owner))


def records_named(tx: Transaction, address: str) -> list[Owner]:
    """Return the record at an address, or every turn of the thread with this name."""
    try:
        return [lookup.owner_at(tx, address)]
    except NotFoundError:
        turns: list[Owner] = [*sources.in_thread(tx, address)]
        if len(folders := {turn.folder for turn in turns}) > 1:
            raise InvalidInputError(
                f"{len(folders)} folders have a thread {address!r}; name its turns"
            ) from None
        if turns:
            return turns
        raise


def with_dependants(tx: Transaction, named: list[Owner], actor: Actor) -> list[Owner]:
    """Add the facts that rest only on these records, their duplicates, and what search shows as one hit."""
    repeats = [repeat for record in named[:1] for repeat in repeats_of(tx, record)]
    repeats += [duplicate for record in (*named, *repeats) for duplicate in lookup.duplicates_of(tx, record)]
    resting = facts.supported_only_by(tx, [record.id for record in (*named, *repeats)])
    return list(
        {record.id: record for record in (*named, *repeats, *resting) if may_change(actor, record)}.values()
    )


def _with_pages(tx: Transaction, erased: list[Owner], actor: Actor) -> list[Owner]:
    """Add the pages and summaries written from these records, which may repeat them in any words."""
    reviews.erase_skip_reasons(tx)
    ids = [owner.id for owner in erased]
    retellings = [*pages.written_from(tx, ids), *history.summaries_after(tx, ids)]
    written = [lookup.owner_at(tx, retelling) for retelling in retellings]
    return list({record.id: record for record in (*erased, *with_dependants(tx, written, actor))}.values())


def _forgotten_repeats(tx: Transaction, removed: Sequence[Owner]) -> list[Owner]:
    """Return records that were forgotten earlier and still hold the text of the first of these.

    Turns are left out, since each belongs to its own speaker.
    """
    text, folder, ids = fold(text_of(tx, removed[0])), removed[0].folder, {record.id for record in removed}
    others: list[Owner] = [*facts.forgotten_in(tx, folder)]
    others += [source for source in sources.forgotten_in(tx, folder) if source.kind != "message"]
    return [other for other in others if text and other.id not in ids and fold(text_of(tx, other)) == text]


def _redact(tx: Transaction, owner: Owner, actor: Actor, reason: str) -> None:
    if owner.forgotten_at is not None:  # An earlier reason may quote the text.
        lookup.change(tx, owner, forget_reason=reason or _ERASED_REASON)
    (facts if isinstance(owner, FactRow) else sources).erase_text(tx, owner.id)
    audit.record(tx, actor, "redact", lookup.address_of(owner))


def remove_from_search(tx: Transaction, owner: Owner) -> None:
    remove_passages(tx, owner.id)
    reviews.close_all(tx, lookup.address_of(owner))
    links.remove_for_text(tx, lookup.address_of(owner))


def _release_duplicates(tx: Transaction, gone: Sequence[Owner], actor: Actor) -> None:
    """Unarchive the duplicates that outlive their survivor by having other evidence or more trust."""
    for duplicate in [other for owner in gone for other in lookup.duplicates_of(tx, owner)]:
        if duplicate.forgotten_at is None:
            unarchive(tx, duplicate, actor)


def _report(removed: Sequence[Owner], redacted: bool) -> Forgotten:
    first, *rest = map(lookup.address_of, removed)
    return Forgotten(uri=first, redacted=redacted, also=rest)
