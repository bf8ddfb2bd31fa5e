"""The pages of the web UI. Each view takes a `Visit`, which is one request, and renders one template."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, partial, wraps
from typing import Any, Generic, TypeVar, cast
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from memex.api.access import Access
from memex.api.browsing import Browsing, Count
from memex.api.knowledge_base import KnowledgeBase
from memex.api.memex import Memex
from memex.domain import categories, limits, setting_files, times
from memex.domain.errors import InvalidInputError, MemexError, NotFoundError
from memex.domain.names import Address, id_in, source_address
from memex.domain.records import Entity, Fact, Revision, Source, to_wire
from memex.domain.results import Hit
from memex.domain.scope import FILTERS, SEARCH_MODES, Filters
from memex.domain.settings import Settings
from memex.domain.upkeep import MEMORY_KINDS
from memex.frontends import actions, wording
from memex.frontends.http.network import grant_of
from memex.frontends.web import layouts, prose
from memex.frontends.web.templating import TEMPLATES

Item = TypeVar("Item")

_PAGE_SIZE = 50


@dataclass(frozen=True)
class Listing(Generic[Item]):
    """One page of a list, with the links to its neighbours."""

    rows: list[Item]
    first: int
    earlier: str | None
    later: str | None


class Visit:
    """One request: its knowledge base, its parameters, and helpers for links and templates."""

    def __init__(self, request: Request, mx: Memex, settings: Settings) -> None:
        self.request, self.settings = request, settings
        self._access = Access(mx, grant_of(request.scope))
        self.root = quote(request.scope.get("root_path", "").rstrip("/"))
        self.kb_id: str | None = request.path_params.get("kb")

    @cached_property
    def kb(self) -> KnowledgeBase:
        return self._access.kb(self.kb_id)

    @cached_property
    def browsing(self) -> Browsing:
        return Browsing(self.kb)

    @cached_property
    def kb_ids(self) -> list[str]:
        return self._access.kb_ids()

    @cached_property
    def is_a_wiki(self) -> bool:
        try:
            return bool(self.kb.wiki)
        except MemexError:
            return False

    @cached_property
    def flags(self) -> str:
        """What a command needs to reach this knowledge base from any directory, quoted for the shell.

        Only the owner learns where the database is. A URL's password is never shown, so such a URL is left to
        the setting that gave it, unless that was a flag.
        """
        words, db = ["--kb", self.kb_id] if self.kb_id else [], self.settings.db_place
        shown, grant = setting_files.printable_db(db), grant_of(self.request.scope)
        is_needed = shown == db or self.settings.origins.get("db") == "flag"
        if self.settings.db and is_needed and grant.token_id is None and grant.uid is None:
            words += ["--db", shown]
        return "".join(f" {shlex.quote(word)}" for word in words)

    def passage_now(self, kind: str, owner_id: str, title: str | None, text: str) -> tuple[str | None, str]:
        """Return a passage's title and text. If its note no longer holds it, that is the whole note."""
        note = self.browsing.note(source_address(owner_id)) if kind == "note" else None
        if not note or note.state == "indexed":
            return title, text
        return note.title, text if text.strip() in note.text else note.text

    def text(self, name: str) -> str | None:
        """Return a query parameter, or None if it is missing or blank, as a form's empty field is."""
        return self.request.query_params.get(name, "").strip() or None

    def number(self, name: str, default: int = 0) -> int:
        text = self.text(name) or str(default)
        if not (text.isascii() and text.isdigit() and len(text) < 10):
            raise InvalidInputError(f"{name} must be a whole number of up to nine digits, not {text[:40]!r}")
        return int(text)

    def listing(
        self, fetch: Callable[..., list[Item]], size: int = _PAGE_SIZE, parameter: str = "offset"
    ) -> Listing[Item]:
        """Fetch the page of a list that a parameter chooses."""
        offset = self.number(parameter)
        rows = fetch(limit=size + 1, offset=offset)
        return Listing(
            rows[:size],
            offset + 1,
            self.here(**{parameter: max(offset - size, 0)}) if offset else None,
            self.here(**{parameter: offset + size}) if len(rows) > size else None,
        )

    @cached_property
    def may(self) -> set[str]:
        """The actions that this caller may try."""
        return actions.allowed(self._access.grant)

    def offered(self, uri: str) -> list[tuple[actions.Record, list[str]]]:
        """Return the record at an address, or the memories that state a relation, each with its actions."""
        return [
            (found, actions.offered(found, self._access.grant)) for found in actions.stating(self.kb, uri)
        ]

    def url(self, page: str, kb: str | None = None, **parameters: object) -> str:
        """Return the URL of a page of this knowledge base, or of `kb`."""
        return f"{self.root}/kb/{quote(kb or self.kb_id or '', safe='')}/{page}{_query_string(parameters)}"

    def here(self, **changes: object) -> str:
        """Return the URL of this page with some parameters changed, and its list back at the top."""
        return _query_string({**self.request.query_params, "offset": None, **changes}) or "?"

    def link(self, address: str) -> str:
        """Return the URL of the page that shows a record."""
        return self.url("record", uri=address)

    def label(self, address: str) -> str:
        """Return a few words that say what is at an address."""
        try:
            if address.startswith("memo://entity/"):
                return self.kb.graph.entity(address).name
            record = self.kb.describe(address)
        except MemexError:
            return address
        if record.forgotten:
            return "A forgotten record"
        if isinstance(record, Fact):
            return record.statement
        present = self.browsing.as_they_are_now([record]) if record.kind == "note" else [record]
        return present[0].title or present[0].preview if present else "A deleted note"

    def redirect(self, page: str, **parameters: Any) -> Response:
        return RedirectResponse(self.url(page, **parameters))

    def render(self, template: str, status: int = 200, /, **values: Any) -> Response:
        return HTMLResponse(TEMPLATES.get_template(f"{template}.html").render(visit=self, **values), status)


