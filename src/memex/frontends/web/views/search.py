"""A search, with the reasons for each hit. Filters without a query list the newest records."""

from functools import partial

from starlette.responses import Response

from memex.domain import categories
from memex.domain.scope import Filters
from memex.frontends import explaining
from memex.frontends.web.visit import Visit

_MODES = ("auto", "keyword", "semantic", "exact", "graph")


def search(visit: Visit) -> Response:
    """Show a search, with the reasons for each hit. Filters without a query list the newest records."""
    filters: Filters = {
        "folder": visit.text("folder"),
        "kind": visit.text("kind"),
        "min_trust": visit.text("min_trust"),
        "conversation": visit.text("conversation"),
        "speaker": visit.text("speaker"),
        "file": visit.text("file"),
        "branch": visit.text("branch"),
        "category": visit.text("category"),
        "as_of": visit.text("as_of"),
    }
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
        categories=categories.ALL,
        recent=[] if result else list(dict.fromkeys(logged.query for logged in kb.recent_queries(limit=12))),
    )
