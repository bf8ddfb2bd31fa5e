"""Operations that take any address, and so must tell sources and facts from relations and entities."""

from dataclasses import replace

from memex.api import erasing
from memex.api.context import Context
from memex.domain import times
from memex.domain.errors import InvalidInputError
from memex.domain.names import entity_address, fact_address
from memex.domain.records import Fact, Forgotten
from memex.domain.scope import Scope
from memex.domain.vocabulary import Actor
from memex.graph import editing, finding
from memex.graph.describing import Describer
from memex.ingest import retiring, superseding
from memex.storage import audit, conditions, facts, filters, lookup, relations
from memex.storage.entities import EntityRow
from memex.storage.relations import RelationRow
from memex.upkeep import restoring

_NO_TEXT = "{} is derived from stored text; to erase it, redact or delete its evidence"


def forget(context: Context, uri: str, reason: str, actor: Actor, erase: bool) -> Forgotten:
    """A relation gets an end. An entity is hidden, and its relations end."""
    with context.db.read() as tx:
        derived = finding.record(tx, uri)
    if derived is None:
        forgotten = retiring.forget(context.db, uri, reason, actor, erase)
        if erase:
            erasing.finish(context)
        return forgotten
    if erase:
        raise InvalidInputError(_NO_TEXT.format(uri))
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
    with context.db.read() as tx:
        derived = finding.record(tx, uri)
    if derived is None:
        deleted = retiring.delete(context.db, uri, actor)
        erasing.finish(context)
        return deleted
    if isinstance(derived, RelationRow):
        raise InvalidInputError(_NO_TEXT.format(uri) + ", or end it with forget")
    with context.db.write() as tx:
        editing.delete_entity(tx, finding.entity(tx, derived.id).id)
        audit.record(tx, actor, "delete", entity_address(derived.id))
    return Forgotten(uri=entity_address(derived.id), redacted=False, also=[])


def restore(context: Context, uri: str, actor: Actor) -> None:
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


def list_facts(context: Context, scope: Scope, history: bool, limit: int, offset: int) -> list[Fact]:
    """Remembered facts, and the relations found in sources. A fact's own relations would only repeat it.

    The links between notes are edges of the graph, but state no fact.
    """
    undated = replace(scope, date_from=None, date_to=None)
    from_a_source = filters.where(undated, any_time=True) & conditions.FROM_STORED_SOURCE
    where = relations.with_evidence(from_a_source) & relations.begun_between(scope.date_from, scope.date_to)
    if not history:
        where &= relations.holding_at(scope.moment)
    with context.db.read() as tx:
        describer = Describer(tx, context.kb_id)
        remembered = [
            describer.fact(row) for row in facts.newest(tx, scope, limit + offset, 0, history=history)
        ]
        rows = relations.newest(tx, where, limit + offset, 0, by_start=True)
        found = [*remembered, *describer.as_facts(rows)]
    found.sort(key=lambda fact: fact.valid_from or fact.recorded_at, reverse=True)
    return found[offset : offset + limit]
