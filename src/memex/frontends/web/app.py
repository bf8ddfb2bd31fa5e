"""The table of pages, and the one place where errors become pages."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.resources import files

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from memex.api.memex import Memex
from memex.domain.errors import BusyError, InvalidInputError, MemexError, NotAllowedError, NotFoundError
from memex.domain.settings import Settings
from memex.frontends import drawing
from memex.frontends.web import views
from memex.frontends.web.views import Visit

View = Callable[[Visit], Response]

PAGES: dict[str, View] = {
    "": views.overview_page,
    "search": views.search_page,
    "record": views.record_page,
    "facts": views.facts_page,
    "graph": views.graph_page,
    "graph.json": views.neighbours_json,
    "entities": views.entities_page,
    "entity": views.entity_page,
    "folders": views.folders_page,
    "pages": views.pages_page,
    "diaries": views.diaries_page,
    "wiki": views.wiki_jobs_page,
    "wiki-job": views.wiki_job_page,
    "status": views.status_page,
    "jobs": views.jobs_page,
    "lint": views.lint_page,
    "queries": views.queries_page,
}
_STATUS_CODES = {
    NotFoundError: 404,
    InvalidInputError: 400,
    NotAllowedError: 403,
    BusyError: 503,
    MemexError: 500,
}
_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
# Stored text is escaped; if that ever failed, this would still let nothing run, load or leave.
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline';"
        " img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

log = logging.getLogger(__name__)


def create_app(settings: Settings) -> Starlette:
    """Return the web UI, which works under any mount path.

    It checks no token itself, but keeps to the grant that the server in front of it has given the request.
    """
    mx = Memex(settings, channel="web", read_only=True)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        with mx:
            yield

    def route(path: str, view: View) -> Route:
        def endpoint(request: Request) -> Response:
            response = _respond(view, Visit(request, mx, settings))
            response.headers.update(_HEADERS)
            return response

        return Route(path, endpoint)

    routes = [
        route("/", views.home_page),
        route("/static/{name}", _asset),
        *(route("/kb/{kb}/" + path, view) for path, view in PAGES.items()),
        route("/kb/{kb}", lambda visit: visit.redirect("")),
        route("/{rest:path}", _not_found),
    ]
    return Starlette(routes=routes, lifespan=lifespan)


def _respond(view: View, visit: Visit) -> Response:
    """Run a view, and turn any error into an error page."""
    try:
        return view(visit)
    except MemexError as error:
        code = next(code for kind, code in _STATUS_CODES.items() if isinstance(error, kind))
        return visit.render("error", code, code=code, message=str(error))
    except Exception:
        log.exception("a page could not be shown")
        return visit.render("error", 500, code=500, message="the page failed; the server's log has the cause")


def _asset(visit: Visit) -> Response:
    """Serve a static file. The name is only compared with those of the assets, never used as a path."""
    name = visit.request.path_params["name"]
    for file in (*files(__package__).joinpath("static").iterdir(), *drawing.ASSETS):
        if file.name == name:
            return Response(file.read_bytes(), media_type=_MEDIA_TYPES[name.rpartition(".")[2]])
    return _not_found(visit)


def _not_found(_: Visit) -> Response:
    raise NotFoundError("there is no page at this address")
