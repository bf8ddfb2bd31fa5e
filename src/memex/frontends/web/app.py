"""The table of pages and actions, and the one place where errors become pages.

Pages read through a `Memex` that cannot write, so browsing records nothing. Only an action opens the other.
"""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from importlib.resources import files

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from memex.api.memex import Memex
from memex.domain.errors import BusyError, InvalidInputError, MemexError, NotAllowedError, NotFoundError
from memex.domain.settings import Settings
from memex.domain.untrusted import safe
from memex.frontends import drawing
from memex.frontends.http.network import GRANT, grant_of
from memex.frontends.web import acting, activity, views
from memex.frontends.web.views import Visit

View = Callable[[Visit], Response]

PAGES: dict[str, View] = {
    "": activity.overview_page,
    "inbox": activity.inbox_page,
    "conversations": activity.conversations_page,
    "conversation": activity.conversation_page,
    "recalls": activity.recalls_page,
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


def create_app(settings: Settings, *, read_only: bool = False) -> Starlette:
    """Return the web UI, which works under any mount path.

    It checks no token itself, but keeps to the grant that the server in front of it has given the request.
    """
    reader = Memex(settings, channel="web", read_only=True)
    writer = reader if read_only else Memex(settings, channel="web")

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        with reader, writer:
            yield

    def visit_to(mx: Memex, request: Request) -> Visit:
        if read_only:
            request.scope[GRANT] = replace(grant_of(request.scope), write=False)
        return Visit(request, mx, settings)

    def route(path: str, view: View) -> Route:
        def endpoint(request: Request) -> Response:
            response = _respond(view, visit_to(reader, request))
            response.headers.update(_HEADERS)
            return response

        return Route(path, endpoint)

    def action(name: str, handler: Callable[[Visit, bytes], object], mx: Memex) -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                if read_only:
                    raise NotAllowedError("this server was started with --read-only")
                body = await acting.read_body(request)
                return JSONResponse(
                    await run_in_threadpool(handler, visit_to(mx, request), body), 200, _HEADERS
                )
            except MemexError as error:
                return JSONResponse({"error": safe(error)}, _status_of(error), _HEADERS)

        return Route("/kb/{kb}/" + name, endpoint, methods=["POST"])

    routes = [
        route("/", views.home_page),
        route("/static/{name}", _asset),
        *(route("/kb/{kb}/" + path, view) for path, view in PAGES.items()),
        action("act", acting.act, writer),
        action("catch-up", acting.catch_up, writer),
        action("targets", acting.targets, reader),
        route("/kb/{kb}", lambda visit: visit.redirect("")),
        route("/{rest:path}", _not_found),
    ]
    return Starlette(routes=routes, lifespan=lifespan)


def _respond(view: View, visit: Visit) -> Response:
    """Run a view, and turn any error into an error page."""
    try:
        return view(visit)
    except MemexError as error:
        code = _status_of(error)
        return visit.render("error", code, code=code, message=str(error))
    except Exception:
        log.exception("a page could not be shown")
        return visit.render("error", 500, code=500, message="the page failed; the server's log has the cause")


def _status_of(error: MemexError) -> int:
    return next(code for kind, code in _STATUS_CODES.items() if isinstance(error, kind))


def _asset(visit: Visit) -> Response:
    """Serve a static file. The name is only compared with those of the assets, never used as a path."""
    name = visit.request.path_params["name"]
    for file in (*files(__package__).joinpath("static").iterdir(), *drawing.ASSETS):
        if file.name == name:
            return Response(file.read_bytes(), media_type=_MEDIA_TYPES[name.rpartition(".")[2]])
    return _not_found(visit)


def _not_found(_: Visit) -> Response:
    raise NotFoundError("there is no page at this address")
