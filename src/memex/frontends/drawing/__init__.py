"""Draw a subgraph, as part of the web UI or as one page that needs no network."""

import base64
import hashlib
import html
import json
from importlib.resources import files
from string import Template

from memex.domain.records import to_wire
from memex.domain.results import Subgraph

# Found near the start of every graph page. It marks a file that a newer drawing may overwrite.
PAGE_MARK = " · Memex graph</title>\n<style>"
ASSETS = tuple(files(__name__).joinpath(name) for name in ("theme.css", "graph.css", "graph.js"))


def graph_data(subgraph: Subgraph) -> str:
    """Return a subgraph as JSON that is safe inside a script element."""
    return json.dumps(to_wire(subgraph)).replace("<", "\\u003c")


def graph_page(subgraph: Subgraph, title: str) -> str:
    """Return a self-contained HTML page that draws a subgraph.

    Names reach it only as JSON, and its content security policy lets no other script run and nothing be
    fetched.
    """
    theme, style, script = (asset.read_text("utf-8") for asset in ASSETS)
    return Template(files(__name__).joinpath("graph.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        data=graph_data(subgraph),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=theme + style,
    )
