"""Listing the archive, and taking records out of it."""

from memex.domain import times
from memex.domain.errors import InvalidInputError
from memex.domain.names import entity_address, fact_address, id_in, source_address
from memex.domain.upkeep import Change
from memex.domain.vocabulary import Actor
from memex.graph import editing, finding
from memex.storage import archive, audit, entities, lookup, memories, sources
from memex.storage.database import Transaction
from memex.storage.entities import EntityRow
from memex.storage.sources import SourceRow
from memex.upkeep.changes import change_of
from memex.upkeep.measuring import evidence_of

_ADDRESSES = {
    "sources": source_address,
    "facts": fact_address,
    "relations": fact_address,
    "entities": entity_address,
}


def listed(tx: Transaction, limit: int, offset: int) -> list[Change]:
    """Return one page of the memories that prune archived."""
    ids = [*archive.pruned(tx, "sources"), *archive.pruned(tx, "facts")][offset : offset + limit]
    by_id = memories.by_id(tx, ids)
    return [
        change_of(by_id[record_id], f"archived at {times.rfc3339(by_id[record_id].archived_at or 0)}")
        for record_id in ids
    ]


def everything(tx: Transaction, actor: Actor, dry_run: bool) -> list[str]:
    """Restore all that prune archived, and return the addresses. Merges are not undone."""
    addresses = [
        address(record_id) for table, address in _ADDRESSES.items() for record_id in archive.pruned(tx, table)
    ]
    if not dry_run:
        archive.take(tx, list(map(id_in, addresses)))
        for address in addresses:
            audit.record(tx, actor, "unarchive", address)
    return addresses


def one(tx: Transaction, uri: str, actor: Actor, dry_run: bool) -> list[str]:
    """Undo the archiving or merging of one record, and return its address if there was anything to undo."""
    if derived := finding.record(tx, uri):
        member = entities.by_id(tx, [id_in(uri.strip())]).get(id_in(uri.strip()))
        if member and member.merged_into:
            if not dry_run:
                editing.unmerge(tx, member, actor)
            return [entity_address(member.id)]
        if derived.archived_at is None:
            return []
        address = (entity_address if isinstance(derived, EntityRow) else fact_address)(derived.id)
        # Restore its latest evidence too, or the next prune would archive it again.
        evidence = [memory.merged_into or memory.id for memory in evidence_of(tx, derived)[-1:]]
        if not dry_run:
            archive.take(tx, [derived.id, *evidence])
            audit.record(tx, actor, "unarchive", address)
        return [address]
    record = lookup.owner_at(tx, uri)
    if record.forgotten_at is not None:
        raise InvalidInputError(f"{uri} was forgotten, not archived; read --history shows its text")
    if record.archived_at is None:
        return []
    if not dry_run:
        if isinstance(record, SourceRow) and (record.expires_at or times.now() + 1) <= times.now():
            sources.change(tx, record.id, expires_at=None)
            editing.follow_owner(tx, record.id)
        archive.take(tx, [record.id])
        audit.record(tx, actor, "unmerge" if record.merged_into else "unarchive", lookup.address_of(record))
    return [lookup.address_of(record)]
