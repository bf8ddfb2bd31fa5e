"""The drawing of a subgraph: as part of the web UI, or as one page that needs no network."""

import base64
import hashlib
import html
import json
from importlib.resources import files
from string import Template

from memex.domain.graph import Subgraph
from memex.domain.wire import to_wire

# Near the start of every page, so that one may be replaced by a newer one.
PAGE_MARK = " · Memex graph</title>\n<style>"
ASSETS = tuple(files(__name__).joinpath(name) for name in ("theme.css", "graph.css", "graph.js"))


def graph_data(subgraph: Subgraph) -> str:
    """JSON that can stand inside a script element."""
    return json.dumps(to_wire(subgraph)).replace("<", "\\u003c")


def graph_page(subgraph: Subgraph, title: str) -> str:
    """Names reach the page only as JSON, and its policy lets no other script run and nothing be fetched."""
    theme, style, script = (asset.read_text("utf-8") for asset in ASSETS)
    return Template(files(__name__).joinpath("graph.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        data=graph_data(subgraph),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=theme + style,
    )
