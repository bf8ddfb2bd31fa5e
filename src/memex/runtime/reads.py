"""The steps of reading: a search, a record and its history by address, and an entity's surroundings.

A search applies the caller's defaults and is logged. If the memory has too little on a question, results from
the web may be added; they are never stored.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING, Any, cast

from memex.domain import categories, limits, times
from memex.domain.deferred import Deferred
from memex.domain.errors import InvalidInputError, NotFoundError, ProviderError, StorageError
from memex.domain.names import (
    TRUSTS,
    Address,
    choose,
    digest,
    entity_address,
    fact_address,
    id_in,
    page_address,
    source_address,
)
from memex.domain.records import Entity, Fact, History, Neighbour, Reading, Revision, Source
from memex.domain.results import Excerpt, Exploration, Hit, SearchResult
from memex.domain.results import Neighbour as GraphNeighbour
from memex.domain.scope import SEARCH_GRANULARITIES, Filters, Scope
from memex.domain.vaults import NoteExploration
from memex.graph import resolution, traversal
from memex.graph.descriptions import Describer, marks, weightiest_change
from memex.ingest import code_history
from memex.language import entity_names
from memex.runtime import freshness
from memex.runtime.context import Context, Resources
from memex.search import output
from memex.search.request import GraphOptions, Request, check_mode, check_queries
from memex.storage import filters, verdicts
from memex.storage.conversations import history as conversations_history
from memex.storage.curation import pages
from memex.storage.database import Condition, Transaction
from memex.storage.files import removed_code
from memex.storage.graph import entities, relations
from memex.storage.graph.entities import EntityRow
from memex.storage.graph.relations import RelationRow
from memex.storage.operations import audit, usage
from memex.storage.records import facts, lookup, passages, sources
from memex.storage.records.facts import FactRow
from memex.storage.records.lookup import Place
from memex.storage.records.passages import Entry
from memex.storage.records.sources import RevisionRow, SourceRow
from memex.text.secrets import redact
from memex.text.tokens import fitting_length, one_line_preview

if TYPE_CHECKING:
    from memex.curation import decay
    from memex.curation import pages as curated_pages
    from memex.hooks import diaries
    from memex.models import web
else:
    decay = Deferred("curation.decay")
    curated_pages = Deferred("curation.pages")
    diaries = Deferred("hooks.diaries")
    web = Deferred("models.web")

MAX_LOGGED_QUERY_LENGTH = 500
MAX_WIKI_HITS = 10
MAX_WIKI_QUERY_LENGTH = 2000


def search(
    context: Context,
    query: str | Sequence[str],
    filters: Filters,
    *,
    mode: str,
    max_tokens: int | None = None,
    web: bool | None = False,
    **options: Any,
) -> SearchResult:
    """Sync the vaults, search, and add web results if wanted. `reason` names any vault that is behind."""
    limits.check_budget(max_tokens)
    scope, synced = freshness.fresh_scope(
        context, filters, by_meaning=check_mode(mode) not in ("keyword", "exact")
    )
    result = search_within(context, query, scope, mode=mode, **options)
    if remarks := [*filter(None, [freshness.indexing_notice(context, synced)]), *map(str, synced.failures)]:
        result = replace(result, degraded=True, reason="; ".join(filter(None, [*remarks, result.reason])))
    added, warning = web_results(context, check_queries(query)[0], len(result.results), web)
    result = replace(result, results=[*result.results, *added], warning=warning)
    return result if max_tokens is None else output.fit(result, max_tokens)


def search_within(
    context: Context,
    query: str | Sequence[str],
    scope: Scope,
    *,
    limit: int | None,
    mode: str = "auto",
    profile: str | None = None,
    granularity: str = "document",
    explain: bool = False,
    target: str | None = None,
    graph: GraphOptions | None = None,
    expand_graph: bool = False,
    cuts: bool = True,
    logged: bool = True,
) -> SearchResult:
    """Search within a checked scope. If `logged`, record the query and which records it listed."""
    started, settings = time.perf_counter(), context.settings
    granularity = choose("granularity", granularity, SEARCH_GRANULARITIES)
    scope = replace(scope, searched_only=True)
    request = Request(
        queries=check_queries(query),
        scope=replace(scope, kinds=(granularity,)) if granularity in ("fact", "page") else scope,
        mode=check_mode(mode),
        profile_name=profile or settings.profile,
        profile=settings.profile_named(profile or settings.profile),
        limit=limits.check_count("the limit", settings.limit if limit is None else limit),
        granularity=granularity,
        graph=graph or GraphOptions(),
        explain=explain,
        expand_graph=expand_graph,
        cuts=cuts,
        target=target,
    )
    result = _mark_pages(context, _checked_against_code(context, request))
    if not logged or context.has_left():
        return result
    asked = redact(" | ".join(request.queries))[:MAX_LOGGED_QUERY_LENGTH]
    milliseconds = round(1000 * (time.perf_counter() - started), 1)
    with suppress(StorageError), context.db.try_write() as tx:  # A search never waits for a writer.
        usage.record_listing(tx, [hit.id for hit in result.results])
        if settings.query_log:
            usage.log_query(
                tx,
                settings.query_log,
                query=asked,
                channel=context.channel,
                hits=len(result.results),
                milliseconds=milliseconds,
            )
    return result


def _checked_against_code(context: Context, request: Request) -> SearchResult:
    """Search, after noting which names are gone from the code here if the caller can wait."""
    if context.permissions.local_paths and not (context.db.read_only or context.db.scope):
        code_history.before_search(
            context.db, context.cwd, context.channel, can_wait=context.waiting.interactive
        )
    result = context.engine.search(request)
    names = {name for hit in result.results for name in hit.gone}
    if names and context.waiting.interactive and code_history.clear_if_back(context.db, context.cwd, names):
        return context.engine.search(request)
    return result


def search_for_wiki(context: Context, text: str) -> list[Hit]:
    """Return the pages and sources that bear on a text, for a wiki's agent. The query is not logged."""
    scope, query = Scope(now=times.now()), text[:MAX_WIKI_QUERY_LENGTH]
    return search_within(context, query, scope, limit=MAX_WIKI_HITS, logged=False).results


