"""One request: its knowledge base, its parameters, and the links and templates that answer it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from memex.api.access import Access
from memex.api.knowledge_base import KnowledgeBase
from memex.api.memex import Memex
from memex.domain.errors import InvalidInputError, MemexError
from memex.domain.records import Fact
from memex.domain.settings import Settings
from memex.frontends.http.network import grant_of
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
    def kb_ids(self) -> list[str]:
        return self._access.kb_ids()

    @cached_property
    def is_a_wiki(self) -> bool:
        try:
            return bool(self.kb.wiki)
        except MemexError:
            return False

    def text(self, name: str) -> str | None:
        """Return a query parameter, or None if it is missing or blank, as a form's empty field is."""
        return self.request.query_params.get(name, "").strip() or None

    def number(self, name: str, default: int = 0) -> int:
        text = self.text(name) or str(default)
        if not (text.isascii() and text.isdigit() and len(text) < 10):
            raise InvalidInputError(f"{name} must be a whole number of up to nine digits, not {text[:40]!r}")
        return int(text)

    def listing(self, fetch: Callable[..., list[Item]]) -> Listing[Item]:
        """Fetch the page of a list that the `offset` parameter chooses."""
        offset = self.number("offset")
        rows = fetch(limit=_PAGE_SIZE + 1, offset=offset)
        return Listing(
            rows[:_PAGE_SIZE],
            offset + 1,
            self.here(offset=max(offset - _PAGE_SIZE, 0)) if offset else None,
            self.here(offset=offset + _PAGE_SIZE) if len(rows) > _PAGE_SIZE else None,
        )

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
        return record.statement if isinstance(record, Fact) else record.title or record.preview

    def redirect(self, page: str, **parameters: Any) -> Response:
        return RedirectResponse(self.url(page, **parameters))

    def render(self, template: str, status: int = 200, /, **values: Any) -> Response:
        return HTMLResponse(TEMPLATES.get_template(f"{template}.html").render(visit=self, **values), status)


def _query_string(parameters: dict[str, object]) -> str:
    given = {name: value for name, value in parameters.items() if value}
    return f"?{urlencode(given, safe=':/')}" if given else ""
