"""Forgetting, erasing and deleting records in the tables. `api/erasing.py` then reaches the files."""

from collections.abc import Collection, Sequence

from memex.domain import limits, times
from memex.domain.errors import InvalidInputError, NotAllowedError, NotFoundError
from memex.domain.records import Forgotten
from memex.domain.vocabulary import AGENT, USER, Actor, trust_rank
from memex.ingest.backlog import remove_passages
from memex.ingest.permissions import may_change, require_may_change, require_not_a_note
from memex.ingest.reviving import revive
from memex.ingest.superseding import repeats_of, text_of
from memex.storage import (
    archive,
    audit,
    erasures,
    facts,
    links,
    lookup,
    memories,
    pages,
    proposals,
    query_log,
    reviews,
    sources,
    takeaways,
)
from memex.storage.database import Database, Transaction
from memex.storage.erasures import DELETE, REDACT, Erasure
from memex.storage.facts import FactRow
from memex.storage.lookup import Owner
from memex.text.secrets import redact
from memex.text.terms import fold, words
from memex.text.words import STOP_WORDS

_ERASED_REASON = "redacted"
_ERASED_AT_ONCE = 500
# Nobody types so many words twice by chance.
MIN_WORDS_OF_A_COPY = 8
_STATING = ("store", "revise", "remember", "observe")


def forget(db: Database, address: str, reason: str, actor: Actor, erase: bool) -> Forgotten:
    """Take a record out of search, with the facts that rest only on it. `erase` also removes their text."""
    reason = redact(limits.check_label("the reason", reason) or "")
    if erase and actor.trust == AGENT:
        raise NotAllowedError("only the user can erase text, with: memex forget URI --redact")
    if erase:
        db.require_sound()
    with db.write() as tx:
        named = _named(tx, address)
        for record in named:
            require_may_change(actor, record, "forget")
        if erase:
            going = _erase(tx, named, REDACT, actor, times.now(), reason, len(named) == 1)
        else:
            going = _with_dependants(tx, named, actor)
            _retire(tx, going, named, reason, actor)
            _release_duplicates(tx, going, actor)
    db.note_forgotten([record.id for record in going])
    return _report(going, erase or bool(going[0].redacted))


def delete(db: Database, address: str, actor: Actor) -> Forgotten:
    """Erase a record with its address, so that an import of its text adds it again."""
    db.require_sound()
    with db.write() as tx:
        named = _named(tx, address)
        going = _erase(tx, named, DELETE, actor, times.now(), "", len(named) == 1)
    db.note_forgotten([record.id for record in going])
    return _report(going, redacted=True)


def apply_erasures(
    tx: Transaction, erased: Collection[Erasure], actor: Actor, spared: Collection[str] = ()
) -> list[str]:
    """Erase here what was erased in another copy, and return the ids of the records that went.

    A record goes if it has the erased one's id, or else one of its hashes and is not among the `spared`.
    """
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
        if records := [record for record in found if _must_go(tx, record, action, at)]:
            gone += [record.id for record in _erase(tx, records, action, actor, at, "", False)]
    erasures.add(tx, erased)
    return list(dict.fromkeys(gone))


def forget_again(tx: Transaction, record_ids: Collection[str], actor: Actor) -> None:
    """Forget those of the records that a backup has brought back."""
    found = filter(None, (lookup.by_id(tx, record_id) for record_id in record_ids))
    records = [record for record in found if record.forgotten_at is None]
    _retire(tx, records, records, "it was forgotten before a repair", actor)


def clear_logs(tx: Transaction) -> bool:
    """Clear whatever may quote an erased text without being a record. True if there was any."""
    return query_log.clear(tx)


def is_stated_since(tx: Transaction, record: Owner, moment: int, min_trust: int = AGENT) -> bool:
    return any(
        event.action in _STATING
        and times.from_datetime(event.at) > moment
        and trust_rank(event.trust) >= min_trust
        for event in audit.events(tx, lookup.address_of(record))
    )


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
    for start in range(0, len(ids), _ERASED_AT_ONCE):
        with db.write() as tx:
            going = _erasable(tx, list(memories.by_id(tx, ids[start : start + _ERASED_AT_ONCE])), set())
            _note_erased(tx, going, DELETE, times.now())
            for owner in going:
                _delete(tx, owner, actor)
            clear_logs(tx)
        erased += going
    db.note_forgotten([record.id for record in erased])
    return len(erased)