def _query_string(parameters: dict[str, object]) -> str:
    given = {name: value for name, value in parameters.items() if value}
    return f"?{urlencode(given, safe=':/')}" if given else ""


def _keeps_its_form(template: str) -> Callable[[Callable[[Visit], Response]], Callable[[Visit], Response]]:
    """Make a view answer a mistake in its form with the form again, and the `problem` in place of results."""

    def decorate(view: Callable[[Visit], Response]) -> Callable[[Visit], Response]:
        @wraps(view)
        def answer(visit: Visit) -> Response:
            _ = visit.kb  # No form can mend a wrong knowledge base.
            try:
                return view(visit)
            except (InvalidInputError, NotFoundError) as error:
                status = 404 if isinstance(error, NotFoundError) else 400
                return visit.render(template, status, problem=str(error))

        return answer

    return decorate


def home_page(visit: Visit) -> Response:
    """Redirect to the configured knowledge base, or the first, or show a welcome if there is none."""
    known = visit.kb_ids
    if not known:
        return visit.render("welcome")
    chosen = next((kb_id for kb_id in known if kb_id.lower() == visit.settings.kb.lower()), known[0])
    return visit.redirect("", kb=chosen)


def folders_page(visit: Visit) -> Response:
    path = tuple(filter(None, (visit.text("folder") or "").split("/")))
    totals: dict[tuple[str, ...], Count] = {}
    for folder, count in visit.browsing.folders().items():
        segments = tuple(filter(None, folder.split("/")))
        for above in (segments[:depth] for depth in range(len(segments) + 1)):
            so_far = totals.get(above, Count(0))
            totals[above] = Count(so_far.number + count.number, so_far.is_more or count.is_more)
    # Two levels are always open, and so is the way to the chosen folder.
    tree = sorted(
        (segments, total)
        for segments, total in totals.items()
        if len(segments) < 3 or segments[:-1] == path[: len(segments) - 1]
    )
    fetch = partial(
        visit.browsing.sources, folder="/".join(path) or None, kind=visit.text("kind"), tags=visit.text("tag")
    )
    return visit.render(
        "folders", tree=tree, path=path, listing=visit.listing(fetch), vaults=visit.kb.vaults.list()
    )


def diaries_page(visit: Visit) -> Response:
    return visit.render("diaries", listing=visit.listing(visit.kb.journal.diaries))


_MODES = [mode for mode in SEARCH_MODES if mode != "hybrid"]  # It is the same as auto.
_FILTERS = {spec.name: spec for spec in FILTERS if spec.web_label}
TEMPLATES.globals |= {"search_modes": _MODES, "search_filters": _FILTERS}


@_keeps_its_form("search")
def search_page(visit: Visit) -> Response:
    """Show a search, with the reasons for each hit. Filters without a query list the newest records."""
    filters = cast(Filters, {name: visit.text(name) for name in _FILTERS})
    kb, limit, result = visit.kb, visit.number("limit", visit.settings.limit), None
    if query := visit.text("q"):
        mode, profile = visit.text("mode") or "auto", visit.text("profile")
        result = kb.explain(query, visit.text("expected"), limit=limit, mode=mode, profile=profile, **filters)
    hits = result.results if result else []
    is_listing = not result and any(filters.values())
    return visit.render(
        "search",
        result=result,
        hits=[(hit, bars, wording.matched_terms(hit)) for hit, bars in _hits_now(visit, hits)],
        facts=kb.facts(limit=limit, **filters) if is_listing else [],
        listing=visit.listing(partial(visit.browsing.sources, **filters)) if is_listing else None,
        limit=limit,
        recent=[] if result else list(dict.fromkeys(logged.query for logged in kb.recent_queries(limit=12))),
    )


