"""A subgraph as one interactive page that needs no network."""

import base64
import hashlib
import html
import json
from importlib.resources import files
from string import Template

from memex.domain.graph import Subgraph
from memex.domain.wire import to_wire


def graph_page(subgraph: Subgraph, title: str) -> str:
    """Names reach the page only as JSON, and its policy lets no other script run and nothing be fetched."""
    page, script, style = (
        files(__package__).joinpath(f"graph.{kind}").read_text("utf-8") for kind in ("html", "js", "css")
    )
    return Template(page).substitute(
        title=html.escape(title),
        data=json.dumps(to_wire(subgraph)).replace("<", "\\u003c"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=style,
    )
