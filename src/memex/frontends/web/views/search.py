"""A search, with the reasons for each hit. Filters without a query list the newest records."""

from functools import partial
from typing import cast

from starlette.responses import Response

from memex.domain.scope import FILTERS, SEARCH_MODES, Filters
from memex.frontends import explaining
from memex.frontends.web.visit import Visit

_MODES = [mode for mode in SEARCH_MODES if mode != "hybrid"]  # It is the same as auto.
_FILTERS = {spec.name: spec for spec in FILTERS if spec.web_label}


def search(visit: Visit) -> Response:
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
        hits=list(zip(hits, explaining.bars(hits), map(explaining.matched_terms, hits), strict=True)),
        facts=kb.facts(limit=limit, **filters) if is_listing else [],
        listing=visit.listing(partial(kb.ls, **filters)) if is_listing else None,
        limit=limit,
        modes=_MODES,
        filters=_FILTERS,
        recent=[] if result else list(dict.fromkeys(logged.query for logged in kb.recent_queries(limit=12))),
    )