def _hits_now(visit: Visit, hits: list[Hit]) -> Iterator[tuple[Hit, list[wording.Bar]]]:
    """Yield each hit with the bars of its score. A note is given as it is now, unless it was deleted."""
    for hit, bars in zip(hits, wording.score_bars(hits), strict=True):
        title, text = visit.passage_now(hit.type, hit.id, hit.title, hit.content)
        if text:
            yield (
                replace(hit, title=title, content=text, section=hit.section if text == hit.content else None),
                bars,
            )


_TOKENS_PER_PAGE = 20_000
# The label of the other record, for an outgoing link and for an incoming one.
_LINK_LABELS = {
    "references": ("referred to here", "refers to this"),
    "supersedes": ("superseded by this", "supersedes this"),
    "co_occurs": ("names the same things", "names the same things"),
    "temporal_before": ("came after", "came before"),
    "causal_leads_to": ("followed from this", "led to this"),
    "episodic_part_of": ("its diary", "one of its turns"),
    "semantic_instance_of": ("its pattern", "an instance"),
}


def record_page(visit: Visit) -> Response:
    """Show a source or a fact, with its history. An entity has a page of its own."""
    kb, uri = visit.kb, visit.text("uri") or ""
    if uri.startswith("memo://entity/"):
        return visit.redirect("entity", id=uri)
    reading = visit.browsing.read(uri, _TOKENS_PER_PAGE, visit.number("offset"))
    shown = reading.provenance
    if isinstance(shown, Entity):
        return visit.redirect("entity", id=shown.id)
    history = kb.history(shown.uri)
    if isinstance(shown, Fact):
        return visit.render("fact", fact=shown, strength=reading.strength, events=history.events)
    revisions = [] if shown.forgotten else history.revisions
    current = next((revision for revision in revisions if revision.number == shown.revision), None)
    base = _base_revision(visit, revisions, shown.revision)
    is_passage = Address.is_meant(uri) and Address.parse(uri).kind == "chunk"
    passage = kb.read(uri).content.strip() if is_passage else ""
    note = visit.browsing.note(shown.uri)
    is_part = passage != reading.content.strip() and (not note or passage in note.text)
    return visit.render(
        "source",
        source=replace(shown, title=note.title) if note else shown,
        reading=reading,
        note=note,
        form=_text_form(visit, shown),
        find_notes=note and partial(visit.browsing.notes_linked, uri=shown.uri),
        backlinks=visit.browsing.backlinks(shown.uri) if note else {},
        passage=passage if is_part else "",
        revisions=revisions,
        base=base,
        changes=layouts.diff(base.content, current.content) if base and current else [],
        citations=shown.citations if current in revisions[-1:] else [],
        links=[] if shown.forgotten else _linked_records(visit, shown.uri),
        fades=shown.kind in MEMORY_KINDS,
        turns=[(turn, visit.browsing.text_of(turn.uri)) for turn in kb.journal.turns_around(shown.uri)],
        events=history.events,
        facts=kb.facts(source=shown.uri, history=True),
    )


def _text_form(visit: Visit, source: Source) -> str:
    """Return how to show a source's text: as code, as it was typed, or formatted."""
    if source.kind == "code":
        return "code"
    if source.category == categories.OUTLINE and not visit.text("formatted"):  # It quotes prompts.
        return "typed"
    is_markdown = prose.is_markdown(source.kind, source.speaker) and not visit.text("plain")
    return "formatted" if is_markdown or visit.text("formatted") else "typed"


def _base_revision(visit: Visit, revisions: list[Revision], shown: int) -> Revision | None:
    """Return the revision to compare with: the one that `base` names, or else the one before."""
    number = visit.number("base", shown - 1)
    base = next((revision for revision in revisions if revision.number == number), None)
    if not base and visit.text("base"):
        raise InvalidInputError(f"this record has no revision {number}")
    return base


def _linked_records(visit: Visit, uri: str) -> list[tuple[str, list[str]]]:
    """Return each linked record once, with the labels of its links. Notes' own links are shown elsewhere."""
    labels: dict[str, dict[str, None]] = {}
    for link in visit.kb.upkeep.links(uri):
        if link.type == "wikilink":
            continue
        is_incoming = id_in(link.target) == id_in(uri)
        plain = link.type.replace("_", " ")
        outgoing, incoming = _LINK_LABELS.get(link.type, (plain, plain))
        label = incoming if is_incoming else outgoing
        labels.setdefault(link.origin if is_incoming else link.target, {})[label] = None
    return [(address, list(names)) for address, names in labels.items()]


