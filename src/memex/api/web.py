"""Results from the web, for a question that the memory has too little on. They are never stored."""

from memex.api.context import Resources
from memex.domain import times
from memex.domain.errors import ProviderError
from memex.domain.names import digest
from memex.domain.results import Hit
from memex.models import web
from memex.text.secrets import redact
from memex.text.tokens import one_line_preview

MAX_WEB_QUERY_LENGTH, MAX_WEB_EXCERPT_LENGTH = 400, 800


def results(resources: Resources, query: str, local: int, asked: bool | None) -> tuple[list[Hit], str | None]:
    """Return web hits to add to a search that found `local` records, and a warning if the web failed.

    `asked` overrides the setting, unless it is None.
    """
    settings = resources.settings
    if not (settings.web if asked is None else asked) or local >= settings.web_min_results:
        return [], None
    try:
        pages = web.search(one_line_preview(redact(query), MAX_WEB_QUERY_LENGTH), settings)
    except ProviderError as error:
        return [], f"no web results: {error}"
    return [
        Hit(
            id=digest(page.url),
            kb_id=resources.kb_id,
            type="web",
            content=one_line_preview(page.excerpt, MAX_WEB_EXCERPT_LENGTH),
            score=0.0,
            uri=page.url,
            source_uri=page.url,
            title=one_line_preview(page.title) or None,
            at=times.to_datetime(times.now()),
            trust="agent",
            metadata={"origin": "web", "provider": settings.web_provider},
            folder="",
        )
        for page in pages
    ], None
