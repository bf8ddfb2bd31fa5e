"""Exploring an entity: the passages that mention it, and its neighbours in the graph."""

from dataclasses import replace

from memex.domain import times
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.graph import Excerpt, Exploration
from memex.domain.graph import Neighbour as GraphNeighbour
from memex.domain.records import Source
from memex.domain.scope import Scope
from memex.domain.vaults import NoteExploration
from memex.domain.vocabulary import TRUSTS
from memex.graph import finding, naming, walking
from memex.graph.describing import Describer
from memex.review.pages import passage_address
from memex.storage import conditions, entities, filters, lookup, pages, passages, relations, sources, verdicts
from memex.storage.database import Transaction
from memex.storage.entities import EntityRow
from memex.storage.relations import RelationRow
from memex.storage.sources import SourceRow

MAX_EXPLORED_PASSAGES = 10
MAX_EXPLORED_NEIGHBOURS = 40


def explore(tx: Transaction, describer: Describer, reference: str, scope: Scope, hops: int) -> Exploration:
    """Return an entity with its latest passages, and its neighbours within `hops`."""
    row, source = _entity_to_explore(tx, reference)
    where = relations.holding_at(scope.moment)
    if scope.folders:
        where &= relations.with_evidence(conditions.under_folders(scope.folders))
    found = walking.walk(tx, {row.id: 1.0}, hops, where, MAX_EXPLORED_NEIGHBOURS + 1)
    # Every relation of the entity itself is shown, even a second one to the same neighbour.
    steps = [
        (edge.other_end(row.id), edge)
        for edge in found.edges.values()
        if row.id in (edge.subject_id, edge.object_id)
    ]
    steps += [(node, edge) for node, edge in found.reached_by.items() if found.distances[node] > 1]
    known = {
        entity.id: entity for entity in describer.entities(list(entities.by_id(tx, found.distances).values()))
    }
    keys = [
        mention["key"]
        for mention in entities.mentioning(tx, row.id, filters.where(scope), MAX_EXPLORED_PASSAGES + 1)
    ]
    changes = verdicts.changes(tx, keys, scope.moment)
    return Exploration(
        entity=known[row.id],
        passages=[
            Excerpt(
                uri=passage_address(entry),
                content=entry.text,
                at=times.to_datetime(entry.at),
                trust=TRUSTS[entry.trust],
                outdated=any(change.outdates for change in changes.get(entry.key, ()))
                or (entry.kind == "page" and bool(pages.stale_among(tx, [entry.owner_id]))),
            )
            for entry in sorted(
                passages.entries(tx, keys[:MAX_EXPLORED_PASSAGES]), key=lambda entry: -entry.at
            )
        ],
        neighbours=[
            GraphNeighbour(entity=known[node], distance=found.distances[node], relation=relation)
            for (node, _), relation in zip(
                steps, describer.relations([edge for _, edge in steps]), strict=True
            )
        ],
        source=source,
        truncated=found.truncated or len(keys) > MAX_EXPLORED_PASSAGES,
    )


def around_note(
    tx: Transaction, describer: Describer, note: NoteExploration, scope: Scope, hops: int
) -> Exploration:
    """Add to a note's links the exploration of the entity that has its title, if there is one."""
    try:
        titled = finding.entity(tx, note.note.title)
    except (NotFoundError, InvalidInputError):
        return Exploration(entity=None, passages=[], neighbours=[], note=note)
    return replace(explore(tx, describer, titled.id, scope, hops), note=note)


def label(tx: Transaction, describer: Describer, address: str) -> str:
    """Return one line that says what is at an address."""
    record = finding.record(tx, address) or lookup.owner_at(tx, address)
    if isinstance(record, RelationRow):
        return describer.relations([record])[0].summary
    if isinstance(record, SourceRow):
        return sources.latest_revision(tx, record).preview
    return record.name if isinstance(record, EntityRow) else record.statement


def _entity_to_explore(tx: Transaction, reference: str) -> tuple[EntityRow, Source | None]:
    """Return the entity to explore, and the source if `reference` names one.

    A relation stands for its subject. A source stands for the entity of its title, or else the first that it
    mentions.
    """
    try:
        return finding.entity(tx, reference), None
    except NotFoundError as no_entity:
        if isinstance(relation := finding.record(tx, reference), RelationRow):
            return finding.entity(tx, relation.subject_id), None
        try:
            owner = lookup.owner_at(tx, reference)
        except NotFoundError:
            raise no_entity from None
    source = sources.describe(tx, owner) if isinstance(owner, SourceRow) else None
    mentioned = entities.mentioned_in(tx, passages.keys_of_owner(tx, owner.id))
    rows = entities.by_id(tx, {entity_id for ids in mentioned.values() for entity_id in ids}).values()
    title = naming.key_of(source.title) if source and source.title else None
    for row in sorted(rows, key=lambda row: (naming.key_of(row.name) != title, row.id)):
        return row, source
    raise NotFoundError(
        f"{lookup.address_of(owner)} names no entity, so there is nothing to explore; read it instead"
    )
