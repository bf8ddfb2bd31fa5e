"""How the engine is doing: its state, its queue, and the searches that it has answered."""

from functools import partial

from starlette.responses import Response

from memex.domain import limits
from memex.frontends.web.visit import Visit


def status(visit: Visit) -> Response:
    kb = visit.kb
    return visit.render(
        "status", info=kb.info(), status=kb.status(), stats=kb.stats(), vaults=kb.vaults.list()
    )


def jobs(visit: Visit) -> Response:
    listing = visit.listing(partial(visit.kb.jobs.list, status=visit.text("status")))
    return visit.render("jobs", listing=listing, totals=visit.kb.status().jobs)


def queries(visit: Visit) -> Response:
    logged = visit.kb.recent_queries(limit=limits.RESULTS)
    return visit.render(
        "queries", listing=visit.listing(lambda limit, offset: logged[offset : offset + limit])
    )
