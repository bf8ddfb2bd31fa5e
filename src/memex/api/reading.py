"""Reading a record, and its history, by address."""

from dataclasses import replace
from itertools import groupby
from typing import cast

from memex.api.context import Resources
from memex.domain import categories, limits, times
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.names import Address, entity_address, fact_address, id_in, source_address
from memex.domain.records import Entity, Fact, History, Neighbour, Reading, Revision, Source
from memex.domain.scope import Scope
from memex.domain.vocabulary import choose
from memex.graph import finding, walking
from memex.graph.describing import Describer, marks, weightiest_change
from memex.hooks import diaries
from memex.storage import (
    audit,
    conditions,
    facts,
    filters,
    gone,
    lookup,
    passages,
    relations,
    sources,
    turns,
    usage,
)
from memex.storage.database import Transaction
from memex.storage.entities import EntityRow
from memex.storage.lookup import Place
from memex.storage.relations import RelationRow
from memex.storage.sources import RevisionRow, SourceRow
from memex.text.tokens import fitting_length
from memex.upkeep import measuring

GRANULARITIES = ("chunk", "section", "document")
NEIGHBOURING_TURNS = 2


def read_and_count(
    resources: Resources, address: str, granularity: str | None, max_tokens: int | None, offset: int
) -> Reading:
    """Read a record with its strength and neighbouring turns, and count that as a use.

    Reading an entity or a relation counts as a use of its latest evidence.
    """
    with resources.db.read() as tx:
        address = _resolve_file_name(tx, address)
        found = read(tx, resources.kb_id, address, granularity, max_tokens, offset)
        strength = measuring.strength_at(tx, address, resources.settings.half_life_days)
        neighbours = [] if offset else _neighbouring_turns(tx, found.provenance)
        used = [] if offset else measuring.behind(tx, address)[-1:]
    usage.note_use(resources.db, [memory.address for memory in used])
    return replace(found, strength=strength, neighbours=neighbours)


def read(
    tx: Transaction, kb_id: str, address: str, granularity: str | None, max_tokens: int | None, offset: int
) -> Reading:
    """Return the text at an address, from `offset` and within `max_tokens`.

    An entity reads as the list of its relations.
    """
    granularity = granularity and choose("granularity", granularity, GRANULARITIES)
    provenance: Source | Fact | Entity
    title: str | None
    if isinstance(entity := finding.record(tx, address), EntityRow):
        describer = Describer(tx, kb_id)
        around = walking.walk(tx, {entity.id: 1.0}, 1, relations.holding_at(times.now()))
        provenance, title, text = (
            describer.entities([entity])[0],
            entity.name,
            describer.subgraph(around, "bfs").as_text(),
        )
    elif isinstance(provenance := describe(tx, kb_id, address), Fact):
        title, text = None, provenance.statement
    else:
        place = cast(Place, lookup.resolve(tx, address))
        title, text = provenance.title, "" if provenance.forgotten else _text_at(tx, place, granularity)
    if limits.check_offset(offset) > len(text) > 0:
        raise InvalidInputError(f"the offset {offset:,} is past the end, which is at {len(text):,}")
    rest = text[offset:]
    length = (
        len(rest)
        if limits.check_budget(max_tokens) is None
        else max(1, fitting_length(rest, max_tokens or 0))
    )
    return Reading(
        uri=str(Address.parse(address)) if Address.is_meant(address) else provenance.uri,
        title=title,
        content=rest[:length],
        truncated=length < len(rest),
        next_offset=offset + length if length < len(rest) else None,
        provenance=provenance,
    )


def describe(tx: Transaction, kb_id: str, address: str) -> Source | Fact:
    """Return the provenance of a source, a fact or a relation."""
    if isinstance(relation := finding.record(tx, address), RelationRow):
        return Describer(tx, kb_id).as_facts([relation])[0]
    found = lookup.resolve(tx, address)
    if isinstance(found, Place):
        source = describe_source(tx, found.source, found.revision)
        text = "" if source.forgotten or source.kind not in gone.KINDS else _text_at(tx, found, "document")
        return replace(source, gone=gone.named_in(tx, [(source.kind, source.folder, text)])[0])
    fact = Describer(tx, kb_id).fact(found)
    return replace(fact, gone=gone.named_in(tx, [("fact", fact.folder, fact.statement)])[0])


def describe_source(tx: Transaction, source: SourceRow, revision: RevisionRow | None) -> Source:
    """Describe a source. An outline stores only addresses, so its preview is its conversation's goal."""
    described = sources.describe(tx, source, revision)
    if source.category == categories.OUTLINE and not described.forgotten:
        return replace(described, preview=diaries.as_conversation(tx, source).goal)
    change = weightiest_change(
        tx, passages.keys_of_revision(tx, revision.id if revision else source.revision_id)
    )
    return replace(described, **marks(change)) if change and not source.superseded_by else described


