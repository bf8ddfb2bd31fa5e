"""Forgetting, erasing and deleting records."""

from collections.abc import Sequence

from memex.domain import limits, times
from memex.domain.errors import InvalidInputError, NotAllowedError, NotFoundError, StorageError
from memex.domain.records import Forgotten
from memex.domain.vocabulary import AGENT, Actor
from memex.graph import editing
from memex.ingest.permissions import may_change, require_may_change, require_not_a_note
from memex.ingest.reviving import revive
from memex.ingest.superseding import repeats_of, text_of
from memex.storage import (
    archive,
    audit,
    facts,
    links,
    lookup,
    memories,
    pages,
    passages,
    proposals,
    query_log,
    reviews,
    sources,
    takeaways,
)
from memex.storage.database import Database, Transaction
from memex.storage.facts import FactRow
from memex.storage.lookup import Owner
from memex.text.secrets import redact
from memex.text.terms import fold

_ERASED_REASON = "redacted"
_ERASED_AT_ONCE = 500


def forget(db: Database, address: str, reason: str, actor: Actor, erase: bool) -> Forgotten:
    """Take a record out of search, with the facts that rest only on it. `erase` also removes their text."""
    reason = redact(limits.check_label("the reason", reason) or "")
    if erase and actor.trust == AGENT:
        raise NotAllowedError("only the user can erase text, with: memex forget URI --redact")
    with db.write() as tx:
        named = _named(tx, address)
        for record in named:
            require_may_change(actor, record, "forget")
        going = _with_dependants(tx, named, actor)
        going = _with_pages(tx, [*going, *_forgotten_repeats(tx, going)], actor) if erase else going
        for owner in going:
            if owner.forgotten_at is None:
                _unlist(tx, owner)
                why = reason if owner in named else f"it went with {lookup.address_of(named[0])}"
                lookup.change(tx, owner, forgotten_at=times.now(), forget_reason=why)
                archive.recount(tx, [owner.merged_into] if owner.merged_into else [])
                audit.record(tx, actor, "forget", lookup.address_of(owner))
            if erase:
                _erase(tx, owner, actor, reason)
        _release_duplicates(tx, going, actor)
        if erase:
            query_log.clear(tx)
    if erase:
        _scrub(db, going)
    return _report(going, erase or bool(going[0].redacted))


def delete(db: Database, address: str, actor: Actor) -> Forgotten:
    """Remove every trace but the audit's, so that even an import can bring the record back."""
    with db.write() as tx:
        going = _with_dependants(tx, _named(tx, address), actor)
        repeats = _forgotten_repeats(tx, going)
        going = [each for each in _with_pages(tx, [*going, *repeats], actor) if each not in repeats]
        for owner in repeats:  # They stay forgotten.
            _erase(tx, owner, actor, "")
        for owner in going:
            require_not_a_note(owner, "delete")
            _delete(tx, owner, actor)
        _release_duplicates(tx, going, actor)
        query_log.clear(tx)
    _scrub(db, [*going, *repeats])
    return _report(going, redacted=True)


def delete_archived(db: Database, actor: Actor, planned: Sequence[str] | None = None) -> int:
    """Erase what prune archived, with its duplicates. Returns how many records that is.

    With `planned`, the ids that a prune would archive, it only counts.
    """
    with db.read() as tx:
        ids = [*archive.pruned(tx, "facts"), *archive.pruned(tx, "sources"), *(planned or ())]
        if planned is not None:
            return len(_erasable(tx, list(memories.by_id(tx, ids)), set(planned)))
    erased: list[Owner] = []
    for start in range(0, len(ids), _ERASED_AT_ONCE):
        with db.write() as tx:
            going = _erasable(tx, list(memories.by_id(tx, ids[start : start + _ERASED_AT_ONCE])), set())
            for owner in going:
                _delete(tx, owner, actor)
            query_log.clear(tx)
        erased += going
    if erased:
        _scrub(db, erased)
    return len(erased)


def _erasable(tx: Transaction, ids: Sequence[str], planned: set[str]) -> list[Owner]:
    """Not what has come back meanwhile, nor what a page or a fact that stands rests on."""

    def is_archived(record: Owner) -> bool:
        return record.archived_at is not None or record.id in planned

    going: list[Owner] = []
    for record in filter(is_archived, (lookup.owner_at(tx, each) for each in ids)):
        resting = facts.resting_only_on(tx, record.id)
        group = [record, *lookup.duplicates_of(tx, record)]
        is_on_a_page = pages.written_from(tx, [each.id for each in group])
        if not is_on_a_page and all(is_archived(fact) or fact.forgotten_at or fact.end for fact in resting):
            going += group
    return going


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
    resting: list[Owner] = [
        fact for record in (*named, *repeats) for fact in facts.resting_only_on(tx, record.id)
    ]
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


def _erase(tx: Transaction, owner: Owner, actor: Actor, reason: str) -> None:
    if owner.forgotten_at is not None:  # An earlier reason may quote the text.
        lookup.change(tx, owner, forget_reason=reason or _ERASED_REASON)
    (facts if isinstance(owner, FactRow) else sources).erase_text(tx, owner.id)
    audit.record(tx, actor, "redact", lookup.address_of(owner))


def _unlist(tx: Transaction, owner: Owner) -> None:
    editing.drop_owner(tx, owner.id)
    passages.remove_of(tx, owner.id)
    reviews.close_all(tx, lookup.address_of(owner))
    links.remove_for_text(tx, lookup.address_of(owner))


def _scrub(db: Database, erased: Sequence[Owner]) -> None:
    try:
        db.scrub([owner.id for owner in erased])
    except (StorageError, OSError) as error:
        raise StorageError(
            f"the text is gone from every table, but may remain in the file's free space ({error}); "
            "the next redact or delete clears it"
        ) from error


def _release_duplicates(tx: Transaction, gone: Sequence[Owner], actor: Actor) -> None:
    """Those that did not go with their survivor, having other evidence or more trust, stand alone again."""
    for duplicate in [each for owner in gone for each in lookup.duplicates_of(tx, owner)]:
        if duplicate.forgotten_at is None:
            revive(tx, duplicate, actor)


def _report(going: Sequence[Owner], redacted: bool) -> Forgotten:
    first, *rest = map(lookup.address_of, going)
    return Forgotten(uri=first, redacted=redacted, also=rest)