@_keeps_its_form("facts")
def facts_page(visit: Visit) -> Response:
    """Show facts on an axis of time, newest first. If a day is chosen, those that held on it come first."""
    as_of, folder = _date_parameter(visit, "as_of"), visit.text("folder")
    holding = partial(visit.kb.facts, as_of=as_of, folder=folder)
    every = partial(visit.kb.facts, history=True, folder=folder)

    def holding_first(limit: int, offset: int) -> list[Fact]:
        rows = holding(limit=limit, offset=offset)
        if offset or len(rows) == limit:
            return rows
        held = {fact.uri for fact in rows}
        return [*rows, *(fact for fact in every(limit=limit) if fact.uri not in held)][: limit - 1]

    listing = visit.listing(holding if visit.text("holding") else holding_first if as_of else every)
    # The axis does not depend on the day or the page, or it would shift under the marker.
    newest = listing.rows if not (as_of or listing.earlier or visit.text("holding")) else every()
    moments = layouts.moments_of(newest, visit.browsing.first_fact_at(folder))
    line = layouts.build_timeline(listing.rows, moments, times.to_datetime(times.now()), as_of)
    held = visit.browsing.count_facts(as_of, folder)
    return visit.render("facts", listing=listing, line=line, as_of=as_of, held=held, has_facts=bool(newest))


@_keeps_its_form("graph")
def graph_page(visit: Visit) -> Response:
    subgraph = visit.kb.graph.traverse(visit.text("entity"), hops=visit.number("hops", 2), history=True)
    return visit.render("graph", subgraph=subgraph)


def neighbours_json(visit: Visit) -> Response:
    """Return as JSON what the drawing adds on a click: a node's neighbours, or a relation's evidence."""
    if relation_id := visit.text("relation"):
        relation = visit.kb.graph.relation(relation_id)
        return JSONResponse([{"text": visit.label(uri), "url": visit.link(uri)} for uri in relation.evidence])
    return JSONResponse(to_wire(visit.kb.graph.traverse(visit.text("id") or "", hops=1, history=True)))


@_keeps_its_form("entities")
def entities_page(visit: Visit) -> Response:
    fetch = partial(visit.browsing.entities, visit.text("name"), visit.text("type"))
    return visit.render("entities", listing=visit.listing(fetch))


_ENTITY_ROWS = 20


def entity_page(visit: Visit) -> Response:
    found = visit.kb.graph.entity(visit.text("id") or "")
    return visit.render(
        "entity",
        entity=found,
        mentions=visit.listing(partial(visit.browsing.mentions, found.id), _ENTITY_ROWS, "mention"),
        listing=visit.listing(partial(visit.kb.graph.relations, found.id, history=True), size=_ENTITY_ROWS),
        subgraph=visit.kb.graph.traverse(found.id, hops=1, history=True),
    )


def _date_parameter(visit: Visit, name: str) -> date | None:
    """Return a query parameter as a date."""
    try:
        return date.fromisoformat(text) if (text := visit.text(name)) else None
    except ValueError:
        raise InvalidInputError(f"{name} must be a date, such as 2026-03-01") from None


def pages_page(visit: Visit) -> Response:
    return visit.render("pages", listing=visit.listing(visit.kb.review.pages))


_LINTED_PASSAGES = 1000


def lint_page(visit: Visit) -> Response:
    kb = visit.kb
    return visit.render(
        "lint",
        problems=kb.review.lint(latest=_LINTED_PASSAGES),
        latest=_LINTED_PASSAGES,
        namesakes=[review for review in kb.graph.reviews() if review.kind == "merge"],
        vaults=kb.vaults.lint() if any(not vault.missing for vault in kb.vaults.list()) else [],
    )


def wiki_jobs_page(visit: Visit) -> Response:
    return visit.render("wiki", listing=visit.listing(visit.kb.wiki.jobs))


def wiki_job_page(visit: Visit) -> Response:
    wiki, number = visit.kb.wiki, visit.number("number")
    changes = wiki.diff(number)
    listing = visit.listing(lambda limit, offset: changes[offset : offset + limit])
    compared = [(change, layouts.diff(change.before or "", change.after)) for change in listing.rows]
    return visit.render("wiki_job", job=wiki.job(number), listing=listing, compared=compared)


def status_page(visit: Visit) -> Response:
    kb = visit.kb
    return visit.render(
        "status",
        info=kb.info(),
        status=visit.browsing.backlog(),
        totals=visit.browsing.totals(),
        vaults=kb.vaults.list(),
    )


def jobs_page(visit: Visit) -> Response:
    listing = visit.listing(partial(visit.kb.jobs.list, status=visit.text("status")))
    return visit.render("jobs", listing=listing, status=visit.browsing.backlog())


def queries_page(visit: Visit) -> Response:
    logged = visit.kb.recent_queries(limit=limits.MAX_RESULTS)
    return visit.render(
        "queries", listing=visit.listing(lambda limit, offset: logged[offset : offset + limit])
    )