def _erasable(tx: Transaction, ids: Sequence[str], planned: set[str]) -> list[Owner]:
    """Not what has come back meanwhile, nor what a page or a fact that stands rests on."""

    def is_archived(record: Owner) -> bool:
        return record.archived_at is not None or record.id in planned

    going: list[Owner] = []
    for record in filter(is_archived, (lookup.owner_at(tx, each) for each in ids)):
        resting = facts.resting_only_on(tx, [record.id])
        group = [record, *lookup.duplicates_of(tx, record)]
        is_on_a_page = pages.written_from(tx, [each.id for each in group])
        if not is_on_a_page and all(is_archived(fact) or fact.forgotten_at or fact.end for fact in resting):
            going += group
    return going


def _erase(
    tx: Transaction, named: list[Owner], action: str, actor: Actor, at: int, reason: str, singled_out: bool
) -> list[Owner]:
    """Redact or delete records with all that repeats them, and return those that went.

    Every erasure comes through here, in the knowledge base, its backups and an export that is merged.
    """
    going = _with_dependants(tx, [*named, *_forked_copies(tx, named, singled_out)], actor)
    repeats = _forgotten_repeats(tx, going)
    going = _with_pages(tx, [*going, *repeats], actor)
    # Repeats that were forgotten before keep their addresses, and so stay forgotten.
    deleted = [record for record in going if record not in repeats] if action == DELETE else []
    redacted = repeats if action == DELETE else going
    _note_words(tx, going, action, at)
    _note_erased(tx, redacted, REDACT, at)
    _note_erased(tx, deleted, DELETE, at)
    _retire(tx, redacted, named, reason, actor)
    for record in redacted:
        _redact(tx, record, actor, reason)
    for record in deleted:
        require_not_a_note(record, "delete")
        _delete(tx, record, actor)
    _release_duplicates(tx, going, actor)
    clear_logs(tx)
    return deleted or redacted


def _must_go(tx: Transaction, record: Owner, action: str, erased_at: int) -> bool:
    """False if it has gone already, is a vault's, or was brought back on purpose after the erasure."""
    if (record.redacted and action == REDACT) or (isinstance(record, sources.SourceRow) and record.vault_id):
        return False
    # Hooks store turns, and draw facts from them, without anyone meaning to.
    is_deliberate = isinstance(record, sources.SourceRow) and not _is_mined(record)
    min_trust = AGENT if is_deliberate and record.created_at > erased_at else USER
    return not is_stated_since(tx, record, erased_at, min_trust)


def _is_mined(record: Owner) -> bool:
    return isinstance(record, sources.SourceRow) and (record.uri or "").startswith("turn:")


def _forked_copies(tx: Transaction, named: list[Owner], singled_out: bool) -> list[Owner]:
    """Return the copies of these turns in forks of their conversation.

    Of a whole conversation, a short turn such as "run the tests" is a copy only if its time is the same too.
    """
    turns = {record.id: text_of(tx, record) for record in named if _is_mined(record)}
    return [
        copy
        for original, copy, is_same_time in (erasures.same_turns(tx, list(turns)) if turns else ())
        if is_same_time
        or len(words(turns[original])) >= MIN_WORDS_OF_A_COPY
        or (singled_out and _says_something(turns[original]))
    ]


def _note_words(tx: Transaction, going: list[Owner], action: str, at: int) -> None:
    """Keep a hash of each erased turn's words, so that a later fork cannot store them again.

    Words that say nothing, or that other conversations hold too, may be said again.
    """
    turns = [record for record in going if isinstance(record, sources.SourceRow) and _is_mined(record)]
    if not turns:
        return
    common = {original for original, _, _ in erasures.same_turns(tx, [turn.id for turn in turns])}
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