def _mark_pages(context: Context, result: SearchResult) -> SearchResult:
    """Give each hit that is a page its page's address, and say whether it is stale."""
    if not (ids := [hit.id for hit in result.results if hit.type == "page"]):
        return result
    with context.db.read() as tx:
        stale = pages.stale_among(tx, ids)
    marked = [
        replace(hit, uri=page_address(hit.id), stale=hit.id in stale) if hit.type == "page" else hit
        for hit in result.results
    ]
    return replace(result, results=marked)


MAX_WEB_QUERY_LENGTH, MAX_WEB_EXCERPT_LENGTH = 400, 800


def web_results(
    resources: Resources, query: str, local: int, asked: bool | None
) -> tuple[list[Hit], str | None]:
    """Return web hits to add to a search that found `local` records, and a warning if the web failed.

    `asked` overrides the setting, unless it is None.
    """
    settings = resources.settings
    if not (settings.web if asked is None else asked) or local >= settings.web_min_results:
        return [], None
    try:
        pages = web.search(one_line_preview(redact(query), MAX_WEB_QUERY_LENGTH), settings)
    except ProviderError as error:
        return [], f"no web results: {error}"
    return [
        Hit(
            id=digest(page.url),
            kb_id=resources.kb_id,
            type="web",
            content=one_line_preview(page.excerpt, MAX_WEB_EXCERPT_LENGTH),
            score=0.0,
            uri=page.url,
            source_uri=page.url,
            title=one_line_preview(page.title) or None,
            at=times.to_datetime(times.now()),
            trust="agent",
            metadata={"origin": "web", "provider": settings.web_provider},
            folder="",
        )
        for page in pages
    ], None


READ_GRANULARITIES = ("chunk", "section", "document")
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
        strength = decay.strength_at(tx, address, resources.settings.half_life_days)
        neighbours = [] if offset else _neighbouring_turns(tx, found.provenance)
        used = [] if offset else decay.memories_at(tx, address)[-1:]
    usage.try_record_use(resources.db, [memory.address for memory in used])
    return replace(found, strength=strength, neighbours=neighbours)


