"""One entity with what is said about it and what it is tied to."""

from dataclasses import replace

from memex.domain import times
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.graph import Excerpt, Exploration, Neighbour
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

_PASSAGES = 10
_NEIGHBOURS = 40


def explore(tx: Transaction, describer: Describer, reference: str, scope: Scope, hops: int) -> Exploration:
    row, source = _subject(tx, reference)
    where = relations.holding_at(scope.moment)
    if scope.folders:
        where &= relations.with_evidence(conditions.under_folders(scope.folders))
    found = walking.walk(tx, {row.id: 1.0}, hops, where, _NEIGHBOURS + 1)
    # Every relation of the entity itself is shown, even a second one to the same neighbour.
    steps = [
        (edge.other_end(row.id), edge)
        for edge in found.edges.values()
        if row.id in (edge.subject_id, edge.object_id)
    ]
    steps += [(node, edge) for node, edge in found.reached_by.items() if found.distances[node] > 1]
    known = {each.id: each for each in describer.entities(list(entities.by_id(tx, found.distances).values()))}
    keys = [each["key"] for each in entities.mentioning(tx, row.id, filters.where(scope), _PASSAGES + 1)]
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
            for entry in sorted(passages.entries(tx, keys[:_PASSAGES]), key=lambda entry: -entry.at)
        ],
        neighbours=[
            Neighbour(entity=known[node], distance=found.distances[node], relation=relation)
            for (node, _), relation in zip(
                steps, describer.relations([edge for _, edge in steps]), strict=True
            )
        ],
        source=source,
        truncated=found.truncated or len(keys) > _PASSAGES,
    )


def around_note(
    tx: Transaction, describer: Describer, note: NoteExploration, scope: Scope, hops: int
) -> Exploration:
    try:
        titled = finding.entity(tx, note.note.title)
    except (NotFoundError, InvalidInputError):
        return Exploration(entity=None, passages=[], neighbours=[], note=note)
    return replace(explore(tx, describer, titled.id, scope, hops), note=note)


def label(tx: Transaction, describer: Describer, address: str) -> str:
    """A line that says what is at an address."""
    record = finding.record(tx, address) or lookup.owner_at(tx, address)
    if isinstance(record, RelationRow):
        return describer.relations([record])[0].summary
    if isinstance(record, SourceRow):
        return sources.latest_revision(tx, record).preview
    return record.name if isinstance(record, EntityRow) else record.statement


def _subject(tx: Transaction, reference: str) -> tuple[EntityRow, Source | None]:
    """An entity, or for a source the entity of its title, else the first that it mentions."""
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
    rows = entities.by_id(tx, {each for ids in mentioned.values() for each in ids}).values()
    title = naming.key_of(source.title) if source and source.title else None
    for row in sorted(rows, key=lambda row: (naming.key_of(row.name) != title, row.id)):
        return row, source
    raise NotFoundError(
        f"{lookup.address_of(owner)} names no entity, so there is nothing to explore; read it instead"
    )
