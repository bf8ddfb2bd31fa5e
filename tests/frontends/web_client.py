"""Browsing the web UI without a browser."""

from collections import Counter
from contextlib import contextmanager
from urllib.parse import parse_qs, urldefrag, urljoin, urlsplit

from bs4 import BeautifulSoup
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

from memex.domain import settings
from memex.frontends.web.app import PAGES, create_app

COMMON_PAGES = PAGES.keys() - {"wiki", "wiki-job"}


@contextmanager
def web_client(mount=""):
    app = create_app(settings.load())
    with TestClient(app) as client:
        yield TestClient(Starlette(routes=[Mount(mount, app)])) if mount else client


def page_at(client, url, status=200, **parameters):
    return _parsed(client.get(url, params=parameters or None), status)


def _parsed(response, status):
    assert response.status_code == status, (response.url, response.text[-2000:])
    return BeautifulSoup(response.text, "html.parser")


def texts(page, selector):
    return [" ".join(each.get_text().split()) for each in page.select(selector)]


def crawl(client, *starts, alike=2):
    """Every page that links lead to, but only a few that differ just in their parameters' values."""
    waiting, pages, shapes = list(starts), {}, Counter()
    while waiting:
        parts = urlsplit(url := waiting.pop(0))
        query = parse_qs(parts.query)
        shape = (parts.path, *query, *(uri.rpartition("/")[0] for uri in query.get("uri", ())))
        if url not in pages and (shapes[shape] < alike or url in starts):
            shapes[shape] += 1
            response = client.get(url)
            pages[url], base = _parsed(response, 200), response.url.raw_path.decode()
            waiting += [
                urldefrag(urljoin(base, link["href"])).url for link in pages[url].select("main a, nav a")
            ]
    return pages
