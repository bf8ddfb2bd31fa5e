"""Turning errors into HTTP statuses. Every error's body is `{"error": "the cause, and what to do"}`."""

import json
import logging
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Match

from memex.domain import errors
from memex.frontends import malformed

_STATUSES: dict[type, int] = {
    errors.AlreadyExistsError: 409,
    errors.InvalidInputError: 400,
    errors.NotAllowedError: 403,
    errors.NotFoundError: 404,
    errors.BusyError: 503,
    errors.ModelUnavailableError: 503,
    errors.ProviderError: 502,
    errors.MemexError: 500,
}

log = logging.getLogger(__name__)


class Error(BaseModel):
    error: str


RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Error, "description": "The request was refused, and nothing was changed."},
    "5XX": {"model": Error, "description": "The database, a model or a provider failed."},
}


def add_handlers(app: FastAPI) -> None:
    @app.exception_handler(errors.MemexError)
    async def memex_error(request: Request, error: errors.MemexError) -> Response:
        status = next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES)
        if status == 500:
            log.warning("%s", error)
        return _error_response(status, str(error), {"retry-after": "5"} if status == 503 else None)

    @app.exception_handler(RequestValidationError)
    async def invalid_request(request: Request, error: RequestValidationError) -> Response:
        if isinstance(error.body, bytes):
            return _error_response(415, "the body must be JSON, sent with Content-Type: application/json")
        return _error_response(400, malformed.describe(error.errors(), skip=1))

    @app.exception_handler(HTTPException)
    async def http_error(request: Request, error: HTTPException) -> Response:
        if error.status_code == 404:
            return _error_response(
                404, f"there is no route {request.scope['path'][:200]}; /openapi.json lists them"
            )
        if error.status_code == 405:  # Starlette names only the first of a path's routes.
            routes = [route for route in app.routes if route.matches(request.scope)[0] is Match.PARTIAL]
            allowed = ", ".join(
                sorted(method for route in routes for method in getattr(route, "methods", ()))
            )
            return _error_response(
                405, f"this route does not take {request.method}, only {allowed}", {"allow": allowed}
            )
        return _error_response(error.status_code, error.detail, error.headers)

    @app.exception_handler(ClientDisconnect)
    async def client_disconnected(request: Request, error: ClientDisconnect) -> Response:
        return _error_response(400, "the body was cut off")

    @app.exception_handler(Exception)
    async def unexpected_error(request: Request, error: Exception) -> Response:
        return _error_response(500, f"unexpected {type(error).__name__}; the server's log has the details")


def _error_response(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    # Escaped to ASCII, since a message may quote input that is not valid Unicode.
    return Response(json.dumps({"error": message}), status, headers, "application/json")