def read(
    tx: Transaction, kb_id: str, address: str, granularity: str | None, max_tokens: int | None, offset: int
) -> Reading:
    """Return the text at an address, from `offset` and within `max_tokens`.

    An entity reads as the list of its relations.
    """
    granularity = granularity and choose("granularity", granularity, READ_GRANULARITIES)
    provenance: Source | Fact | Entity
    title: str | None
    if isinstance(entity := resolution.find_record(tx, address), EntityRow):
        describer = Describer(tx, kb_id)
        around = traversal.walk(tx, {entity.id: 1.0}, 1, relations.holding_at(times.now()))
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
    uri = str(Address.parse(address)) if Address.is_meant(address) else provenance.uri
    return Reading(uri=uri, title=title, provenance=provenance, **page_of(text, max_tokens, offset))


def page_of(text: str, max_tokens: int | None, offset: int) -> dict[str, Any]:
    """Return the fields of a `Reading` that hold the text from `offset`, within `max_tokens`."""
    if limits.check_offset(offset) > len(text) > 0:
        raise InvalidInputError(f"the offset {offset:,} is past the end, which is at {len(text):,}")
    rest = text[offset:]
    length = (
        len(rest)
        if limits.check_budget(max_tokens) is None
        else max(1, fitting_length(rest, max_tokens or 0))
    )
    is_cut = length < len(rest)
    return {"content": rest[:length], "truncated": is_cut, "next_offset": offset + length if is_cut else None}


def describe(tx: Transaction, kb_id: str, address: str) -> Source | Fact:
    """Return the provenance of a source, a fact or a relation."""
    if isinstance(relation := resolution.find_record(tx, address), RelationRow):
        return Describer(tx, kb_id).as_facts([relation])[0]
    found = lookup.resolve(tx, address)
    if isinstance(found, Place):
        source = describe_source(tx, found.source, found.revision)
        text = (
            ""
            if source.forgotten or source.kind not in removed_code.KINDS
            else _text_at(tx, found, "document")
        )
        return replace(source, gone=removed_code.named_in(tx, [(source.kind, source.folder, text)])[0])
    fact = Describer(tx, kb_id).fact(found)
    return replace(fact, gone=removed_code.named_in(tx, [("fact", fact.folder, fact.statement)])[0])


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
    with resources.db.read() as tx:
        found: list[FactRow | RelationRow] = [
            *facts.newest(tx, scope, limit + offset, 0, history=history),
            *relations.newest(tx, stated_relations(tx, scope, history), limit + offset, 0, by_start=True),
        ]
        found.sort(key=lambda row: row.created_at if row.valid_from is None else row.valid_from, reverse=True)
        page, describer = found[offset : offset + limit], Describer(tx, resources.kb_id)
        stated = iter(describer.as_facts([row for row in page if isinstance(row, RelationRow)]))
        return [describer.fact(row) if isinstance(row, FactRow) else next(stated) for row in page]


def stated_relations(tx: Transaction, scope: Scope, history: bool) -> Condition:
    """Match the relations that sources in scope state: those that hold or, with `history`, all."""
    undated = replace(scope, date_from=None, date_to=None)
    from_a_source = filters.where(undated, any_time=True) & filters.FROM_STORED_SOURCE
    where = relations.begun_between(scope.date_from, scope.date_to)
    if not history:
        where &= relations.begun_around(scope.moment) & relations.holding_at(scope.moment)
    return (
        where & relations.narrowed(tx, from_a_source, scope.folders) & relations.with_evidence(from_a_source)
    )


def history(tx: Transaction, address: str) -> History:
    """Return the revisions of a record, and the audit log's lines on it."""
    address = _resolve_file_name(tx, address)
    if derived := resolution.find_record(tx, address):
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
    if isinstance(owner, FactRow):
        at = times.to_datetime(owner.created_at)
        revisions = [Revision(uri=uri, number=1, at=at, title=None, version=None, content=owner.statement)]
    return History(uri=uri, revisions=revisions, events=audit.events(tx, uri))


