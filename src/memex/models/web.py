"""Searching the web, through DuckDuckGo or Tavily."""

import os
from typing import Any, NamedTuple

from memex.domain.errors import ProviderError, one_line
from memex.domain.settings import Settings
from memex.domain.untrusted import object_in, objects_in, text_in
from memex.models.extras import is_installed

_MAX_WAIT_SECONDS = 10
_TAVILY_ERRORS = {
    401: "refused the key in TAVILY_API_KEY",
    429: "is limiting requests; try again later",
    **dict.fromkeys((432, 433), "says that the plan's limit is reached"),
}


class WebPage(NamedTuple):
    url: str
    title: str
    excerpt: str


def search(query: str, settings: Settings) -> list[WebPage]:
    """Return the pages that the configured web search finds. Raise `ProviderError` if it fails."""
    seconds = min(settings.provider_timeout, _MAX_WAIT_SECONDS)
    found = (_tavily if settings.web_provider == "tavily" else _duckduckgo)(query, settings, seconds)
    pages = (
        WebPage(text_in(result, "url", "href"), text_in(result, "title"), text_in(result, "content", "body"))
        for result in objects_in(found)
    )
    linked = [page for page in pages if page.url.startswith(("https://", "http://"))]
    return linked[: settings.web_max_results]


def _duckduckgo(query: str, settings: Settings, seconds: int) -> Any:
    if not is_installed("ddgs"):
        raise ProviderError("DuckDuckGo needs the web extra; run: pip install 'memex-memory[web]'")
    from ddgs import DDGS
    from ddgs.engines import ENGINES

    if "duckduckgo" not in ENGINES["text"]:  # The library would then ask every other engine instead.
        raise ProviderError("this release of ddgs has no DuckDuckGo; set web_provider to tavily")
    try:
        return DDGS(timeout=seconds).text(query, backend="duckduckgo", max_results=settings.web_max_results)
    except Exception as error:  # It scrapes, so anything may go wrong. Even finding nothing raises.
        cause = "gave no results" if "No results" in str(error) else f"failed ({one_line(error)[:120]})"
        raise ProviderError(f"DuckDuckGo {cause}") from None


def _tavily(query: str, settings: Settings, seconds: int) -> Any:
    import httpx2

    from memex.models.providers.client import exchange
    from memex.models.providers.keys import is_sendable

    if not is_sendable(key := os.environ.get("TAVILY_API_KEY", "").strip()):
        raise ProviderError("Tavily needs a key; set TAVILY_API_KEY")
    try:
        response, data = exchange(
            "POST",
            f"{settings.tavily_url.rstrip('/')}/search",
            seconds,
            json={"query": query, "max_results": settings.web_max_results},
            headers={"Authorization": f"Bearer {key}"},
        )
    except httpx2.TimeoutException:
        raise ProviderError(f"Tavily did not answer within {seconds} s") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise ProviderError(f"Tavily cannot be reached ({one_line(error).replace(key, '[key]')})") from None
    if not response.is_success:
        status = response.status_code
        raise ProviderError(f"Tavily {_TAVILY_ERRORS.get(status, 'failed')} (HTTP {status})")
    if not isinstance(results := object_in(data.decode(errors="replace").strip()).get("results"), list):
        raise ProviderError("Tavily's reply holds no results")
    return results
