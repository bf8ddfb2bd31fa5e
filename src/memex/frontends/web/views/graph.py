"""Facts over time, entities, and the graph between them."""

from datetime import date
from functools import partial

from starlette.responses import JSONResponse, Response

from memex.domain import times
from memex.domain.errors import InvalidInputError
from memex.domain.wire import to_wire
from memex.frontends.web import timeline
from memex.frontends.web.visit import Visit


def facts(visit: Visit) -> Response:
    as_of = _date_parameter(visit, "as_of")
    listing = visit.listing(
        partial(visit.kb.facts, history=not visit.text("holding"), as_of=as_of, folder=visit.text("folder"))
    )
    line = timeline.lay_out(listing.rows, times.to_datetime(times.now()), as_of)
    return visit.render("facts", listing=listing, line=line, as_of=as_of)


def graph(visit: Visit) -> Response:
    hops = visit.number("hops", 2)
    subgraph = visit.kb.graph.traverse(visit.text("entity"), hops=hops, history=True)
    return visit.render("graph", subgraph=subgraph, hops=hops)


def neighbours(visit: Visit) -> Response:
    """Return as JSON what the drawing adds when a node is clicked."""
    return JSONResponse(to_wire(visit.kb.graph.traverse(visit.text("id") or "", hops=1, history=True)))


def entities(visit: Visit) -> Response:
    fetch = partial(visit.kb.graph.entities, visit.text("name"), type=visit.text("type"), by_mentions=True)
    return visit.render("entities", listing=visit.listing(fetch))


def entity(visit: Visit) -> Response:
    found = visit.kb.graph.entity(visit.text("id") or "")
    return visit.render(
        "entity",
        entity=found,
        passages=visit.kb.graph.explore(found.uri, hops=0).passages,
        listing=visit.listing(partial(visit.kb.graph.relations, found.id, history=True)),
        subgraph=visit.kb.graph.traverse(found.id, hops=1, history=True),
    )


def _date_parameter(visit: Visit, name: str) -> date | None:
    """Return a query parameter as a date."""
    try:
        return date.fromisoformat(text) if (text := visit.text(name)) else None
    except ValueError:
        raise InvalidInputError(f"{name} must be a date, such as 2026-03-01") from None