def list_facts(resources: Resources, scope: Scope, history: bool, limit: int, offset: int) -> list[Fact]:
    """Return a page of the remembered facts and the relations found in sources, newest first.

    A fact's own relations are left out, since they would repeat it. So are the links between notes, which are
    edges of the graph but state no fact.
    """
    undated = replace(scope, date_from=None, date_to=None)
    from_a_source = filters.where(undated, any_time=True) & conditions.FROM_STORED_SOURCE
    where = relations.with_evidence(from_a_source) & relations.begun_between(scope.date_from, scope.date_to)
    if not history:
        where &= relations.holding_at(scope.moment)
    with resources.db.read() as tx:
        describer = Describer(tx, resources.kb_id)
        remembered = [
            describer.fact(row) for row in facts.newest(tx, scope, limit + offset, 0, history=history)
        ]
        rows = relations.newest(tx, where, limit + offset, 0, by_start=True)
        found = [*remembered, *describer.as_facts(rows)]
    found.sort(key=lambda fact: fact.valid_from or fact.recorded_at, reverse=True)
    return found[offset : offset + limit]


def history(tx: Transaction, address: str) -> History:
    """Return the revisions of a record, and the audit log's lines on it."""
    address = _resolve_file_name(tx, address)
    if derived := finding.record(tx, address):
        uri = (entity_address if isinstance(derived, EntityRow) else fact_address)(derived.id)
        return History(uri=uri, revisions=[], events=audit.events(tx, uri))
    owner = lookup.owner_at(tx, address)
    revisions = [
        Revision(
            uri=str(Address("doc", revision.id)),
            number=revision.number,
            at=times.to_datetime(revision.at),
            title=revision.title,
            version=revision.version,
            content=sources.content(tx, revision.id),
        )
        for revision in sources.revisions(tx, owner.id)
    ]
    uri = lookup.address_of(owner)
    if isinstance(owner, facts.FactRow):
        at = times.to_datetime(owner.created_at)
        revisions = [Revision(uri=uri, number=1, at=at, title=None, version=None, content=owner.statement)]
    return History(uri=uri, revisions=revisions, events=audit.events(tx, uri))


def turns_near(tx: Transaction, source_id: str, reach: int) -> list[SourceRow]:
    """Return a turn among up to `reach` others on each side, without forgotten ones.

    Narration is included only if the turn itself is narration.
    """
    rows = {row.id: row for near in turns.around(tx, source_id, reach) if (row := sources.get(tx, near))}
    if source_id not in rows:
        return []
    with_narration = rows[source_id].category == categories.NARRATION
    kept = [row for row in rows.values() if with_narration or row.category != categories.NARRATION]
    kept = [row for row in kept if row.forgotten_at is None or row.id == source_id]
    centre = kept.index(rows[source_id])
    return [row for row in kept[max(centre - reach, 0) : centre + reach + 1] if row.forgotten_at is None]


def _neighbouring_turns(tx: Transaction, record: Source | Fact | Entity) -> list[Neighbour]:
    """Return previews of the turns before and after a message."""
    if not isinstance(record, Source) or record.kind != "message" or record.forgotten:
        return []
    turn_id = id_in(record.uri)
    near = turns_near(tx, turn_id, NEIGHBOURING_TURNS)
    centre = next((position for position, turn in enumerate(near) if turn.id == turn_id), 0)
    sides = {"before": near[:centre], "after": near[centre + 1 :]}
    return [
        Neighbour(
            uri=source_address(turn.id),
            position=position,
            speaker=turn.speaker,
            preview=sources.latest_revision(tx, turn).preview,
        )
        for position, side in sides.items()
        for turn in side
    ]


def _resolve_file_name(tx: Transaction, given: str) -> str:
    """Return the address of the one ingested file with this name, if `given` is no address.

    Only reads accept a file's name, since a wrong match does no harm there.
    """
    try:
        finding.record(tx, given) or lookup.resolve(tx, given)
    except NotFoundError:
        if len(ids := sources.from_file(tx, given.strip())) == 1:
            return source_address(ids[0])
    return given


def _text_at(tx: Transaction, place: Place, granularity: str | None) -> str:
    """Return a passage, its section or the whole text. By default, that depends on the kind of address."""
    if place.source.category == categories.OUTLINE:
        return diaries.as_text(tx, place.source)
    granularity = granularity or ("chunk" if place.ordinal else "document")
    if granularity == "document":
        return sources.content(tx, place.revision.id)
    rows = passages.of_revision(tx, place.revision.id)
    chosen = rows[(place.ordinal or 1) - 1]
    if granularity == "chunk":
        return chosen.text
    sections = (list(members) for _, members in groupby(rows, key=lambda row: row.section))
    section = next(members for members in sections if members[-1].ordinal >= chosen.ordinal)
    return sources.content(tx, place.revision.id)[
        section[0].start : section[-1].start + len(section[-1].text)
    ]