def turns_near(tx: Transaction, source_id: str, reach: int) -> list[SourceRow]:
    """Return a turn among up to `reach` others on each side, without forgotten ones.

    Narration is included only if the turn itself is narration.
    """
    rows = {
        row.id: row
        for near in conversations_history.around(tx, source_id, reach)
        if (row := sources.get(tx, near))
    }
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
        resolution.find_record(tx, given) or lookup.resolve(tx, given)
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


MAX_EXPLORED_PASSAGES = 10
MAX_EXPLORED_NEIGHBOURS = 40


def explore(tx: Transaction, describer: Describer, reference: str, scope: Scope, hops: int) -> Exploration:
    """Return an entity with its latest passages, and its neighbours within `hops`."""
    row, source = _entity_to_explore(tx, reference)
    where = relations.holding_at(scope.moment)
    if scope.folders:
        where &= relations.with_evidence(filters.under_folders(scope.folders))
    found = traversal.walk(tx, {row.id: 1.0}, hops, where, MAX_EXPLORED_NEIGHBOURS + 1)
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
    latest = sorted(passages.entries(tx, keys[:MAX_EXPLORED_PASSAGES]), key=lambda entry: -entry.at)
    return Exploration(
        entity=known[row.id],
        passages=excerpts(tx, latest, scope.moment),
        neighbours=[
            GraphNeighbour(entity=known[node], distance=found.distances[node], relation=relation)
            for (node, _), relation in zip(
                steps, describer.relations([edge for _, edge in steps]), strict=True
            )
        ],
        source=source,
        truncated=found.truncated or len(keys) > MAX_EXPLORED_PASSAGES,
    )


def excerpts(tx: Transaction, entries: Sequence[Entry], moment: int) -> list[Excerpt]:
    """Describe passages, each marked if something had changed it by this moment."""
    changes = verdicts.changes(tx, [entry.key for entry in entries], moment)
    return [
        Excerpt(
            uri=curated_pages.passage_address(entry),
            content=entry.text,
            at=times.to_datetime(entry.at),
            trust=TRUSTS[entry.trust],
            outdated=any(change.outdates for change in changes.get(entry.key, ()))
            or (entry.kind == "page" and bool(pages.stale_among(tx, [entry.owner_id]))),
            possibly_changed=entry.key in changes and not changes[entry.key][0].outdates,
        )
        for entry in entries
    ]


def explore_note(
    tx: Transaction, describer: Describer, note: NoteExploration, scope: Scope, hops: int
) -> Exploration:
    """Add to a note's links the exploration of the entity that has its title, if there is one."""
    try:
        titled = resolution.find_entity(tx, note.note.title)
    except (NotFoundError, InvalidInputError):
        return Exploration(entity=None, passages=[], neighbours=[], note=note)
    return replace(explore(tx, describer, titled.id, scope, hops), note=note)


def label(tx: Transaction, describer: Describer, address: str) -> str:
    """Return one line that says what is at an address."""
    record = resolution.find_record(tx, address) or lookup.owner_at(tx, address)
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
        return resolution.find_entity(tx, reference), None
    except NotFoundError as no_entity:
        if isinstance(relation := resolution.find_record(tx, reference), RelationRow):
            return resolution.find_entity(tx, relation.subject_id), None
        try:
            owner = lookup.owner_at(tx, reference)
        except NotFoundError:
            raise no_entity from None
    source = sources.describe(tx, owner) if isinstance(owner, SourceRow) else None
    mentioned = entities.mentioned_in(tx, passages.keys_of_owner(tx, owner.id))
    rows = entities.by_id(tx, {entity_id for ids in mentioned.values() for entity_id in ids}).values()
    title = entity_names.key_of(source.title) if source and source.title else None
    for row in sorted(rows, key=lambda row: (entity_names.key_of(row.name) != title, row.id)):
        return row, source
    raise NotFoundError(
        f"{lookup.address_of(owner)} names no entity, so there is nothing to explore; read it instead"
    )