def _note_erased(tx: Transaction, records: Sequence[Owner], action: str, at: int) -> None:
    for record in records:
        hashes = ("", *erasures.hashes_of(tx, record))
        erasures.add(tx, [Erasure(record.id, action, known_by, at) for known_by in hashes])
    erasures.mark_unscrubbed(tx, [record.id for record in records])


def _retire(tx: Transaction, going: Sequence[Owner], named: list[Owner], reason: str, actor: Actor) -> None:
    named_ids = {record.id for record in named}
    for owner in going:
        if owner.forgotten_at is None:
            _unlist(tx, owner)
            why = reason if owner.id in named_ids else f"it went with {lookup.address_of(named[0])}"
            lookup.change(tx, owner, forgotten_at=times.now(), forget_reason=why)
            archive.recount(tx, [owner.merged_into] if owner.merged_into else [])
            audit.record(tx, actor, "forget", lookup.address_of(owner))


def _delete(tx: Transaction, owner: Owner, actor: Actor) -> None:
    _unlist(tx, owner)
    (facts if isinstance(owner, FactRow) else sources).delete(tx, owner.id)
    archive.recount(tx, [owner.merged_into] if owner.merged_into else [])
    audit.record(tx, actor, "delete", lookup.address_of(owner))


def _named(tx: Transaction, address: str) -> list[Owner]:
    """One record, or every turn of the thread with this name."""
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


def _with_dependants(tx: Transaction, named: list[Owner], actor: Actor) -> list[Owner]:
    """With the facts that rest only on them, their duplicates, and what search shows as the same hit."""
    repeats = [each for record in named[:1] for each in repeats_of(tx, record)]
    repeats += [each for record in (*named, *repeats) for each in lookup.duplicates_of(tx, record)]
    resting = facts.resting_only_on(tx, [record.id for record in (*named, *repeats)])
    return list({each.id: each for each in (*named, *repeats, *resting) if may_change(actor, each)}.values())


def _with_pages(tx: Transaction, erased: list[Owner], actor: Actor) -> list[Owner]:
    """A page or a summary may repeat its sources in any words, so it is erased whole with any of them."""
    proposals.erase_reasons(tx)
    ids = [owner.id for owner in erased]
    retellings = [*pages.written_from(tx, ids), *takeaways.summaries_after(tx, ids)]
    written = [lookup.owner_at(tx, retelling) for retelling in retellings]
    return list({each.id: each for each in (*erased, *_with_dependants(tx, written, actor))}.values())


def _forgotten_repeats(tx: Transaction, going: Sequence[Owner]) -> list[Owner]:
    """Records that left search earlier and still hold the text of the first. A turn is its speaker's own."""
    text, folder, ids = fold(text_of(tx, going[0])), going[0].folder, {each.id for each in going}
    others: list[Owner] = [*facts.forgotten_in(tx, folder)]
    others += [each for each in sources.forgotten_in(tx, folder) if each.kind != "message"]
    return [each for each in others if text and each.id not in ids and fold(text_of(tx, each)) == text]


def _redact(tx: Transaction, owner: Owner, actor: Actor, reason: str) -> None:
    if owner.forgotten_at is not None:  # An earlier reason may quote the text.
        lookup.change(tx, owner, forget_reason=reason or _ERASED_REASON)
    (facts if isinstance(owner, FactRow) else sources).erase_text(tx, owner.id)
    audit.record(tx, actor, "redact", lookup.address_of(owner))


def _unlist(tx: Transaction, owner: Owner) -> None:
    remove_passages(tx, owner.id)
    reviews.close_all(tx, lookup.address_of(owner))
    links.remove_for_text(tx, lookup.address_of(owner))


def _release_duplicates(tx: Transaction, gone: Sequence[Owner], actor: Actor) -> None:
    """Those that did not go with their survivor, having other evidence or more trust, stand alone again."""
    for duplicate in [each for owner in gone for each in lookup.duplicates_of(tx, owner)]:
        if duplicate.forgotten_at is None:
            revive(tx, duplicate, actor)


def _report(going: Sequence[Owner], redacted: bool) -> Forgotten:
    first, *rest = map(lookup.address_of, going)
    return Forgotten(uri=first, redacted=redacted, also=rest)
