"""From a plain function to a route: its signature is the schema, and it runs on a thread.

Errors become statuses here and nowhere else. Every error's body is `{"error": "the cause, and what to do"}`.
"""

import asyncio
import inspect
import json
import logging
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, TypeVar, get_args

from fastapi import APIRouter, Depends, FastAPI, Path, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, create_model
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Match

from memex.api.access import Access
from memex.api.knowledge_base import KnowledgeBase
from memex.domain import errors
from memex.domain.errors import InvalidInputError
from memex.domain.records import compact_json
from memex.frontends import wording
from memex.frontends.http.auth import access_of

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


ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Error, "description": "The request was refused, and nothing was changed."},
    "5XX": {"model": Error, "description": "The database, a model or a provider failed."},
}


def add_error_handlers(app: FastAPI) -> None:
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
        return _error_response(400, wording.describe_request_errors(error.errors(), skip=1))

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


API = "/api/v1"
OF_A_KB = API + "/kb/{kb}"

Handler = TypeVar("Handler", bound=Callable[..., Any])

_KbId = Annotated[str, Path(description="The knowledge base's id.", examples=["default"])]


class Body(BaseModel):
    # A misspelt filter must not silently widen a search.
    model_config = ConfigDict(extra="forbid", strict=True)


async def _read_upload(request: Request) -> bytes:
    """Return an upload's bytes. Any content type but a form will do, as the content tells the format."""
    access_of(request.scope).require_write()
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise InvalidInputError("send the file itself as the body, as curl's --data-binary does, not a form")
    return await request.body()


Upload = Annotated[bytes, Depends(_read_upload)]


@dataclass
class Call:
    """The first argument of every handler."""

    access: Access
    kb_id: str | None
    _kb: KnowledgeBase | None = None

    @property
    def kb(self) -> KnowledgeBase:
        """The knowledge base in the path. In Python 3.11, a `cached_property` would lock all requests."""
        self._kb = self._kb or self.access.kb(self.kb_id)
        return self._kb

    @property
    def trust(self) -> str:
        return self.access.grant.trust


class Routes:
    """A group of routes under one tag, with decorators that add a handler that `reads` or `writes`.

    A handler that returns a list or a text names the `key` under which it is sent.
    """

    def __init__(self, tag: str, prefix: str = OF_A_KB) -> None:
        self._prefix, self.router = prefix, APIRouter(tags=[tag], responses=ERROR_RESPONSES)

    def reads(
        self, method: str, path: str, *, key: str | None = None, **details: Any
    ) -> Callable[[Handler], Handler]:
        return self._route_decorator(method, path, key, False, 200, details)

    def writes(
        self, method: str, path: str, *, key: str | None = None, status: int = 200, **details: Any
    ) -> Callable[[Handler], Handler]:
        return self._route_decorator(method, path, key, True, status, details)

    def _route_decorator(
        self, method: str, path: str, key: str | None, writes: bool, status: int, details: dict[str, Any]
    ) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            name, whole_path = handler.__name__, self._prefix + path
            self.router.add_api_route(
                whole_path,
                _endpoint(handler, "{kb}" in whole_path, key, writes, status),
                methods=[method],
                name=name,
                operation_id=name,
                description=inspect.getdoc(handler),
                status_code=status,
                response_model=_response_model(handler, key),
                **details,
            )
            return handler

        return add


def _endpoint(
    handler: Callable[..., Any], takes_kb: bool, key: str | None, writes: bool, status: int
) -> Callable[..., Any]:
    """Wrap a handler for FastAPI: check rights and query names, run it on a thread, and send JSON."""
    declared = list(inspect.signature(handler).parameters.values())[1:]
    in_query = [name for parameter in declared for name in _query_names(parameter)]

    def answer(call: Call, arguments: dict[str, Any]) -> Response:
        with call.access.grant.writing():
            result = handler(call, **arguments)
        if isinstance(result, Response):
            return result
        return Response(compact_json({key: result} if key else result), status, None, "application/json")

    async def endpoint(request: Request, **arguments: Any) -> Response:
        call = Call(access_of(request.scope), arguments.pop("kb") if takes_kb else None)
        if writes:
            call.access.require_write()
        known = [name for name in in_query if name not in request.path_params]
        for name in request.query_params.keys() - known:
            takes = ", ".join(known) or "none in the query"
            raise InvalidInputError(f"unknown parameter {name[:80]!r}; this route takes {takes}")
        threads: HandlerPool = request.app.state.threads
        return await threads.run(partial(answer, call, arguments), writes=writes)

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [inspect.Parameter("request", keyword, annotation=Request)]
    if takes_kb:
        parameters.append(inspect.Parameter("kb", keyword, annotation=_KbId))
    parameters += [parameter.replace(kind=keyword) for parameter in declared]
    endpoint.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return endpoint


def _query_names(parameter: inspect.Parameter) -> list[str]:
    """Return the query parameters that a handler's parameter stands for.

    `body` stands for none, and a model under any other name for each of its fields.
    """
    if parameter.name == "body":
        return []
    kind = next(iter(get_args(parameter.annotation)), None)
    return (
        list(kind.model_fields) if inspect.isclass(kind) and issubclass(kind, BaseModel) else [parameter.name]
    )


def _response_model(handler: Callable[..., Any], key: str | None) -> Any:
    returned = inspect.signature(handler).return_annotation
    if key:
        fields: dict[str, Any] = {key: (returned, ...)}
        return create_model(handler.__name__.title().replace("_", "") + "Reply", **fields)
    return None if returned is Response else returned


Result = TypeVar("Result")

MAX_ACTIVE = 2
TIME_SLICE_SECONDS = 0.25
MAX_READS, MAX_WRITES = 32, 8


class HandlerPool:
    """Runs a few handlers at a time, since more Python threads would only fight over the interpreter.

    A handler that outlasts its time slice is probably waiting for a lock or a provider, so it keeps running
    but frees its slot. Writes are capped apart from reads, so that waiting writes cannot use up the threads.
    """

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(MAX_READS + MAX_WRITES, "memex-http")
        self._slots = asyncio.Semaphore(MAX_ACTIVE)
        self._reads, self._writes = asyncio.Semaphore(MAX_READS), asyncio.Semaphore(MAX_WRITES)

    async def run(self, work: Callable[[], Result], *, writes: bool) -> Result:
        async with self._writes if writes else self._reads:
            async with self._slots:
                running = asyncio.wrap_future(self._pool.submit(work))
                await asyncio.wait([running], timeout=TIME_SLICE_SECONDS)
            return await running

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
