"""Forgetting, deleting and restoring by address: a source, a fact, or a relation or entity of the graph."""

from memex.api import erasing
from memex.api.context import Context
from memex.domain import times
from memex.domain.errors import InvalidInputError
from memex.domain.names import entity_address, fact_address
from memex.domain.records import Forgotten
from memex.domain.vocabulary import Actor
from memex.graph import editing, finding
from memex.ingest import retiring, superseding
from memex.storage import audit, lookup
from memex.storage.entities import EntityRow
from memex.storage.relations import RelationRow
from memex.upkeep import restoring

_DERIVED_RECORD = "{} is derived from stored text; to erase it, redact or delete its evidence"


def forget(context: Context, uri: str, reason: str, actor: Actor, erase: bool) -> Forgotten:
    """Forget a record, and with `erase` erase its text.

    A relation gets an end date. An entity is hidden, and its relations end.
    """
    with context.db.read() as tx:
        derived = finding.record(tx, uri)
    if derived is None:
        forgotten = retiring.forget(context.db, uri, reason, actor, erase)
        if erase:
            erasing.finish(context)
        return forgotten
    if erase:
        raise InvalidInputError(_DERIVED_RECORD.format(uri))
    with context.db.write() as tx:
        record = finding.record(tx, uri)
        if isinstance(record, EntityRow):
            return Forgotten(
                uri=entity_address(record.id), redacted=False, also=editing.retire_entity(tx, record, actor)
            )
        if record and (record.valid_to is None or record.valid_to > times.now()):
            editing.end_relation(tx, record, actor, times.now())
    return Forgotten(uri=fact_address(derived.id), redacted=False, also=[])


def delete(context: Context, uri: str, actor: Actor) -> Forgotten:
    """Erase a source, fact or entity for good. A relation is refused, since it has no text of its own."""
    with context.db.read() as tx:
        derived = finding.record(tx, uri)
    if derived is None:
        deleted = retiring.delete(context.db, uri, actor)
        erasing.finish(context)
        return deleted
    if isinstance(derived, RelationRow):
        raise InvalidInputError(_DERIVED_RECORD.format(uri) + ", or end it with forget")
    with context.db.write() as tx:
        editing.delete_entity(tx, finding.entity(tx, derived.id).id)
        audit.record(tx, actor, "delete", entity_address(derived.id))
    return Forgotten(uri=entity_address(derived.id), redacted=False, also=[])


def restore(context: Context, uri: str, actor: Actor) -> None:
    """Bring a record back from the archive, or else undo its ending."""
    with context.db.write() as tx:
        record = finding.record(tx, uri)
        is_archived = (record or lookup.owner_at(tx, uri)).archived_at is not None
        if is_archived and not isinstance(record, EntityRow):
            restoring.one(tx, uri, actor, dry_run=False)
            return
        if isinstance(record, EntityRow):
            raise InvalidInputError(
                "an entity comes back when it is next mentioned, or when one of its relations is restored"
            )
        if record:
            editing.restore_relation(tx, record, actor)
        else:
            superseding.restore(tx, lookup.owner_at(tx, uri), actor)
